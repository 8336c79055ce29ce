"""Pure-PyTorch twins of the native kernels, with the same arguments; see csrc/kernels.h.

After its sources, each takes the fields of a `Layout`, then its output and a number of threads.
"""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import embedding_bag, pad

from gmapkit.ops.geometry import Layout, Taps, barycentric_taps, edge_values, pixel_points
from gmapkit.ops.memory import accumulator, as_rows

CANDIDATE_PIXELS_AT_ONCE = 1 << 20


def multiply(source: Tensor, index: Tensor, weights: Tensor, out: Tensor, threads: int) -> None:
    if out.numel() == 0:
        return
    items, rows, channels = as_rows(out).shape
    table = as_rows(source).transpose(0, 1).flatten(1).to(weights.dtype)
    sums = embedding_bag(
        index[rows + 1 :], table, index[:rows], mode="sum", per_sample_weights=weights
    )
    as_rows(out).copy_(sums.view(rows, items, channels).transpose(0, 1))


def gather(source: Tensor, *arguments: Any) -> None:
    *layout, out, _ = arguments
    taps = Layout(*layout).taps()
    read = _read(source, taps)
    as_rows(out).copy_((read * taps.weights[..., None].to(read.dtype)).sum(2))


def scatter(source: Tensor, *arguments: Any) -> None:
    *layout, out, _ = arguments
    taps = Layout(*layout).taps()
    items, rows, channels = as_rows(out).shape
    shares = as_rows(source)[:, :, None] * taps.weights[..., None].nan_to_num().to(out.dtype)
    sums = out.new_zeros(items, rows + 1, channels)  # the last row takes column -1
    sums.index_put_((_item_index(source), taps.columns), shares, accumulate=True)
    as_rows(out).copy_(sums[:, :rows])


def slope(source: Tensor, cotangent: Tensor, *arguments: Any) -> None:
    *layout, out, _ = arguments
    out.copy_(slope_of(source, cotangent, Layout(*layout)))


def slope_of(source: Tensor, cotangent: Tensor, layout: Layout) -> Tensor:
    """`slope` as a differentiable expression, which gives uv its higher derivatives."""
    taps = layout.taps()
    products = (_read(source, taps) * as_rows(cotangent)[:, :, None]).sum(3, keepdim=True)
    shares = torch.where(taps.columns[..., None] >= 0, products * taps.slopes.to(products.dtype), 0)
    return shares.sum(2).sum_to_size(len(layout.uv), shares.shape[1], 2)


def cover(uv: Tensor, faces: Tensor, triangles: Tensor, *arguments: Any) -> None:
    height, width, align_corners, weights, _ = arguments
    valid = ((faces >= 0) & (faces < uv.shape[1])).all(1).nonzero()[:, 0]
    layouts = pixel_points(uv, height, width, align_corners)
    for points, found in zip(layouts, triangles, strict=True):
        winners = _lowest_covering(points[faces[valid]], height, width)
        found.copy_(pad(valid, (0, 1), value=-1)[winners].view(height, width))
    if weights is not None:
        taps = barycentric_taps(uv, faces, triangles, height, width, align_corners)
        weights.copy_(taps.weights.view(weights.shape))


def pack_level(source: Tensor, repeat: bool, out: Tensor, threads: int) -> None:
    """Copies or halves (planes, height, width, channels) into a tile, and fills the tile's ring."""
    inside = out[:, 1:-1, 1:-1]
    if inside.shape == source.shape:
        inside.copy_(source)
    else:
        sums, count = source.to(accumulator(source.dtype)), 1
        for axis in (1, 2):
            first, *others = _halving_taps(sums, axis)
            sums, count = sum(others, first), count * (1 + len(others))
        inside.copy_(sums / count)
    for axis, part in ((1, out[:, :, 1:-1]), (2, out)):  # the second has the corners
        for side, line in ((0, -2 if repeat else 1), (-1, 1 if repeat else -2)):
            part.select(axis, side).copy_(part.select(axis, line))


def unpack_level(
    source: Tensor, coarser: Tensor | None, repeat: bool, out: Tensor, threads: int
) -> None:
    """The transposes of both: of copying into the tile `source`, plus of halving to `coarser`."""
    out.copy_(source[:, 1:-1, 1:-1])
    first, last = (-1, 0) if repeat else (0, -1)
    for line, side in ((first, 0), (last, -1)):
        out.select(1, line).add_(source[:, side, 1:-1])
        column, beside = out.select(2, line), source.select(2, side)
        column.add_(beside[:, 1:-1])
        column.select(1, first).add_(beside.select(1, 0))
        column.select(1, last).add_(beside.select(1, -1))
    if coarser is not None:
        rows = _halving_taps(out, 1)
        widened = torch.zeros_like(rows[0])
        for columns in (taps := _halving_taps(widened, 2)):
            columns.add_(coarser, alpha=1 / (len(taps) * len(rows)))
        for each in rows:
            each.add_(widened)


def _halving_taps(image: Tensor, axis: int) -> list[Tensor]:
    """The views whose mean halves that axis: two, or three that overlap if its length is odd."""
    length = image.shape[axis]
    span = max(length // 2 * 2 - 1, 1)
    every_other = (*[slice(None)] * axis, slice(None, None, 2))
    return [image.narrow(axis, k, span)[every_other] for k in range(length - span + 1)]


def _lowest_covering(corners: Tensor, height: int, width: int) -> Tensor:
    """For each pixel, the first of the (F, 3, 2) triangles that covers it, or F."""
    area = edge_values(corners, corners[:, 0])[:, :1]
    corners = torch.where(((area != 0) & area.isfinite())[..., None], corners, -1)
    size = corners.new_tensor([width, height])
    first = corners.amin(1).ceil().clamp(min=0).minimum(size).long()
    box = (corners.amax(1).floor().minimum(size - 1).clamp(min=-1).long() - first + 1).clamp(min=0)
    starts = pad(box.prod(1).cumsum(0), (1, 0))

    winners = starts.new_full((height * width,), len(corners))
    candidates = int(starts[-1])
    for begin in range(0, candidates, CANDIDATE_PIXELS_AT_ONCE):
        end = min(begin + CANDIDATE_PIXELS_AT_ONCE, candidates)
        candidate = torch.arange(begin, end, device=corners.device)
        face = torch.searchsorted(starts, candidate, right=True) - 1
        within, across = candidate - starts[face], box[face, 0]
        pixel = first[face] + torch.stack([within % across, within // across], 1)
        edges = edge_values(corners[face], pixel.to(corners.dtype))
        claims = torch.where((edges >= 0).all(1) != (edges <= 0).all(1), face, len(corners))
        winners.scatter_reduce_(0, pixel[:, 1] * width + pixel[:, 0], claims, "amin")
    return winners


def _read(source: Tensor, taps: Taps) -> Tensor:
    """(B, rows, K, C): what each tap reads, with zeros for column -1."""
    rows = pad(as_rows(source).to(accumulator(source.dtype)), (0, 0, 0, 1))
    return rows[_item_index(source), taps.columns]


def _item_index(field: Tensor) -> Tensor:
    return torch.arange(field.shape[0], device=field.device)[:, None, None]
