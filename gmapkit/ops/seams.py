"""Layouts with seams in the free functions: `faces` names vertices, and `uv_faces` rows of uv."""

import torch
from torch import Tensor

from gmapkit.ops.checks import check_indices
from gmapkit.ops.definition import define
from gmapkit.ops.memory import accumulator


def separate_corners(
    values: Tensor, uv: Tensor, faces: Tensor, uv_faces: Tensor, check: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """Values, uv and faces in which every corner is a vertex of its own."""
    usable = _usable(faces, uv_faces, values.shape[1], uv.shape[1], check)[:, None]
    corners = torch.arange(faces.numel(), device=faces.device).view_as(faces)
    return (
        values.index_select(1, (faces * usable).flatten()),
        uv.index_select(1, (uv_faces * usable).flatten()),
        torch.where(usable, corners, -1),
    )


def vertex_means(
    reads: Tensor, faces: Tensor, uv_faces: Tensor, count: int | None, check: bool
) -> Tensor:
    """(B, T, C) at the rows of uv -> (B, N, C), each vertex's mean over its corners."""
    if count is None:
        count = int(faces.max()) + 1 if len(faces) else 0
    usable = _usable(faces, uv_faces, count, reads.shape[1], check)[:, None]
    owners = torch.where(usable, faces, count).flatten()
    corners = reads.to(accumulator(reads.dtype)).index_select(1, (uv_faces * usable).flatten())
    sums = corners.new_zeros(len(reads), count + 1, reads.shape[2]).index_add(1, owners, corners)
    uses = sums.new_zeros(count + 1).index_add(0, owners, sums.new_ones(len(owners)))
    return (sums[:, :count] / uses[:count, None].clamp(min=1)).to(reads.dtype)


def _find_usable(faces: Tensor, uv_faces: Tensor, count: int, points: int, check: bool) -> Tensor:
    if check:
        check_indices("faces", faces, count)
        check_indices("uv_faces", uv_faces, points)
    return ((faces >= 0) & (faces < count) & (uv_faces >= 0) & (uv_faces < points)).all(-1)


# An operator, so that its check reads real indices also under compilation.
_usable = define(
    "usable(Tensor faces, Tensor uv_faces, SymInt count, SymInt points, bool check) -> Tensor",
    allocate=lambda faces, *_: faces.new_empty(faces.shape[:-1], dtype=torch.bool),
    compute=_find_usable,
    batched=(),
)
