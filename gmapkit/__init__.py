"""Edit 3D faces on a geometric map, and move data between mesh vertices and UV images."""

import sys
from importlib import import_module
from typing import TYPE_CHECKING, Any

from gmapkit.errors import InputError

if TYPE_CHECKING:
    from gmapkit.maps.build import build_map as build_map
    from gmapkit.maps.geometric_map import GeometricMap as GeometricMap
    from gmapkit.maps.layouts import map_from_mesh as map_from_mesh
    from gmapkit.mesh.io import read_mesh as read_mesh
    from gmapkit.mesh.io import write_mesh as write_mesh
    from gmapkit.mesh.io.morph_targets import read_morph_targets as read_morph_targets
    from gmapkit.mesh.io.morph_targets import write_morph_targets as write_morph_targets
    from gmapkit.mesh.mesh import Mesh as Mesh
    from gmapkit.mesh.registration import register as register
    from gmapkit.models.editor import Editor as Editor
    from gmapkit.models.model import Model as Model
    from gmapkit.models.model import load_model as load_model
    from gmapkit.models.translation.estimates import Estimate as Estimate
    from gmapkit.ops import coverage as coverage
    from gmapkit.ops import rasterize as rasterize
    from gmapkit.ops import sample as sample
    from gmapkit.rigging.run import Rig as Rig
    from gmapkit.rigging.run import rig as rig
    from gmapkit.training.recipe import Recipe as Recipe
    from gmapkit.training.run import train as train
    from gmapkit.viewer.page import view as view

# Names load on first use, so that the kernels cost only torch and `--help` not even that.
_HOMES = {
    "Editor": "models.editor",
    "Estimate": "models.translation.estimates",
    "GeometricMap": "maps.geometric_map",
    "Mesh": "mesh.mesh",
    "Model": "models.model",
    "Recipe": "training.recipe",
    "Rig": "rigging.run",
    "build_map": "maps.build",
    "coverage": "ops",
    "load_model": "models.model",
    "map_from_mesh": "maps.layouts",
    "rasterize": "ops",
    "read_mesh": "mesh.io",
    "read_morph_targets": "mesh.io.morph_targets",
    "register": "mesh.registration",
    "rig": "rigging.run",
    "sample": "ops",
    "train": "training.run",
    "view": "viewer.page",
    "write_mesh": "mesh.io",
    "write_morph_targets": "mesh.io.morph_targets",
}
__all__ = ["InputError"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name == "ops":
        return import_module("gmapkit.ops")
    if name not in _HOMES:
        raise AttributeError(f"module 'gmapkit' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"gmapkit.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return sorted(__all__)


if "torch" in sys.modules:  # then registering `torch.ops.gmapkit.*` costs next to nothing
    import_module("gmapkit.ops")
