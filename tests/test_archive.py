import json

import pytest
import torch
from safetensors.torch import save_file

from gmapkit import InputError, archive


@pytest.fixture
def saved(tmp_path):
    archive.save_archive(tmp_path / "a", "map", 2, {"x": torch.ones(2)}, {})
    return tmp_path / "a"


def test_a_later_format_asks_for_an_upgrade(saved):
    with pytest.raises(InputError, match=r"Upgrade gmapkit\.$"):
        archive.load_archive(saved, "map", 1)
    with pytest.raises(InputError, match=r"Upgrade gmapkit\.$"), archive.parts_must_fit(saved):
        raise InputError("This gmapkit has no such network. Upgrade gmapkit.")


@pytest.mark.parametrize("header", [None, "{", "[]", json.dumps({"kind": "map", "version": "1"})])
def test_another_programs_file_is_named(tmp_path, header):
    save_file({"x": torch.ones(2)}, tmp_path / "a", header and {"gmapkit": header})
    with pytest.raises(InputError, match="not written by gmapkit"):
        archive.load_archive(tmp_path / "a", "map", 1)


def test_a_bug_is_not_blamed_on_the_file(saved, monkeypatch):
    monkeypatch.setattr(archive, "_checksum", lambda: 0)
    with pytest.raises(TypeError):
        archive.load_archive(saved, "map", 2)
    for bug in (AttributeError, RuntimeError, ZeroDivisionError):
        with pytest.raises(bug), archive.parts_must_fit(saved):
            raise bug
