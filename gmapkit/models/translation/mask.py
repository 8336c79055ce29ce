"""Confining an edit to a region of the face, or to chosen vertices."""

import os
import re
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.face.anatomy import REGIONS, nose_tip, ramp
from gmapkit.mesh.io import SUFFIXES, read_mesh
from gmapkit.mesh.io.files import read_bytes
from gmapkit.mesh.io.npy import load_array
from gmapkit.mesh.matching import weld
from gmapkit.mesh.mesh import Mesh
from gmapkit.table import read_vertex_list

MaskLike = PathLike | ArrayLike

FEATHER_MM = 10.0


class Mask:
    """Region names, an array with an entry for each vertex or of vertex indices, or a file."""

    def __init__(self, mask: MaskLike | None) -> None:
        self._regions: list[str] = []
        self._values: np.ndarray | None = None
        names = re.split(r"\s*[,+]\s*", mask.strip().lower()) if isinstance(mask, str) else []
        if names and set(names) <= set(REGIONS):
            self._regions = names
        elif isinstance(mask, str | os.PathLike):
            self._values = _read(Path(mask))
        elif mask is not None:
            self._values = np.asarray(mask)
        values = self._values
        if values is not None and (
            values.ndim != 1 or values.dtype.kind not in "biuf" or not values.size
        ):
            raise InputError("A mask is one list of numbers: vertex indices, or a weight a vertex.")

    def on_face(self, face: np.ndarray) -> np.ndarray | None:
        """The regions' weights at (N, 3) points of the face frame."""
        if not self._regions:
            return None
        points = face - nose_tip(face)
        return sum(
            (REGIONS[name](points) for name in set(self._regions)), np.zeros(len(face))
        ).clip(max=1)

    def on_mesh(self, mesh: Mesh, millimetres: np.ndarray | float) -> np.ndarray | None:
        """The weight of each vertex. A plain selection is softened inwards from its edge."""
        values, count = self._values, len(mesh.vertices)
        if values is None:
            return None
        if len(values) == count and values.min() >= 0 and values.max() <= 1:
            weights = values.astype(np.float64)
        elif values.min() >= 0 and values.max() < count and (values == np.rint(values + 0.0)).all():
            weights = np.isin(np.arange(count), values).astype(np.float64)
        else:
            raise InputError(
                f"The mask has {len(values):,} numbers from {values.min():g} to {values.max():g}. "
                f"It needs {count:,} weights from 0 to 1, or indices from 0 to {count - 1:,}."
            )
        if 0 < np.count_nonzero(weights) == np.count_nonzero(weights == 1) < count:
            return ramp(_depth_inside(mesh, weights == 1) * millimetres, 0, FEATHER_MM)
        return weights


def _depth_inside(mesh: Mesh, chosen: np.ndarray) -> np.ndarray:
    """Each vertex's distance over the surface to the nearest that is not chosen."""
    from scipy.sparse.csgraph import dijkstra

    from gmapkit.mesh.topology import edge_lengths

    first, group = weld(mesh.vertices)
    graph = edge_lengths(mesh.vertices[first], group[mesh.faces])
    return dijkstra(graph, False, np.unique(group[~chosen]), min_only=True)[group]


def _read(path: Path) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"The mask {path} is neither a file nor one of: {', '.join(REGIONS)}.")
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        return np.array(read_vertex_list(path))
    if suffix == ".npy":
        try:
            return load_array(read_bytes(path), kinds="biuf").squeeze()
        except InputError as error:
            raise InputError(f"Cannot read the mask {path}. {error}") from error
    colors = read_mesh(path).colors
    if colors is None:
        raise InputError(f"{path} has no vertex colours. Paint white what may move.")
    return colors[:, :3].max(axis=1) / 255
