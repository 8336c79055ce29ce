"""Sampling a map's vertices from mip levels, so that a fine image does not alias on them."""

import torch
from torch import Tensor

from gmapkit.maps.tables import Tables
from gmapkit.ops.checks import check_level
from gmapkit.ops.functional import sample
from gmapkit.ops.geometry import edge_values, to_pixels
from gmapkit.ops.memory import accumulator

# A vertex that sees far less of the mask than this keeps its unfiltered value.
MIN_COVERAGE = 1e-6


def vertex_levels(tables: Tables, size: tuple[int, int]) -> Tensor:
    corners = to_pixels(tables.layout_uv.double(), *size, tables.align_corners)[tables.uv_faces]
    thirds = edge_values(corners, corners[:, 0])[:, 0].abs().repeat_interleave(3) / 6
    areas = thirds.new_zeros(len(tables.uv)).index_add(0, tables.faces.flatten(), thirds)
    return (areas.clamp(min=1).log2() / 2).float()


def filtered(
    tables: Tables, image: Tensor, mask: Tensor, level: Tensor | float, sharp: Tensor
) -> Tensor:
    """(B, N, C): the mean of the covered pixels around each vertex's copies, at its level.

    `sharp` is what the map samples with no level.
    """
    check_level(level, len(tables.uv), image.device)
    dtype, owners = accumulator(image.dtype), tables.sample_vertices.to(image.device)
    size = torch.tensor(mask.shape[::-1], device="cpu")
    uv = ((tables.sample_positions + 0.5) / size).to(dtype).to(image.device)
    if isinstance(level, Tensor) and level.ndim:
        level = level[..., owners]
    mask = mask | (tables.sampling == "all")

    def summed(field: Tensor) -> Tensor:
        reads = sample(field.to(dtype), uv, level=level, align_corners=False)
        return reads.new_zeros(len(reads), len(tables.uv), field.shape[1]).index_add(
            1, owners, reads
        )

    totals, shares = summed(torch.where(mask, image, 0)), summed(mask[None, None])
    return ((totals + MIN_COVERAGE * sharp) / (shares + MIN_COVERAGE)).to(image.dtype)
