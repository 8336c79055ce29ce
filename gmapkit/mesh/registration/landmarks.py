"""Landmarks: template vertices with their points on a scan, and the CSV file that lists them."""

from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.correspondence import Landmarks
from gmapkit.mesh.scan import Scan
from gmapkit.table import read_vertex_table

MAX_LANDMARKS = 10_000


def read_landmarks(path: PathLike) -> Landmarks:
    """Read the columns `vertex`, `x`, `y` and `z`, in any order. Others are ignored."""
    table = np.array(read_vertex_table(Path(path), ("x", "y", "z"), MAX_LANDMARKS))
    return Landmarks(table[:, 0].astype(np.int64), table[:, 1:])


def checked_landmarks(
    vertices: ArrayLike, points: ArrayLike, template_size: int, scan: Scan
) -> Landmarks:
    """The landmarks in order of vertex, without repeats, if they suit this template and scan."""
    vertices, points = np.asarray(vertices), np.asarray(points, np.float64)
    if vertices.ndim != 1 or vertices.dtype.kind not in "iu" or points.shape != (len(vertices), 3):
        raise InputError("Landmarks must be (L,) integer vertices and (L, 3) points.")
    if len(vertices) > MAX_LANDMARKS:
        raise InputError(f"There are more than the limit of {MAX_LANDMARKS:,} landmarks.")
    if len(wrong := vertices[(vertices < 0) | (vertices >= template_size)]):
        raise InputError(
            f"A landmark names vertex {wrong[0]}, but the template's vertices are 0 to "
            f"{template_size - 1}. Use landmarks for this template, counting from 0."
        )
    low, high = scan.centres.min(axis=0), scan.centres.max(axis=0)
    margin = 0.2 * np.sqrt(scan.area)
    if len(wrong := vertices[~((low - margin < points) & (points < high + margin)).all(axis=1)]):
        raise InputError(
            f"The landmark of vertex {wrong[0]} lies far from the scan. Give the points in the "
            "scan's own coordinates and units."
        )
    distinct, first, group = np.unique(vertices, return_index=True, return_inverse=True)
    if len(wrong := vertices[(points != points[first][group]).any(axis=1)]):
        raise InputError(f"Vertex {wrong[0]} has two different landmarks. Keep one.")
    if len(distinct) > 2 and np.ptp(points, axis=0).max() < 0.02 * margin:
        raise InputError(
            "The landmarks all lie in one spot. Give them in the scan's own coordinates and units."
        )
    return Landmarks(distinct, points[first])


def span_a_face(points: np.ndarray) -> bool:
    """Whether points of the template, in mm, are far enough from one line to give a pose."""
    return len(points) >= 3 and np.linalg.eigvalsh(np.cov(points.T))[1] > 8**2
