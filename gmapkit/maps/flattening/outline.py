"""The key vertices: the border on the square, and the eye and mouth rims on rectangles.

What they fix is given as (N, 2) coordinates, with NaN for those that stay free.
"""

from collections.abc import Iterable

import numpy as np
from scipy import sparse

from gmapkit.mesh import topology
from gmapkit.mesh.face.region import FaceRegion

X, Y = 0, 1
# Each side's fixed coordinate, and its direction from the middle.
_SIDES = {"left": (X, -1), "right": (X, 1), "bottom": (Y, -1), "top": (Y, 1)}
# Rims reach this far past their line of pixel centres, so that rounding cannot uncover those.
RIM_OVERLAP = 0.002
# The minimum widths, as shares of the image's. Rims that curl inwards would shrink to a dot.
EYE_WIDTH, MOUTH_WIDTH = 0.08, 0.14
# Three empty rows at 128 pixels: more than a 3 x 3 kernel or a bilinear sample can span.
RIM_HEIGHT = 1 / 32

Sides = dict[str, np.ndarray]
"""The vertices of each side of a loop in order, from corner to corner."""


def half_extent(size: tuple[int, int]) -> np.ndarray:
    """The x and y of the top right pixel's centre."""
    return (np.array(size[::-1]) - 1) / 2


def border_sides(region: FaceRegion) -> Sides:
    return _split(region, region.border, 0.25, clockwise=False)


def rim_sides(region: FaceRegion) -> dict[str, Sides]:
    rims = {name: _split(region, loop, 0.12, clockwise=True) for name, loop in region.rims.items()}
    if _has_two_eyes(rims):
        corners = region.mirror[[run[0] for run in rims["left eye"].values()]]
        mirrored = _between(region.rims["right eye"], corners[::-1], clockwise=True)
        rims["right eye"] = mirrored or rims["right eye"]
    return rims


def on_square(border: Sides, count: int, size: tuple[int, int]) -> np.ndarray:
    """The border's vertices on the image's edge, free to slide along it."""
    fixed = np.full((count, 2), np.nan)
    for side, (axis, outwards) in _SIDES.items():
        fixed[border[side], axis] = outwards * half_extent(size)[axis]
    return fixed


def on_rectangles(rims: dict[str, Sides], layout: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Each rim on lines of pixel centres, where sampling is exact, near its place in `layout`."""
    boxes = {
        name: np.array([layout[sides[side], axis].mean() for side, (axis, _) in _SIDES.items()])
        for name, sides in rims.items()
    }
    fixed = np.full_like(layout, np.nan)
    for name, sides in rims.items():
        if name == "mouth":
            box = _on_pixels((boxes[name] + _mirrored(boxes[name])) / 2, MOUTH_WIDTH, size)
            box[0] = -box[1]
        elif _has_two_eyes(rims):
            box = _on_pixels(
                (boxes["left eye"] + _mirrored(boxes["right eye"])) / 2, EYE_WIDTH, size
            )
            box = box if name == "left eye" else _mirrored(box)
        else:
            box = _on_pixels(boxes[name], EYE_WIDTH, size)
        for line, (side, (axis, outwards)) in zip(box, _SIDES.items(), strict=True):
            fixed[sides[side], axis] = line - outwards * RIM_OVERLAP
    return fixed


def evenly_spaced(fixed: np.ndarray, loops: Iterable[Sides]) -> np.ndarray:
    """`fixed`, with the vertices of these loops held at even steps between their corners."""
    spaced = fixed.copy()
    for sides in loops:
        for run in sides.values():
            spaced[run] = np.linspace(fixed[run[0]], fixed[run[-1]], len(run))
    return spaced


def chord_ends(graph: sparse.csr_array, loops: Iterable[Sides], mirror: np.ndarray) -> np.ndarray:
    """(N,) bool: the ends of edges that skip over vertices of one side, and their partners."""
    ends = np.zeros(len(mirror) + 1, dtype=bool)
    for sides in loops:
        for run in sides.values():
            chords = sparse.triu(graph[run][:, run], k=2).tocoo()
            ends[run[chords.row]] = ends[run[chords.col]] = True
    return ends[:-1] | ends[mirror]


def _has_two_eyes(rims: dict[str, Sides]) -> bool:
    return "left eye" in rims and "right eye" in rims


def _on_pixels(box: np.ndarray, narrowest: float, size: tuple[int, int]) -> np.ndarray:
    """A box (left, right, bottom, top) of the standard height, around at least one pixel."""
    width, height = (
        max(box[1] - box[0], narrowest * size[1], 2.02),
        max(2, round(RIM_HEIGHT * size[0])),
    )
    x, y = box[:2].mean(), box[2:].mean()
    half = half_extent(size)[[X, X, Y]]
    lines = np.round(np.array([x - width / 2, x + width / 2, y - height / 2]) + half) - half
    return np.append(lines, lines[2] + height)


def _mirrored(box: np.ndarray) -> np.ndarray:
    left, right, bottom, top = box
    return np.array([-right, -left, bottom, top])


def loop_angles(region: FaceRegion, loop: np.ndarray) -> np.ndarray:
    """Angles that grow with the distance along a loop, from 0 in the middle of its +x side."""
    steps = topology.loop_steps(region.points, loop) + 1e-9
    angles = 2 * np.pi * (np.cumsum(steps) - steps) / steps.sum()
    x, weights = region.points[loop, X], steps + np.roll(steps, 1)
    x = x - np.average(x, weights=weights)
    return angles - np.angle(np.sum(x * weights * np.exp(1j * angles)))


def _split(region: FaceRegion, loop: np.ndarray, side_share: float, clockwise: bool) -> Sides:
    """A loop's four sides, the left and right one each taking `side_share` of its length."""
    wanted = np.pi * np.array([-side_share, side_share, 1 - side_share, 1 + side_share])
    suitability = np.cos(loop_angles(region, loop) - wanted[:, None])
    # A vertex in one triangle suits a corner of the square. At a rim's corner, the skin must turn
    # through 270 degrees, which one triangle cannot do.
    alone = np.append(np.bincount(region.faces.ravel()) < 2, False)
    suitability += (-2 if clockwise else 0.2) * (alone[loop] | alone[region.mirror[loop]])
    nearest = suitability.argmax(axis=1)
    # On a coarse loop two corners can choose one vertex. Push them apart, keeping their order.
    ahead = (nearest - nearest[0]) % len(loop) - np.arange(4)
    ahead = np.minimum(np.maximum.accumulate(ahead), len(loop) - 4) + np.arange(4)
    corners = loop[(nearest[0] + ahead) % len(loop)]
    twins = region.mirror[corners[1::-1]]
    if not clockwise:  # on a rim, the nearest vertex could be on the other lip
        images = region.points[corners[1::-1], None] * (-1, 1, 1)
        by_position = loop[np.linalg.norm(region.points[loop] - images, axis=2).argmin(axis=1)]
        twins = np.where(np.isin(twins, loop), twins, by_position)
    mirrored = np.append(corners[:2], twins)
    return _between(loop, mirrored, clockwise) or _between(loop, corners, clockwise)


def _between(loop: np.ndarray, corners: np.ndarray, clockwise: bool) -> Sides:
    """The sides between four corners, from the right side on; none unless they lie in order."""
    if not np.isin(corners, loop).all():
        return {}
    start = np.flatnonzero(loop == corners[0])[0]
    loop = np.roll(loop, -start)
    stops = [*(loop == corners[:, None]).argmax(axis=1), len(loop)]
    if (np.diff(stops) <= 0).any():
        return {}
    closed = np.append(loop, loop[0])
    names = ("right", "bottom", "left", "top") if clockwise else ("right", "top", "left", "bottom")
    return {name: closed[stops[k] : stops[k + 1] + 1] for k, name in enumerate(names)}
