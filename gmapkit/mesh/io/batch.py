"""A batch of mesh files: where each result goes, and how a bad file spares the rest."""

import os
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple, TypeVar

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.io import SUFFIXES
from gmapkit.mesh.io.files import mesh_suffix
from gmapkit.outputs import OutputGuard, identity

Result = TypeVar("Result")


class Task(NamedTuple):
    input: Path
    outputs: list[Path]


class Outcome(NamedTuple):
    """What became of one input: the files written, or else the `error`."""

    input: Path
    written: Sequence[Path] = ()
    notes: Sequence[str] = ()
    error: str = ""
    report: str = ""


class Batch:
    """The tasks of a command such as "translate", which is its `verb`.

    Neither the inputs nor the paths in `also_read` are ever overwritten.
    """

    def __init__(
        self,
        verb: str,
        tasks: list[Task],
        landmarks: PathLike | None,
        also_read: Iterable[object],
        force: bool,
    ) -> None:
        if landmarks is not None and len(tasks) > 1:
            raise InputError(f"Landmarks belong to one mesh. {verb.capitalize()} it by itself.")
        self.verb, self.tasks = verb, tasks
        self.guard = OutputGuard([*(task.input for task in tasks), landmarks, *also_read], force)

    def attempt(self, work: Callable[..., Result], task: Task, *more: object) -> Result | Outcome:
        """`work(task, *more)`, or the failed outcome where a file is at fault."""
        try:
            return work(task, *more)
        except (InputError, OSError) as error:
            context = "" if str(task.input) in str(error) else f"Cannot {self.verb} {task.input}. "
            return Outcome(task.input, error=f"{context}{error}")


def format_suffix(file_format: str | None) -> str | None:
    """The suffix of a format as users name it: "obj", "OBJ" or ".obj"."""
    return file_format and mesh_suffix(Path(f"mesh.{file_format.lstrip('.')}"))


def plan(
    inputs: Sequence[PathLike], out: PathLike, folders: Sequence[str], suffix: str | None
) -> list[Task]:
    """Give each input one output in each of `folders`, with `suffix` if not its own.

    `out` is a file only for one input file and one output. No two outputs are the same.
    """
    names_folder = os.fspath(out).endswith(("/", os.sep))
    paths, out = [Path(path) for path in inputs], Path(out)
    single = len(paths) == len(folders) == 1 and not paths[0].is_dir()
    if not names_folder and not out.is_dir():
        if single and out.suffix:
            if suffix not in (None, mesh_suffix(out)):
                raise InputError(f"{out} is not named as a {suffix} file, which was asked for.")
            return [Task(paths[0], [out])]
        if out.exists() or out.suffix.lower() in SUFFIXES:
            raise InputError(
                f"{out} names a file, but the results need a folder. Give -o a folder"
                + (", or a .glb file for morph targets." if len(folders) > 1 else ".")
            )
    found = _find(paths, out)
    names = _distinct_names(found, suffix)
    return [
        Task(path, [out / folder / name for folder in folders])
        for path, name in zip(found, names, strict=True)
    ]


def _find(paths: list[Path], out: Path) -> dict[Path, Path]:
    """Each input file, with its path within the folder that was named, or else its name."""
    found: dict[Path, Path] = {}
    seen, results = set(), identity(out)
    for path in paths:
        files = {path: Path(path.name)}
        if path.is_dir():
            files = {file: file.relative_to(path) for file in _meshes_in(path, results)}
            if not files:
                raise InputError(f"{path} holds no mesh file ({', '.join(SUFFIXES)}).")
        for file, name in files.items():
            if (place := _absolute(file)) not in seen:
                seen.add(place)
                found[file] = name
    return found


def _meshes_in(folder: Path, skipped: tuple[int, int] | None) -> list[Path]:
    files = []
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(
            name for name in folders if name[0] != "." and identity(Path(parent, name)) != skipped
        )
        files += [Path(parent, name) for name in sorted(names) if name[0] != "."]
    return [file for file in files if file.suffix.lower() in SUFFIXES]


def _distinct_names(found: dict[Path, Path], suffix: str | None) -> list[Path]:
    """Inputs of one name keep the folders that tell them apart, or failing that get a number."""
    names, groups = dict(found), defaultdict(list)
    for file, name in found.items():
        groups[str(name.with_suffix(suffix or name.suffix)).casefold()].append(file)
    for files in groups.values():
        if len(files) > 1:
            shared = os.path.commonpath([_absolute(file) for file in files])
            names |= {file: _absolute(file).relative_to(shared) for file in files}
    distinct, taken = [], set()
    for name in names.values():
        wanted = candidate = name.with_suffix(suffix or name.suffix)
        number = 1
        while str(candidate).casefold() in taken:
            number += 1
            candidate = wanted.with_stem(f"{wanted.stem}_{number}")
        taken.add(str(candidate).casefold())
        distinct.append(candidate)
    return distinct


def _absolute(file: Path) -> Path:
    return Path(os.path.normpath(file.absolute()))
