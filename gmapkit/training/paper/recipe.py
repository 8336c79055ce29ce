"""The recipe of Fan et al.: their networks, losses, schedule and augmentation."""

import math
from importlib.util import find_spec

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from gmapkit.data.augmentation import random_poses
from gmapkit.errors import InputError
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.face.anatomy import nose_tip
from gmapkit.models.editor import Editor
from gmapkit.models.paper.editor import PaperEditor
from gmapkit.models.precision import compute_dtype
from gmapkit.progress import Progress
from gmapkit.training.examples import Examples
from gmapkit.training.losses import mirrors_face
from gmapkit.training.pairs import Partners
from gmapkit.training.paper.update import CRITIC_OUTPUTS, LEARNING_RATE, Batch, PaperUpdate
from gmapkit.training.recipe import Recipe, Step
from gmapkit.training.settings import Settings
from gmapkit.training.world import World

WIDTH = 64
BATCH_SIZE = 32
VALIDATION_FACES = 32
RATE_STAIRS = 200  # one every 2,000 of the last 400,000 steps
FINAL_RATE_SHARE = 0.01
SMALL_OUTPUT = 0.02  # makes the first outputs no larger than a face
SMALL_HEAD_RATE = 0.003  # at the full rate, one step moves small heads by many times their size
# Shorter runs end before compiling has paid for itself.
STEPS_WORTH_COMPILING, MINUTES_WORTH_COMPILING = 3000, 3


class PaperRecipe(Recipe):
    default_steps = 800_000
    keeps_best = False

    def __init__(self, examples: Examples, settings: Settings, world: World) -> None:
        super().__init__(examples, settings, world)
        self.batch_size = world.check_batch(settings.batch_size or BATCH_SIZE)
        if settings.minutes is None:
            steps = self.default_steps if settings.steps is None else settings.steps
            self.validations = min(steps // 500 + 1, 200)
            self._long = steps >= STEPS_WORTH_COMPILING
        else:
            self.validations = min(int(settings.minutes) + 4, 200)
            self._long = settings.minutes >= MINUTES_WORTH_COMPILING

    def fit(self, progress: Progress) -> Editor:
        examples, gmap = self.examples, self.examples.gmap
        mean = examples.template.vertices[gmap.vertex_ids.cpu()]
        anchor = int(np.linalg.norm(mean - nose_tip(mean), axis=1).argmin())
        low, high = np.zeros(3), np.zeros(3)
        for _, faces in examples.chunks(examples.training):
            centred = (faces - faces[:, anchor, None]).cpu()
            low = np.minimum(low, centred.amin(0).amin(0).numpy())
            high = np.maximum(high, centred.amax(0).amax(0).numpy())
        width = self.settings.width or WIDTH
        editor = PaperEditor(
            gmap,
            examples.schema,
            anchor=anchor,
            extent=(high - low).tolist(),
            width=width,
            critic_width=width,
            pyramid="pyramid" not in self.settings.without,
        )
        if not {"symmetry", "geometric-map"} & set(self.settings.without):
            self._require_symmetric_map(mean)
        assert editor.critic is not None
        editor.generator.initialize()
        editor.critic.initialize()
        if self.settings.small_start:
            # As published, the gradient penalty starts near 1,000. Adam remembers that for some
            # 20,000 steps, in which the classifier learns nothing.
            for weight in editor.critic.heads.parameters():
                weight.data /= CRITIC_OUTPUTS
            editor.generator.last.data *= SMALL_OUTPUT
        return editor

    def start(self, editor: Editor) -> dict[str, nn.Module | Optimizer]:
        assert isinstance(editor, PaperEditor)
        self.editor = editor
        settings, device = self.settings, self.world.device
        wanted = self._long if settings.compile is None else settings.compile
        self.update = PaperUpdate(
            editor,
            self.world,
            compute_dtype(settings.precision, device),
            without=settings.without,
            compiled=wanted and device.type == "cuda" and find_spec("triton") is not None,
            head_rate_share=SMALL_HEAD_RATE if settings.small_start else 1.0,
        )
        return {f"{name}_adam": adam for name, adam in self.update.optimizers.items()}

    def step(self, step: Step) -> dict[str, Tensor]:
        examples, share, rng, size = self.examples, self.world.share, step.rng, self.batch_size
        rows = rng.choice(examples.training, size, replace=size > len(examples.training))
        drawn = (
            rows,
            rng.permutation(rows),
            *random_poses(rng, size),
            rng.random(size, np.float32),
        )
        source, target, *rest = (examples.upload(share(values)) for values in drawn)
        rate = self.settings.learning_rate or LEARNING_RATE
        self.update.set_learning_rate(rate * rate_share(step.fraction))
        faces = examples.faces(share(rows))
        return self.update(Batch(faces, examples.labels[source], examples.labels[target], *rest))

    def validate(self) -> dict[str, float]:
        """Errors in millimetres. The score is against true pairs if any, else the cycle's."""
        examples, edit = self.examples, self.editor.edit
        rng = np.random.default_rng(0)
        rows = rng.permutation(examples.validation)[:VALIDATION_FACES]
        partners = Partners(examples, examples.validation).draw(rows, rng)
        paired = partners != rows
        targets = np.where(paired, partners, np.roll(rows, 1))
        faces, source = examples.faces(rows), examples.labels[rows]
        edited = edit(faces, source, examples.labels[targets])
        figures = {
            "reconstruction_mm": _distances(edit(faces, source, source), faces).mean(),
            "cycle_mm": _distances(edit(edited, examples.labels[targets], source), faces).mean(),
        }
        if paired.any():
            figures["paired_mm"] = _distances(edited, examples.faces(targets))[paired].mean()
        figures["score"] = figures.get("paired_mm", figures["cycle_mm"])
        return {name: float(value) for name, value in figures.items()}

    def _require_symmetric_map(self, mean: np.ndarray) -> None:
        if not mirrors_face(self.examples.gmap, self.examples.upload(mean.astype(np.float32))):
            raise InputError(
                "Flipping this map does not mirror the face, as the symmetry loss needs. "
                "Use a map from `gmapkit build-map`, or add --without symmetry."
            )


def rate_share(fraction: float) -> float:
    """The share of the learning rate: all of it for half the run, then down a staircase."""
    stairs = max(math.floor(2 * RATE_STAIRS * fraction + 1e-9) - RATE_STAIRS, 0)
    return 1 - (1 - FINAL_RATE_SHARE) * stairs / RATE_STAIRS


def _distances(faces: Tensor, truth: Tensor) -> np.ndarray:
    """Each face's mean vertex distance after a rigid fit."""
    moved, fixed = faces.cpu().numpy(), truth.cpu().numpy()
    if not torch.isfinite(faces).all():
        return np.full(len(moved), np.nan)
    return np.linalg.norm(rigid_fit(moved, fixed).apply(moved) - fixed, axis=2).mean(1)
