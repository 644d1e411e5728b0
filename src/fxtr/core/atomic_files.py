"""Writing a file so that it appears whole or not at all."""

import os
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path


@contextmanager
def replacing(target: Path) -> Iterator[Path]:
    """A path to write to, which takes the target's place if the block ends without an error."""
    real = target.resolve()
    partial = real.with_name(f".{uuid.uuid4().hex}{real.suffix.lower()}")
    try:
        yield partial
        with partial.open("ab") as file:  # or a power cut could leave neither version
            os.fsync(file.fileno())
        if real.exists():
            partial.chmod(real.stat().st_mode)
        partial.replace(real)
    except OSError as error:  # which would name a file that the user never heard of
        reason = error.strerror or str(error).replace(str(partial), str(target))
        raise OSError(error.errno, reason, str(target)) from None
    finally:
        with suppress(OSError):
            partial.unlink()
