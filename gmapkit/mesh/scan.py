"""A mesh or point cloud as oriented points, to which a face can be fitted."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh import repair, topology
from gmapkit.mesh.alignment import Similarity
from gmapkit.mesh.matching import weld
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.neighbours import PointTree
from gmapkit.mesh.normals import triangle_normals, unit_vectors
from gmapkit.mesh.sampling import runs, sample_counts, sample_triangles

MIN_POINTS = 100
MAX_CLOUD_POINTS = 100_000
MAX_SAMPLES = 100_000
NEIGHBOURS = 14


@dataclass(frozen=True, eq=False)
class Samples:
    points: np.ndarray
    normals: np.ndarray
    at_rim: np.ndarray  # near a hole or the scan's edge
    pieces: np.ndarray  # the connected piece that each lies on
    rank: np.ndarray  # uniform in 0..1, for thinning
    spacing: float

    @cached_property
    def tree(self) -> PointTree:
        return PointTree(self.points)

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

    def __init__(self, mesh: Mesh, name: str = "scan", min_points: int = MIN_POINTS) -> None:
        # Scanners mark the points that they missed as NaN.
        finite = np.isfinite(mesh.vertices).all(axis=1)
        first, self.welded = weld(np.where(finite[:, None], mesh.vertices, 0))
        self.vertices = mesh.vertices[first]
        self.own_faces = mesh.faces[finite[mesh.faces].all(axis=1)]
        self.faces = self.welded[self.own_faces]
        if finite[first].sum() < min_points:
            raise InputError(
                f"The {name} has {finite[first].sum()} distinct points, and at least "
                f"{min_points} are needed to register it."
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
        is_rim = (uses == 1) & ((uses == 1).mean() < 0.4)
        self.rim_edges = edges[is_rim]
        # Lashes may share positions with the lids. Such a vertex belongs to the larger piece.
        pieces = repair.stitched_pieces(self.vertices[self.welded], self.own_faces)
        self._pieces = np.argsort(np.argsort(np.bincount(pieces, self.areas)))[pieces]
        self.vertex_pieces = np.full(len(self.vertices), -1)
        np.maximum.at(self.vertex_pieces, self.faces.ravel(), self._pieces.repeat(3))
        edge_pieces = np.zeros(len(edges), int)
        edge_pieces[edge_of] = self._pieces.repeat(3)
        self._rim_pieces = edge_pieces[is_rim]
        start, end = topology.half_edges(self.faces).T
        clashes = np.bincount(edge_of, np.sign(end - start))[uses == 2] != 0
        self.is_wound = len(clashes) > len(self.faces) and clashes.mean() < 0.002

    def _from_points(self, points: np.ndarray) -> None:
        if len(points) > MAX_CLOUD_POINTS:
            points = points[np.random.default_rng(0).permutation(len(points))[:MAX_CLOUD_POINTS]]
        distances, neighbours = PointTree(points).neighbours(points, NEIGHBOURS)
        offsets = points[neighbours] - points[:, None]
        drift = offsets.mean(axis=1)
        offsets -= drift[:, None]
        self.normals = np.linalg.eigh(offsets.mT @ offsets)[1][..., 0]
        # Stray points would otherwise stand for most of the area.
        radii = distances[:, -1]
        self.areas = np.where(radii < 6 * np.median(radii), np.pi * radii**2 / NEIGHBOURS, 0)
        self.centres = points
        self._at_rim = np.linalg.norm(drift, axis=1) > 0.4 * radii
        self.vertex_pieces = np.zeros(len(self.vertices), int)
        self.rim_edges = np.empty((0, 2), int)
        self.is_wound = False

    def largest_pieces(self, count: int) -> Iterator["Scan"]:
        """Those with the most triangles times area, each alone. None if there is only one."""
        if not len(self.faces) or not np.ptp(self._pieces):
            return
        sizes, areas = np.bincount(self._pieces), np.bincount(self._pieces, self.areas)
        for piece in np.argsort(-sizes * areas)[:count]:
            used, faces = topology.compact(self.faces[self._pieces == piece])
            if len(used) >= MIN_POINTS and areas[piece] > 0:
                yield Scan(Mesh(self.vertices[used], faces))

    def sample(self, spacing: float, within: np.ndarray | None = None) -> Samples:
        """Points about `spacing` apart, on the elements that the mask `within` marks."""
        whole = within is None or not self.areas[within].any()
        areas = self.areas if whole else self.areas * within
        spacing = float(np.clip(spacing, *np.sqrt(areas.sum() / [MAX_SAMPLES, MIN_POINTS])))
        # The spacing is rounded to steps of 10%, so that a rounding error does not change it.
        size = np.sqrt(self.area)
        spacing = size * 1.1 ** np.round(np.log(spacing / size) / np.log(1.1))
        counts = sample_counts(areas / spacing**2)
        if not len(self.faces):
            chosen = np.flatnonzero(counts)
            return Samples(
                self.centres[chosen],
                self.normals[chosen],
                self._at_rim[chosen],
                np.zeros(len(chosen), int),
                chosen * np.sqrt(2) % 1,
                float(np.sqrt(areas.sum() / len(chosen))),
            )

        points, chosen, rank = sample_triangles(self.vertices, self.faces, counts)
        at_rim = np.zeros(len(points), bool)
        if len(self.rim_edges):
            # Only its own piece's rim counts, so a fourth coordinate keeps the pieces apart.
            rim, pieces = self.rim_points(spacing)
            tree = PointTree(np.c_[rim, 2 * spacing * pieces])
            places = np.c_[points, 2 * spacing * self._pieces[chosen]]
            at_rim = np.isfinite(tree.nearest(places, reach=spacing)[0])
        return Samples(points, self.normals[chosen], at_rim, self._pieces[chosen], rank, spacing)

    def rim_points(self, spacing: float) -> tuple[np.ndarray, np.ndarray]:
        """Points along the open edges, at most `spacing` apart unless many, and their pieces."""
        start, end = self.vertices[self.rim_edges.T]
        lengths = np.linalg.norm(end - start, axis=1)
        counts = (lengths / max(spacing, lengths.sum() / MAX_SAMPLES)).astype(int) + 1
        edge, place = runs(counts)
        shares = ((place + 0.5) / counts[edge])[:, None]
        return start[edge] + shares * (end - start)[edge], self._rim_pieces[edge]
