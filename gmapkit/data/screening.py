"""Decide what a dataset's meshes should look like, and check each one against that."""

import math
from collections.abc import Sequence
from statistics import median_low

import numpy as np
from scipy import sparse

from gmapkit.errors import InputError
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.face.size import unit_of_face
from gmapkit.mesh.face.units import millimetres_per_unit
from gmapkit.mesh.matching import same_topology
from gmapkit.mesh.mesh import Mesh

# A gross outlier is this many times as far off as the median mesh, and beyond any real face too.
TIMES_THE_USUAL = 4.0
_FAULTS = (
    "its vertices lie {:.0f} mm from the typical face on average",
    "one part lies {:.0f} mm from the typical face",
    "its surface is crumpled, by {:.1f} mm on average",
    "one vertex sticks out {:.0f} mm from its neighbours",
)


class Screen:
    """The commonest topology in a sample of meshes, and their median shape in millimetres."""

    def __init__(self, sample: Sequence[Mesh], units: str | None) -> None:
        meshes = _commonest_topology(sample)
        self.topology = meshes[0]
        self._units_given = units is not None
        sizes = [float(_sizes(mesh.vertices)) for mesh in meshes]
        usual = Mesh(meshes[sizes.index(median_low(sizes))].vertices, self.topology.faces)
        # One factor for all, even where it only normalizes: relative size is part of the data.
        by_face = None if self._units_given else unit_of_face(usual)
        self.millimetres_per_unit = by_face or millimetres_per_unit(usual.vertices, units)
        self._size = float(_sizes(usual.vertices)) * self.millimetres_per_unit

        shapes, _ = self._in_millimetres(np.stack([mesh.vertices for mesh in meshes]))
        self.typical = shapes[0]
        for _ in range(2):
            shapes = rigid_fit(shapes, self.typical).apply(shapes)
            self.typical = np.median(shapes, axis=0)

        starts, ends = self.topology.faces.ravel(), self.topology.faces[:, [1, 2, 0]].ravel()
        self._laplacian = _laplacian(starts, ends, len(self.typical))
        edge = float(_lengths(self.typical[starts] - self.typical[ends]).mean())
        beyond_real = np.array([12.0, 70.0, 0.4 * edge, max(15.0, 4 * edge)])
        usual_scores = np.median(self._scores(shapes.astype(np.float32)), axis=0)
        self._limits = np.maximum(TIMES_THE_USUAL * usual_scores, beyond_real)

    def topology_fault(self, mesh: Mesh) -> str | None:
        count, expected = len(mesh.vertices), len(self.typical)
        if count != expected:
            return f"{count:,} vertices, where the others have {expected:,}"
        if not same_topology(mesh, self.topology):
            return "the right number of vertices, but joined differently from the others"
        return None

    def place(self, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray, list[str | None]]:
        """Fit (B, V, 3) onto the typical shape.

        Returns them as float32 millimetres, which of them were in another unit than the rest,
        and for each the reason why it is an outlier, or None.
        """
        shapes, rescaled = self._in_millimetres(vertices)
        shapes = rigid_fit(shapes, self.typical).apply(shapes).astype(np.float32)
        scores = self._scores(shapes)
        wrong = ~(scores <= self._limits)
        faults: list[str | None] = [None] * len(shapes)
        for row in np.flatnonzero(wrong.any(axis=1)):
            fault = wrong[row].argmax()
            faults[row] = _FAULTS[fault].format(scores[row, fault])
        return shapes, rescaled, faults

    def _in_millimetres(self, vertices: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        factors = np.full(len(vertices), self.millimetres_per_unit)
        if not self._units_given:
            ratios = np.log10(self._size / (_sizes(vertices) * factors).clip(1e-30, 1e30))
            powers = ratios.round()
            # A size that no power of ten mends is a fault of the mesh, and stays to be found.
            factors *= 10 ** np.where(np.abs(ratios - powers) < math.log10(1.6), powers, 0)
        return vertices * factors[:, None, None], factors != self.millimetres_per_unit

    def _scores(self, shapes: np.ndarray) -> np.ndarray:
        """(B, 4): the mean and greatest distance from the typical shape, then of its roughness."""
        offsets = shapes - self.typical.astype(np.float32)
        distances = _lengths(offsets)
        roughness = _lengths(np.stack([self._laplacian @ offset for offset in offsets]))
        return np.stack(
            [distances.mean(1), distances.max(1), roughness.mean(1), roughness.max(1)], axis=1
        )


def _commonest_topology(sample: Sequence[Mesh]) -> list[Mesh]:
    """The largest group of meshes registered to each other. Its first has faces."""
    groups: list[list[Mesh]] = []
    for mesh in sorted(sample, key=lambda mesh: len(mesh.faces) == 0):
        group = next((group for group in groups if same_topology(mesh, group[0])), None)
        if group:
            group.append(mesh)
        elif len(mesh.faces):
            groups.append([mesh])
    if not groups:
        raise InputError(
            "The dataset's files hold points but no faces. List a mesh file with faces first."
        )
    return max(groups, key=len)


def _laplacian(starts: np.ndarray, ends: np.ndarray, count: int) -> sparse.csr_array:
    """Takes values at the vertices to each one's difference from the mean of its neighbours."""
    links = sparse.csr_array((np.ones(len(starts)), (starts, ends)), shape=(count, count))
    links = links + links.T
    degrees = links.sum(axis=1)
    difference = sparse.diags_array(degrees) - links
    return (sparse.diags_array(1 / degrees.clip(1)) @ difference).astype(np.float32).tocsr()


def _lengths(vectors: np.ndarray) -> np.ndarray:
    return np.sqrt(np.square(vectors) @ np.ones(3, vectors.dtype))


def _sizes(vertices: np.ndarray) -> np.ndarray:
    """The usual distance from the middle, which a few wild vertices do not change."""
    some = vertices[..., :: 1 + vertices.shape[-2] // 64, :]
    return np.median(_lengths(some - np.median(some, axis=-2, keepdims=True)), axis=-1)
