"""The linear fit's steps, each against a slow, plain reference."""

import numpy as np
import pytest
import torch
from support.acted_faces import SCHEMA, population
from support.toy_faces import grid, toy_face

from gmapkit.data.schema import Categorical, Schema
from gmapkit.mesh.deformation_transfer import DeformationTransfer
from gmapkit.models.residual.linear import RIGID
from gmapkit.training.linear.basis import fit_basis
from gmapkit.training.linear.selection import choose_meshes, choose_terms
from gmapkit.training.linear.strength import fit_strength
from gmapkit.training.linear.transfer import ProjectedTransfer


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def test_the_basis_is_orthonormal_and_holds_the_faces_and_their_rigid_motions(rng):
    faces = torch.tensor(population(60, 1)[0])
    mean, basis, _ = fit_basis(faces.clone(), np.arange(60), np.zeros((0, 60)))
    torch.testing.assert_close(basis @ basis.T, torch.eye(len(basis)), atol=1e-5, rtol=0)
    centred = (faces - mean).flatten(1)
    torch.testing.assert_close(centred @ basis.T @ basis, centred, atol=1e-3, rtol=0)
    motion = (torch.linalg.cross(torch.tensor([[0.01, 0.02, -0.01]]), mean) + 1).flatten()
    torch.testing.assert_close(motion @ basis[:RIGID].T @ basis[:RIGID], motion, atol=1e-4, rtol=0)


def test_projected_transfer_equals_transferring_onto_each_direction(rng):
    rest, triangles = toy_face((0, 0, 0)), grid(13)[1]
    basis = np.linalg.qr(rng.normal(size=(rest.size, 5))).Q.T.astype(np.float32)
    offset = 20 * rng.normal(size=5)
    deformed = rest + (offset @ basis).reshape(-1, 3)
    transfer, targets = DeformationTransfer(rest, triangles), rest + basis.reshape(5, -1, 3)
    change = transfer.apply(deformed, targets) - targets - (transfer.apply(deformed, rest) - rest)
    projected = ProjectedTransfer(rest, triangles, basis).adaptation(offset)
    np.testing.assert_allclose(projected, change.reshape(5, -1) @ basis.T, atol=1e-6)


def test_strengths_that_are_mere_chance_are_not_learned(rng):
    codes, actions = rng.normal(size=(300, 30)), np.eye(3)[rng.integers(3, size=300)]
    strengths = rng.normal(1, 0.3, actions.shape)
    regressor = fit_strength(codes, actions, strengths, np.arange(300), rng)
    assert regressor(torch.randn(100, 30)).mean(0).std() < 0.05


def test_a_subset_keeps_subjects_whole_and_rare_values_in(rng):
    subjects = np.arange(1000).repeat(4)
    labels = np.tile([1.0, 0.0], (4000, 1))
    labels[1234] = [0, 1]
    chosen = choose_meshes(labels, subjects, 100, rng)
    assert 1234 in chosen
    assert len(chosen) <= 101
    assert (np.bincount(subjects[chosen]) == 4).sum() == 25


def test_a_subset_is_not_filled_by_one_subjects_long_recording(rng):
    subjects = np.arange(3).repeat(1000)
    chosen = choose_meshes(np.zeros((3000, 1)), subjects, 300, rng)
    assert np.bincount(subjects[chosen]).min() >= 64


@pytest.mark.parametrize("per_subject", [1, 3])
def test_expressions_are_actions_and_gender_is_a_trait(per_subject):
    vertices, labels, subjects = population(12, per_subject)
    terms = choose_terms(SCHEMA, labels, subjects, labels, vertices.reshape(len(labels), -1))
    assert terms.rest == {"expression": "neutral"}
    assert (terms.action_count, terms.trait_count) == (3, 2)


def test_an_unnamed_resting_value_is_the_central_one():
    vertices, labels, subjects = population(12, 4)
    schema = Schema((Categorical("pose", ("a", "b", "c", "d")),))
    terms = choose_terms(schema, labels[:, 1:5], subjects, labels[:, 1:5], vertices.reshape(48, -1))
    assert terms.rest == {"pose": "b"}
