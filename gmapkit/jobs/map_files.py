"""Build or import a map, and write it with its report, its picture and its layout."""

from collections.abc import Callable
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from gmapkit.atomic import PathLike, write_json
from gmapkit.errors import InputError
from gmapkit.maps.build import build_map
from gmapkit.maps.layouts import import_layout, layout_mesh
from gmapkit.maps.report import MapReport, measure_map
from gmapkit.mesh.io import SUFFIXES, read_mesh, write_mesh
from gmapkit.mesh.mesh import Mesh
from gmapkit.outputs import OutputGuard
from gmapkit.pictures.layout import map_picture
from gmapkit.pictures.sheet import save_picture
from gmapkit.progress import Progress, silent

REPORT_VERSION = 1
_IMPORT_OPTIONS = {"tile": "--tile", "align_corners": "--texel-centres"}


def write_map_files(
    template: PathLike,
    out: PathLike,
    *,
    size: int = 128,
    layout: PathLike | None = None,
    export_obj: PathLike | None = None,
    force: bool = False,
    progress: Progress = silent,
    note: Callable[[str], object] | None = None,
    **options: Any,
) -> MapReport:
    """Write the map of a mesh or a dataset's mean to `out`, with `out`.json and `out`.png.

    `options` go to `build_map`, or with a `layout` to `import_layout`. None leaves one unset.
    """
    options = {name: value for name, value in options.items() if value is not None}
    for name in options:
        if layout is None and name in _IMPORT_OPTIONS:
            raise InputError(f"{_IMPORT_OPTIONS[name]} needs --layout.")
        if layout is not None and name not in _IMPORT_OPTIONS:
            raise InputError(f"--layout is taken as it is, so --{name} does not apply to it.")
    report_file, picture_file = Path(f"{Path(out)}.json"), Path(f"{Path(out)}.png")
    outputs = [Path(out), report_file, picture_file, *([Path(export_obj)] if export_obj else [])]
    inputs = [template, layout, options.get("crop"), options.get("landmarks")]
    _check_names(outputs)
    OutputGuard(inputs, force).check(*outputs)

    notes: list[str] = []

    def noted(sentence: str) -> None:
        notes.append(sentence)
        if note:
            note(sentence)

    mesh = _template_mesh(Path(template), progress, noted)
    try:
        if layout is None:
            gmap = build_map(mesh, size, progress=progress, note=noted, **options)
        else:
            gmap = import_layout(mesh, layout, size, note=noted, **options)
    except InputError as error:
        if str(template) in str(error):
            raise
        raise InputError(f"Cannot map {template}. {error}") from error
    report, picture = measure_map(gmap, mesh.vertices), map_picture(mesh, gmap)

    gmap.save(out)
    write_json({"version": REPORT_VERSION, **asdict(report), "notes": notes}, report_file)
    save_picture(picture, picture_file)
    if export_obj:
        unused_at_origin = np.nan_to_num(mesh.vertices, posinf=0, neginf=0)
        write_mesh(layout_mesh(mesh.with_vertices(unused_at_origin), gmap), export_obj)
    return report


def _check_names(outputs: list[Path]) -> None:
    if outputs[0].suffix.lower() in (*SUFFIXES, ".csv"):
        raise InputError(
            f"{outputs[0]} is named like a mesh or table. Name the map face.gmap, say."
        )
    if len(outputs) > 3 and outputs[3].suffix.lower() != ".obj":
        raise InputError(f"The layout is exported as OBJ, so {outputs[3]} must end in .obj.")


def _template_mesh(path: Path, progress: Progress, note: Callable[[str], object]) -> Mesh:
    if not path.is_dir() and path.suffix.lower() != ".csv":
        return read_mesh(path)
    from gmapkit.data.dataset import open_dataset

    dataset = open_dataset(path, progress=progress)
    problems = len(dataset.problems)
    left_out = f"; `gmapkit info` lists the {problems:,} left out" if problems else ""
    note(f"Averaged {len(dataset.paths):,} meshes, in millimetres{left_out}.")
    return dataset.mean_mesh
