"""The two sparse matrices that a map's tables define."""

import torch
from torch import Tensor

from gmapkit.maps.tables import Tables
from gmapkit.ops.fixed import Matrices, compress
from gmapkit.ops.geometry import pixel_taps
from gmapkit.ops.padding import padding_sources


def rasterizing_matrices(tables: Tables, padding: int = 0) -> Matrices:
    """Pixels by vertices."""
    pixels = torch.arange(tables.mask.numel(), dtype=torch.int32).repeat_interleave(3)
    weights = tables.pixel_weights.double() * tables.mask[..., None]
    sources = padding_sources(tables.mask, padding) if padding else slice(None)
    columns, weights = (
        t.flatten(0, 1)[sources].flatten() for t in (tables.pixel_vertices, weights)
    )
    return compress(pixels, columns, weights, (tables.mask.numel(), len(tables.uv)))


def sampling_matrices(tables: Tables) -> Matrices:
    """Vertices by pixels: the mean of each vertex's copies."""
    positions, owners = tables.sample_positions.double(), tables.sample_vertices
    count = len(tables.uv)
    pixels, weights, _ = pixel_taps(positions, *tables.mask.shape)
    if tables.sampling == "covered":
        weights = weights * tables.mask.flatten()[pixels]
        reads = weights.any(1)
        # A copy with no covered pixel around it counts only if its vertex has no better one.
        stranded = torch.bincount(owners[reads], minlength=count)[owners] == 0
        pixels[stranded, 0] = nearest_covered(tables.mask, positions[stranded])
        weights[stranded, 0] = 1
        pixels, weights, owners = (table[reads | stranded] for table in (pixels, weights, owners))
    weights = weights / weights.sum(1, keepdim=True)
    weights = weights / torch.bincount(owners, minlength=count)[owners, None]
    shape = (count, tables.mask.numel())
    return compress(owners.repeat_interleave(4), pixels.flatten(), weights.flatten(), shape)


def nearest_covered(mask: Tensor, positions: Tensor) -> Tensor:
    """The flat index of the covered pixel nearest to each (column, row), clamped to the image."""
    nearest = torch.zeros(len(positions), dtype=torch.int64)
    if len(positions) == 0:
        return nearest
    height, width = mask.shape
    x, y = positions[:, 0].clamp(0, width - 1), positions[:, 1].clamp(0, height - 1)
    columns, far = torch.arange(width), 4 * (height + width)
    before = torch.where(mask, columns, -far).cummax(1).values
    after = torch.where(mask, columns, far).flip(1).cummin(1).values.flip(1)

    # Rows are searched outwards, for as long as one could hold a nearer pixel.
    best = torch.full_like(x, torch.inf)
    seeking = torch.arange(len(positions))
    for step in range(height):
        at_x, at_y = x[seeking], y[seeking]
        for unclamped in (at_y.floor() - step, at_y.ceil() + step):
            row = unclamped.long().clamp(0, height - 1)
            for column in (before[row, at_x.long()], after[row, at_x.ceil().long()]):
                distance = torch.hypot(column - at_x, row - at_y)
                nearer = distance < best[seeking]
                best[seeking[nearer]] = distance[nearer]
                nearest[seeking[nearer]] = (row * width + column)[nearer]
        seeking = seeking[best[seeking] > step + 1]
        if len(seeking) == 0:
            break
    return nearest
