"""Continuing charts outwards, so that filtering near their edges reads no empty pixels."""

import numbers

import torch
from torch import Tensor
from torch.nn.functional import pad

from gmapkit.errors import InputError
from gmapkit.ops.memory import as_rows

MAX_PADDING = 128


def check_padding(padding: int) -> None:
    whole = isinstance(padding, numbers.Integral) and not isinstance(padding, bool)
    if not (whole and 0 <= padding <= MAX_PADDING):
        raise InputError(f"padding must be 0 to {MAX_PADDING} pixels, not {padding!r}.")


def pad_charts(image: Tensor, covered: Tensor, padding: int, channels_last: bool) -> Tensor:
    """The (B, C, H, W) image with its `covered` (1 or B, H, W) pixels continued outwards."""
    rows = as_rows(image)
    padded = rows.gather(1, padding_sources(covered, padding)[..., None].expand_as(rows))
    padded = padded.transpose(1, 2).unflatten(2, image.shape[2:])
    return padded if channels_last else padded.contiguous()


def padding_sources(covered: Tensor, reach: int) -> Tensor:
    """(..., H·W): each pixel's nearest covered one within `reach`, or else itself."""
    # A key is a squared distance, then the offset in two digits, so one minimum finds all three.
    side, (height, width) = 2 * reach + 1, covered.shape[-2:]
    beyond = (reach**2 + 1) * side**2
    keys = (~covered).to(torch.int32 if 3 * beyond < 2**31 else torch.int64) * beyond
    for axis, digit, margins in ((-2, side, (0, 0, reach, reach)), (-1, 1, (reach, reach))):
        around, length = pad(keys, margins, value=beyond), keys.shape[axis]
        keys = keys + reach * digit
        for k in range(max(reach + 1 - length, 0), min(reach + length, side)):
            cost = (k - reach) ** 2 * side**2 + k * digit
            keys = torch.minimum(keys, around.narrow(axis, k, length) + cost)
    offsets = (keys // side % side - reach) * width + keys % side - reach
    own = torch.arange(height * width, device=covered.device)
    return own + torch.where(keys < beyond, offsets, 0).flatten(-2)
