"""An OBJ file's material libraries."""

import os
import re
from collections.abc import Iterator
from functools import cache
from pathlib import Path

import numpy as np

from gmapkit.mesh.io import companions, obj
from gmapkit.mesh.io.appearance import Appearance, Material, as_png_or_jpeg, picture_suffix
from gmapkit.mesh.mesh import Document, Mesh

# The first group is the keyword with its options, and the second the file's name.
TEXTURE = re.compile(
    rb"(?<![^\r\n])([ \t]*(?:map_\w+|bump|disp|decal|refl|norm)[ \t]+"
    rb"(?:-(?:imfchan|type)[ \t]+\S+[ \t]+|-\w+[ \t]+(?:(?:on|off|[-+.\de]+)[ \t]+){1,3})*+)"
    rb"([^\r\n]+)",
    re.IGNORECASE,
)


def appearance(mesh: Mesh, file: Document, notes: list[str]) -> Appearance | None:
    assert mesh.polygons is not None and file.folder is not None
    folder, library = file.folder, dict[str, Material]()

    @cache
    def picture(below: str, name: bytes) -> bytes | None:
        found = _picture_file(folder, below, name)
        if not (data := found and as_png_or_jpeg(found.read_bytes())):
            notes.append(companions.missing_note(name.decode(errors="replace")))
        return data or None

    entries = {
        name: (_below(path, folder), entry)
        for _, paths in _libraries(file.data, folder)
        for path in paths
        for name, entry in _entries(path.read_bytes())
    }
    used = obj.triangles_by_name(file.data, mesh.polygons.sizes, "usemtl") if entries else {}
    for name in used.keys() & entries.keys():
        below, entry = entries[name]
        named = mesh.layout() and TEXTURE.fullmatch(b"map_Kd " + entry.get(b"map_kd", b""))
        texture = picture(below, named[2]) if named else None
        colour = [1, 1, 1] if texture else _numbers(entry.get(b"kd", b""), 3, 0.8)
        (alpha,) = _numbers(entry.get(b"d", b""), 1, 1)
        library[name] = Material(name, (*colour, alpha), texture, b"map_d" in entry or alpha < 1)
    if not library:
        return None
    slots = np.zeros(len(mesh.faces), int)
    for slot, triangles in enumerate(used.values(), 1):
        slots[triangles] = slot
    materials = [library.get(name, Material(name)) for name in ["", *used]]
    return Appearance(materials, slots, mesh.layout())


def carried(data: bytes, source: Path, folder: Path, notes: list[str]) -> bytes:
    """Copy an OBJ file's libraries and their pictures to `folder`, and name the copies in it."""

    def with_pictures(library: Path) -> str:
        below = _below(library, source)

        def statement(match: re.Match[bytes]) -> bytes:
            if not (file := _picture_file(source, below, match[2])):
                notes.append(companions.missing_note(match[2].decode(errors="replace")))
                return match[0]
            name = os.path.relpath(folder / companions.copy(file, source, folder), folder / below)
            return match[1] + os.fsencode(name)

        text = TEXTURE.sub(statement, library.read_bytes())
        return companions.place(folder, library.relative_to(source).as_posix(), text)

    pieces, done = [], 0
    for match, paths in _libraries(data, source):
        pieces += [data[done : match.start(1)], os.fsencode(" ".join(map(with_pictures, paths)))]
        done = match.end(1)
    return b"".join([*pieces, data[done:]])


def encode_with(mesh: Mesh, look: Appearance, path: Path) -> bytes:
    """A new OBJ file for `path`, beside which this puts its library and pictures."""
    stem, names, lines = re.sub(r"\s", "_", path.stem), dict[int, str](), []
    for slot in np.unique(look.slots).tolist():
        material = look.materials[slot]
        name = "_".join(material.name.split()) or "material"
        names[slot] = f"{name}.{slot}" if name in names.values() else name
        lines += [f"newmtl {names[slot]}", "Kd {:.6g} {:.6g} {:.6g}".format(*material.colour)]
        lines += [f"d {material.colour[3]:.6g}"] * material.blends
        if picture := material.picture:
            file = companions.place(path.parent, stem + picture_suffix(picture), picture)
            lines += [f"map_Kd {file}"] + [f"map_d {file}"] * material.blends
    text = "\n".join([*lines, ""]).encode(errors="replace")
    library = os.fsencode(companions.place(path.parent, f"{stem}.mtl", text))
    return b"mtllib " + library + b"\n" + obj.encode(mesh, look.slots, names)


def _libraries(data: bytes, folder: Path) -> Iterator[tuple[re.Match[bytes], list[Path]]]:
    """Each `mtllib` statement with its files, once. A space may part names or lie within one."""
    seen = set()
    for match in re.finditer(rb"mtllib[ \t]+([^\r\n]+)", data):
        before = (b"\n" + data[max(match.start() - 20, 0) : match.start()]).rstrip(b" \t")
        if match[1] in seen or not before.endswith((b"\n", b"\r", b"\xef\xbb\xbf")):
            continue
        seen.add(match[1])
        names = re.split(r"(?i)(?<=\.mtl)\s+", os.fsdecode(match[1]).strip())
        if paths := [path for name in names if (path := companions.find(folder, name, [".mtl"]))]:
            yield match, paths


def _entries(text: bytes) -> Iterator[tuple[str, dict[bytes, bytes]]]:
    """Each material's name, and its statements by their keyword in lower case."""
    entry: dict[bytes, bytes] = {}
    for statement in text.removeprefix(b"\xef\xbb\xbf").splitlines():
        keyword, value = [*statement.strip().split(maxsplit=1), b"", b""][:2]
        if keyword == b"newmtl":
            yield value.decode(errors="replace"), (entry := {})
        else:
            entry[keyword.lower()] = value


def _below(library: Path, folder: Path) -> str:
    return str(library.parent.relative_to(folder))


def _picture_file(folder: Path, below: str, name: bytes) -> Path | None:
    return companions.find(folder, os.fsdecode(name), companions.PICTURE_SUFFIXES, below)


def _numbers(text: bytes, count: int, default: float) -> list[float]:
    try:
        return np.asarray_chkfinite(text.split(), float).clip(0, 1).reshape(count).tolist()
    except ValueError:
        return [default] * count
