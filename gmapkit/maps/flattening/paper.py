"""The layouts of Fan et al., ICCV 2023: section 3.1, and the plain harmonic map of the ablation."""

import numpy as np
from scipy import sparse
from scipy.sparse import csgraph

from gmapkit.maps.flattening import outline
from gmapkit.maps.flattening.unknowns import Unknowns
from gmapkit.mesh.face.anatomy import BROW, NOSE_TIP, NOSE_WING
from gmapkit.mesh.face.region import FaceRegion
from gmapkit.mesh.laplacian import factorize, laplacian
from gmapkit.mesh.topology import adjacency
from gmapkit.progress import Progress

LANDMARKS = np.array([NOSE_TIP, NOSE_WING, BROW])
# The paper gives no scale between mesh and map. At equal areas, far more triangles flip.
SOURCE_SCALE = 0.5
SETTLED_PIXELS = 1e-3
MAX_ITERATIONS = 5000


def harmonic_layout(region: FaceRegion, size: tuple[int, int]) -> np.ndarray:
    """The harmonic map onto the largest disk, with the border spaced by its length."""
    angles = outline.loop_angles(region, region.border)
    fixed = np.full((len(region.points), 2), np.nan)
    fixed[region.border] = np.stack([np.cos(angles), np.sin(angles)], axis=1)
    unpaired = Unknowns(np.full(len(fixed), -1), fixed * outline.half_extent(size))
    return unpaired.harmonic(laplacian(region.points, region.faces)[0])


def paper_layout(
    region: FaceRegion, size: tuple[int, int], pins: np.ndarray, progress: Progress
) -> np.ndarray:
    """Fix the key vertices square and symmetric, then repeat Eq. 1 to 10 until nothing moves.

    The authors placed the key vertices by hand. Here they lie where a harmonic map that keeps the
    square, the rectangles and the symmetry puts them. `pins` replaces the default landmarks.
    """
    count = len(region.points)
    border, rims = outline.border_sides(region), outline.rim_sides(region)
    stiffness, areas = laplacian(region.points, region.faces)
    square = outline.evenly_spaced(outline.on_square(border, count, size), [border])
    rectangles = outline.on_rectangles(
        rims, Unknowns(region.mirror, square).harmonic(stiffness), size
    )
    fixed = np.fmax.reduce([square, outline.evenly_spaced(rectangles, rims.values()), pins])
    layout = Unknowns(region.mirror, fixed).harmonic(stiffness)

    landmarks = np.linalg.norm(region.points - LANDMARKS[:, None], axis=2).argmin(axis=1)
    is_key = (region.mirror == np.arange(count)) | ~np.isnan(fixed).all(axis=1)
    is_key[landmarks] |= np.isnan(pins).all()
    is_key[region.mirror[is_key & (region.mirror >= 0)]] = True
    map_area = 4 * outline.half_extent(size).prod()
    source = SOURCE_SCALE * region.points * np.sqrt(map_area / areas.sum())
    return locally_rigid(source, layout, adjacency(region.faces, count), is_key, progress)


def locally_rigid(
    source: np.ndarray,
    layout: np.ndarray,
    graph: sparse.csr_array,
    is_key: np.ndarray,
    progress: Progress,
) -> np.ndarray:
    """Eq. 1 to 10: move the other vertices until each sits in its 1-ring as it does in `source`."""
    count, free, layout = len(layout), np.flatnonzero(~is_key), layout.copy()
    ring_mean = sparse.diags_array(1 / graph.sum(axis=1)) @ graph
    centre = ring_mean @ source
    system = (sparse.eye_array(count) + 2 * csgraph.laplacian(graph)).tocsc()[:, free]  # Eq. 5, 8
    normal_equations = factorize(system.T @ system)
    for iteration in range(MAX_ITERATIONS):
        progress("Flattening", iteration, MAX_ITERATIONS)
        # Eq. 2. The target is flat, so the best rotation is the polar factor of a 2 x 3 matrix.
        middle = ring_mean @ layout
        moments = ring_mean @ (layout[:, :, None] * source[:, None]).reshape(count, 6)
        first, second = (
            moments.reshape(count, 2, 3) - middle[:, :, None] * centre[:, None]
        ).transpose(1, 2, 0)
        a, b, c = (first * first).sum(0), (first * second).sum(0), (second * second).sum(0)
        root = np.sqrt(np.maximum(a * c - b * b, 0))
        p, q = (first * (source - centre).T).sum(0), (second * (source - centre).T).sum(0)
        turned = np.stack([(c + root) * p - b * q, (a + root) * q - b * p], axis=1)
        predicted = middle + turned / (root * np.sqrt(a + c + 2 * root) + 1e-12)[:, None]  # Eq. 1
        offsets = normal_equations.solve(system.T @ (predicted - layout))  # Eq. 7, 9
        layout[free] += offsets  # Eq. 10
        if np.linalg.norm(offsets, axis=1).sum() < SETTLED_PIXELS * count:
            break
    return layout
