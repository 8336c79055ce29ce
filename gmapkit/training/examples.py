"""A dataset as recipes see it: the mapped vertices in the face frame, split by subject."""

from collections.abc import Iterator

import numpy as np
import torch
from torch import Tensor

from gmapkit.data.dataset import Dataset
from gmapkit.maps.frame import face_frame
from gmapkit.maps.geometric_map import GeometricMap
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.mesh import Mesh
from gmapkit.training.settings import Settings

MAX_VALIDATION_MESHES = 1024
SHARE_OF_GPU_MEMORY = 0.25


class Examples:
    """M labelled faces, addressed by row numbers in numpy arrays.

    Attributes:
        gmap, schema: the map (on the device) and the attributes.
        template: the mean mesh, all V vertices, in the face frame.
        labels: (M, L) float32 on the device, NaN where an attribute is unknown.
        people: (M,) ints, which say whose face each is.
        subjects: the same, except that in an unpaired run each mesh is its own subject.
        training, validation: sorted rows of different people. `validation` may be empty.
    """

    def __init__(
        self,
        dataset: Dataset,
        gmap: GeometricMap,
        settings: Settings,
        device: torch.device,
        template: Mesh | None = None,
    ) -> None:
        mean = dataset.mean_mesh.vertices
        # A resumed model keeps the frame in which it was started.
        frame = rigid_fit(mean, template.vertices) if template else face_frame(mean, gmap)
        self.template = dataset.mean_mesh.with_vertices(frame.apply(dataset.mean_mesh.vertices))
        shift = frame.apply(np.zeros((1, 3)))
        self._shift = torch.tensor(shift, dtype=torch.float32)
        self._rotation = torch.tensor(frame.apply(np.eye(3)) - shift, dtype=torch.float32)
        self._vertices = dataset.vertices
        self._vertex_ids = gmap.vertex_ids.cpu().long()
        self._whole = torch.equal(self._vertex_ids, torch.arange(dataset.vertices.shape[1]))

        self.device = device
        self.gmap = gmap.to(device)
        self.schema = dataset.schema
        self.labels = torch.tensor(dataset.labels, dtype=torch.float32, device=device)
        self.people = dataset.subjects
        self.subjects = np.arange(len(self.labels)) if settings.unpaired else dataset.subjects
        held_out = hold_out(
            dataset.subjects, dataset.labels, settings.validation_share, settings.seed
        )
        self.training, self.validation = np.flatnonzero(~held_out), np.flatnonzero(held_out)

        self._resident: Tensor | None = None
        if device.type == "cuda":
            free, _ = torch.cuda.mem_get_info(device)
            if 12 * len(self.labels) * len(self._vertex_ids) <= SHARE_OF_GPU_MEMORY * free:
                self._resident = self.gather(np.arange(len(self.labels)))

    def faces(self, rows: np.ndarray) -> Tensor:
        """Those rows' faces: (B, N, 3) float32 in millimetres, on the device."""
        if self._resident is not None:
            return self._resident[self.upload(rows)]
        faces = torch.from_numpy(self._vertices[np.asarray(rows)])
        if not self._whole:
            faces = faces.index_select(1, self._vertex_ids)
        placed = torch.addmm(self._shift, faces.flatten(0, 1), self._rotation)
        return self.upload(placed.view_as(faces))

    def chunks(self, rows: np.ndarray, size: int = 128) -> Iterator[tuple[np.ndarray, Tensor]]:
        """(rows, faces) a few at a time, so that memory does not grow with the dataset."""
        for start in range(0, len(rows), size):
            part = rows[start : start + size]
            yield part, self.faces(part)

    def upload(self, values: np.ndarray | Tensor) -> Tensor:
        """Host values on the device, without waiting for the work queued there."""
        tensor = torch.as_tensor(values)
        if self.device.type == "cpu":
            return tensor
        return tensor.contiguous().pin_memory().to(self.device, non_blocking=True)

    def gather(self, rows: np.ndarray) -> Tensor:
        """`faces` for many sorted rows, with no second copy of them in memory."""
        faces = torch.empty(len(rows), len(self._vertex_ids), 3, device=self.device)
        for part, values in self.chunks(rows):
            faces[np.searchsorted(rows, part[0]) :][: len(part)] = values
        return faces


def hold_out(subjects: np.ndarray, labels: np.ndarray, share: float, seed: int) -> np.ndarray:
    """Mark the meshes of a random `share` of the subjects, but never a value's last examples."""
    _, subjects = np.unique(subjects, return_inverse=True)
    meshes = np.bincount(subjects)
    # Columns of categorical values hold 1 where the mesh has that value.
    examples = np.zeros((len(meshes), labels.shape[1]))
    np.add.at(examples, subjects, labels == 1)
    remaining = examples.sum(0)
    wanted = min(int(np.ceil(share * len(meshes))), len(meshes) - 1)
    chosen: list[int] = []
    held_meshes = 0
    for subject in np.random.default_rng(seed).permutation(len(meshes)):
        if len(chosen) >= wanted or held_meshes >= MAX_VALIDATION_MESHES:
            break
        if np.all((remaining > examples[subject]) | (examples[subject] == 0)):
            chosen.append(subject)
            remaining -= examples[subject]
            held_meshes += meshes[subject]
    return np.isin(subjects, chosen)
