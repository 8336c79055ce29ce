"""The pictures that a PLY file names in its comments, as MeshLab and scanners write them."""

import os
import re
from pathlib import Path

import numpy as np

from gmapkit.mesh.io import companions, ply
from gmapkit.mesh.io.appearance import Appearance, Material, as_png_or_jpeg, picture_suffix
from gmapkit.mesh.io.ply_records import PlyRecords
from gmapkit.mesh.mesh import Document, Mesh

TEXTURE = re.compile(rb"(?i)(?<=[\r\n])(comment[ \t]+TextureFile[ \t]+)([^\r\n]+)")


def appearance(mesh: Mesh, file: Document, notes: list[str]) -> Appearance | None:
    assert file.folder is not None and mesh.polygons is not None
    materials = []
    for _, name in TEXTURE.findall(file.data, 0, file.data.find(b"end_header")):
        found = _find(file.folder, name, notes)
        picture = as_png_or_jpeg(found.read_bytes()) if found else None
        materials.append(Material("", (1, 1, 1, 1), picture) if picture else Material())
    if not mesh.layout() or not any(material.picture for material in materials):
        return None
    records, sizes = PlyRecords(file.data), mesh.polygons.sizes
    column = records.elements.get("face", {}).get("texnumber")
    numbers = records.integers(column) if column else np.zeros(0, int)
    numbers = numbers if len(numbers) == len(sizes) else np.zeros(len(sizes), int)
    slots = np.where((numbers >= 0) & (numbers < len(materials)), numbers, len(materials))
    return Appearance([*materials, Material()], slots.repeat(sizes - 2), mesh.layout())


def carried(data: bytes, source: Path, folder: Path, notes: list[str]) -> bytes:
    """Copy a PLY file's pictures to `folder`, and name the copies in it."""

    def comment(match: re.Match[bytes]) -> bytes:
        file = _find(source, match[2], notes)
        return match[1] + os.fsencode(companions.copy(file, source, folder)) if file else match[0]

    end = data.find(b"end_header")
    header, count = TEXTURE.subn(comment, data[:end])
    return header + data[end:] if count else data


def encode_with(mesh: Mesh, look: Appearance, path: Path) -> bytes:
    """A new PLY file for `path`, beside which this puts its picture if it has just one."""
    picture, *others = {look.materials[slot].picture for slot in np.unique(look.slots)}
    if others or not picture:
        return ply.encode(mesh)
    stem = re.sub(r"\s", "_", path.stem)
    name = companions.place(path.parent, stem + picture_suffix(picture), picture)
    return ply.encode(mesh, [f"comment TextureFile {name}"])


def _find(folder: Path, name: bytes, notes: list[str]) -> Path | None:
    if not (file := companions.find(folder, os.fsdecode(name), companions.PICTURE_SUFFIXES)):
        notes.append(companions.missing_note(name.decode(errors="replace")))
    return file
