"""Oriented points spread evenly over a scan, whether it is a mesh or a point cloud.

Samples are chosen by index and area alone, so they move with the scan: its pose and units change
nothing that follows.
"""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from scipy.spatial import KDTree

from gmapkit.errors import InputError
from gmapkit.mesh import topology
from gmapkit.mesh.alignment import Similarity
from gmapkit.mesh.matching import weld
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.normals import triangle_normals, unit_vectors
from gmapkit.mesh.surface import Surface

MIN_POINTS = 100
MAX_CLOUD_POINTS = 100_000
MAX_SAMPLES = 100_000
NEIGHBOURS = 14
# Multiples of these, modulo 1, fill a line and a square evenly.
GOLDEN, PLASTIC = 0.6180339887498949, (0.7548776662466927, 0.5698402909980532)


@dataclass(frozen=True, eq=False)
class Samples:
    points: np.ndarray
    normals: np.ndarray
    at_rim: np.ndarray  # near a hole or the scan's edge
    pieces: np.ndarray  # the connected piece that each lies on
    rank: np.ndarray  # even in 0..1, for thinning
    spacing: float

    @cached_property
    def tree(self) -> KDTree:
        return KDTree(self.points, balanced_tree=False)

    def take(self, chosen: np.ndarray | slice) -> "Samples":
        parts = self.points, self.normals, self.at_rim, self.pieces, self.rank
        points, normals, at_rim, pieces, rank = (part[chosen] for part in parts)
        return Samples(points, normals, at_rim, pieces, rank, self.spacing)

    def moved(self, motion: Similarity) -> "Samples":
        return replace(
            self,
            points=motion.apply(self.points),
            normals=self.normals @ motion.rotation.T,
            spacing=self.spacing * float(motion.scale),
        )


class Scan:
    """A surface as weighted elements: its triangles, or a disc around each point of a cloud."""

    def __init__(self, mesh: Mesh, name: str = "scan") -> None:
        # Scanners mark the points that they missed as NaN.
        finite = np.isfinite(mesh.vertices).all(axis=1)
        first, self.welded = weld(np.where(finite[:, None], mesh.vertices, 0))
        self.vertices = mesh.vertices[first]
        self.faces = self.welded[mesh.faces[finite[mesh.faces].all(axis=1)]]
        if finite[first].sum() < MIN_POINTS:
            raise InputError(
                f"The {name} has {finite[first].sum()} distinct points, and at least "
                f"{MIN_POINTS} are needed to register it."
            )
        if len(self.faces):
            self._from_triangles()
        else:
            self._from_points(self.vertices[finite[first]])
        self.area = float(self.areas.sum())
        if not 0 < self.area < np.inf:
            raise InputError(f"The {name} has no surface: its points lie on one line.")

    def _from_triangles(self) -> None:
        normals = triangle_normals(self.vertices, self.faces)
        self.areas = np.linalg.norm(normals, axis=1) / 2
        self.normals = unit_vectors(normals)
        self.centres = self.vertices[self.faces.T].mean(axis=0)
        edges, edge_of, uses = topology.edge_table(self.faces)
        self.edges = edges
        # In a soup of loose triangles, an open edge says nothing about where the surface ends.
        self.rim_edges = edges[(uses == 1) & ((uses == 1).mean() < 0.4)]
        self.vertex_pieces = topology.group_labels(edges, len(self.vertices))
        self._pieces = self.vertex_pieces[self.faces[:, 0]]
        start, end = topology.half_edges(self.faces).T
        clashes = np.bincount(edge_of, np.sign(end - start))[uses == 2] != 0
        self.is_wound = len(clashes) > len(self.faces) and clashes.mean() < 0.002

    def _from_points(self, points: np.ndarray) -> None:
        if len(points) > MAX_CLOUD_POINTS:
            points = points[np.random.default_rng(0).permutation(len(points))[:MAX_CLOUD_POINTS]]
        distances, neighbours = KDTree(points, balanced_tree=False).query(points, NEIGHBOURS)
        offsets = points[neighbours] - points[:, None]
        drift = offsets.mean(axis=1)
        offsets -= drift[:, None]
        self.normals = np.linalg.eigh(offsets.mT @ offsets)[1][..., 0]
        # Stray points would otherwise stand for most of the area.
        radii = distances[:, -1]
        self.areas = np.where(radii < 6 * np.median(radii), np.pi * radii**2 / NEIGHBOURS, 0)
        self.centres = points
        self._lopsided = np.linalg.norm(drift, axis=1) > 0.4 * radii
        self.vertex_pieces = np.zeros(len(self.vertices), int)
        self.rim_edges = np.empty((0, 2), int)
        self.is_wound = False

    def sample(self, spacing: float, within: np.ndarray | None = None) -> Samples:
        """Points about `spacing` apart, on the elements that the mask `within` marks."""
        whole = within is None or not self.areas[within].any()
        areas = self.areas if whole else self.areas * within
        spacing = float(np.clip(spacing, *np.sqrt(areas.sum() / [MAX_SAMPLES, MIN_POINTS])))
        # In steps, and element by element, so that a rounding error changes hardly any sample.
        size = np.sqrt(self.area)
        spacing = size * 1.1 ** np.round(np.log(spacing / size) / np.log(1.1))
        counts = (areas / spacing**2 + np.arange(len(areas)) * GOLDEN % 1).astype(int)
        if not len(self.faces):
            chosen = np.flatnonzero(counts)
            return Samples(
                self.centres[chosen],
                self.normals[chosen],
                self._lopsided[chosen],
                np.zeros(len(chosen), int),
                chosen * np.sqrt(2) % 1,
                float(np.sqrt(areas.sum() / len(chosen))),
            )

        chosen, place = _runs(counts)
        steps = 101 * chosen + place
        a, b, rank = (steps * step % 1 for step in (*PLASTIC, np.sqrt(2)))
        a, b = np.where(a + b > 1, [1 - a, 1 - b], [a, b])
        weights = np.stack([a, b, 1 - a - b], axis=1)
        points = np.einsum("nk,nkd->nd", weights, self.vertices[self.faces[chosen]])
        at_rim = np.zeros(len(points), bool)
        if len(self.rim_edges):
            rim = KDTree(self.rim_points(spacing), balanced_tree=False)
            at_rim = np.isfinite(rim.query(points, distance_upper_bound=spacing)[0])
        return Samples(points, self.normals[chosen], at_rim, self._pieces[chosen], rank, spacing)

    def rim_points(self, spacing: float) -> np.ndarray:
        """Points along the open edges of a mesh, at most `spacing` apart unless they are many."""
        start, end = self.vertices[self.rim_edges.T]
        lengths = np.linalg.norm(end - start, axis=1)
        counts = (lengths / max(spacing, lengths.sum() / MAX_SAMPLES)).astype(int) + 1
        edge, place = _runs(counts)
        return start[edge] + ((place + 0.5) / counts[edge])[:, None] * (end - start)[edge]


def _runs(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each index as often as it is counted, and 0, 1, 2... along each such run."""
    index = np.arange(len(counts)).repeat(counts)
    return index, np.arange(len(index)) - (np.cumsum(counts) - counts)[index]


def nearest_blend(surface: Surface, points: np.ndarray) -> sparse.csr_array:
    """The matrix that takes values at the surface's vertices to its places nearest the points."""
    nearest, face = surface.nearest(points)
    a, b, c = surface.vertices[surface.faces[face].T] - nearest
    opposite = np.linalg.norm(np.cross([b, c, a], [c, a, b]), axis=2).T + 1e-12
    weights = opposite / opposite.sum(axis=1, keepdims=True)
    entries = weights.ravel(), surface.faces[face].ravel(), np.arange(0, weights.size + 1, 3)
    return sparse.csr_array(entries, shape=(len(points), len(surface.vertices)))


def dot(a: np.ndarray, b: np.ndarray) -> np.ndarray:
    return np.einsum("...i,...i->...", a, b)
