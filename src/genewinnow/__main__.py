"""The process of a command, for `genewinnow` and `python -m genewinnow`.

What is set here holds for the whole process, so the library itself never does it.
"""

import gc
import sys

from genewinnow.errors import flag

# anndata imports these if they are installed, for kinds of array that no command gives it.
_FOR_ANNDATA = ("awkward", "cupy", "dask", "xarray")
_RARELY = 1000  # collections of young objects between two of all objects


def start() -> None:
    """Run the command line, without the work of Python and its libraries that no command needs."""
    # Most objects come from imports and last to the end, so looking through all of them frees nothing.
    gc.set_threshold(*gc.get_threshold()[:2], _RARELY)
    if not any(word.startswith(flag("scheduler")) for word in sys.argv):
        for name in _FOR_ANNDATA:
            sys.modules.setdefault(name, None)  # type: ignore[arg-type]  # reads as not installed
    from genewinnow.cli import main

    try:
        main()
    finally:
        gc.freeze()  # Python would look through them again as it ends


if __name__ == "__main__":
    start()
