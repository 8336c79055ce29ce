"""The default layout: flip-free, exactly symmetric, and shaped by the round-trip error itself."""

from functools import partial

import igl
import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gmapkit.maps.flattening import outline
from gmapkit.maps.flattening.descent import Energy, descend
from gmapkit.maps.flattening.distortion import Distortion, wanted_metrics
from gmapkit.maps.flattening.mirroring import mirror_gaps
from gmapkit.maps.flattening.round_trip import RoundTripError
from gmapkit.maps.flattening.scaffold import scaffold
from gmapkit.maps.flattening.unknowns import Unknowns, without_pairs
from gmapkit.mesh import topology
from gmapkit.mesh.face.region import FaceRegion
from gmapkit.mesh.threads import one_blas_thread
from gmapkit.progress import Progress

# Weights: of the scaffold's triangles, the pull on unpaired vertices, and the distortion
# against the round-trip error.
SCAFFOLD_IMPORTANCE = 0.05
MIRROR_STIFFNESS = 2.0
SHAPE_WEIGHT = 0.4
# Each round of sharpening holds vertices back more, so that its steps become more local.
DAMPINGS = (0.01, 6.0, 60.0)
STEPS_PER_ROUND = 80
# Beyond this many vertices and pixels the rounds get shorter. The error is small there anyway.
FULL_EFFORT = 50_000
# A triangle counts as unfolded once it has this share of its wanted area.
MIN_AREA_RATIO = 1e-7
# A target or pair is given up once it has squeezed a triangle to this share of its area.
CRUSHED_AREA_RATIO = 0.03


# The arrays are too small to parallelize, and BLAS's idle threads would fight torch's for cores.
@one_blas_thread()
def optimized_layout(
    region: FaceRegion, size: tuple[int, int], pins: np.ndarray, progress: Progress
) -> tuple[np.ndarray, np.ndarray]:
    """The layout, and the pairs that it mirrors. It has flips only if it could not be unfolded.

    `pins` is (N, 2), NaN but for the vertices that should go to a given place. Once the layout is
    unfolded no step may flip a triangle, so a pin or a rim's vertex may stay short of its place.
    """
    count = len(region.points)
    progress("Flattening", 0, 2)
    sheet = _Sheet(region, size)
    if sheet.unfold():
        sheet.relax()
        progress("Flattening", 1, 2)
        rims = outline.rim_sides(region)
        targets = outline.on_rectangles(rims, sheet.layout, size)
        targets[outline.chord_ends(sheet.graph, rims.values(), sheet.goal.mirror)] = np.nan
        targets[:count] = np.fmax(targets[:count], pins)
        sheet.pull_onto(targets)
        sheet.relax()
        sheet.sharpen(RoundTripError(sheet.points, region.faces, size), progress)
    return sheet.layout[:count], sheet.unknowns.mirror[:count]


class _Sheet:
    """A layout in the making. It starts as Tutte's, with the border on the square."""

    def __init__(self, skin: FaceRegion, size: tuple[int, int]) -> None:
        self.points, self.faces, mirror, border = scaffold(skin, outline.border_sides(skin))
        self.graph = topology.adjacency(self.faces, len(self.points))
        self.area = 4 * outline.half_extent(size).prod()
        self.goal = Unknowns(mirror, outline.on_square(border, len(self.points), size))
        self.layout, self.unknowns = self._tutte(border, len(skin.points))

        importance = np.where(np.arange(len(self.faces)) < len(skin.faces), 1, SCAFFOLD_IMPORTANCE)
        metrics = wanted_metrics(self.points, self.faces)
        self.distortion = Distortion(self.faces, metrics, self.area, importance)
        gaps = mirror_gaps(skin.points, skin.faces, self.goal.mirror[: len(skin.points)])
        gaps.resize(gaps.shape[0], self.layout.size)
        self.mirroring = gaps.T @ gaps * (MIRROR_STIFFNESS / self.area)

    def _tutte(self, border: outline.Sides, skin_vertices: int) -> tuple[np.ndarray, Unknowns]:
        """Tutte's layout has no flips. Pairs are added to it only where it stays that way."""
        mirror, spaced = self.goal.mirror, outline.evenly_spaced(self.goal.fixed, [border])
        # Slack scaffold edges leave the holes wide open.
        in_hole = (np.arange(len(spaced)) >= skin_vertices) & np.isnan(spaced[:, 0])
        slack = sparse.diags_array(np.where(in_hole, 0.02, 1))
        springs = csgraph.laplacian(slack @ self.graph @ slack)
        for rings in (1, 2, 4, 8, None, None):
            start = Unknowns(mirror, spaced)
            layout = start.harmonic(springs)
            near_flip = self._touching(igl.doublearea(layout, self.faces) <= 0)
            if not near_flip.any():
                break
            for _ in range(rings or 0):
                near_flip |= self.graph @ near_flip > 0
            mirror = without_pairs(mirror, near_flip | (rings is None))
        return layout, Unknowns(start.mirror, self.goal.fixed)

    def _touching(self, triangles: np.ndarray) -> np.ndarray:
        """(N,) bool: the corners of an (F,) bool selection of triangles."""
        return np.bincount(self.faces[triangles].ravel(), minlength=len(self.points)) > 0

    def improve(
        self, steps: int, extra: Energy | None = None, extra_curvature: sparse.sparray | None = None
    ) -> None:
        """Descend the distortion and the asymmetry, plus any `extra` energy."""

        def energy(layout: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = self.distortion(layout)
            if value == np.inf:
                return value, gradient
            pull = (self.mirroring @ layout.ravel()).reshape(-1, 2)
            more, slope = extra(layout) if extra else (0, 0)
            return value + float(np.vdot(pull, layout)) / 2 + more, gradient + pull + slope

        curvature = self.distortion.curvature(self.layout) + self.mirroring
        if extra_curvature is not None:
            curvature += extra_curvature
        self.layout = descend(energy, curvature, self.unknowns, self.layout, steps)

    def unfold(self) -> bool:
        """Open the triangles that Tutte's layout shrinks to nothing, deep in nostrils or ears."""
        for softness in 0.01 * 0.5 ** np.arange(20):
            if self.distortion.area_ratios(self.layout).min() > MIN_AREA_RATIO:
                self.distortion.softness = 0
                return True
            self.distortion.softness = softness
            self.improve(10)
        return False

    def relax(self) -> None:
        """Descend the distortion until it has nearly settled."""
        for _ in range(15):
            before = self.distortion(self.layout)[0]
            self.improve(12)
            if self.distortion(self.layout)[0] > 0.99 * before:
                break

    def pull_onto(self, targets: np.ndarray) -> None:
        """Draw coordinates to their targets, and pairs together, with ever stiffer springs.

        Whatever arrives without crushing a triangle is fixed there. The rest is released.
        """
        border, ratios = self.goal.fixed, self.distortion.area_ratios
        self.goal = Unknowns(self.goal.mirror, np.fmax(border, targets))
        self.unknowns = Unknowns(without_pairs(self.unknowns.mirror, self.goal.mirror < 0), border)
        before = ratios(self.layout)

        def crushed_on_arrival() -> np.ndarray:
            return ratios(self.goal.project(self.layout)) < ratios(self.layout) / 2

        for stiffness in 10.0 ** np.arange(7):
            if not crushed_on_arrival().any():
                break
            springs = stiffness / self.area
            self.improve(15, partial(self._tension, springs), springs * self.goal.forbidden())
            if stiffness > 1e3:  # earlier, a squeeze is only the skin lagging behind
                self._release(ratios(self.layout) < CRUSHED_AREA_RATIO * np.minimum(before, 1))
        while (crushed := crushed_on_arrival()).any():
            self._release(crushed)
        self.layout, self.unknowns = self.goal.project(self.layout), self.goal

    def _tension(self, stiffness: float, layout: np.ndarray) -> tuple[float, np.ndarray]:
        stretch = layout - self.goal.project(layout)
        return stiffness * float(np.vdot(stretch, stretch)) / 2, stiffness * stretch

    def _release(self, triangles: np.ndarray) -> None:
        """Drop the unmet pairs of these triangles or, where they have none, their targets."""
        unmet = self.goal.mirror != self.unknowns.mirror
        blames_pair = unmet[self.faces].any(axis=1)
        loosened = self._touching(triangles & ~blames_pair)
        loosened |= loosened[self.goal.mirror] & (self.goal.mirror >= 0)
        self.goal = Unknowns(
            without_pairs(self.goal.mirror, self._touching(triangles) & unmet),
            np.where(loosened[:, None], self.unknowns.fixed, self.goal.fixed),
        )

    def sharpen(self, error: RoundTripError, progress: Progress) -> None:
        """Descend the round-trip error, with the distortion as a barrier against flips."""
        count = len(self.layout)
        effort = min(1, np.sqrt(FULL_EFFORT / (count + self.area)))
        error.unit = max(float(error.distances(self.layout).mean()), 1e-6)

        def loss(layout: np.ndarray) -> tuple[float, np.ndarray]:
            value, gradient = error(layout)
            return value / SHAPE_WEIGHT, gradient / SHAPE_WEIGHT

        for done, damping in enumerate(DAMPINGS):
            progress("Sharpening", done, len(DAMPINGS))
            smoothing = csgraph.laplacian(self.graph) + damping * sparse.eye_array(count)
            curvature = sparse.kron(smoothing / count / SHAPE_WEIGHT, sparse.eye_array(2))
            self.improve(round(effort * STEPS_PER_ROUND), loss, curvature)
