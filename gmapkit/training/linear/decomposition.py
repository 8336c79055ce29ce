"""Taking the training faces apart into identities, offsets and each mesh's own strengths."""

from collections.abc import Iterable

import numpy as np
import torch
from scipy import sparse

from gmapkit.models.residual.inference import STRENGTH_SPREAD
from gmapkit.models.residual.linear import MIN_NOISE, RIGID, STRENGTH_LIMITS, identity_reader
from gmapkit.regression import fit_ridge
from gmapkit.training.linear.locality import LocalityPrior
from gmapkit.training.linear.shrinkage import shrink

IDENTITY_OVER_NOISE = 1e3
"""How much more a face varies between people than between two takes, as a ratio of variances."""
RESTING_WEIGHT = 100.0
"""A mesh at rest shows its subject's identity this much better than one in action."""
MIN_TYPICAL_SHARE = 0.25
DAMPING = 0.7
MIN_PAIRS = 4


class Decomposition:
    """Alternating estimates for faces (M, RIGID + R) with terms `actions` and `traits`.

    Every mesh of a subject informs its identity, so none has to be at rest. A subject with one
    mesh is told from its action by how people in general vary. `labelled` marks the meshes that
    have all their labels.
    """

    def __init__(
        self,
        faces: np.ndarray,
        actions: np.ndarray,
        traits: np.ndarray,
        subjects: np.ndarray,
        labelled: np.ndarray,
    ) -> None:
        self.faces, self.actions, self.traits = faces, actions, traits - traits.mean(0)
        self.subjects = np.unique(subjects, return_inverse=True)[1]
        self._members = _membership(self.subjects)
        self._weights = np.where(actions.any(1), 1.0, RESTING_WEIGHT)[:, None]
        self._others_weight = self._subject_sums(self._weights) - self._weights
        self.paired = self._others_weight[:, 0] > 0
        seen_at_rest = self._subject_sums(np.where(actions.any(1), 0.0, 1.0)) > 0
        direct = self.paired | seen_at_rest
        self.surest_at_rest = direct if direct.mean() >= MIN_TYPICAL_SHARE else slice(None)
        """The meshes that show how resting faces vary. A lone mesh in action hides some of that."""
        # An unknown trait stays in the face, where it would pass for a way in which people vary.
        self._typical = labelled if labelled.mean() >= MIN_TYPICAL_SHARE else slice(None)

        self.regression = label_regression(np.hstack([actions, self.traits]), subjects)
        per_subject = self._members @ self.regression.T
        self.mixing = per_subject.T @ per_subject
        """(terms, terms): times the covariance of identities, that of the offsets' errors."""
        self.offsets = self.regression @ faces
        self.strengths = np.ones_like(actions)
        self.axes = np.zeros((0, faces.shape[1]))
        """(K, RIGID + R): the directions whose coordinates are the identity."""
        self.adaptations = np.zeros((actions.shape[1], *self.axes.shape))
        self._identities = self._readings = np.zeros((len(faces), 0))

    def resting_faces(self) -> np.ndarray:
        """(M, RIGID + R): the face at rest behind each mesh, from all its subject's meshes."""
        return self._subject_means(self._personal()) + self._trait_part()

    def refine_offsets(self, prior: LocalityPrior | None) -> None:
        count = self.actions.shape[1]
        individual = self._action_part(self.strengths) - self.actions @ self.offsets[:count]
        variances, axes = principal_axes(self._subject_means(self._personal())[self._typical])
        mixing = self.mixing
        raw = self.regression @ (self.faces - individual)
        self.offsets[:count] = raw[:count]
        if prior:
            people = axes * np.sqrt(variances)[:, None]
            self.offsets[:count] = prior.denoise(raw[:count], mixing[:count, :count], people)
        self.offsets[count:] = shrink(raw[count:], mixing[count:, count:], variances, axes)

    def refine_strengths(self, groups: Iterable[slice]) -> None:
        """Measure each action along its offset, against what else is known of that person."""
        for group in groups:
            self._read_identities()
            residual, precision, axes = self._residuals()
            in_group = np.zeros_like(self.actions)
            in_group[:, group] = 1
            shown = self._action_part(in_group) @ axes.T
            evidence = (shown * shown * precision).sum(1, keepdims=True)
            pull = (shown * residual * precision).sum(1, keepdims=True)
            strengths, present = self.strengths[:, group], self.actions[:, group]
            step = (pull - (strengths - 1) / STRENGTH_SPREAD**2) / (evidence + STRENGTH_SPREAD**-2)
            # A subject's meshes all move at once, and would overshoot each other.
            strengths += np.where(self.paired[:, None], DAMPING, 1) * step * (present > 0)
            np.clip(strengths, *STRENGTH_LIMITS, out=strengths)
            strengths /= ((present * strengths).sum(0) + 1e-9) / (present.sum(0) + 1e-9)
            np.clip(strengths, *STRENGTH_LIMITS, out=strengths)

    def adapt(self, frame: np.ndarray, adaptations: np.ndarray) -> None:
        """Let actions change by `adaptations` (actions, K, RIGID + R) from now on.

        That is for each unit along the first K of the orthonormal axes `frame` (R, RIGID + R).
        """
        self._frame, self.adaptations = frame, adaptations
        self.axes = frame[: adaptations.shape[1]]
        self._identities = np.zeros((len(self.faces), len(self.axes)))
        self._read_identities()

    def rescale_adaptations(self) -> None:
        """Trust the adaptations as far as the data bears them out."""
        residual, precision, axes = self._residuals()
        adapted = self._adapted_part(self.strengths) @ axes.T
        evidence = (adapted * adapted * precision).sum()
        self.adaptations *= np.clip(
            1 + (adapted * residual * precision).sum() / (evidence + 1), 0, 2
        )

    def regress_on_identity(self, strengths: np.ndarray) -> np.ndarray:
        """More `adaptations`, from pairs: ridge regressions of what `strengths` leave."""
        # The identity comes from the subject's other meshes. With a share of the mesh itself in
        # it, the regression would learn to copy that share, magnified, and still cross-validate.
        identities = self._mean_of_others(self._readings)
        scale = (self._identities.var(0) + MIN_NOISE) ** -0.25  # half-way to whitening
        left, slopes = self.beyond_others(strengths), np.zeros_like(self.adaptations)
        for action, amounts in enumerate((self.actions * strengths).T):
            rows = np.flatnonzero((self.actions[:, action] > 0) & self.paired)
            _, people, counts = np.unique(
                self.subjects[rows], return_inverse=True, return_counts=True
            )
            if len(counts) >= MIN_PAIRS:
                average = _membership(people) / counts[:, None]
                inputs = average @ (amounts[rows, None] * identities[rows] * scale)
                outputs = average @ left[rows]
                slopes[action] = (
                    scale[:, None] * fit_ridge(inputs, outputs[:, RIGID:]).solution @ outputs
                )
        return slopes

    def unexplained(self, strengths: np.ndarray) -> np.ndarray:
        """The faces less their traits, and less their actions at `strengths`."""
        return self.faces - self._action_part(strengths) - self._trait_part()

    def beyond_others(self, strengths: np.ndarray) -> np.ndarray:
        """What `unexplained` has beyond the face that the subject's other meshes show."""
        return self.unexplained(strengths) - self._mean_of_others(self._personal())

    def _read_identities(self) -> None:
        if not len(self.axes):
            return
        resting = self.resting_faces()
        count = self.actions.shape[1]
        plain = (
            self.faces - resting.mean(0) - (self.actions * self.strengths) @ self.offsets[:count]
        )
        # The readers assume strength 1; the rest of the adaptation comes from the last estimate.
        plain -= self._adapted_part(self.strengths - 1)
        plain = plain @ self._frame.T
        variances = torch.from_numpy((resting @ self.axes.T).var(0) + MIN_NOISE)
        readings = np.empty_like(self._identities)
        kinds, kind_of = np.unique(self.actions, axis=0, return_inverse=True)
        for index, kind in enumerate(kinds):
            adaptation = np.tensordot(kind, self.adaptations, 1) @ self._frame.T
            reader = identity_reader(torch.from_numpy(adaptation), variances)
            readings[kind_of == index] = (
                reader(torch.from_numpy(plain[kind_of == index].T)).numpy().T
            )
        # Readings feed back into the next ones, and must not be able to grow without bound.
        reach = 2 * np.abs((self.faces - resting.mean(0)) @ self.axes.T).max(0)
        self._readings = readings.clip(-reach, reach)
        traits = self._trait_part() @ self.axes.T
        self._identities = self._subject_means(self._readings - traits) + traits

    def _residuals(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """How each mesh differs from what its subject's other meshes predict.

        Returns that, and its precision, along the axes (R, RIGID + R) that come third.
        """
        personal = self._personal()
        variances, axes = principal_axes(self._subject_means(personal))
        personal = (personal - personal.mean(0)) @ axes.T
        others = self._mean_of_others(personal)
        noise = variances[len(variances) * 2 // 3 :].mean() + MIN_NOISE
        if self.paired.any():
            noise = np.square(personal - others)[self.paired].mean(0) + MIN_NOISE
        posterior_variance = 1 / (1 / (variances + noise) + self._others_weight / noise)
        return (
            personal - others * posterior_variance * self._others_weight / noise,
            1 / (posterior_variance + noise),
            axes,
        )

    def _personal(self) -> np.ndarray:
        """The faces less all that their labels explain."""
        return self.unexplained(self.strengths)

    def _trait_part(self) -> np.ndarray:
        return self.traits @ self.offsets[self.actions.shape[1] :]

    def _action_part(self, strengths: np.ndarray) -> np.ndarray:
        offsets = self.offsets[: self.actions.shape[1]]
        return (self.actions * strengths) @ offsets + self._adapted_part(strengths)

    def _adapted_part(self, strengths: np.ndarray) -> np.ndarray:
        part = np.zeros_like(self.faces)
        for amounts, adaptation in zip((self.actions * strengths).T, self.adaptations, strict=True):
            rows = np.flatnonzero(amounts)
            part[rows] += amounts[rows, None] * self._identities[rows] @ adaptation
        return part

    def _subject_sums(self, values: np.ndarray) -> np.ndarray:
        return (self._members @ values)[self.subjects]

    def _subject_means(self, values: np.ndarray) -> np.ndarray:
        return self._subject_sums(values * self._weights) / (self._others_weight + self._weights)

    def _mean_of_others(self, values: np.ndarray) -> np.ndarray:
        """The mean over the other meshes of each mesh's subject, and zero where it has none."""
        weighted = values * self._weights
        return (self._subject_sums(weighted) - weighted) / np.maximum(self._others_weight, 1)


def principal_axes(faces: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Falling variances (R,) and axes (R, RIGID + R) of coordinates, their rigid part aside."""
    centred = (faces - faces.mean(0))[:, RIGID:]
    variances, axes = np.linalg.eigh(centred.T @ centred / len(faces))
    return variances[::-1].clip(0), np.pad(axes.T[::-1], ((0, 0), (RIGID, 0)))


def label_regression(terms: np.ndarray, subjects: np.ndarray) -> np.ndarray:
    """(T, M): the combination of meshes that estimates the offset of each of `terms` (M, T).

    Generalized least squares with a random effect for each subject. It compares meshes of one
    subject where it can, and different subjects where it must.
    """
    _, subjects, sizes = np.unique(subjects, return_inverse=True, return_counts=True)
    members = _membership(subjects)
    share = ((1 - (1 + sizes * IDENTITY_OVER_NOISE) ** -0.5) / sizes)[subjects, None]

    def whiten(columns: np.ndarray) -> np.ndarray:
        return columns - share * (members @ columns)[subjects]

    design = whiten(np.column_stack([np.ones(len(terms)), terms]))
    ridge = np.diag(np.r_[0, np.full(terms.shape[1], 1e-6 / IDENTITY_OVER_NOISE)])
    return np.linalg.solve(design.T @ design + ridge, whiten(design).T)[1:]


def _membership(subjects: np.ndarray) -> sparse.csr_array:
    return sparse.csr_array((np.ones(len(subjects)), (subjects, np.arange(len(subjects)))))
