"""Trilinear and tiled sampling, as bilinear reads from one packed image.

The atlas has the image on the left and its halvings down the right, each in a ring of one pixel
that repeats its border or wraps around. `pack` makes it, and `unpack` is the transpose.
"""

import math
from types import ModuleType
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gmapkit.ops import free, twins
from gmapkit.ops.backends import kernels_for
from gmapkit.ops.definition import define
from gmapkit.ops.geometry import to_pixels
from gmapkit.ops.memory import accumulator, is_channels_last, new_image
from gmapkit.ops.torch_private import is_plain_cpu


class Tile(NamedTuple):
    """A level's first pixel in the atlas, and its size."""

    left: int
    top: int
    width: int
    height: int

    def with_ring(self, planes: Tensor) -> Tensor:
        rows = planes.narrow(1, self.top - 1, self.height + 2)
        return rows.narrow(2, self.left - 1, self.width + 2)


def sample_levels(
    image: Tensor,
    uv: Tensor,
    level: Tensor | float,
    repeat: bool,
    align_corners: bool,
    check: bool,
) -> Tensor:
    """(1 or B, C, H, W) at (1 or B, N, 2), and at levels that broadcast to (B, N)."""
    height, width = (int(side) for side in image.shape[2:])
    last = max(height, width).bit_length() - 1
    if isinstance(level, Tensor):
        depth = level.to(uv.dtype)
        # Where looking costs nothing, the pyramid ends above the highest level that is asked for.
        if not torch.compiler.is_compiling() and is_plain_cpu(level, level) and level.numel():
            last = min(last, int(depth.detach().nan_to_num().max().clamp(0, last)) + 1)
    else:
        last, depth = math.ceil(min(max(level, 0), last)), uv.new_full((), level)
    atlas = pack(image, last + 1, repeat)
    atlas = atlas.expand(len(uv), -1, -1, -1) if len(atlas) == 1 else atlas
    depth = torch.atleast_2d(depth.clamp(0, last))
    lower = depth.detach().nan_to_num().floor().clamp(max=max(last - 1, 0))
    chosen = torch.stack([lower, lower + 1], 1) if last else lower[:, None]

    # In shares of the image's width and height, which every level spans alike.
    uv = uv % 1 if repeat else uv + 0 * uv  # an infinite one becomes NaN, and is refused
    size = torch.stack([uv.new_full((), width), uv.new_full((), height)])
    shares = (to_pixels(uv, height, width, align_corners) + 0.5) / size
    sizes = (size / 2 ** torch.arange(last + 1, device=uv.device)[:, None]).floor().clamp(min=1)
    tops = (sizes[:, 1] + 2).cumsum(0).roll(1) - (height + 2)
    later = torch.arange(last + 1, device=uv.device) > 0
    origins = torch.stack([torch.full_like(tops, width + 2), tops], 1) * later[:, None] + 1
    # The points go last, as (2, items, levels, N): torch is slow on a short last axis.
    table = torch.cat([sizes, origins], 1).T
    sizes, origins = table.gather(1, chosen.long().view(1, -1).expand(4, -1)).view(
        2, 2, *chosen.shape
    )
    pixels = shares.movedim(2, 0)[:, :, None].contiguous() * sizes - 0.5
    if not repeat:
        pixels = torch.where(pixels <= 0, 0, torch.where(pixels >= sizes - 1, sizes - 1, pixels))
    spans = torch.stack([uv.new_full((), side - 1) for side in atlas.shape[:1:-1]])
    places = torch.stack(tuple((pixels + origins) / spans.view(2, 1, 1, 1)), 3).flatten(1, 2)
    reads = free.gather(atlas, places, None, None, *atlas.shape[2:], True, True, check)
    if not last:
        return reads
    fine, coarse = reads.to(uv.dtype).unflatten(1, (2, uv.shape[1])).unbind(1)
    return fine.lerp(coarse, (depth - lower)[..., None]).to(image.dtype)


def _tiles(height: int, width: int, levels: int) -> list[Tile]:
    tiles, top = [Tile(1, 1, width, height)], 1
    for level in range(1, levels):
        tiles.append(Tile(width + 3, top, max(width >> level, 1), max(height >> level, 1)))
        top += tiles[-1].height + 2
    return tiles


def _planes(image: Tensor, channels_last: bool) -> Tensor:
    """A view as (planes, H, W, interleaved channels)."""
    return image.movedim(1, -1) if channels_last else image.flatten(0, 1)[..., None]


def _kernels(image: Tensor) -> ModuleType:
    native = image.is_cpu and image.dtype == torch.float32 and image.numel()
    return kernels_for(image) if native else twins


def _new_atlas(image: Tensor, levels: int, *_: Any) -> Tensor:
    tiles = _tiles(int(image.shape[2]), int(image.shape[3]), levels)
    height = max(tile.top + tile.height for tile in tiles) + 1
    width = max(tile.left + tile.width for tile in tiles) + 1
    return new_image(image, image.shape[1], height, width, is_channels_last(image))


def _pack(image: Tensor, levels: int, repeat: bool) -> Tensor:
    atlas, (height, width) = _new_atlas(image, levels), image.shape[2:]
    planes, level = (_planes(each, is_channels_last(image)) for each in (atlas, image))
    level = level.contiguous()
    tiles = _tiles(height, width, levels)
    # The first two tiles are as wide as their columns, so the gaps lie below them.
    for tile in tiles[:2]:
        planes[:, tile.top + tile.height + 1 :, tile.left - 1 : tile.left + tile.width + 1] = 0
    for tile in tiles:
        whole = tile.with_ring(planes)
        _kernels(image).pack_level(level, repeat, whole, torch.get_num_threads())
        if tile is not tiles[0]:  # the image itself is quicker to read than its fresh copy
            level = whole[:, 1:-1, 1:-1]
    return atlas


def _new_image(atlas: Tensor, levels: int, repeat: bool, height: int, width: int) -> Tensor:
    return new_image(atlas, atlas.shape[1], height, width, is_channels_last(atlas))


def _unpack(atlas: Tensor, levels: int, repeat: bool, height: int, width: int) -> Tensor:
    channels_last, coarser = is_channels_last(atlas), None
    wide = atlas.to(accumulator(atlas.dtype))
    planes = _planes(wide, channels_last).contiguous()
    for tile in reversed(_tiles(height, width, levels)):
        image = new_image(wide, atlas.shape[1], tile.height, tile.width, channels_last)
        sums, whole = _planes(image, channels_last), tile.with_ring(planes)
        _kernels(wide).unpack_level(whole, coarser, repeat, sums, torch.get_num_threads())
        coarser = sums
    return image.to(atlas.dtype)


def _save_pack(ctx: Any, image: Tensor, *arguments: Any) -> None:
    ctx.arguments = (*arguments, *image.shape[2:])


def _save_unpack(ctx: Any, atlas: Tensor, *arguments: Any) -> None:
    ctx.arguments = arguments[:2]


pack: Any = define(
    "pack(Tensor image, int levels, bool repeat) -> Tensor",
    allocate=_new_atlas,
    compute=_pack,
    batched=(0,),
    save=_save_pack,
    backward=lambda ctx, gradient: (unpack(gradient, *ctx.arguments),),
)
unpack: Any = define(
    "unpack(Tensor atlas, int levels, bool repeat, SymInt height, SymInt width) -> Tensor",
    allocate=_new_image,
    compute=_unpack,
    batched=(0,),
    save=_save_unpack,
    backward=lambda ctx, gradient: (pack(gradient, *ctx.arguments),),
)
