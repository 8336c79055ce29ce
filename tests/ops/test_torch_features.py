"""Derivatives, transforms, compilation, autocast and repeatability."""

import subprocess
import sys
from itertools import product

import pytest
import torch
from support.operators import OPERATORS, operator_case, random_layout, with_gradients
from torch.autograd import gradcheck, gradgradcheck
from torch.func import grad, jacfwd, jacrev, jvp, vmap
from torch.testing import assert_close
from torch.utils._python_dispatch import TorchDispatchMode

import gmapkit

every_operator = pytest.mark.parametrize("name", OPERATORS)
every_form = pytest.mark.parametrize(
    ("name", "own_uv"),
    [*((name, False) for name in OPERATORS), ("rasterize", True), ("sample", True)],
)


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls, self.others = [], []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        (self.calls if operator.namespace == "gmapkit" else self.others).append((operator, args))
        return operator(*args, **(kwargs or {}))


@every_form
def test_first_and_second_derivatives(device, kernels, name, own_uv):
    function, arguments = operator_case(name, device, channels=2, own_uv=own_uv)
    arguments = [argument.requires_grad_() for argument in arguments]
    atomics = 1e-9 if device.type == "cuda" and not name.startswith("map.") else 0
    assert gradcheck(function, arguments, nondet_tol=atomics, check_batched_grad=True)
    assert gradgradcheck(function, arguments, nondet_tol=atomics, fast_mode=True)


@every_form
def test_opcheck_on_every_call_of_both_passes(device, name, own_uv):
    case = operator_case(name, device, own_uv=own_uv)
    with Recorder() as recorder:
        with_gradients(*case)
    assert len(recorder.calls) >= 2
    for operator, arguments in dict(recorder.calls).items():
        moving = {"coverage": 0, "slope": 3, "gather": 2, "scatter": 2}.get(operator._opname, 1)
        leaves = [argument.detach().requires_grad_() for argument in arguments[:moving]]
        torch.library.opcheck(operator, (*leaves, *arguments[moving:]))


@every_operator
def test_compiles_whole_for_any_batch(device, name):
    torch.compiler.reset()
    function, (data, *uv) = operator_case(name, device, torch.float32, batch=4)
    backend = "inductor" if name == "map.rasterize" or device.type == "cuda" else "aot_eager"
    compiled = torch.compile(function, fullgraph=True, backend=backend)
    for batch in (data, data[:3]):
        assert_close(
            with_gradients(compiled, (batch, *uv)),
            with_gradients(function, (batch, *uv)),
            rtol=1e-4,
            atol=1e-4,
        )


@every_form
def test_vmap_of_grad_matches_a_loop(device, name, own_uv):
    function, arguments = operator_case(name, device, own_uv=own_uv)

    def loss(*arguments):
        return function(*arguments).sin().sum()

    def by_autograd(*arguments):
        leaves = [argument.detach().requires_grad_() for argument in arguments]
        return torch.autograd.grad(loss(*leaves), leaves)

    for mapped in range(len(arguments)):
        variants = [arguments[mapped] * scale for scale in (1, 0.9, 0.8)]
        before, after = arguments[:mapped], arguments[mapped + 1 :]
        axes = tuple(1 if k == mapped else None for k in range(len(arguments)))
        gradients = vmap(grad(loss, tuple(range(len(arguments)))), axes)
        expected = zip(*(by_autograd(*before, one, *after) for one in variants), strict=True)
        assert_close(
            gradients(*before, torch.stack(variants, 1), *after), tuple(map(torch.stack, expected))
        )


def test_vmap_over_faces(device):
    uv, faces = (tensor.to(device) for tensor in random_layout(12))
    values, parts = torch.randn(12, 3, device=device), torch.stack([faces[:5], faces[5:10]])

    def draw(faces):
        return gmapkit.rasterize(values, uv, faces, 8)

    assert_close(vmap(draw)(parts), torch.stack([draw(part) for part in parts]))


@every_operator
def test_nested_transforms_match_autograd(device, name):
    function, arguments = operator_case(name, device, batch=1, channels=1)

    def loss(last):
        return function(*arguments[:-1], last).sin().sum()

    expected = torch.autograd.functional.hessian(loss, arguments[-1])
    assert expected.any()
    assert_close(jacrev(grad(loss))(arguments[-1]), expected)


@every_operator
def test_forward_mode_serves_the_data_and_refuses_uv(device, name):
    function, (data, *uv) = operator_case(name, device)
    tangent = torch.randn_like(data)
    assert_close(jvp(lambda x: function(x, *uv), (data,), (tangent,))[1], function(tangent, *uv))
    if uv:
        with pytest.raises(NotImplementedError, match="reverse-mode"):
            jvp(lambda uv: function(data, uv), tuple(uv), tuple(uv))


@every_operator
@pytest.mark.parametrize("modes", list(product((jacfwd, jacrev), repeat=3)))
def test_every_nesting_of_forward_and_reverse_mode(device, name, modes):
    function, (data, *uv) = operator_case(name, device)
    result = function(data, *uv)
    # The operator is linear, so plain PyTorch can scale its result instead.
    ours, plain = (
        (lambda t: function(t**3 * data, *uv).sin().sum()),
        (lambda t: (t**3 * result).sin().sum()),
    )
    for mode in modes:
        ours, plain = mode(ours), mode(plain)
        assert_close(ours(data.new_tensor(0.7)), plain(data.new_tensor(0.7)))


@every_operator
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
def test_autocast_leaves_the_precision_alone(device, kernels, name, dtype):
    function, arguments = operator_case(name, device, dtype)
    with torch.autocast(device.type, torch.bfloat16):
        result = function(*arguments)
    assert_close(result, function(*arguments), rtol=0, atol=0)


@every_operator
def test_lazily_negated_views_and_inference_mode(device, name):
    function, (data, *uv) = operator_case(name, device)
    expected = function(data, *uv)
    assert_close(function(torch.complex(data, data).conj().imag, *uv), -expected)
    with torch.inference_mode():
        assert_close(function(data.clone(), *uv), expected)


def test_both_passes_repeat_bit_for_bit(device, kernels):
    uv, faces = (tensor.to(device) for tensor in random_layout(2000))
    gmap = gmapkit.GeometricMap.from_uv(uv, faces, 48)
    values, image = torch.randn(4, 2000, 3, device=device), torch.randn(4, 3, 48, 48, device=device)
    for function, arguments, on_request in [
        (gmap.rasterize, (values,), False),
        (gmap.sample, (image,), False),
        (lambda values, uv: gmapkit.rasterize(values, uv, faces, 48), (values, uv), True),
        (gmapkit.sample, (image, uv), True),
    ]:
        torch.use_deterministic_algorithms(on_request)
        try:
            runs = [with_gradients(function, arguments) for _ in range(4)]
        finally:
            torch.use_deterministic_algorithms(False)
        assert_close(runs[1:], runs[:-1], rtol=0, atol=0)


@pytest.mark.parametrize("name", ["map.sample", "sample"])
@pytest.mark.parametrize("memory_format", [torch.channels_last, torch.contiguous_format], ids=str)
def test_images_are_not_copied_and_gradients_keep_their_format(device, name, memory_format):
    function, (image, *uv) = operator_case(name, device)
    image = image.to(memory_format=memory_format)
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CPU]) as profile:
        function(image, *uv)
    called = {event.name for event in profile.events()}
    assert called & {"gmapkit::sample", "gmapkit::gather"}
    assert not called & {"aten::copy_", "aten::clone"}
    assert with_gradients(function, (image, *uv))[1].stride() == image.stride()


def test_kernels_load_only_torch_and_numpy_and_obey_the_thread_setting():
    program = """
import os, sys, torch, numpy
torch.set_num_threads(1)
before = {name.split(".")[0] for name in sys.modules}
import gmapkit
assert torch.ops.gmapkit.rasterize and torch.ops.gmapkit.gather
uv, faces = torch.tensor([[0.0, 0], [1, 0], [0, 1]]), torch.tensor([[0, 1, 2]])
gmap = gmapkit.GeometricMap.from_uv(uv, faces, 256)
values = torch.ones(8, 3, 3, requires_grad=True)
gmapkit.sample(gmap.rasterize(values), uv).sum().backward()
added = {name.split(".")[0] for name in sys.modules} - before - set(sys.stdlib_module_names)
assert added == {"gmapkit"}, added
if sys.platform == "linux":
    def threads_after(setting):
        torch.set_num_threads(setting)
        start = len(os.listdir("/proc/self/task"))
        gmap.rasterize(values)
        return len(os.listdir("/proc/self/task")) - start
    assert (threads_after(1), threads_after(3)) == (0, 2)
"""
    subprocess.run([sys.executable, "-P", "-c", program], check=True)
