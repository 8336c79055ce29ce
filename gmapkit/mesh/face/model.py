"""The bundled synthetic face model: MakeHuman's shapes on a control mesh, and its subdivision."""

from dataclasses import dataclass
from functools import cache
from pathlib import Path

import numpy as np
from scipy import sparse

MODEL_FILE = Path(__file__).resolve().parents[2] / "assets" / "face_model.npz"
FORMAT_VERSION = 1
STEP_MM = 0.025  # the unit of the stored offsets
GENDERS = ("female", "male")
ANCESTRIES = ("african", "asian", "caucasian")  # MakeHuman's three base shapes


@dataclass(frozen=True)
class FaceModel:
    """Shapes are offsets in mm on the C control vertices, in the face frame."""

    base: np.ndarray  # (C, 3)
    quads: np.ndarray  # (Q, 4) into the control vertices
    subdivision: sparse.csr_array  # (V, C)
    faces: np.ndarray  # (F, 3) into the V subdivided vertices
    macros: np.ndarray  # (gender, young | old, 3 ancestries + 3 × 3 muscle and weight, C, 3)
    traits: np.ndarray  # (T, C, 3) symmetric local shapes, for weights in -1..1
    asymmetries: np.ndarray  # (A, C, 3), for weights in -1..1
    ageing: np.ndarray  # (C, 3)
    actions: np.ndarray  # (52, C, 3) facial actions, for weights in 0..1
    action_names: tuple[str, ...]

    @property
    def mean(self) -> np.ndarray:
        """(C, 3): half-way in gender, age and ancestry, and of average build."""
        return self.base + self.macros[:, :, : len(ANCESTRIES)].mean((0, 1, 2)) + self.ageing / 2

    def action_weights(self, actions: dict[str, float]) -> np.ndarray:
        """(52,) weights. A name that is not an action stands for its Left and Right halves."""
        weights = np.zeros(len(self.action_names))
        for name, weight in actions.items():
            parts = [name] if name in self.action_names else [f"{name}Left", f"{name}Right"]
            weights[[self.action_names.index(part) for part in parts]] = weight
        return weights


@cache
def load_face_model() -> FaceModel:
    with np.load(MODEL_FILE) as file:
        shapes = ("macros", "traits", "asymmetries", "ageing", "actions")
        return FaceModel(
            base=file["base"],
            quads=file["quads"].astype(np.int64),
            faces=file["faces"].astype(np.int64),
            subdivision=sparse.csr_array(
                tuple(file[f"subdivision_{part}"] for part in ("weights", "columns", "starts"))
            ),
            action_names=tuple(file["action_names"].tolist()),
            **{name: file[name] * STEP_MM for name in shapes},
        )
