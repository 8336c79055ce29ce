"""Which unit a face is measured in. Mesh files do not say, but faces differ little in size."""

import math

import numpy as np

from gmapkit.errors import InputError

UNITS = {"m": 1000.0, "dm": 100.0, "cm": 10.0, "mm": 1.0, "um": 0.001, "in": 25.4}

# A face's size over that of a reference face: from a small child to a very large adult.
PLAUSIBLE_RATIOS = (0.65, 1.4)
# Inches are rare, and would otherwise explain every second size.
INCH_RATIOS = (0.82, 1.22)
# Without a reference: the diameter of anything from a tight crop of a face to a bust.
PLAUSIBLE_DIAMETERS_MM = (100.0, 700.0)
USUAL_DIAMETER_MM = 220.0
# With units given, a face more than this many times too large or small is a mistake.
MAX_SIZE_RATIO = 3.0


def millimetres_per_unit(
    vertices: np.ndarray, units: str | None = None, reference: np.ndarray | None = None
) -> float:
    """The factor that takes `vertices` (V, 3) to millimetres.

    It is that of `units` where given, and otherwise a `plausible_unit`. `reference` holds the
    corresponding points of another face, in millimetres. Without it only the extent is known, which
    tells no more than a power of ten: `size.unit_of_face` does better.
    """
    if units is not None:
        return named_unit(units)
    radii = _radii(vertices)
    size = 2 * float(np.quantile(radii, 0.99)) if reference is None else float(radii.mean())
    if not 1e-30 < size < 1e30:
        raise InputError(f"The mesh has no usable size: it is {size:g} units across.")
    if reference is not None:
        return plausible_unit(float(_radii(reference).mean()) / size)
    low, high = PLAUSIBLE_DIAMETERS_MM
    return _power_of_ten(low / size, high / size) or USUAL_DIAMETER_MM / size


def plausible_unit(usual: float) -> float:
    """The millimetres per unit of a face to which the factor `usual` gives the usual size.

    It is a power of ten or an inch, so that real size is kept. Where none of those fits it is
    `usual` itself, whose `unit_name` is None.
    """
    if INCH_RATIOS[0] < UNITS["in"] / usual < INCH_RATIOS[1]:
        return UNITS["in"]
    return _power_of_ten(usual * PLAUSIBLE_RATIOS[0], usual * PLAUSIBLE_RATIOS[1]) or usual


def _power_of_ten(low: float, high: float) -> float | None:
    power = 10.0 ** math.ceil(math.log10(low))
    return power if power <= high else None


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
