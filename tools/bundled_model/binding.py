"""Moving displacements between the template and a source mesh of another topology."""

import numpy as np
from scipy import sparse

import gmapkit
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.laplacian import factorize, laplacian
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.normals import vertex_normals
from gmapkit.mesh.surface import Surface, nearest_blend

MAX_GAP_MM = 1.5
MIN_NORMAL_COSINE = 0.3
SMOOTHING_MM = 0.7


class Binding:
    """The template, registered to a source mesh in millimetres.

    `parting` is an offset of the source that opens its mouth meanwhile, so that neither lip is
    tied to the other. `skin` lists the triangles to read from. Results on the template are in the
    pose of `frame`, (V, 3), or else in the source's own.
    """

    def __init__(
        self,
        source: Mesh,
        template: Mesh,
        parting: np.ndarray | None = None,
        skin: np.ndarray | slice = slice(None),
        frame: np.ndarray | None = None,
    ) -> None:
        parting = np.zeros_like(source.vertices) if parting is None else parting
        parted, triangles = source.vertices + parting, source.faces[skin]
        self._registration = gmapkit.register(Mesh(parted, source.faces), template, units="mm")
        fitted = self._registration.vertices
        self._blend = nearest_blend(Surface(parted, triangles), fitted)
        self._stiffness, self._areas = laplacian(fitted, template.faces)
        gaps = np.linalg.norm(self._blend @ parted - fitted, axis=1)
        normals = self._blend @ vertex_normals(parted, triangles)
        facing = (normals * vertex_normals(fitted, template.faces)).sum(1)
        self._on_source = (gaps < MAX_GAP_MM) & (facing > MIN_NORMAL_COSINE)

        self.on_source = fitted - self._smoothed(parting, SMOOTHING_MM)
        """(V, 3): the template's vertices on the source at rest, in the source's frame."""
        self._pose = rigid_fit(self.on_source, self.on_source if frame is None else frame)
        self.shape = self._pose.apply(self.on_source)

    def to_template(
        self, offsets: np.ndarray, smoothing_mm: np.ndarray | float = SMOOTHING_MM
    ) -> np.ndarray:
        """(..., source vertices, 3) -> (..., V, 3), continued smoothly off the source."""
        return self._pose.apply_to_vectors(self._smoothed(offsets, smoothing_mm))

    def to_source(self, offsets: np.ndarray) -> np.ndarray:
        """(..., V, 3) -> (..., source vertices, 3), with eyeballs and teeth following."""
        return self._registration.carry(self._pose.inverse().apply_to_vectors(offsets))

    def _smoothed(self, offsets: np.ndarray, length_mm: np.ndarray | float) -> np.ndarray:
        held = self._areas * self._on_source / length_mm**2
        solver = factorize(self._stiffness + sparse.diags_array(held))
        columns = np.moveaxis(offsets, -2, 0)
        solved = solver.solve(held[:, None] * (self._blend @ columns.reshape(len(columns), -1)))
        return np.moveaxis(solved.reshape(-1, *columns.shape[1:]), 0, -2)
