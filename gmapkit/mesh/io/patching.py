"""Writing a file again by replacing its positions and normals where they stand."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from gmapkit import _mesh_native
from gmapkit.mesh.io.text import decimals_for
from gmapkit.mesh.mesh import Document
from gmapkit.mesh.normals import normal_users, turned_normals

NORMAL_DECIMALS = 6


class Fields(NamedTuple):
    """(K, 3) numbers of a file, the first byte of each, and each axis's type (None for text)."""

    values: np.ndarray
    offsets: np.ndarray
    dtypes: tuple[np.dtype, ...] | None = None


def at_every_byte(buffer: bytes | bytearray, dtype: np.dtype) -> np.ndarray:
    """A view whose entry i is the number that starts at byte i."""
    return np.ndarray(max(len(buffer) - dtype.itemsize + 1, 0), dtype, buffer, strides=(1,))


@dataclass(eq=False, repr=False)
class PatchedFile:
    """Rewrites a file whose coordinates each have a place of their own in `data`.

    `position_vertices` (K,) says which vertex each stored position is, and `corner_normals`
    (F, 3) which stored normal each corner has, or -1. Without them, both go by vertex.
    """

    data: bytes
    positions: Fields
    normals: Fields | None = None
    position_vertices: np.ndarray | slice = field(default_factory=lambda: slice(None))
    corner_normals: np.ndarray | None = None

    def __post_init__(self) -> None:
        self._users = None  # of the normals, found on the first write unless the file names them
        if self.normals is not None and self.corner_normals is not None:
            self._users = np.arange(len(self.normals.values)), self.corner_normals

    @np.errstate(invalid="ignore", over="ignore")  # scanners write normals that are not finite
    def __call__(self, file: Document, vertices: np.ndarray) -> bytes:
        before, after = file.vertices[self.position_vertices], vertices[self.position_vertices]
        changes = [(self.positions._replace(values=before), after, decimals_for(vertices))]
        if self.normals is not None:
            normals = self.normals.values
            self._users = self._users or normal_users(normals, file.vertices, file.faces)
            turned = turned_normals(normals, *self._users, file.faces, file.vertices, vertices)
            changes.append((self.normals, turned, NORMAL_DECIMALS))
        if self.positions.dtypes is None:
            return self._with_text(changes)
        patched = bytearray(self.data)
        for fields, values, _ in changes:
            for axis, dtype in enumerate(fields.dtypes or ()):
                at_every_byte(patched, dtype)[fields.offsets[:, axis]] = values[:, axis]
        return bytes(patched)

    def _with_text(self, changes: list[tuple[Fields, np.ndarray, int]]) -> bytes:
        parts = []
        for fields, values, decimals in changes:
            moved = np.abs(values - fields.values) > 0.5 * 10.0**-decimals
            parts.append((fields.offsets[moved], values[moved], np.full(moved.sum(), decimals)))
        offsets, numbers, places = map(np.concatenate, zip(*parts, strict=True))
        order = np.argsort(offsets, kind="stable")
        return _mesh_native.replace_words(self.data, offsets[order], numbers[order], places[order])
