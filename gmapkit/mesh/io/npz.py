"""NumPy's .npz: an array of vertices, and optionally one of faces."""

import io
import zipfile
import zlib
from functools import partial

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh.io.limits import MAX_FILE_BYTES
from gmapkit.mesh.io.npy import array_bytes, as_vertices, load_array, rewrite
from gmapkit.mesh.mesh import Document, Mesh, Polygons

VERTEX_NAMES = ("vertices", "verts", "v", "points", "arr_0")
FACE_NAMES = ("faces", "triangles", "quads", "f")


def read(data: bytes) -> Mesh:
    members = _unzipped(data)
    names = {name.lower().removesuffix(".npy"): name for name in members}
    vertex_member = next((names[name] for name in VERTEX_NAMES if name in names), None)
    face_member = next((names[name] for name in FACE_NAMES if name in names), None)
    if vertex_member is None:
        raise InputError(f"It has no array named `vertices`, only {list(names)[:10]}.")
    mesh = Mesh(as_vertices(load_array(members[vertex_member])))
    if face_member and (faces := load_array(members[face_member])).size:
        if faces.ndim != 2 or faces.dtype.kind == "f":
            raise InputError(f"Its faces are {faces.dtype} {faces.shape}, not integers (F, 3).")
        polygons = Polygons(np.full(len(faces), faces.shape[1]), faces.ravel().copy())
        mesh = Mesh.from_polygons(mesh.vertices, polygons)
    return mesh.with_document(".npz", partial(_rewrite, members, vertex_member))


def _rewrite(members: dict[str, bytes], name: str, file: Document, vertices: np.ndarray) -> bytes:
    return _zipped(members | {name: rewrite(members[name], file, vertices)})


def encode(mesh: Mesh) -> bytes:
    arrays = {"vertices": mesh.vertices, "faces": mesh.faces}
    return _zipped({f"{name}.npy": array_bytes(array) for name, array in arrays.items()})


def _unzipped(data: bytes) -> dict[str, bytes]:
    try:
        with zipfile.ZipFile(io.BytesIO(data)) as archive:
            size = sum(member.file_size for member in archive.infolist())
            if size <= MAX_FILE_BYTES:
                return {name: archive.read(name) for name in archive.namelist()}
    except (zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, ValueError) as error:
        raise InputError(f"It is damaged, or not a NumPy archive ({error}).") from error
    raise InputError(f"It unpacks to {size:,} bytes; the limit is {MAX_FILE_BYTES:,}.")


def _zipped(members: dict[str, bytes]) -> bytes:
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for name, contents in members.items():
            archive.writestr(zipfile.ZipInfo(name), contents)
    return file.getvalue()
