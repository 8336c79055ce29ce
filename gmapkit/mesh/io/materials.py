"""An OBJ file's colours and colour textures, taken from its material library into a GLB."""

import io
import re
from pathlib import Path

import numpy as np

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.io import glb, obj
from gmapkit.mesh.io.files import read_bytes
from gmapkit.mesh.io.gltf import Gltf, Json
from gmapkit.mesh.mesh import Mesh

PICTURE_FORMATS = ["PNG", "JPEG", "TGA", "BMP", "TIFF", "WEBP"]


def with_materials(mesh: Mesh, path: PathLike) -> tuple[Mesh, list[str]]:
    """The mesh of the OBJ file at `path`, which keeps its materials when it is written as a GLB.

    The notes name the textures that could not be read. Any other mesh comes back as it is.
    """
    path = Path(path)
    if path.suffix.lower() != ".obj" or mesh.polygons is None or not len(mesh.faces):
        return mesh, []
    data = read_bytes(path)
    library = _library(path.parent, data)
    used = obj.triangles_by_name(data, mesh.polygons.sizes, "usemtl")
    if library.keys().isdisjoint(used):
        return mesh, []

    slots = np.zeros(len(mesh.faces), int)
    for slot, triangles in enumerate(used.values(), 1):
        slots[triangles] = slot
    names = [["", *used][slot] for slot in np.unique(slots)]
    gltf = Gltf.parse(glb.encode(mesh, slots))
    entries = [library.get(name, {}) for name in names]
    pictures = dict.fromkeys(
        each["map_kd"] for each in entries if "map_kd" in each and mesh.layout()
    )
    textures = {text: _texture(gltf, _find(path.parent, text)) for text in pictures}
    gltf.json["materials"] = [
        _material(name, entry, textures.get(entry.get("map_kd", "")))
        for name, entry in zip(names, entries, strict=True)
    ]

    file, parts = glb.read(gltf.to_bytes()), mesh.named_parts()
    # Its triangles are now sorted by material, and still go by all the OBJ's names.
    place = np.argsort(np.argsort(slots, kind="stable"))
    assert file.document is not None
    file.document = file.document._replace(names=lambda: {n: place[t] for n, t in parts.items()})
    return file, [
        f"its texture {text} is no picture in or below its folder, so it is left out."
        for text, index in textures.items()
        if index is None
    ]


def _library(folder: Path, data: bytes) -> dict[str, dict[str, str]]:
    """Each material's statements, by their keyword in lower case."""
    library: dict[str, dict[str, str]] = {}
    for line in re.findall(rb"(?:^|[\r\n])[ \t]*mtllib[ \t]+([^\r\n]+)", data):
        if not (file := _find(folder, line.decode(errors="replace"))):
            continue
        entry: dict[str, str] = {}
        for statement in read_bytes(file).decode("utf-8-sig", "replace").splitlines():
            keyword, value = [*statement.strip().split(maxsplit=1), "", ""][:2]
            if keyword == "newmtl":
                entry = library[value] = {}
            elif keyword.lower() == "map_kd" and (beside := _find(file.parent, value)):
                entry["map_kd"] = str(beside.relative_to(folder))
            else:
                entry[keyword.lower()] = value
    return library


def _find(folder: Path, text: str) -> Path | None:
    """The file that a statement ends with. Its name may hold spaces, or another machine's path.

    It must lie in the folder, so that a stranger's mesh cannot pack other files into a result.
    """
    words = text.strip().replace("\\", "/").replace("\0", "").split(" ")
    names = [" ".join(words[first:]).strip('"')[-250:] for first in range(min(len(words), 20))]
    paths = (Path(each) for name in names for each in (name, name.rpartition("/")[2]))
    files = (folder / each for each in paths if not each.is_absolute() and ".." not in each.parts)
    return next((file for file in files if file.is_file() and file.stat().st_size), None)


def _material(name: str, entry: dict[str, str], texture: int | None) -> Json:
    colour = _numbers(entry.get("kd", ""), 3, 0.8) if texture is None else [1, 1, 1]
    (alpha,) = _numbers(entry.get("d", ""), 1, 1)
    surface = {"metallicFactor": 0, "roughnessFactor": 0.6, "baseColorFactor": [*colour, alpha]}
    if texture is not None:
        surface["baseColorTexture"] = {"index": texture}
    blending = {"alphaMode": "BLEND"} if "map_d" in entry or alpha < 1 else {}
    return {"name": name, "pbrMetallicRoughness": surface, "doubleSided": True} | blending


def _numbers(text: str, count: int, default: float) -> list[float]:
    try:
        return np.asarray_chkfinite(text.split(), float).clip(0, 1).reshape(count).tolist()
    except ValueError:
        return [default] * count


def _texture(gltf: Gltf, file: Path | None) -> int | None:
    from PIL import Image

    if file is None:
        return None
    try:
        data = read_bytes(file)
        picture = Image.open(io.BytesIO(data), formats=PICTURE_FORMATS)
        if picture.format not in ("PNG", "JPEG"):  # glTF's only two
            picture.convert("RGBA").save(converted := io.BytesIO(), "PNG")
            data = converted.getvalue()
    except (InputError, OSError, ValueError, Image.DecompressionBombError):
        return None
    kind = "image/jpeg" if picture.format == "JPEG" else "image/png"
    images, textures = (gltf.json.setdefault(key, []) for key in ("images", "textures"))
    images.append({"bufferView": gltf.add_view(data), "mimeType": kind})
    textures.append({"source": len(images) - 1})
    return len(textures) - 1
