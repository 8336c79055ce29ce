"""Where the lids or the lips of a mesh meet, found on its own surface.

An opening is cut into upright slices. In each, the upper margin is the lowest point of the upper
lid or lip, and the lower margin the highest of the lower one, as they are seen from the front.
Where one surface runs from the one to the other, the slice is bridged: that is so beyond the
corners, and wherever a scanner has fused them. Points are in the face frame.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse

from gmapkit.mesh import grids, topology
from gmapkit.mesh.cholesky import Cholesky
from gmapkit.mesh.face.anatomy import ramp
from gmapkit.mesh.face.landmarks import Outline
from gmapkit.mesh.laplacian import laplacian
from gmapkit.mesh.neighbours import PointTree
from gmapkit.mesh.sampling import runs
from gmapkit.mesh.surface import Surface

SLICE_MM = 0.5
BEYOND_CORNERS_MM, DEPTH_MM = 8.0, 20.0
SURE_MM = 3.0  # this far from the outline, skin is clearly above or below
MAX_MISS_MM = 8.0  # between the outline and a margin
BEHIND_MM = 3.5  # what lies deeper behind the outline is socket or cavity
CANDIDATES, CANDIDATES_MM = 8, 2.5
BISECTIONS = 6
TAPER_MM, BROAD_MM = 4.0, 3.0
MIN_FUSED_SHARE = 0.15  # of the middle; then the rest cannot part cleanly either


class NoMargins(Exception):
    """The mesh has too little skin around an opening."""


class _Cuts(NamedTuple):
    """Points at which slices cross edges, in pairs: one pair for each triangle in a slice."""

    slices: np.ndarray  # (C,)
    blend: sparse.csr_array  # (C, n)


class Margins:
    """The margins of the opening that `outline` (points) roughly follows.

    They can move the skin within `reach` mm above and below them, whose vertices are `ids`.
    Every array of points or offsets here has a row for each of those. Lids that are modelled into
    their `eyeball` end where it hides them.
    """

    def __init__(
        self,
        points: np.ndarray,
        faces: np.ndarray,
        known: np.ndarray,
        outline: Outline,
        reach: tuple[float, float],
        eyeball: Surface | None = None,
    ) -> None:
        self.reach = reach
        left, right = outline.upper[:, 0].min(), outline.upper[:, 0].max()
        self.x = np.arange(left - BEYOND_CORNERS_MM, right + BEYOND_CORNERS_MM, SLICE_MM)
        self.middle = np.abs(self.x - (left + right) / 2) < 0.3 * (right - left)
        """The slices that are well clear of the corners."""
        past_corner = np.maximum(left - self.x, self.x - right)
        self.within = ramp(past_corner, BEYOND_CORNERS_MM - 1, 3)
        guides = np.stack([_along(self.x, line[line[:, 0].argsort()]) for line in outline])
        top, bottom = (_along(points[:, 0], guide) for guide in guides)
        x, y, z = points.T
        near = (x > self.x[0]) & (x < self.x[-1]) & (z > np.minimum(top, bottom)[:, 2] - DEPTH_MM)
        near &= (y < top[:, 1] + reach[0] + 8) & (y > bottom[:, 1] - reach[1] - 8)
        if not near[faces].all(axis=1).any():
            raise NoMargins
        self.ids, self.faces = topology.compact(faces[near[faces].any(axis=1)])
        self.points, self.known = points[self.ids], known[self.ids]
        top, bottom = top[self.ids], bottom[self.ids]

        upperness = self._upperness(top[:, 1], bottom[:, 1])
        cuts = _slice(self.points, self.faces, self.x)
        if eyeball is not None:
            cuts = _in_front(cuts, self.points, eyeball)
        if not len(cuts.slices):
            raise NoMargins
        bridged = self._bridged(cuts, upperness, guides)
        self.is_fused = bool(bridged[self.middle].mean() > MIN_FUSED_SHARE)
        self._candidates, found = self._choose(cuts, upperness, guides)
        found &= past_corner < 0 if self.is_fused else ~bridged
        for outwards in (np.s_[len(found) // 2 :], np.s_[len(found) // 2 :: -1]):
            found[outwards] &= np.logical_and.accumulate((found | (past_corner < 0))[outwards])
        if found[self.middle].mean() < 0.7:
            raise NoMargins
        # A slice without margins of its own, as beyond a corner, goes with the nearest that has.
        self._stand_in = grids.nearest_marked(found)
        away = SLICE_MM * np.abs(self._stand_in - np.arange(len(found)))
        self.from_corners = (
            np.minimum(self.x - self.x[found][0], self.x[found][-1] - self.x) + SLICE_MM
        )
        self._taper = ramp(away, TAPER_MM, 0)
        self.rest = self.measure(self.points)
        self.rest[..., 1] += (1 - self._taper) * (
            self.rest[..., 1].mean(axis=0) - self.rest[..., 1]
        )
        edges, _, uses = topology.edge_table(self.faces)
        ends = self.points[edges]
        beside = PointTree(self.rest[:, self.middle].reshape(-1, 3)).nearest(ends)[0].min(axis=1)
        self.has_rim = bool((near[self.ids][edges].all(axis=1) & (uses == 1) & (beside < 8)).any())
        """Whether the skin ends at the opening, or just behind it."""
        lengths = np.linalg.norm(ends[:, 0] - ends[:, 1], axis=1)
        self.edge_length = float(np.median(lengths[beside < beside.min() + 5]))
        self.weights = self._weights(upperness, reach)
        """(2, n): how much of a move of the upper and of the lower margin each vertex takes."""
        self._at_margin = ramp(np.maximum(*self.heights()), 4, 0.5)

    def measure(self, points: np.ndarray) -> np.ndarray:
        """(2, slices, 3): the upper and the lower margin. A lip that rolls has another edge."""
        candidates = (self._candidates @ points).reshape(2, len(self.x), CANDIDATES, 3)
        heights = candidates[..., 1] * np.array([-1, 1])[:, None, None]
        edge = heights.max(axis=2, keepdims=True)
        # A lid's underside may be level, and its middle is steadier than its lowest point.
        weights = np.exp((heights - edge) / 0.2)
        margins = np.einsum("sjc,sjci->sji", weights / weights.sum(2, keepdims=True), candidates)
        margins[..., 1] = edge[..., 0] * np.array([-1, 1])[:, None]
        return margins[:, self._stand_in]

    def gaps(self, points: np.ndarray) -> np.ndarray:
        """(2, slices, 3): from the lower margin to the upper, where each has its slices now."""
        upper, lower = self.measure(points)
        below, above = (
            _along(own[:, 0], other[other[:, 0].argsort()])
            for own, other in ((upper, lower), (lower, upper))
        )
        return np.stack([upper - below, above - lower])

    def spread(self, side: int, values: np.ndarray, detail: float) -> np.ndarray:
        """(n,): the vertices' shares of a move of the upper (0) or lower (1) margin's slices."""
        values = values * self._taper
        return self.weights[side] * self.at_vertices(values, values, detail)

    def at_vertices(self, fine: np.ndarray, broad: np.ndarray, detail: float) -> np.ndarray:
        """(n,) from values for each slice: `fine` at the margins, and `broad` farther off."""
        fine, broad = (
            np.interp(self.points[:, 0], self.x, self._smooth(values, length))
            for values, length in ((fine, detail), (broad, BROAD_MM))
        )
        return broad + self._at_margin * (fine - broad)

    @staticmethod
    def _smooth(values: np.ndarray, millimetres: float) -> np.ndarray:
        return grids.blurred(values, millimetres / SLICE_MM)

    def heights(self) -> tuple[np.ndarray, np.ndarray]:
        """(n,) each: how far the vertices lie above the upper margin, and below the lower."""
        top, bottom = (np.interp(self.points[:, 0], self.x, line[:, 1]) for line in self.rest)
        return self.points[:, 1] - top, bottom - self.points[:, 1]

    def _upperness(self, top: np.ndarray, bottom: np.ndarray) -> np.ndarray:
        """(n,): 1 above the opening and 0 below, continued along the surface."""
        height = self.points[:, 1]
        sure = self.known & ((height > top + SURE_MM) | (height < bottom - SURE_MM))
        stiffness, areas = laplacian(self.points, self.faces)
        hold = np.where(sure, 1e3, 1e-5 * areas)
        solver = Cholesky(stiffness + sparse.diags_array(hold))
        return solver.solve(hold * (2 * height > top + bottom))

    def _bridged(self, cuts: _Cuts, upperness: np.ndarray, guides: np.ndarray) -> np.ndarray:
        upper, depth = cuts.blend @ upperness > 0.5, cuts.blend @ self.points[:, 2]
        shallow = guides[:, cuts.slices, 2].min(axis=0) - depth < BEHIND_MM
        crossing = (upper[::2] != upper[1::2]) & (shallow[::2] | shallow[1::2])
        return np.bincount(cuts.slices[::2], crossing, len(self.x)) > 0

    def _choose(
        self, cuts: _Cuts, upperness: np.ndarray, guides: np.ndarray
    ) -> tuple[sparse.csr_array, np.ndarray]:
        """The blends of the points that can be each slice's margins, and which slices have both."""
        count, slices = len(self.x), cuts.slices
        at, upper = cuts.blend @ self.points, cuts.blend @ upperness > 0.5
        rows, found = [], np.ones(count, bool)
        for side, sign in enumerate((1, -1)):
            if self.is_fused:  # nothing on the surface marks the margin, so the guide does
                blend, has = _nearest_on_cuts(cuts, at, guides[side])
                rows.append(blend[np.arange(count).repeat(CANDIDATES)])
            else:
                _, rise, ahead = ((at - guides[side, slices]) * (1, sign, 1)).T
                own = (upper == (side == 0)) & (ahead > -BEHIND_MM) & (np.abs(rise) < MAX_MISS_MM)
                ranked, has = _lowest(slices, np.where(own, rise, np.inf), count, 2 * CANDIDATES)
                ranked = ranked[:, ::2]  # each point ends two triangles' cuts
                close = own[ranked] & (rise[ranked] < rise[ranked[:, :1]] + CANDIDATES_MM)
                rows.append(cuts.blend[np.where(close, ranked, ranked[:, :1]).ravel()])
            found &= has
        return sparse.vstack(rows, format="csr"), found

    def _weights(self, upperness: np.ndarray, reach: tuple[float, float]) -> np.ndarray:
        x, _, z = self.points.T
        above, below = self.heights()
        side = ((above - below) / (2 * np.maximum(-above - below, 1.5)) + 0.5).clip(0, 1)
        if not self.is_fused:  # lips may overlap, and then height does not tell them apart
            parted = ramp(np.interp(x, self.x, self._smooth(self._taper == 1.0, 1)), 0.5, 1)
            side += parted * (ramp(upperness, 0.35, 0.65) - side)
        fade = ramp(np.interp(x, self.x, self.rest[..., 2].min(axis=0)) - z, DEPTH_MM, DEPTH_MM / 3)
        return fade * [side * ramp(above, reach[0], 1), (1 - side) * ramp(below, reach[1], 1)]


def _along(x: np.ndarray, line: np.ndarray) -> np.ndarray:
    """The points of a `line`, which is sorted by x, at these x. Beyond its ends it runs level."""
    return np.column_stack([x, *(np.interp(x, line[:, 0], line[:, axis]) for axis in (1, 2))])


def _slice(points: np.ndarray, faces: np.ndarray, planes: np.ndarray) -> _Cuts:
    corners = np.take_along_axis(faces, points[faces, 0].argsort(axis=1), axis=1)
    first, end = (planes.searchsorted(points[corners[:, k], 0]) for k in (0, 2))
    triangle, step = runs(end - first)
    slices, (a, b, c) = first[triangle] + step, corners[triangle].T
    before = planes[slices] < points[b, 0]
    starts = np.stack([a, np.where(before, a, b)], axis=1).ravel()
    ends = np.stack([c, np.where(before, b, c)], axis=1).ravel()
    slices = slices.repeat(2)
    shares = (planes[slices] - points[starts, 0]) / (points[ends, 0] - points[starts, 0])
    entries = np.c_[1 - shares, shares].ravel(), np.c_[starts, ends].ravel()
    rows = np.arange(0, 2 * len(slices) + 1, 2)
    return _Cuts(slices, sparse.csr_array((*entries, rows), shape=(len(slices), len(points))))


def _in_front(cuts: _Cuts, points: np.ndarray, body: Surface) -> _Cuts:
    """The cuts, shortened to what the `body` does not hide."""
    ends = (cuts.blend @ points).reshape(-1, 2, 3)

    def hidden(at: np.ndarray) -> np.ndarray:
        return body.blocks(at, np.tile([0, 0, 1.0], (len(at), 1)))

    is_hidden = hidden(ends.reshape(-1, 3)).reshape(-1, 2)
    shares = np.tile([0, 1.0], (len(ends), 1))  # of the way from the first end to the second
    rows, end = np.nonzero(is_hidden & ~is_hidden[:, ::-1])
    seen, unseen = 1.0 - end, 0.0 + end
    for _ in range(BISECTIONS):
        middle = (seen + unseen) / 2
        behind = hidden(ends[rows, 0] + middle[:, None] * (ends[rows, 1] - ends[rows, 0]))
        seen, unseen = np.where(behind, seen, middle), np.where(behind, middle, unseen)
    shares[rows, end] = seen
    kept = np.flatnonzero(~is_hidden.all(axis=1))
    first, shares = 2 * kept.repeat(2), shares[kept].reshape(-1, 1)
    blend = cuts.blend[first].multiply(1 - shares) + cuts.blend[first + 1].multiply(shares)
    return _Cuts(cuts.slices[first], blend.tocsr())


def _lowest(
    groups: np.ndarray, values: np.ndarray, count: int, ranks: int
) -> tuple[np.ndarray, np.ndarray]:
    """(count, ranks) indices of each group's lowest values, and which groups have a finite one."""
    order = np.lexsort((values, groups))
    first, end = (groups[order].searchsorted(np.arange(count), side) for side in ("left", "right"))
    places = np.minimum(first[:, None] + np.arange(ranks), end[:, None] - 1).clip(0)
    return order[places], (end > first) & np.isfinite(values[order[places[:, 0]]])


def _nearest_on_cuts(
    cuts: _Cuts, at: np.ndarray, line: np.ndarray
) -> tuple[sparse.csr_array, np.ndarray]:
    """(slices, n): the surface's nearest point to the `line` in each slice, where it has one."""
    slices, start, along = cuts.slices[::2], at[::2], at[1::2] - at[::2]
    shares = ((line[slices] - start) * along).sum(1) / np.square(along).sum(1).clip(1e-12)
    shares = shares.clip(0, 1)[:, None]
    distances = np.linalg.norm(start + shares * along - line[slices], axis=1)
    best, has = _lowest(slices, distances, len(line), 1)
    best = best[:, 0]
    blend = cuts.blend[2 * best].multiply(1 - shares[best])
    blend += cuts.blend[2 * best + 1].multiply(shares[best])
    return blend.tocsr(), has & (distances[best] < MAX_MISS_MM)
