"""The default recipe: fit a linear model, then train a GAN on the map to correct it."""

import copy
import math
from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn
from torch.optim import Optimizer

from gmapkit.models.editor import Editor
from gmapkit.models.precision import compute_dtype
from gmapkit.models.residual.editor import ResidualEditor
from gmapkit.models.residual.network import Critic
from gmapkit.progress import Progress
from gmapkit.training.examples import Examples
from gmapkit.training.linear.cross_validation import fit_linear_model
from gmapkit.training.pairs import Partners
from gmapkit.training.recipe import HELD_OUT, Recipe, Step
from gmapkit.training.residual.validation import validate
from gmapkit.training.settings import Settings
from gmapkit.training.world import World


class Size(NamedTuple):
    width: int
    map_size: int
    batch: int
    """For each process."""


SIZES = {"cpu": Size(16, 64, 16), "cuda": Size(24, 128, 64)}
LEARNING_RATE = 2e-3
CRITIC_RATE_SHARE = 0.5
WARM_UP_STEPS = 50
AVERAGE_DECAY = 0.99
PAIRED_SHARE = 0.75
"""Of the meshes that have a partner; the others get a stranger's labels, as unpaired ones do."""
OUTLIER_MM = 1.0
"""The paired loss is quadratic below this distance, and linear above it."""
ADVERSARIAL_WEIGHT = 0.2
ANCHOR_WEIGHT = 0.02
R1_WEIGHT = 0.1
R1_INTERVAL = 8


class ResidualRecipe(Recipe):
    default_minutes = 3.0

    def __init__(self, examples: Examples, settings: Settings, world: World) -> None:
        super().__init__(examples, settings, world)
        self.size = SIZES[world.device.type]
        self.batch_size = world.check_batch(settings.batch_size or self.size.batch * world.size)
        minutes = self.default_minutes if settings.minutes is None else settings.minutes
        wanted = 2 * minutes if settings.steps is None else settings.steps / 250
        self.validations = min(2 + int(wanted), 50)

    def fit(self, progress: Progress) -> Editor:
        linear, estimator, weights, held_out = fit_linear_model(
            self.examples, self.settings.seed, progress
        )
        used = [f"{part} {weight:g}" for part, weight in weights._asdict().items()]
        self.findings = {"weights of the linear parts": ", ".join(used), HELD_OUT: held_out}
        editor = ResidualEditor(
            self.examples.gmap,
            self.examples.schema,
            rest=linear.terms.rest,
            curved=linear.terms.curved,
            components=len(linear.variances),
            variations=linear.variations.shape[1],
            calibrated=True,
            width=self.settings.width or self.size.width,
            map_size=min(self.size.map_size, *self.examples.gmap.size),
        )
        editor.linear, editor.estimator = linear, estimator
        editor.network.initialize()
        return editor

    def start(self, editor: Editor) -> dict[str, nn.Module | Optimizer]:
        """The editor's network becomes the running average of the generator that is trained."""
        assert isinstance(editor, ResidualEditor)
        self.editor = editor.requires_grad_(False)
        self.partners = Partners(
            self.examples, self.examples.training, editor.linear.terms.action_entries
        )
        self.generator = copy.deepcopy(editor.network).requires_grad_(True)
        self.critic = Critic(editor.settings["width"], editor.schema.width).to(self.world.device)
        dtype = compute_dtype(self.settings.precision, self.world.device)
        self._generate = self.world.parallel(_InPrecision(self.generator, dtype))
        self._judge = _InPrecision(self.critic, dtype)
        self._critic_loss = self.world.parallel(_CriticLoss(self._judge))
        self.generator_adam, self.critic_adam = (
            torch.optim.Adam(network.parameters(), betas=betas, fused=True)
            for network, betas in ((self.generator, (0.9, 0.99)), (self.critic, (0.5, 0.99)))
        )
        return {
            "generator": self.generator,
            "critic": self.critic,
            "generator_adam": self.generator_adam,
            "critic_adam": self.critic_adam,
        }

    def step(self, step: Step) -> dict[str, Tensor]:
        examples, editor = self.examples, self.editor
        rows, target_rows, paired = self._draw(step.rng)
        x, real = examples.faces(rows), examples.faces(target_rows)
        given, wanted = (examples.labels[examples.upload(each)] for each in (rows, target_rows))
        # An attribute that either mesh lacks is neither edited nor judged.
        wanted = torch.where(given.isnan(), given, wanted)
        source, target = editor.complete(x, given, wanted)
        reading = editor.read(x, source)
        correction = editor.correction(self._generate, x, reading, source, target)
        edited = x + editor.linear.displacement(reading, source, target) + correction
        image = editor.image(edited)

        rate = (self.settings.learning_rate or LEARNING_RATE) * _rate_share(step)
        penalize = step.index % R1_INTERVAL == 0
        critic_loss = self._critic_loss(editor.image(real), image.detach(), wanted, penalize)
        _descend(self.critic_adam, critic_loss, CRITIC_RATE_SHARE * rate)

        self.critic.requires_grad_(False)
        adversarial = (F.softplus(-self._judge(image, wanted)).mean(1) * ~paired).mean()
        self.critic.requires_grad_(True)
        # Plain distances would pin the network at zero, where most vertices are right already.
        squares = editor.linear.without_rigid(edited - real).square().sum(-1)
        error = (((squares + OUTLIER_MM**2).sqrt().mean(1) - OUTLIER_MM) * paired).mean()
        # Without a pair, nothing else keeps the network from changing who the person is.
        anchor = (correction.square().sum(-1).mean(1) * ~paired).mean()
        loss = error + ANCHOR_WEIGHT * anchor + ADVERSARIAL_WEIGHT * adversarial
        _descend(self.generator_adam, loss, rate)
        self._update_average(step.index)
        losses = {"paired": error, "anchor": anchor, "adversarial": adversarial}
        return {name: value.detach() for name, value in (losses | {"critic": critic_loss}).items()}

    def validate(self) -> dict[str, float]:
        return validate(self.editor, self.examples)

    def _draw(self, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray, Tensor]:
        """Source rows, the rows whose labels they are to get, and which of those are partners."""
        rows, strangers = rng.choice(self.examples.training, (2, self.batch_size))
        partners = self.partners.draw(rows, rng)
        paired = (partners != rows) & (rng.random(self.batch_size) < PAIRED_SHARE)
        share = self.world.share
        targets = np.where(paired, partners, strangers)
        return share(rows), share(targets), self.examples.upload(share(paired))

    @torch.no_grad()
    def _update_average(self, index: int) -> None:
        weight = max(1 - AVERAGE_DECAY, 4 / (index + 4))
        averages, latest = self.editor.network.parameters(), self.generator.parameters()
        for average, parameter in zip(averages, latest, strict=True):
            average.lerp_(parameter, weight)


class _InPrecision(nn.Module):
    """Runs a network in `dtype`, between float32 inputs and outputs."""

    def __init__(self, network: nn.Module, dtype: torch.dtype) -> None:
        super().__init__()
        self.network, self.dtype = network, dtype

    def forward(self, image: Tensor, *conditions: Tensor) -> Tensor:
        with torch.autocast(image.device.type, self.dtype, enabled=self.dtype != torch.float32):
            return self.network(image, *conditions).float()


class _CriticLoss(nn.Module):
    """The logistic loss, now and then with the R1 penalty (Mescheder et al., 2018)."""

    def __init__(self, critic: nn.Module) -> None:
        super().__init__()
        self.critic = critic

    def forward(self, real: Tensor, fake: Tensor, labels: Tensor, penalize: bool) -> Tensor:
        scores = self.critic(real.requires_grad_(penalize), labels)
        loss = F.softplus(-scores).mean() + F.softplus(self.critic(fake, labels)).mean()
        if penalize:
            (slopes,) = torch.autograd.grad(scores.mean(1).sum(), real, create_graph=True)
            loss = loss + R1_WEIGHT * R1_INTERVAL / 2 * slopes.square().sum() / len(real)
        return loss


def _rate_share(step: Step) -> float:
    return min((step.index + 1) / WARM_UP_STEPS, 1) * (1 + math.cos(math.pi * step.fraction)) / 2


def _descend(optimizer: Optimizer, loss: Tensor, rate: float) -> None:
    optimizer.param_groups[0]["lr"] = rate
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
