"""Reading and writing a mesh in the format that its path's suffix names."""

from importlib import import_module
from pathlib import Path
from types import ModuleType

import numpy as np

from gmapkit.atomic import PathLike, atomic_path
from gmapkit.errors import InputError
from gmapkit.mesh.io.limits import MAX_FILE_BYTES, MAX_MAGNITUDE
from gmapkit.mesh.mesh import Mesh

# Each has a module here with `read(data: bytes) -> Mesh` and `encode(mesh) -> bytes`.
SUFFIXES = (".obj", ".ply", ".off", ".glb", ".stl", ".npy", ".npz")


def read_mesh(path: PathLike) -> Mesh:
    """Read an OBJ, PLY, OFF, GLB, STL, .npy or .npz file, with its vertices in the file's order."""
    path = Path(path)
    if not path.is_file():
        raise InputError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    reader = _format(mesh_suffix(path))
    try:
        mesh: Mesh = reader.read(read_bytes(path))
        _check_vertices(mesh.vertices)
    except (InputError, OSError) as error:
        raise InputError(f"Cannot read {path}. {error}") from error
    return mesh


def write_mesh(mesh: Mesh, path: PathLike) -> None:
    """Write `mesh` atomically, replacing any file at `path`.

    In the format that it was read from, only positions and normals differ from that file. In
    another, the polygons, layout and colours are kept as far as that format holds them.
    """
    path = Path(path)
    suffix = mesh_suffix(path)
    try:
        data = encoded(mesh, suffix)
    except InputError as error:
        raise InputError(f"Cannot write {path}. {error}") from error
    with atomic_path(path) as partial:
        partial.write_bytes(data)


def read_bytes(path: Path) -> bytes:
    size = path.stat().st_size
    if size > MAX_FILE_BYTES:
        raise InputError(f"It has {size:,} bytes; the limit is {MAX_FILE_BYTES:,}. Decimate it.")
    if size == 0:
        raise InputError("It is empty.")
    return path.read_bytes()


def encoded(mesh: Mesh, suffix: str) -> bytes:
    """The contents of the file that `write_mesh` writes."""
    _check_vertices(mesh.vertices)
    file = mesh.document
    same_kind = file and file.suffix == suffix and file.vertices.shape == mesh.vertices.shape
    if file and same_kind and np.array_equal(file.faces, mesh.faces):
        return file.rewrite(file, mesh.vertices)
    return _format(suffix).encode(mesh)


def mesh_suffix(path: Path) -> str:
    """The path's suffix in lower case, if it is a mesh format's."""
    if path.suffix.lower() not in SUFFIXES:
        raise InputError(f"{path} is not named as a mesh. The formats are {', '.join(SUFFIXES)}.")
    return path.suffix.lower()


def _format(suffix: str) -> ModuleType:
    return import_module(f"gmapkit.mesh.io{suffix}")


def _check_vertices(vertices: np.ndarray) -> None:
    if len(vertices) == 0:
        raise InputError("It has no vertices.")
    if not np.abs(vertices).max() < MAX_MAGNITUDE:
        index = np.argmin((np.abs(vertices) < MAX_MAGNITUDE).all(axis=1))
        raise InputError(
            f"Vertex {index} (counting from 0) is at {vertices[index].tolist()}. "
            "Remove or mend the vertices that are not finite."
        )
