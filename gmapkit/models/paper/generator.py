"""The generator of the supplement's Table 1, between the map's two operators."""

import math

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmapkit.models.layers import convolve_positions, fill_fan_out_normal, kernel, taps_inside

BLOCKS = 6
WIDE = 7  # the kernel size of the first and last convolutions
EPSILON = 1e-5


class Generator(nn.Module):
    """Maps of positions in, maps of positions out. Call `initialize`, or load weights."""

    def __init__(self, size: tuple[int, int], code_width: int, width: int) -> None:
        super().__init__()
        self.first = _Stem(size, code_width, width)
        self.down = nn.ModuleList(_Layer(c, 2 * c, 4, stride=2) for c in (width, 2 * width))
        self.blocks = nn.ModuleList(_Layer(4 * width, 4 * width, 3) for _ in range(2 * BLOCKS))
        self.up = nn.ModuleList(
            _Layer(2 * c, c, 4, stride=2, transposed=True) for c in (2 * width, width)
        )
        self.last = kernel(3, width, WIDE, WIDE)

    def initialize(self) -> None:
        for layer in self.modules():
            if isinstance(layer, _Layer) and layer.transposed:
                nn.init.kaiming_uniform_(layer.weight, math.sqrt(5))  # as nn.ConvTranspose2d does
            elif isinstance(layer, _Layer | _Stem):
                fill_fan_out_normal(layer.weight)
        fill_fan_out_normal(self.last)

    def forward(self, images: Tensor, codes: Tensor, dtype: torch.dtype = torch.float32) -> Tensor:
        """(B, 3, H, W) maps under each of K sets of codes (K, B, C): (K·B, 3, H, W) float32.

        The layers between compute in `dtype`.
        """
        x = self.first(images, codes, dtype).relu_()
        for layer in self.down:
            x = layer(x).relu_()
        for i in range(BLOCKS):
            x = x + self.blocks[2 * i + 1](self.blocks[2 * i](x).relu_())
        for layer in self.up:
            x = layer(x).relu_()
        return _to_positions(x, self.last)


class _InstanceNorm(nn.Module):
    """Keeps channels-last images as they are, which torch's instance norm does not."""

    def __init__(self, channels: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.ones(channels))
        self.bias = nn.Parameter(torch.zeros(channels))

    def forward(self, x: Tensor) -> Tensor:
        if x.is_cpu:
            # Batch norm has the one fast channels-last backward pass on the CPU.
            each = [
                F.batch_norm(image, None, None, self.weight, self.bias, True, eps=EPSILON)
                for image in x.split(1)
            ]
            return each[0] if len(each) == 1 else torch.cat(each)
        values = x.to(self.weight.dtype)
        variance, mean = torch.var_mean(values, (2, 3), correction=0, keepdim=True)
        gain = self.weight[:, None, None] * (variance + EPSILON).rsqrt()
        return ((values - mean) * gain + self.bias[:, None, None]).to(x.dtype)


class _Layer(nn.Module):
    def __init__(
        self, inputs: int, outputs: int, taps: int, stride: int = 1, transposed: bool = False
    ) -> None:
        super().__init__()
        self.weight = kernel(*((inputs, outputs) if transposed else (outputs, inputs)), taps, taps)
        self.norm = _InstanceNorm(outputs)
        self.stride, self.transposed = stride, transposed

    def forward(self, x: Tensor) -> Tensor:
        convolve = F.conv_transpose2d if self.transposed else F.conv2d
        return self.norm(convolve(x, self.weight.to(x.dtype), None, self.stride, 1))


class _Stem(nn.Module):
    """The first layer, over the positions and one constant plane for each entry of the code.

    The planes are never built. Away from the border they add a constant, which the norm removes,
    and the zero padding makes only 7×7 different sums of their taps: a small table.
    """

    taps: Tensor
    row_kinds: Tensor
    column_kinds: Tensor

    def __init__(self, size: tuple[int, int], code_width: int, width: int) -> None:
        super().__init__()
        self.weight = kernel(width, 3 + code_width, WIDE, WIDE)
        self.norm = _InstanceNorm(width)
        # An eighth, unused kind of row suits tensor cores.
        taps = F.pad(taps_inside(WIDE, WIDE), (0, 0, 0, 1))
        self.register_buffer("taps", taps, persistent=False)
        for name, length in zip(("row_kinds", "column_kinds"), size, strict=True):
            kinds = (taps_inside(length, WIDE)[:, None] == taps).all(-1).float()
            self.register_buffer(name, kinds, persistent=False)

    def forward(self, images: Tensor, codes: Tensor, dtype: torch.dtype) -> Tensor:
        seen = convolve_positions(images, self.weight[:, :3], dtype, 1, WIDE // 2).movedim(1, -1)
        per_tap = torch.einsum("kbc,ocyx->kbyxo", codes, self.weight[:, 3:])
        table = torch.einsum("iy,jx,kbyxo->kbijo", self.taps, self.taps, per_tap)
        table = table - per_tap.sum((2, 3), keepdim=True)
        rows = (self.column_kinds @ table).flatten(3).to(dtype)
        border = (self.row_kinds.to(dtype) @ rows).unflatten(3, seen.shape[2:])
        return self.norm((border + seen).flatten(0, 1).movedim(-1, 1))


def _to_positions(x: Tensor, weight: Tensor) -> Tensor:
    """The last convolution, with each row of its kernel as output channels of its own.

    Three channels would leave most of a vector unit idle, and the rows are summed in float32.
    """
    rows = F.pad(weight.permute(2, 0, 3, 1), (0, 0, 0, 0, 0, 1, 0, 1)).flatten(0, 1)
    rows = rows[:, None].movedim(-1, 1).to(x.dtype)  # (8 rows × 4 coordinates, C, 1, 7)
    half = WIDE // 2
    partial = F.conv2d(x, rows, padding=(0, half)).movedim(1, -1).unflatten(-1, (WIDE + 1, 4))
    # Negative padding crops, so each part moves by its row's distance from the kernel's middle.
    shifted = [
        F.pad(part, (0, 0, 0, 0, half - i, i - half))
        for i, part in enumerate(partial.unbind(3)[:WIDE])
    ]
    return sum(shifted[1:], shifted[0].to(weight.dtype))[..., :3].contiguous().movedim(-1, 1)
