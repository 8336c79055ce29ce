"""Padding, mip levels, tiling and seams."""

import numpy as np
import pytest
import torch
from scipy.ndimage import distance_transform_edt
from support.operators import grid_sampled, random_layout, with_gradients
from torch.autograd import gradcheck, gradgradcheck
from torch.func import grad, vmap
from torch.nn.functional import adaptive_avg_pool2d
from torch.testing import assert_close

import gmapkit
from gmapkit.ops import mipmaps
from gmapkit.ops.padding import MAX_PADDING, padding_sources

SIZES = [(16, 16), (13, 22), (1, 9), (7, 2), (1, 1)]
each_wrap = pytest.mark.parametrize("wrap", ["clamp", "repeat"])


def trilinear(image, uv, level, wrap):
    """From torch's own pooling and `grid_sample`, with uv 0 and 1 at the outer edges."""
    image, level, total = image.cpu(), level.cpu(), 0
    last = max(image.shape[2:]).bit_length() - 1
    for k in range(last + 1):
        if wrap == "repeat":
            read = grid_sampled(image.repeat(1, 1, 3, 3), (uv % 1 + 1) / 3, False)
        else:
            read = grid_sampled(image, uv, False)
        total = total + read * (1 - (level.clamp(0, last) - k).abs()).clamp(min=0)[..., None]
        image = adaptive_avg_pool2d(image, [max(side // 2, 1) for side in image.shape[2:]])
    return total


def seamed_layout(device):
    """Every triangle is its own chart. Two vertices share each row of uv, and some have none."""
    uv, faces = random_layout(30)
    corners = uv[faces]
    shrunk = corners.lerp(corners.mean(1, keepdim=True), 0.3).flatten(0, 1)
    uv_faces = torch.arange(len(shrunk)).view(-1, 3)
    layout = (shrunk, torch.cat([faces, faces[:3] + 32]), torch.cat([uv_faces, uv_faces[:3]]))
    return [each.to(device) for each in layout]


@pytest.mark.parametrize("reach", [1, 3, 20, MAX_PADDING])
@pytest.mark.parametrize("share", [0.003, 0.1])
def test_padding_reads_the_nearest_covered_pixel_within_reach(device, reach, share):
    covered = np.random.default_rng(reach).random((37, 150)) < share
    sources = padding_sources(torch.tensor(covered, device=device), reach).cpu().numpy()
    own, distances = np.arange(covered.size), distance_transform_edt(~covered).ravel()
    steps = np.hypot(*np.subtract(np.divmod(sources, 150), np.divmod(own, 150)))
    np.testing.assert_allclose(steps, np.where(distances <= reach, distances, 0))
    assert np.array_equal(covered.ravel()[sources], distances <= reach)


@pytest.mark.parametrize("channels_last", [False, True])
def test_a_map_and_the_free_function_pad_a_seamed_layout_alike(device, channels_last):
    uv, faces, uv_faces = seamed_layout(device)
    gmap = gmapkit.GeometricMap.from_uv(uv, faces, (40, 50), uv_faces, vertex_count=70)
    values = torch.rand(2, 70, 3, device=device) + 1
    options = {"padding": 2, "channels_last": channels_last}

    def free(values):
        return gmapkit.rasterize(values, uv, faces, (40, 50), uv_faces=uv_faces, **options)

    def fixed(values):
        return gmap.rasterize(values, **options)

    transformed = vmap(fixed)(values[None])[0]  # before the map has kept any tables
    assert_close(with_gradients(fixed, [values]), with_gradients(free, [values]))
    assert_close(transformed, fixed(values))
    assert fixed(values).stride() == free(values).stride()
    near = distance_transform_edt(~gmap.mask.cpu().numpy()) <= 2
    assert np.array_equal(fixed(values)[0, 0].cpu() > 0.99, near)
    assert_close(fixed(values) * gmap.mask, gmap.rasterize(values), check_stride=False)


@each_wrap
@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("memory_format", [torch.contiguous_format, torch.channels_last], ids=str)
def test_levels_and_their_gradients_match_pooling_and_grid_sample(
    device, wrap, size, memory_format
):
    options = {"dtype": torch.float64, "device": device}
    image = torch.randn(2, 3, *size, **options).contiguous(memory_format=memory_format)
    arguments = (image, torch.rand(2, 60, 2, **options) * 3 - 1, torch.rand(60, **options) * 6 - 1)

    def ours(image, uv, level):
        return gmapkit.sample(image, uv, level=level, wrap=wrap, align_corners=False)

    def plain(*arguments):
        return trilinear(*arguments, wrap).to(device)

    if size == (1, 1):  # which has one level, so the level has no gradient
        assert_close(ours(*arguments), plain(*arguments))
    else:
        assert_close(with_gradients(ours, arguments), with_gradients(plain, arguments))


@pytest.mark.parametrize("size", [*SIZES, (300, 401)])
@pytest.mark.parametrize(("channels", "channels_last"), [(3, False), (3, True), (2, True), (0, 0)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16], ids=str)
@pytest.mark.parametrize("repeat", [False, True])
def test_narrower_floats_pack_as_float64_does(device, size, channels, channels_last, dtype, repeat):
    image = torch.randn(2, *size, channels, device=device).movedim(-1, 1).to(dtype)
    image, levels = image if channels_last else image.contiguous(), max(size).bit_length()
    ours, precise = (
        with_gradients(lambda x: mipmaps.pack(x, levels, repeat), [each])
        for each in (image, image.double())
    )
    tolerance = 8 * torch.finfo(dtype).eps
    assert_close(ours, precise, check_dtype=False, atol=tolerance, rtol=tolerance)


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("levels", [1, 2, 4])
def test_an_atlas_of_any_view_is_zero_outside_its_tiles(device, size, levels):
    image = torch.ones(2, 3, size[1], 2 * size[0], device=device)[..., ::2].mT
    with pytest.MonkeyPatch.context() as patch:
        allocate = mipmaps.new_image
        patch.setattr(mipmaps, "new_image", lambda *shape: allocate(*shape).fill_(torch.nan))
        atlas = mipmaps.pack(image, levels, False)
    areas = [(max(size[0] >> k, 1) + 2) * (max(size[1] >> k, 1) + 2) for k in range(levels)]
    assert atlas.count_nonzero() == 6 * sum(areas)
    assert_close(atlas.sum().item(), 6.0 * sum(areas))


@pytest.mark.parametrize("size", SIZES)
@pytest.mark.parametrize("align_corners", [False, True])
def test_level_0_is_plain_sampling_and_a_number_serves_every_point(device, size, align_corners):
    image, uv = torch.randn(3, *size, device=device), torch.rand(40, 2, device=device) * 2 - 0.5

    def read(level):
        return gmapkit.sample(image, uv, level=level, align_corners=align_corners)

    assert_close(read(0), read(None), atol=1e-4, rtol=0)
    for level in (-1, 1, 1.3, 50):
        each = torch.full((2, 40), float(level), device=device)
        assert_close(read(level).expand(2, -1, -1), read(each), atol=1e-4, rtol=0)


@each_wrap
def test_levels_have_second_derivatives_and_compose_with_transforms(device, wrap):
    options = {"dtype": torch.float64, "device": device, "requires_grad": True}
    arguments = [torch.rand(shape, **options) for shape in ((1, 2, 5, 6), (2, 4, 2), (4,))]

    def read(image, uv, level):
        return gmapkit.sample(image, uv, level=2 * level, wrap=wrap)

    assert gradcheck(read, arguments, nondet_tol=1e-9, fast_mode=True)
    assert gradgradcheck(read, arguments, nondet_tol=1e-9, fast_mode=True)
    slope = grad(lambda image: read(image, *arguments[1:]).sin().sum())
    images = torch.rand(3, 1, 2, 5, 6, **options)
    assert_close(vmap(slope)(images), torch.stack([slope(each) for each in images]))
    torch.library.opcheck(mipmaps.pack, (arguments[0], 3, wrap == "repeat"))


def test_the_texture_options_compile_whole(device):
    torch.compiler.reset()
    uv, faces, uv_faces = seamed_layout(device)
    gmap = gmapkit.GeometricMap.from_uv(uv, faces, 20, uv_faces, vertex_count=70)

    def round_trip(values):
        image = gmapkit.rasterize(values, uv, faces, 20, uv_faces=uv_faces, padding=1)
        image = image + gmap.rasterize(values, padding=2)
        seams = {"faces": faces, "uv_faces": uv_faces, "vertex_count": 70}
        return gmapkit.sample(image, uv, level=0.5, **seams) + gmap.sample(image, level="auto")

    compiled = torch.compile(round_trip, fullgraph=True, backend="aot_eager")
    values = [torch.rand(2, 70, 3, device=device, dtype=torch.float64)]
    assert_close(with_gradients(compiled, values), with_gradients(round_trip, values))


def test_sampling_a_seamed_layout_averages_each_vertexs_corners(device):
    uv, faces, uv_faces = seamed_layout(device)
    image = torch.randn(2, 3, 9, 9, dtype=torch.float64, device=device)
    values = gmapkit.sample(image, uv, faces=faces, uv_faces=uv_faces).cpu()
    reads, faces, uv_faces = grid_sampled(image, uv), faces.cpu(), uv_faces.cpu()
    assert values.shape[1] == faces.max() + 1
    for vertex in range(values.shape[1]):
        assert_close(values[:, vertex], reads[:, uv_faces[faces == vertex]].mean(1).nan_to_num())


def test_a_maps_own_levels_keep_a_fine_pattern_from_aliasing(device):
    uv, faces = (each.to(device) for each in random_layout(150))
    gmap = gmapkit.GeometricMap.from_uv(uv, faces, 256)
    ramp = gmap.rasterize(uv[:, :1].float())
    stripes = torch.arange(256, device=device) % 4 // 2 * 2 - 1.0
    image = torch.where(gmap.mask, ramp + stripes, torch.nan)
    assert (gmap.sample(image) - uv[:, :1]).abs().mean() > 0.5
    assert (gmap.sample(image, level="auto") - uv[:, :1]).abs().mean() < 0.03
    assert_close(gmap.levels(1021), gmap.levels() + 2, atol=1e-4, rtol=0)
    assert (4 ** gmap.levels()).sum().item() == pytest.approx(gmap.mask.sum().item(), rel=0.01)


@pytest.mark.parametrize("name", ["head.obj", "head.glb"])
def test_a_constant_survives_padding_and_two_levels_on_a_real_scan(reference_data, name):
    mesh = gmapkit.read_mesh(reference_data / "meshes/closed_eye_scan" / name)
    gmap = gmapkit.map_from_mesh(mesh, 512, align_corners=False)
    ones, uv = torch.ones(len(gmap.uv), 1), gmap.tables.layout_uv

    def darkest(padding, level):
        image = gmap.rasterize(ones, padding=padding)
        return gmapkit.sample(image, uv, level=level, align_corners=False).min()

    assert darkest(0, 0) < 0.9
    assert min(darkest(12, level) for level in (0, 1, 2)) > 0.9999
    assert_close(gmap.sample(gmap.rasterize(ones), level=2), ones)


@pytest.mark.parametrize(
    "options",
    [
        {"level": "sharp"},
        {"level": float("nan")},
        {"level": torch.zeros(3)},
        {"level": torch.zeros(3, 5)},
        {"wrap": "mirror"},
        {"uv_faces": torch.tensor([[0, 1, 5]]), "faces": torch.tensor([[0, 1, 2]])},
        {"uv_faces": None, "faces": torch.tensor([[0, 1, 2]])},
    ],
)
def test_a_bad_option_of_sample_is_named(options):
    with pytest.raises(gmapkit.InputError, match=next(iter(options))):
        gmapkit.sample(torch.ones(2, 1, 4, 4), torch.rand(2, 5, 2), **options)


@each_wrap
def test_an_infinite_uv_is_refused_with_levels_too(wrap):
    with pytest.raises(gmapkit.InputError, match="uv must be finite"):
        gmapkit.sample(torch.ones(1, 4, 4), torch.tensor([[0, torch.inf]]), level=1, wrap=wrap)


@pytest.mark.parametrize("padding", [-1, 1.5, True, MAX_PADDING + 1])
def test_bad_padding_is_named(padding):
    uv, faces = random_layout(5)
    with pytest.raises(gmapkit.InputError, match="padding"):
        gmapkit.rasterize(uv, uv, faces, 8, padding=padding)
    with pytest.raises(gmapkit.InputError, match="padding"):
        gmapkit.GeometricMap.from_uv(uv, faces, 8).rasterize(uv, padding=padding)
