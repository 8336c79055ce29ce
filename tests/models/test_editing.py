import numpy as np
import pytest
import torch
from support.acted_faces import People, population, run_steps, started
from support.toy_faces import toy_editor
from torch.autograd import gradcheck
from torch.testing import assert_close

import gmapkit

SOURCE = {"expression": "neutral", "gender": "female", "age": 30}


@pytest.fixture(scope="module")
def bundled():
    return gmapkit.load_model()


@pytest.fixture
def faces(bundled):
    template = torch.tensor(bundled.template.vertices, dtype=torch.float32)
    return bundled.edit(template.expand(2, -1, -1), {"age": [25, 50]}, SOURCE)


@pytest.fixture(scope="module")
def with_network():
    recipe = started(*population(12, 3), validation_share=0, learning_rate=0.05)
    run_steps(recipe, 4)
    return gmapkit.Model(recipe.editor, recipe.examples.template)


def slopes_match(function, x, *values):
    """Along a few random directions of the faces, which keeps every entry's check strict."""
    directions, probes = torch.randn(2, 3, *x.shape, dtype=torch.float64)

    def projected(steps, *values):
        moved = x.double() + 0.01 * torch.tensordot(steps, directions, 1)
        return probes.flatten(1) @ function(moved, *values).flatten()

    leaves = [each.double().requires_grad_() for each in (torch.zeros(3), *values)]
    return gradcheck(projected, leaves)


@pytest.mark.parametrize("source", [SOURCE, None], ids=["told", "estimated"])
def test_gradients_in_vertices_age_and_weights(bundled, with_network, faces, source):
    ages, weights = torch.tensor([35.0, 60]), torch.tensor([0.3, 0.8])
    for model, x in ((bundled, faces), (with_network, People.draw(2, 9).batch("frown")[0])):

        def edited(x, age, weight, model=model):
            return model.edit(x, {"age": age, "expression": {"smile": weight}}, source)

        assert slopes_match(edited, x, ages, weights)


def test_an_edit_that_changes_nothing_yet_has_its_slope(bundled, faces):
    def aged(x, age):
        return bundled.edit(x, {"age": age}, SOURCE | {"age": torch.tensor(30.0)})

    assert torch.equal(aged(faces, torch.tensor(30.0)), faces)
    assert slopes_match(aged, faces, torch.tensor(30.0))


def test_the_papers_editor_has_gradients_too(with_network):
    editor = toy_editor()
    model = gmapkit.Model(editor, with_network.template)
    x = People.draw(1, 9).batch()[0]
    assert slopes_match(lambda x, age: model.edit(x, {"age": age}), x, torch.tensor(40.0))


def test_each_face_takes_its_own_value_as_translate_would_give_it(bundled, faces):
    targets = [
        {"age": 20, "expression": {"smile": 0.5, "anger": 0.2}, "gender": "male"},
        {"age": 60, "expression": {"smile": 0.25, "anger": 0.2}, "gender": "female"},
    ]
    blend = {"smile": torch.tensor([0.5, 0.25]), "anger": 0.2}
    together = {"age": np.array([20, 60]), "expression": blend, "gender": ["male", "female"]}
    listed = {name: [each[name] for each in targets] for name in together}
    assert_close(bundled.edit(faces, together), bundled.edit(faces, listed))
    for face, to, result in zip(faces, targets, bundled.edit(faces, together), strict=True):
        assert_close(bundled.edit(face, to), result, atol=1e-3, rtol=0)
        assert_close(bundled.translate(face, to), result, atol=0.1, rtol=0)


def test_it_works_in_a_module_compiled_and_under_autocast(faces, device):
    class Ageing(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.model, self.age = gmapkit.load_model(), torch.nn.Parameter(torch.tensor(55.0))

        def forward(self, x):
            return self.model.edit(x, {"age": self.age, "expression": "smile"}, SOURCE)

    torch.compiler.reset()
    module, x, found = Ageing().to(device), faces.to(device), []
    assert [name for name, each in module.named_parameters() if each.requires_grad] == ["age"]
    for call in (module, torch.compile(module, backend="aot_eager")):
        edited = call(x)
        found.append((edited, *torch.autograd.grad(edited.square().mean(), module.age)))
    assert_close(*found, atol=1e-3, rtol=1e-3)
    with torch.autocast(device.type, torch.bfloat16):
        assert torch.equal(module(x), found[0][0])


@pytest.mark.parametrize(
    ("to", "cause"),
    [
        ({"age": [20, 30, 40]}, "each of 2 faces"),
        ({"age": torch.ones(2, 2)}, "each of 2 faces"),
        ({"age": [20, 500]}, "too far outside"),
        ({"expression": {"smile": torch.ones(3)}}, "weight of smile"),
        ({"expression": torch.ones(2)}, "as a name"),
        ({"height": 2}, "Unknown attribute"),
        ("smile", "name: value"),
    ],
)
def test_bad_attributes_are_named(bundled, faces, to, cause):
    with pytest.raises(gmapkit.InputError, match=cause):
        bundled.edit(faces, to, SOURCE)


def test_other_vertices_are_refused(bundled, faces):
    with pytest.raises(gmapkit.InputError, match="other topologies"):
        bundled.edit(faces[:, 1:], {"age": 40})
