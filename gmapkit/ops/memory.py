"""Dtypes and memory formats that the operators and their twins agree on."""

import torch
from torch import Tensor


def accumulator(dtype: torch.dtype) -> torch.dtype:
    return torch.float64 if dtype == torch.float64 else torch.float32


def new_image(like: Tensor, channels: int, height: int, width: int, channels_last: bool) -> Tensor:
    """An uninitialized image with the batch size, dtype and device of `like`."""
    shape = (like.shape[0], channels, height, width)
    if not channels_last:
        return like.new_empty(*shape)
    line = width * channels
    return like.new_empty_strided(shape, (height * line, 1, line, channels))


def is_channels_last(field: Tensor) -> bool:
    return bool(field.stride(1) == 1)


def with_even_rows(field: Tensor) -> Tensor:
    """Kernels number pixels through the whole image, so a cropped or transposed view is copied."""
    strides = field.stride()
    if len(strides) == 4 and strides[2] != field.shape[3] * strides[3]:
        return field.contiguous()
    return field


def as_rows(field: Tensor) -> Tensor:
    """Vertex values or an image as (batch, rows, channels); a view where the strides allow."""
    return field if field.ndim == 3 else field.flatten(2).transpose(1, 2)
