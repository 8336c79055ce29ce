"""Translating files and folders. A bad file is reported, and the rest are done."""

from __future__ import annotations

import gc
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
import torch

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.face.units import named_unit
from gmapkit.mesh.io import read_mesh, write_mesh
from gmapkit.mesh.io.batch import Batch, Outcome, Task, format_suffix, plan
from gmapkit.mesh.io.files import GLTF_SUFFIXES
from gmapkit.mesh.io.morph_targets import save_glb, with_morph_targets
from gmapkit.mesh.threads import one_blas_thread
from gmapkit.models.model import Model
from gmapkit.models.translation.mask import MaskLike, listed_masks
from gmapkit.models.translation.placement import Handling, Placement, place
from gmapkit.models.translation.targets import parse_source, parse_targets
from gmapkit.models.translation.translator import FACES_AT_ONCE, STILL_MM, Translator, expression_of
from gmapkit.progress import Progress, silent

if TYPE_CHECKING:
    from gmapkit.models.translation.preview import Preview

# What is held in memory at one time.
RESULTS_AT_ONCE = 256
FILE_BYTES_AT_ONCE = 2**26


def translate_files(
    model: Model,
    inputs: Sequence[PathLike],
    out: PathLike,
    to: Sequence[str] = (),
    source: Sequence[str] = (),
    *,
    strength: float = 1.0,
    units: str | None = None,
    mask: MaskLike | None = None,
    landmarks: PathLike | None = None,
    like: PathLike | None = None,
    same_person: bool = False,
    rigid: Sequence[str] = (),
    follow: Sequence[str] = (),
    contact: bool | None = None,
    file_format: str | None = None,
    morph_targets: bool = False,
    names: Sequence[str] = (),
    preview: PathLike | None = None,
    force: bool = False,
    progress: Progress = silent,
) -> list[Outcome]:
    """Do what `gmapkit translate` does. `to` and `source` hold its NAME=VALUE texts."""
    if not to and like is None:
        raise InputError("Say what to change, with --to NAME=VALUE or --like MESH.")
    targets = parse_targets(model.schema, to)
    given = parse_source(model.schema, source)
    job = Translator(model, [target.attributes for target in targets], given, strength, mask)
    if units is not None:
        named_unit(units)
    suffix = format_suffix(file_format)
    named = Path(out).suffix.lower()
    morph_targets |= bool(names) or (len(targets) > 1 and named in GLTF_SUFFIXES)
    if morph_targets:
        suffix = suffix or (named if named in GLTF_SUFFIXES else ".glb")
    if morph_targets and suffix not in GLTF_SUFFIXES:
        raise InputError(f"Only GLB holds morph targets. Leave out --format {file_format}.")
    folders = [""] if morph_targets else [target.folder for target in targets]
    tasks = plan(inputs, out, folders, suffix)
    if names and not len(targets) == len(names) == len(set(names)):
        raise InputError(
            f"Give --name {len(targets)} different names, one for each of: "
            f"{', '.join(target.name or 'the result' for target in targets)}."
        )
    names = list(names) or [target.name or Path(like or "").stem for target in targets]
    read = [*listed_masks(mask), like, landmarks]
    # One person's landmarks are on the first mesh.
    batch = Batch("translate", tasks, None if same_person else landmarks, read, force)
    if like is not None:
        try:
            job.add(expression_of(model, like))
        except InputError as error:
            raise InputError(f"Cannot copy the expression of {like}. {error}") from error
    picture = None
    if preview is not None:
        from gmapkit.models.translation.preview import Preview  # drawing is slow to load

        picture = Preview(Path(preview), job, names)
        batch.guard.check(preview)
    morph_names = names if morph_targets else None
    run = _Run(batch, job, morph_names, picture, units, landmarks, Handling(rigid, follow, contact))
    if same_person:
        first = batch.attempt(run.place, tasks[0])
        if isinstance(first, Outcome):
            raise InputError(f"{first.error} With --same-person, the others depend on it.")
        run.first, run.landmarks = first, None
    return run.outcomes(progress)


@dataclass
class _Run:
    """Threads read, place and write the files, and the model sees several faces at a time."""

    batch: Batch
    job: Translator
    morph_names: list[str] | None
    picture: Preview | None
    units: str | None
    landmarks: PathLike | None
    handling: Handling
    first: Placement | None = None
    """That of the first input, where all show one person."""

    def outcomes(self, progress: Progress) -> list[Outcome]:
        tasks, load = self.batch.tasks, partial(self.batch.attempt, self._load)
        outcomes: dict[Path, Outcome] = {}
        blas, threads = one_blas_thread(), torch.get_num_threads()
        with blas, _old_objects_uncollected(), ThreadPoolExecutor(threads) as pool:
            for chunk in _chunks(tasks):
                ready: list[tuple[Task, Placement]] = []
                for task, loaded in zip(chunk, pool.map(load, chunk), strict=True):
                    progress("Translating", len(outcomes) + len(ready), len(tasks))
                    if isinstance(loaded, Placement):
                        ready.append((task, loaded))
                    else:
                        outcomes[task.input] = loaded
                if ready:
                    outcomes.update((done.input, done) for done in self._edit(pool, ready))
        if self.picture:
            self.picture.save()
        return [outcomes[task.input] for task in tasks]

    def _load(self, task: Task) -> Placement:
        self.batch.guard.check(*task.outputs)
        return self.first if self.first and task is self.batch.tasks[0] else self.place(task)

    def place(self, task: Task) -> Placement:
        mesh = read_mesh(task.input)
        return place(self.job.model, mesh, self.units, self.landmarks, self.handling, self.first)

    def _edit(
        self, pool: ThreadPoolExecutor, ready: list[tuple[Task, Placement]]
    ) -> Iterator[Outcome]:
        tasks, placements = map(list, zip(*ready, strict=True))
        offsets = self.job.offsets(placements)
        save = partial(self.batch.attempt, self._save)
        for row, outcome in enumerate(pool.map(save, tasks, placements, offsets)):
            placement = placements[row]
            if self.picture and not outcome.error:
                self.picture.add(outcome.input.name, placement, offsets[row])
            idle = self.job.idle_note(placement, offsets[row])
            notes = [placement.registration, placement.warning, idle, *outcome.notes]
            # Estimates are least sure on foreign meshes. For a dataset they would be a flood.
            alone = len(self.batch.tasks) == 1 or placement is self.first
            wanted = not idle and (alone or (placement.registration and not self.first))
            if wanted and (seen := self.job.estimate_note(placement)):
                notes.append(f"taken to be {seen} (--from says otherwise)")
            yield outcome._replace(notes=[note for note in notes if note])

    def _save(self, task: Task, placement: Placement, offsets: np.ndarray) -> Outcome:
        shapes, notes = self.job.shapes(placement, offsets), placement.contact_notes()
        mesh, unread = placement.mesh.measured(float(placement.to_face_frame.scale)), list[str]()
        if self.morph_names is None:
            for vertices, path in zip(shapes, task.outputs, strict=True):
                unread += write_mesh(mesh.with_vertices(vertices), path)
        else:
            moves = (vertices - placement.mesh.vertices for vertices in shapes)
            named = dict(zip(self.morph_names, moves, strict=True))
            still = STILL_MM / placement.to_face_frame.scale
            moving = {name: each for name, each in named.items() if np.abs(each).max() >= still}
            save_glb(with_morph_targets(mesh, moving, notes=unread), task.outputs[0])
            if idle := [name for name in named if name not in moving]:
                notes.append(f"no morph target for what moves nothing: {', '.join(idle)}.")
        return Outcome(task.input, task.outputs, notes + list(dict.fromkeys(unread)))


@contextmanager
def _old_objects_uncollected() -> Iterator[None]:
    """Importing scipy sets off a full collection, which is slow to pass over torch's objects."""
    if gc.get_freeze_count():  # the caller manages this
        yield
        return
    gc.freeze()
    try:
        yield
    finally:
        gc.unfreeze()


def _chunks(tasks: list[Task]) -> Iterator[list[Task]]:
    chunk: list[Task] = []
    size = 0
    for task in tasks:
        chunk.append(task)
        size += task.input.stat().st_size if task.input.is_file() else 0
        results = len(chunk) * len(task.outputs)
        if len(chunk) >= FACES_AT_ONCE or results >= RESULTS_AT_ONCE or size >= FILE_BYTES_AT_ONCE:
            yield chunk
            chunk, size = [], 0
    if chunk:
        yield chunk
