"""The tables that define a geometric map, and the checks on their contents."""

from dataclasses import dataclass
from typing import Literal

import numpy as np
import torch
from numpy.typing import ArrayLike
from torch import Tensor

from gmapkit.errors import InputError
from gmapkit.ops import coverage
from gmapkit.ops.checks import Size, check_finite, check_indices, check_tensor, image_size
from gmapkit.ops.geometry import to_pixels

Array = Tensor | ArrayLike
Sampling = Literal["covered", "all"]
MAX_VERTICES = 50_000_000
MAX_WEIGHT = 100


@dataclass(frozen=True)
class Tables:
    """Everything that a map file stores, on the CPU. K counts the vertices' copies at seams."""

    uv: Tensor  # (N, 2); at a seam, the vertex's first copy
    faces: Tensor  # (F, 3)
    vertex_ids: Tensor  # (N,)
    mirror: Tensor  # (N,)
    layout_uv: Tensor  # (T, 2)
    uv_faces: Tensor  # (F, 3) into layout_uv
    mask: Tensor  # (H, W)
    pixel_vertices: Tensor  # (H, W, 3)
    pixel_weights: Tensor  # (H, W, 3)
    sample_positions: Tensor  # (K, 2) as (column, row) in pixels
    sample_vertices: Tensor  # (K,)
    sampling: Sampling
    mirror_axis: int
    align_corners: bool

    def __post_init__(self) -> None:
        check_tensor("mask", self.mask, ("H", "W"), (torch.bool,))
        pixels = (*image_size(self.mask.shape), 3)
        count = len(check_real("uv", self.uv, ("N", 2)))
        faces = len(check_index("faces", self.faces, ("F", 3), count))
        corners = len(check_real("layout_uv", self.layout_uv, ("T", 2)))
        copies = len(check_real("sample_positions", self.sample_positions, ("K", 2)))
        check_index("uv_faces", self.uv_faces, (faces, 3), corners)
        check_index("vertex_ids", self.vertex_ids, (count,), MAX_VERTICES)
        check_index("mirror", self.mirror, (count,), count, lowest=-1)
        check_index("pixel_vertices", self.pixel_vertices, pixels, count)
        check_real("pixel_weights", self.pixel_weights, pixels)
        check_index("sample_vertices", self.sample_vertices, (copies,), count)

        paired = (self.mirror >= 0).nonzero()[:, 0]
        if not torch.equal(self.mirror[self.mirror[paired]], paired):
            raise InputError("mirror must pair vertices both ways: mirror[mirror[i]] == i.")
        if len(self.vertex_ids.unique()) != count:
            raise InputError("vertex_ids must not name a vertex twice.")
        if self.pixel_weights.abs().max() > MAX_WEIGHT:
            raise InputError(f"pixel_weights must lie between -{MAX_WEIGHT} and {MAX_WEIGHT}.")
        if not self.mask.any():
            raise InputError(
                "uv and faces cover no pixel. uv must lie in 0..1, and size must be large enough "
                "for a triangle to hold a pixel centre."
            )
        for name, allowed in (
            ("sampling", ("covered", "all")),
            ("mirror_axis", (-1, -2)),
            ("align_corners", (True, False)),
        ):
            if getattr(self, name) not in allowed:
                raise InputError(f"{name} must be one of {allowed}, not {getattr(self, name)!r}.")


def check_real(name: str, tensor: Tensor, shape: tuple[int | str, ...]) -> Tensor:
    check_tensor(name, tensor, shape, (torch.float32, torch.float64))
    check_finite(name, tensor)
    return tensor


def check_index(
    name: str, tensor: Tensor, shape: tuple[int | str, ...], count: int, lowest: int = 0
) -> Tensor:
    check_tensor(name, tensor, shape, (torch.int64,))
    check_indices(name, tensor, count, lowest)
    return tensor


def own_tensor(name: str, array: Array) -> Tensor:
    """A private CPU copy, with integers as int64 and 16-bit floats as float32."""
    if isinstance(array, Tensor):
        tensor = array.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
    else:
        try:
            tensor = torch.from_numpy(np.array(array, order="C"))
        except (TypeError, ValueError) as error:
            raise InputError(f"{name} must be an array of numbers ({error}).") from error
    if tensor.is_floating_point():
        return tensor if tensor.dtype == torch.float64 else tensor.float()
    return tensor if tensor.dtype == torch.bool or tensor.is_complex() else tensor.long()


def layout_tables(
    layout_uv: Tensor,
    faces: Tensor,
    size: Size,
    uv_faces: Tensor | None,
    vertex_count: int | None,
    align_corners: bool,
) -> dict[str, Tensor]:
    """The tables that follow from a layout. Without `uv_faces`, `faces` indexes `layout_uv`."""
    if layout_uv.dtype == torch.int64:  # such as the corners of the square, typed as 0 and 1
        layout_uv = layout_uv.float()
    check_real("uv", layout_uv, ("N", 2))
    if uv_faces is None:
        uv_faces = check_index("faces", faces, ("F", 3), len(layout_uv))
        uv = copies = layout_uv
        owners = torch.arange(len(uv))
    else:
        check_index("faces", faces, ("F", 3), vertex_count or MAX_VERTICES)
        check_index("uv_faces", uv_faces, (len(faces), 3), len(layout_uv))
        owners, copies = _distinct_copies(layout_uv, faces, uv_faces)
        vertices, first = np.unique(owners.numpy(), return_index=True)
        uv = layout_uv.new_zeros(vertex_count or vertices.max(initial=-1) + 1, 2)
        uv[vertices] = copies[first]

    height, width = image_size(size)
    triangles, weights = coverage(layout_uv, uv_faces, (height, width), align_corners=align_corners)
    return {
        "uv": uv,
        "faces": faces,
        "layout_uv": layout_uv,
        "uv_faces": uv_faces,
        "mask": triangles >= 0,
        "pixel_vertices": torch.cat([faces, faces.new_zeros(1, 3)])[triangles],
        "pixel_weights": weights,
        "sample_positions": to_pixels(copies.double(), height, width, align_corners),
        "sample_vertices": owners,
    }


def _distinct_copies(layout_uv: Tensor, faces: Tensor, uv_faces: Tensor) -> tuple[Tensor, Tensor]:
    """Each vertex with each of its distinct positions, in the order of their first use."""
    _, position = np.unique(torch.view_as_complex(layout_uv).numpy(), return_inverse=True)
    vertices, corners = faces.flatten(), uv_faces.flatten()
    pairs = vertices.numpy() * len(layout_uv) + position[corners.numpy()]
    first = np.sort(np.unique(pairs, return_index=True)[1])
    return vertices[first], layout_uv[corners[first]]
