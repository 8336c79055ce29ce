"""The model file: one archive with the networks, the map, the schema and the template."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gmapkit.archive import load_archive, parts_must_fit, save_archive
from gmapkit.atomic import PathLike
from gmapkit.data.schema import Schema
from gmapkit.maps.geometric_map import GeometricMap
from gmapkit.mesh.mesh import Mesh
from gmapkit.models.contents import Contents
from gmapkit.models.editor import restore_editor
from gmapkit.models.host import Host
from gmapkit.models.migration import migrate_model

FORMAT_VERSION = 3
MAX_TEMPLATE_MM = 1e12
NAME_IN_RUN = "model.safetensors"


def write_model(
    model: Contents, path: PathLike, weights: Mapping[str, Tensor] | None = None
) -> None:
    """`weights`, a state of the editor, are written in place of its present one."""
    in_use = model.editor.in_use(weights or model.editor.state_dict())
    save_archive(path, "model", FORMAT_VERSION, *_to_arrays(model, *in_use))


def read_model(path: Path) -> Contents:
    tensors, settings, version = load_archive(path, "model", FORMAT_VERSION)
    with parts_must_fit(path):
        return contents_from_arrays(*migrate_model(tensors, settings, version))


def model_to_arrays(model: Contents) -> tuple[dict[str, Tensor], dict[str, Any]]:
    """The model as named tensors and JSON settings."""
    return _to_arrays(model, model.editor.state_dict(), model.editor.settings)


def _to_arrays(
    model: Contents, state: Mapping[str, Tensor], editor_settings: Mapping[str, Any]
) -> tuple[dict[str, Tensor], dict[str, Any]]:
    map_tensors, map_settings = model.gmap.to_arrays()
    tensors = {
        **with_prefix("editor", state),
        **with_prefix("map", map_tensors),
        "template/vertices": torch.tensor(model.template.vertices),
        "template/faces": torch.tensor(model.template.faces, dtype=torch.int32),
    }
    settings: dict[str, Any] = {
        "editor": {"kind": model.editor.kind, "settings": editor_settings},
        "map": map_settings,
        "schema": model.schema.to_json(),
        "provenance": model.provenance,
    }
    if model.stable_weights is not None:
        tensors["template/stable_weights"] = torch.tensor(model.stable_weights)
    if model.host is not None:
        tensors["template/host_ids"] = torch.tensor(model.host.vertex_ids)
        settings["host_vertices"] = model.host.vertex_count
    return tensors, settings


def contents_from_arrays(tensors: Mapping[str, Tensor], settings: Mapping[str, Any]) -> Contents:
    editor = restore_editor(
        settings["editor"]["kind"],
        GeometricMap.from_arrays(under_prefix("map", tensors), settings["map"]),
        Schema.from_json(settings["schema"]),
        dict(settings["editor"]["settings"]),
        under_prefix("editor", tensors),
    )
    template = {name: each.numpy() for name, each in under_prefix("template", tensors).items()}
    model = Contents(
        editor,
        Mesh(template["vertices"], template["faces"]),
        template.get("stable_weights"),
        tensors.get("training_digests", torch.zeros(0, dtype=torch.int64)).numpy(),
        dict(settings["provenance"]),
        Host(settings["host_vertices"], template["host_ids"]) if "host_ids" in template else None,
    )
    _check_template(model)
    return model


def _check_template(model: Contents) -> None:
    vertices, weights, host = model.template.vertices, model.stable_weights, model.host
    count = len(vertices)
    if model.gmap.vertex_ids.max() >= count:
        raise ValueError("the template is not the map's")
    if not 0 < np.ptp(vertices, axis=0).max() < MAX_TEMPLATE_MM:
        raise ValueError("the template has no usable size")
    if weights is not None and not (
        weights.shape == (count,) and weights.min() >= 0 and 0 < weights.max() < 1e9
    ):
        raise ValueError("the stable weights are not the template's")
    if host is not None and not (
        host.vertex_ids.shape == (count,)
        and host.vertex_ids.dtype.kind == "i"
        and 0 <= host.vertex_ids.min() <= host.vertex_ids.max() < host.vertex_count
    ):
        raise ValueError("the template does not lie within its whole head")


def with_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    return {f"{prefix}/{name}": tensor for name, tensor in tensors.items()}


def under_prefix(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The inverse of `with_prefix`, which leaves out the tensors of other prefixes."""
    start = f"{prefix}/"
    return {k.removeprefix(start): tensor for k, tensor in tensors.items() if k.startswith(start)}
