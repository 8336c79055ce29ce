"""The shapes that the bundled model learned from scans, read from its file without torch."""

from pathlib import Path
from typing import NamedTuple

import numpy as np
from safetensors import safe_open

BUNDLED_MODEL = Path(__file__).resolve().parents[2] / "assets" / "model.safetensors"


class LearnedShapes(NamedTuple):
    """In millimetres, on the sample faces' topology."""

    mean: np.ndarray  # (V, 3)
    identities: np.ndarray  # (K, V, 3) principal components, each one standard deviation long
    expressions: np.ndarray  # (A, V, 3) offsets


def load_learned_mean() -> np.ndarray:
    with safe_open(BUNDLED_MODEL, "np") as file:
        return file.get_tensor("editor/linear.mean")


def load_learned_shapes(identities: int) -> LearnedShapes:
    with safe_open(BUNDLED_MODEL, "np") as file:

        def read(name: str) -> np.ndarray:
            return file.get_tensor(f"editor/linear.{name}")

        variances, basis = read("variances"), read("basis.levels")
        weights = read("offsets")[: len(read("adaptations.steps"))]
        # The basis starts with rigid motions, which have no variance.
        components = np.eye(identities, len(basis), len(basis) - len(variances), np.float32)
        weights = np.vstack([components * np.sqrt(variances[:identities, None]), weights])
        shapes = ((weights * read("basis.steps").T) @ basis).reshape(len(weights), -1, 3)
    return LearnedShapes(load_learned_mean(), shapes[:identities], shapes[identities:])
