"""Register scan files, and write each fit with its report and its picture."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path

from gmapkit.atomic import PathLike, write_json
from gmapkit.errors import InputError
from gmapkit.mesh.face.units import named_unit
from gmapkit.mesh.io import SUFFIXES, read_mesh, write_mesh
from gmapkit.mesh.io.batch import Batch, Outcome, Task, format_suffix, plan
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.registration import PoorFit, read_landmarks, register
from gmapkit.mesh.registration.template import prepare
from gmapkit.pictures.fit import fit_picture
from gmapkit.pictures.sheet import save_picture
from gmapkit.progress import Progress, silent

REPORT_VERSION = 1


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
) -> list[Outcome]:
    """Do what `gmapkit register` does. With no `template` or `model`, fit the bundled model's."""
    if units is not None:
        named_unit(units)
    batch = Batch("register", _tasks(scans, out, file_format), landmarks, [template, model], force)
    marks = None if landmarks is None else read_landmarks(landmarks)
    mesh = _template(template, model)
    prepare(mesh)  # a bad template ends the run, instead of failing every scan

    def register_one(task: Task, done: int) -> Outcome:
        progress("Registering", done, len(batch.tasks))
        (target,) = task.outputs
        batch.guard.check(target, f"{target}.json", f"{target}.png")
        scan = read_mesh(task.input)
        try:
            fit = register(scan, mesh, marks, units=units, accept_poor=accept_poor)
        except PoorFit as poor:
            # It has a name of its own, so that it does not block a second try.
            if batch.guard.obstacle(shown := f"{target}.poor.png"):
                raise
            save_picture(fit_picture(scan, mesh, poor.registration), shown)
            raise InputError(f"{poor} {shown} shows it, and --accept-poor keeps it.") from poor
        picture = fit_picture(scan, mesh, fit)
        write_mesh(mesh.with_vertices(fit.vertices), target)
        write_json({"version": REPORT_VERSION, **asdict(fit.report)}, f"{target}.json")
        save_picture(picture, f"{target}.png")
        report = fit.report.describe() if len(batch.tasks) == 1 else f"{target}: {fit.report}"
        return Outcome(task.input, task.outputs, report=report)

    return [batch.attempt(register_one, task, done) for done, task in enumerate(batch.tasks)]


def _tasks(scans: Sequence[PathLike], out: PathLike, file_format: str | None) -> list[Task]:
    # A registered mesh is its vertex order, so a scan's own format (STL, say) is no default.
    named = Path(out).suffix if file_format is None and not Path(out).is_dir() else ""
    suffix = named.lower() or format_suffix(file_format)
    if suffix == ".stl":
        raise InputError("STL keeps no vertex order, which is what a fit is. Write PLY or OBJ.")
    return plan(scans, out, [""], suffix if suffix in SUFFIXES else ".ply")


def _template(template: PathLike | None, model: PathLike | None) -> Mesh:
    if template is not None and model is not None:
        raise InputError("Give --template or --model, not both.")
    if template is not None:
        return read_mesh(template)
    from gmapkit.models.model import load_model

    return load_model(model).template
