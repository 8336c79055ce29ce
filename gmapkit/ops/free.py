"""The operators of a layout that may change on every call.

A layout defines a blend matrix. With faces, its rows are pixels that read their triangle's
corners; without, its rows are points that read the pixels around them. `gather` applies the
matrix and `scatter` its transpose, so each is the other's backward pass. `slope` gives uv's.
"""

from functools import partial
from typing import Any

import torch
from torch import Tensor

from gmapkit.ops import twins
from gmapkit.ops.backends import kernels_for
from gmapkit.ops.checks import check_finite, check_indices
from gmapkit.ops.definition import define
from gmapkit.ops.geometry import Layout
from gmapkit.ops.memory import accumulator, as_rows, is_channels_last, new_image, with_even_rows

_SIZE = "SymInt height, SymInt width, bool align_corners"
_LAYOUT = f"Tensor uv, Tensor? faces, Tensor? triangles, {_SIZE}"


def _dense(uv: Tensor, faces: Tensor | None, triangles: Tensor | None, *size: Any) -> Any:
    if faces is None or triangles is None:
        return uv.contiguous(), None, None, *size
    return uv.contiguous(), faces.contiguous(), triangles.contiguous(), *size


def _new_result(source: Tensor, *arguments: Any) -> Tensor:
    """An image for vertex values, and vertex values for an image."""
    uv, _, _, height, width, _, channels_last = arguments[:7]
    if source.ndim == 3:
        return new_image(source, source.shape[2], height, width, channels_last)
    return source.new_empty((source.shape[0], uv.shape[1], source.shape[1]))


def _gather(source: Tensor, *arguments: Any) -> Tensor:
    *layout, _, check = arguments
    if check:
        check_finite("uv", layout[0])
    out = _new_result(source, *arguments)
    threads = torch.get_num_threads()
    kernels_for(source).gather(with_even_rows(source), *_dense(*layout), out, threads)
    return out


def _scatter(source: Tensor, *arguments: Any) -> Tensor:
    sums = out = _new_result(source, *arguments)
    if out.element_size() < 4:
        sums = out.new_empty_strided(out.shape, out.stride(), dtype=torch.float32)
    # The native CUDA kernel adds atomically, in no fixed order.
    ordered = source.is_cuda and torch.are_deterministic_algorithms_enabled()
    kernels = twins if ordered else kernels_for(source)
    kernels.scatter(with_even_rows(source), *_dense(*arguments[:6]), sums, torch.get_num_threads())
    return out if sums is out else out.copy_(sums)


def _save(ctx: Any, source: Tensor, *arguments: Any) -> None:
    ctx.save_for_backward(source if ctx.needs_input_grad[1] else None, *arguments[:3])
    ctx.size, ctx.channels_last = arguments[3:6], is_channels_last(source)


def _backward(ctx: Any, gradient: Tensor, *, transposed: bool) -> tuple[Tensor | None, ...]:
    source, *tensors = ctx.saved_tensors
    layout = Layout(*tensors, *ctx.size)
    by_source = by_uv = None
    if ctx.needs_input_grad[0] and transposed:
        by_source = gather(gradient, *layout, ctx.channels_last, False)
    elif ctx.needs_input_grad[0]:
        by_source = scatter(gradient, *layout, ctx.channels_last)
    if ctx.needs_input_grad[1]:
        by_uv = slope(gradient, source, *layout) if transposed else slope(source, gradient, *layout)
        if layout.faces is not None:
            # Moving a corner drags the pixel's value along, by that corner's weight.
            image = by_uv.view(by_uv.shape[0], layout.height, layout.width, 2).permute(0, 3, 1, 2)
            by_uv = -scatter(image, *layout, True)
    return by_source, by_uv


def _new_slope(source: Tensor, cotangent: Tensor, uv: Tensor, *_: Any) -> Tensor:
    rows = as_rows(cotangent).shape[1]
    return source.new_empty((uv.shape[0], rows, 2), dtype=accumulator(source.dtype))


def _slope(source: Tensor, cotangent: Tensor, *layout: Any) -> Tensor:
    source, cotangent = with_even_rows(source), with_even_rows(cotangent)
    out = _new_slope(source, cotangent, *layout)
    kernels_for(source).slope(source, cotangent, *_dense(*layout), out, torch.get_num_threads())
    return out


def _save_slope(ctx: Any, *arguments: Any) -> None:
    ctx.save_for_backward(*arguments[:5])
    ctx.size = arguments[5:]


def _slope_backward(ctx: Any, gradient: Tensor) -> tuple[Tensor | None, ...]:
    source, cotangent, uv, faces, triangles = ctx.saved_tensors

    def twin(source: Tensor, cotangent: Tensor, uv: Tensor) -> Tensor:
        return twins.slope_of(source, cotangent, Layout(uv, faces, triangles, *ctx.size))

    _, pull_back, *_ = torch.func.vjp(twin, source, cotangent, uv)
    return tuple(pull_back(gradient))


def _new_coverage(uv: Tensor, faces: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    height, width, _, with_weights, _ = arguments
    shape = (uv.shape[0], height, width)
    return uv.new_empty(shape, dtype=torch.int32), uv.new_empty((*shape, 3 * with_weights))


def _coverage(uv: Tensor, faces: Tensor, *arguments: Any) -> tuple[Tensor, Tensor]:
    *size, with_weights, check = arguments
    if check:
        check_finite("uv", uv)
        check_indices("faces", faces, uv.shape[1])
    triangles, weights = _new_coverage(uv, faces, *arguments)
    layout = _dense(uv, faces, triangles, *size)
    kernels_for(uv).cover(*layout, weights if with_weights else None, torch.get_num_threads())
    return triangles, weights


coverage = define(
    f"coverage(Tensor uv, Tensor faces, {_SIZE}, bool with_weights, bool check)"
    " -> (Tensor, Tensor)",
    allocate=_new_coverage,
    compute=_coverage,
    batched=(0,),
)
gather = define(
    f"gather(Tensor source, {_LAYOUT}, bool channels_last, bool check) -> Tensor",
    allocate=_new_result,
    compute=_gather,
    batched=(0, 1, 3),
    save=_save,
    backward=partial(_backward, transposed=False),
)
scatter = define(
    f"scatter(Tensor source, {_LAYOUT}, bool channels_last) -> Tensor",
    allocate=_new_result,
    compute=_scatter,
    batched=(0, 1, 3),
    save=_save,
    backward=partial(_backward, transposed=True),
)
slope = define(
    f"slope(Tensor source, Tensor cotangent, {_LAYOUT}) -> Tensor",
    allocate=_new_slope,
    compute=_slope,
    batched=(0, 1, 2, 4),
    save=_save_slope,
    backward=_slope_backward,
    linear=(0, 1),
    sums_like=2,
)
