"""Read a dataset's meshes once, in parallel, into one file of aligned float32 vertices."""

import hashlib
import os
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple, TypeVar

import numpy as np

from gmapkit.data.cache import Contents
from gmapkit.data.listing import Listing, Problem
from gmapkit.data.screening import Screen
from gmapkit.data.stability import stable_weights
from gmapkit.errors import InputError
from gmapkit.mesh.alignment import rigid_fit
from gmapkit.mesh.io import read_mesh
from gmapkit.mesh.mesh import Mesh
from gmapkit.progress import Progress

SAMPLE_SIZE = 24
_VERTICES_PER_TASK = 100_000
_MAX_THREADS = 16
# Reading a smaller mesh is mostly Python's own work, and threads would only wait for each other.
_MIN_VERTICES_FOR_THREADS = 2000

Item = TypeVar("Item")
Result = TypeVar("Result")


class _Batch(NamedTuple):
    rows: list[int]
    shapes: np.ndarray
    digests: list[int]
    rescaled: int
    problems: list[Problem]


def ingest(
    listing: Listing,
    subjects: np.ndarray,
    members: np.ndarray,
    units: str | None,
    file: Path,
    progress: Progress,
) -> Contents:
    """Write the usable meshes to `file` as (M, V, 3). See `stable_weights` for the two arrays.

    Plain reads and writes, not a memory map, keep the process small at any size of dataset.
    """
    count = len(listing.paths)
    chosen = np.unique([0, *np.random.default_rng(0).permutation(count)[:SAMPLE_SIZE]])
    sample = dict(zip(chosen, _in_parallel(lambda row: _read(listing, row), chosen), strict=True))
    readable = {row: mesh for row, mesh in sample.items() if isinstance(mesh, Mesh)}
    if not readable:
        first = sample[0]
        assert isinstance(first, Problem)
        raise InputError(
            f"None of the {len(sample)} meshes tried in {listing.root} can be read. The first, "
            f"{first.path}, is {first.kind}: {first.reason}. Paths start from that folder."
        )
    screen = Screen(list(readable.values()), units)
    size = len(screen.typical)
    step = 1 + _VERTICES_PER_TASK // size

    rows: list[int] = []
    digests: list[int] = []
    problems: list[Problem] = []
    total, rescaled = np.zeros((size, 3)), 0
    tasks = [range(start, min(start + step, count)) for start in range(0, count, step)]
    with file.open("wb") as out:
        run = _in_parallel if size >= _MIN_VERTICES_FOR_THREADS else map
        for batch in run(lambda task: _screen(listing, task, screen, sample), tasks):
            out.write(batch.shapes.data)
            total += batch.shapes.sum(axis=0, dtype=np.float64)
            rows += batch.rows
            digests += batch.digests
            problems += batch.problems
            rescaled += batch.rescaled
            progress("Reading meshes", len(rows) + len(problems), count)

    weights, mean = np.ones(size), screen.typical
    if rows:
        weights = stable_weights(_row_reader(file, size), subjects[rows], members[rows])
        mean = _align(file, len(rows), total / len(rows), weights, step, progress)
    return Contents(
        rows=np.array(rows, np.int64),
        digests=np.array(digests, np.int64),
        mean=mean,
        stable_weights=weights,
        template_row=int(next(row for row, mesh in readable.items() if mesh is screen.topology)),
        millimetres_per_unit=screen.millimetres_per_unit,
        rescaled=rescaled,
        problems=problems,
    )


def _read(listing: Listing, row: int) -> Mesh | Problem:
    name = listing.paths[row]
    path = listing.root / name
    try:
        mesh = read_mesh(path)
    except (InputError, OSError) as error:
        if not os.path.exists(path):  # noqa: PTH110
            return Problem(name, "missing", "there is no such file")
        return Problem(name, "unreadable", str(error).replace(str(path), "it").rstrip("."))
    if not 0 < np.abs(mesh.vertices - mesh.vertices[:1]).max(initial=0) < 1e12:
        return Problem(name, "outlier", "it has no usable size")
    return mesh


def _screen(
    listing: Listing, task: range, screen: Screen, already_read: dict[int, Mesh | Problem]
) -> _Batch:
    meshes, problems = {}, []
    for row in task:
        mesh = already_read.pop(row, None) or _read(listing, row)
        if isinstance(mesh, Problem):
            problems.append(mesh)
        elif fault := screen.topology_fault(mesh):
            problems.append(Problem(listing.paths[row], "wrong topology", fault))
        else:
            meshes[row] = mesh.vertices
    if not meshes:
        return _Batch([], np.empty((0, *screen.typical.shape), np.float32), [], 0, problems)
    vertices = np.stack(list(meshes.values()))
    shapes, rescaled, faults = screen.place(vertices)
    problems += [
        Problem(listing.paths[row], "outlier", fault)
        for row, fault in zip(meshes, faults, strict=True)
        if fault
    ]
    good = [place for place, fault in enumerate(faults) if fault is None]
    digests = [_digest(vertices[place]) for place in good]
    rows = np.array(list(meshes))[good].tolist()
    return _Batch(rows, shapes[good], digests, int(rescaled[good].sum()), problems)


def _digest(vertices: np.ndarray) -> int:
    digest = hashlib.sha256(vertices.astype("<f4", order="C").data).digest()
    return int.from_bytes(digest[:8], "little", signed=True)


def _row_reader(file: Path, size: int) -> Callable[[np.ndarray], np.ndarray]:
    def read(rows: np.ndarray) -> np.ndarray:
        shapes = np.empty((len(rows), size, 3), np.float32)
        with file.open("rb", buffering=0) as source:
            for row, shape in zip(rows.tolist(), shapes, strict=True):
                source.seek(row * shape.nbytes)
                source.readinto(shape.data)
        return shapes

    return read


def _align(
    file: Path, count: int, target: np.ndarray, weights: np.ndarray, step: int, progress: Progress
) -> np.ndarray:
    """Fit every mesh in the file onto `target`, in place, and return their new mean."""

    def align(start: int) -> np.ndarray:
        shapes = np.empty((min(step, count - start), *target.shape), np.float32)
        with file.open("rb+") as stored:
            stored.seek(start * shapes[0].nbytes)
            stored.readinto(shapes.data)
            exact = shapes.astype(np.float64)
            exact = rigid_fit(exact, target, weights).apply(exact)
            stored.seek(start * shapes[0].nbytes)
            stored.write(exact.astype(np.float32).data)
        return exact.sum(axis=0)

    total, starts = np.zeros_like(target), range(0, count, step)
    for start, part in zip(starts, _in_parallel(align, starts), strict=True):
        total += part
        progress("Aligning meshes", min(start + step, count), count)
    return total / count


def _in_parallel(
    work: Callable[[Item], Result], items: Sequence[Item] | np.ndarray
) -> Iterator[Result]:
    """`map` on threads, in order, with only a few results waiting at a time."""
    threads = min(os.cpu_count() or 1, _MAX_THREADS)
    pending: deque[Future[Result]] = deque()
    with ThreadPoolExecutor(threads) as pool:
        for item in items:
            pending.append(pool.submit(work, item))
            if len(pending) > 2 * threads:
                yield pending.popleft().result()
        while pending:
            yield pending.popleft().result()
