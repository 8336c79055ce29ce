"""The pyramid critic of the supplement's Table 2, after the map's rasterizer."""

from collections.abc import Sequence
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmapkit.models.layers import (
    Halving,
    fill_fan_out_normal,
    flat_pixels,
    kernel,
    taps_inside,
    unless_frozen,
)

MAX_DEPTH = 6
SLOPE = 0.01


class Verdict(NamedTuple):
    realism: Tensor
    """(B,) the mean of the heads' mean outputs."""
    logits: Tensor
    """(B, C) one for each entry of the code."""
    activations: list[Tensor]
    """Each layer's, detached."""
    slopes: Tensor
    """(T,) the derivatives of the realism along the tangents, if any were given."""


class Critic(nn.Module):
    """Halves the map up to six times, and judges every other scale.

    Without `pyramid` it judges the second last scale alone. Call `initialize`, or load weights.
    """

    def __init__(
        self, size: tuple[int, int], code_width: int, width: int, pyramid: bool = True
    ) -> None:
        super().__init__()
        depth = min(MAX_DEPTH, min(size).bit_length() - 2)
        channels = [3] + [width << i for i in range(depth)]
        sizes = [(size[0] >> i, size[1] >> i) for i in range(depth + 1)]
        self.layers = nn.ModuleList(
            Halving(channels[i], channels[i + 1], sizes[i]) for i in range(depth)
        )
        judged = range((depth - 1) % 2, depth, 2) if pyramid else [depth - 2]
        self.heads = nn.ModuleDict({str(i): _Head(channels[i + 1], sizes[i + 1]) for i in judged})
        self.classes = kernel(code_width, channels[-1], *sizes[-1])

    def initialize(self) -> None:
        for weight in self.parameters():
            if weight.ndim == 4:
                fill_fan_out_normal(weight)

    def forward(
        self,
        images: Tensor,
        dtype: torch.dtype = torch.float32,
        *,
        frozen: bool = False,
        tangents: Tensor | None = None,
        at: Sequence[Tensor] = (),
    ) -> Verdict:
        """Judge (B, 3, H, W) maps. With `frozen`, the weights get no gradients.

        The critic is piecewise linear, so its derivative along `tangents` (T, 3, H, W), at the
        maps that gave the activations `at`, is the same pass without biases and with their
        choice of slopes. It rides along in the batch.
        """
        count = len(images)
        x = images if tangents is None else torch.cat([images, tangents])
        scores, activations = [], []
        for i, layer in enumerate(self.layers):
            assert isinstance(layer, Halving)
            x = layer(x, dtype, frozen)
            bias = unless_frozen(layer.bias, frozen)[:, None, None].to(dtype)
            if tangents is None:
                x = F.leaky_relu(x + bias, SLOPE)
            else:
                x, along = x.split([count, len(tangents)])
                along = torch.ops.aten.leaky_relu_backward(along, at[i], SLOPE, False)
                x = torch.cat([F.leaky_relu(x + bias, SLOPE), along])
            activations.append(x.detach()[:count])
            if str(i) in self.heads:
                scores.append(self.heads[str(i)](x, frozen))
        score = torch.stack(scores).mean(0)
        logits = (
            flat_pixels(x[:count]).to(images.dtype)
            @ flat_pixels(unless_frozen(self.classes, frozen)).T
        )
        return Verdict(score[:count], logits, activations, score[count:])


class _Head(nn.Module):
    """The mean of a 3×3 convolution to one channel, as one float32 dot product."""

    rows: Tensor
    columns: Tensor

    def __init__(self, channels: int, size: tuple[int, int]) -> None:
        super().__init__()
        self.weight = kernel(1, channels, 3, 3)
        for name, length in zip(("rows", "columns"), size, strict=True):
            # A pixel is read by those taps whose output pixel exists.
            self.register_buffer(name, taps_inside(length, 3).flip(1), persistent=False)

    def forward(self, x: Tensor, frozen: bool) -> Tensor:
        weight = unless_frozen(self.weight, frozen)[0]
        shares = torch.einsum("iy,jx,cyx->ijc", self.rows, self.columns, weight)
        return (flat_pixels(x) * shares.flatten()).sum(1) / (x.shape[2] * x.shape[3])
