"""From any face or head mesh to one clean sheet of skin, with its pose, mirror pairs and rims."""

from dataclasses import dataclass

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh import repair, topology
from gmapkit.mesh.alignment import Similarity
from gmapkit.mesh.face import anatomy, openings
from gmapkit.mesh.face.finder import MIN_OVERLAP, FoundFace
from gmapkit.mesh.face.symmetric import symmetric_face
from gmapkit.mesh.normals import triangle_normals
from gmapkit.mesh.surface import Surface
from gmapkit.mesh.symmetry import MirrorPlane, mirror_planes
from gmapkit.mesh.symmetry_pairs import mirror_pairs

# Real faces measure up to 0.016, even with the mouth drawn to one side.
MAX_ASYMMETRY = 0.035
MIN_SKULL_MM2 = 3000  # of skin that faces backwards, on a whole head
MAX_PIECES_TRIED, MIN_PIECE_SHARE = 4, 0.05
MIN_TRIANGLES = 24


@dataclass(frozen=True, eq=False)
class FaceRegion:
    """A disk with holes, whose triangles run anticlockwise when seen from the front."""

    vertex_ids: np.ndarray
    """(N,): its vertices within the whole mesh. Everything below indexes these N."""
    points: np.ndarray
    """(N, 3): their positions in the face frame."""
    faces: np.ndarray
    mirror: np.ndarray
    border: np.ndarray
    rims: dict[str, np.ndarray]
    other_holes: list[np.ndarray]
    pose: Similarity
    """From the face frame to the mesh."""
    representative: np.ndarray
    """(V,): for each vertex of the whole mesh, the one that stands for its copies at a seam."""
    notes: list[str]
    """What was repaired or left out."""

    def with_copies(self, mesh_faces: np.ndarray, mirror: np.ndarray) -> tuple[np.ndarray, ...]:
        """The region in the mesh's own vertices, split again where they were joined at seams.

        Returns those vertices, the faces among them, the region's vertex that each one copies, and
        `mirror` among them.
        """
        if (self.representative == np.arange(len(self.representative))).all():
            return self.vertex_ids, self.faces, np.arange(len(mirror)), mirror
        joined, wanted = self.representative[mesh_faces], self.vertex_ids[self.faces]
        both = np.sort(np.concatenate([joined, wanted]), axis=1)
        _, first, same = np.unique(both, axis=0, return_index=True, return_inverse=True)
        origin = first[same[len(joined) :]]
        corner = (wanted[:, :, None] == joined[origin][:, None]).argmax(axis=2)
        vertex_ids, faces = topology.compact(mesh_faces[origin[:, None], corner])
        source = np.searchsorted(self.vertex_ids, self.representative[vertex_ids])
        # A vertex's n-th copy pairs with its partner's n-th copy.
        order, copies = np.argsort(source, kind="stable"), np.bincount(source)
        starts, partner = np.cumsum(copies) - copies, mirror[source]
        rank = np.argsort(order) - starts[source]
        exists = (partner >= 0) & (rank < copies[partner])
        return (
            vertex_ids,
            faces,
            source,
            np.where(exists, order[(starts[partner] + rank) * exists], -1),
        )


def find_skin(
    vertices: np.ndarray, faces: np.ndarray, rotation: np.ndarray | None = None
) -> tuple[np.ndarray, FoundFace]:
    """The piece of a mesh that looks most like a face, wound outwards, and the face on it."""
    piece = repair.smooth_pieces(vertices, faces)
    area = np.bincount(piece, topology.triangle_areas(vertices, faces))
    area[np.bincount(piece) < MIN_TRIANGLES] = 0
    if not area.max() > 0:
        raise InputError(
            f"The mesh has no surface of {MIN_TRIANGLES} or more joined triangles with an area. "
            "If its triangles lie apart, merge their vertices by distance."
        )
    tried = []
    for label in np.argsort(-area)[:MAX_PIECES_TRIED]:
        if area[label] < MIN_PIECE_SHARE * area.max():
            break
        skin = repair.wind_outwards(vertices, faces[piece == label])
        surface = Surface(vertices, skin)
        planes = mirror_planes(surface, None if rotation is None else rotation[:, 0])
        for plane in planes:
            if plane.asymmetry <= 1.5 * planes[0].asymmetry + 0.01:
                face = symmetric_face(surface, plane, rotation)
                if face.is_sure:
                    return skin, face
                tried.append((skin, face))
    return max(tried, key=lambda each: each[1].rank)


def find_face_region(
    vertices: np.ndarray,
    faces: np.ndarray,
    crop: np.ndarray | str = "auto",
    rotation: np.ndarray | None = None,
) -> FaceRegion:
    """Repair a mesh, find its face and cut that out, or say why that cannot be done.

    `crop` is "auto" (cut the face out of a whole head, and leave out cavities), "none" (all the
    skin), or the vertices to keep. `rotation` holds roughly the face frame's axes as columns.
    """
    notes: list[str] = []
    repair.require_surface(vertices, faces)
    representative = repair.seam_representatives(vertices, faces)
    if copies := np.count_nonzero(representative != np.arange(len(vertices))):
        notes.append(f"Joined {copies:,} vertices that were split along seams.")
    clean = representative[faces][repair.distinct_triangles(representative[faces])]
    if len(clean) < len(faces):
        notes.append(f"Left out {len(faces) - len(clean):,} duplicate or collapsed triangles.")
    if not len(clean):
        raise InputError("Every triangle of the mesh repeats a vertex.")

    used = np.bincount(clean.ravel(), minlength=len(vertices)) > 0
    vertices = np.where(used[:, None], vertices, vertices[clean[0, 0]])  # others may be NaN
    skin, face = find_skin(vertices, clean, rotation)
    if len(skin) < len(clean):
        notes.append(
            f"Left out {len(clean) - len(skin):,} triangles that are not part of the skin."
        )
    points = face.pose.inverse().apply(vertices)
    if isinstance(crop, np.ndarray):
        skin = skin[np.isin(skin, representative[crop]).all(axis=1)]
        if len(skin) < MIN_TRIANGLES:
            raise InputError("The crop holds too few triangles. List all three corners of each.")
    automatic = isinstance(crop, str) and crop == "auto"
    found = rotation is not None or face.is_sure or face.overlap > MIN_OVERLAP
    whole_head = automatic and found and _is_whole_head(points, skin)
    distance = anatomy.distance_from_face(points) if whole_head else np.zeros(len(points))
    skin = skin[(distance[skin] < 1.3).all(axis=1)]
    if len(skin) >= MIN_TRIANGLES:
        _require_symmetry(points, skin, face.pose)
    if len(skin) < MIN_TRIANGLES or not found:
        raise InputError(
            "No face was found. If this is a stylized one, say which way it stands with --up and "
            "--forward."
        )
    if rotation is None and not face.is_sure:
        notes.append("The face is unusual. If it is not upright, give --up and --forward.")
    mirror = _pairs_within(points, skin)

    if automatic:
        skin = _cropped(points, skin, clean, mirror, distance, notes)
    sheet = repair.manifold_sheet(vertices, skin, notes)
    repair.require_no_handles(vertices, sheet)

    ids, sheet = topology.compact(sheet)
    loops = topology.boundary_loops(sheet)
    rims = openings.find_rims(points[ids], loops)
    rest = [loop for index, loop in enumerate(loops) if index not in rims.values()]
    rest.sort(key=lambda loop: topology.loop_steps(points[ids], loop).sum())
    if not rest or len(rest[-1]) < 4:
        raise InputError("The surface is closed, so it cannot lie flat. Use --crop to open it.")
    position = np.full(len(vertices) + 1, -1)
    position[ids] = np.arange(len(ids))
    return FaceRegion(
        vertex_ids=ids,
        points=points[ids],
        faces=sheet,
        mirror=position[mirror[ids]],
        border=rest[-1],
        rims={name: loops[index] for name, index in sorted(rims.items())},
        other_holes=rest[:-1],
        pose=face.pose,
        representative=representative,
        notes=notes,
    )


def _is_whole_head(points: np.ndarray, faces: np.ndarray) -> bool:
    """Whether the skin goes on round the back of the skull. A mask with ears and neck does not."""
    behind = faces[anatomy.BACK_OF_HEAD.holds(points[faces].mean(axis=1))]
    return -triangle_normals(points, behind)[:, 2].clip(max=0).sum() / 2 > MIN_SKULL_MM2


def _require_symmetry(points: np.ndarray, skin: np.ndarray, pose: Similarity) -> None:
    surface = Surface(points, skin)
    samples = surface.samples(1000)[0]
    mirrored = samples * anatomy.MIRROR
    gap = np.linalg.norm(surface.nearest(mirrored)[0] - mirrored, axis=1) / surface.radius
    if gap.mean() > MAX_ASYMMETRY:
        x, y, z = pose.apply(samples)[gap.argmax()]
        raise InputError(
            f"The mesh has no mirror symmetry: its best mirror image lies {gap.mean():.1%} of "
            f"its radius away (the limit is {MAX_ASYMMETRY:.1%}), and furthest near "
            f"({x:.4g}, {y:.4g}, {z:.4g}). Use a whole, neutral face or the mean of a dataset, "
            "or pick a symmetric part with --crop."
        )


def _pairs_within(points: np.ndarray, faces: np.ndarray) -> np.ndarray:
    """(V,): mirror pairs among the vertices that `faces` use, -1 for the rest."""
    used, renumbered = topology.compact(faces)
    partner = mirror_pairs(points[used], renumbered, MirrorPlane(np.array([1.0, 0, 0]), 0))
    mirror = np.full(len(points), -1)
    mirror[used] = np.append(used, -1)[partner]
    return mirror


def _cropped(
    points: np.ndarray,
    skin: np.ndarray,
    all_faces: np.ndarray,
    mirror: np.ndarray,
    distance: np.ndarray,
    notes: list[str],
) -> np.ndarray:
    """The skin within `distance` 1, less any cavities, cut alike on both sides."""
    twin = np.where(mirror >= 0, mirror, np.arange(len(mirror)))
    outside = distance + distance[twin] >= 2
    if outside.any():
        notes.append("Cut the face out of a whole head.")
    cavities = openings.find_cavities(points, skin, all_faces)
    if cavities.any():
        notes.append("Left out the cavities behind the lips or lids.")
    outside |= cavities | cavities[twin]
    if not outside.any():
        return skin
    skin = skin[~outside[skin].any(axis=1)]
    if len(skin) < MIN_TRIANGLES:
        raise InputError("Too little of the mesh is left after cropping. Try --crop none.")
    skin = skin[repair.largest_sheet(points, skin)]
    return skin[repair.trim_dangling_triangles(skin)]
