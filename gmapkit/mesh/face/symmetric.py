"""The pose of a symmetric face, which may be too stylized for the face model to match."""

import numpy as np
from scipy.spatial.transform import Rotation

from gmapkit.mesh import topology
from gmapkit.mesh.alignment import Similarity
from gmapkit.mesh.face.finder import MIN_OVERLAP, FoundFace, face_near, find_face
from gmapkit.mesh.face.openings import find_rims, poses_from_holes
from gmapkit.mesh.face.search import Hints
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.scan import Scan
from gmapkit.mesh.surface import Surface
from gmapkit.mesh.symmetry import MirrorPlane

MIN_AXIS_COSINE = 0.7  # between each given axis and that which the holes suggest


def symmetric_face(
    surface: Surface, plane: MirrorPlane, rotation: np.ndarray | None = None
) -> FoundFace:
    """Find the face of an outward-wound surface with x = 0 exactly on its mirror plane.

    `rotation` holds roughly the face frame's axes as columns, where they are known.
    """
    scan = Scan(Mesh(surface.vertices, surface.faces), "mesh", min_points=3)
    loops = topology.boundary_loops(surface.faces)

    def rims(pose: Similarity) -> set[str]:
        return set(find_rims(pose.inverse().apply(surface.vertices), loops))

    found = None
    for start in poses_from_holes(surface, loops, plane):
        if rotation is None or np.diag(start.rotation.T @ rotation).min() > MIN_AXIS_COSINE:
            found = face_near(scan, start)
            # On a stylized face, the holes are a better guide than the model's best fit.
            if not found.is_human or len(rims(found.pose)) < 3:
                found = found._replace(pose=start)
            break
    if not found or found.overlap < MIN_OVERLAP:
        searched = find_face(scan, Hints(plane=plane, rotation=rotation))
        found = found if found and not searched.is_human else searched
    has_eye_holes = found.overlap >= 0 and {"left eye", "right eye"} <= rims(found.pose)
    return found._replace(pose=_on_plane(found.pose, plane), has_eye_holes=has_eye_holes)


def _on_plane(pose: Similarity, plane: MirrorPlane) -> Similarity:
    across = pose.rotation[:, 0]
    turn = Rotation.align_vectors(np.copysign(1, plane.normal @ across) * plane.normal, across)[0]
    origin = (pose.translation + plane.reflect(pose.translation)) / 2
    return Similarity(turn.as_matrix() @ pose.rotation, origin, pose.scale)
