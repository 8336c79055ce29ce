"""The network of models that were stored in formats 1 and 2. Nothing trains it any more."""

from itertools import pairwise

import torch
import torch.nn.functional as F
from torch import Tensor, nn

INPUT_UNIT_MM = 4.0
CODE_WIDTH = 32
CONDITION_WIDTH = 64


class Corrector(nn.Module):
    """A small U-Net whose decoder is modulated by the label and by a code of the whole face."""

    def __init__(self, width: int, label_width: int, code_width: int) -> None:
        super().__init__()
        channels = [width, 2 * width, 3 * width, 4 * width]
        # Two more channels tell the convolutions where on the face they are.
        self.down = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 3, stride=2 if level else 1, padding=1)
            for level, (inputs, outputs) in enumerate(pairwise([5, *channels]))
        )
        self.condition = nn.Sequential(
            nn.Linear(label_width + min(code_width, CODE_WIDTH), CONDITION_WIDTH),
            nn.SiLU(),
            nn.Linear(CONDITION_WIDTH, CONDITION_WIDTH),
            nn.SiLU(),
        )
        rising = channels[::-1]
        self.modulations = nn.ModuleList(nn.Linear(CONDITION_WIDTH, 2 * c) for c in rising)
        self.up = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 3, padding=1) for inputs, outputs in pairwise(rising)
        )
        self.head = nn.Conv2d(width, 3, 3, padding=1, bias=False)

    def forward(self, image: Tensor, code: Tensor, source: Tensor, target: Tensor) -> Tensor:
        """(B, 3, H, W) -> the same: the output for `target` less the output for `source`."""
        skips = []
        features, code = _with_positions(image / INPUT_UNIT_MM), code[:, :CODE_WIDTH]
        for convolution in self.down:
            features = F.silu(convolution(features))
            skips.append(features)
        after, before = (
            self._decode(skips, self.condition(torch.cat([labels, code], 1)))
            for labels in (target, source)
        )
        return self.head(after - before)

    def _decode(self, skips: list[Tensor], condition: Tensor) -> Tensor:
        features = skips[-1]
        for level, modulation in enumerate(self.modulations):
            if level:
                skip = skips[-1 - level]
                coarse = self.up[level - 1](features)
                features = skip + F.interpolate(coarse, skip.shape[-2:], mode="bilinear")
            scale, shift = modulation(condition)[..., None, None].chunk(2, 1)
            features = F.silu(torch.addcmul(shift, features, 1 + scale))
        return features


def _with_positions(image: Tensor) -> Tensor:
    ramps = [torch.linspace(-1, 1, size, device=image.device) for size in image.shape[-2:]]
    positions = torch.stack(torch.meshgrid(ramps, indexing="ij")).expand(len(image), -1, -1, -1)
    return torch.cat([image, positions], 1).contiguous(memory_format=torch.channels_last)
