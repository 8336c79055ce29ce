"""From labelled faces to a `LinearModel`, with any choice of its learned parts."""

from copy import deepcopy
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor

from gmapkit.models.residual.inference import STRENGTH_SPREAD
from gmapkit.models.residual.linear import IDENTITY_COMPONENTS, MIN_NOISE, RIGID, LinearModel
from gmapkit.models.residual.linear_parts import StrengthRegressor
from gmapkit.models.residual.linear_terms import Terms
from gmapkit.training.examples import Examples
from gmapkit.training.linear.basis import Basis, fit_basis
from gmapkit.training.linear.decomposition import Decomposition, label_regression, principal_axes
from gmapkit.training.linear.locality import LocalityPrior
from gmapkit.training.linear.selection import choose_meshes, with_known_actions
from gmapkit.training.linear.strength import fit_strength
from gmapkit.training.linear.transfer import ProjectedTransfer
from gmapkit.training.linear.variations import fit_variations

BASIS_NUMBERS = 80_000_000
"""The faces that the basis is found from are in memory together: this many coordinates."""
BASIS_MESH_LIMITS = (400, 3000)
STRENGTH_ROUNDS = 4
MAX_VARIATIONS = 24
UNSEEN_VARIANCE_SHARE = 1 / 15
"""Of what the basis misses of strangers, which is added to the variance along each of its axes."""


class Weights(NamedTuple):
    """How far each learned part is used. With all at 0, the model adds the mean offset.

    `locality` and `transfer` are 0 or 1.
    """

    performance: float = 0.0
    traits: float = 0.0
    locality: float = 0.0
    transfer: float = 0.0
    strength: float = 0.0
    regression: float = 0.0


@dataclass
class _Stage:
    """A decomposition, and a model that holds its resting faces but no edits yet."""

    parts: Decomposition
    model: LinearModel
    turn: np.ndarray
    """From the basis's coordinates to the model's."""
    codes: Tensor
    regressor: StrengthRegressor | None = None


class Fit:
    """The costly steps for some rows, each done once and only if a model needs it."""

    def __init__(self, examples: Examples, rows: np.ndarray, terms: Terms, seed: int) -> None:
        all_labels = examples.labels.cpu().numpy()
        rows = rows[with_known_actions(terms, all_labels[rows])]
        self._examples, self._terms, self._seed = examples, terms, seed
        self._labels = torch.from_numpy(all_labels[rows]).double()
        self._subjects = subjects = examples.subjects[rows]
        self._actions, self._traits = (each.numpy() for each in terms.expected(self._labels))
        linear_terms = np.hstack([self._actions, self._traits[:, : terms.linear_trait_count]])

        affordable = int(np.clip(BASIS_NUMBERS // (3 * len(examples.gmap.uv)), *BASIS_MESH_LIMITS))
        some = choose_meshes(all_labels[rows], subjects, affordable, np.random.default_rng(seed))
        regression = label_regression(linear_terms[some], subjects[some])[: terms.action_count]
        basis = fit_basis(examples.gather(rows[some]), examples.people[rows[some]], regression)
        projected = [(x - basis.mean).flatten(1) @ basis.axes.T for _, x in examples.chunks(rows)]
        self._coordinates = torch.cat(projected).cpu().double().numpy()

        parts = self._decomposition()
        plain = np.zeros_like(parts.regression)
        plain[: linear_terms.shape[1]] = label_regression(linear_terms, subjects)
        self._plain_offsets = plain @ self._coordinates
        both = _outside_basis(examples, rows, np.vstack([parts.regression, plain]), basis)
        details, self._plain_details = both[: len(plain)], both[len(plain) :]
        # What stands no higher than the sampling noise of the people in it is not kept.
        noise = _tensor(np.diag(parts.mixing)) * basis.strangers_left_over
        self._details = (
            details * (1 - noise / details.square().sum(1).clamp_min(1e-12)).clamp_min(0)[:, None]
        )
        self.basis = basis._replace(mean=basis.mean.cpu(), axes=basis.axes.cpu())
        self._stages: dict[tuple[bool, bool], _Stage] = {}

    def model(self, weights: Weights) -> LinearModel:
        stage = self._stage(weights.locality > 0, weights.transfer > 0)
        model, parts, terms = deepcopy(stage.model), stage.parts, self._terms

        refined = float(weights.locality > 0 or weights.transfer > 0)
        shares = [refined] * terms.action_count + [weights.traits] * terms.trait_count
        share = np.array(shares)[:, None]
        offsets = share * parts.offsets + (1 - share) * self._plain_offsets
        details = self._plain_details.lerp(self._details, _tensor(share))
        model.offsets.copy_(_tensor(offsets @ stage.turn.T))
        exact = _tensor(offsets) @ self.basis.axes + details
        model.details.pack(exact - model.offsets @ model.basis.values)

        adaptations = parts.adaptations
        if weights.regression:
            # Strength is left to its own regressor where there is one.
            strengths = parts.strengths if weights.strength else np.ones_like(parts.strengths)
            adaptations = adaptations + weights.regression * parts.regress_on_identity(strengths)
        identity_axes = stage.turn[RIGID : RIGID + model.identity_size]
        model.adaptations.pack(_tensor(identity_axes @ parts.axes.T @ adaptations @ stage.turn.T))

        if weights.strength:
            if stage.regressor is None:
                rng = np.random.default_rng(self._seed)
                stage.regressor = fit_strength(
                    stage.codes.numpy(), parts.actions, parts.strengths, parts.subjects, rng
                )
            model.strength.load_state_dict(stage.regressor.state_dict())
            model.strength.output.mul_(weights.strength)
            model.strength.output_bias.mul_(weights.strength)
        if weights.performance:
            expected = 1 + model.strength(stage.codes).mean(0).double().numpy()
            variations = fit_variations(parts, expected, model.variations.shape[1], self._floor)
            model.variations.copy_(_tensor(weights.performance * variations @ stage.turn.T))
            model.strength_spread.fill_(weights.performance * STRENGTH_SPREAD)
        return model

    @property
    def _floor(self) -> float:
        return MIN_NOISE + UNSEEN_VARIANCE_SHARE * self.basis.strangers_left_over

    def _decomposition(self) -> Decomposition:
        labelled = ~self._labels.isnan().any(1).numpy()
        return Decomposition(
            self._coordinates, self._actions, self._traits, self._subjects, labelled
        )

    def _stage(self, local: bool, transferred: bool) -> _Stage:
        if (local, transferred) not in self._stages:
            parts = self._decomposition()
            self._alternate(parts, local, transferred)
            self._stages[local, transferred] = self._store(parts)
        return self._stages[local, transferred]

    def _alternate(self, parts: Decomposition, local: bool, transferred: bool) -> None:
        terms, mean, axes = self._terms, self.basis.mean.numpy(), self.basis.axes.numpy()
        prior = LocalityPrior(mean, axes)

        def refine_strengths() -> None:
            for _ in range(STRENGTH_ROUNDS):
                parts.refine_strengths(terms.action_groups.values())

        refine_strengths()
        parts.refine_offsets(prior if local else None)
        refine_strengths()
        resting = parts.resting_faces()
        frame = principal_axes(resting)[1]
        if not (transferred and terms.action_count):
            parts.adapt(frame, np.zeros((terms.action_count, *frame[:IDENTITY_COMPONENTS].shape)))
            return

        triangles = self._examples.gmap.faces.cpu().numpy()
        transfer = ProjectedTransfer(
            mean + (resting.mean(0) @ axes).reshape(-1, 3), triangles, axes
        )
        adaptations = [
            prior.settle(frame[:IDENTITY_COMPONENTS] @ transfer.adaptation(offset), offset)
            for offset in parts.offsets[: terms.action_count]
        ]
        parts.adapt(frame, np.stack(adaptations))

        refine_strengths()
        parts.rescale_adaptations()
        parts.refine_offsets(prior if local else None)
        refine_strengths()
        refine_strengths()

    def _store(self, parts: Decomposition) -> _Stage:
        """Write the basis along the resting faces' own axes."""
        basis, components = self.basis, len(self.basis.axes) - RIGID
        model = LinearModel(
            self._examples.schema,
            self._terms,
            len(basis.mean),
            components,
            min(components, MAX_VARIATIONS),
        )
        resting = parts.resting_faces()
        centre = resting.mean(0)
        variances, axes = principal_axes(resting[parts.surest_at_rest])
        turn = np.concatenate([np.eye(RIGID, len(basis.axes)), axes])
        model.mean.copy_(basis.mean + (_tensor(centre) @ basis.axes).view_as(basis.mean))
        model.variances.copy_(_tensor(variances + self._floor))
        model.basis.pack(_tensor(turn) @ basis.axes)
        model.usual_left_over.fill_(basis.strangers_left_over)

        # Half-way to whitening: minor components count, but less than major ones.
        spreads = model.variances[: model.identity_size].sqrt()
        model.identity_scale.copy_(4 / (spreads * spreads.sum()).sqrt())

        coordinates, labels = _tensor((resting - centre) @ axes.T), self._labels.float()
        known = (~labels.isnan()).sum(0).clamp_min(1)
        model.label_mean.copy_(labels.nansum(0) / known)
        model.label_covariance.copy_(
            coordinates.T @ (labels - model.label_mean).nan_to_num() / known
        )
        return _Stage(
            parts, model, turn, coordinates[:, : model.identity_size] * model.identity_scale
        )


def _outside_basis(
    examples: Examples, rows: np.ndarray, combinations: np.ndarray, basis: Basis
) -> Tensor:
    """What the basis misses of some combinations (T, M) of the faces: (T, 3N), on the CPU."""
    weights = examples.upload(_tensor(combinations))
    total, start = weights.new_zeros(len(weights), basis.mean.numel()), 0
    for part, faces in examples.chunks(rows):
        total.addmm_(weights[:, start : start + len(part)], (faces - basis.mean).flatten(1))
        start += len(part)
    return (total - total @ basis.axes.T @ basis.axes).cpu()


def _tensor(values: np.ndarray) -> Tensor:
    return torch.tensor(values, dtype=torch.float32)
