"""Reading and writing a mesh in the format that its path's suffix names."""

from dataclasses import replace
from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from gmapkit.atomic import PathLike, atomic_path
from gmapkit.errors import InputError
from gmapkit.mesh.face.units import UNITS, named_unit
from gmapkit.mesh.io.appearance import Appearance
from gmapkit.mesh.io.limits import MAX_FILE_BYTES, MAX_MAGNITUDE
from gmapkit.mesh.mesh import Mesh

# Each has a module here with `read(data: bytes) -> Mesh` and `encode(mesh) -> bytes`, except that
# a .gltf file is a GLB file packed in another way.
SUFFIXES = (".obj", ".ply", ".off", ".glb", ".gltf", ".stl", ".npy", ".npz")
GLTF_SUFFIXES = (".glb", ".gltf")
# The modules for those that have materials, with `appearance`. Where the materials are files of
# their own, `carried` copies those and `encode_with` makes them.
_MATERIALS = {".obj": ".mtl", ".ply": ".ply_textures", ".glb": ".gltf_materials"}
_BLENDER_OPENS = (".fbx", ".blend", ".dae", ".abc", ".usd", ".usda", ".usdc", ".usdz")


def read_mesh(path: PathLike) -> Mesh:
    """Read an OBJ, PLY, OFF, glTF, STL, .npy or .npz file, with its vertices in their order."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    suffix, folder = mesh_suffix(path), path.parent.resolve()
    try:
        data = read_bytes(path)
        if suffix in GLTF_SUFFIXES:
            suffix, data = ".glb", _module(".gltf_packing").as_plain_glb(data, folder)
        mesh: Mesh = _module(suffix).read(data)
        _check_vertices(mesh.vertices)
    except (InputError, OSError) as error:
        raise InputError(f"Cannot read {path}. {error}") from error
    mesh.document = mesh.document and mesh.document._replace(data=data, folder=folder)
    return mesh


def write_mesh(mesh: Mesh, path: PathLike, *, units: str | None = None) -> list[str]:
    """Write `mesh` atomically, replacing any file at `path`. Returns notes on missing textures.

    In the format that it was read from, only what was changed differs from that file. In another,
    the polygons, layout, colours and materials are kept as far as that format holds them. `units`
    names those of the vertices, which glTF needs in metres.
    """
    path, notes = Path(path), list[str]()
    suffix = mesh_suffix(path)
    mesh = mesh if units is None else replace(mesh, millimetres_per_unit=named_unit(units))
    try:
        data = encoded(mesh, suffix, notes, path)
    except InputError as error:
        raise InputError(f"Cannot write {path}. {error}") from error
    with atomic_path(path) as partial:
        partial.write_bytes(data)
    return list(dict.fromkeys(notes))


def read_bytes(path: Path) -> bytes:
    size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        raise InputError(f"It has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}. Decimate it.")
    if size == 0:
        raise InputError("It is empty.")
    return path.read_bytes()


def encoded(
    mesh: Mesh, suffix: str, notes: list[str] | None = None, path: Path | None = None
) -> bytes:
    """The contents of the file that `write_mesh` writes. The files that it names go by `path`."""
    _check_vertices(mesh.vertices)
    mesh.check_paint()
    notes, file = [] if notes is None else notes, mesh.own_document()
    if suffix in GLTF_SUFFIXES:
        glb, mesh = _module(".glb"), mesh.with_vertices(mesh.vertices * metres_per_unit(mesh))
        data = glb.rewritten(mesh, file) if file and file.suffix == ".glb" else None
        data = data or glb.encode(mesh, appearance(mesh, notes))
        return data if suffix == ".glb" else _module(".gltf_packing").as_text(data)
    materials = _module(_MATERIALS[suffix]) if path and suffix in _MATERIALS else None
    if file and file.suffix == suffix and file.has_layout_of(mesh) and file.has_colours_of(mesh):
        data = file.rewrite(file, mesh.vertices)
        if materials and path and file.folder not in (None, path.parent.resolve()):
            return materials.carried(data, file.folder, path.parent, notes)
        return data
    if materials and (look := appearance(mesh, notes)):
        return materials.encode_with(look.laid_on(mesh), look, path)
    return _module(suffix).encode(mesh)


def appearance(mesh: Mesh, notes: list[str]) -> Appearance | None:
    """The materials of the file that a mesh came from. Missing textures are added to `notes`."""
    file = mesh.own_document()
    if not (file and file.folder and file.suffix in _MATERIALS and len(mesh.faces)):
        return None
    look = _module(_MATERIALS[file.suffix]).appearance(mesh, file, notes)
    if not look or file.has_layout_of(mesh):
        return look
    bare = [each._replace(picture=None) for each in look.materials]
    return Appearance(look.materials if mesh.layout() else bare, look.slots, mesh.layout())


def metres_per_unit(mesh: Mesh) -> float:
    """What glTF's numbers are the mesh's times. 1 where neither it nor a face on it tells."""
    if (millimetres := mesh.millimetres_per_unit) is None:
        from gmapkit.mesh.face.size import unit_of_face  # the search is slow to load

        millimetres = unit_of_face(mesh) or UNITS["m"]
    return millimetres / UNITS["m"]


def mesh_suffix(path: Path) -> str:
    """The path's suffix in lower case, if it is a mesh format's."""
    if (suffix := path.suffix.lower()) in _BLENDER_OPENS:
        raise InputError(
            f"{path}: gmapkit neither reads nor writes {suffix[1:].upper()}. Blender converts it "
            "to GLB and back, with its rig and textures: use File > Import, then File > Export."
        )
    if suffix not in SUFFIXES:
        raise InputError(f"{path} is not named as a mesh. The formats are {', '.join(SUFFIXES)}.")
    return suffix


def _module(name: str) -> ModuleType:
    return import_module(f"gmapkit.mesh.io{name}")


def _check_vertices(vertices: np.ndarray) -> None:
    if len(vertices) == 0:
        raise InputError("It has no vertices.")
    if not np.abs(vertices).max() < MAX_MAGNITUDE:
        index = np.argmin((np.abs(vertices) < MAX_MAGNITUDE).all(axis=1))
        raise InputError(
            f"Vertex {index} (counting from 0) is at {vertices[index].tolist()}. "
            "Remove or mend the vertices that are not finite."
        )
