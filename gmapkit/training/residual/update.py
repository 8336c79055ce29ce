"""One update of the default recipe's critic, and one of its generator."""

import copy
from collections.abc import Collection
from typing import NamedTuple

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from gmapkit.models.residual.editor import ResidualEditor
from gmapkit.models.residual.generator import UNIT_MM
from gmapkit.training.losses import label_losses, mirrors_face, symmetry_loss, weighted_sum
from gmapkit.training.residual.critic import Critic
from gmapkit.training.settings import ABLATIONS
from gmapkit.training.world import World


class Tuning(NamedTuple):
    learning_rate: float
    critic_rate: float
    critic_decay: float
    momentum: float
    weights: dict[str, float]


_COMMON = {"adversarial": 1.0, "classification": 0.04, "regression": 0.04, "cycle": 1.0}
FROM_NOTHING = Tuning(
    2e-3, 2e-3, 0.3, 0.5, _COMMON | {"reconstruction": 0.02, "symmetry": 0.2, "paired": 10.0}
)
# Little is left to learn, so the critic would soon know the training faces by heart.
FROM_LINEAR = Tuning(
    1e-3, 2e-3, 1.0, 0.0, _COMMON | {"reconstruction": 1.0, "symmetry": 1.0, "paired": 3.0}
)
ALL_PAIRED_WEIGHT = 30.0
"""Beside attributes without pairs, so heavy a loss would take over the layers that they share."""
CRITIC_WEIGHTS = {"adversarial": 1.0, "classification": 1.0, "regression": 0.05, "penalty": 2.5}
DECAY_STEPS = 2500
"""The critic's weights decay for so long. More would wear away its head on the whole face."""
PENALTY_INTERVAL = 8
CYCLED_SHARE = 0.5
AVERAGE_DECAY = 0.997
OUTLIER_MM = 0.3
"""The paired loss is quadratic below this distance, and linear above it."""


class Batch(NamedTuple):
    faces: Tensor
    """(B, N, 3) in millimetres."""
    given: Tensor
    wanted: Tensor
    """(B, L) labels, with NaN at the same places."""
    paired: Tensor
    """(P,) the faces whose true results are known."""
    truths: Tensor
    """(P, N, 3)."""


class Update:
    """Trains a copy of the editor's generator, which itself becomes that copy's running average."""

    def __init__(
        self,
        editor: ResidualEditor,
        world: World,
        dtype: torch.dtype,
        without: Collection[str],
        learning_rate: float | None,
        all_paired: bool,
    ) -> None:
        assert editor.generator is not None
        self.editor, self.average, self.dtype = editor, editor.generator, dtype
        gmap, schema, device = editor.network_map, editor.schema, world.device
        tuning = FROM_LINEAR if editor.linear_edits else FROM_NOTHING
        scale = learning_rate / tuning.learning_rate if learning_rate else 1.0
        self.rates = (scale * tuning.learning_rate, scale * tuning.critic_rate)
        ablated = set(without) & set(ABLATIONS)  # a linear part is called regression too
        self.weights = {name: w * (name not in ablated) for name, w in tuning.weights.items()}
        if all_paired:
            self.weights["paired"] = ALL_PAIRED_WEIGHT
        if not mirrors_face(gmap, editor.linear.mean):
            self.weights["symmetry"] = 0.0
        self._asymmetric = torch.tensor(schema.asymmetric_entries, device=device).float()
        self._numeric = torch.tensor(schema.numeric_entries, device=device)

        self.generator = copy.deepcopy(self.average).requires_grad_(True)
        self.generator.trust.fill_(1)
        width = editor.settings["width"]
        self.critic = Critic(gmap.size, schema.width, width, "pyramid" not in without).to(device)
        self._round_trip = world.parallel(_RoundTrip(self))
        self._critic_losses = world.parallel(_CriticLosses(self.critic, self._numeric))
        self._decay = tuning.critic_decay
        self.generator_adam, self.critic_adam = (
            torch.optim.AdamW(
                net.parameters(), betas=(tuning.momentum, 0.99), weight_decay=0, fused=True
            )
            for net in (self.generator, self.critic)
        )

    def __call__(self, batch: Batch, index: int, rate_share: float) -> dict[str, Tensor]:
        """Returns the unweighted losses."""
        editor, faces = self.editor, batch.faces
        for adam, rate in zip((self.generator_adam, self.critic_adam), self.rates, strict=True):
            adam.param_groups[0]["lr"] = rate * rate_share
            adam.zero_grad()
        self.critic_adam.param_groups[0]["weight_decay"] = self._decay * (index < DECAY_STEPS)
        source, target = editor.complete(faces, batch.given, batch.wanted)
        start = editor.start(faces, source, target)
        real = self.generator.contrast(editor.image(faces), source, self.dtype)
        drawn, edited, fake, returned = self._round_trip(real, start, source, target)

        critic_losses = self._critic_losses(real, fake.detach(), batch, index)
        weighted_sum(critic_losses, CRITIC_WEIGHTS).backward()
        self.critic_adam.step()

        self.critic.requires_grad_(False)
        scores, logits = self.critic(fake, batch.wanted)
        self.critic.requires_grad_(True)
        # A true result says more than these priors do.
        unpaired = torch.ones_like(scores[:, 0]).index_fill_(0, batch.paired, 0)
        symmetric = unpaired * ((target - source).abs() @ self._asymmetric == 0)
        misses = editor.linear.without_rigid(edited[batch.paired] - batch.truths).square()
        misses = (misses @ misses.new_ones(3) + OUTLIER_MM**2).sqrt() - OUTLIER_MM
        losses = {
            "adversarial": F.softplus(-scores).mean(),
            **label_losses(logits, batch.wanted, self._numeric),
            "cycle": (drawn[: len(returned)] + returned).abs().mean(),
            "reconstruction": (drawn.abs().mean((1, 2, 3)) * unpaired).mean(),
            "symmetry": symmetry_loss(drawn, editor.gmap.mirror_axis, symmetric),
            "paired": misses.mean(1).sum() / (UNIT_MM * len(faces)),
        }
        weighted_sum(losses, self.weights).backward()
        self.generator_adam.step()

        with torch.no_grad():
            for mean, new in zip(
                self.average.parameters(), self.generator.parameters(), strict=True
            ):
                mean.lerp_(new, max(1 - AVERAGE_DECAY, 4 / (index + 4)))
        return {
            f"{network}/{name}": loss.detach()
            for network, each in (("critic", critic_losses), ("generator", losses))
            for name, loss in each.items()
        }


class _RoundTrip(nn.Module):
    """All of a step's generator passes in one call, which is what DDP expects."""

    def __init__(self, update: Update) -> None:
        super().__init__()
        self.generator, self._update = update.generator, update

    def forward(self, real: Tensor, start: Tensor, source: Tensor, target: Tensor) -> tuple:
        editor, generator = self._update.editor, self.generator
        drawn = generator(real, source, target) * editor.network_map.mask
        edited = start + editor.network_map.sample(drawn * UNIT_MM)
        fake = generator.contrast(editor.image(edited), target, real.dtype)
        some = slice(max(1, int(CYCLED_SHARE * len(fake))))
        returned = generator(fake[some], target[some], source[some]) * editor.network_map.mask
        return drawn, edited, fake, returned


class _CriticLosses(nn.Module):
    """The logistic loss, now and then with the R1 penalty (Mescheder et al., 2018)."""

    def __init__(self, critic: Critic, numeric: Tensor) -> None:
        super().__init__()
        self.critic, self._numeric = critic, numeric

    def forward(self, real: Tensor, fake: Tensor, batch: Batch, index: int) -> dict[str, Tensor]:
        scores, logits = self.critic(
            torch.cat([real, fake]), torch.cat([batch.given, batch.wanted])
        )
        real_scores, fake_scores = scores.chunk(2)
        penalty = scores.new_zeros(())
        if index % PENALTY_INTERVAL == 0:
            real = real.detach().requires_grad_()
            total = self.critic(real, batch.given)[0].mean(1).sum()
            (slopes,) = torch.autograd.grad(total, real, create_graph=True)
            penalty = PENALTY_INTERVAL * slopes.float().square().sum() / len(real)
        return {
            "adversarial": F.softplus(-real_scores).mean() + F.softplus(fake_scores).mean(),
            **label_losses(logits[: len(real)], batch.given, self._numeric),
            "penalty": penalty,
        }
