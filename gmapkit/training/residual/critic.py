"""The default recipe's critic: the paper's pyramid and classifier, conditioned by projection."""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmapkit.models.layers import LEAK, Halvings, flat_pixels
from gmapkit.models.residual.generator import Contrast

WIDTH_FACTORS = (1, 2, 4, 4, 8)
HIDDEN = 64
# As in the generator, these set how fast the heads learn.
MAP_SCALE, WHOLE_FACE_SCALE = 16.0, 3.0


class Critic(nn.Module):
    """Halves the map five times, and judges every other scale against a learned map of the label.

    One more head sees the whole face at once, and so whether an expression suits its person.
    Without `pyramid`, it judges the middle scale alone.
    """

    def __init__(self, size: tuple[int, int], label_width: int, width: int, pyramid: bool) -> None:
        super().__init__()
        self.trunk = Halvings(size, [Contrast.CHANNELS, *(width * k for k in WIDTH_FACTORS)])
        self.trunk.initialize()
        numbers = self.trunk.numbers
        judged = range(0, len(numbers), 2) if pyramid else [len(numbers) // 2]
        # The last row is what every real face has, whatever its label.
        self.maps = nn.ParameterDict(
            {str(i): torch.zeros(label_width + 1, numbers[i]) for i in judged}
        )
        self.classes = nn.Linear(numbers[-1], label_width)
        self.whole_face = None
        if pyramid:
            self._level = min(1, len(numbers) - 1)
            self.whole_face = _WholeFace(numbers[self._level], label_width)

    def forward(self, contrast: Tensor, labels: Tensor) -> tuple[Tensor, Tensor]:
        """(B, heads) scores and (B, L) logits. Unknown labels, NaN, have no part in the scores."""
        levels = [flat_pixels(x) for x in self.trunk(contrast)]
        labels = labels.nan_to_num()
        rows = F.pad(labels, (0, 1), value=1)
        scores = [
            MAP_SCALE * (_project(levels[int(i)], maps) * rows).sum(1)
            for i, maps in self.maps.items()
        ]
        if self.whole_face is not None:
            scores.append(self.whole_face(levels[self._level], labels))
        return torch.stack(scores, 1), self.classes(levels[-1].float())


class _WholeFace(nn.Module):
    def __init__(self, inputs: int, label_width: int) -> None:
        super().__init__()
        self.weight = nn.Parameter(torch.randn(HIDDEN, inputs))
        self.shifts = nn.Parameter(torch.randn(label_width, HIDDEN))
        self.outputs = nn.Parameter(torch.zeros(label_width, HIDDEN))

    def forward(self, features: Tensor, labels: Tensor) -> Tensor:
        hidden = F.leaky_relu(_project(features, self.weight) + labels @ self.shifts, LEAK)
        return WHOLE_FACE_SCALE * (hidden * (labels @ self.outputs)).sum(1)


def _project(features: Tensor, rows: Tensor) -> Tensor:
    return F.linear(features, rows.to(features.dtype)).float() / features.shape[1] ** 0.5
