"""Describes whatever a path holds: a map, model, checkpoint, mesh or dataset."""

from pathlib import Path
from typing import Any

from gmapkit.archive import archive_kind
from gmapkit.data.audit import audit_labels
from gmapkit.data.dataset import open_dataset
from gmapkit.errors import InputError
from gmapkit.maps.geometric_map import GeometricMap
from gmapkit.mesh.io.files import SUFFIXES, read_mesh
from gmapkit.models.model import load_model
from gmapkit.models.model_file import NAME_IN_RUN
from gmapkit.training.checkpoint import Checkpoint


def describe(path: Path, **dataset_options: Any) -> str:
    """`dataset_options` are those of `open_dataset`."""
    if not path.exists():
        raise InputError(f"{path} does not exist.")
    if (path / NAME_IN_RUN).is_file():
        path = path / NAME_IN_RUN
    if path.is_dir() or path.suffix.lower() == ".csv":
        dataset = open_dataset(path, **dataset_options)
        return "\n".join([dataset.describe(), *audit_labels(dataset)])
    if path.suffix.lower() in SUFFIXES:
        mesh = read_mesh(path)
        return f"mesh: {len(mesh.vertices):,} vertices, {len(mesh.faces):,} triangles"
    kind = archive_kind(path)
    if kind == "map":
        return GeometricMap.load(path).describe()
    if kind == "checkpoint":
        checkpoint = Checkpoint.load(path)
        return f"checkpoint at step {checkpoint.position.step:,}\n{checkpoint.model().describe()}"
    return load_model(path).describe()
