"""From any face or head mesh to one clean sheet of skin, with its pose, mirror pairs and rims."""

from dataclasses import dataclass

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh import repair, topology
from gmapkit.mesh.face import openings
from gmapkit.mesh.face.pose import GOOD_FIT_MM, FacePose, find_face
from gmapkit.mesh.surface import Surface
from gmapkit.mesh.symmetry import MirrorPlane, mirror_planes
from gmapkit.mesh.symmetry_pairs import mirror_pairs

# Real faces measure up to 0.016, even with the mouth drawn to one side.
MAX_ASYMMETRY = 0.035
MAX_FIT_MM = 5.5
MIN_TRIANGLES = 24


@dataclass(frozen=True, eq=False)
class FaceRegion:
    """A disk with holes, whose faces run anticlockwise when seen from the front."""

    vertex_ids: np.ndarray
    """(N,): its vertices within the whole mesh. Everything below indexes these N."""
    points: np.ndarray
    """(N, 3): their positions in the pose's frame, so the mirror plane is x = 0."""
    faces: np.ndarray
    mirror: np.ndarray
    border: np.ndarray
    rims: dict[str, np.ndarray]
    other_holes: list[np.ndarray]
    pose: FacePose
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
    vertices: np.ndarray,
    faces: np.ndarray,
    up: np.ndarray | None = None,
    forward: np.ndarray | None = None,
) -> tuple[np.ndarray, FacePose]:
    """The piece of a mesh that looks most like a face, wound outwards, and the face's pose.

    `up` and `forward` are rough directions, to be given together. The caller judges the pose's
    `misfit`.
    """
    across = None if up is None or forward is None else np.cross(up, forward)
    piece = repair.smooth_pieces(vertices, faces)
    area = np.bincount(piece, topology.triangle_areas(vertices, faces))
    area[np.bincount(piece) < MIN_TRIANGLES] = 0
    if not area.max() > 0:
        raise InputError(
            f"The mesh has no surface of {MIN_TRIANGLES} or more joined triangles with an area. "
            "If its triangles lie apart, merge their vertices by distance."
        )
    found: list[tuple[np.ndarray, FacePose]] = []
    for label in np.argsort(-area)[:4]:
        if area[label] < 0.05 * area.max():
            break
        skin = repair.wind_outwards(vertices, faces[piece == label])
        surface = Surface(vertices, skin)
        planes = mirror_planes(surface, None if across is None else across / np.linalg.norm(across))
        for plane in planes:
            if plane.asymmetry <= 1.5 * planes[0].asymmetry + 0.01:
                found.append((skin, find_face(surface, plane, up, forward)))
                if found[-1][1].misfit < (GOOD_FIT_MM if found[-1][1].by_openings else 2):
                    return found[-1]
        if min(pose.misfit for _, pose in found) < GOOD_FIT_MM:
            break
    return min(found, key=lambda each: each[1].misfit * (0.5 if each[1].by_openings else 1))


def find_face_region(
    vertices: np.ndarray,
    faces: np.ndarray,
    crop: np.ndarray | str = "auto",
    up: np.ndarray | None = None,
    forward: np.ndarray | None = None,
) -> FaceRegion:
    """Repair a mesh, find its face and cut that out, or say why that cannot be done.

    `crop` is "auto" (cut the face out of a whole head, and leave out cavities), "none" (all the
    skin), or the vertices to keep.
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

    skin, pose = find_skin(vertices, clean, up, forward)
    if len(skin) < len(clean):
        notes.append(
            f"Left out {len(clean) - len(skin):,} triangles that are not part of the skin."
        )
    with np.errstate(invalid="ignore"):  # unused vertices may be anything
        points = np.nan_to_num(pose.apply(vertices), posinf=0, neginf=0)
    if isinstance(crop, np.ndarray):
        skin = skin[np.isin(skin, representative[crop]).all(axis=1)]
        if len(skin) < MIN_TRIANGLES:
            raise InputError("The crop holds too few triangles. List all three corners of each.")
    automatic = isinstance(crop, str) and crop == "auto"
    found = up is not None or pose.by_openings or pose.misfit < MAX_FIT_MM
    whole_head = automatic and found and openings.is_whole_head(points, skin)
    distance = openings.distance_from_face(points) if whole_head else np.zeros(len(points))
    skin = skin[(distance[skin] < 1.3).all(axis=1)]
    if len(skin) >= MIN_TRIANGLES:
        _require_symmetry(points, skin, pose)
    if len(skin) < MIN_TRIANGLES or not found:
        raise InputError(
            f"No face was found: a typical one fits no closer than {pose.misfit:.1f} mm. If this "
            "is a stylized face, say which way it stands with --up and --forward."
        )
    if pose.misfit > GOOD_FIT_MM and up is None and not pose.by_openings:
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
        pose=pose,
        representative=representative,
        notes=notes,
    )


def _require_symmetry(points: np.ndarray, skin: np.ndarray, pose: FacePose) -> None:
    surface = Surface(points, skin)
    samples = surface.samples(1000)[0]
    mirrored = samples * (-1, 1, 1)
    gap = np.linalg.norm(surface.nearest(mirrored)[0] - mirrored, axis=1) / surface.radius
    if gap.mean() > MAX_ASYMMETRY:
        x, y, z = samples[gap.argmax()] / pose.scale @ pose.axes + pose.nose_tip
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
    closed = set(openings.OPENINGS) - set(openings.find_rims(points, topology.boundary_loops(skin)))
    if closed:
        cavities = openings.find_cavities(points, skin, all_faces, closed)
        if cavities.any():
            notes.append("Left out the cavities behind the lips or lids.")
        outside |= cavities | cavities[twin]
    if not outside.any():
        return skin
    skin = skin[~outside[skin].any(axis=1)]
    if len(skin) < MIN_TRIANGLES:
        raise InputError("Too little of the mesh is left after cropping. Try --crop none.")
    skin = skin[repair.largest_sheet(points, skin)]
    return skin[openings.trim_dangling_triangles(skin)]
