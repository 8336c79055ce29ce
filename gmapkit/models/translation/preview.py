"""A picture of the first few inputs of a batch beside their results."""

from pathlib import Path

import numpy as np

from gmapkit.errors import InputError
from gmapkit.models.translation.placement import Placement
from gmapkit.models.translation.translator import Translator
from gmapkit.pictures.render import View, render
from gmapkit.pictures.sheet import contact_sheet, save_picture

MAX_INPUTS, MAX_TARGETS = 6, 27
COLUMNS, SIZE = 7, 320
MARGIN = 1.3  # around the face, to show how the edit meets the rest of a head


class Preview:
    def __init__(self, path: Path, job: Translator, names: list[str]) -> None:
        if path.suffix.lower() not in (".png", ".jpg", ".jpeg"):
            raise InputError(f"The preview {path} must be a .png or .jpg file.")
        self.path, self._job, self._names = path, job, names[:MAX_TARGETS]
        self._columns = min(1 + len(self._names), COLUMNS)
        self._pictures: list[np.ndarray | None] = []
        self._captions: list[str] = []
        self._inputs = 0

    def add(self, name: str, placement: Placement, offsets: np.ndarray) -> None:
        self._inputs += 1
        if self._inputs > MAX_INPUTS:
            return
        job, mesh, offsets = self._job, placement.mesh, offsets[:MAX_TARGETS]
        if len(mesh.faces):
            shapes = placement.to_face_frame.apply([mesh.vertices, *job.shapes(placement, offsets)])
            faces = mesh.faces
        else:  # points have no surface to shade, but the face that was found on them has
            shapes = np.array([placement.face, *(placement.face + job.masked(placement, offsets))])
            faces = job.model.gmap.faces.cpu().numpy()
        close = View.around(placement.face)
        view = View(close.rotation, close.centre, close.width * MARGIN)
        gap = -(1 + len(offsets)) % self._columns
        self._pictures += [render(points, faces, SIZE, view=view) for points in shapes]
        self._pictures += [None] * gap
        self._captions += [name, *self._names, *[""] * gap]

    def save(self) -> None:
        if self._pictures:
            sheet = contact_sheet(self._pictures, self._captions, columns=self._columns)
            save_picture(sheet, self.path)
