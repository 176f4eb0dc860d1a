"""What a data set holds: the parts that its columns could play, its design, and commands that suit it."""
