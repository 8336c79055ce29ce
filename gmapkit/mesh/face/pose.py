"""Where the face is on a mesh of any pose, size and extent, and which way it looks."""

from typing import NamedTuple

import numpy as np
from scipy.spatial import KDTree

from gmapkit.mesh import topology
from gmapkit.mesh.surface import Surface
from gmapkit.mesh.symmetry import MirrorPlane

# A rough adult face, in millimetres from the nose tip: x across, y up, z forwards.
_PROFILE = np.array(
    [
        (0, 72, -24),  # forehead
        (0, 50, -18),  # between the brows
        (0, 36, -20),  # root of the nose
        (0, 18, -9),  # ridge of the nose
        (0, 0, 0),  # nose tip
        (0, -9, -5),  # between the nostrils
        (0, -16, -14),  # below the nose
        (0, -27, -11),  # upper lip
        (0, -40, -13),  # lower lip
        (0, -51, -21),  # below the lip
        (0, -66, -21),  # chin
    ],
    dtype=float,
)
_ONE_SIDE = np.array(
    [
        (16, -2, -18),  # wing of the nose
        (12, 18, -22),  # side of the nose
        (14, 32, -32),  # inner corner of the eye
        (32, 39, -29),  # upper lid
        (32, 22, -31),  # lower lid
        (48, 32, -41),  # outer corner of the eye
        (28, 51, -22),  # brow
        (30, 70, -28),  # forehead
        (30, 4, -27),  # cheek
        (52, 8, -39),  # cheekbone
        (38, -16, -31),  # lower cheek
        (27, -33, -27),  # corner of the mouth
        (48, -33, -52),  # jaw
        (20, -63, -29),  # side of the chin
    ],
    dtype=float,
)
_FACE = np.concatenate([_PROFILE, _ONE_SIDE, _ONE_SIDE * (-1, 1, 1)])
EYE = np.array([32.0, 31.0, -31.0])
MOUTH = np.array([0.0, -33.0, -21.0])

# Real faces fit it better than this.
GOOD_FIT_MM = 3.5
# The square root of a mesh's area, from a tight mask to a whole body.
_SIZES_MM = np.geomspace(140, 1400, 13)


class FacePose(NamedTuple):
    """The similarity from a mesh to a typical face in millimetres, with its nose tip at 0."""

    axes: np.ndarray
    """(3, 3): the directions across, up and forwards, as rows."""
    nose_tip: np.ndarray
    scale: float
    """Millimetres per unit of the mesh, were the face of typical size."""
    misfit: float
    """The RMS distance from the typical face to the surface, in those millimetres."""
    by_openings: bool = False
    """Whether holes for the eyes confirm the pose."""

    def apply(self, points: np.ndarray) -> np.ndarray:
        return (points - self.nose_tip) @ self.axes.T * self.scale


def find_face(
    surface: Surface,
    plane: MirrorPlane,
    up: np.ndarray | None = None,
    forward: np.ndarray | None = None,
) -> FacePose:
    """Fit a typical face to an outward-wound surface, keeping it on the mirror plane.

    Holes for the eyes and mouth give the start where there are any; otherwise the whole profile
    is searched. With `up` and `forward`, only poses near those directions count.
    """
    # In the plane, a point is a complex number y + iz, and a similarity is `gain * point + tip`.
    basis = np.linalg.svd(plane.normal[None])[2][1:]
    basis[1] = np.cross(plane.normal, basis[0])
    section = _Section(surface, plane, basis[0] + 1j * basis[1])
    starts, wanted = section.starts_from_openings(), None
    if up is not None and forward is not None:
        wanted = (
            up @ section.basis,
            int(np.sign((forward @ section.basis / (up @ section.basis)).imag)),
        )
        starts = [s for s in starts if abs(np.angle(s[0] / wanted[0])) < 0.7 and s[2] == wanted[1]]
    by_openings = None
    if starts:
        gain, tip, side = map(np.array, zip(*starts, strict=True))
        fitted_gain, fitted_tip = section.refine(gain, tip, side)
        # A stylized face may fit best far from its own eyes and mouth. Then they decide.
        near = (abs(fitted_gain / gain - 1) < 0.3) & (abs(fitted_tip - tip) < 20 * abs(gain))
        by_openings = section.best(
            np.where(near, fitted_gain, gain), np.where(near, fitted_tip, tip), side
        )
        if by_openings.misfit < GOOD_FIT_MM:
            return by_openings._replace(by_openings=True)
    gain, tip, side = section.starts_from_profile(wanted)
    by_profile = section.best(*section.refine(gain, tip, side), side)
    if by_openings and by_openings.misfit < min(2 * by_profile.misfit, 10):
        return by_openings._replace(by_openings=True)
    return by_profile


class _Section:
    """A surface seen in its mirror plane. A pose's `side` is 1 or -1, for looking left or right."""

    def __init__(self, surface: Surface, plane: MirrorPlane, basis: np.ndarray) -> None:
        self.surface, self.plane, self.basis = surface, plane, basis
        holes = [
            (
                topology.loop_steps(surface.vertices, loop).sum(),
                topology.loop_middle(surface.vertices, loop),
            )
            for loop in topology.boundary_loops(surface.faces)
        ]
        self.holes = sorted(holes, key=lambda hole: -hole[0])[:12]
        self.eyes = [middle for length, middle in self.holes if self._may_be_eye(length, middle)]

    def across(self, point: np.ndarray) -> float:
        return float(point @ self.plane.normal - self.plane.offset)

    def direction(self, point: np.ndarray) -> np.ndarray:
        return (np.conj(point)[..., None] * self.basis).real

    def placed(self, gain: np.ndarray, tip: np.ndarray, side: np.ndarray) -> np.ndarray:
        """(P, K, 3): the typical face in each of P poses."""
        across = abs(gain)[:, None] * _FACE[:, 0] + self.plane.offset
        within = gain[:, None] * (_FACE[:, 1] + 1j * side[:, None] * _FACE[:, 2]) + tip[:, None]
        return self.direction(within) + across[..., None] * self.plane.normal

    def misfit(self, gain: np.ndarray, tip: np.ndarray, side: np.ndarray) -> np.ndarray:
        points = self.placed(gain, tip, side)
        squares = np.square(points - self.surface.nearest(points)[0]).sum(axis=2)
        return np.sqrt(squares.mean(axis=1)) / abs(gain)

    def best(self, gain: np.ndarray, tip: np.ndarray, side: np.ndarray) -> FacePose:
        misfit = self.misfit(gain, tip, side)
        best = (misfit * self.doubt(gain, tip, side)).argmin()
        turn = gain[best] / abs(gain[best])
        up, forward = self.direction(turn), self.direction(turn * 1j * side[best])
        nose_tip = self.direction(tip[best]) + self.plane.offset * self.plane.normal
        axes = np.stack([np.cross(up, forward), up, forward])
        confirmed = bool(self.meets_eyes(gain, tip, side)[best])
        return FacePose(axes, nose_tip, 1 / abs(gain[best]), float(misfit[best]), confirmed)

    def meets_eyes(self, gain: np.ndarray, tip: np.ndarray, side: np.ndarray) -> np.ndarray:
        """(P,): whether each pose has its eyes at a pair of holes."""
        met = np.zeros(len(gain), dtype=bool)
        for eye in self.eyes:
            gap = (eye @ self.basis - tip) / gain - (EYE[1] + 1j * side * EYE[2])
            met |= np.hypot(abs(gap), self.across(eye) / abs(gain) - EYE[0]) < 16
        return met

    def doubt(self, gain: np.ndarray, tip: np.ndarray, side: np.ndarray) -> np.ndarray:
        """(P,) factors on the misfit, for a stylized face that fits about as well upside down.

        Eye holes settle that. Failing those, most files have +y or +z up.
        """
        upright = self.direction(gain / abs(gain))[:, 1:].max(axis=1) > 0.85
        return np.where(self.meets_eyes(gain, tip, side), 0.6, 1) * np.where(upright, 0.9, 1)

    def refine(
        self, gain: np.ndarray, tip: np.ndarray, side: np.ndarray
    ) -> tuple[np.ndarray, np.ndarray]:
        """Damped Gauss-Newton on the distances to the surface, in the typical face's units."""
        for _ in range(10):
            points = self.placed(gain, tip, side)
            found = self.surface.nearest(points)[0]
            distance = np.linalg.norm(found - points, axis=2)
            pull = (found - points) / (distance[..., None] + 1e-9 * self.surface.radius)
            size = abs(gain)[:, None]
            within, arm = pull @ self.basis, (points @ self.basis - tip[:, None]) / (50 * size)
            moment = np.conj(arm) * within
            growth = moment.real + pull @ self.plane.normal * _FACE[:, 0] / 50
            system = np.stack([within.real, within.imag, growth, moment.imag], axis=2)
            normal = system.mT @ system + 0.3 * np.eye(4)
            step = np.linalg.solve(normal, system.mT @ (distance / size)[..., None])[..., 0].T
            tip = tip + abs(gain) * (step[0] + 1j * step[1])
            gain = gain * np.exp((step[2] + 1j * step[3]) / 50)
        return gain, tip

    def starts_from_openings(self) -> list[tuple[np.ndarray, complex, int]]:
        """A pose for each central hole that lies like a mouth below a pair of eyes."""
        starts = []
        for eye in self.eyes:
            half_span = self.across(eye)
            for length, mouth in self.holes:
                rise = (eye - mouth) @ self.basis
                if (
                    abs(self.across(mouth)) < 0.4 * half_span
                    and 1.2 * half_span < length < 7 * half_span
                    and 1.2 * half_span < abs(rise) < 4.5 * half_span
                ):
                    behind = (mouth - self.surface.centre) @ self.basis / rise
                    outwards = self.surface.areas @ self.surface.normals @ self.basis / rise
                    is_sheet = abs(outwards * rise) > 0.3 * self.surface.areas.sum()
                    side = 1 if (outwards if is_sheet else behind).imag > 0 else -1
                    gain = rise / complex((EYE - MOUTH)[1], side * (EYE - MOUTH)[2])
                    tip = mouth @ self.basis - gain * complex(MOUTH[1], side * MOUTH[2])
                    starts.append((gain, tip, side))
        return starts

    def starts_from_profile(
        self, wanted: tuple[complex, int] | None
    ) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Try the nose tip all along the midline, at every size and tilt, and keep the best few."""
        profile, outwards = self._midline(1500)
        size = np.sqrt(self.surface.areas.sum())
        _, spread = np.unique(np.round(profile / (size / 80)), return_index=True)
        place, scale, tilt, side = (
            grid.ravel()
            for grid in np.meshgrid(
                spread, size / _SIZES_MM, np.radians([-40, -14, 14, 40]), [1, -1]
            )
        )
        turn = outwards[place] * np.exp(1j * tilt) / (1j * side)
        if wanted is not None:
            turn, side = (
                np.exp(1j * (np.angle(wanted[0]) + tilt / 3)),
                np.full_like(side, wanted[1]),
            )
        gain, tip = scale * turn, profile[place]
        points = (
            gain[:, None] * (_PROFILE[:, 1] + 1j * side[:, None] * _PROFILE[:, 2]) + tip[:, None]
        )
        tree = KDTree(np.stack([profile.real, profile.imag], axis=1))
        distance = tree.query(np.stack([points.real, points.imag], axis=2), eps=0.2)[0]
        kept = np.argsort(np.linalg.norm(distance, axis=1) / scale)[:400]
        poses = gain[kept], tip[kept], side[kept]
        kept = kept[np.argsort(self.misfit(*poses) * self.doubt(*poses))[:32]]
        return gain[kept], tip[kept], side[kept]

    def _may_be_eye(self, length: float, middle: np.ndarray) -> bool:
        half_span, twin = self.across(middle), self.plane.reflect(middle)
        bridge = (middle + twin) / 2
        return bool(
            0.6 * half_span < length < 4.5 * half_span
            and any(np.linalg.norm(other - twin) < 0.3 * half_span for _, other in self.holes)
            # Ear holes have the whole skull between them.
            and np.linalg.norm(self.surface.nearest(bridge)[0] - bridge) < 0.7 * half_span
        )

    def _midline(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Evenly spaced points where the surface crosses the plane, and its unit normals there."""
        height = self.surface.vertices @ self.plane.normal - self.plane.offset
        above = (height > 0)[self.surface.faces]
        crosses = above != above[:, [1, 2, 0]]
        start, end = topology.half_edges(self.surface.faces)[crosses.ravel()].T
        flat = self.surface.vertices @ self.basis
        share = height[start] / (height[start] - height[end])
        first, second = (flat[start] + share * (flat[end] - flat[start])).reshape(-1, 2).T
        travelled = np.append(0, np.cumsum(abs(second - first)))
        stops = (np.arange(count) + 0.5) / count * travelled[-1]
        segment, along = np.divmod(np.interp(stops, travelled, np.arange(len(travelled))), 1)
        segment = segment.astype(int)
        normals = self.surface.normals[crosses.any(axis=1)][segment] @ self.basis
        return first[segment] + along * (second - first)[segment], np.exp(1j * np.angle(normals))
