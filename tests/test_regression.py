import numpy as np
import pytest
import torch

from gmapkit.regression import fit_ridge, principal_components


@pytest.mark.parametrize(("count", "width"), [(30, 50), (80, 12)])
def test_ridge_matches_scikit_learn(count, width):
    linear_model = pytest.importorskip("sklearn.linear_model")
    rng = np.random.default_rng(0)
    inputs = rng.normal(3, 1, (count, width)) * 0.8 ** np.arange(width)
    outputs = inputs @ rng.normal(size=(width, 5)) + rng.normal(size=(count, 5))
    new = rng.normal(size=(4, width))
    mean_energy = inputs.var(axis=0).sum() * count / min(count, width)
    reference = linear_model.RidgeCV(10.0 ** np.arange(-6, 4.1, 0.5) * mean_energy)
    expected = reference.fit(inputs, outputs).predict(new)
    np.testing.assert_allclose(
        fit_ridge(inputs, outputs).weights(new) @ outputs, expected, atol=1e-4
    )


def test_ridge_on_inputs_that_never_vary_is_the_mean():
    weights = fit_ridge(np.ones((4, 3)), np.arange(8.0).reshape(4, 2)).weights(np.zeros((1, 3)))
    np.testing.assert_allclose(weights, 0.25)


def test_principal_components_match_the_exact_ones_and_draw_no_random_numbers():
    rows = torch.randn(200, 300) * 0.85 ** torch.arange(300)
    state = torch.get_rng_state()
    values, axes = principal_components(rows, 5)
    _, exact_values, exact_axes = torch.linalg.svd(rows)
    torch.testing.assert_close(values, exact_values[:5], rtol=1e-4, atol=0)
    assert (axes * exact_axes[:5]).sum(1).abs().min() > 0.999
    assert torch.equal(state, torch.get_rng_state())
