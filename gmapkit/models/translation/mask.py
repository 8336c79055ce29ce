"""Confining an edit to a region of the face, or to chosen vertices."""

import os
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.face.anatomy import MIRROR, REGIONS, nose_tip, ramp
from gmapkit.mesh.io import SUFFIXES, read_mesh
from gmapkit.mesh.io.files import read_bytes
from gmapkit.mesh.io.npy import load_array
from gmapkit.mesh.matching import weld
from gmapkit.models.translation.placement import Placement
from gmapkit.table import read_vertex_list

MaskLike = PathLike | Sequence[PathLike] | ArrayLike

FEATHER_MM = 10.0


class Mask:
    """Region names, an array with an entry for each vertex or of vertex indices, or a file.

    Regions with commas between them are joined, and those with `&` intersect. So do the masks in
    a list of regions and files.
    """

    def __init__(self, mask: MaskLike | None) -> None:
        self._regions: list[list[list[str]]] = []  # all of: any of: all of
        self._values: list[np.ndarray] = []
        for each in listed_masks(mask):
            words = re.split(r"\s*[,+]\s*", each.strip().lower()) if isinstance(each, str) else []
            names = [re.split(r"\s*&\s*", word) for word in words]
            if names and all(name in REGIONS for group in names for name in group):
                self._regions.append(
                    [sorted({*group}) for group in dict.fromkeys(map(tuple, names))]
                )
            elif each is not None:
                self._values.append(_read(Path(each)) if _is_text(each) else _flat(each))

    def on_face(self, placement: Placement) -> np.ndarray | None:
        """The regions' weights at the face's N points. Left is as the mesh itself shows it."""
        if not self._regions:
            return None
        points = (placement.face - nose_tip(placement.face)) * (
            MIRROR if placement.is_mirrored else 1
        )
        weights = np.ones(len(points))
        for union in self._regions:
            parts = [np.prod([REGIONS[name](points) for name in group], axis=0) for group in union]
            weights *= np.sum(parts, axis=0).clip(max=1)
        return weights

    def on_mesh(self, placement: Placement) -> np.ndarray | None:
        """The weight of each vertex. A plain selection is softened inwards from its edge."""
        if not self._values:
            return None
        return np.prod([_weights(values, placement) for values in self._values], axis=0)


def listed_masks(mask: MaskLike | None) -> list[Any]:
    if isinstance(mask, list | tuple) and len(mask) > 0 and all(map(_is_text, mask)):
        return list(mask)
    return [mask]


def _is_text(mask: object) -> bool:
    return isinstance(mask, str | os.PathLike)


def _flat(mask: Any) -> np.ndarray:
    values = np.asarray(mask)
    if values.ndim != 1 or values.dtype.kind not in "biuf" or not values.size:
        raise InputError("A mask is one list of numbers: vertex indices, or a weight a vertex.")
    return values


def _are_indices(values: np.ndarray, count: int) -> bool:
    """Many zeros and ones are weights for another mesh, not vertices 0 and 1."""
    whole = values.dtype != bool and (values == np.rint(values + 0.0)).all()
    return whole and values.min() >= 0 and (len(values) > 2) * 2 <= values.max() < count


def _weights(values: np.ndarray, placement: Placement) -> np.ndarray:
    """From (K,) indices, (V,) weights, or (K, 2) rows of an index and its weight."""
    count = len(placement.mesh.vertices)
    if values.ndim == 2:
        indices, shares = values.T
        if not (_are_indices(indices, count) and shares.min() >= 0 and shares.max() <= 1):
            raise InputError(
                f"Each row of the mask needs a vertex from 0 to {count - 1:,}, and a weight from "
                "0 to 1."
            )
        weights = np.zeros(count)
        np.maximum.at(weights, indices.astype(int), shares)
    elif len(values) == count and values.min() >= 0 and values.max() <= 1:
        weights = values.astype(np.float64)
    elif _are_indices(values, count):
        weights = np.isin(np.arange(count), values).astype(np.float64)
    else:
        raise InputError(
            f"The mask has {len(values):,} numbers from {values.min():g} to {values.max():g}. "
            f"It needs {count:,} weights from 0 to 1, or indices from 0 to {count - 1:,}."
        )
    if 0 < np.count_nonzero(weights) == np.count_nonzero(weights == 1) < count:
        depth = _depth_inside(placement.mesh.vertices, placement.triangles, weights == 1)
        return ramp(depth * placement.to_face_frame.scale, 0, FEATHER_MM)
    return weights


def _depth_inside(vertices: np.ndarray, faces: np.ndarray, chosen: np.ndarray) -> np.ndarray:
    """Each vertex's distance to the nearest that is not chosen, over the surface if any."""
    from scipy.sparse.csgraph import dijkstra
    from scipy.spatial import KDTree

    from gmapkit.mesh.topology import edge_lengths

    if not len(faces):
        return KDTree(vertices[~chosen]).query(vertices)[0]
    first, group = weld(vertices)
    graph = edge_lengths(vertices[first], group[faces])
    return dijkstra(graph, False, np.unique(group[~chosen]), min_only=True)[group]


def _read(path: Path) -> np.ndarray:
    if not path.is_file():
        raise InputError(f"The mask {path} is neither a file nor one of: {', '.join(REGIONS)}.")
    suffix = path.suffix.lower()
    if suffix not in SUFFIXES:
        listed = read_vertex_list(path)
        return listed if listed.ndim == 2 else _flat(listed)
    if suffix == ".npy":
        try:
            return _flat(np.atleast_1d(load_array(read_bytes(path), kinds="biuf").squeeze()))
        except InputError as error:
            raise InputError(f"Cannot read the mask {path}. {error}") from error
    colors = read_mesh(path).colors
    if colors is None:
        raise InputError(f"{path} has no vertex colours. Paint white what may move.")
    return colors[:, :3].max(axis=1) / 255
