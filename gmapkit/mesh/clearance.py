"""Keeping a surface outside a body that it covers."""

import numpy as np
from scipy import sparse

from gmapkit.mesh import grids, topology
from gmapkit.mesh.surface import Surface

# Directions from the body's centre, as a grid of azimuth and elevation about +z.
CELLS, HALF_ANGLE = 65, np.pi / 2
MAX_CLEARANCE_MM, KEPT_SHARE = 2.0, 0.7
LONG_EDGE_MM, SPREAD_MM = 2.0, 3.0
ROUNDS = 5


class Clearance:
    """Pushes a cover away from `centre` wherever the body would show through it.

    `body` and `cover` are triangles of `points`, in mm. Only what lies outside the body to begin
    with is held there, at part of the distance that it had.
    """

    def __init__(
        self, points: np.ndarray, body: np.ndarray, cover: np.ndarray, centre: np.ndarray
    ) -> None:
        self._points, self._centre = points, centre
        corners = np.unique(body)
        self._handles = corners[:: 1 + len(corners) // 30]
        arms = points[self._handles] - centre
        self._affine_fit = np.linalg.pinv(np.c_[arms, np.ones(len(arms))], 1e-3)
        self._radii = _radii(Surface(points - centre, body))
        self._ids, faces = topology.compact(cover)
        own, edges = points[self._ids], topology.edge_table(faces)[0]
        lengths = np.linalg.norm(own[edges[:, 0]] - own[edges[:, 1]], axis=1)
        # A long edge can cut through the body though its ends do not.
        self._probes = np.r_[
            np.arange(len(own)).repeat(2).reshape(-1, 2), edges[lengths > LONG_EDGE_MM]
        ]
        clearance = self._clearance(own[self._probes].mean(axis=1) - centre)
        self._probes, clearance = self._probes[clearance > 0], clearance[clearance > 0]
        self._wanted = -KEPT_SHARE * MAX_CLEARANCE_MM * np.expm1(-clearance / MAX_CLEARANCE_MM)
        weights = np.exp(-lengths / SPREAD_MM)
        links = sparse.csr_array((weights, edges.T), shape=(len(own),) * 2)
        links = links + links.T
        self._average = sparse.diags_array(1 / (links.sum(axis=1) + 0.05)) @ links

    def push(self, offsets: np.ndarray, start: np.ndarray | None = None) -> None:
        """Correct (V, 3) `offsets`. They add to the offsets `start`, which count as clear."""
        if not (offsets[self._ids].any() or offsets[self._handles].any()):
            return
        wanted = self._wanted if start is None else np.minimum(self._wanted, self._seen(start)[2])
        arms, linear, clearance = self._seen(offsets if start is None else start + offsets)
        short = np.flatnonzero(clearance < wanted - 1e-6)
        if not len(short):
            return
        needed = np.zeros(len(arms))
        np.maximum.at(needed, self._probes[short], (wanted - clearance)[short, None])
        pushes = needed
        for _ in range(ROUNDS):  # so that no vertex stands out alone
            pushes = np.maximum(needed, self._average @ pushes)
        outwards = arms / np.linalg.norm(arms, axis=1, keepdims=True).clip(1e-9)
        offsets[self._ids] += pushes[:, None] * outwards @ linear

    def _seen(self, offsets: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The cover in the moved body's frame, the way back from there, and its clearance."""
        motion = self._affine_fit @ offsets[self._handles]
        linear = np.eye(3) + motion[:3]
        arms = self._points[self._ids] + offsets[self._ids] - self._centre - motion[3]
        arms = arms @ np.linalg.pinv(linear)
        middles = (arms[self._probes[:, 0]] + arms[self._probes[:, 1]]) / 2
        return arms, linear, self._clearance(middles)

    def _clearance(self, arms: np.ndarray) -> np.ndarray:
        x, y, z = arms.T
        level = np.hypot(x, z)
        angles = np.stack([np.arctan2(x, z), np.arctan2(y, level)])
        cells = (angles / HALF_ANGLE + 1) * (CELLS - 1) / 2
        return np.hypot(level, y) - grids.interpolated(self._radii, cells)


def _radii(body: Surface) -> np.ndarray:
    """How far the body reaches from the origin in each direction, sloping off at its edges."""
    azimuth, elevation = np.meshgrid(
        *[np.linspace(-HALF_ANGLE, HALF_ANGLE, CELLS)] * 2, indexing="ij"
    )
    level = np.cos(elevation)
    directions = np.stack([np.sin(azimuth) * level, np.sin(elevation), np.cos(azimuth) * level], -1)
    far = 2 * np.linalg.norm(body.vertices[body.faces], axis=2).max()
    directions = directions.reshape(-1, 3)
    radii = (far - body.hit_distances(far * directions, -directions)).clip(0).reshape(CELLS, CELLS)
    # Without the slope, a lip would jump as it passes the edge of the teeth.
    steps = np.hypot(*np.mgrid[-8:9, -8:9]) * 2 * HALF_ANGLE / CELLS
    return grids.dilated(radii, -2 * radii.max() * steps).clip(0)
