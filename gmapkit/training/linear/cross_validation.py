"""Fitting the linear model so that each learned part earns its weight on other people."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

import numpy as np

from gmapkit.data.sample import sketch, true_edits
from gmapkit.mesh.threads import one_blas_thread
from gmapkit.models.residual.estimator import Estimator
from gmapkit.models.residual.linear import LinearModel
from gmapkit.models.residual.linear_terms import Terms
from gmapkit.progress import Progress
from gmapkit.training.examples import Examples
from gmapkit.training.linear.calibration import calibrate
from gmapkit.training.linear.fit import Fit, Weights
from gmapkit.training.linear.held_out import Fold
from gmapkit.training.linear.selection import choose_meshes, choose_terms
from gmapkit.training.losses_by_subject import Losses, margin
from gmapkit.training.pairs import MIN_PAIRED_SHARE

MAX_MESHES, MESHES_FOR_TERMS = 20_000, 1000
FOLDS = 6
MIN_PEOPLE = 3
ENOUGH_PEOPLE, ENOUGH_MESHES = 12, 100
"""Once so many are held out, no further fold is fitted."""
ENOUGH_PAIRED = 20
STAGE = "Fitting the linear model"


class Trial(NamedTuple):
    """A weight to try, and how sure and how large its gain has to be."""

    part: str
    weight: float
    confidence: float
    min_gain: float = 0.0


# Variety in performance comes first, since the way back depends on it whatever else is used.
# A regression has chosen its own penalty, so it need only not lose.
EDIT_TRIALS = [
    Trial("performance", 1.0, 0.7),
    Trial("traits", 1.0, 0.7),
    Trial("locality", 1.0, 0.9),
    Trial("transfer", 1.0, 0.9),
    Trial("strength", 1.0, 0.9),
    Trial("regression", 1.0, 0.5),
    Trial("regression", 0.5, 0.7),
]
# Likelihood says less of an edit than its true result does, so it has to be decisive. Without
# the variety, the other parts would be credited for mimicking it.
LIKELIHOOD_TRIALS = [
    Trial("performance", 1.0, 0.9),
    Trial("locality", 1.0, 0.9),
    Trial("transfer", 1.0, 0.995, 0.1),
    Trial("strength", 1.0, 0.995, 0.1),
]


class Result(NamedTuple):
    model: LinearModel
    estimator: Estimator
    weights: Weights
    held_out: str
    """The cross-validated figures, in a line."""


# numpy and torch take turns here, and BLAS's idle threads would fight torch's for the cores.
@one_blas_thread()
def fit_linear_model(
    examples: Examples, seed: int, progress: Progress, without: Collection[str] = ()
) -> Result:
    """Fit to the training rows. Memory is bounded, whatever their number.

    No part named in `without` is tried, and with "linear" there, none at all.
    """
    progress(STAGE, 0, 1)
    labels, subjects = examples.labels.cpu().numpy(), examples.subjects
    rng, rows = np.random.default_rng(seed), examples.training
    rows = rows[choose_meshes(labels[rows], subjects[rows], MAX_MESHES, rng)]
    some = rows[choose_meshes(labels[rows], subjects[rows], MESHES_FOR_TERMS, rng)]
    shapes = np.concatenate([sketch(faces.cpu().numpy()) for _, faces in examples.chunks(some)])
    terms = choose_terms(examples.schema, labels[rows], subjects[rows], labels[some], shapes)
    fit = Fit(examples, rows, terms, seed)
    folds = _folds(examples, rows, fit, terms, seed)
    if not folds:
        model = fit.model(Weights())
        note = f"not measured, with fewer than {MIN_PEOPLE} people; the model adds the mean offset"
        return Result(model, calibrate(model, []), Weights(), note)

    edits = true_edits(examples.schema, labels, subjects, rows)
    enough = min(MIN_PAIRED_SHARE * len(np.unique(subjects[rows])), ENOUGH_PAIRED)
    by_edits = len(np.unique(subjects[edits[:, 0]])) >= enough and any(len(f.edits) for f in folds)
    # Traits that no true edit changes cannot be checked. Their own shrinkage is the guard.
    traits_checked = by_edits and any(fold.changes_traits(terms) for fold in folds)
    # Where every action has pairs, no offset holds anyone's identity.
    all_paired = (
        by_edits and (labels[edits.ravel()][:, terms.action_entries.numpy()] == 1).any(0).all()
    )
    useful = dict.fromkeys(Weights._fields, terms.action_count > 0)
    useful |= {"traits": traits_checked, "locality": terms.action_count > 0 and not all_paired}
    useful |= dict.fromkeys(Weights._fields if "linear" in without else without, False)
    trials = [
        each for each in (EDIT_TRIALS if by_edits else LIKELIHOOD_TRIALS) if useful[each.part]
    ]
    measure = Fold.edit_errors if by_edits else Fold.negative_log_likelihoods
    weights, best, plain = _search(
        lambda weights: _joined([measure(fold, weights) for fold in folds]),
        Weights(traits=float(not traits_checked)),
        trials,
        progress,
    )

    model = fit.model(weights)
    held_out = [(fold.fit.model(weights), fold.faces, fold.labels) for fold in folds]
    estimator = calibrate(model, held_out)
    note = "not measured, since nobody has meshes with two sets of labels"
    if by_edits or terms.action_count:
        note = (_describe_edits if by_edits else _describe_likelihood)(folds, best, plain)
    progress(STAGE, 1, 1)
    return Result(model, estimator, weights, note)


def _search(
    losses: Callable[[Weights], Losses],
    weights: Weights,
    trials: Sequence[Trial],
    progress: Progress,
) -> tuple[Weights, Losses, Losses]:
    """The weights that the trials lead to, their losses, and those of the weights at the start."""
    best = plain = losses(weights)
    for done, trial in enumerate(trials):
        progress(STAGE, done + 1, len(trials) + 2)
        tried = losses(candidate := weights._replace(**{trial.part: trial.weight}))
        gain = best.mean() - tried.mean() - margin(best, tried, trial.confidence)
        if gain > trial.min_gain and (tried.values.mean(0) <= plain.values.mean(0)).all():
            weights, best = candidate, tried
    return weights, best, plain


def _folds(examples: Examples, rows: np.ndarray, fit: Fit, terms: Terms, seed: int) -> list[Fold]:
    """The run's validation people where they suffice, and else folds of the training people."""

    def enough(held_out: np.ndarray) -> bool:
        people = len(np.unique(examples.people[held_out]))
        return people >= ENOUGH_PEOPLE and len(held_out) >= ENOUGH_MESHES

    if enough(examples.validation):
        return [Fold(examples, fit, rows, examples.validation)]
    names, people = np.unique(examples.people[rows], return_inverse=True)
    fold_of = np.random.default_rng(seed).permutation(len(names))[people] % FOLDS
    folds: list[Fold] = []
    for index in range(min(len(names), FOLDS) * (len(names) >= MIN_PEOPLE)):
        fitted = rows[fold_of != index]
        folds.append(
            Fold(examples, Fit(examples, fitted, terms, seed), fitted, rows[fold_of == index])
        )
        if len(folds) > 1 and enough(rows[fold_of <= index]) and len(rows) > 2 * ENOUGH_MESHES:
            break
    return folds


def _joined(parts: Sequence[Losses]) -> Losses:
    return Losses(*map(np.concatenate, zip(*parts, strict=True)))


def _describe_edits(folds: Sequence[Fold], model: Losses, mean_offset: Losses) -> str:
    baselines = [fold.baseline_errors() for fold in folds if len(fold.edits)]
    errors = {"model": model, "mean offset": mean_offset}
    for name in ("ridge", "no edit"):
        if all(name in each for each in baselines):
            errors[name] = _joined([each[name] for each in baselines])
    figures = (
        f"{name} {'{:.3f} and {:.3f}'.format(*each.values.mean(0))}"
        for name, each in errors.items()
    )
    return (
        f"mean error in mm on {len(np.unique(model.subjects)):,} people, from each one's resting "
        f"or first mesh and back: {'; '.join(figures)}"
    )


def _describe_likelihood(folds: Sequence[Fold], model: Losses, mean_offset: Losses) -> str:
    unedited = _joined([fold.negative_log_likelihoods(None) for fold in folds])
    errors = {"model": model, "mean offset": mean_offset, "no edit": unedited}
    figures = (f"{name} {each.values.mean():.1f}" for name, each in errors.items())
    return (
        "no pairs to measure an error or fit a ridge on; negative log likelihood of "
        f"{len(model.values):,} meshes: {'; '.join(figures)}"
    )
