"""The default recipe: fit a linear model, then train a GAN on the map to do what that cannot."""

from functools import lru_cache

import numpy as np
import torch
from torch import Tensor, nn
from torch.optim import Optimizer

from gmapkit.models.editor import Editor
from gmapkit.models.precision import compute_dtype
from gmapkit.models.residual.editor import ResidualEditor
from gmapkit.progress import Progress
from gmapkit.training.examples import Examples
from gmapkit.training.linear.cross_validation import fit_linear_model
from gmapkit.training.pairs import Partners
from gmapkit.training.recipe import HELD_OUT, Recipe, Step
from gmapkit.training.residual.update import Batch, Update
from gmapkit.training.residual.validation import Validation
from gmapkit.training.settings import Settings
from gmapkit.training.world import World

WIDTH, MAP_SIZE = 16, 64
BATCH_SIZES = {"cpu": 16, "cuda": 64}
"""For each process."""
WARM_UP_STEPS = 30
FACES_FOR_CONTRAST = 1024
PAIRED_SHARE = 0.25
"""Of the meshes that have a partner, if some attribute is left to learn without one."""


class ResidualRecipe(Recipe):
    def __init__(self, examples: Examples, settings: Settings, world: World) -> None:
        super().__init__(examples, settings, world)
        # The GAN alone has nothing to fall back on, and without pairs the score is too noisy.
        self.keeps_best = "linear" not in settings.without
        usual = BATCH_SIZES[world.device.type] * world.size
        self.batch_size = world.check_batch(settings.batch_size or usual)
        if settings.minutes is not None:
            self.validations = min(2 + int(2 * settings.minutes), 50)
        else:
            self.validations = 5 if settings.steps is None else min(2 + settings.steps // 500, 50)

    def fit(self, progress: Progress) -> Editor:
        examples, settings = self.examples, self.settings
        linear, estimator, weights, held_out = fit_linear_model(
            examples, settings.seed, progress, settings.without
        )
        editor = ResidualEditor(
            examples.gmap,
            examples.schema,
            rest=linear.terms.rest,
            curved=linear.terms.curved,
            components=len(linear.variances),
            variations=linear.variations.shape[1],
            calibrated=True,
            width=settings.width or WIDTH,
            map_size=min(MAP_SIZE, *examples.gmap.size),
            linear_edits="linear" not in settings.without,
        )
        editor.linear, editor.estimator = linear, estimator
        if editor.linear_edits:
            used = [f"{part} {weight:g}" for part, weight in weights._asdict().items()]
            self.findings = {"weights of the linear parts": ", ".join(used), HELD_OUT: held_out}
        return editor

    def start(self, editor: Editor) -> dict[str, nn.Module | Optimizer]:
        assert isinstance(editor, ResidualEditor)
        examples, settings, world = self.examples, self.settings, self.world
        if editor.generator is None:
            rows = np.random.default_rng(0).permutation(examples.training)[:FACES_FOR_CONTRAST]
            images = torch.cat([editor.image(faces) for _, faces in examples.chunks(rows)])
            editor.add_generator(images, examples.labels[rows])
        assert editor.generator is not None
        if not (editor.linear_edits and len(examples.validation)):
            editor.generator.trust.fill_(1)
        self.editor = editor.requires_grad_(False)
        self.partners = Partners(examples, examples.training, editor.linear.terms.action_entries)
        self._unshown = examples.labels.nan_to_num().cpu().numpy() * ~self.partners.shown_entries
        self._shown = examples.upload(self.partners.shown_entries)
        all_paired = bool(self.partners.shown_entries.all())
        self._paired_share = 1.0 if all_paired else PAIRED_SHARE
        self._validation = Validation(editor, examples, self.partners.shown_entries)
        dtype = compute_dtype(settings.precision, world.device)
        self.update = Update(
            editor, world, dtype, settings.without, settings.learning_rate, all_paired
        )
        parts = ("generator", "critic", "generator_adam", "critic_adam")
        return {name: getattr(self.update, name) for name in parts}

    def step(self, step: Step) -> dict[str, Tensor]:
        rate_share = min((step.index + 1) / WARM_UP_STEPS, 1, 2 * (1 - step.fraction))
        return self.update(self._draw(step), step.index, rate_share)

    def validate(self) -> dict[str, float]:
        return self._validation.run()

    def verdict(self) -> str:
        return self._validation.verdict

    def _draw(self, step: Step) -> Batch:
        """Each mesh gets a partner's labels, or those of another mesh in the batch."""
        examples, size, count = self.examples, self.batch_size, len(self.examples.training)
        # In epochs, every person weighs alike, and so their differences cancel far sooner.
        places = (divmod(step.index * size + offset, count) for offset in range(size))
        rows = examples.training[[_order(self.settings.seed, e, count)[i] for e, i in places]]
        partners = self.partners.draw(rows, step.rng)
        paired = (partners != rows) & (step.rng.random(size) < self._paired_share)
        targets = partners.copy()
        targets[~paired] = self._unlike(rows[~paired], step.rng)
        # What its pairs teach, a mesh need not learn from strangers.
        keeps = (partners != rows) & ~paired
        rows, targets, paired, keeps = map(self.world.share, (rows, targets, paired, keeps))

        given, wanted = (examples.labels[examples.upload(each)] for each in (rows, targets))
        kept = given.isnan() | wanted.isnan() | (examples.upload(keeps)[:, None] & self._shown)
        return Batch(
            examples.faces(rows),
            given,
            torch.where(kept, given, wanted),
            examples.upload(np.flatnonzero(paired)),
            examples.faces(targets[paired]),
        )

    def _unlike(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """The same rows, each in the place of one with other labels: a like one teaches nothing."""
        order = np.argsort(self._unshown[rows] @ rng.normal(size=self._unshown.shape[1]))
        return rows[np.roll(order, len(order) // 2)[np.argsort(order)]]


@lru_cache(maxsize=2)
def _order(seed: int, epoch: int, count: int) -> np.ndarray:
    return np.random.default_rng([seed, 0, epoch]).permutation(count)
