"""Rasterizing and sampling with no map object, for a uv that may change on every call."""

from typing import Any, Literal

from torch import Tensor

from gmapkit.errors import InputError
from gmapkit.ops import free, mipmaps, seams
from gmapkit.ops.checks import INDEX_DTYPES, Size, check_level, check_tensor, image_size
from gmapkit.ops.memory import accumulator
from gmapkit.ops.padding import check_padding, pad_charts


def rasterize(
    values: Tensor,
    uv: Tensor,
    faces: Tensor,
    size: Size,
    *,
    uv_faces: Tensor | None = None,
    padding: int = 0,
    align_corners: bool = True,
    channels_last: bool = True,
    check: bool = False,
) -> Tensor:
    """Interpolate vertex values over the triangles of a layout.

    `values` and `uv` get gradients. That of `uv` is for values sliding under pixels that keep
    their triangle; it has no term for a pixel that changes triangle or becomes covered.

    Args:
        values: (B, N, C) or (N, C).
        uv: (N, 2), or (B, N, 2) for a layout per item. u runs along columns, v down rows.
        faces: (F, 3) vertex indices. Where triangles overlap, the lowest triangle index wins.
        size: The image's side, or (H, W).
        uv_faces: (F, 3) into `uv`, for a layout with seams. `uv` may then have any length.
        padding: A pixel up to this far from a covered one gets the nearest one's value.
        align_corners: Whether 0 and 1 are the border pixels' centres, or their outer edges.
        channels_last: The result's memory format. It is dense either way.
        check: On a GPU, synchronize to refuse a non-finite uv or an index out of range, instead
            of skipping those triangles. On the CPU they are always refused.

    Returns:
        (B, C, H, W) of the dtype of `values`, zero where no triangle lies; (C, H, W) if neither
        `values` nor `uv` has a batch.
    """
    check_tensor("values", values, ("N", "C"), batch=True)
    points = values.shape[-2] if uv_faces is None else "T"
    check_tensor("uv", uv, (points, 2), device=values.device, batch=True)
    check_padding(padding)
    batch, layouts = _common_batch("values", values if values.ndim == 3 else values[None], uv)
    layouts, check = layouts.to(accumulator(uv.dtype)), check or uv.is_cpu
    faces, grid = _faces(faces, uv), (*image_size(size), align_corners)
    corners = faces if uv_faces is None else _faces(uv_faces, uv, "uv_faces", len(faces))
    if uv_faces is not None:
        batch, layouts, faces = seams.separate_corners(batch, layouts, faces, corners, check)
    triangles, _ = free.coverage(layouts.detach(), faces, *grid, False, check)
    image = free.gather(
        batch, layouts, faces, triangles, *grid, channels_last or padding > 0, False
    )
    if padding:
        image = pad_charts(image, triangles >= 0, padding, channels_last)
    return image if values.ndim == 3 or uv.ndim == 3 else image.squeeze(0)


def sample(
    image: Tensor,
    uv: Tensor,
    *,
    level: Tensor | float | None = None,
    wrap: Literal["clamp", "repeat"] = "clamp",
    faces: Tensor | None = None,
    uv_faces: Tensor | None = None,
    vertex_count: int | None = None,
    align_corners: bool = True,
    check: bool = False,
) -> Tensor:
    """Read an image bilinearly, like `grid_sample` at `2 * uv - 1` with border padding.

    `image`, `uv` and `level` get gradients.

    Args:
        image: (B, C, H, W) or (C, H, W), in any memory format.
        uv: (N, 2), or (B, N, 2) for positions per item. u runs along columns, v down rows.
        level: A number, (N,) or (B, N): how often the image is halved before it is read. Between
            whole levels the two reads are blended.
        wrap: Whether the border continues beyond 0..1, or the image tiles.
        faces, uv_faces: (F, 3) vertices, and their rows of `uv`, for a layout with seams. The
            result is then each vertex's mean over its corners, or zero if it has none.
        vertex_count: How many those are. Without it, a GPU synchronizes to find the last.
        align_corners: Whether 0 and 1 are the border pixels' centres, or their outer edges.
        check: On a GPU, synchronize to refuse a non-finite uv, instead of returning NaN for a
            NaN. On the CPU it is always refused.

    Returns:
        (B, N, C), contiguous, of the dtype of `image`; (N, C) if no argument has a batch.
    """
    check_tensor("image", image, ("C", "H", "W"), batch=True)
    check_tensor("uv", uv, ("N", 2), device=image.device, batch=True)
    height, width = image.shape[-2:]
    if not 0 < height * width < 2**31 - 1:
        raise InputError(f"image must have 1 to 2^31 - 2 pixels, not {height} × {width}.")
    if wrap not in ("clamp", "repeat"):
        raise InputError(f'wrap must be "clamp" or "repeat", not {wrap!r}.')
    if level is not None:
        check_level(level, uv.shape[-2], uv.device)
    if isinstance(level, Tensor) and level.ndim == 2:
        uv = _common_batch("uv", uv if uv.ndim == 3 else uv[None], level[..., None], "level")[0]
    batch, layouts = _common_batch("image", image if image.ndim == 4 else image[None], uv)
    layouts, check = layouts.to(accumulator(image.dtype)), check or uv.is_cpu
    if level is None and wrap == "clamp":
        values = free.gather(batch, layouts, None, None, height, width, align_corners, True, check)
    else:
        own = image if image.ndim == 4 else image[None]
        options = (wrap == "repeat", align_corners, check)
        values = mipmaps.sample_levels(own, layouts, 0 if level is None else level, *options)
    if faces is not None or uv_faces is not None:
        faces = _faces(faces, uv)
        corners = _faces(uv_faces, uv, "uv_faces", len(faces))
        values = seams.vertex_means(values, faces, corners, vertex_count, check)
    return values if image.ndim == 4 or uv.ndim == 3 else values.squeeze(0)


def coverage(
    uv: Tensor, faces: Tensor, size: Size, *, align_corners: bool = True, check: bool = False
) -> tuple[Tensor, Tensor]:
    """Find the triangle at each pixel centre. The arguments are those of `rasterize`.

    For a layout with seams, `faces` is its `uv_faces`.

    Returns:
        The triangle index, (H, W) int32 and -1 where there is none, and the weights of its
        corners, (H, W, 3) and 0 where there is none. Both have a batch axis if `uv` does.
        Neither has a gradient.
    """
    check_tensor("uv", uv, ("N", 2), batch=True)
    layouts = (uv if uv.ndim == 3 else uv[None]).detach().to(accumulator(uv.dtype))
    triangles, weights = free.coverage(
        layouts, _faces(faces, uv), *image_size(size), align_corners, True, check or uv.is_cpu
    )
    return (triangles, weights) if uv.ndim == 3 else (triangles[0], weights[0])


def _faces(faces: Any, uv: Tensor, name: str = "faces", count: int | str = "F") -> Tensor:
    check_tensor(name, faces, (count, 3), INDEX_DTYPES, uv.device)
    return faces.long()


def _common_batch(name: str, batch: Tensor, uv: Tensor, other: str = "uv") -> tuple[Tensor, Tensor]:
    """`batch` with B items, and `uv` with 1 or B."""
    if uv.ndim == 2:
        return batch, uv[None]
    if uv.shape[0] == 1 or uv.shape[0] == batch.shape[0]:
        return batch, uv
    if batch.shape[0] != 1:
        raise InputError(f"{other} has a batch of {len(uv)}, but {name} has one of {len(batch)}.")
    return batch.expand(uv.shape[0], *batch.shape[1:]), uv
