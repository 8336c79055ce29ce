"""The posteriors, against dense normal distributions."""

import numpy as np
import pytest
import torch
from scipy.special import softmax
from scipy.stats import multivariate_normal
from support.toy_faces import grid, toy_face

from gmapkit.mesh.normals import vertex_normals
from gmapkit.models.residual import inference
from gmapkit.models.residual.inference import STRENGTH_SPREAD, Evidence
from gmapkit.models.residual.sliding import undo_sliding


def evidence(size=9, variations=2):
    offsets = torch.randn(3, size) * 0.6
    faces = torch.randn(5, size) + offsets[[0, 1, 2, 0, 1]]
    return Evidence(
        faces, torch.rand(5, size) + 0.5, offsets, 0.3 * torch.randn(3, variations, size)
    )


def loadings(seen, action):
    return np.vstack([STRENGTH_SPREAD * seen.offsets[action], seen.variations[action]])


def test_the_probability_of_an_action_follows_bayes_rule(monkeypatch):
    monkeypatch.setattr(inference, "MAX_ACTIONS_AT_ONCE", 1)
    monkeypatch.setattr(torch.special, "log_ndtr", torch.zeros_like)
    seen = evidence()
    found = inference.detect_actions(seen, [slice(0, 3)], torch.tensor([1.0, 2, 5]), torch.ones(3))
    for face, precision, probabilities in zip(*seen[:2], found, strict=True):
        resting = np.diag(1 / precision)
        odds = [multivariate_normal(cov=resting).logpdf(face)]
        for action, offset in enumerate(seen.offsets):
            covariance = resting + loadings(seen, action).T @ loadings(seen, action)
            odds.append(
                multivariate_normal(offset, covariance).logpdf(face) + np.log([1, 2, 5][action] / 8)
            )
        np.testing.assert_allclose(probabilities, softmax(odds)[1:], atol=1e-4)


@pytest.mark.parametrize("variations", [0, 2, 12])
def test_a_performance_is_read_as_its_conditional_mean(variations):
    seen, actions = evidence(variations=variations), torch.tensor([[1.0, 0, 0.5]] * 5)
    strengths, manner = inference.read_performance(seen, actions, torch.tensor(STRENGTH_SPREAD))
    design = np.vstack([actions[0, k].item() * loadings(seen, k) for k in range(3)])
    for row, (face, precision) in enumerate(zip(*seen[:2], strict=True)):
        covariance = np.diag(1 / precision) + design.T @ design
        latent = (
            design @ np.linalg.solve(covariance, (face - actions[0] @ seen.offsets).numpy())
        ).reshape(3, -1)
        np.testing.assert_allclose(strengths[row], 1 + STRENGTH_SPREAD * latent[:, 0], atol=1e-4)
        np.testing.assert_allclose(manner[row], latent[:, 1:], atol=1e-4)


def test_sliding_is_undone_only_where_the_basis_explains_the_surface():
    mean, triangles = toy_face((0, 0, 0), side=30), grid(30)[1]
    modes = [toy_face(row, side=30) - mean for row in np.eye(3)] + [
        toy_face((0, 0, 0), 1, side=30) - mean
    ]
    basis = torch.tensor(np.linalg.qr(np.reshape(modes, (4, -1)).T).Q.T).float()
    true = mean + modes[0] + 0.5 * modes[1]
    normals = vertex_normals(true, triangles)
    slide = 0.2 * modes[3]
    slid = true + slide - normals * (slide * normals).sum(1, keepdims=True)

    def error_left(face):
        face = torch.tensor(face).float()
        settled = undo_sliding(face, torch.tensor(triangles), torch.tensor(mean).float(), basis)
        before, after = (
            (x - torch.tensor(true).float()).flatten() @ basis.T for x in (face, settled)
        )
        return after.norm() / before.norm()

    assert error_left(slid) < 0.2
    assert error_left(slid + normals * np.sin(true[:, :1] / 8) * 2) > 0.9


def test_a_further_action_is_weighed_with_the_first_ones_manner_integrated_out():
    seen, first = evidence(), torch.tensor([[1.0, 0, 0]] * 5)
    odds, _ = inference._log_odds(seen, slice(1, 3), [first])
    for face, precision, found in zip(*seen[:2], odds, strict=True):
        alone = np.diag(1 / precision) + loadings(seen, 0).T @ loadings(seen, 0)
        for action in (1, 2):
            covariance = alone + loadings(seen, action).T @ loadings(seen, action)
            both = multivariate_normal(seen.offsets[0] + seen.offsets[action], covariance).logpdf(
                face
            )
            expected = both - multivariate_normal(seen.offsets[0], alone).logpdf(face)
            assert found[action - 1] == pytest.approx(expected, abs=1e-3)
