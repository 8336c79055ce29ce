import re
import subprocess
import sys
from pathlib import Path

import pytest

import gmapkit
from gmapkit.ops import torch_private

WITHOUT_A_NAME = """
import pkgutil, sys, torch
module, name = sys.argv[1].split(":")
module = pkgutil.resolve_name(module)
value = getattr(module, name)
delattr(module, name)
import gmapkit
setattr(module, name, value)  # this torch needs it for itself

uv = torch.tensor([[0.1, 0.1], [0.9, 0.2], [0.4, 0.9]], dtype=torch.float64)
faces, values = torch.tensor([[0, 1, 2]]), torch.rand(1, 3, 2, dtype=torch.float64)
gmap = gmapkit.GeometricMap.from_uv(uv, faces, 8)
def both(values, uv):
    free = gmapkit.rasterize(values, uv, faces, 8)
    return gmapkit.sample(gmap.rasterize(values), uv), gmap.sample(free)
inputs = values.requires_grad_(), uv.requires_grad_()
assert torch.autograd.gradcheck(both, inputs)
assert torch.autograd.gradgradcheck(lambda values: both(values, uv.detach()), inputs[:1])
print(gmapkit.ops.describe_backends())
"""


@pytest.mark.parametrize("name", [torch_private.AUTOGRAD_NAMES[k] for k in (2, 6)])
def test_gradients_survive_a_torch_without_a_private_name(name):
    command = [sys.executable, "-c", WITHOUT_A_NAME, name]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "not with this torch" in result.stdout


def test_without_its_check_the_cpu_uses_float32(monkeypatch):
    monkeypatch.delattr("torch.cpu._is_avx512_bf16_supported")
    assert not torch_private.cpu_has_bfloat16()


def test_no_other_file_uses_a_private_torch_name():
    private = re.compile(r"\btorch(\.\w+)*(\.| import )_(?!_)")
    files = Path(gmapkit.__file__).parent.rglob("*.py")
    assert [file.name for file in files if private.search(file.read_text())] == ["torch_private.py"]
