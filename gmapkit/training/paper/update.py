"""One update of the paper's critic and one of its generator (Eq. 12 to 19)."""

from collections.abc import Callable, Collection, Iterable
from typing import Any, NamedTuple

import torch
from torch import Tensor, nn

from gmapkit.models.paper.editor import PaperEditor
from gmapkit.training.cuda_graph import Replayed
from gmapkit.training.losses import label_losses, symmetry_loss, weighted_sum
from gmapkit.training.world import World

LEARNING_RATE = 1e-4
WEIGHTS = {
    "adversarial": 1.0,
    "classification": 0.02,
    "regression": 0.05,
    "penalty": 0.2,
    "cycle": 2.0,
    "reconstruction": 0.1,
    "symmetry": 0.5,
}
GRADIENT_TARGET = 0.01
# The penalty differentiates the sum of the published critic's outputs. Other critics keep this
# count, so that a smaller map or a missing head does not change the balance of the losses.
CRITIC_OUTPUTS = 3 * 32 * 32


class Batch(NamedTuple):
    faces: Tensor
    """(B, N, 3) in millimetres."""
    source: Tensor
    target: Tensor
    rotations: Tensor
    scales: Tensor
    mix: Tensor
    """(B,) the real face's share in the point where the gradient is penalized."""


class PaperUpdate:
    """Call it with a `Batch` to train the editor on it; it returns the unweighted losses."""

    def __init__(
        self,
        editor: PaperEditor,
        world: World,
        dtype: torch.dtype,
        *,
        without: Collection[str] = (),
        compiled: bool = False,
        head_rate_share: float = 1.0,
    ) -> None:
        assert editor.critic is not None
        self.editor, self.dtype = editor, dtype
        self.weights = {name: 0.0 if name in without else w for name, w in WEIGHTS.items()}
        entries = torch.arange(len(editor.critic.classes), device=world.device)
        self._numeric = entries >= editor.class_count
        generator: Any = editor.generator
        self._critic: Any = editor.critic
        if compiled:
            generator = torch.compile(generator, dynamic=False)
            self._critic = torch.compile(self._critic, dynamic=False)
        self._round_trip = world.parallel(_RoundTrip(generator, editor, dtype))
        self._learning_critic = world.parallel(self._critic)

        # DDP's hooks are not recorded, so several GPUs launch their kernels one by one.
        recorded = world.device.type == "cuda" and world.size == 1

        def adam(*groups: tuple[Iterable[Tensor], float]) -> torch.optim.Adam:
            described = [
                {
                    "params": weights,
                    "share": share,
                    "lr": torch.zeros((), device=world.device) if recorded else 0.0,
                }
                for weights, share in groups
            ]
            return torch.optim.Adam(described, fused=True, capturable=recorded)

        heads = set(editor.critic.heads.parameters())
        trunk = [weight for weight in editor.critic.parameters() if weight not in heads]
        self.optimizers = {
            "generator": adam((editor.generator.parameters(), 1.0)),
            "critic": adam((trunk, 1.0), (editor.critic.heads.parameters(), head_rate_share)),
        }
        self._rate = 0.0
        self.set_learning_rate(LEARNING_RATE)
        self._run: Callable[..., dict[str, Tensor]] = (
            Replayed(self._update) if recorded else self._update
        )

    def set_learning_rate(self, rate: float) -> None:
        if rate == self._rate:
            return
        self._rate = rate
        for group in (g for adam in self.optimizers.values() for g in adam.param_groups):
            if isinstance(group["lr"], Tensor):  # a recorded step reads it from the device
                group["lr"].fill_(rate * group["share"])
            else:
                group["lr"] = rate * group["share"]

    def __call__(self, batch: Batch) -> dict[str, Tensor]:
        return self._run(*batch)

    def _update(self, *tensors: Tensor) -> dict[str, Tensor]:
        batch, editor, gmap = Batch(*tensors), self.editor, self.editor.gmap
        real = editor.normalize(batch.faces) @ (batch.rotations.mT * batch.scales[:, None, None])
        real_maps = gmap.rasterize(real)
        source, target = editor.encode(batch.source), editor.encode(batch.target)
        codes = torch.stack([target, source]).nan_to_num()
        for optimizer in self.optimizers.values():
            optimizer.zero_grad()

        # The critic's update leaves the generator alone, so these passes serve both updates.
        drawn, fake, fake_maps, kept, returned = self._round_trip(real_maps, codes)

        penalty, tangents, activations = self._penalty(
            torch.lerp(fake.detach(), real, batch.mix[:, None, None])
        )
        verdict = self._learning_critic(
            torch.cat([real_maps, fake_maps.detach()]),
            self.dtype,
            tangents=tangents,
            at=activations,
        )
        real_scores, fake_scores = verdict.realism.chunk(2)
        critic_losses = {
            "adversarial": fake_scores.mean() - real_scores.mean(),
            **label_losses(verdict.logits[: len(real)], source, self._numeric),
            "penalty": penalty + (verdict.slopes - verdict.slopes.detach()).sum(),
        }
        self._descend("critic", critic_losses)

        verdict = self._critic(fake_maps, self.dtype, frozen=True)
        upright = drawn.movedim(1, -1).flatten(1, 2) @ batch.rotations.repeat(2, 1, 1)
        upright = upright.unflatten(1, gmap.size).movedim(-1, 1) * gmap.mask
        symmetric = codes[..., editor.class_count - 2].flatten()
        generator_losses = {
            "adversarial": -verdict.realism.mean(),
            **label_losses(verdict.logits, target, self._numeric),
            "cycle": (returned - real).abs().mean(),
            "reconstruction": (kept - real).abs().mean(),
            "symmetry": symmetry_loss(upright, gmap.mirror_axis, symmetric),
        }
        self._descend("generator", generator_losses)
        return {
            f"{network}/{name}": loss.detach()
            for network, losses in (("critic", critic_losses), ("generator", generator_losses))
            for name, loss in losses.items()
        }

    def _penalty(self, mixed: Tensor) -> tuple[Tensor, Tensor, list[Tensor]]:
        """The gradient penalty, and what gives its gradient without a double backward pass.

        With g the critic's gradient at the faces and v the penalty's derivative by g, the penalty
        changes with the weights as v·g does for a fixed v: as the critic's slope along v.
        """
        rasterize = self.editor.gmap.rasterize
        verdict = self._critic(rasterize(mixed.requires_grad_()), self.dtype, frozen=True)
        (gradient,) = torch.autograd.grad(verdict.realism.sum(), mixed)
        steepness = (CRITIC_OUTPUTS * gradient.requires_grad_()).square().mean((1, 2)).sqrt()
        penalty = (steepness - GRADIENT_TARGET).square().mean()
        (direction,) = torch.autograd.grad(penalty, gradient)
        return penalty.detach(), rasterize(direction), verdict.activations

    def _descend(self, network: str, losses: dict[str, Tensor]) -> None:
        weighted_sum(losses, self.weights).backward()
        self.optimizers[network].step()


class _RoundTrip(nn.Module):
    """All of a step's generator passes in one call, which is what DDP expects."""

    def __init__(self, generator: nn.Module, editor: PaperEditor, dtype: torch.dtype) -> None:
        super().__init__()
        self.generator, self.dtype = generator, dtype
        self._rasterize, self._sample = editor.gmap.rasterize, editor.gmap.sample

    def forward(self, real_maps: Tensor, codes: Tensor) -> tuple[Tensor, ...]:
        drawn = self.generator(real_maps, codes, self.dtype)
        fake, kept = self._sample(drawn).chunk(2)
        fake_maps = self._rasterize(fake)
        returned = self._sample(self.generator(fake_maps, codes[1:], self.dtype))
        return drawn, fake, fake_maps, kept, returned
