"""Register scan files, and write each fit with its report and its picture."""

import json
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import NamedTuple

from gmapkit.atomic import PathLike, atomic_path
from gmapkit.errors import InputError
from gmapkit.mesh.face.units import named_unit
from gmapkit.mesh.io import SUFFIXES, read_mesh, write_mesh
from gmapkit.mesh.io.files import mesh_suffix
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.registration import PoorFit, Report, read_landmarks, register
from gmapkit.mesh.registration.template import prepare
from gmapkit.models.translation.paths import Task, plan
from gmapkit.outputs import OutputGuard
from gmapkit.pictures.fit import fit_picture
from gmapkit.pictures.sheet import save_picture
from gmapkit.progress import Progress, silent

REPORT_VERSION = 1


class Outcome(NamedTuple):
    """What became of one scan: the mesh written and its report, or else the `error`."""

    scan: Path
    written: Path | None = None
    report: Report | None = None
    error: str = ""


def register_files(
    scans: Sequence[PathLike],
    out: PathLike,
    *,
    template: PathLike | None = None,
    model: PathLike | None = None,
    landmarks: PathLike | None = None,
    units: str | None = None,
    file_format: str | None = None,
    accept_poor: bool = False,
    force: bool = False,
    progress: Progress = silent,
) -> Iterator[Outcome]:
    """Do what `gmapkit register` does, one scan at a time. The template is that of `model`, or
    the mesh `template`, or else the bundled model's.
    """
    if units is not None:
        named_unit(units)
    tasks = _tasks(scans, out, file_format)
    if landmarks is not None and len(tasks) > 1:
        raise InputError("Landmarks belong to one scan. Register it by itself.")
    marks = None if landmarks is None else read_landmarks(landmarks)
    guard = OutputGuard([*(task.input for task in tasks), template, model, landmarks], force)
    mesh = _template(template, model)
    prepare(mesh)  # a bad template ends the run, instead of failing every scan

    def register_one(source: Path, target: Path) -> Outcome:
        report_file, picture_file = Path(f"{target}.json"), Path(f"{target}.png")
        guard.check(target, report_file, picture_file)
        scan = read_mesh(source)
        try:
            fit = register(scan, mesh, marks, units=units, accept_poor=accept_poor)
        except PoorFit as poor:
            error = f"{source}: {poor}"
            # Under its own name, so that it never stands in the way of a second try.
            if not guard.obstacle(picture_file := Path(f"{target}.poor.png")):
                save_picture(fit_picture(scan, mesh, poor.registration), picture_file)
                error += f" {picture_file} shows it, and --accept-poor keeps it."
            return Outcome(source, error=error)
        except InputError as cause:
            return Outcome(source, error=f"{source}: {cause}")
        picture = fit_picture(scan, mesh, fit)
        write_mesh(mesh.with_vertices(fit.vertices), target)
        with atomic_path(report_file) as partial:
            contents = {"version": REPORT_VERSION, **asdict(fit.report)}
            partial.write_text(json.dumps(contents, indent=2) + "\n")
        save_picture(picture, picture_file)
        return Outcome(source, target, fit.report)

    for done, task in enumerate(tasks):
        progress("Registering", done, len(tasks))
        try:
            yield register_one(task.input, task.outputs[0])
        except (InputError, OSError) as error:
            yield Outcome(task.input, error=str(error))


def _tasks(scans: Sequence[PathLike], out: PathLike, file_format: str | None) -> list[Task]:
    # A registered mesh is its vertex order, so a scan's own format (STL, say) is no default.
    named = Path(out).suffix if file_format is None and not Path(out).is_dir() else ""
    suffix = named.lower() or mesh_suffix(Path(f"mesh.{(file_format or 'ply').lstrip('.')}"))
    if suffix == ".stl":
        raise InputError("STL keeps no vertex order, which is what a fit is. Write PLY or OBJ.")
    return plan(scans, out, [""], suffix if suffix in SUFFIXES else ".ply")


def _template(template: PathLike | None, model: PathLike | None) -> Mesh:
    if template is not None and model is not None:
        raise InputError("Give --template or --model, not both.")
    if template is not None:
        return read_mesh(template)
    from gmapkit.models.model_file import load_model

    return load_model(model).template
