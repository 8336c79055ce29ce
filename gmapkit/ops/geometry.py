"""Layout geometry in differentiable PyTorch: the twin of csrc/triangle.h and csrc/stencils.h."""

from typing import NamedTuple

import torch
from torch import Tensor


class Taps(NamedTuple):
    """The rows of a blend matrix, K entries each, for every item of a layout."""

    columns: Tensor  # (L, rows, K), -1 where the row reads nothing
    weights: Tensor  # (L, rows, K)
    slopes: Tensor  # (L, rows, K, 2): the weights' derivatives by the row's own u and v


class Layout(NamedTuple):
    uv: Tensor  # (1 or B, N, 2)
    faces: Tensor | None  # (F, 3)
    triangles: Tensor | None  # (1 or B, H, W), from `coverage`
    height: int
    width: int
    align_corners: bool

    def taps(self) -> Taps:
        uv, faces, triangles, height, width, align_corners = self
        if faces is not None and triangles is not None:
            return barycentric_taps(uv, faces, triangles, height, width, align_corners)
        taps = pixel_taps(to_pixels(uv, height, width, align_corners), height, width)
        return taps._replace(slopes=taps.slopes * _pixels_per_uv(uv, height, width, align_corners))


def to_pixels(uv: Tensor, height: int, width: int, align_corners: bool) -> Tensor:
    """(..., 2) uv as (column, row), with pixel centres at whole numbers."""
    scale = _pixels_per_uv(uv, height, width, align_corners)
    return uv * scale + (_pixels_per_uv(uv, height, width, False) - 1 - scale) / 2


def pixel_points(uv: Tensor, height: int, width: int, align_corners: bool) -> Tensor:
    """Triangle corners in pixels. One within uv's own rounding of a pixel centre lies on it."""
    precise = uv if uv.is_mps else uv.double()
    exact = to_pixels(precise, height, width, align_corners)
    miss = (exact.round() - exact).detach()
    tolerance = torch.finfo(uv.dtype).eps * _pixels_per_uv(precise, height, width, align_corners)
    return exact + torch.where(miss.abs() <= tolerance, miss, 0)


def edge_values(corners: Tensor, pixels: Tensor) -> Tensor:
    """Twice the signed area that each (..., 2) pixel spans with the edge facing each corner."""
    around = corners - pixels.unsqueeze(-2)
    first, second = around.roll(-1, -2), around.roll(-2, -2)
    return first[..., 0] * second[..., 1] - first[..., 1] * second[..., 0]


def barycentric_taps(
    uv: Tensor, faces: Tensor, triangles: Tensor, height: int, width: int, align_corners: bool
) -> Taps:
    """Each pixel reads the corners of its triangle."""
    # One more triangle, on three more points, keeps the arithmetic of uncovered pixels finite.
    points = pixel_points(uv, height, width, align_corners)
    spare = torch.eye(3, 2, dtype=points.dtype, device=uv.device).expand(len(uv), 3, 2)
    points = torch.cat([points, spare], 1)
    faces = torch.cat([faces, torch.arange(-3, 0, device=uv.device)[None]])
    columns = faces[triangles.flatten(1)]
    corners = points[torch.arange(len(uv), device=uv.device)[:, None, None], columns]

    pixel = torch.arange(height * width, device=uv.device)
    edges = edge_values(corners, torch.stack([pixel % width, pixel // width], 1).to(points.dtype))
    area = edge_values(corners, corners[..., 0, :])[..., :1, None]
    facing = corners.roll(-1, -2) - corners.roll(-2, -2)
    slopes = torch.stack([facing[..., 1], -facing[..., 0]], -1) / area
    return Taps(
        columns.clamp(min=-1),
        torch.where(columns >= 0, edges / edges.sum(-1, keepdim=True), 0),
        slopes * _pixels_per_uv(points, height, width, align_corners),
    )


def pixel_taps(positions: Tensor, height: int, width: int) -> Taps:
    """Each (column, row) position reads the four pixels around it. Slopes are per pixel."""

    def between(exact: Tensor, pixels: int) -> tuple[Tensor, Tensor, Tensor]:
        inside = (exact > 0) & (exact < pixels - 1)
        held = torch.where(inside, exact, exact.detach().clamp(0, pixels - 1))
        low = held.detach().nan_to_num().long().clamp(max=pixels - 1)
        fraction, rate = held - low, inside.to(exact.dtype)
        return (
            torch.stack([low, (low + 1).clamp(max=pixels - 1)], -1),
            torch.stack([1 - fraction, fraction], -1),
            torch.stack([-rate, rate], -1),
        )

    def outer(down: Tensor, across: Tensor) -> Tensor:
        return (down[..., :, None] * across[..., None, :]).flatten(-2)

    columns, across, by_column = between(positions[..., 0], width)
    rows, down, by_row = between(positions[..., 1], height)
    return Taps(
        (rows[..., :, None] * width + columns[..., None, :]).flatten(-2),
        outer(down, across),
        torch.stack([outer(down, by_column), outer(by_row, across)], -1),
    )


def _pixels_per_uv(like: Tensor, height: int, width: int, align_corners: bool) -> Tensor:
    # Filled on the device: a copy from the host would synchronize.
    spans = (max(pixels - align_corners, 1) for pixels in (width, height))
    return torch.stack([like.new_full((), span) for span in spans])
