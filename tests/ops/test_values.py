"""The operators against SciPy and grid_sample, over shapes, dtypes and memory formats."""

import os
import subprocess
import sys

import pytest
import torch
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st
from support.operators import (
    DTYPES,
    OPERATORS,
    grid_sampled,
    interpolated,
    operator_case,
    random_layout,
    with_gradients,
)
from torch.testing import assert_close

import gmapkit
from gmapkit import _native
from gmapkit.ops import pure_torch

VIEWS = {
    "dense": lambda x: x,
    "channels moved": lambda x: x.movedim(1, -1).contiguous().movedim(-1, 1),
    "every other": lambda x: x.repeat_interleave(2, -1)[..., ::2],
    "cropped": lambda x: torch.cat([x, x], -1)[..., : x.shape[-1]],
    "transposed": lambda x: x.mT.contiguous().mT,
    "misaligned": lambda x: torch.cat([x.new_zeros(1), x.flatten()])[1:].view(x.shape),
    "expanded": lambda x: x[:1, :1].expand(x.shape),
}
TOLERANCE = {torch.float64: 1e-11, torch.float32: 1e-4, torch.float16: 1e-3, torch.bfloat16: 8e-3}
cases = given(
    batch=st.integers(1, 9),
    channels=st.sampled_from([1, 2, 3, 4, 5, 7, 16, 18, 32]),
    count=st.integers(5, 300),
    size=st.tuples(st.integers(1, 40), st.integers(1, 40)),
    view=st.sampled_from(list(VIEWS)),
    align_corners=st.booleans(),
    channels_last=st.booleans(),
)
with_fixtures = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def assert_near(actual, expected, dtype):
    tolerance = TOLERANCE[dtype]
    assert actual.dtype == dtype
    assert_close(actual.cpu().double(), expected.cpu().double(), rtol=tolerance, atol=tolerance)


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@with_fixtures
@cases
def test_rasterize_matches_scipy(
    device, kernels, dtype, batch, channels, count, size, view, align_corners, channels_last
):
    uv, faces = (tensor.to(device) for tensor in random_layout(count, count, whole=True))
    values = VIEWS[view](torch.randn(batch, count, channels, device=device).to(dtype))
    expected = interpolated(values, uv, size, align_corners)
    gmap = gmapkit.GeometricMap.from_uv(uv, faces, size, align_corners=align_corners)
    options = {"align_corners": align_corners, "channels_last": channels_last}
    for image in (
        gmap.rasterize(values, channels_last=channels_last),
        gmapkit.rasterize(values, uv, faces, size, **options),
    ):
        assert_near(image, expected, dtype)
        assert (image.permute(0, 2, 3, 1) if channels_last else image).is_contiguous()


@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@with_fixtures
@cases
def test_sample_and_its_gradients_match_grid_sample(
    device, kernels, dtype, batch, channels, count, size, view, align_corners, channels_last
):
    uv, faces = (tensor.to(device) for tensor in random_layout(count, count, whole=True))
    image = torch.randn(batch, channels, *size, device=device).to(dtype)
    image = VIEWS[view](image.to(memory_format=torch.channels_last) if channels_last else image)
    gmap = gmapkit.GeometricMap.from_uv(uv, faces, size, align_corners=align_corners)
    own_uv = 1.4 * torch.rand(batch, count, 2, device=device, dtype=torch.float64) - 0.2

    def reference(image, uv=uv):
        return grid_sampled(image, uv, align_corners)

    def free(image, uv):
        return gmapkit.sample(image, uv, align_corners=align_corners)

    for function, positions in [(gmap.sample, ()), (free, (uv,)), (free, (own_uv,))]:
        actual = with_gradients(function, (image, *positions))
        expected = with_gradients(reference, (image.double(), *positions))
        assert actual[0].is_contiguous()
        assert_near(actual[0], expected[0], dtype)
        assert_near(actual[1], expected[1], dtype)
        if positions:
            assert (actual[2] - expected[2]).norm() <= 1e-4 * (1 + expected[2].norm())


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize("dtype", DTYPES, ids=str)
@pytest.mark.parametrize(("batch", "channels"), [(1, 1), (5, 1), (9, 3), (3, 6), (2, 32)])
@pytest.mark.parametrize("own_uv", [False, True])
def test_native_gradients_match_the_twin(device, name, dtype, batch, channels, own_uv):
    case = operator_case(name, device, dtype, batch, channels, own_uv)
    with pure_torch():
        expected = with_gradients(*case)
    for ours, twin in zip(with_gradients(*case), expected, strict=True):
        assert (ours - twin).double().norm() <= TOLERANCE[dtype] * twin.double().norm()


@pytest.mark.parametrize(("count", "size"), [(40_000, 200), (20, 300)])
@pytest.mark.parametrize(("batch", "channels"), [(1, 3), (9, 3), (2, 32), (5, 1)])
def test_threads_and_blocks_divide_large_inputs_rightly(device, count, size, batch, channels):
    uv, faces = (tensor.to(device) for tensor in random_layout(count))
    gmap = gmapkit.GeometricMap.from_uv(uv, faces, size)
    values = torch.randn(batch, count, channels, device=device)
    image = torch.randn(batch, channels, size, size, device=device)
    calls = [
        (gmap.rasterize, (values,)),
        (gmap.sample, (image,)),
        (lambda values, uv: gmapkit.rasterize(values, uv, faces, size), (values, uv)),
        (gmapkit.sample, (image, uv.expand(batch, -1, -1))),
    ]
    before = torch.get_num_threads()
    for call in calls:
        with pure_torch():
            expected = with_gradients(*call)
        torch.set_num_threads(3)
        try:
            actual = with_gradients(*call)
        finally:
            torch.set_num_threads(before)
        for ours, twin in zip(actual, expected, strict=True):
            assert (ours - twin).norm() <= 1e-3 * twin.norm()


@pytest.mark.parametrize("name", OPERATORS)
def test_unbatched_input_gives_unbatched_output(device, name):
    function, (data, *uv) = operator_case(name, device)
    assert_close(function(data[1], *uv), function(data, *uv)[1])


@pytest.mark.parametrize("name", ["rasterize", "sample"])
def test_each_item_uses_its_own_uv(device, kernels, name):
    function, (data, uv) = operator_case(name, device, batch=3, own_uv=True)
    assert_close(function(data, uv), torch.stack(list(map(function, data, uv))))
    assert_close(function(data[0], uv), torch.stack([function(data[0], one) for one in uv]))


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.parametrize(("batch", "channels"), [(0, 3), (2, 0)])
@pytest.mark.parametrize("own_uv", [False, True])
def test_empty_batches_and_channels(device, kernels, name, batch, channels, own_uv):
    case = operator_case(name, device, batch=batch, channels=channels, own_uv=own_uv)
    result, *gradients = with_gradients(*case)
    assert result.shape == ((batch, channels, 6, 7) if "ras" in name else (batch, 12, channels))
    assert not any(gradient.any() for gradient in gradients)


def test_no_vertices_or_faces(device, kernels):
    uv, faces = torch.empty(0, 2, device=device), torch.empty(0, 3, device=device).long()
    image, *_ = with_gradients(
        lambda values, uv: gmapkit.rasterize(values, uv, faces, 4),
        (torch.empty(2, 0, 3, device=device), uv),
    )
    assert_close(image, torch.zeros(2, 3, 4, 4, device=device))
    values, by_image, _ = with_gradients(gmapkit.sample, (image + 1, uv))
    assert values.shape == (2, 0, 3)
    assert not by_image.any()


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_short_floats_accumulate_in_float32(device, kernels, dtype):
    uv, faces = (tensor.to(device) for tensor in random_layout(4, whole=True))
    gmap = gmapkit.GeometricMap.from_uv(uv, faces, 128)
    for function in (gmap.rasterize, lambda values: gmapkit.rasterize(values, uv, faces, 128)):
        values = torch.ones(4, 1, dtype=dtype, device=device, requires_grad=True)
        function(values).sum().backward()
        assert values.grad.double().sum().item() == pytest.approx(128 * 128, rel=4e-3)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_every_short_float_is_read_and_rounded_like_torch(device, dtype):
    every = torch.arange(-(2**15), 2**15, device=device).short().view(dtype)
    image = torch.stack([every, every.roll(1)], 1)[:, None, None]
    halfway = gmapkit.sample(image, torch.tensor([[0.5, 0.0]], device=device))
    expected = (0.5 * every.float() + 0.5 * every.roll(1).float()).to(dtype)
    finite = expected.isfinite()
    assert_close(halfway.flatten()[finite], expected[finite], rtol=0, atol=0)
    assert not halfway.flatten()[~finite].isfinite().any()


@pytest.mark.parametrize("narrower", ["baseline", "avx2"])
def test_narrower_instruction_sets_pass_too(narrower):
    order = ["baseline", "avx2", "avx512"]
    if order.index(narrower) >= order.index(_native.instruction_set):
        pytest.skip("this processor runs nothing wider")
    folder = os.path.dirname(__file__)  # noqa: PTH120
    program = (
        f"import pytest, gmapkit._native as n; assert n.instruction_set == {narrower!r};"
        f"raise SystemExit(pytest.main([{__file__!r}, {folder!r} + '/test_coverage.py', '-q',"
        f"{folder!r} + '/test_plans.py',"
        "'-k', 'cpu and not -twin and not large', '-p', 'no:cacheprovider']))"
    )
    environment = {**os.environ, "GMAPKIT_CPU": narrower}
    subprocess.run([sys.executable, "-P", "-c", program], env=environment, check=True)
