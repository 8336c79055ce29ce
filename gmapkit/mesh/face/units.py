"""Which unit a face is measured in. Mesh files do not say, but faces differ little in size."""

import math

import numpy as np

from gmapkit.errors import InputError

UNITS = {"m": 1000.0, "dm": 100.0, "cm": 10.0, "mm": 1.0, "um": 0.001, "in": 25.4}

# A face's size over that of a reference face: from a small child to a very large adult.
PLAUSIBLE_RATIOS = (0.65, 1.4)
# Without a reference: the diameter of anything from a tight crop of a face to a bust.
PLAUSIBLE_DIAMETERS_MM = (100.0, 700.0)
USUAL_DIAMETER_MM = 220.0
# With units given, a face more than this many times too large or small is a mistake.
MAX_SIZE_RATIO = 3.0


def millimetres_per_unit(
    vertices: np.ndarray, units: str | None = None, reference: np.ndarray | None = None
) -> float:
    """The factor that takes `vertices` (V, 3) to millimetres.

    It is that of `units` where given, and otherwise the power of ten that gives the face a
    plausible size, so its real size is kept. Where none does, the factor gives it the usual
    size instead, and `unit_name` of that factor is None. `reference` holds the corresponding
    points of another face, in millimetres, which makes the judgement much sharper.
    """
    if units is not None:
        return named_unit(units)
    radii = _radii(vertices)
    if reference is None:
        size, usual = 2 * float(np.quantile(radii, 0.99)), USUAL_DIAMETER_MM
        low, high = PLAUSIBLE_DIAMETERS_MM
    else:
        size, usual = float(radii.mean()), float(_radii(reference).mean())
        low, high = (usual * ratio for ratio in PLAUSIBLE_RATIOS)
    if not 1e-30 < size < 1e30:
        raise InputError(f"The mesh has no usable size: it is {size:g} units across.")
    power = 10.0 ** math.ceil(math.log10(low / size))
    return power if size * power <= high else usual / size


def unit_name(millimetres: float) -> str | None:
    """The name of the unit that is this many millimetres long; None for a normalizing factor."""
    for name, length in UNITS.items():
        if math.isclose(millimetres, length):
            return name
    power = 10.0 ** round(math.log10(millimetres))
    return f"{power:g} mm" if math.isclose(millimetres, power) else None


def named_unit(units: str) -> float:
    """The length in millimetres of one of `UNITS`."""
    # Micro has two code points, which case folding makes one.
    name = units.strip().casefold().replace("µ".casefold(), "u")
    if name not in UNITS:
        raise InputError(f"Unknown unit {units!r}. Use one of: {', '.join(UNITS)}.")
    return UNITS[name]


def _radii(points: np.ndarray) -> np.ndarray:
    coordinates = np.array(np.transpose(points), np.float64, order="C")
    coordinates -= coordinates.mean(axis=1, keepdims=True)
    return np.sqrt(np.einsum("ip,ip->p", coordinates, coordinates))
