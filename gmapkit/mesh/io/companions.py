"""The files that a mesh names, such as its textures: finding them, and putting them by a result."""

import threading
import zlib
from collections.abc import Collection
from contextlib import suppress
from functools import reduce
from pathlib import Path, PurePosixPath

from gmapkit.atomic import atomic_path
from gmapkit.mesh.io.limits import MAX_FILE_BYTES

PICTURE_SUFFIXES = (
    *(".png", ".jpg", ".jpeg", ".tga", ".bmp", ".tif", ".tiff", ".webp"),
    *(".exr", ".hdr", ".dds", ".ktx2", ".gif", ".ppm", ".avif"),
)
_placing = threading.Lock()


def find(folder: Path, name: str, suffixes: Collection[str], below: str = "") -> Path | None:
    """The file called `name` in `folder / below`, in any letter case or by another machine's path.

    It must lie within the folder and be of the expected kind, so that a stranger's mesh cannot pack
    other files into a result.
    """
    path = PurePosixPath(name.strip().strip('"').replace("\\", "/").replace("\0", "")[-250:])
    for parts in (path.parts, path.parts[-2:], path.parts[-1:]):
        with suppress(OSError, RuntimeError):  # the second is a loop of links
            file = reduce(_in_any_case, parts, folder / below).resolve()
            allowed = file.is_relative_to(folder) and file.suffix.lower() in suffixes
            if allowed and file.is_file() and 0 < file.stat().st_size <= MAX_FILE_BYTES:
                return file
    return None


def place(folder: Path, name: str, data: bytes) -> str:
    """Put `data` in `folder` and return its name, which changes if another file has that one."""
    wanted = PurePosixPath(name)
    with _placing:
        while (file := folder / wanted).exists():
            if file.is_file() and file.stat().st_size == len(data) and file.read_bytes() == data:
                return str(wanted)
            wanted = wanted.with_stem(f"{wanted.stem}_{zlib.crc32(data):08x}")
        with atomic_path(file) as partial:
            partial.write_bytes(data)
    return str(wanted)


def copy(file: Path, source: Path, folder: Path) -> str:
    """`place` a file that was found in `source`."""
    return place(folder, file.relative_to(source).as_posix(), file.read_bytes())


def missing_note(name: str) -> str:
    return (
        f"its texture {name.strip()[:80]} is no picture in or below its folder, so it is left out."
    )


def _in_any_case(folder: Path, name: str) -> Path:
    if (folder / name).exists() or not folder.is_dir():
        return folder / name
    alike = (each for each in folder.iterdir() if each.name.casefold() == name.casefold())
    return min(alike, default=folder / name)
