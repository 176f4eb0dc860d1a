"""`python -m genewinnow`."""

from genewinnow.cli import main

main()
