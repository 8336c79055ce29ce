"""Pairs a deforming template's vertices with samples of the scan."""

from typing import NamedTuple

import numpy as np

from gmapkit.mesh.neighbours import PointTree
from gmapkit.mesh.normals import dot, unit_vectors
from gmapkit.mesh.scan import Samples


class Landmarks(NamedTuple):
    """Template vertex `vertices[i]`, counted from 0, belongs at `points[i]` on the scan."""

    vertices: np.ndarray
    points: np.ndarray

    def pairs(self, placed: np.ndarray, width: float) -> "Pairs":
        """Three planes for each. One that misses by far more than `width` hardly pulls."""
        misses = self.points - placed[self.vertices]
        weights = 1 / (1 + dot(misses, misses) / width**2)
        axes = np.tile(np.eye(3), (len(misses), 1))
        return Pairs(
            self.vertices.repeat(3), self.points.repeat(3, axis=0), axes, weights.repeat(3)
        )


NO_LANDMARKS = Landmarks(np.empty(0, int), np.empty((0, 3)))


class Pairs(NamedTuple):
    """Template vertex `vertices[i]` is drawn to the plane through `points[i]`."""

    vertices: np.ndarray
    points: np.ndarray
    normals: np.ndarray
    weights: np.ndarray

    def joined(self, other: "Pairs") -> "Pairs":
        return Pairs(*map(np.concatenate, zip(self, other, strict=True)))

    def times(self, factors: np.ndarray | float) -> "Pairs":
        return self._replace(weights=self.weights * factors)


class Matcher:
    """Finds neighbours in position and normal at once, so a lip's top never meets an underside.

    `bend_mm` is the distance that counts as much as a turn of 60 degrees.
    """

    def __init__(self, samples: Samples, bend_mm: float) -> None:
        self.samples, self.bend_mm = samples, bend_mm
        self._features = np.hstack([samples.points, bend_mm * samples.normals])
        self._tree = PointTree(self._features)

    def onto_scan(
        self, ids: np.ndarray, points: np.ndarray, normals: np.ndarray, width: float
    ) -> tuple[Pairs, np.ndarray]:
        """A pair for each vertex in `ids`, and whether it lies off the scan's edge instead."""
        points, normals = points[ids], normals[ids]
        found, nearest = self._nearest(
            self._tree, np.hstack([points, self.bend_mm * normals]), width
        )
        off_edge = found & self.samples.at_rim[nearest]
        pairs = self._pairs(ids, points, normals, nearest, width)
        return pairs.times(found & ~off_edge), off_edge

    def onto_template(
        self, count: int, points: np.ndarray, normals: np.ndarray, at_rim: np.ndarray, width: float
    ) -> Pairs:
        """A pair for about `count` samples. These reach parts of the scan that no vertex chose."""
        chosen = np.flatnonzero(self.samples.rank < count / len(self._features))
        tree = PointTree(np.hstack([points, self.bend_mm * normals]))
        found, ids = self._nearest(tree, self._features[chosen], width)
        kept = found & ~at_rim[ids]
        ids = ids[kept]
        return self._pairs(ids, points[ids], normals[ids], chosen[kept], width)

    def _nearest(
        self, tree: PointTree, features: np.ndarray, width: float
    ) -> tuple[np.ndarray, np.ndarray]:
        reach = 3 * width + self.bend_mm + 2 * self.samples.spacing
        distance, nearest = tree.nearest(features, reach=reach)
        return np.isfinite(distance), nearest % len(tree.points)

    def _pairs(
        self,
        ids: np.ndarray,
        points: np.ndarray,
        normals: np.ndarray,
        nearest: np.ndarray,
        width: float,
    ) -> Pairs:
        targets, target_normals = self.samples.points[nearest], self.samples.normals[nearest]
        # Symmetric point-to-plane: measured along the mean normal, curvature alone is no gap.
        planes = unit_vectors(normals + target_normals)
        offsets = targets - points
        gap = dot(offsets, planes) ** 2
        sideways = (dot(offsets, offsets) - gap) / (width + 2 * self.samples.spacing) ** 2
        facing = dot(normals, target_normals).clip(0) ** 2
        return Pairs(ids, targets, planes, facing / (1 + gap / width**2 + sideways**2) ** 2)
