"""How far a layout is from mirroring the surface at the vertices that have no partner."""

import numpy as np
from scipy import sparse

from gmapkit.maps.flattening.unknowns import FLIP
from gmapkit.mesh.face.anatomy import MIRROR
from gmapkit.mesh.normals import dot, unit_vectors, vertex_normals
from gmapkit.mesh.surface import Surface, nearest_blend

MIN_FACING, MAX_GAP_MM = 0.7, 3


def mirror_gaps(points: np.ndarray, faces: np.ndarray, mirror: np.ndarray) -> sparse.csr_array:
    """(2K, 2N): from a flattened layout to the x and y of K gaps, all 0 in a symmetric map.

    A gap runs from an unpaired vertex's mirror image in the layout to where its mirror image on
    the surface lies. Vertices whose mirror image is ambiguous have none.
    """
    lone = np.flatnonzero(mirror < 0)
    if not len(lone):
        return sparse.csr_array((0, 2 * len(points)))
    blend = nearest_blend(Surface(points, faces), points[lone] * MIRROR)
    normals = vertex_normals(points, faces)
    # Across closed lips or a thin lid, the nearest point is on the wrong sheet.
    sure = dot(normals[lone] * MIRROR, unit_vectors(blend @ normals)) > MIN_FACING
    sure &= np.linalg.norm(blend @ points - points[lone] * MIRROR, axis=1) < MAX_GAP_MM
    own, across = sparse.eye_array(len(points), format="csr")[lone[sure]], blend[sure]
    return sparse.csr_array(
        sparse.kron(across, sparse.eye_array(2)) - sparse.kron(own, sparse.diags_array(FLIP))
    )
