"""Scoring a linear model on people whom it was not fitted to: by true edits, or by likelihood."""

import numpy as np
import torch
from torch import Tensor
from torch.distributions import MultivariateNormal

from gmapkit.data.sample import Sample, sketched_vertices, some_subjects, true_edits
from gmapkit.models.baselines import IdentityRidge, LinearRegression
from gmapkit.models.residual.linear import MIN_NOISE, RIGID
from gmapkit.models.residual.linear_terms import Terms
from gmapkit.training.examples import Examples
from gmapkit.training.linear.fit import Fit, Weights
from gmapkit.training.losses_by_subject import Losses

MAX_MESHES, MAX_EDITS = 320, 192
MAX_BASELINE_MESHES = 4000
STRENGTH_SPREADS = (0.03, 0.1, 0.3)
"""A model is given the likeliest of these, so that it gains by foretelling strength."""


class Fold:
    """A fit to the rows `fitted`, and some of the rows `held_out`, which are other people's."""

    def __init__(
        self, examples: Examples, fit: Fit, fitted: np.ndarray, held_out: np.ndarray
    ) -> None:
        self.fit, self._examples, self._fitted = fit, examples, fitted
        rows = some_subjects(examples.subjects, held_out, MAX_MESHES)
        self.labels, self.subjects = examples.labels.cpu()[rows], examples.subjects[rows]
        self.faces = examples.faces(rows).cpu()
        edits = true_edits(
            examples.schema, self.labels.numpy(), self.subjects, np.arange(len(rows))
        )
        self.edits = edits[np.sort(np.random.default_rng(0).permutation(len(edits))[:MAX_EDITS])]

    def changes_traits(self, terms: Terms) -> bool:
        before, after = (terms.traits(self.labels.nan_to_num()[rows]) for rows in self.edits.T)
        return bool((before != after).any())

    def edit_errors(self, weights: Weights) -> Losses:
        """Mean vertex distances in mm from the true results, there and back."""
        model, labels = self.fit.model(weights), self.labels.nan_to_num()
        evidence = model.evidence(self.faces)

        def edit(rows: np.ndarray, goals: np.ndarray) -> Tensor:
            reading = model.read(evidence.take(rows), model.terms.actions(labels[rows]))
            return self.faces[rows] + model.displacement(reading, labels[rows], labels[goals])

        return self._errors([edit(*pair) for pair in (self.edits.T, self.edits.T[::-1].copy())])

    def baseline_errors(self) -> dict[str, Losses]:
        """Of no edit, and of ridge regression where the fitted rows have the pairs for it."""
        starts, ends = self.edits.T
        errors = {"no edit": self._errors([self.faces[starts], self.faces[ends]])}
        rows = some_subjects(self._examples.subjects, self._fitted, MAX_BASELINE_MESHES)
        sample = Sample(_Sketches(self._examples, rows), np.arange(len(rows)))
        ridge = IdentityRidge(sample, self._examples.schema, LinearRegression(sample))
        faces, labels = self._sketched(self.faces).numpy(), self.labels.numpy()
        edited = [
            ridge(faces[a], labels[a], labels[b]) for a, b in ((starts, ends), (ends, starts))
        ]
        if ridge.attributes:
            errors["ridge"] = self._errors([torch.from_numpy(each) for each in edited])
        return errors

    def negative_log_likelihoods(self, weights: Weights | None) -> Losses:
        """Of the faces' coordinates given their actions. With no weights, actions do nothing."""
        model = self.fit.model(weights or Weights())
        actions = model.terms.actions(self.labels.nan_to_num()) * (weights is not None)
        evidence = model.evidence(self.faces)
        identity = model.read(evidence, actions).identity
        # Strength is taken as linear in identity, with the rest of its prediction taken out.
        spreads = model.variances[: model.identity_size].sqrt()
        probes = torch.diag(spreads * model.identity_scale)
        slopes = (model.strength(probes) - model.strength(-probes)).mean(0) / (2 * spreads[:, None])
        curved = model.strength(identity * model.identity_scale).mean(0) - identity @ slopes
        centred = (evidence.coordinates - (actions * (1 + curved)) @ evidence.offsets).double()

        losses = torch.empty(len(STRENGTH_SPREADS), len(actions), dtype=torch.float64)
        kinds, kind_of = np.unique(actions.numpy(), axis=0, return_inverse=True)
        for index, kind in enumerate(torch.from_numpy(kinds)):
            shown = kind[:, None] * evidence.offsets
            effect = torch.eye(len(model.variances))
            effect[: len(slopes)] += torch.tensordot(kind, model.adaptations.values[..., RIGID:], 1)
            effect[: len(slopes)] += slopes @ shown
            varied = (kind[:, None, None] * evidence.variations)[kind != 0].flatten(0, 1)
            loadings = torch.cat([model.variances.sqrt()[:, None] * effect, varied]).double()
            covariance = loadings.T @ loadings + MIN_NOISE * torch.eye(len(effect))
            own = torch.from_numpy(kind_of == index)
            for row, spread in zip(losses, STRENGTH_SPREADS, strict=True):
                total = covariance + (model.strength_spread > 0) * spread**2 * shown.T @ shown
                normal = MultivariateNormal(torch.zeros_like(total[0]), total, validate_args=False)
                row[own] = -normal.log_prob(centred[own])
        return Losses(losses[losses.sum(1).argmin(), :, None].numpy(), self.subjects)

    def _errors(self, results: list[Tensor]) -> Losses:
        """From the results there and back, whole or sketched."""
        truths = self._sketched(self.faces)
        motions = self._sketched(self.fit.basis.axes[:RIGID].unflatten(1, (-1, 3)))
        motions = torch.linalg.qr(motions.flatten(1).T).Q
        columns = []
        for result, goals in zip(results, self.edits.T[::-1], strict=True):
            miss = (self._sketched(result) - truths[goals.copy()]).flatten(1)
            columns.append(
                (miss - miss @ motions @ motions.T).unflatten(1, (-1, 3)).norm(dim=2).mean(1)
            )
        return Losses(torch.stack(columns, 1).numpy(), self.subjects[self.edits[:, 0]])

    @staticmethod
    def _sketched(faces: Tensor) -> Tensor:
        return faces[:, sketched_vertices(faces.shape[1])]


class _Sketches:
    """Some rows of the examples, thinned out and in memory, as the baselines read them."""

    def __init__(self, examples: Examples, rows: np.ndarray) -> None:
        chosen = sketched_vertices(len(examples.gmap.uv))
        self._faces = np.concatenate(
            [f[:, chosen].cpu().numpy().copy() for _, f in examples.chunks(rows)]
        )
        self.labels, self.subjects = examples.labels.cpu().numpy()[rows], examples.subjects[rows]
        self.template = self._faces.mean(0)

    def __getitem__(self, rows: np.ndarray) -> np.ndarray:
        return self._faces[rows]
