"""`train`: from a dataset to a model file, starting a run or resuming it."""

import time
import warnings
import zlib
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack, nullcontext
from copy import deepcopy
from dataclasses import asdict, replace
from typing import Any

import numpy as np
import torch

from gmapkit.atomic import PathLike
from gmapkit.data.asymmetry import measure_asymmetry
from gmapkit.data.audit import audit_labels
from gmapkit.data.dataset import Dataset, open_dataset
from gmapkit.data.schema import Categorical, Schema
from gmapkit.errors import InputError
from gmapkit.maps.geometric_map import GeometricMap
from gmapkit.mesh.mesh import Mesh
from gmapkit.models.editor import check_storable
from gmapkit.models.host import holds_surface
from gmapkit.models.model import Model
from gmapkit.models.model_file import model_to_arrays
from gmapkit.progress import Progress, silent
from gmapkit.training.checkpoint import Checkpoint
from gmapkit.training.examples import Examples
from gmapkit.training.folder import RunFolder
from gmapkit.training.loop import Loop
from gmapkit.training.process import explaining_full_memory, seed_torch, tuned_for_training
from gmapkit.training.recipe import HELD_OUT, VERDICT, Recipe
from gmapkit.training.recipes import find_recipe
from gmapkit.training.settings import DEFAULT_RECIPE, Settings
from gmapkit.training.world import World, join_world

MAP_SIZE = 128


def train(
    data: PathLike | Dataset,
    out: PathLike,
    *,
    recipe: str | type[Recipe] = DEFAULT_RECIPE,
    gmap: GeometricMap | PathLike | None = None,
    map_size: int | None = None,
    categorical: Iterable[str] = (),
    numeric: Iterable[str] = (),
    ignore: Iterable[str] = (),
    asymmetric: Iterable[str] | None = None,
    units: str | None = None,
    device: str | torch.device | None = None,
    force: bool = False,
    checkpoint_seconds: float | None = None,
    provenance: Mapping[str, Any] | None = None,
    progress: Progress = silent,
    report: Callable[[str], None] | None = None,
    started: float | None = None,
    **settings: Any,
) -> Model:
    """Train on `data`, write `out`/model.safetensors and return that model.

    The same call resumes a run that was stopped; with `force` it starts over instead.

    Args:
        recipe: "residual", "paper", a `Recipe` class, or its place as "FILE.py:CLASS" or
            "MODULE:CLASS".
        gmap: a map or map file of the dataset's topology. Without one, a map of `map_size` is
            built from the dataset's mean.
        categorical, numeric, ignore, units: as for `open_dataset`.
        asymmetric: the asymmetric values, in place of measuring them.
        checkpoint_seconds: the time between checkpoints. By default two minutes, or longer
            where saving is slow.
        provenance: entries to add to the model's, or to replace there.
        report: called with each message for the user. Without it, faults of the labels are
            given as warnings.
        started: the `time.monotonic` from which `minutes` count; by default, now.
        settings: the fields of `Settings`, such as minutes, steps, batch_size and seed.
    """
    started = time.monotonic() if started is None else started
    name, recipe_class = find_recipe(recipe)
    chosen = Settings(name, **settings)
    if chosen.steps is None and chosen.minutes is None:
        chosen = replace(chosen, steps=recipe_class.default_steps)
    if gmap is not None and map_size is not None:
        raise InputError("Give --map or --map-size, not both: a map has its own size.")
    map_size = MAP_SIZE if map_size is None else map_size
    if checkpoint_seconds is not None and not checkpoint_seconds >= 0:
        raise InputError(f"--checkpoint-seconds must be 0 or more, not {checkpoint_seconds}.")
    if gmap is not None and not isinstance(gmap, GeometricMap):
        gmap = GeometricMap.load(gmap)
    folder = RunFolder(out)
    reading: dict[str, Any] = {"categorical": categorical, "numeric": numeric, "ignore": ignore}

    with join_world(device) as world, explaining_full_memory(), ExitStack() as stack:
        silent_run = report is None
        if report is None or not world.leads:
            report = _ignore
        if not world.leads:
            progress = silent
        with world.leader_first():  # one process fills the dataset's cache
            dataset = (
                data
                if isinstance(data, Dataset)
                else open_dataset(data, **reading, units=units, progress=progress)
            )
        report(dataset.describe(every_problem=False))
        if not dataset.schema.attributes:
            raise InputError(
                f"{dataset.listing.root} has no attribute with two or more values, so there is "
                "nothing to learn. Add a column such as expression to labels.csv."
            )
        faults = audit_labels(dataset) if world.leads else []
        for fault in faults:
            report(f"Warning: {fault}")
        if silent_run:
            for fault in dataset.listing.notes + faults:
                warnings.warn(fault, stacklevel=2)
        if asymmetric is not None:
            dataset = replace(dataset, schema=dataset.schema.with_asymmetric(asymmetric))
        measured = asymmetric is None and not dataset.schema.asymmetric_entries.any()
        identity = _identity(chosen, dataset, gmap, map_size, measured)

        stack.enter_context(torch.random.fork_rng([world.device] * (world.device.type == "cuda")))
        stack.enter_context(torch.enable_grad())
        seed_torch(chosen.seed, world.device)

        def make_recipe(gmap: GeometricMap, schema: Schema, template: Mesh | None = None) -> Recipe:
            examples = Examples(
                replace(dataset, schema=schema), gmap, chosen, world.device, template
            )
            return recipe_class(examples, chosen, world)

        trainer = model = saved = None
        if world.leads:
            stack.enter_context(folder.locked())
            saved = None if force else folder.resume(identity, report)
            if saved is None:
                gmap = _choose_map(dataset, gmap, map_size, chosen, progress)
                schema = dataset.schema
                if measured:
                    schema = measure_asymmetry(dataset, gmap.vertex_ids, gmap.mirror)
                trainer = make_recipe(gmap, schema)
                model = _first_model(trainer, dataset, progress)
        saved = world.from_leader(saved)
        model = saved.model() if saved else _leaders_model(model, world)
        trainer = trainer or make_recipe(model.gmap, model.schema, model.template)
        model.provenance |= provenance or {}
        folder.data = dataset.listing.root.resolve()
        report(_summary(trainer, saved))

        stack.enter_context(tuned_for_training())
        loop = Loop(trainer, model, folder, identity, progress, report, started, checkpoint_seconds)
        stack.enter_context(folder.explaining_failed_writes())
        with folder.replacing() if force and world.leads else nullcontext():
            if world.leads:
                folder.write_digests(dataset.digests[trainer.examples.training])
            if saved:
                loop.resume(saved)
            else:
                loop.open()
        del saved
        loop.run()
        if closing := _closing_report(model, checked=len(trainer.examples.validation) > 0):
            report(closing)
    model.editor.eval().requires_grad_(False).zero_grad()
    model.path = folder.model.absolute()
    return model


def _identity(
    settings: Settings,
    dataset: Dataset,
    gmap: GeometricMap | None,
    map_size: int,
    measured: bool,
) -> dict[str, Any]:
    """What a command must share with a run to resume it, as JSON values."""
    identity = asdict(settings) | {"without": list(settings.without), "data": dataset.fingerprint}
    del identity["compile"]
    marked = dataset.schema.asymmetric_entries.nonzero()[0].tolist()
    identity["asymmetric"] = "measured" if measured else marked
    if gmap is None:
        identity["map"] = f"built at size {map_size}"
    else:
        tables = (tensor.cpu().numpy().tobytes() for tensor in gmap.to_arrays()[0].values())
        identity["map"] = f"given, with checksum {zlib.crc32(b''.join(tables)):08x}"
    return identity


def _choose_map(
    dataset: Dataset,
    gmap: GeometricMap | None,
    size: int,
    settings: Settings,
    progress: Progress,
) -> GeometricMap:
    plain = "geometric-map" in settings.without
    if gmap is None:
        from gmapkit.maps.build import build_map

        method = "harmonic" if plain else "optimized"
        return build_map(dataset.mean_mesh, size, method=method, progress=progress)
    if plain:
        raise InputError("--without geometric-map builds a plain harmonic map. Leave out --map.")
    gmap = deepcopy(gmap).cpu()  # training moves it to the device
    if not holds_surface(dataset.mean_mesh, gmap.vertex_ids.numpy(), gmap.faces.numpy()):
        raise InputError(
            "The map was built for another topology than this dataset's. Leave out --map, "
            "or run `gmapkit build-map` on the dataset."
        )
    return gmap


def _first_model(recipe: Recipe, dataset: Dataset, progress: Progress) -> Model:
    examples, settings = recipe.examples, recipe.settings
    subjects = np.unique(dataset.subjects[examples.training])
    provenance = {
        "recipe": " without ".join([settings.recipe, *settings.without]),
        "trained on": f"{len(examples.training):,} meshes of {len(subjects):,} subjects"
        + (", unpaired" if settings.unpaired else ""),
        "seed": settings.seed,
    }
    editor = recipe.fit(progress)
    check_storable(editor)
    return Model(
        editor, examples.template, dataset.stable_weights, provenance=provenance | recipe.findings
    )


def _leaders_model(model: Model | None, world: World) -> Model:
    arrays = None
    if model is not None and world.size > 1:
        tensors, settings = model_to_arrays(model)
        arrays = {name: tensor.cpu() for name, tensor in tensors.items()}, settings
    arrays = world.from_leader(arrays)
    if model is None:
        assert arrays is not None
        return Model.from_arrays(*arrays)
    return model


def _summary(recipe: Recipe, saved: Checkpoint | None) -> str:
    examples, world = recipe.examples, recipe.world
    lopsided = [
        f"{each.name}={','.join(each.asymmetric)}"
        for each in examples.schema.attributes
        if isinstance(each, Categorical) and each.asymmetric
    ]
    lines = [
        f"asymmetric values: {'; '.join(lopsided) or 'none'}",
        f"Training the {recipe.settings.recipe} recipe on {len(examples.training):,} meshes, with "
        f"{len(examples.validation):,} held out, on {world.size} × {world.device.type}.",
    ]
    if saved:
        position = saved.position
        lines.append(f"Resuming at step {position.step:,}, {position.fraction:.0%} of the way.")
    return "\n".join(lines)


def _closing_report(model: Model, checked: bool) -> str:
    provenance, lines = model.provenance, []
    if HELD_OUT in provenance:
        lines.append(f"Held out, before the network: {provenance[HELD_OUT]}.")
        if not checked:
            lines.append("With no validation subjects, the network's part is unchecked.")
    if VERDICT in provenance:
        step = provenance.get("weights from step", provenance["steps"])
        lines.append(f"With the network of step {step:,}: {provenance[VERDICT]}.")
    return "\n".join(lines)


def _ignore(message: str) -> None:
    pass
