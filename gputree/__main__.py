"""``python -m gputree`` is the command line."""

from gputree.cli import main

if __name__ == "__main__":
    main()
