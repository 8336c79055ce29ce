"""Corrections that make lids and lips meet, and keep them from crossing.

Each works in place on the (n, 3) offsets of its `Margins`' vertices. `start` is where those are
before the edit.
"""

from typing import ClassVar

import numpy as np
from scipy import sparse

from gmapkit.mesh import topology
from gmapkit.mesh.cholesky import Cholesky
from gmapkit.mesh.face.anatomy import ramp
from gmapkit.mesh.face.landmarks import Outline
from gmapkit.mesh.face.margins import SLICE_MM, Margins

LID_REACH_MM, LIP_REACH_MM = (14.0, 7.0), (13.0, 15.0)  # above and below
TALLEST_USUAL_EYE_MM = 10.0
BLINK_MM = (3.6, 5.0)  # lids that close by the first may be squinting, by the second they blink
CORNER_MM = 2.0  # over this length, the two lips share their movement at each corner
SHUT_MM, OPEN_MM = 2.0, 6.0  # between the margins
CLING_MM = (1.5, 3.0)  # lips stay together if they would part by the first, not by the second
OVERLAP_MM = 0.1  # aimed at, so that no light shows between straight edges
FUSED_BAND_MM, MAX_FUSED_EDGE_MM = 3.5, 4.0
ROUNDS = 4


class Bridge:
    """Offsets that run smoothly across an opening, from the skin `span` mm above it and below."""

    def __init__(self, margins: Margins, span: tuple[float, float], fade: float) -> None:
        points, (above, below) = margins.points, margins.heights()
        areas = topology.vertex_areas(points, margins.faces) * margins.known
        stations = margins.x[:: round(2 / SLICE_MM)]
        across = ((stations[:, None] - points[:, 0]) / 2.5) ** 2
        self._strips = np.stack(
            [
                _normalized(
                    -(across + ((height - far - 1) / 1.5) ** 2) / 2, areas * (height > far / 2)
                )
                for height, far in zip((above, below), span, strict=True)
            ]
        )
        inside = ramp(above, span[0] + fade, span[0]) * ramp(below, span[1] + fade, span[1])
        inside *= np.interp(points[:, 0], margins.x, margins.within)
        self.rows = np.flatnonzero(inside)
        self._inside = inside[self.rows, None]
        self._along = _normalized(-2 * across.T[self.rows], np.ones(len(stations)))
        up, down = (span[1] - below)[self.rows], (span[0] - above)[self.rows]
        self.shares = (up / (up + down).clip(1e-6)).clip(0, 1)[:, None]
        """How far up each of `rows` lies, from 0 to 1."""

    def sides(self, offsets: np.ndarray) -> np.ndarray:
        """(2, rows, 3): the offsets of the skin above each of `rows`, and below."""
        return self._along @ (self._strips @ offsets)

    def blend(self, offsets: np.ndarray, values: np.ndarray) -> np.ndarray:
        """`offsets` with `values` at `rows`, fading back into their own."""
        blended = offsets.copy()
        blended[self.rows] += self._inside * (values - offsets[self.rows])
        return blended

    def across(self, offsets: np.ndarray) -> np.ndarray:
        above, below = self.sides(offsets)
        return self.blend(offsets, below + self.shares * (above - below))


class Opening:
    """An eye or the mouth."""

    upper_share: ClassVar[float]
    """Of a correction, what the upper margin does."""
    detail_mm: ClassVar[float]
    corner_mm: ClassVar[float]
    """This near a corner, margins may cross: pulling them apart there would tear a notch."""

    def __init__(self, margins: Margins) -> None:
        self.margins = margins
        self.width = self._gap(margins.points)
        self.is_shut = self.width < SHUT_MM
        self.is_open = self.width > OPEN_MM
        self._web = None
        # Large triangles between the margins stretch evenly by themselves.
        if margins.is_fused and margins.edge_length < MAX_FUSED_EDGE_MM:
            self._web = Bridge(margins, (max(FUSED_BAND_MM - self.width / 2, 1),) * 2, 3)

    def stretch(self, offsets: np.ndarray) -> None:
        """Where one surface joins the margins, spread their parting evenly over it."""
        if self._web:
            offsets[:] = self._web.across(offsets)

    def meet(
        self, start: np.ndarray, offsets: np.ndarray, shut: float, again: bool = False
    ) -> None:
        """Close the share `shut` of the gap in every slice, and undo crossings that are new."""
        margins = self.margins
        before, gaps = margins.gaps(start), margins.gaps(start + offsets)
        crossing = (before[..., 1].clip(max=0) - gaps[..., 1]).clip(0)
        # A lip may well pass in front of the other.
        crossing *= ramp(np.abs(gaps[..., 2] - before[..., 2]), 9, 5)
        clear = ramp(margins.from_corners, self.corner_mm / 4, self.corner_mm)
        wanted = gaps[..., 1] + clear * crossing
        wanted -= shut * np.where(wanted > 0, 1, clear) * (wanted + OVERLAP_MM)
        for attempt in range(ROUNDS):
            short = wanted - gaps[..., 1]
            if attempt or again:  # a corner never quite gives way, and pulling on makes a spike
                short *= ramp(margins.from_corners, 0, 1.5)
            if np.abs(short).max() < 0.02:
                break
            self._part(offsets, short)
            gaps = margins.gaps(start + offsets)

    def _part(self, offsets: np.ndarray, by: np.ndarray) -> None:
        """Widen the gap by (2, slices) mm, as the upper and the lower margin see it."""
        offsets[:, 1] += self.margins.spread(0, self.upper_share * by[0], self.detail_mm)
        offsets[:, 1] -= self.margins.spread(1, (1 - self.upper_share) * by[1], self.detail_mm)

    def _gap(self, points: np.ndarray) -> float:
        return float(self.margins.gaps(points)[0, self.margins.middle, 1].mean())


class Lids(Opening):
    upper_share, detail_mm, corner_mm = 0.8, 0.7, 0.4

    def __init__(self, margins: Margins, has_eyeball: bool) -> None:
        super().__init__(margins)
        self._bridge = Bridge(margins, (margins.reach[0], margins.reach[1] / 2), 4)
        self.is_fused = self.is_shut and (margins.is_fused or not (has_eyeball or margins.has_rim))
        """Shut, with nothing to open onto: one surface, or a closed socket with no eye in it."""

    def hold_shut(self, offsets: np.ndarray) -> None:
        offsets[:] = self._bridge.across(offsets)

    def close(self, start: np.ndarray, offsets: np.ndarray) -> float:
        """Make a blink travel as far as these lids need. Returns how far it counts as shut."""
        before, after = self._gap(start), self._gap(start + offsets)
        # A model's blink is as long as a usual eye needs, whatever the size of this one.
        travel = np.array([before - after])
        shut = max(
            ramp(travel, *BLINK_MM)[0],
            ramp(travel / max(before, SHUT_MM), 0.8, 0.95)[0],
        )
        wanted = (1 - shut) * max(after, min(before, 0))
        if wanted != after:
            around = self._bridge.across(offsets)
            idle = self._gap(start + around)
            if idle - after > 0.5:
                share = np.clip((idle - wanted) / (idle - after), 0, 3)
                if shut:
                    share += shut * (self._shares(start + around, start + offsets) - share)
                offsets[:] = around + share * (offsets - around)
        if shut:  # the upper lid lands on the lower, and not in front of it
            ahead = self.margins.gaps(start + offsets)[0, :, 2]
            offsets[:, 2] -= self.margins.spread(0, shut * ahead, 2.5)
        self.meet(start, offsets, shut)
        return shut

    def _shares(self, idle: np.ndarray, blinking: np.ndarray) -> np.ndarray:
        """(n, 1): how much of a blink shuts each slice. The model's eye may be the wider one."""
        margins = self.margins
        heights = [np.subtract(*margins.measure(each))[:, 1] for each in (idle, blinking)]
        shares = (heights[0] / (heights[0] - heights[1]).clip(0.5)).clip(0, 2)
        # Past a corner, the skin keeps the broad movement and loses only the fold.
        past = ramp(margins.from_corners, 0, -4)
        fine, broad = shares * (1 - past), shares + ramp(margins.from_corners, 0, -9) * (1 - shares)
        return margins.at_vertices(fine + ramp(margins.from_corners, -1, -9), broad, 1.5)[:, None]


class Lips(Opening):
    upper_share, detail_mm, corner_mm = 0.5, 1.5, 9.0

    def __init__(self, margins: Margins) -> None:
        super().__init__(margins)
        corners = margins.rest.mean(axis=0)[[0, -1]]
        away = np.linalg.norm((margins.points[:, None] - corners) * (1, 1, 0.4), axis=2).min(axis=1)
        links = topology.edge_lengths(margins.points, margins.faces).tocoo()
        lengths = CORNER_MM * ramp(away[links.row] + away[links.col], 16, 6)
        links.data = (lengths / links.data.clip(0.02)) ** 2 / 3
        links = (links + links.T).tocsr()
        self._corners = np.flatnonzero(links.sum(axis=1))
        links = links[self._corners][:, self._corners]
        self._rounding = Cholesky(sparse.diags_array(1 + links.sum(axis=1)) - links)

    def stretch(self, offsets: np.ndarray) -> None:
        """Also round the corners, where the short edges would otherwise take all the strain."""
        super().stretch(offsets)
        offsets[self._corners] = self._rounding.solve(offsets[self._corners])

    @property
    def is_fused(self) -> bool:
        return self._web is not None and not self.is_open

    def shutting(self, start: np.ndarray, offsets: np.ndarray) -> float:
        """From 0 to 1: whether the edit closes a mouth that was open."""
        before, after = self._gap(start), self._gap(start + offsets)
        return float(ramp(np.array((before - after) / max(before, 2 * SHUT_MM)), 0.75, 0.9))

    def cling(self, start: np.ndarray, offsets: np.ndarray) -> None:
        """Keep shut lips together where an edit, such as of age, would only just part them."""
        old, new = (self.margins.gaps(each)[..., 1] for each in (start, start + offsets))
        parting, middle = (new - old.clip(0)).clip(0), self.margins.middle
        share = ramp(parting[0, middle].max(), *CLING_MM[::-1])
        if share := share * ramp(old[0, middle].mean(), 2 * SHUT_MM, SHUT_MM):
            self._part(offsets, -share * parting)


def lid_reach(eye: Outline) -> tuple[float, float]:
    """A large eye has large lids."""
    size = max(1.0, (eye.upper[:, 1].max() - eye.lower[:, 1].min()) / TALLEST_USUAL_EYE_MM)
    return size * LID_REACH_MM[0], size * LID_REACH_MM[1]


def _normalized(exponents: np.ndarray, factors: np.ndarray) -> np.ndarray:
    """Rows of weights that add up to 1, even where all the points are far away."""
    exponents = np.where(factors > 0, exponents, -1e9)
    weights = np.exp(exponents - exponents.max(axis=1, keepdims=True)) * (factors + 1e-12)
    return weights / weights.sum(axis=1, keepdims=True)
