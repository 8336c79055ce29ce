"""Keep each dataset's aligned vertices in the user's cache folder until its files change."""

import errno
import hashlib
import json
import os
import shutil
import zipfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import numpy as np

from gmapkit.atomic import atomic_path
from gmapkit.data.listing import Listing, Problem
from gmapkit.errors import InputError
from gmapkit.locks import locked

VERSION = 3
_PRIVATE = 0o700
_ARRAYS = ("rows", "digests", "mean", "stable_weights")


class Contents(NamedTuple):
    """What reading the meshes found. Rows count the listing's entries."""

    rows: np.ndarray
    digests: np.ndarray
    """An int64 for each mesh, from its coordinates as its file gives them."""
    mean: np.ndarray
    stable_weights: np.ndarray
    template_row: int
    millimetres_per_unit: float
    rescaled: int
    problems: list[Problem]


def cache_folder() -> Path:
    """$GMAPKIT_CACHE, or gmapkit in the user's cache folder."""
    user = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
    return Path(os.environ.get("GMAPKIT_CACHE") or user / "gmapkit") / "datasets"


def cached(
    listing: Listing, settings: bytes, build: Callable[[Path], Contents]
) -> tuple[Contents, np.ndarray]:
    """The contents and (M, V, 3) vertices, from the cache or else from `build(vertex_file)`.

    A dataset has one entry, which holds while `settings` and the size and times of every listed
    file stay the same. Processes that open it together read the meshes only once.
    """
    source = os.fsencode(listing.root.resolve())
    folder = cache_folder() / hashlib.sha256(source).hexdigest()[:16]
    key = _key(listing, settings)
    index, vertex_file = folder / f"{key}.npz", folder / f"{key}.float32"
    with suppress(OSError):  # it may be missing, read-only, or somebody else's
        cache_folder().chmod(_PRIVATE)
    _forget_deleted_datasets()
    if found := _load(index, vertex_file):
        return found
    try:
        cache_folder().mkdir(_PRIVATE, parents=True, exist_ok=True)
        with locked(folder.with_suffix(".lock"), wait=True) as alone:
            if found := _load(index, vertex_file):
                return found
            for stale in folder.glob("*"):
                if alone or not stale.name.startswith((".partial-", key)):
                    stale.unlink(missing_ok=True)
            _note_source(folder, listing.root)
            with atomic_path(vertex_file, durable=True) as partial:
                contents = build(partial)
            if len(contents.rows):  # a dataset may be emptied, and its folder left
                _note_source(folder, listing.root / listing.paths[contents.template_row])
            _save(index, contents)
            return contents, _vertices(contents, vertex_file)
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EACCES, errno.EROFS):
            raise
        raise InputError(
            f"The dataset cannot be cached in {cache_folder()}: {error.strerror}. "
            "Set GMAPKIT_CACHE to a folder with room for 12 bytes a vertex."
        ) from error


def _key(listing: Listing, settings: bytes) -> str:
    digest = hashlib.sha256(b"%d " % VERSION + settings)
    for path in listing.paths:
        try:
            status = os.stat(os.path.join(listing.root, path))  # noqa: PTH116, PTH118
            # The change time also catches a copy that kept the old modification time.
            state = f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"
        except (OSError, ValueError):
            state = "missing"
        digest.update(os.fsencode(f"{path}\0{state}\0"))
    return digest.hexdigest()[:32]


def _save(index: Path, contents: Contents) -> None:
    facts = contents._asdict()
    arrays = {name: facts.pop(name) for name in _ARRAYS}
    with atomic_path(index) as partial:
        np.savez(partial, facts=np.frombuffer(json.dumps(facts).encode(), np.uint8), **arrays)


def _load(index: Path, vertex_file: Path) -> tuple[Contents, np.ndarray] | None:
    """None where the entry is absent or damaged."""
    try:
        with index.open("rb") as file, np.load(file) as stored:
            facts = json.loads(stored["facts"].tobytes())
            facts["problems"] = [Problem(*problem) for problem in facts["problems"]]
            contents = Contents(**facts, **{name: stored[name] for name in _ARRAYS})
        whole = vertex_file.stat().st_size == 4 * len(contents.rows) * contents.mean.size
        return (contents, _vertices(contents, vertex_file)) if whole else None
    except (OSError, ValueError, KeyError, EOFError, zipfile.BadZipFile):
        return None


def _vertices(contents: Contents, file: Path) -> np.ndarray:
    shape = (len(contents.rows), *contents.mean.shape)
    return (
        np.memmap(file, np.float32, "r", shape=shape) if shape[0] else np.empty(shape, np.float32)
    )


def _note_source(folder: Path, source: Path) -> None:
    """The entry is deleted once `source` is."""
    with atomic_path(folder / "source") as partial:
        partial.write_bytes(os.fsencode(source.absolute()))


def _forget_deleted_datasets() -> None:
    for note in cache_folder().glob("*/source"):
        with suppress(OSError):
            if not Path(os.fsdecode(note.read_bytes())).exists():
                shutil.rmtree(note.parent)
                note.parent.with_suffix(".lock").unlink(missing_ok=True)
