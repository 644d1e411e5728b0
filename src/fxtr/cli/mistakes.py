"""What a person is told when a command raises."""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager

from fxtr.cli.exits import Mistake, Status
from fxtr.experiment.signatures import SignatureError
from fxtr.project.errors import JobNotFinishedError, ProjectClientError
from fxtr.project.progress import say
from fxtr.runner.failures import describe, storable
from fxtr.store.database import StoreError

_REFUSALS = (Mistake, ProjectClientError, SignatureError, StoreError, ValueError, ImportError)


class UserCodeError(Exception):
    """An error that passed through the user's code, as a traceback of their frames alone."""


@contextmanager
def users_code() -> Iterator[None]:
    try:
        yield
    except (Mistake, UserCodeError, BrokenPipeError):
        raise
    except JobNotFinishedError as error:
        raise UserCodeError(f"JobNotFinishedError: {error}") from None
    except Exception as error:
        raise UserCodeError(describe(error).traceback.rstrip()) from None


def report(error: Exception) -> Status:
    """Print an error. Only a fault of fxtr's own gets fxtr's traceback."""
    match error:
        case JobNotFinishedError():  # following the job has said why
            return Status.FAILED
        case UserCodeError():
            say(str(error))
            return Status.FAILED
        case OSError(filename=path, strerror=reason) if path:
            say(storable(f"Error: {path}: {reason}."))
        case _ if isinstance(error, (*_REFUSALS, OSError)):
            say(storable(f"Error: {error}"))
        case _:
            say(storable("".join(traceback.format_exception(error))))
            return Status.FAILED
    return Status.MISTAKE
