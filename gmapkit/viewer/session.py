"""One head that is edited again and again. It is placed and estimated only once."""

from typing import Any

import numpy as np
import torch

from gmapkit.mesh.alignment import Similarity
from gmapkit.mesh.face.anatomy import MIRROR, nose_tip
from gmapkit.mesh.mesh import Mesh
from gmapkit.models.contents import Contents
from gmapkit.models.translation.placement import Handling, place
from gmapkit.models.translation.translator import Attributes, Translator, estimated_labels

FULL_COLOUR_MM = 6.0


class Session:
    def __init__(
        self, model: Contents, mesh: Mesh, units: str | None, landmarks: Any, handling: Handling
    ) -> None:
        self.model, self.mesh = model, mesh
        self._placement = placement = place(model, mesh, units, landmarks, handling)
        self._sources = estimated_labels(model, [placement])
        self.seen = model.schema.decode(self._sources[0])
        self.notes = [note for note in (placement.warning, *placement.contact_notes()) if note]
        flip = np.diag(MIRROR if placement.is_mirrored else np.ones(3))
        self.upright = placement.to_face_frame.then(Similarity(flip, -nose_tip(placement.face)))
        """To millimetres from the nose tip, looking along +z."""

    def edit(self, to: Attributes) -> tuple[np.ndarray, np.ndarray]:
        """The mesh's (V, 3) vertices, and a picture: the face's map beside that of its movement."""
        job = Translator(self.model, [to])
        (offsets,) = job.offsets([self._placement], self._sources)
        (vertices,) = job.shapes(self._placement, offsets, self._sources)
        face = self._placement.face
        positions = (face + offsets[0] - face.min(axis=0)) / np.ptp(face, axis=0)
        colours = np.stack([positions, 0.5 + offsets[0] / (2 * FULL_COLOUR_MM)], dtype=np.float32)
        maps = self.model.gmap.rasterize(torch.from_numpy(colours).to(self.model.device))
        picture = torch.cat(tuple(maps), dim=2).clamp(0, 1).mul(255).byte().permute(1, 2, 0)
        return vertices, picture.cpu().numpy()
