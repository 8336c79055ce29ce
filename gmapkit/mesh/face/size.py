"""A mesh's unit, judged by the size of the face on it. Its extent says little: it may be a bust."""

import zlib

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh.face.finder import face_near, find_face
from gmapkit.mesh.face.prior import scan_size
from gmapkit.mesh.face.search import Hints
from gmapkit.mesh.face.units import plausible_unit, unit_name
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.scan import Scan
from gmapkit.mesh.threads import one_blas_thread

# By topology, the last mesh's size and unit: a batch has one search, not one for each mesh.
_last: dict[tuple[int, int], tuple[float, float]] = {}


def unit_of_face(mesh: Mesh) -> float | None:
    """Millimetres per unit, as `plausible_unit` gives them. None if it has no human face."""
    topology = len(mesh.vertices), zlib.crc32(mesh.faces.tobytes())
    size = float(np.sqrt(mesh.vertices.var(axis=0).sum()))
    if (known := _last.get(topology)) and abs(size - known[0]) < 0.15 * size:
        return known[1]
    try:
        with one_blas_thread():
            face = find_face(scan := Scan(mesh), Hints())
            # A fit leans towards the size that it starts from.
            for _ in range(2 if face.is_human else 0):
                face = face._replace(pose=face_near(scan, face.pose).pose)
    except InputError:  # too small or too thin to be one
        return None
    if not face.is_human:
        return None
    unit = plausible_unit(scan_size() / float(face.pose.scale))
    if unit_name(unit):
        _last.clear()
        _last[topology] = size, unit
    return unit
