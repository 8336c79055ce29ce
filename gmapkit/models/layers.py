"""Pieces that both recipes' generators and critics share."""

import math
from collections.abc import Sequence
from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

LEAK = 0.2
# Up to this many output pixels a layer is bound by its weights, which a CPU convolution repacks
# on every call.
FEW_PIXELS = 16


class Halving(nn.Module):
    """A 4×4 convolution of stride 2. The caller adds the bias."""

    patches: Tensor

    def __init__(self, inputs: int, outputs: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.weight = kernel(outputs, inputs, 4, 4)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.size = (size[0] // 2, size[1] // 2)
        padded = torch.arange((size[0] + 2) * (size[1] + 2)).view(size[0] + 2, -1)
        patches = padded.unfold(0, 4, 2).unfold(1, 4, 2).flatten()
        self.register_buffer("patches", patches, persistent=False)

    def forward(self, x: Tensor, dtype: torch.dtype, frozen: bool = False) -> Tensor:
        weight = unless_frozen(self.weight, frozen)
        if x.dtype != dtype:
            return convolve_positions(x, weight, dtype, 2, 1)
        if not x.is_cpu or self.size[0] * self.size[1] > FEW_PIXELS:
            return F.conv2d(x, weight.to(dtype), None, 2, 1)
        pixels = F.pad(x.movedim(1, -1), (0, 0, 1, 1, 1, 1)).flatten(1, 2)
        patches = pixels.index_select(1, self.patches).view(len(x), *self.size, -1)
        return F.linear(patches, flat_pixels(weight).to(dtype)).movedim(-1, 1)


class Halvings(nn.Module):
    """A stack of those with leaky ReLUs, while there are `channels` and pixels to halve."""

    def __init__(self, size: tuple[int, int], channels: Sequence[int]) -> None:
        super().__init__()
        depth = min(len(channels), min(size).bit_length()) - 1
        self.layers = nn.ModuleList(
            Halving(channels[i], channels[i + 1], (size[0] >> i, size[1] >> i))
            for i in range(depth)
        )
        self.numbers = [channels[i] * (size[0] >> i) * (size[1] >> i) for i in range(1, depth + 1)]
        """The size of each layer's result."""

    def initialize(self) -> None:
        for layer in self.layers:
            nn.init.kaiming_normal_(layer.get_parameter("weight"), LEAK)

    def forward(self, x: Tensor) -> list[Tensor]:
        """Each layer's result, in the dtype of `x`."""
        results = []
        for layer in cast(list[Halving], self.layers):
            bias = layer.bias[:, None, None].to(x.dtype)
            x = F.leaky_relu(layer(x, x.dtype) + bias, LEAK)
            results.append(x)
        return results


def unless_frozen(weight: Tensor, frozen: bool) -> Tensor:
    return weight.detach() if frozen else weight


def flat_pixels(images: Tensor) -> Tensor:
    """(B, C, H, W) -> (B, H·W·C), which is no copy of a channels-last image."""
    return images.movedim(1, -1).flatten(1)


def kernel(*shape: int) -> nn.Parameter:
    """Unset convolution weights, channels-last like the images that they meet."""
    return nn.Parameter(torch.empty(shape, memory_format=torch.channels_last))


def fill_fan_out_normal(weight: Tensor) -> None:
    with torch.no_grad():
        weight.copy_(torch.randn(weight.shape) * math.sqrt(2 / weight[:, 0].numel()))


def taps_inside(size: int, taps: int) -> Tensor:
    """(size, taps): 1 where that tap of a centred kernel falls on the image, not its padding."""
    places = torch.arange(size)[:, None] + torch.arange(taps) - taps // 2
    return ((places >= 0) & (places < size)).float()


def convolve_positions(
    images: Tensor, weight: Tensor, dtype: torch.dtype, stride: int, padding: int
) -> Tensor:
    """Convolve float32 positions in `dtype` without rounding them to it.

    bfloat16 would move them by up to 0.4 mm. Each goes in as two channels instead: a multiple of
    1/128, which bfloat16 holds exactly, and the small remainder.
    """
    if dtype == images.dtype:
        return F.conv2d(images, weight, None, stride, padding)
    coarse = (images.detach() * 128).round() / 128
    parts, weights = [coarse, images - coarse], [weight, weight]
    if images.is_cuda:  # tensor cores take channels in eights
        parts.append(torch.zeros_like(images[:, :2]))
        weights.append(torch.zeros_like(weight[:, :2]))
    return F.conv2d(_join(parts, dtype), _join(weights, dtype), None, stride, padding)


def _join(parts: list[Tensor], dtype: torch.dtype) -> Tensor:
    return torch.cat([part.to(dtype).movedim(1, -1) for part in parts], -1).movedim(-1, 1)
