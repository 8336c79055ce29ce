"""The attribute model that the residual recipe starts from, linear in the face and the labels."""

from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor, nn

from gmapkit.data.schema import Schema
from gmapkit.models.residual.inference import Evidence, read_performance
from gmapkit.models.residual.linear_parts import Packed, StrengthRegressor
from gmapkit.models.residual.linear_terms import Terms
from gmapkit.models.residual.registration_noise import RegistrationNoise

RIGID = 6
"""The basis starts with this many rigid motions, which say nothing about a face."""
IDENTITY_COMPONENTS = 128
COMMITTEE = 5
STRENGTH_LIMITS = (0.0, 2.5)
FAMILIAR_DIMENSIONS, FOREIGN_DIMENSIONS = 50, 5
"""What the basis misses of a face is taken as noise that is spread over this many directions.

Beyond what it misses of the training faces, that is the mark of another kind of face, whose
unfamiliar proportions are easily mistaken for an action.
"""
MIN_NOISE, IDENTITY_NOISE = 1e-2, 0.5
"""Variances of a coordinate, in mm²: the least assumed, and that of reading an identity."""


class Reading(NamedTuple):
    """A face taken apart."""

    identity: Tensor
    """(B, K) leading coordinates of the face at rest."""
    strengths: Tensor
    """(B, actions): how strongly it shows the actions that its label names."""
    manner: Tensor
    """(B, actions, V): the weights of their variations."""


class LinearModel(nn.Module):
    """face = resting face + the sum over its actions of their displacements.

    A displacement is strength × (offset + identity @ adaptation) + manner @ variations.
    Everything is expressed in an orthonormal basis: rigid motions, then the principal components
    of the resting faces, whose first K coordinates are the identity.
    """

    mean: Tensor
    variances: Tensor
    offsets: Tensor
    variations: Tensor
    strength_spread: Tensor
    label_mean: Tensor
    label_covariance: Tensor
    identity_scale: Tensor
    usual_left_over: Tensor

    def __init__(
        self,
        schema: Schema,
        terms: Terms,
        vertices: int,
        components: int,
        variations: int,
        registered: bool = False,
    ) -> None:
        super().__init__()
        self.schema, self.terms = schema, terms
        self.identity_size = min(components, IDENTITY_COMPONENTS)
        count, size = terms.action_count + terms.trait_count, RIGID + components
        self.basis = Packed(size, 3 * vertices)
        self.details = Packed(count, 3 * vertices)  # what the packed basis misses of the offsets
        self.adaptations = Packed(terms.action_count, self.identity_size, size)
        self.strength = StrengthRegressor(COMMITTEE, self.identity_size, terms.action_count)
        self.noise = RegistrationNoise(components, terms.action_count) if registered else None
        self.register_buffer("mean", torch.zeros(vertices, 3))
        self.register_buffer("variances", torch.ones(components))
        self.register_buffer("offsets", torch.zeros(count, size))  # actions, then traits
        self.register_buffer("variations", torch.zeros(terms.action_count, variations, size))
        self.register_buffer("strength_spread", torch.zeros(()))
        self.register_buffer("label_mean", torch.zeros(schema.width))
        self.register_buffer("label_covariance", torch.zeros(components, schema.width))
        self.register_buffer("identity_scale", torch.ones(self.identity_size))
        self.register_buffer("usual_left_over", torch.zeros(()))
        self.requires_grad_(False)

    def evidence(self, x: Tensor) -> Evidence:
        """The coordinates of (B, N, 3) faces, and how far each can be trusted.

        A face unlike the training data has much left over outside the basis, and its minor
        coordinates then count for little.
        """
        offsets = self.offsets[: self.terms.action_count, RIGID:]
        variations = self.variations[..., RIGID:]
        if self.noise:
            coordinates = (x - self.mean).flatten(1) @ self.basis.values[RIGID:].T
            return self.noise.evidence(coordinates, offsets, variations)
        coordinates, left_over = self.project(x)
        foreign = (left_over - 2 * self.usual_left_over).clamp_min(0)
        noise = left_over / FAMILIAR_DIMENSIONS + foreign / FOREIGN_DIMENSIONS + MIN_NOISE
        return Evidence(coordinates, 1 / (self.variances + noise[:, None]), offsets, variations)

    def project(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """Coordinates (B, R), and the sum of squares (B,) of what they leave out."""
        centred = (x - self.mean).flatten(1)
        coordinates = centred @ self.basis.values.T
        left_over = torch.addmm(centred, coordinates, self.basis.values, alpha=-1)
        return coordinates[:, RIGID:], left_over.square().sum(1)

    def without_rigid(self, displacements: Tensor) -> Tensor:
        """(B, N, 3) displacements less the small rigid motion that fits them best."""
        flat, motions = displacements.flatten(1), self.basis.values[:RIGID]
        return torch.addmm(flat, flat @ motions.T, motions, alpha=-1).view_as(displacements)

    def read(self, evidence: Evidence, actions: Tensor) -> Reading:
        """Take apart faces that show `actions`, alternating between identity and performance."""
        strengths = torch.ones_like(actions)
        variations = self.variations[:, : evidence.variations.shape[1], RIGID:]
        manner = actions.new_zeros(*actions.shape, variations.shape[1])
        adapted = torch.tensordot(actions, self.adaptations.values[..., RIGID:], 1)
        # With no action in the batch, all its faces have the same reader.
        acting = bool(actions.any())
        reader = identity_reader(
            adapted if acting else adapted[:1], self.variances[: self.identity_size]
        )

        coordinates = (
            self.noise.restored(evidence.coordinates) if self.noise else evidence.coordinates
        )
        offsets = self.offsets[: actions.shape[1], RIGID:]

        def identity() -> Tensor:
            shown = (actions * strengths) @ offsets + _varied(actions, manner, variations)
            return reader((coordinates - shown)[..., None])[..., 0]

        for _ in range(2 * acting):
            own = evidence._replace(offsets=self._observed_actions(identity()))
            strengths, manner = read_performance(own, actions, self.strength_spread)
            strengths = strengths.clamp(*STRENGTH_LIMITS)
        return Reading(identity(), strengths, manner)

    def at_rest(self, evidence: Evidence, reading: Reading, actions: Tensor) -> Evidence:
        """The evidence less the actions that were read from it."""
        shown = (actions * reading.strengths)[:, None] @ self._observed_actions(reading.identity)
        shown = shown[:, 0] + _varied(actions, reading.manner, evidence.variations)
        return evidence._replace(coordinates=evidence.coordinates - shown)

    def label_scores(self, resting: Evidence) -> Tensor:
        """(B, L): the regression of the labels on faces at rest, nearer the mean for odd ones."""
        precision = resting.precision.clamp_max(1) if self.noise else resting.precision
        return self.label_mean + (resting.coordinates * precision) @ self.label_covariance

    def displacement(self, reading: Reading, source: Tensor, target: Tensor) -> Tensor:
        """(B, N, 3): what takes a face that was read with the labels `source` to `target`."""
        traits = self.terms.traits(target) - self.terms.traits(source)
        trait_change = traits @ self.offsets[self.terms.action_count :]
        identity = reading.identity + trait_change[:, RIGID : RIGID + self.identity_size]

        # An action that the face already shows keeps its own strength and manner.
        before, after = self.terms.actions(source), self.terms.actions(target)
        expected = 1 + self.strength(identity * self.identity_scale).mean(0)
        added = expected.lerp(reading.strengths, before.clamp(0, 1)).clamp(*STRENGTH_LIMITS)
        amounts = (after - before) * torch.where(after > before, added, reading.strengths)
        own = before * reading.strengths
        removed = (before - after.clamp_min(0)).clamp_min(0)
        change = (
            trait_change
            + ((own + amounts)[:, None] @ self._actions_of(identity))[:, 0]
            - (own[:, None] @ self._actions_of(reading.identity))[:, 0]
            - _varied(removed, reading.manner, self.variations)
        )
        details = torch.cat([amounts, traits], 1) @ self.details.values
        return torch.addmm(details, change, self.basis.values).unflatten(1, (-1, 3))

    def _actions_of(self, identity: Tensor) -> Tensor:
        """(B, actions, RIGID + R): every action at strength 1, adapted to each identity."""
        adapted = (identity @ self.adaptations.values).transpose(0, 1)
        return self.offsets[: self.terms.action_count] + adapted

    def _observed_actions(self, identity: Tensor) -> Tensor:
        """(B, actions, R): those actions as they appear in the evidence."""
        actions = self._actions_of(identity)[..., RIGID:]
        return self.noise.observed(actions) if self.noise else actions


def identity_reader(adaptation: Tensor, variances: Tensor) -> Callable[[Tensor], Tensor]:
    """The function from faces less their actions' offsets, (..., R, B), to identities (..., K, B).

    `adaptation` (..., K, R) is what those actions add for each unit of identity, and `variances`
    (K,) are the identity's. Closed eyelids hide some of it, so the inverse is regularized.
    """
    effect = adaptation + torch.eye(*adaptation.shape[-2:], device=adaptation.device)
    ridge = torch.diag(IDENTITY_NOISE / variances + 1e-4)
    factors = torch.linalg.lu_factor_ex(effect @ effect.mT + ridge)[:2]
    return lambda faces: torch.linalg.lu_solve(*factors, effect @ faces)


def _varied(actions: Tensor, manner: Tensor, variations: Tensor) -> Tensor:
    return (actions[..., None] * manner).flatten(1) @ variations.flatten(0, 1)
