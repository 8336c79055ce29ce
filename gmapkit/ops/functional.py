"""Rasterizing and sampling with no map object, for a uv that may change on every call."""

from torch import Tensor

from gmapkit.errors import InputError
from gmapkit.ops import free
from gmapkit.ops.checks import INDEX_DTYPES, Size, check_tensor, image_size
from gmapkit.ops.memory import accumulator


def rasterize(
    values: Tensor,
    uv: Tensor,
    faces: Tensor,
    size: Size,
    *,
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
        align_corners: Whether 0 and 1 are the border pixels' centres, or their outer edges.
        channels_last: The result's memory format. It is dense either way.
        check: On a GPU, synchronize to refuse a non-finite uv or an index out of range, instead
            of skipping those triangles. On the CPU they are always refused.

    Returns:
        (B, C, H, W) of the dtype of `values`, zero where no triangle lies; (C, H, W) if neither
        `values` nor `uv` has a batch.
    """
    check_tensor("values", values, ("N", "C"), batch=True)
    check_tensor("uv", uv, (values.shape[-2], 2), device=values.device, batch=True)
    batch, layouts = _common_batch("values", values if values.ndim == 3 else values[None], uv)
    layouts = layouts.to(accumulator(uv.dtype))
    faces, grid = _faces(faces, uv), (*image_size(size), align_corners)
    triangles, _ = free.coverage(layouts.detach(), faces, *grid, False, check or uv.is_cpu)
    image = free.gather(batch, layouts, faces, triangles, *grid, channels_last, False)
    return image if values.ndim == 3 or uv.ndim == 3 else image.squeeze(0)


def sample(image: Tensor, uv: Tensor, *, align_corners: bool = True, check: bool = False) -> Tensor:
    """Read an image bilinearly, like `grid_sample` at `2 * uv - 1` with border padding.

    `image` and `uv` get gradients.

    Args:
        image: (B, C, H, W) or (C, H, W), in any memory format.
        uv: (N, 2), or (B, N, 2) for positions per item. u runs along columns, v down rows.
        align_corners: Whether 0 and 1 are the border pixels' centres, or their outer edges.
        check: On a GPU, synchronize to refuse a non-finite uv, instead of returning NaN for a
            NaN. On the CPU it is always refused.

    Returns:
        (B, N, C), contiguous, of the dtype of `image`; (N, C) if neither argument has a batch.
    """
    check_tensor("image", image, ("C", "H", "W"), batch=True)
    check_tensor("uv", uv, ("N", 2), device=image.device, batch=True)
    height, width = image.shape[-2:]
    if not 0 < height * width < 2**31 - 1:
        raise InputError(f"image must have 1 to 2^31 - 2 pixels, not {height} × {width}.")
    batch, layouts = _common_batch("image", image if image.ndim == 4 else image[None], uv)
    layout = (layouts.to(accumulator(image.dtype)), None, None, height, width, align_corners)
    values = free.gather(batch, *layout, True, check or uv.is_cpu)
    return values if image.ndim == 4 or uv.ndim == 3 else values.squeeze(0)


def coverage(
    uv: Tensor, faces: Tensor, size: Size, *, align_corners: bool = True, check: bool = False
) -> tuple[Tensor, Tensor]:
    """Find the triangle at each pixel centre. The arguments are those of `rasterize`.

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


def _faces(faces: Tensor, uv: Tensor) -> Tensor:
    check_tensor("faces", faces, ("F", 3), INDEX_DTYPES, uv.device)
    return faces.long()


def _common_batch(name: str, batch: Tensor, uv: Tensor) -> tuple[Tensor, Tensor]:
    """`batch` with B items, and `uv` with 1 or B."""
    if uv.ndim == 2:
        return batch, uv[None]
    if uv.shape[0] == 1 or uv.shape[0] == batch.shape[0]:
        return batch, uv
    if batch.shape[0] != 1:
        raise InputError(f"uv has a batch of {len(uv)}, but {name} has one of {len(batch)}.")
    return batch.expand(uv.shape[0], *batch.shape[1:]), uv
