"""Conversions between how files and meshes hold layouts, colours and triangles."""

import numpy as np


def flip_v(uv: np.ndarray) -> np.ndarray:
    """Turn v pointing up into v pointing down, or back."""
    flipped = np.array(uv, np.float64)
    flipped[:, 1] = 1 - flipped[:, 1]
    return flipped


def byte_colors(colors: np.ndarray, full: float | None = None) -> np.ndarray:
    """Colours from 0 to `full` as uint8. Where the file does not say, that is 1 or 255."""
    colors = np.fmin(np.fmax(colors, 0.0), 255)  # NaN becomes 0
    full = full or (255 if colors.max(initial=0) > 2 else 1)
    return np.rint(colors.clip(max=full) * (255 / full)).astype(np.uint8)


def linear_light(colors: np.ndarray) -> np.ndarray:
    """From (V, 3) or (V, 4) sRGB bytes to (V, 4) linear fractions, as glTF holds them."""
    rgba = np.c_[colors, np.full(len(colors), 255)][:, :4] / 255
    rgb = rgba[:, :3]
    rgb[:] = np.where(rgb > 0.04045, ((rgb + 0.055) / 1.055) ** 2.4, rgb / 12.92)
    return rgba


def srgb_bytes(rgba: np.ndarray) -> np.ndarray:
    """Undo `linear_light`."""
    rgb = np.fmax(rgba[:, :3], 0)
    rgb = np.where(rgb > 0.0031308, 1.055 * rgb ** (1 / 2.4) - 0.055, 12.92 * rgb)
    return byte_colors(np.c_[rgb, rgba[:, 3]], 1)


def strip_triangles(indices: np.ndarray) -> np.ndarray:
    """The (F, 3) triangles of triangle strips, in which -1 starts a new strip."""
    place = np.arange(len(indices))
    odd = (place - np.maximum.accumulate(np.where(indices == -1, place + 1, 0)))[:-2] % 2 == 1
    a, b, c = indices[:-2], indices[1:-1], indices[2:]
    # Strips repeat a vertex to turn a corner, which makes triangles with no area.
    real = (a != -1) & (b != -1) & (c != -1) & (a != b) & (b != c) & (a != c)
    return np.stack([np.where(odd, b, a), np.where(odd, a, b), c], axis=1)[real]
