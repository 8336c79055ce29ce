"""An OBJ file's colours and colour textures, taken from its material library into a GLB."""

import io
import re
from pathlib import Path

import numpy as np

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.io import glb, obj
from gmapkit.mesh.io.files import read_bytes
from gmapkit.mesh.io.gltf import INDEX_BUFFER, Gltf, Json
from gmapkit.mesh.mesh import Mesh


def with_materials(mesh: Mesh, path: PathLike) -> tuple[Mesh, list[str]]:
    """The mesh of the OBJ file at `path`, which keeps its materials when it is written as a GLB.

    The notes name the textures that could not be read. Any other mesh comes back as it is.
    """
    path, notes = Path(path), []
    if path.suffix.lower() != ".obj" or mesh.polygons is None or not len(mesh.faces):
        return mesh, []
    data = read_bytes(path)
    library = _library(path, data)
    used = obj.triangles_by_name(data, mesh.polygons.sizes, "usemtl")
    if library.keys().isdisjoint(used):
        return mesh, []

    gltf = Gltf.parse(glb.encode(mesh))
    (whole,) = gltf.json["meshes"][0]["primitives"]
    slots, textures = np.zeros(len(mesh.faces), int), {}
    for name in used.keys() & library.keys():
        slots[used[name]] = 1 + list(used).index(name)
    for name in used:
        entry = library.get(name, {})
        surface = {"metallicFactor": 0, "roughnessFactor": 0.6, "baseColorFactor": _colour(entry)}
        if (picture := entry.get("map_kd")) and mesh.layout():
            if picture not in textures:
                textures[picture] = _texture(gltf, Path(picture))
            if textures[picture] is None:
                notes.append(f"its texture {picture} cannot be read, so it is left out.")
            else:
                surface["baseColorTexture"] = {"index": textures[picture]}
                surface["baseColorFactor"][:3] = 1, 1, 1  # type: ignore[index]
        material: Json = {"name": name, "pbrMetallicRoughness": surface, "doubleSided": True}
        gltf.json["materials"].append(material | _blending(entry))
    triangles = gltf.read(whole["indices"]).reshape(-1, 3)
    gltf.json["meshes"][0]["primitives"] = [
        whole
        | {
            "material": int(slot),
            "indices": gltf.add(triangles[slots == slot].reshape(-1, 1), INDEX_BUFFER),
        }
        for slot in np.unique(slots)
    ]
    file, names = glb.read(gltf.to_bytes()), mesh.named_parts()
    # Its triangles are now sorted by material, and still go by all the OBJ's names.
    place = np.argsort(np.argsort(slots, kind="stable"))
    assert file.document is not None
    file.document = file.document._replace(names=lambda: {n: place[t] for n, t in names.items()})
    return file, notes


def _library(path: Path, data: bytes) -> dict[str, dict[str, str]]:
    """Each material's statements, by their keyword in lower case."""
    library: dict[str, dict[str, str]] = {}
    for line in re.findall(rb"(?:^|[\r\n])[ \t]*mtllib[ \t]+([^\r\n]+)", data):
        if not (file := _find(path.parent, line.decode(errors="replace"))):
            continue
        entry: dict[str, str] = {}
        for statement in read_bytes(file).decode("utf-8-sig", "replace").splitlines():
            keyword, value = [*statement.strip().split(maxsplit=1), "", ""][:2]
            if keyword == "newmtl":
                entry = library[value] = {}
            elif keyword.lower() == "map_kd":
                entry["map_kd"] = str(_find(file.parent, value) or value)
            else:
                entry[keyword.lower()] = value
    return library


def _find(folder: Path, text: str) -> Path | None:
    """The file that a statement ends with. Its name may hold spaces, or another machine's path."""
    words = text.strip().replace("\\", "/").replace("\0", "").split(" ")
    names = [" ".join(words[first:]).strip('"')[-250:] for first in range(min(len(words), 20))]
    files = (folder / each for name in names for each in (name, name.rpartition("/")[2]))
    return next((file for file in files if file.is_file() and file.stat().st_size), None)


def _numbers(text: str, count: int, default: float) -> list[float]:
    try:
        return np.asarray_chkfinite(text.split(), float).clip(0, 1).reshape(count).tolist()
    except ValueError:
        return [default] * count


def _colour(entry: dict[str, str]) -> list[float]:
    return _numbers(entry.get("kd", ""), 3, 0.8) + _numbers(entry.get("d", ""), 1, 1)


def _blending(entry: dict[str, str]) -> Json:
    return {"alphaMode": "BLEND"} if "map_d" in entry or _colour(entry)[3] < 1 else {}


def _texture(gltf: Gltf, file: Path) -> int | None:
    from PIL import Image

    try:
        data = read_bytes(file)
        picture = Image.open(
            io.BytesIO(data), formats=["PNG", "JPEG", "TGA", "BMP", "TIFF", "WEBP"]
        )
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
