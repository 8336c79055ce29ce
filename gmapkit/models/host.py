"""Finding a template within a larger mesh by a known list of vertices."""

from typing import NamedTuple

import numpy as np

from gmapkit.mesh.matching import same_topology
from gmapkit.mesh.mesh import Mesh

MIN_SHARED_EDGES = 0.99


class Host(NamedTuple):
    """A larger mesh, such as a whole head: its vertex count, and where the template is in it."""

    vertex_count: int
    vertex_ids: np.ndarray
    """(V,) where the template's vertices are in it."""

    def match(self, mesh: Mesh, template: Mesh) -> np.ndarray | None:
        """The template vertex that each vertex of `mesh` is, or -1. None for another topology."""
        if not (
            len(mesh.vertices) == self.vertex_count
            and same_topology(Mesh(mesh.vertices[self.vertex_ids]), template)
            and holds_surface(mesh, self.vertex_ids, template.faces)
        ):
            return None
        ids = np.full(self.vertex_count, -1)
        ids[self.vertex_ids] = np.arange(len(self.vertex_ids))
        return ids


def holds_surface(mesh: Mesh, vertex_ids: np.ndarray, faces: np.ndarray) -> bool:
    """Whether `faces`, which index `vertex_ids`, are part of `mesh`, up to quad diagonals."""
    from gmapkit.mesh.topology import adjacency, half_edges

    if vertex_ids.max() >= len(mesh.vertices):
        return False
    if len(mesh.faces) == 0:
        return True
    neighbours = adjacency(mesh.faces, len(mesh.vertices)).astype(bool)
    starts, ends = half_edges(vertex_ids[faces]).T
    near = (neighbours + neighbours @ neighbours)[starts, ends]
    return bool(near.mean() >= MIN_SHARED_EDGES)
