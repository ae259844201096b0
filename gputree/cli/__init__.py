"""The command line.

Each module of `commands` declares one command and prints its result. It imports the modules that
do the work, and with them NumPy and Arrow, only when it runs, so that ``--help`` is quick.
"""

from gputree.cli._app import main

__all__ = ["main"]
