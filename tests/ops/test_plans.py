"""The forms in which the CPU keeps a map's matrices, and the way past the dispatcher."""

import copy
import gc
import pickle

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from support.operators import interpolated, random_layout
from torch.overrides import TorchFunctionMode
from torch.testing import assert_close

import gmapkit
from gmapkit import _native
from gmapkit.ops import fixed, torch_private

TWO_BY_THREE = fixed.compress(torch.tensor([0, 1]), torch.tensor([0, 2]), torch.ones(2), (2, 3))


@settings(max_examples=60, deadline=None, derandomize=True)
@given(
    st.integers(1, 300),
    st.integers(1, 60),
    st.sampled_from([0, 0.03, 0.3, 1]),
    st.sampled_from([(1, 1), (1, 2), (1, 3), (5, 3), (3, 1), (2, 7), (1, 32)]),
    st.booleans(),
)
def test_a_plan_multiplies_like_the_dense_matrix(rows, columns, density, shape, planar):
    torch.manual_seed(rows)
    dense = torch.randn(rows, columns) * (torch.rand(rows, columns) < density)
    at = dense.nonzero(as_tuple=True)
    plan = _native.Plan(*fixed.compress(*at, dense[at], dense.shape), rows, columns)
    source = torch.randn(shape[0], columns, shape[1])
    source = source.mT.contiguous().mT if planar else source
    out = torch.full((shape[0], rows, shape[1]), torch.nan)
    plan.multiply(source, out, 2)
    assert_close(out, dense @ source, atol=1e-4, rtol=0)


@pytest.mark.parametrize(("batch", "channels"), [(1, 1), (1, 3), (5, 3), (2, 6), (1, 32)])
@pytest.mark.parametrize("channels_last", [False, True])
def test_runs_of_pixels_match_scipy_and_keep_a_nan_to_its_triangles(batch, channels, channels_last):
    uv, faces = random_layout(25)
    gmap = gmapkit.GeometricMap.from_uv(uv, faces, (70, 190))
    values = torch.randn(batch, 25, channels)
    values[0, 7] = torch.nan
    image = gmap.rasterize(values, channels_last=channels_last)
    assert_close(image, interpolated(values, uv, gmap.size).float(), equal_nan=True)

    gradient = torch.empty_like(image).normal_().masked_fill_(~gmap.mask, torch.nan)
    single, double = (
        torch.func.vjp(gmap.rasterize, values.to(dtype))[1](gradient.to(dtype))[0]
        for dtype in (torch.float32, torch.float64)
    )
    assert_close(single.double(), double, atol=1e-4, rtol=1e-5)


@pytest.mark.parametrize("index", [[0, 1, 2, 0, 3], [0, 1, 2, -1, 0], [0, 3, 2, 0, 0], [1] * 5])
def test_a_plan_refuses_indices_that_leave_the_matrix(index):
    with pytest.raises(ValueError, match="index"):
        _native.Plan(torch.tensor(index).int(), torch.ones(2), *TWO_BY_THREE[2:], 2, 3)


def test_a_plan_refuses_another_shape():
    plan = _native.Plan(*TWO_BY_THREE, 2, 3)
    with pytest.raises(ValueError, match="shape"):
        plan.multiply(torch.ones(1, 2, 1), torch.ones(1, 2, 1), 1)


def test_plans_follow_copies_of_a_map_and_go_with_it():
    gc.collect()
    before = set(fixed._plans)
    gmap = gmapkit.GeometricMap.from_uv(*random_layout(25), 16)
    maps = [gmap, copy.deepcopy(gmap), pickle.loads(pickle.dumps(gmap))]
    for gmap in maps:
        gmap.rasterize(torch.ones(25, 1))
    assert sum(fixed._plans[key] is not None for key in fixed._plans.keys() - before) == 3
    del gmap, maps
    gc.collect()
    assert fixed._plans.keys() <= before


def test_only_plain_calls_skip_the_dispatcher():
    gmap, values = gmapkit.GeometricMap.from_uv(*random_layout(25), 16), torch.ones(1, 25, 1)
    assert torch_private.is_plain_cpu(values, gmap.uv)
    with torch.inference_mode():
        assert torch_private.is_plain_cpu(values + 1, gmap.uv)
    with torch.profiler.profile() as profile:
        gmap.rasterize(values)
    assert "gmapkit::rasterize" in {event.name for event in profile.events()}

    seen = []

    class Watching(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **(kwargs or {}))

    with Watching():
        gmap.rasterize(values)
    assert torch.ops.gmapkit.rasterize.default in seen


@pytest.mark.parametrize("shape", [(1, 1), (5, 1), (1, 3), (5, 3), (2, 7), (1, 32), (1, 48)])
@pytest.mark.parametrize("planar", [False, True])
def test_a_few_points_on_a_large_image_match_float64(shape, planar):
    uv, faces = random_layout(300)
    gmap = gmapkit.GeometricMap.from_uv(uv, faces, (251, 277))
    image = torch.randn(*shape, *gmap.size)
    image = image if planar else image.contiguous(memory_format=torch.channels_last)
    gradient, results = torch.randn(shape[0], 300, shape[1]), []
    for dtype in (torch.float32, torch.float64):
        leaf = image.to(dtype).requires_grad_()
        values = gmap.sample(leaf)
        torch.full_like(leaf, torch.nan)  # the gradient will likely get this memory
        results.append((values, *torch.autograd.grad(values, leaf, gradient.to(dtype))))
    assert_close(*results, check_dtype=False, atol=1e-5, rtol=1e-5)


@pytest.mark.parametrize("filled", [0, 1, 127, 128, 129, 700])
def test_a_thin_matrix_writes_every_row_of_its_output(filled):
    rows = torch.cat([torch.arange(filled) + 2040, torch.tensor([0, 8999])])
    columns = torch.arange(len(rows)) % 7
    plan = _native.Plan(*fixed.compress(rows, columns, 1.0 + rows, (9000, 7)), 9000, 7)
    source = torch.randn(5, 7, 3)
    expected = torch.zeros(5, 9000, 3)
    expected[:, rows] = source[:, columns] * (1.0 + rows)[:, None]
    for out in (torch.empty(5, 9000, 3), torch.empty(5, 3, 9000).mT):
        plan.multiply(source, out.fill_(torch.nan), 2)
        assert_close(out, expected)
