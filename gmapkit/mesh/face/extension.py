"""Carry an edit of the face on to the rest of a head.

Skin that is joined to the face continues the edit as a thin plate on springs: it leaves the
face's edge without a crease, and comes to rest. Teeth, tongue and mouth cavity go with their
jaw, eyeballs with their sockets, and lashes, brows and beards with the skin. What is worn stays.
"""

from collections.abc import Callable, Mapping

import numpy as np
from scipy import sparse

from gmapkit.mesh import repair, topology
from gmapkit.mesh.cholesky import Cholesky
from gmapkit.mesh.face import anatomy, bones
from gmapkit.mesh.face.followers import Followers
from gmapkit.mesh.face.landmarks import Outline
from gmapkit.mesh.face.lining import Lining
from gmapkit.mesh.face.parts import Kind, PartNames, sort_parts
from gmapkit.mesh.laplacian import laplacian
from gmapkit.mesh.matching import weld
from gmapkit.mesh.plate import Plate

DECAY_MM = 14.0
REACH_MM = 90.0  # along the skin; nothing farther from the face moves at all
MIN_SKIN_SHARE = 0.1  # of the face, beside the largest piece
FEATHER_MM = 10.0  # around skin that is told to stay rigid
# How far the upper teeth may reach below the line of the lips, and the tongue above it.
OVERBITE_MM, TONGUE_MM = 5.0, 8.0


class Extension:
    """Extends offsets from the `known` (V,) bool vertices of a mesh to all of them.

    `points` (V, 3) are in the face frame, or moved from it along y and z. Vertices in the same
    place move together, so seams stay closed: the attributes have one row for each place.
    `outlines` are rough lines around the eyes and mouth, where those are known.
    With `worn_follows`, hair and glasses go with the skin too, as when a head changes its shape.
    """

    def __init__(
        self,
        points: np.ndarray,
        faces: np.ndarray,
        known: np.ndarray,
        names: PartNames | None = None,
        outlines: Mapping[str, Outline] | None = None,
        worn_follows: bool = False,
    ) -> None:
        names = names or PartNames()
        self.first, self.place = weld(points)
        self.origin = anatomy.nose_tip(points[known])
        self.points = points[self.first] - self.origin
        self.pieces, skin_rows, self.known = _pieces(points, faces, known, self.place)
        self._given = np.flatnonzero(known & self.known[self.place])
        self._face = np.flatnonzero(self.known)
        faces = self.place[faces]
        self.outlines = {
            name: Outline(*(line - self.origin for line in outline))
            for name, outline in (outlines or {}).items()
        }
        eye = np.concatenate(self.outlines["left eye"]).mean(axis=0) if outlines else anatomy.EYE
        self.kinds = sort_parts(self.points, faces, self.pieces, self.known, names, eye)
        if worn_follows:
            self.kinds[self.kinds == Kind.RIGID] = Kind.FOLLOWER
        self.faces = topology.without_collapsed(faces)
        self.skin_faces = topology.without_collapsed(faces[skin_rows])

        graph = topology.edge_lengths(self.points, self.skin_faces)
        distance = topology.distances_from(self._face, graph, REACH_MM)
        cavity = self._behind_lips(np.stack(graph.tocoo().coords, axis=1))
        cavity &= self.kinds == Kind.SKIN
        free = ~self.known & ((distance < REACH_MM) | cavity)
        self._plate = Plate(self.points, self.skin_faces, free, DECAY_MM)

        self._teeth = np.flatnonzero(self.kinds == Kind.TEETH)
        self._prepare_mouth(cavity)
        self._lining = Lining(self.points, self._face, cavity, self.jaw_share, self.mouth_height)
        self._prepare_eyes()
        self.has_bones = bool(self.eyeballs or len(self._oral))
        following = np.flatnonzero(np.isin(self.kinds, (Kind.LASH, Kind.FOLLOWER)))
        self._followers = None
        if len(following):
            lashes = self.kinds[following] == Kind.LASH
            self._followers = Followers(self.points, self.faces, self.skin_faces, following, lashes)
        self._freedom = None
        if len(held := np.unique(faces[names.chosen(names.rigid)])):
            away = topology.distances_from(held, graph, FEATHER_MM)
            self._freedom = anatomy.ramp(away, 0, FEATHER_MM)[:, None, None]

    def apply(
        self,
        offsets: np.ndarray,
        pose: bones.Pose | None = None,
        correct: Callable[[np.ndarray], None] | None = None,
    ) -> np.ndarray:
        """Complete (..., V, 3) offsets in the face frame, of which the known ones are read.

        The bones follow the skin, unless `pose` says what they do. `correct` may change the
        (places, K, 3) offsets before lashes and beards follow them.
        """
        batch = offsets.reshape(-1, *offsets.shape[-2:])
        moved = self._by_place(batch)
        columns = moved.reshape(len(moved), -1)

        skin = skull = moved[self._face]
        if pose is not None:
            skull = 0 * skin if pose.skull is None else self._by_place(pose.skull)[self._face]
        on_bones = np.zeros_like(moved)
        on_bones[self._oral] = self._jaw_offsets(
            skin, skull, 1 if pose is None else pose.jaw[:, None]
        )
        self._plate.fill(columns, on_bones.reshape(columns.shape))
        self._lining.hold(moved)
        moved[self._teeth] = on_bones[self._teeth]
        for side, eye in self.eyeballs.items():
            moved[eye.ids] = np.tensordot(eye.anchor, skull, 1)
            if pose is not None and pose.gaze[:, side].any():
                moved[eye.ids] += eye.turning(self.points, pose.gaze[:, side])
        if correct:
            correct(moved)
        if self._freedom is not None:
            moved *= self._freedom
        if self._followers:
            self._followers.fill(moved)

        result = moved.swapaxes(0, 1).take(self.place, axis=1)
        if correct is None and self._freedom is None:
            result[:, self._given] = batch[:, self._given]
        return result.reshape(offsets.shape)

    def _by_place(self, offsets: np.ndarray) -> np.ndarray:
        """From (K, V, 3) to (places, K, 3), with zeros where they are not known."""
        moved = np.zeros((len(self.points), len(offsets), 3))
        moved[self.place[self._given]] = offsets.take(self._given, axis=1).swapaxes(0, 1)
        return moved

    def _behind_lips(self, edges: np.ndarray) -> np.ndarray:
        """The unknown regions that meet the face only around the lips."""
        known = self.known[edges]
        regions = topology.group_labels(edges[~known.any(axis=1)], len(self.known))
        crossing = edges[known[:, 0] != known[:, 1]]
        elsewhere = crossing[~anatomy.LIPS.holds(self.points[crossing[:, 0]])]
        return ~self.known & ~np.isin(regions, regions[elsewhere])

    def _prepare_eyes(self) -> None:
        self.eyeballs: dict[int, bones.Eyeball] = {}  # 0 is the left one, and 1 the right
        for side, sign in enumerate((1, -1)):
            ids = np.flatnonzero((self.kinds == Kind.EYEBALL) & (sign * self.points[:, 0] > 0))
            if len(ids):
                self.eyeballs[side] = bones.Eyeball.of(self.points, ids, self.points[self._face])

    def _prepare_mouth(self, cavity: np.ndarray) -> None:
        """Give each vertex in the mouth its share of the lower jaw."""
        self._oral = oral = np.r_[self._teeth, np.flatnonzero(cavity)]
        self.jaw_share = np.zeros(len(self.points))
        face = self.skin_faces[self.known[self.skin_faces].all(axis=1)]
        rim = self.points[topology.boundary_edges(face).ravel()]
        lips = rim[anatomy.MIDDLE_OF_LIPS.holds(rim), 1]
        self.mouth_height = float(np.median(lips)) if len(lips) else float(anatomy.MOUTH[1])
        if len(oral) == 0:
            return
        self._chin = bones.chin_anchor(self.points[self._face], self.mouth_height)
        self._skull = bones.skull_anchor(self.points[self._face])

        # Clearly above or below the lips, height decides. Between, interpolate along the surface.
        is_oral = np.isin(np.arange(len(self.points)), oral)
        stiffness, areas = laplacian(self.points, self.faces[is_oral[self.faces].any(axis=1)])
        height = self.points[oral, 1] - self.mouth_height
        certainty = areas[oral] * np.where((height > TONGUE_MM) | (height < -OVERBITE_MM), 1, 1e-4)
        links = stiffness[oral][:, oral]
        spring = sparse.diags_array(certainty - links.sum(axis=1))
        share = Cholesky(links + spring).solve(certainty * (height < 0))
        parts = self.pieces[oral]
        mean = (np.bincount(parts, share) / np.bincount(parts).clip(1))[parts]
        of_one_jaw = ~cavity[oral] & (np.abs(mean - 0.5) > 0.35)
        self.jaw_share[oral] = np.where(of_one_jaw, mean.round(), share)

    def _jaw_offsets(
        self, skin: np.ndarray, skull: np.ndarray, jaw: np.ndarray | float
    ) -> np.ndarray:
        if len(self._oral) == 0:
            return skin[:0]
        upper = np.tensordot(self._skull, skull, 1)
        chin_offsets = jaw * (np.tensordot(self._chin, skin, 1) - upper)
        chin = self._chin @ self.points[self._face]
        lower = bones.jaw_offsets(self.points[self._oral], chin, chin_offsets)
        return upper + self.jaw_share[self._oral, None, None] * lower


def _pieces(
    points: np.ndarray, faces: np.ndarray, known: np.ndarray, place: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Each place's piece, which triangles are skin, and which places of the skin are known.

    Pieces are told apart before welding, since lashes may share positions with the lids.
    """
    piece = repair.stitched_pieces(points, faces)
    known_places = np.bincount(place, known) > 0
    areas = topology.triangle_areas(points, faces)
    on_face = np.bincount(piece, areas * known_places[place[faces]].all(axis=1))
    is_large = on_face > MIN_SKIN_SHARE * on_face.max(initial=0)
    is_skin = (is_large | (on_face > 0.9 * np.bincount(piece, areas)))[piece]
    in_skin, in_any = (
        np.isin(np.arange(len(known_places)), place[f]) for f in (faces[is_skin], faces)
    )
    links = topology.half_edges(place[faces])
    links = links[is_skin.repeat(3) | ~in_skin[links].any(axis=1)]
    return topology.group_labels(links, len(in_skin)), is_skin, known_places & (in_skin | ~in_any)
