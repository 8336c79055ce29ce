"""What users may tell the map builder: the crop, landmarks and axes, as values or plain files."""

import os
import re
from collections.abc import Mapping, Sequence
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.normals import unit_vectors
from gmapkit.table import read_vertex_list, read_vertex_table

Crop = PathLike | Sequence[int] | np.ndarray
Landmarks = PathLike | Mapping[int, tuple[float, float]]
Direction = str | Sequence[float] | np.ndarray


def crop_vertices(crop: Crop, vertex_count: int) -> np.ndarray | str:
    """The word "auto" or "none", or the checked indices of the vertices to keep."""
    if isinstance(crop, str) and crop.lower() in ("auto", "none"):
        return crop.lower()
    if isinstance(crop, str | os.PathLike):
        listed = read_vertex_list(Path(crop))
        crop = listed[listed[:, 1] > 0, 0] if listed.ndim == 2 else listed
    listed = np.asarray(crop)
    if listed.shape == (vertex_count,) and np.isin(listed, (0, 1)).all():
        return np.flatnonzero(listed)
    return _indices(listed, vertex_count, "crop")


def landmark_places(landmarks: Landmarks | None, vertex_count: int) -> dict[int, np.ndarray]:
    """Each landmark's vertex and its (u, v)."""
    if landmarks is None:
        return {}
    if isinstance(landmarks, Mapping):
        rows = [[vertex, *np.ravel(uv)] for vertex, uv in landmarks.items()]
    else:
        rows = read_vertex_table(Path(landmarks), ("u", "v"))
    places: dict[int, np.ndarray] = {}
    for vertex, *uv in rows:
        index, place = int(_indices([vertex], vertex_count, "landmarks")[0]), np.array(uv, float)
        if place.shape != (2,) or not ((place > 0) & (place < 1)).all():
            raise InputError(f"Landmark vertex {index} needs u and v between 0 and 1, not {place}.")
        if (places.setdefault(index, place) != place).any():
            raise InputError(f"Landmark vertex {index} is given two places. Keep one.")
    return places


def axes(up: Direction | None, forward: Direction | None) -> np.ndarray | None:
    """The face frame's axes as the columns of a rotation, or None if no direction is given."""
    if up is None and forward is None:
        return None
    if up is None or forward is None:
        raise InputError("Give --up and --forward together, or neither.")
    upwards, forwards = _direction(up), _direction(forward)
    if abs(upwards @ forwards) > 0.7:
        raise InputError(f"Up ({up}) and forward ({forward}) must be roughly at right angles.")
    across = unit_vectors(np.cross(upwards, forwards))
    return np.column_stack([across, upwards, np.cross(across, upwards)])


def _direction(given: Direction) -> np.ndarray:
    if isinstance(given, str) and (axis := re.fullmatch(r"([+-]?)([xyz])", given.strip().lower())):
        return np.eye(3)["xyz".index(axis[2])] * float(axis[1] + "1")
    try:
        vector = np.array(
            given.replace(",", " ").split() if isinstance(given, str) else given, float
        )
    except ValueError:
        vector = np.zeros(3)
    if vector.shape != (3,) or not 0 < np.linalg.norm(vector) < np.inf:
        raise InputError(f"A direction is an axis such as +y or -z, or x,y,z; not {given!r}.")
    return vector / np.linalg.norm(vector)


def _indices(listed: ArrayLike, vertex_count: int, what: str) -> np.ndarray:
    values = np.ravel(listed)
    if values.dtype.kind not in "iuf" or not len(values):
        raise InputError(f"The {what} must list vertices by their index, counting from 0.")
    wrong = ~((values >= 0) & (values < vertex_count) & (values == np.floor(values)))
    if wrong.any():
        raise InputError(
            f"There is no vertex {values[wrong][0]:.10g}, named in the {what}: the mesh has "
            f"vertices 0 to {vertex_count - 1}."
        )
    return values.astype(np.int64)
