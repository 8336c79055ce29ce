"""What every trained network offers to translation and evaluation."""

import json
from abc import ABC, abstractmethod
from collections.abc import Mapping
from importlib import import_module
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from gmapkit.archive import UPGRADE, check_alike
from gmapkit.data.schema import Schema
from gmapkit.errors import InputError
from gmapkit.maps.geometric_map import GeometricMap

MAX_WIDTH = 256
_WIDTHS = range(1, MAX_WIDTH + 1)
_SIZES = {
    "width": _WIDTHS,
    "critic_width": _WIDTHS,
    "components": range(4097),
    "variations": range(257),
}
# A file names its editor by one of these keys, never by an import path.
_CLASSES = {
    "paper": ("gmapkit.models.paper.editor", "PaperEditor"),
    "residual": ("gmapkit.models.residual.editor", "ResidualEditor"),
}
_own_classes: dict[str, type["Editor"]] = {}
"""Users' editors by their kind, as far as the program has imported them."""


class Belief(NamedTuple):
    """What faces appear to be. Every part is (B, L)."""

    labels: Tensor
    amounts: Tensor
    """The same, except that an action has its measured strength, which may pass 1."""
    certainty: Tensor
    """The probability of each categorical value, and the standard error of each number.

    NaN where the editor cannot say.
    """


class Editor(nn.Module, ABC):
    """Edits the N vertices that a map covers.

    Faces are (B, N, 3) float32 in the face frame: millimetres, x across, +y up, +z forward.
    Labels are (B, L) rows of the schema. `type(editor)(gmap, schema, **editor.settings)` builds
    an editor that accepts this one's `state_dict`.
    """

    kind: ClassVar[str]
    reads_source: ClassVar[bool] = True
    """If not, `edit` takes NaN in both labels, and estimates what the target leaves open."""

    def __init_subclass__(cls) -> None:
        super().__init_subclass__()
        if "kind" in vars(cls) and cls.kind not in _CLASSES:
            _own_classes[cls.kind] = cls

    def __init__(self, gmap: GeometricMap, schema: Schema, **settings: Any) -> None:
        super().__init__()
        self.gmap = gmap
        self.schema = schema
        self.settings = settings

    @abstractmethod
    def edit(self, x: Tensor, source: Tensor, target: Tensor) -> Tensor:
        """The faces `x`, which have the labels `source`, with the labels `target`: (B, N, 3)."""

    @abstractmethod
    def estimate(self, x: Tensor) -> Tensor:
        """The labels that the faces appear to have: (B, L)."""

    def believe(self, x: Tensor) -> Belief:
        """`estimate`, with how sure it is."""
        labels = self.estimate(x)
        return Belief(labels, labels, labels * float("nan"))

    def complete(self, x: Tensor, source: Tensor, target: Tensor) -> tuple[Tensor, Tensor]:
        """Labels without NaN: an unknown source is estimated, and an unknown target keeps it."""
        if source.isnan().any():
            source = torch.where(source.isnan(), self.estimate(x), source)
        return source, torch.where(target.isnan(), source, target)

    def in_use(self, state: Mapping[str, Tensor]) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """A state of this editor and its settings, less any part that would never run."""
        return dict(state), self.settings

    def settle(self, face: Tensor) -> Tensor:
        """One (N, 3) face that registration found, with its points corrected where possible."""
        return face

    def features(self, x: Tensor) -> Tensor:
        """What the attribute classifier sees of each face: (B, D)."""
        return x.flatten(1)


def check_storable(editor: Editor) -> None:
    """Refuse one that would come back from its file as something else, or not at all."""
    name, kind = type(editor).__name__, getattr(editor, "kind", None)
    if not (isinstance(kind, str) and _editor_class(kind) is type(editor)):
        raise InputError(f'{name} needs a kind of its own, such as kind = "{name.lower()}".')
    if kind in _CLASSES:
        return
    try:
        settings = json.loads(json.dumps(editor.settings))
        restore_editor(kind, editor.gmap, editor.schema, settings, editor.state_dict())
    except (TypeError, ValueError) as error:
        raise InputError(
            f"{name}(gmap, schema, **settings) does not rebuild it ({error}). Pass every other "
            "argument, as a JSON value, to super().__init__."
        ) from error


def _editor_class(kind: str) -> type[Editor]:
    if kind in _CLASSES:
        module, name = _CLASSES[kind]
        return getattr(import_module(module), name)
    if kind not in _own_classes:
        raise InputError(
            f"This gmapkit has no {kind!r} network. If it is your own, import its module first, "
            f"as `gmapkit --import FILE.py COMMAND` does. Otherwise: {UPGRADE}"
        )
    return _own_classes[kind]


def restore_editor(
    kind: str,
    gmap: GeometricMap,
    schema: Schema,
    settings: Mapping[str, Any],
    state: Mapping[str, Tensor],
) -> Editor:
    """Rebuild an editor from what a model file or checkpoint stores of it."""
    editor_class = _editor_class(kind)
    if kind in _CLASSES:
        _check_sizes(gmap, schema, settings)
    editor = editor_class(gmap, schema, **settings)
    check_alike(state, editor.state_dict())
    editor.load_state_dict(state)
    return editor


def _check_sizes(gmap: GeometricMap, schema: Schema, settings: Mapping[str, Any]) -> None:
    """Before anything is allocated for them."""
    if not schema.width:
        raise ValueError("it has no attribute")
    for setting, allowed in _SIZES.items():
        if settings.get(setting) is not None and settings[setting] not in allowed:
            raise ValueError(f"its {setting} is not from {allowed[0]} to {allowed[-1]}")
    if not 0 < settings.get("map_size", 1) <= min(gmap.size):
        raise ValueError("its network's map is larger than its own")
