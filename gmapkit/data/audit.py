"""Finding labels that cannot teach: too rare, confounded, or unrelated to the faces."""

from collections.abc import Iterator
from itertools import combinations, islice

import numpy as np
import torch

from gmapkit.data.dataset import Dataset
from gmapkit.data.sample import sketch, sketched_vertices, some_subjects
from gmapkit.data.schema import Attribute, Categorical
from gmapkit.regression import principal_components

MIN_PEOPLE = 5
MIN_CORRELATION = 0.85
MAX_CHANCE = 0.001
"""That a value would occur with only one value of another attribute, were the two unrelated."""
MAX_MESHES, MAX_COMPONENTS, MESHES_PER_COMPONENT = 1500, 100, 3
SHUFFLES, MAX_P_VALUE = 200, 0.02
MIN_PEOPLE_TO_SHUFFLE = 10
MAX_NOTES_OF_A_KIND = 10


def audit_labels(dataset: Dataset) -> list[str]:
    """A sentence for each fault."""
    kinds = (_too_few_people(dataset), _confounded(dataset), _no_better_than_shuffled(dataset))
    return [note for notes in kinds for note in islice(notes, MAX_NOTES_OF_A_KIND)]


def _too_few_people(dataset: Dataset) -> Iterator[str]:
    for attribute, place in dataset.schema.places():
        entries = dataset.labels[:, place]
        shown = entries == 1 if isinstance(attribute, Categorical) else ~np.isnan(entries)
        people = [len(np.unique(dataset.subjects[rows])) for rows in shown.T]
        rare = [f"{_title(attribute, k)} ({n})" for k, n in enumerate(people) if n < MIN_PEOPLE]
        if rare:
            more = f" and {len(rare) - 8} more" if len(rare) > 8 else ""
            yield (
                f"Seen in fewer than {MIN_PEOPLE} people: {', '.join(rare[:8])}{more}. The model "
                "cannot tell that from those people's own looks and habits."
            )


def _confounded(dataset: Dataset) -> Iterator[str]:
    rows = some_subjects(dataset.subjects, np.arange(len(dataset)), 10 * MAX_MESHES)
    labels, subjects = dataset.labels[rows], dataset.subjects[rows]
    for (first, here), (second, there) in combinations(dataset.schema.places(), 2):
        known = ~np.isnan(labels[:, here.start] + labels[:, there.start])
        a, b, people = labels[known, here], labels[known, there], subjects[known]
        if len(np.unique(people)) < 2 * MIN_PEOPLE:
            continue
        link = (
            _only_with(first, a, second, b, people)
            or _only_with(second, b, first, a, people)
            or _correlated(first, a, second, b)
        )
        if link:
            yield (
                f"{first.name} and {second.name} are confounded: {link}. An edit of one may change "
                "the other. Add meshes with the missing combinations."
            )


def _only_with(
    one: Attribute, a: np.ndarray, other: Attribute, b: np.ndarray, people: np.ndarray
) -> str:
    if not (isinstance(one, Categorical) and isinstance(other, Categorical)):
        return ""
    together, shares = a.T @ b, b.mean(0)
    for i, j in np.argwhere((together > 0) & (together == a.sum(0)[:, None])):
        if shares[j] ** len(np.unique(people[a[:, i] == 1])) < MAX_CHANCE:
            return f"{_title(one, i)} occurs only with {_title(other, j)}"
    return ""


def _correlated(one: Attribute, a: np.ndarray, other: Attribute, b: np.ndarray) -> str:
    a, b = (x - x.mean(0) for x in (a, b))
    correlations = a.T @ b / (np.outer(np.linalg.norm(a, axis=0), np.linalg.norm(b, axis=0)) + 1e-9)
    i, j = np.unravel_index(np.abs(correlations).argmax(), correlations.shape)
    if abs(correlations[i, j]) < MIN_CORRELATION:
        return ""
    first, second = _title(one, int(i)), _title(other, int(j))
    return f"{first} has a correlation of {correlations[i, j]:.2f} with {second}"


def _no_better_than_shuffled(dataset: Dataset) -> Iterator[str]:
    rows = some_subjects(dataset.subjects, np.arange(len(dataset)), MAX_MESHES)
    thinned = dataset.vertices[:, sketched_vertices(dataset.vertices.shape[1])]
    shapes = sketch(thinned[rows])
    shapes -= shapes.mean(0)
    scores = (
        shapes @ principal_components(torch.from_numpy(shapes), 2 * MAX_COMPONENTS)[1].numpy().T
    )
    for attribute, place in dataset.schema.places():
        known = ~np.isnan(dataset.labels[rows, place.start])
        people = np.unique(dataset.subjects[rows][known], return_inverse=True)[1]
        if people.max(initial=0) + 1 < MIN_PEOPLE_TO_SHUFFLE:
            continue
        if _p_value(scores[known], dataset.labels[rows, place][known], people) > MAX_P_VALUE:
            yield (
                f"{attribute.name} explains the faces no better than shuffled labels do, so its "
                f"edits may be noise. Check that its rows match the files, or pass --ignore "
                f"{attribute.name}."
            )


def _p_value(shapes: np.ndarray, entries: np.ndarray, people: np.ndarray) -> float:
    """A permutation test: within people if enough of them change, and else between them."""
    counts = np.bincount(people)[:, None]
    means = []
    for values in (shapes, entries):
        sums = np.zeros((len(counts), values.shape[1]))
        np.add.at(sums, people, values)
        means.append(sums / counts)
    changing = np.abs(entries - means[1][people]).max(1) > 1e-6
    if len(np.unique(people[changing])) >= MIN_PEOPLE_TO_SHUFFLE:
        shapes, entries = (
            (x - mean[people])[changing] for x, mean in zip((shapes, entries), means, strict=True)
        )
        blocks = people[changing]
    else:
        shapes, entries = (mean - mean.mean(0) for mean in means)
        blocks = np.zeros(len(shapes))
    order = np.argsort(blocks, kind="stable")
    left, spreads, _ = np.linalg.svd(shapes[order], full_matrices=False)
    count = min(MAX_COMPONENTS, max(len(left) // MESHES_PER_COMPONENT, 1))
    # Half-way to whitening, so that neither a large effect nor a subtle one is drowned.
    features = (left * np.sqrt(spreads))[:, :count]
    entries, rng = entries[order] / (entries.std(0) + 1e-9), np.random.default_rng(0)

    def explained(rows: np.ndarray) -> float:
        return np.square(entries[rows].T @ features).sum()

    shuffled = [
        explained(np.lexsort([rng.random(len(order)), blocks[order]])) for _ in range(SHUFFLES)
    ]
    return (1 + (np.array(shuffled) >= explained(np.arange(len(order)))).sum()) / (1 + SHUFFLES)


def _title(attribute: Attribute, index: int) -> str:
    if isinstance(attribute, Categorical):
        return f"{attribute.name}={attribute.values[index]}"
    return attribute.name
