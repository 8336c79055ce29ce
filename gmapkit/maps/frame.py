"""The face frame: the mirror plane is x = 0, +y is up and +z points out of the face."""

import numpy as np

from gmapkit.errors import InputError
from gmapkit.maps.geometric_map import GeometricMap
from gmapkit.mesh.alignment import Similarity
from gmapkit.mesh.face.pose import GOOD_FIT_MM, find_face
from gmapkit.mesh.normals import triangle_normals, unit_vectors
from gmapkit.mesh.repair import wind_outwards
from gmapkit.mesh.surface import Surface
from gmapkit.mesh.symmetry import MirrorPlane, mirror_planes


def face_frame(vertices: np.ndarray, gmap: GeometricMap) -> Similarity:
    """The rigid motion that puts a mesh of the map's topology, (V, 3), into the face frame.

    The origin is the middle of the mapped vertices, on the mirror plane. Units do not change.
    """
    points = np.asarray(vertices, np.float64)[gmap.vertex_ids.cpu().numpy()]
    uv, mirror = gmap.uv.cpu().numpy(), gmap.mirror.cpu().numpy()
    faces = gmap.faces.cpu().numpy()
    if not (triangle_normals(points, faces).any() and np.ptp(uv, axis=0).all()):
        raise InputError("The map's triangles have no area, on the mesh or in its layout.")
    surface = Surface(points, wind_outwards(points, faces))
    middle = points.mean(axis=0)
    along_u, along_v = np.linalg.lstsq(uv - uv.mean(axis=0), points - middle)[0]
    across, down = (along_u, along_v) if gmap.mirror_axis == -1 else (along_v, along_u)

    paired = (mirror >= 0) & (mirror != np.arange(len(mirror)))
    if paired.any():
        spans = points[paired] - points[mirror[paired]]
        normal = np.linalg.eigh(spans.T @ spans)[1][:, -1]
        plane = MirrorPlane(normal, points[mirror >= 0].mean(axis=0) @ normal)
    else:
        plane = mirror_planes(surface, unit_vectors(across))[0]

    up = unit_vectors(down @ plane.normal * plane.normal - down)
    forward = np.cross(plane.normal, up)
    forward *= 1 if surface.areas @ surface.normals @ forward >= 0 else -1
    axes = np.stack([np.cross(up, forward), up, forward])
    pose = find_face(surface, plane)
    if not pose.by_openings:
        # A stylized face may have been told which way is up. Then the layout knows better.
        by_layout = find_face(surface, plane, up, forward)
        pose = pose if pose.misfit < 0.7 * by_layout.misfit else by_layout
    if pose.misfit < GOOD_FIT_MM or pose.by_openings:
        axes = pose.axes
    return Similarity(axes, -axes @ (middle + plane.reflect(middle)) / 2)
