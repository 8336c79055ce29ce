"""A folder of registered, labelled meshes, opened for training or evaluation."""

import hashlib
import json
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np

from gmapkit.atomic import PathLike
from gmapkit.data.cache import Contents, cached
from gmapkit.data.columns import encode_columns, infer_schema
from gmapkit.data.facescape import list_facescape
from gmapkit.data.ingest import ingest
from gmapkit.data.labels_csv import find_labels_csv, read_labels_csv
from gmapkit.data.listing import Listing, Problem
from gmapkit.data.schema import Categorical, Schema, name_key
from gmapkit.data.slips import mend_columns
from gmapkit.data.stability import has_pairs
from gmapkit.errors import InputError
from gmapkit.mesh.face.units import unit_name
from gmapkit.mesh.io import read_mesh
from gmapkit.mesh.mesh import Mesh
from gmapkit.progress import Progress, silent

MAX_LEFT_OUT = 1 / 3
PROBLEMS_SHOWN = 20


@dataclass(eq=False, repr=False)
class Dataset:
    """The M usable meshes of a dataset.

    Attributes:
        vertices: (M, V, 3) float32 millimetres, memory-mapped, in the first mesh's pose.
        labels: (M, L) float32 rows of `schema`, NaN where an attribute is unknown.
        subjects: (M,) indices into `subject_names`. A mesh without a subject is its own.
        problems: the meshes that were left out.
    """

    vertices: np.ndarray
    labels: np.ndarray
    schema: Schema
    subjects: np.ndarray
    subject_names: list[str]
    problems: list[Problem]
    listing: Listing
    contents: Contents

    def __len__(self) -> int:
        return len(self.vertices)

    @property
    def stable_weights(self) -> np.ndarray:
        """(V,) weights of the rigid fit that aligned each mesh to `mean_mesh`."""
        return self.contents.stable_weights

    @property
    def digests(self) -> np.ndarray:
        """(M,) int64, by which the same mesh is recognised under any name."""
        return self.contents.digests

    @cached_property
    def paths(self) -> list[Path]:
        return [self.listing.root / self.listing.paths[row] for row in self.contents.rows]

    @cached_property
    def mean_mesh(self) -> Mesh:
        """The mean shape, with the polygons and texture layout of the dataset's files."""
        mesh = read_mesh(self.listing.root / self.listing.paths[self.contents.template_row])
        return Mesh(self.contents.mean, mesh.faces, mesh.uv, mesh.uv_faces, polygons=mesh.polygons)

    @cached_property
    def fingerprint(self) -> str:
        """A digest of the shapes, labels and subjects. Moving or copying the files keeps it."""
        facts = [self.schema.to_json(), f"{self.contents.millimetres_per_unit:.6g}"]
        digest = hashlib.sha256(json.dumps(facts).encode())
        for array in (self.digests, self.labels, self.subjects):
            digest.update(array.data)
        return digest.hexdigest()[:32]

    def describe(self, *, every_problem: bool = True) -> str:
        """Sizes, units, the count of each label, and the meshes left out."""
        factor = self.contents.millimetres_per_unit
        unit = unit_name(factor) or f"none plausible, so scaled by {factor:.4g} (see --units)"
        if self.contents.rescaled:
            unit += f"; {self.contents.rescaled:,} meshes in other units were converted"
        lines = [
            f"{len(self):,} meshes of {len(self.subject_names):,} subjects, "
            f"with {self.vertices.shape[1]:,} vertices each",
            f"units: {unit}",
        ]
        for attribute in self.schema.attributes:
            entries = self.labels[:, self.schema.slices[attribute.name]]
            known = entries[~np.isnan(entries[:, 0])]
            if isinstance(attribute, Categorical):
                counts = zip(attribute.values, known.sum(axis=0), strict=True)
                text = ", ".join(f"{value} {count:.0f}" for value, count in counts)
                text = f"{attribute.name} (categorical): {text}"
            else:
                median = f", median {attribute.unscale(np.median(known)):.4g}" if len(known) else ""
                text = attribute.describe() + median
            unknown = len(self) - len(known)
            lines.append(f"{text}; {unknown} unknown" if unknown else text)
        if self.listing.subject_column not in ("", "subject"):
            lines.append(f"subjects: from the column {self.listing.subject_column}")
        lines += self.listing.notes
        if unused := [name for name in self.listing.columns if name not in self.schema.names]:
            lines.append(f"columns not used (ignored, or with one value): {', '.join(unused)}")
        if self.problems:
            lines.append(_list_problems(self.problems, None if every_problem else PROBLEMS_SHOWN))
        return "\n".join(lines)


def open_dataset(
    path: PathLike,
    *,
    categorical: Iterable[str] = (),
    numeric: Iterable[str] = (),
    ignore: Iterable[str] = (),
    asymmetric: Iterable[str] = (),
    schema: Schema | None = None,
    units: str | None = None,
    progress: Progress = silent,
) -> Dataset:
    """Open a folder with a labels.csv, such a file itself, or a FaceScape download.

    The schema is inferred, subject to the lists of column names and of `asymmetric` values,
    unless one is given. Meshes are read on the first call and after a file has changed.
    """
    overrides = [tuple(categorical), tuple(numeric), tuple(ignore)]
    attributes = [*overrides[0], *overrides[1], *(schema.names if schema else ())]
    listing = _list(Path(path), set(map(name_key, attributes)))
    listing.columns, listing.notes = mend_columns(listing.columns, set(map(name_key, overrides[0])))
    overrides[2] = tuple(name for name in overrides[2] if name_key(name) != listing.subject_column)
    # Before the slow part, so that a mistake in the labels is reported at once.
    labels = encode_columns(
        listing.columns, len(listing.paths), schema or infer_schema(listing.columns, *overrides)
    )
    subjects, _ = _number([name or row for row, name in enumerate(listing.subjects)])
    members = labels[:, :0] > 0 if has_pairs(subjects) else labels > 0
    contents, vertices = cached(
        listing,
        f"{units} ".encode() + subjects.tobytes() + members.tobytes(),
        lambda file: ingest(listing, subjects, members, units, file, progress),
    )
    if len(contents.problems) > MAX_LEFT_OUT * len(listing.paths):
        remedy = "Mend them, or take them out of the dataset."
        if any(problem.kind == "wrong topology" for problem in contents.problems):
            remedy += f" If they are raw scans, first run: gmapkit register {listing.root} -o OUT"
        raise InputError(
            f"{len(contents.problems):,} of the {len(listing.paths):,} meshes in {listing.root} "
            f"cannot be used, which is more than a third. {remedy}\n"
            f"{_list_problems(contents.problems, PROBLEMS_SHOWN)}"
        )

    rows = contents.rows.tolist()
    columns = {name: [cells[row] for row in rows] for name, cells in listing.columns.items()}
    schema = schema or infer_schema(columns, *overrides).with_asymmetric(asymmetric)
    # The digest tells this mesh from another dataset's mesh of the same file name.
    subjects, names = _number(
        listing.subjects[row] or f"mesh {digest:x} {listing.paths[row].rpartition('/')[2]}"
        for row, digest in zip(rows, contents.digests.tolist(), strict=True)
    )
    labels = encode_columns(columns, len(rows), schema)
    problems = contents.problems + listing.absent
    return Dataset(vertices, labels, schema, subjects, names, problems, listing, contents)


def _list(path: Path, attributes: set[str]) -> Listing:
    if path.is_file() and path.suffix.lower() in (".csv", ".tsv", ".txt"):
        return read_labels_csv(path, attributes)
    if not path.is_dir():
        raise InputError(f"{path} is not a folder. Give the folder that holds labels.csv.")
    if file := find_labels_csv(path):
        return read_labels_csv(file, attributes)
    if listing := list_facescape(path):
        return listing
    inner = ", ".join(str(file.parent) for file in sorted(path.glob("*/labels.csv"))[:5])
    raise InputError(
        f"{path} has no labels.csv, and no FaceScape folders (<id>/models_reg). "
        + (f"These have one: {inner}." if inner else "Add one, with a row like: path,expression")
    )


def _number(names: Iterable) -> tuple[np.ndarray, list]:
    """Each name's number, counted in order of first appearance, and the distinct names."""
    numbers: dict[object, int] = {}
    return np.array([numbers.setdefault(n, len(numbers)) for n in names], np.int64), list(numbers)


def _list_problems(problems: Sequence[Problem], limit: int | None) -> str:
    counts = Counter(problem.kind for problem in problems)
    # The rarest kinds come first, so that a long run of missing files hides nothing.
    shown = sorted(problems, key=lambda p: (counts[p.kind], p.kind, p.path))[:limit]
    lines = [
        f"left out: {', '.join(f'{count:,} {kind}' for kind, count in sorted(counts.items()))}"
    ]
    lines += [f"  {problem.path}: {problem.kind}: {problem.reason}" for problem in shown]
    if len(shown) < len(problems):
        lines.append(f"  and {len(problems) - len(shown):,} more")
    return "\n".join(lines)
