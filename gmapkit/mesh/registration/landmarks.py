"""Landmarks: named places or template vertices with their points on a scan, and their CSV file."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.correspondence import Landmarks
from gmapkit.mesh.face.landmarks import named_vertices
from gmapkit.mesh.registration.template import Template
from gmapkit.mesh.scan import Scan
from gmapkit.table import read_columns, read_number, read_table, read_vertex_table

MAX_LANDMARKS = 10_000
KEY_COLUMNS, AXES = ("vertex", "name", "landmark"), ("x", "y", "z")


def read_landmarks(path: PathLike) -> Any:
    """Read the columns `x`, `y` and `z`, and `vertex` or `name`. Others are ignored.

    Vertex numbers give `Landmarks`, and names give {name: point}.
    """
    file = Path(path)
    rows = read_table(file, "name", "name,x,y,z", re.compile("|".join(KEY_COLUMNS)))
    header = [cell.casefold() for cell in next(rows)[1]]
    key = next(name for name in KEY_COLUMNS if name in header)
    table = list(read_columns(file, (key, *AXES), MAX_LANDMARKS))
    if key == "vertex" and _key(table[0][1][0]) not in _spellings():
        numbers = np.array(read_vertex_table(file, AXES, MAX_LANDMARKS))
        return Landmarks(numbers[:, 0].astype(np.int64), numbers[:, 1:])
    named: dict[str, list[float]] = {}
    for where, (name, *cells) in table:
        point = [read_number(cell, where) for cell in cells]
        if named.setdefault(_known_name(name, f"{where}: "), point) != point:
            raise InputError(f"{where}: {name} has two different points. Keep one.")
    return named


def on_template(
    named: Mapping[str, ArrayLike], template: Template
) -> tuple[Landmarks, dict[int, str]]:
    """Named points as the template's vertices, and the name of each of those."""
    names = [_known_name(name) for name in named]
    try:
        points = np.array(list(named.values()), np.float64).reshape(len(names), 3)
    except (TypeError, ValueError) as error:
        raise InputError("Named landmarks are given as {name: (x, y, z)}.") from error
    blends = template.sample[[named_vertices()[name] for name in names]].toarray()
    vertices = np.array([(template.slots == row.argmax()).argmax() for row in blends], np.int64)
    return Landmarks(vertices, points), dict(zip(vertices.tolist(), names, strict=True))


def _key(name: object) -> str:
    """Words in any order and any letter case: "Eye Outer.L" is left_eye_outer."""
    words = re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", str(name)).casefold())
    return " ".join(sorted({"l": "left", "r": "right"}.get(w, w) for w in words if w != "corner"))


def _spellings() -> dict[str, str]:
    return {_key(name): name for name in named_vertices()}


def _known_name(name: object, where: str = "") -> str:
    if _key(name) not in _spellings():
        raise InputError(
            f"{where}{str(name)[:40]!r} is not a landmark. "
            f"Choose from: {', '.join(named_vertices())}."
        )
    return _spellings()[_key(name)]


def checked_landmarks(
    vertices: ArrayLike, points: ArrayLike, template_size: int, scan: Scan, names: Mapping[int, str]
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
            f"The landmark of {names.get(wrong[0], f'vertex {wrong[0]}')} lies far from the scan. "
            "Give the points in the scan's own coordinates and units."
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
