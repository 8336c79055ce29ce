"""Keeping other processes out of a folder, where the file system can."""

import errno
import fcntl
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

_NO_LOCKS = (errno.ENOSYS, errno.ENOLCK, errno.EOPNOTSUPP)


@contextmanager
def locked(path: Path, *, wait: bool) -> Iterator[bool]:
    """Yields whether it holds the lock, which ends with the process, however that ends.

    Some NFS and Lustre mounts have no locks. Without `wait`, a lock that another process holds
    raises BlockingIOError.
    """
    with path.open("ab") as file:
        try:
            fcntl.flock(file, fcntl.LOCK_EX | (0 if wait else fcntl.LOCK_NB))
            held = True
        except OSError as error:
            if error.errno not in _NO_LOCKS:
                raise
            held = False
        try:
            yield held
        finally:
            if held:  # a forked child may still have the file open
                fcntl.flock(file, fcntl.LOCK_UN)
