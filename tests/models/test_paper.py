import numpy as np
import pytest
import torch
from support.plain_paper import PlainPaper
from support.toy_faces import SCHEMA, toy_batch, toy_editor

from gmapkit.errors import InputError
from gmapkit.models.layers import convolve_positions
from gmapkit.models.paper.critic import Critic
from gmapkit.models.paper.generator import Generator
from gmapkit.models.paper.import_published import SCHEMA as FACESCAPE


@pytest.fixture
def editor():
    return toy_editor().requires_grad_(False)


@pytest.fixture
def faces():
    return toy_batch(np.random.default_rng(0), 5).faces


def labels(count=5, **values):
    return torch.tensor(SCHEMA.encode(values)).repeat(count, 1)


def test_the_full_size_networks_have_the_supplements_shapes():
    generator = Generator((128, 128), FACESCAPE.width + 2, 64)
    critic = Critic((128, 128), FACESCAPE.width + 2, 64)
    assert generator.first.weight.shape == (64, 28, 7, 7)
    assert [layer.weight.shape for layer in generator.blocks] == [(256, 256, 3, 3)] * 12
    assert [len(layer.weight) for layer in critic.layers] == [64, 128, 256, 512, 1024, 2048]
    assert [(head.weight.shape[1], len(head.rows)) for head in critic.heads.values()] == [
        (128, 32),
        (512, 8),
        (2048, 2),
    ]
    assert critic.classes.shape == (25, 2048, 2, 2)


def test_codes_put_classes_first_and_mark_symmetry(editor):
    rows = [{"expression": "smile", "age": 70}, {"expression": "smirk"}, {"age": 20}]
    codes = editor.encode(torch.cat([labels(1, **row) for row in rows]))
    nan = np.nan
    expected = [[0, 1, 0, 1, 0, 1], [0, 0, 1, 0, 1, nan], [nan, nan, nan, nan, nan, -1]]
    np.testing.assert_array_equal(codes, expected)


def test_editing_is_the_plain_generator_in_millimetres(editor, faces):
    target = labels(expression="smirk", age=30)
    plain, _ = PlainPaper(editor).generator(editor.normalize(faces), editor.encode(target))
    expected = plain * editor.extent + faces[:, editor.anchor, None]
    torch.testing.assert_close(editor.edit(faces, target, target), expected, rtol=0, atol=0.02)


def test_a_blend_mixes_whole_results(editor, faces):
    smile, smirk = (labels(expression=name, age=30) for name in ("smile", "smirk"))
    share = torch.tensor([0, 0.3, 0.5, 1, 1.2])[:, None]
    expected = torch.lerp(*(editor.edit(faces, t, t) for t in (smile, smirk)), share[..., None])
    blended = editor.edit(faces, smile, torch.lerp(smile, smirk, share))
    torch.testing.assert_close(blended, expected, rtol=0, atol=0.02)


def test_what_the_target_leaves_open_is_the_critics_estimate(editor, faces):
    logits = PlainPaper(editor).critic(editor.normalize(faces))[1].detach()
    estimate = editor.estimate(faces)
    torch.testing.assert_close(estimate[:, 0], logits[:, 5].clamp(-1, 1))
    torch.testing.assert_close(estimate[:, 1:], torch.eye(3)[logits[:, :3].argmax(1)])
    target = labels(expression="smile")
    full = torch.cat([estimate[:, :1], target[:, 1:]], dim=1)
    assert torch.equal(editor.edit(faces, target, target), editor.edit(faces, full, full))
    assert editor.features(faces).shape == (5, 8 * 2 * 2)


def test_without_a_critic_the_estimate_is_the_label_that_moves_a_face_least(faces, monkeypatch):
    editor, truth = toy_editor(critic_width=None), labels(1, expression="smirk", age=57.5)
    monkeypatch.setattr(
        editor, "_draw", lambda x, rows: x * (1 + (rows - truth).abs().sum(1)[:, None, None])
    )
    torch.testing.assert_close(editor.estimate(faces[:1]), truth)
    with pytest.raises(InputError, match="--critic"):
        editor.features(faces)


def test_positions_keep_their_detail_in_bfloat16(device):
    """A difference of neighbours, on a slope far too gentle for bfloat16 to hold."""
    ramp = (0.7 + 1e-4 * torch.arange(16, device=device)).expand(1, 3, 4, 16)
    difference = torch.tensor([-1.0, 1.0], device=device).expand(1, 3, 1, 2)
    result = convolve_positions(ramp, difference, torch.bfloat16, 1, 0)
    torch.testing.assert_close(
        result.float(), torch.full_like(result.float(), 3e-4), rtol=0.2, atol=0
    )
