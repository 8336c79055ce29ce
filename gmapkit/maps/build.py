"""`build_map`: from a face or head mesh to a square, symmetric geometric map."""

from collections.abc import Callable

import igl
import numpy as np

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.maps import overrides
from gmapkit.maps.flattening.mirroring import mirror_gaps
from gmapkit.maps.flattening.optimized import optimized_layout
from gmapkit.maps.flattening.paper import harmonic_layout, paper_layout
from gmapkit.maps.geometric_map import GeometricMap
from gmapkit.mesh.face.region import FaceRegion, find_face_region
from gmapkit.mesh.io import read_mesh
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.repair import describe_vertex
from gmapkit.progress import Progress, silent

METHODS = ("optimized", "paper", "harmonic")
MIN_SIZE, MAX_SIZE = 16, 2048
MAX_VERTICES = 1_000_000


def build_map(
    template: PathLike | Mesh,
    size: int | tuple[int, int] = 128,
    *,
    method: str = "optimized",
    crop: overrides.Crop = "auto",
    landmarks: overrides.Landmarks | None = None,
    up: overrides.Direction | None = None,
    forward: overrides.Direction | None = None,
    progress: Progress = silent,
    note: Callable[[str], object] | None = None,
) -> GeometricMap:
    """Flatten a face or head, in any pose and units, onto an image of `size` or (H, W) pixels.

    The map shows the face upright and mirrored about u = 0.5. With the default `method` it has no
    flipped triangle and paired vertices mirror exactly; "paper" and "harmonic" promise neither.

    `crop` is "auto" (the face of a whole head, without cavities), "none" (all the skin), or the
    vertices to keep, listed or in a file. `landmarks` pins vertices: {vertex: (u, v)} or a CSV
    file. `up` and `forward`, such as "+y" and (0, 0, 1), say roughly how the face stands. `note`
    receives a sentence on each repair. A mesh that cannot be mapped raises `InputError`.
    """
    if method not in METHODS:
        raise InputError(f"The method is one of {', '.join(METHODS)}, not {method!r}.")
    if method == "harmonic" and landmarks is not None:
        raise InputError("The harmonic method has no key vertices. Leave the landmarks out.")
    shape = (size, size) if isinstance(size, int | np.integer) else size
    if np.shape(shape) != (2,) or any(n not in range(MIN_SIZE, MAX_SIZE + 1) for n in shape):
        raise InputError(f"A map's size is from {MIN_SIZE} to {MAX_SIZE} pixels, not {size}.")
    shape = int(shape[0]), int(shape[1])
    mesh = template if isinstance(template, Mesh) else read_mesh(template)
    if len(mesh.vertices) > MAX_VERTICES:
        raise InputError(
            f"The mesh has {len(mesh.vertices):,} vertices, and a template may have "
            f"{MAX_VERTICES:,}. Use a lower level of subdivision."
        )
    kept = overrides.crop_vertices(crop, len(mesh.vertices))
    places = overrides.landmark_places(landmarks, len(mesh.vertices))

    progress("Finding the face", 0, 1)
    region = find_face_region(mesh.vertices, mesh.faces, kept, overrides.axes(up, forward))
    if note:
        for sentence in region.notes:
            note(sentence)
        if "mouth" not in region.rims:
            note("The mouth has no hole or cavity, so the lips stay joined in the map.")
    extent = np.array([shape[1] - 1, 1 - shape[0]])
    pins = (_pins(region, places) - 0.5) * extent
    if method == "harmonic":
        layout, mirror = harmonic_layout(region, shape), region.mirror
    elif method == "paper":
        layout, mirror = paper_layout(region, shape, pins, progress), region.mirror
    else:
        layout, mirror = optimized_layout(region, shape, pins, progress)
    if (missed := np.flatnonzero((abs(layout - pins) > 1e-3).any(axis=1))).size:
        raise InputError(
            f"Landmark vertex {region.vertex_ids[missed[0]]} cannot reach its place without "
            "folding the map. Keep the landmarks in the order that they have on the face."
        )
    uv = (layout / extent + 0.5).clip(0, 1).astype(np.float32)

    folded = region.faces[igl.doublearea(uv.astype(np.float64), region.faces) >= 0]
    if method == "optimized" and len(folded):
        raise InputError(
            f"{len(folded):,} triangles cannot be laid flat without flipping, the first at "
            f"{describe_vertex(mesh.vertices, region.vertex_ids[folded[0, 0]])}. Mend the "
            "mesh there, or leave that part out with --crop."
        )
    if note and (mirror >= 0).mean() < 0.8:
        gaps = (mirror_gaps(region.points, region.faces, mirror) @ layout.ravel()).reshape(-1, 2)
        note(
            "The connectivity does not mirror, so few vertices have a partner. The map mirrors the "
            f"surface to {np.hypot(*gaps.T).sum() / max(len(gaps), 1):.2g} pixel on average."
        )
    vertex_ids, faces, source, mirror = region.with_copies(mesh.faces, mirror)
    return GeometricMap.from_uv(uv[source], faces, shape, vertex_ids=vertex_ids, mirror=mirror)


def _pins(region: FaceRegion, places: dict[int, np.ndarray]) -> np.ndarray:
    """(N, 2): the uv of the landmarks and their partners, and NaN for the other vertices."""
    pins = np.full((len(region.points), 2), np.nan)
    outline = np.concatenate([region.border, *region.rims.values()])
    for landmark, uv in places.items():
        matches = np.flatnonzero(region.vertex_ids == region.representative[landmark])
        if not len(matches) or matches[0] in outline:
            raise InputError(
                f"Landmark vertex {landmark} is outside the mapped face, or on its border or a "
                "rim, which are placed for you. Choose a vertex within the face."
            )
        vertex, partner = int(matches[0]), int(region.mirror[matches[0]])
        for pinned, place in ((vertex, uv), (partner, np.array([1 - uv[0], uv[1]]))):
            if pinned < 0:
                continue
            if (abs(pins[pinned] - place) > 1e-6).any():
                raise InputError(
                    f"Landmark vertex {landmark} breaks the symmetry. A vertex on the central axis "
                    "needs u = 0.5; of a mirrored pair, give only one."
                )
            pins[pinned] = place
    return pins
