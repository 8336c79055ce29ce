"""Editing tensors of faces in the model's own frame, with gradients."""

from collections.abc import Mapping, Sequence
from itertools import chain
from typing import Any

import numpy as np
import torch
from torch import Tensor

from gmapkit.data.schema import Attribute, Categorical, Schema, topped_up
from gmapkit.errors import InputError
from gmapkit.models.contents import Contents
from gmapkit.models.editor import Editor
from gmapkit.ops.checks import check_tensor

Labels = Mapping[str, Any] | Tensor


def edit(model: Contents, x: Tensor, to: Labels, source: Labels | None = None) -> Tensor:
    """Give (B, V, 3) or (V, 3) faces, in the face frame, the attributes `to`.

    A value or a blend's weight is one for all faces, or a list or (B,) tensor with one for each.
    `x` and those tensors get gradients; their ranges are not checked. What `source` does not give
    is estimated. Either may instead be (B, L) label rows. Vertices outside the map stay.
    """
    check_tensor("x", x, ("V", 3), device=model.device, batch=True)
    ids, count = model.gmap.vertex_ids, len(model.template.vertices)
    if x.shape[-2] not in (count, len(ids)):
        raise InputError(
            f"x has {x.shape[-2]:,} vertices, and the model {count:,}. "
            "`translate` takes meshes of other topologies."
        )
    if x.ndim == 2:
        return edit(model, x[None], to, source).squeeze(0)
    if not len(x):
        return x.clone()
    if x.shape[1] != count:
        return edit_mapped(model, x, to, source)
    return x.index_copy(1, ids, edit_mapped(model, x[:, ids], to, source))


def edit_mapped(model: Contents, x: Tensor, to: Labels, source: Labels | None) -> Tensor:
    """The same for the (B, N, 3) vertices of the map, in its order."""
    faces = x.to(torch.promote_types(x.dtype, torch.float32))
    with torch.autocast(x.device.type, enabled=False):  # which would round positions by 0.5 mm
        edited = _in_dtype_of(faces, _Edit(model.editor), to, {} if source is None else source)
    return edited.to(x.dtype)


def label_rows(schema: Schema, labels: Labels, base: Tensor) -> Tensor:
    """(B, L) rows like `base`, whose entries stay for attributes that `labels` does not name.

    A blend is topped up from them to a sum of 1: {"smile": 0.3} is 30% of the way to a smile.
    """
    if isinstance(labels, Tensor):
        check_tensor("A tensor of labels", labels, tuple(base.shape), device=base.device)
        return torch.where(labels.isnan(), base, labels.to(base.dtype))
    if not isinstance(labels, Mapping):
        raise InputError(f"Attributes are given as {{name: value}}, not as {labels!r}.")
    given = {schema.attribute(name).name: value for name, value in labels.items()}
    parts = [_entries(each, given.get(each.name), base[:, at]) for each, at in schema.places()]
    return torch.cat(parts, 1)


def needs_estimate(editor: Editor, source: Any, targets: Sequence[Any], has_gaps: bool) -> bool:
    """Whether an edit reads the face's own labels. `has_gaps` if `source` leaves some out."""
    reads_source = editor.reads_source or any(map(_has_blend, targets))
    return _has_blend(source) or (reads_source and has_gaps)


def _has_blend(labels: Any) -> bool:
    values = labels.values() if isinstance(labels, Mapping) else ()
    items = chain(*(each if isinstance(each, list | tuple) else [each] for each in values))
    return any(isinstance(each, Mapping) for each in items)


class _Edit(torch.nn.Module):
    """The estimate and the edit as one call, during which the weights may have another dtype."""

    def __init__(self, editor: Editor) -> None:
        super().__init__()
        self.editor = editor

    def forward(self, x: Tensor, to: Labels, source: Labels) -> Tensor:
        editor, schema = self.editor, self.editor.schema
        before = label_rows(schema, source, x.new_full((len(x), schema.width), torch.nan))
        if needs_estimate(editor, source, [to], bool(before.isnan().any())):
            before = label_rows(schema, source, editor.estimate(x).to(x.dtype))
        return editor.edit(x, before, label_rows(schema, to, before))


def _in_dtype_of(x: Tensor, module: torch.nn.Module, *arguments: Any) -> Tensor:
    cast = {
        name: each.to(x.dtype)
        for name, each in chain(module.named_parameters(), module.named_buffers())
        if each.is_floating_point() and each.dtype != x.dtype
    }
    return (
        torch.func.functional_call(module, cast, (x, *arguments)) if cast else module(x, *arguments)
    )


def _entries(attribute: Attribute, value: Any, base: Tensor) -> Tensor:
    """(B, width), like `base`."""
    if value is None:
        return base
    if isinstance(value, np.ndarray):
        value = value.tolist()
    if isinstance(value, list | tuple):
        _check_count(attribute.name, (len(value),), len(base))
        rows = zip(value, base.split(1), strict=True)
        return torch.cat([_entries(attribute, each, row) for each, row in rows])
    if not isinstance(attribute, Categorical):
        if not isinstance(value, Tensor):
            return base.new_tensor(attribute.encode(value)).expand_as(base)
        return attribute.scale(_column(attribute.name, value, base))
    if isinstance(value, Tensor):
        raise InputError(f"Give {attribute.name} as a name, or as {{name: weight}}.")
    if not isinstance(value, Mapping):
        return base.new_tensor(attribute.encode(value)).expand_as(base)
    entries = torch.zeros_like(base)
    for name, weight in value.items():
        if isinstance(weight, Tensor):
            whole = base.new_tensor(attribute.encode({name: 1}))
            entries = entries + _column(f"The weight of {name}", weight, base) * whole
        else:
            each = weight if isinstance(weight, list | tuple | np.ndarray) else [weight] * len(base)
            _check_count(f"The weight of {name}", (len(each),), len(base))
            shares = np.array([attribute.encode({name: share}) for share in each])
            entries = entries + base.new_tensor(shares)
    return topped_up(entries, base.nan_to_num())


def _column(name: str, values: Tensor, base: Tensor) -> Tensor:
    if values.numel() != 1:
        _check_count(name, tuple(values.shape), len(base))
    return values.to(base).reshape(-1, 1).expand(len(base), 1)


def _check_count(name: str, shape: tuple[int, ...], count: int) -> None:
    if shape != (count,):
        raise InputError(f"{name} must be one value or one for each of {count} faces, not {shape}.")
