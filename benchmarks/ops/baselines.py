"""The plain-PyTorch ways to rasterize and sample with a fixed map.

All precompute what they can. The sparse ones get a hand-written backward pass with a stored
transpose, which is several times as fast as the one that autograd derives.
"""

import warnings
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import avg_pool2d, embedding_bag, grid_sample

from gmapkit import GeometricMap
from gmapkit.maps.matrices import rasterizing_matrices, sampling_matrices
from gmapkit.ops.fixed import Matrices
from gmapkit.ops.memory import as_rows

Operator = Callable[[Tensor], Tensor]
warnings.filterwarnings("ignore", "Sparse")


def rasterizers(gmap: GeometricMap, compiled: bool) -> dict[str, Operator]:
    def as_image(rows: Tensor) -> Tensor:
        return rows.unflatten(1, gmap.size).permute(0, 3, 1, 2)

    matrices = rasterizing_matrices(gmap.tables)
    return _products(matrices, gmap.device, lambda values: values, as_image, compiled)


def samplers(gmap: GeometricMap, compiled: bool) -> dict[str, Operator]:
    matrices = sampling_matrices(gmap.tables)
    grid = (2 * gmap.uv - 1)[None, None]
    return {
        **_products(matrices, gmap.device, as_rows, lambda rows: rows, compiled),
        # It does less than the map, which also keeps uncovered pixels out.
        "grid_sample": lambda image: sample_grid(image, grid),
    }


def sample_grid(image: Tensor, grid: Tensor, align_corners: bool = True) -> Tensor:
    grid = grid.expand(len(image), -1, -1, -1)
    return grid_sample(image, grid, "bilinear", "border", align_corners).squeeze(2).mT


def mipmappers(uv: Tensor, level: Tensor) -> dict[str, Operator]:
    """It knows the levels beforehand: it pools no further, and reads each for its points alone."""
    shares = [(1 - (level - k).abs()).clamp(min=0) for k in range(int(level.max().ceil()) + 1)]
    points = [share.nonzero()[:, 0] for share in shares]
    reads = [
        (own, (2 * uv[own] - 1)[None, None], share[own, None])
        for own, share in zip(points, shares, strict=True)
    ]

    def pooled(image: Tensor) -> Tensor:
        total = image.new_zeros(len(image), len(uv), image.shape[1])
        for k, (own, grid, share) in enumerate(reads):
            image = avg_pool2d(image, 2) if k else image
            if len(own):
                total = total.index_add(1, own, sample_grid(image, grid, False) * share)
        return total

    return {"avg_pool2d, grid_sample": pooled}


def compressed_rows(gmap: GeometricMap) -> dict[str, Operator]:
    """gmapkit's general kernel, which other dtypes and the GPU use."""
    rasterizing, sampling = (
        [(t.float() if t.is_floating_point() else t).to(gmap.device) for t in make(gmap.tables)]
        for make in (rasterizing_matrices, sampling_matrices)
    )
    rasterize, sample = torch.ops.gmapkit.rasterize.default, torch.ops.gmapkit.sample.default
    return {
        "rasterize": lambda values: rasterize(values, *rasterizing, *gmap.size, True),
        "sample": lambda image: sample(image, *sampling),
    }


class _Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, rows: Tensor, product: Operator, transposed: Operator) -> Tensor:
        ctx.transposed = transposed
        return _apply(product, rows).contiguous()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None, None]:
        return _apply(ctx.transposed, gradient), None, None


def _apply(product: Operator, rows: Tensor) -> Tensor:
    items, count, channels = rows.shape
    table = rows.transpose(0, 1).reshape(count, -1).contiguous()
    return product(table).unflatten(1, (items, channels)).transpose(0, 1)


def _products(
    matrices: Matrices, device: torch.device, before: Operator, after: Operator, compiled: bool
) -> dict[str, Operator]:
    def parts(index: Tensor, weights: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        starts, columns = index.to(device).split([len(index) - len(weights), len(weights)])
        return starts.clone(), columns.clone(), weights.to(device, torch.float32)

    def csr(starts: Tensor, columns: Tensor, weights: Tensor, width: int) -> Operator:
        matrix = torch.sparse_csr_tensor(starts, columns, weights, (len(starts) - 1, width))
        return lambda table: matrix @ table

    def bag(starts: Tensor, columns: Tensor, weights: Tensor) -> Operator:
        return lambda table: embedding_bag(
            columns, table, starts, mode="sum", per_sample_weights=weights, include_last_offset=True
        )

    def wrapped(product: Operator, transposed: Operator) -> Operator:
        return lambda field: after(_Product.apply(before(field), product, transposed))

    matrix, transposed = parts(*matrices[:2]), parts(*matrices[2:])
    starts, columns, weights = matrix
    entries = starts[:-1] + torch.arange(int(starts.diff().max()), device=device)[:, None]
    present = entries < starts[1:]
    taps = [
        (columns[entry * used].long(), (weights[entry * used] * used)[:, None])
        for entry, used in zip(entries, present, strict=True)
    ]

    def gather(field: Tensor) -> Tensor:
        rows = before(field)
        total = rows.index_select(1, taps[0][0]) * taps[0][1]
        for column, weight in taps[1:]:
            total = total.addcmul(rows.index_select(1, column), weight)
        return after(total)

    operators = {
        "gather": gather,
        "CSR": wrapped(csr(*matrix, len(transposed[0]) - 1), csr(*transposed, len(starts) - 1)),
        "embedding_bag": wrapped(bag(*matrix), bag(*transposed)),
    }
    if compiled:
        torch.compiler.reset()
        operators["compile"] = torch.compile(gather, fullgraph=True, dynamic=False)
    return operators
