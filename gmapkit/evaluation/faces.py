"""A dataset's meshes as a model sees them."""

from functools import lru_cache

import numpy as np

from gmapkit.data.dataset import Dataset
from gmapkit.errors import InputError
from gmapkit.models.model import Model
from gmapkit.models.translation.placement import place_registered

_REMEMBERED_BYTES = 512 << 20


class Faces:
    """The N vertices on the model's map, placed as translation places them, by dataset row."""

    def __init__(self, dataset: Dataset, model: Model) -> None:
        self.dataset, self._model = dataset, model
        self.labels, self.subjects = dataset.labels, dataset.subjects
        self.triangles = model.gmap.faces.cpu().numpy().astype(np.int64)
        self.template = self._placed(dataset.mean_mesh.vertices)
        self._face = lru_cache(_REMEMBERED_BYTES // self.template.nbytes)(
            lambda row: self._placed(dataset.vertices[row])
        )

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        """(B, N, 3) float32 in the face frame."""
        return np.array([self._face(row) for row in rows.tolist()])

    def _placed(self, vertices: np.ndarray) -> np.ndarray:
        mesh = self.dataset.mean_mesh.with_vertices(vertices)
        if placement := place_registered(self._model, mesh, "mm"):
            return placement.face.astype(np.float32)
        raise InputError(
            f"The meshes in {self.dataset.listing.root} ({len(vertices):,} vertices) do not have "
            f"the model's topology ({len(self._model.template.vertices):,} vertices). Pass the "
            "--model that was trained on such meshes, or run `gmapkit register` on them."
        )
