"""How a command ends."""

from enum import IntEnum


class Status(IntEnum):
    OK = 0
    FAILED = 1  # the job stopped, or the user's code raised
    MISTAKE = 2  # the request cannot be met as it was given
    RUNNING = 3


class Mistake(Exception):
    """Something wrong in the command line. The message says what to do instead."""
