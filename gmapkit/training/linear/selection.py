"""What the linear model is fitted to: which meshes, and which attributes as actions."""

import numpy as np
import torch

from gmapkit.data.schema import Categorical, Schema
from gmapkit.models.residual.linear_terms import Terms

MESHES_OF_A_SUBJECT = 64
MESHES_OF_A_VALUE = 16
SUBJECTS_PER_CURVED_TERM = 10
MAX_CURVED_TERMS = 16


def choose_meshes(
    labels: np.ndarray, subjects: np.ndarray, limit: int, rng: np.random.Generator
) -> np.ndarray:
    """Sorted indices of about `limit` meshes: whole subjects, and some of even the rarest value."""
    if len(labels) <= limit:
        return np.arange(len(labels))
    shuffled = rng.permutation(len(labels))
    turn = rng.permutation(subjects.max() + 1)[subjects[shuffled]]
    by_subject, turn = shuffled[np.argsort(turn, kind="stable")], np.sort(turn)
    rank_in_subject = np.arange(len(turn)) - np.searchsorted(turn, turn)
    order = by_subject[np.argsort(rank_in_subject // MESHES_OF_A_SUBJECT, kind="stable")]
    rare = [order[column[order] == 1][:MESHES_OF_A_VALUE] for column in labels.T]
    return np.unique(np.concatenate([order[:limit], *rare]))


def choose_terms(
    schema: Schema,
    labels: np.ndarray,
    subjects: np.ndarray,
    shape_labels: np.ndarray,
    shapes: np.ndarray,
) -> Terms:
    """`shapes` (S, D) are some of the faces, whose labels are `shape_labels`."""
    rest = {
        attribute.name: _resting_value(attribute, shape_labels[:, place], shapes)
        for attribute, place in schema.places()
        if isinstance(attribute, Categorical) and _is_acted(attribute, labels[:, place], subjects)
    }
    curved = Terms(schema, rest, curved=True)
    affordable = min(len(np.unique(subjects)) // SUBJECTS_PER_CURVED_TERM, MAX_CURVED_TERMS)
    return curved if curved.trait_count <= affordable else Terms(schema, rest, curved=False)


def with_known_actions(terms: Terms, labels: np.ndarray) -> np.ndarray:
    """Mark the meshes whose actions are all known, and those of values that have no such mesh."""
    complete = ~terms.actions(torch.from_numpy(labels)).isnan().any(1).numpy()
    has_value = labels == 1
    usable = complete | has_value[:, ~has_value[complete].any(0)].any(1)
    return usable if usable.any() else ~usable


def _is_acted(attribute: Categorical, entries: np.ndarray, subjects: np.ndarray) -> bool:
    """Whether one person takes on several of the values. Without evidence, the values tell."""
    known = ~np.isnan(entries[:, 0])
    people = subjects[known]
    shown = np.unique(people * attribute.width + entries[known].argmax(1)) // attribute.width
    meshes = np.bincount(people)
    repeated, changing = (meshes > 1).sum(), (np.bincount(shown) > 1).sum()
    if changing > 0.1 * repeated:
        return True
    if repeated > 0.5 * (meshes > 0).sum():
        return False
    return attribute.width > 2 or attribute.resting_value is not None


def _resting_value(attribute: Categorical, entries: np.ndarray, shapes: np.ndarray) -> str:
    """The value that is named so, or else the one whose mean face is nearest to the others'."""
    members = entries == 1
    seen = np.flatnonzero(members.any(0))
    if (named := attribute.resting_value) and attribute.index(named) in seen:
        return named
    if not len(seen):
        return attribute.values[0]
    means = np.stack([shapes[members[:, index]].mean(0) for index in seen])
    distances = [np.linalg.norm(means - mean, axis=1).sum() for mean in means]
    return attribute.values[seen[np.argmin(distances)]]
