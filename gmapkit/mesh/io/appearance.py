"""What all formats' materials have in common: a colour and a colour texture for each triangle."""

import io
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from gmapkit.mesh.mesh import Mesh

PICTURE_FORMATS = ["PNG", "JPEG", "TGA", "BMP", "TIFF", "WEBP"]


class Material(NamedTuple):
    name: str = ""
    colour: tuple[float, ...] = (0.8, 0.8, 0.8, 1)
    """Linear, with alpha. It multiplies the picture."""
    picture: bytes | None = None
    """A PNG or JPEG file."""
    blends: bool = False


class Appearance(NamedTuple):
    materials: list[Material]
    slots: np.ndarray
    """(F,): each triangle's material."""
    layout: tuple[np.ndarray, np.ndarray] | None
    """Where the pictures are read, as `Mesh.layout` gives it."""

    def laid_on(self, mesh: Mesh) -> Mesh:
        return replace(mesh, uv=self.layout[0], uv_faces=self.layout[1]) if self.layout else mesh


def as_png_or_jpeg(data: bytes) -> bytes | None:
    """Those are the two that every format allows. None if `data` is no picture."""
    from PIL import Image

    try:
        picture = Image.open(io.BytesIO(data), formats=PICTURE_FORMATS)
        if picture.format in ("PNG", "JPEG", "MPO"):
            return data
        picture.convert("RGBA").save(converted := io.BytesIO(), "PNG")
    except (OSError, ValueError, Image.DecompressionBombError):
        return None
    return converted.getvalue()


def picture_suffix(picture: bytes) -> str:
    return ".png" if picture.startswith(b"\x89PNG") else ".jpg"
