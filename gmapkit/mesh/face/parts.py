"""What each loose piece of a head is: an eyeball, teeth, something that grows on the skin, or worn.

Points are in the face frame. A piece is judged by its place and shape, and then by its name.
"""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from enum import IntEnum

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh import topology
from gmapkit.mesh.face import anatomy
from gmapkit.mesh.neighbours import PointTree
from gmapkit.mesh.surface import Surface

GROWN_NAMES = re.compile(r"lash|brow(?!n)|beard|m[ou]+stache|stubble|goatee|facial.?hair", re.I)
HAIR_NAMES = re.compile("hair", re.I)  # lashes and brows often share its material
WORN_NAMES = re.compile(
    r"glasses|spectacle|goggle|(eye|head).?wear|helmet|(?<![a-z])(hat|cap)(?![a-z])", re.I
)
TOUCHING_MM, HUGGING_MM, SEWN_MM = 2.5, 4.0, 0.5
MAX_LASH_MM, MAX_EYEBALL_MM = 18.0, 70.0
NAMES_LISTED = 30


class Kind(IntEnum):
    SKIN = 0
    EYEBALL = 1
    TEETH = 2  # with gums and tongue
    LASH = 3  # with whatever else lines the lids
    FOLLOWER = 4
    RIGID = 5


@dataclass(frozen=True)
class PartNames:
    """A file's names, each with its triangles, and those of them that the user has decided."""

    triangles: Mapping[str, np.ndarray] = field(default_factory=dict)
    rigid: Sequence[str] = ()
    follow: Sequence[str] = ()

    def __post_init__(self) -> None:
        if both := set(self._names(self.rigid)) & set(self._names(self.follow)):
            raise InputError(f"The part {min(both)!r} cannot both stay rigid and follow the skin.")

    def chosen(self, wanted: Sequence[str]) -> np.ndarray:
        return self._union(self._names(wanted))

    def like(self, pattern: re.Pattern[str]) -> np.ndarray:
        return self._union(list(filter(pattern.search, self.triangles)))

    def _union(self, names: list[str]) -> np.ndarray:
        return np.concatenate([np.empty(0, int), *(self.triangles[name] for name in names)])

    def _names(self, wanted: Sequence[str]) -> list[str]:
        """For each of `wanted`, the name that equals it, or else all that contain it."""
        found = []
        for text in map(str.casefold, [wanted] if isinstance(wanted, str) else wanted):
            names = [name for name in self.triangles if name.casefold() == text]
            names = names or [name for name in self.triangles if text and text in name.casefold()]
            if not names:
                known = ", ".join(map(repr, list(self.triangles)[:NAMES_LISTED]))
                raise InputError(
                    f"No part or material is named {text!r}. "
                    + (f"Choose from: {known}." if known else "Only OBJ and GLB files name any.")
                )
            found += names
        return found


def sort_parts(
    points: np.ndarray,
    faces: np.ndarray,
    pieces: np.ndarray,
    known: np.ndarray,
    names: PartNames,
    eye: np.ndarray = anatomy.EYE,
) -> np.ndarray:
    """(V,): each vertex's `Kind`. Skin is what the (V,) `pieces` join to the `known` face.

    `eye` is where this face has its left eye.
    """
    kinds = np.full(pieces.max() + 1, Kind.RIGID)
    kinds[pieces[known]] = Kind.SKIN
    is_skin = kinds[pieces] == Kind.SKIN
    if is_skin.all():
        return kinds[pieces]
    loose = kinds != Kind.SKIN
    low, high = (np.full((len(kinds), 3), bound) for bound in (np.inf, -np.inf))
    np.minimum.at(low, pieces, points)
    np.maximum.at(high, pieces, points)
    low, high = np.nan_to_num(low, posinf=0), np.nan_to_num(high, neginf=0)
    sizes = np.bincount(pieces).clip(1)

    def share(chosen: np.ndarray) -> np.ndarray:
        return np.bincount(pieces, chosen) / sizes

    def share_of(triangles: np.ndarray) -> np.ndarray:
        return share(np.isin(np.arange(len(points)), faces[triangles]))

    skin_faces = faces[is_skin[faces].all(axis=1)]
    distance = _distances(points, skin_faces, is_skin)
    centres = (low + high) / 2
    # As if the eyes were in their usual place.
    beside, middles = (anatomy.one_side(each) - eye + anatomy.EYE for each in (points, centres))
    on_face = share(anatomy.FACE_HAIR.holds(beside)) > 0.9
    hugging = (share(distance < HUGGING_MM) > 0.5) & on_face & ~anatomy.UNDER_GLASSES.holds(middles)
    beard = anatomy.BEARD.holds(low) & anatomy.BEARD.holds(high) & (centres[:, 1] < 0)
    beard &= share((distance < HUGGING_MM) & anatomy.FACE_HAIR.holds(points)) > 0
    kinds[loose & (hugging | beard)] = Kind.FOLLOWER
    kinds[loose & (share_of(names.like(HAIR_NAMES)) > 0.5)] = Kind.RIGID
    kinds[loose & (share_of(names.like(GROWN_NAMES)) > 0.5)] = Kind.FOLLOWER
    sewn = _sewn(points, faces, skin_faces, is_skin, distance)
    kinds[loose & (np.bincount(pieces, sewn) > 3)] = Kind.FOLLOWER

    lashes = share((distance < TOUCHING_MM) & anatomy.LIDS.holds(beside)) > 0
    lashes &= middles[:, 1] < anatomy.LIDS.high[1] + 2
    lashes &= (share(distance < MAX_LASH_MM) == 1) & (share(anatomy.ORBIT.holds(beside)) == 1)
    kinds[loose & lashes] = Kind.LASH
    face = points[known]
    oral = anatomy.INSIDE_MOUTH.holds(low) & anatomy.INSIDE_MOUTH.holds(high)
    oral &= loose & ((high - low).max(axis=1) > 0) & (centres[:, 1] > anatomy.LIPS.low[1])
    # A beard lies in the same box as teeth, and a lens in that of an eyeball, but before the skin.
    sides = np.sort((high - low)[:, :2], axis=1).T
    ocular = loose & anatomy.EYEBALL_CENTRES.holds(middles) & (sides[1] < MAX_EYEBALL_MM)
    ahead = _before(face, points, (oral | ocular)[pieces])
    depth, oval = -_before(face, centres, oral | ocular), sides[1] / sides[0].clip(1e-9)
    kinds[oral & (depth > 3) & (share(ahead > 0) < 0.3)] = Kind.TEETH
    # A ball lies deep. An iris or a cornea may not, but is rounder than what lines the lids.
    ocular &= (sides[0] > 2) & (depth > -2) & ((oval < 1.3) | ((oval < 2.2) & (depth > 7)))
    kinds[ocular & (share(ahead > 3) < 0.25)] = Kind.EYEBALL
    kinds[loose & (share_of(names.like(WORN_NAMES)) > 0.5)] = Kind.RIGID

    result = kinds[pieces]
    for kind, wanted in ((Kind.FOLLOWER, names.follow), (Kind.RIGID, names.rigid)):
        chosen = faces[names.chosen(wanted)].ravel()
        result[chosen[~is_skin[chosen]]] = kind
    return result


def _distances(points: np.ndarray, skin_faces: np.ndarray, is_skin: np.ndarray) -> np.ndarray:
    """(V,): of the loose vertices from the skin. Infinite for those far from the face."""
    distance = np.full(len(points), np.inf)
    near = np.flatnonzero(~is_skin & anatomy.BEARD.holds(points * (1, 0.5, 1)))
    if len(skin_faces) and len(near):
        nearest = Surface(points, skin_faces).nearest(points[near])[0]
        distance[near] = np.linalg.norm(nearest - points[near], axis=1)
    return distance


def _sewn(
    points: np.ndarray,
    faces: np.ndarray,
    skin_faces: np.ndarray,
    is_skin: np.ndarray,
    distance: np.ndarray,
) -> np.ndarray:
    """(V,): the loose vertices on a rim that meets the skin's, as where a body joins its head."""
    sewn = distance < SEWN_MM
    if sewn.any():
        rim = PointTree(points[topology.boundary_edges(skin_faces).ravel()])
        sewn &= np.isin(np.arange(len(points)), topology.boundary_edges(faces)) & ~is_skin
        sewn[sewn] = rim.nearest(points[sewn])[0] < SEWN_MM
    return sewn


def _before(face: np.ndarray, points: np.ndarray, asked: np.ndarray) -> np.ndarray:
    """How far the `asked` points lie in front of the face. The others get zero."""
    ahead = np.zeros(len(points))
    if asked.any():
        around = PointTree(face[:, :2]).neighbours(points[asked, :2], min(8, len(face)))[1]
        ahead[asked] = points[asked, 2] - face[around, 2].max(axis=1)
    return ahead
