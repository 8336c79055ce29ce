"""Puts a mapped mesh into the face frame, which `gmapkit.mesh.face.anatomy` defines."""

import numpy as np

from gmapkit.errors import InputError
from gmapkit.maps.geometric_map import GeometricMap
from gmapkit.mesh.alignment import Similarity
from gmapkit.mesh.face.anatomy import nose_tip
from gmapkit.mesh.face.symmetric import symmetric_face
from gmapkit.mesh.face.units import millimetres_per_unit
from gmapkit.mesh.normals import triangle_normals, unit_vectors
from gmapkit.mesh.repair import wind_outwards
from gmapkit.mesh.surface import Surface
from gmapkit.mesh.symmetry import MirrorPlane, mirror_planes


def face_frame(vertices: np.ndarray, gmap: GeometricMap) -> Similarity:
    """The rigid motion that puts a mesh of the map's topology, (V, 3), into the face frame.

    Units do not change. Where no face is found, the map's layout says which way is up.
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
    rotation = np.column_stack([np.cross(up, forward), up, forward])
    # A stylized face may have been told which way is up. Then the layout knows better.
    if (face := symmetric_face(surface, plane)).is_sure:
        rotation = face.pose.rotation

    centre, scale = (middle + plane.reflect(middle)) / 2, millimetres_per_unit(points)
    tip = nose_tip((points - centre) @ rotation * scale) / scale
    return Similarity(rotation.T, -centre @ rotation - tip)
