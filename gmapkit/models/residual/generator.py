"""The default recipe's generator: a map of the face in, a map of its displacement out."""

from typing import cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmapkit.models.layers import Halvings, flat_pixels

UNIT_MM = 3.0
"""Of the maps that the networks read and write."""
CODE_WIDTH = 64
SPREAD_FLOOR = 0.1
"""Of the median spread, so that pixels which never vary are not magnified."""
# Adam moves every weight at one rate, so these set how fast each level of detail is learned.
COARSE_SCALE, MIDDLE_SCALE, FINE_SCALE = 3.0, 1.5, 0.9


class Contrast(nn.Module):
    """A map beside its differences between neighbouring pixels, each over its usual spread.

    People differ mostly in smooth ways, which would drown an expression in the map itself.
    """

    CHANNELS = 9
    filters: Tensor
    means: Tensor
    gains: Tensor

    def __init__(self, size: tuple[int, int], label_width: int) -> None:
        super().__init__()
        stencils = torch.zeros(3, 3, 3)
        stencils[:, 1, 1] = 1
        stencils[1, 1, 2] = stencils[2, 2, 1] = -1
        filters = torch.einsum("kyx,oi->koiyx", stencils, torch.eye(3)).flatten(0, 1)
        self.register_buffer("filters", filters, persistent=False)
        self.register_buffer("means", torch.zeros(label_width, *size, 3))
        self.register_buffer("gains", torch.zeros(*size, self.CHANNELS))

    def fit(self, images: Tensor, labels: Tensor, centred: bool) -> None:
        """If `centred`, each label's mean map is taken out too, which leaves how people differ."""
        if centred:
            rows = torch.linalg.pinv(labels.nan_to_num().double(), rtol=1e-6).float()
            self.means.copy_(torch.tensordot(rows, images.movedim(1, -1), 1))
        images = self._centred(images, labels)
        spreads = F.conv2d(images, self.filters, padding=1).square().mean(0).sqrt().movedim(0, -1)
        self.gains.copy_(1 / (spreads + SPREAD_FLOOR * spreads.flatten(0, 1).median(0)[0] + 1e-3))

    def forward(self, images: Tensor, labels: Tensor, dtype: torch.dtype | None = None) -> Tensor:
        """(B, 3, H, W) -> (B, 9, H, W)."""
        filtered = F.conv2d(self._centred(images, labels), self.filters, padding=1)
        return (filtered * self.gains.movedim(-1, 0)).to(dtype or images.dtype)

    def _centred(self, images: Tensor, labels: Tensor) -> Tensor:
        return images - torch.tensordot(labels.nan_to_num(), self.means, 1).movedim(-1, 1)


class Generator(nn.Module):
    """Decodes learned maps of the labels that change, weighted by a code of the face.

    The result is proportional to the change, so a label that stays moves nothing. There is no
    normalization, which would remove a label's size, and no transposed convolution, which would
    leave a checkerboard.
    """

    trust: Tensor
    """(L,): 1 for the label entries whose changes it corrects, else 0."""

    def __init__(self, size: tuple[int, int], label_width: int, width: int) -> None:
        super().__init__()
        self.contrast = Contrast(size, label_width)
        self.encoder = Halvings(size, [Contrast.CHANNELS, width, 2 * width, 2 * width])
        self.face_code = nn.Linear(self.encoder.numbers[-1], CODE_WIDTH, bias=False)
        self.label_code = nn.Linear(2 * label_width, CODE_WIDTH)
        self.gains = nn.Linear(CODE_WIDTH, 2 * label_width + 2 * width)

        middle = -(-width // 2)
        self.coarse, self.middle, self.fine = (
            nn.Parameter(torch.zeros(label_width, -(-size[0] // k), -(-size[1] // k), channels))
            for k, channels in ((4, 2 * width), (2, middle), (1, 3))
        )
        self.up = nn.ModuleList(
            nn.Conv2d(inputs, outputs, 3, padding=1, bias=False)
            for inputs, outputs in ((2 * width, middle), (middle, 3))
        )
        self.register_buffer("trust", torch.zeros(label_width))

    @torch.no_grad()
    def initialize(self, images: Tensor, labels: Tensor, centred: bool) -> None:
        """Start at no displacement, for faces whose maps are like `images`."""
        self.contrast.fit(images, labels, centred)
        self.encoder.initialize()
        self.face_code.weight.normal_(0, 0.1)
        for weight in self.gains.parameters():
            weight.zero_()
        for layer, scale in zip(self.up, (1, 0.3), strict=True):
            weight = layer.get_parameter("weight")
            nn.init.kaiming_normal_(weight, nonlinearity="linear").mul_(scale)

    def forward(self, contrast: Tensor, source: Tensor, target: Tensor) -> Tensor:
        """Maps from `self.contrast`, in whose dtype it computes -> (B, 3, H, W)."""
        dtype, labels = contrast.dtype, len(self.trust)
        seen = flat_pixels(self.encoder(contrast)[-1])
        code = F.linear(seen, self.face_code.weight.to(dtype)) / seen.shape[1] ** 0.5
        code = F.silu(code + self.label_code(torch.cat([source, target], 1)))
        added, removed, channels = (1 + self.gains(code)).tensor_split([labels, 2 * labels], 1)
        change = (target - source) * self.trust
        amounts = change * torch.where(change > 0, added, removed)

        def drawn(maps: Tensor, scale: float) -> Tensor:
            return torch.tensordot(amounts * scale, maps, 1).movedim(-1, 1)

        x = drawn(self.coarse, COARSE_SCALE) * channels[..., None, None]
        levels = ((self.middle, MIDDLE_SCALE), (self.fine, FINE_SCALE))
        for layer, (maps, scale) in zip(cast(list[nn.Conv2d], self.up), levels, strict=True):
            x = F.conv2d(x.to(dtype), layer.weight.to(dtype), padding=1).to(maps.dtype)
            x = F.interpolate(x, maps.shape[1:3], mode="bilinear") + drawn(maps, scale)
        return x
