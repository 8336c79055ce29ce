"""The scan-derived sources, each with its way onto the bundled template."""

from pathlib import Path

import numpy as np

from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.mesh import Mesh
from tools.bundled_model.binding import Binding

LIP_PARTING = 0.3
"""Of a wide-open mouth, while a source is registered."""


class Ict:
    """ICT-FaceKit: identity modes of unit variance, and facial actions under ARKit's names."""

    def __init__(self, folder: Path, template: Mesh) -> None:
        with np.load(folder / "ict_face_model.npz") as file:
            self.mesh = Mesh(file["neutral"], file["quads"][:, [0, 1, 2, 0, 2, 3]].reshape(-1, 3))
            self.identities = file["identity"].astype(np.float64)
            self.actions = file["expression"].astype(np.float64)
            self.action_names: list[str] = file["expression_names"].tolist()
        parting = LIP_PARTING * self.actions[self.action_names.index("jawOpen")]
        self.binding = Binding(self.mesh, template, parting)


class Gnm:
    """Google's GNM: a sampler of labelled expressions, learned from scans of actors."""

    def __init__(self, folder: Path, template: Mesh, frame: np.ndarray) -> None:
        with np.load(folder / "real" / "gnm_expressions.npz") as file:
            self._labels: list[str] = file["labels"].tolist()
            self._layers = [(file[f"W{i}"], file[f"b{i}"]) for i in range(5)]
            components = file["basis_q"] * file["basis_scale"]
            self.mesh = Mesh(file["template"], file["faces"])
            on_skin = np.flatnonzero(np.isin(self.mesh.faces, file["group_skin"]).all(1))
        rng = np.random.default_rng(0)
        open_mouth = np.mean([self.draw("stretch_face", rng) for _ in range(50)], axis=0)
        parting = LIP_PARTING * np.tensordot(open_mouth, components, 1)
        self.binding = Binding(self.mesh, template, parting, on_skin, frame)
        self.components = self.binding.to_template(components).astype(np.float32)

    def draw(self, label: str, rng: np.random.Generator) -> np.ndarray:
        """Weights of `components` for one performance."""
        x = np.r_[rng.normal(size=64), np.eye(len(self._labels))[self._labels.index(label)]]
        for weights, biases in self._layers[:-1]:
            x = np.maximum(x @ weights + biases, 0)
        return x @ self._layers[-1][0] + self._layers[-1][1]


class Averages:
    """facefuns' average scans, of one size: `shapes` is (female | male, age band, vertices, 3)."""

    RELIABLE_MM = 75

    def __init__(self, folder: Path, template: Mesh, frame: np.ndarray) -> None:
        with np.load(folder / "real" / "age_gender_averages.npz") as file:
            shapes, faces = file["vertices"].astype(np.float64), file["faces"]
            self.ages = (file["age_from"] + file["age_to"]) / 2
        mean = shapes.mean((0, 1))
        self.nose_tip = mean[mean[:, 2].argmax()]
        reliable = np.linalg.norm(mean - self.nose_tip, axis=1) < self.RELIABLE_MM
        self.shapes = rigid_fit(shapes, mean, reliable, scale=True).apply(shapes)
        self.mesh = Mesh(self.shapes.mean((0, 1)), faces)
        self.binding = Binding(self.mesh, template, frame=frame)
