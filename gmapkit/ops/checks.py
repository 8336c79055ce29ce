"""Argument checks whose messages name the argument."""

import math
import numbers
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from gmapkit.errors import InputError

Size = int | Sequence[int]
MAX_PIXELS = 16384 * 16384
REAL_DTYPES = (torch.float32, torch.bfloat16, torch.float16, torch.float64)
INDEX_DTYPES = (torch.int64, torch.int32, torch.int16, torch.uint32, torch.uint16, torch.uint8)


def image_size(size: Size) -> tuple[int, int]:
    """`size` as (height, width)."""
    sides: tuple[Any, ...] = tuple(size) if isinstance(size, tuple | list) else (size, size)
    whole: Any = (numbers.Integral, torch.SymInt)
    if len(sides) != 2 or not all(isinstance(s, whole) and s is not True and s > 0 for s in sides):
        raise InputError(f"size must be a positive integer or (height, width), not {size!r}.")
    sides = tuple(s if isinstance(s, int | torch.SymInt) else int(s) for s in sides)
    height, width = sides
    if height * width > MAX_PIXELS:
        raise InputError(f"size {height} × {width} has more pixels than the limit, 16384 × 16384.")
    return height, width


def check_tensor(
    name: str,
    tensor: Any,
    shape: tuple[int | str, ...],
    dtypes: tuple[torch.dtype, ...] = REAL_DTYPES,
    device: torch.device | None = None,
    *,
    batch: bool = False,
) -> None:
    """A letter in `shape` allows any length. With `batch`, one more leading axis is allowed."""
    if not isinstance(tensor, Tensor) or tensor.layout != torch.strided:
        raise InputError(f"{name} must be a dense torch.Tensor, not {type(tensor).__name__}.")
    extra = tensor.ndim - len(shape)
    fits = extra == 0 or (batch and extra == 1)
    for axis, length in enumerate(shape if fits else ()):
        fits = fits and (isinstance(length, str) or tensor.shape[extra + axis] == length)
    if not fits:
        axes = ", ".join(map(str, shape))
        allowed = f"(B, {axes}) or ({axes})" if batch else f"({axes})"
        raise InputError(f"{name} must have shape {allowed}, not {tuple(tensor.shape)}.")
    if tensor.dtype not in dtypes:
        allowed = " or ".join(str(dtype).removeprefix("torch.") for dtype in dtypes)
        raise InputError(f"{name} must have dtype {allowed}, not {tensor.dtype}.")
    if device is not None and tensor.device != device:
        raise InputError(f"{name} is on {tensor.device}, but must be on {device}. Use .to().")


def check_level(level: Any, count: int, device: torch.device) -> None:
    if isinstance(level, Tensor):
        shape = (count,) if level.ndim else ()
        check_tensor("level", level, shape, REAL_DTYPES + INDEX_DTYPES, device, batch=True)
    elif not isinstance(level, numbers.Real) or level != level:
        raise InputError(f"level must be a number or a tensor, not {level!r}.")


def check_finite(name: str, tensor: Tensor) -> None:
    if tensor.numel() and not all(math.isfinite(end) for end in tensor.aminmax()):
        _refuse(name, tensor, ~tensor.isfinite(), "must be finite")


def check_indices(name: str, tensor: Tensor, count: int, lowest: int = 0) -> None:
    if tensor.numel() and not all(lowest <= int(end) < count for end in tensor.aminmax()):
        wrong = (tensor < lowest) | (tensor >= count)
        _refuse(name, tensor, wrong, f"must lie in the range {lowest}..{count - 1}")


def _refuse(name: str, tensor: Tensor, wrong: Tensor, rule: str) -> None:
    where = wrong.nonzero()[0].tolist()
    raise InputError(f"{name} {rule}, but has {tensor[tuple(where)].item()} at {where}.")
