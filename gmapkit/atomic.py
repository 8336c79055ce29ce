"""Writes that leave either the old file or the whole new one."""

import json
import os
import secrets
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

PathLike = str | os.PathLike[str]


@contextmanager
def atomic_path(path: PathLike, *, durable: bool = False) -> Iterator[Path]:
    """Yield a hidden sibling of `path` to write, which replaces `path` if the block succeeds.

    It keeps the suffix, for writers that choose a format by it. With `durable`, the contents
    reach the disk before the rename, so that they survive a power cut too.
    """
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    partial = path.with_name(f".partial-{secrets.token_hex(6)}{path.suffix}")
    try:
        yield partial
        if durable:
            with partial.open("rb+") as file:
                os.fsync(file.fileno())
        partial.replace(path)
    except OSError as error:
        if error.errno and error.filename in (None, partial, str(partial)):
            raise OSError(error.errno, error.strerror, str(path)) from error
        raise
    finally:
        partial.unlink(missing_ok=True)


def write_json(contents: object, path: PathLike) -> None:
    with atomic_path(path) as partial:
        partial.write_text(json.dumps(contents, indent=2) + "\n")
