"""Carry an edit of the face on to the rest of a head.

Skin that is joined to the face continues the edit as a thin plate on springs: it leaves the
face's edge without a crease, and comes to rest. Teeth, tongue and mouth cavity go with their
jaw, eyeballs with their sockets, and other loose parts, such as lashes, with the nearest skin.
"""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph
from scipy.spatial import KDTree

from gmapkit.mesh import topology
from gmapkit.mesh.face import anatomy, bones
from gmapkit.mesh.laplacian import factorize
from gmapkit.mesh.matching import weld
from gmapkit.mesh.plate import Plate

DECAY_MM = 14.0
REACH_MM = 90.0  # along the skin; nothing farther from the face moves at all
LOOSE_FADE_MM = (8.0, 50.0)
NEIGHBOURS = 8
# How far the upper teeth may reach below the line of the lips, and the tongue above it.
OVERBITE_MM, TONGUE_MM = 5.0, 8.0


class Extension:
    """Extends offsets from the `known` (V,) bool vertices of a mesh to all of them.

    `points` (V, 3) are in the face frame, or moved from it along y and z.
    Vertices in the same place move together, so seams stay closed.
    """

    def __init__(self, points: np.ndarray, faces: np.ndarray, known: np.ndarray) -> None:
        first, self._place = weld(points)
        self._given = np.flatnonzero(known)
        self._points = points[first] - anatomy.nose_tip(points[known])
        self._known = np.zeros(len(first), bool)
        self._known[self._place[known]] = True
        self._skin = np.flatnonzero(self._known)
        faces = topology.without_collapsed(self._place[faces])

        graph = topology.edge_lengths(self._points, faces)
        self._parts = csgraph.connected_components(graph, directed=False)[1]
        joined = np.isin(self._parts, self._parts[self._known])
        distance = csgraph.dijkstra(graph, False, self._skin, limit=REACH_MM, min_only=True)
        cavity = self._behind_lips(np.stack(graph.tocoo().coords, axis=1)) & joined
        free = ~self._known & ((distance < REACH_MM) | cavity)

        self._plate = Plate(self._points, faces, free, DECAY_MM)
        loose = self._sort_parts(joined)
        self._prepare_mouth(faces, cavity)
        self._prepare_loose(loose, joined)

    def apply(self, offsets: np.ndarray) -> np.ndarray:
        """Complete (..., V, 3) offsets in the face frame, of which the known ones are read."""
        given = offsets.reshape(-1, *offsets.shape[-2:])[:, self._given].transpose(1, 0, 2)
        moved = np.zeros((len(self._points), *given.shape[1:]))
        moved[self._place[self._given]] = given
        columns = moved.reshape(len(moved), -1)

        skin, on_bones = moved[self._skin], np.zeros_like(moved)
        on_bones[self._oral] = self._jaw_offsets(skin)
        self._plate.fill(columns, on_bones.reshape(columns.shape))
        columns[self._loose] = self._nearest_skin @ columns
        moved[self._teeth] = on_bones[self._teeth]
        for eyeball, anchor in self._eyes:
            moved[eyeball] = np.tensordot(anchor, skin, 1)

        result = moved[self._place]
        result[self._given] = given
        return result.transpose(1, 0, 2).reshape(offsets.shape)

    def _behind_lips(self, edges: np.ndarray) -> np.ndarray:
        """The unknown regions that meet the face only around the lips."""
        known = self._known[edges]
        regions = topology.group_labels(edges[~known.any(axis=1)], len(self._known))
        crossing = edges[known[:, 0] != known[:, 1]]
        elsewhere = crossing[~anatomy.LIPS.holds(self._points[crossing[:, 0]])]
        return ~self._known & ~np.isin(regions, regions[elsewhere])

    def _sort_parts(self, joined: np.ndarray) -> np.ndarray:
        """Find eyeballs and teeth among the parts not joined to the face; returns the others."""
        points, parts, skin = self._points, self._parts, self._points[self._skin]
        low, high = (np.full((parts.max() + 1, 3), bound) for bound in (np.inf, -np.inf))
        np.minimum.at(low, parts, points)
        np.maximum.at(high, parts, points)
        loose = ~joined

        self._eyes = []
        eyeballs = loose & _is_eyeball(low, high)[parts]
        for side in (-1, 1):
            eyeball = np.flatnonzero(eyeballs & (side * (low + high)[parts, 0] > 0))
            if len(eyeball):
                box = points[eyeball].min(axis=0), points[eyeball].max(axis=0)
                front = np.r_[(box[0] + box[1])[:2] / 2, box[1][2]]
                self._eyes.append((eyeball, bones.eye_anchor(skin, front)))

        # A beard lies in the same box as teeth, but in front of the skin.
        centres = (low + high) / 2
        oral = anatomy.INSIDE_MOUTH.holds(low) & anatomy.INSIDE_MOUTH.holds(high)
        oral &= ((high - low).max(axis=1) > 0) & (centres[:, 1] > anatomy.LIPS.low[1])
        candidates = np.flatnonzero(oral)
        if len(candidates):
            before = KDTree(skin[:, :2]).query(centres[candidates, :2], min(8, len(skin)))[1]
            oral[candidates] = centres[candidates, 2] < skin[before, 2].max(axis=-1) - 3
        self._teeth = np.flatnonzero(loose & oral[parts])
        return np.flatnonzero(loose & ~eyeballs & ~oral[parts])

    def _prepare_mouth(self, faces: np.ndarray, cavity: np.ndarray) -> None:
        """Give each vertex in the mouth its share of the lower jaw."""
        self._oral = oral = np.r_[self._teeth, np.flatnonzero(cavity)]
        if len(oral) == 0:
            return
        rim = self._points[topology.boundary_edges(faces[self._known[faces].all(axis=1)]).ravel()]
        lips = rim[anatomy.MIDDLE_OF_LIPS.holds(rim), 1]
        mouth_height = float(np.median(lips)) if len(lips) else anatomy.MOUTH[1]
        self._chin = bones.chin_anchor(self._points[self._skin], mouth_height)
        self._skull = bones.skull_anchor(self._points[self._skin])

        # Clearly above or below the lips, height decides. Between, interpolate along the surface.
        height = self._points[oral, 1] - mouth_height
        certainty = self._plate.areas[oral] * np.where(
            (height > TONGUE_MM) | (height < -OVERBITE_MM), 1, 1e-4
        )
        links = self._plate.stiffness[oral][:, oral]
        spring = sparse.diags_array(certainty - links.sum(axis=1))
        share = factorize(links + spring).solve(certainty * (height < 0))
        parts = self._parts[oral]
        mean = (np.bincount(parts, share) / np.bincount(parts).clip(1))[parts]
        of_one_jaw = ~cavity[oral] & (np.abs(mean - 0.5) > 0.35)
        self._jaw_share = np.where(of_one_jaw, mean.round(), share)[:, None, None]

    def _jaw_offsets(self, skin: np.ndarray) -> np.ndarray:
        if len(self._oral) == 0:
            return skin[:0]
        skull, chin_offsets = np.tensordot([self._skull, self._chin], skin, 1)
        chin = self._chin @ self._points[self._skin]
        lower = bones.jaw_offsets(self._points[self._oral], chin, chin_offsets - skull)
        return skull + self._jaw_share * lower

    def _prepare_loose(self, loose: np.ndarray, joined: np.ndarray) -> None:
        skin = np.flatnonzero(joined)
        ranks = list(range(1, min(NEIGHBOURS, len(skin)) + 1))
        near, far = LOOSE_FADE_MM
        distances, neighbours = KDTree(self._points[skin]).query(
            self._points[loose], ranks, distance_upper_bound=far
        )
        # The farthest neighbour has no weight, so that none jumps in or out.
        weights = 1 / (distances**2 + 0.01)
        weights -= (1 - 1e-9) * weights[:, -1:]
        weights /= weights.sum(axis=1, keepdims=True).clip(1e-30)
        weights *= anatomy.ramp(distances[:, :1], far, near)
        rows = np.repeat(np.arange(len(loose)), len(ranks))
        entries = weights.ravel(), (rows, skin[neighbours.ravel().clip(max=len(skin) - 1)])
        self._loose = loose
        self._nearest_skin = sparse.csr_array(entries, shape=(len(loose), len(self._points)))


def _is_eyeball(low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """Which (P, 3) boxes hold an eyeball, cornea or iris. Lashes and brows are not round."""
    centres, (width, height, _) = (low + high) / 2, (high - low).T
    centres[:, 0] = np.abs(centres[:, 0])
    is_round = (width > 3) & (width < 45) & (np.abs(width - height) < 0.15 * width)
    return is_round & anatomy.EYEBALL_CENTRES.holds(centres)
