"""Writing a file so that a failure leaves the previous one whole."""

import os
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` once it is complete and on the disk."""
    path = os.fspath(path)
    before = os.stat(path).st_mode if os.path.exists(path) else None
    if before is not None and not (stat.S_ISREG(before) and os.access(path, os.W_OK)):
        # A pipe or device is written directly, and anything else gets the system's own error.
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    temporary = os.path.join(os.path.dirname(target), f".hdfast-{os.urandom(8).hex()}.part")
    try:
        mode = 0o666 if before is None else stat.S_IMODE(before)
        descriptor = os.open(temporary, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except OSError as error:
        raise type(error)(error.errno, error.strerror, path) from None
    try:
        # The descriptor outlives the file object, which some writers close themselves.
        with open(descriptor, "wb", closefd=False) as file:
            yield file
        if before is not None:
            os.fchmod(descriptor, mode)
        os.fsync(descriptor)
        os.replace(temporary, target)
    finally:
        os.close(descriptor)
        with suppress(FileNotFoundError):
            os.unlink(temporary)
