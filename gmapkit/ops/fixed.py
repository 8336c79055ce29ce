"""The operators of a fixed map: a sparse matrix times a batch.

`rasterize` writes an image and `sample` reads one. Each takes its matrix and that matrix's
transpose, and with the two swapped is the other's backward pass, at every order.
"""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from gmapkit import _native
from gmapkit.ops.backends import kernels_for
from gmapkit.ops.definition import define
from gmapkit.ops.memory import as_rows, is_channels_last, new_image, with_even_rows

_MATRICES = "Tensor index, Tensor weights, Tensor transposed_index, Tensor transposed_weights"
_plans: dict[int, _native.Plan | None] = {}
"""By the id of a matrix's weights. Each is made when it is first needed."""


class Matrices(NamedTuple):
    """A matrix and its transpose in compressed rows. An index is the starts, then the columns."""

    index_: Tensor
    weights: Tensor
    transposed_index: Tensor
    transposed_weights: Tensor


def compress(rows: Tensor, columns: Tensor, weights: Tensor, shape: tuple[int, int]) -> Matrices:
    """The matrices with these entries. Zeros are left out, so they never multiply a NaN."""
    kept = weights != 0
    rows, columns, weights = rows[kept].int(), columns[kept].int(), weights[kept]

    def by_row(rows: Tensor, columns: Tensor, count: int) -> tuple[Tensor, Tensor]:
        order = rows.argsort(stable=True)
        starts = torch.bincount(rows + 1, minlength=count + 1).cumsum(0)
        return torch.cat([starts.int(), columns[order]]), weights[order]

    return Matrices(*by_row(rows, columns, shape[0]), *by_row(columns, rows, shape[1]))


def allow_plans(matrices: Matrices) -> None:
    """Promise that these never change, so that the CPU may keep a quicker form of each."""
    for weights in (matrices.weights, matrices.transposed_weights):
        if weights.is_cpu and weights.dtype == torch.float32 and id(weights) not in _plans:
            _plans[id(weights)] = None
            weakref.finalize(weights, _plans.pop, id(weights))


def _multiply(source: Tensor, out: Tensor, matrices: tuple[Any, ...]) -> Tensor:
    kernels, key, threads = kernels_for(source), id(matrices[1]), torch.get_num_threads()
    if key in _plans and kernels is _native and source.dtype is torch.float32:
        if (plan := _plans[key]) is None:
            rows, columns = (as_rows(each).shape[1] for each in (out, source))
            plan = _plans[key] = _native.Plan(*Matrices(*matrices[:4]), rows, columns)
        plan.multiply(source, out, threads)
    else:
        kernels.multiply(source, matrices[0], matrices[1], out, threads)
    return out


def _new_image(values: Tensor, *arguments: Any) -> Tensor:
    return new_image(values, values.shape[2], *arguments[-3:])


def _rasterize(values: Tensor, *arguments: Any) -> Tensor:
    return _multiply(values, new_image(values, values.shape[2], *arguments[4:]), arguments)


def _save_rasterize(ctx: Any, values: Tensor, *arguments: Any) -> None:
    ctx.swapped = arguments[2:4] + arguments[:2]


def _new_values(image: Tensor, index: Tensor, weights: Tensor, *_: Tensor) -> Tensor:
    shape = image.shape
    return image.new_empty(shape[0], index.numel() - weights.numel() - 1, shape[1])


def _sample(image: Tensor, *matrices: Tensor) -> Tensor:
    return _multiply(with_even_rows(image), _new_values(image, matrices[0], matrices[1]), matrices)


def _save_sample(ctx: Any, image: Tensor, *matrices: Tensor) -> None:
    # The gradient gets the image's memory format, so autograd need not rearrange it.
    _, _, height, width = image.shape
    ctx.swapped = (*matrices[2:], *matrices[:2], height, width, is_channels_last(image))


rasterize = define(
    f"rasterize(Tensor values, {_MATRICES}, SymInt height, SymInt width, bool channels_last)"
    " -> Tensor",
    allocate=_new_image,
    compute=_rasterize,
    batched=(0,),
    save=_save_rasterize,
    backward=lambda ctx, gradient: (sample(gradient, *ctx.swapped),),
    direct=True,
)
sample: Callable[..., Tensor] = define(
    f"sample(Tensor image, {_MATRICES}) -> Tensor",
    allocate=_new_values,
    compute=_sample,
    batched=(0,),
    save=_save_sample,
    backward=lambda ctx, gradient: (rasterize(gradient, *ctx.swapped),),
    direct=True,
)
