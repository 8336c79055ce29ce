"""A finished fit, and how an edit of the template goes back onto the scan."""

from collections.abc import Iterable
from functools import cached_property

import numpy as np
from scipy import sparse

from gmapkit.errors import InputError
from gmapkit.mesh.cholesky import Cholesky
from gmapkit.mesh.face.anatomy import ramp
from gmapkit.mesh.face.extension import Extension
from gmapkit.mesh.face.head import Head
from gmapkit.mesh.face.landmarks import FIRST_FIVE, named_vertices
from gmapkit.mesh.face.parts import PartNames
from gmapkit.mesh.face.prior import between_lips_or_lids, parting, untorn
from gmapkit.mesh.face.shape_fit import ShapeModel
from gmapkit.mesh.laplacian import laplacian
from gmapkit.mesh.neighbours import PointTree
from gmapkit.mesh.normals import dot, vertex_normals
from gmapkit.mesh.registration.person import personal_model
from gmapkit.mesh.registration.report import Report, scan_gaps
from gmapkit.mesh.registration.stages import Fitted
from gmapkit.mesh.registration.template import Template
from gmapkit.mesh.scan import Samples, Scan
from gmapkit.mesh.surface import Surface, nearest_blend

SKIN_MM, CLOUD_FADE_MM = 2.0, 35.0
BENDING, STRETCHING = 0.05, 0.002  # beside a weight of 1 for each vertex of the scan


class Registration:
    """`vertices` (V, 3) are the template's, on the scan, in the scan's frame and units.

    `pose` takes the face frame, in the millimetres of a face of usual size, to the scan's frame.
    """

    def __init__(self, template: Template, scan: Scan, fitted: Fitted, report: Report) -> None:
        self._template, self._model = template, template.model
        self._scan, self._fitted = scan, fitted
        self._upright = fitted.fit.pose.inverse().apply(fitted.vertices)
        self.pose = fitted.fit.pose.then(fitted.pose)
        self.vertices = self.pose.apply(template.completed(self._upright))
        self.report = report

    @property
    def distances(self) -> np.ndarray:
        """(V,): how far each vertex is from the scan, in its units; NaN where it is inferred."""
        gaps = scan_gaps(self._model, self._fitted) * self._fitted.pose.scale
        return np.append(gaps, np.nan)[self._template.slots]

    @property
    def landmarks(self) -> dict[str, np.ndarray]:
        """Where the fit puts each named point, such as "nose_tip", in the scan's frame."""
        points = self.pose.apply(self._template.sample @ self._upright)
        return {name: points[vertex] for name, vertex in named_vertices().items()}

    @property
    def skin(self) -> Samples:
        """The points of the scan, in its frame, to which the template was fitted."""
        return self._fitted.skin.moved(self._fitted.pose)

    @property
    def covered(self) -> np.ndarray:
        """(scan vertices,) bool: the outer skin on which the template lies."""
        return self._binding[1][self._scan.welded]

    def carry(self, displacement: np.ndarray) -> np.ndarray:
        """From (..., V, 3) offsets of `vertices` to (..., scan vertices, 3) offsets of the scan.

        Beyond the covered skin they fade out along the surface, and take eyeballs, teeth and the
        mouth cavity with them. Vertices in one place move together.
        """
        displacement = np.asarray(displacement, np.float64)
        if displacement.shape[-2:] != self.vertices.shape:
            raise InputError(
                f"Expected offsets of shape (..., {len(self.vertices)}, 3): {displacement.shape}."
            )
        offsets = self.pose.inverse().apply_to_vectors(displacement)
        moved = self.on_covered(offsets.reshape(-1, *self.vertices.shape))
        if len(self._scan.faces):
            moved = self._extension.apply(moved)
        return self.pose.apply_to_vectors(moved).reshape(*displacement.shape[:-2], -1, 3)

    def on_covered(self, offsets: np.ndarray) -> np.ndarray:
        """From (K, V, 3) offsets to (K, scan vertices, 3), which are zero where not `covered`."""
        return np.stack([self._from_skin @ one for one in self._template.on_skin(offsets)])

    def from_covered(self, offsets: Iterable[np.ndarray]) -> np.ndarray:
        """The smoothest (K, V, 3) offsets that give these (K, scan vertices, 3) on `covered`."""
        stiffness, areas = laplacian(self._upright, self._model.faces)
        bending = stiffness @ sparse.diags_array(1 / areas) @ stiffness
        smoothness = BENDING * bending + STRETCHING * stiffness + sparse.diags_array(1e-6 * areas)
        solver = Cholesky(self._from_skin.T @ self._from_skin + smoothness)
        skin = np.stack([solver.solve(self._from_skin.T @ one) for one in offsets])
        return skin[:, self._template.slots]

    def model_for(self, template: Template) -> ShapeModel:
        """The model with which to fit this person's other scans."""
        if not np.array_equal(template.model.mean, self._model.mean):
            raise InputError("`same_person` was fitted with another template. Use one for both.")
        return personal_model(self._model, self._fitted.fit, self._upright)

    def head(self, names: PartNames | None = None, contact: bool = True) -> Head:
        """The scan, which must have faces, in the face frame that `pose` starts from."""
        points = self._points[self._scan.welded]
        outlines = self._template.outlines(self._upright)
        return Head(Extension(points, self._scan.own_faces, self.covered, names, outlines), contact)

    @cached_property
    def _from_skin(self) -> sparse.csr_array:
        return self._binding[0][self._scan.welded]

    @cached_property
    def _points(self) -> np.ndarray:
        return self.pose.inverse().apply(np.nan_to_num(self._scan.vertices, posinf=0, neginf=0))

    @cached_property
    def _extension(self) -> Extension:
        return self.head(contact=False).extension

    @cached_property
    def _binding(self) -> tuple[sparse.csr_array, np.ndarray]:
        """The matrix from the model's vertices to the scan's, and which rows are reliable."""
        model, scan, points, fit = self._model, self._scan, self._points, self._upright
        tree = PointTree(fit)
        reach = 15 if len(scan.faces) else CLOUD_FADE_MM
        near = np.isfinite(tree.nearest(points, reach=reach)[0])
        rows = sparse.eye_array(len(points), format="csc")[:, near]
        blend = sparse.csr_array(rows @ nearest_blend(Surface(fit, model.faces), points[near]))
        distance = np.where(near, np.linalg.norm(blend @ fit - points, axis=1), np.inf)
        sure = (distance < SKIN_MM) & (blend @ model.at_rim < 0.9)
        if not len(scan.faces):  # a cloud has no surface to fade along
            return sparse.diags_array(ramp(distance, CLOUD_FADE_MM, SKIN_MM)) @ blend, sure

        sure &= np.isin(scan.vertex_pieces, self._fitted.skin.pieces)
        if scan.is_wound:
            facing = dot(
                vertex_normals(points, scan.faces), blend @ vertex_normals(fit, model.faces)
            )
            sure &= facing * (-1 if self._fitted.inside_out else 1) > 0
        ambiguous = sure & (blend @ between_lips_or_lids(model, tree, fit, 4) > 0)
        sure[ambiguous] = ~between_lips_or_lids(model, tree, points[ambiguous])
        if sure.sum() > 100 and scan.is_wound:
            sure = untorn(sure, blend @ parting(model), points, scan.edges)
        return sparse.diags_array(sure.astype(float)) @ blend, sure


class PoorFit(InputError):
    """A fit that failed its checks. `registration` holds it, for a look at what went wrong."""

    def __init__(self, registration: Registration) -> None:
        self.registration = registration
        remedy = (
            "Check the landmarks: left is the face's own left, and template vertices count from 0. "
            f"A very stylized face needs more of: {', '.join(named_vertices())}."
            if registration.report.landmark_mm
            else "Check that the scan shows a face. If it is stylized, give --landmarks a CSV file "
            f"with the columns name,x,y,z and these five rows: {', '.join(FIRST_FIVE)}."
        )
        super().__init__(f"The fit is poor: {'; '.join(registration.report.problems)}. {remedy}")
