import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from support.toy_faces import grid, toy_editor, toy_face

import gmapkit
from gmapkit.archive import load_archive, save_archive
from gmapkit.errors import InputError
from gmapkit.models.model_file import FORMAT_VERSION


@pytest.fixture(scope="module")
def model():
    template = gmapkit.Mesh(toy_face([0, 0, 0]), grid(13)[1])
    return gmapkit.Model(
        toy_editor(), template, np.linspace(0, 1, 169), np.array([-7]), {"seed": 3}
    )


@pytest.fixture(scope="module")
def saved(model, tmp_path_factory):
    path = tmp_path_factory.mktemp("run") / "model.safetensors"
    model.save(path)
    return path


def test_a_saved_model_translates_as_before(model, saved, tmp_path):
    loaded = gmapkit.load_model(saved.parent)
    face, to = toy_face([1, 0, -1]), {"expression": "smile"}
    np.testing.assert_array_equal(loaded.translate(face, to), model.translate(face, to))
    assert loaded.describe() == model.describe()
    assert not len(loaded.training_digests)
    loaded.save(tmp_path / "again")
    assert (tmp_path / "again").read_bytes() == saved.read_bytes()


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda t, s: s["editor"].update(kind="os.system"), "no 'os.system' network"),
        (lambda t, s: s["editor"]["settings"].update(width=3), "do not fit together"),
        (lambda t, s: s["editor"]["settings"].update(anchor=169), "do not fit together"),
        (lambda t, s: s.pop("schema"), "do not fit together"),
        (lambda t, s: t.pop("editor/generator.last"), "do not fit together"),
        (lambda t, s: t["map/vertex_ids"].add_(1), "do not fit together"),
        (lambda t, s: t.update({"template/stable_weights": torch.ones(3)}), "do not fit together"),
        (lambda t, s: s["editor"]["settings"].update(width=10**6), "width is not from 1 to 256"),
        (lambda t, s: s["editor"]["settings"].update(extent=[1, 0, 1]), "extent"),
        (lambda t, s: s.update(provenance=3), "do not fit together"),
        (lambda t, s: t["editor/generator.last"].fill_(torch.nan), "last is not finite"),
        (lambda t, s: t["map/pixel_weights"].fill_(1e30), "pixel_weights"),
        (lambda t, s: t["template/vertices"].zero_(), "no usable size"),
        (lambda t, s: t["template/stable_weights"].neg_(), "stable weights"),
    ],
)
def test_inconsistent_files_are_refused(saved, tmp_path, spoil, message):
    tensors, settings, version = load_archive(saved, "model", FORMAT_VERSION)
    spoil(tensors, settings)
    save_archive(tmp_path / "bad", "model", version, tensors, settings)
    with pytest.raises(InputError, match=message):
        gmapkit.load_model(tmp_path / "bad")


@given(st.floats(0, 1, exclude_max=True), st.booleans())
def test_a_cut_or_changed_file_is_refused(saved, share, cut):
    data, path = bytearray(saved.read_bytes()), saved.with_name("damaged")
    place = int(share * len(data))
    data[place] ^= 1
    path.write_bytes(data[:place] if cut else data)
    with pytest.raises(InputError):
        gmapkit.load_model(path)
