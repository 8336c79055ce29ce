"""Giving faces other attributes. The edit is added to each input in its own frame and units."""

import math
import os
import re
import warnings
from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np
import torch

from gmapkit.data.schema import Categorical, Schema, name_key
from gmapkit.errors import InputError
from gmapkit.mesh.io import read_mesh
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.threads import one_blas_thread
from gmapkit.models.contents import Contents
from gmapkit.models.editing import edit_mapped, needs_estimate
from gmapkit.models.translation.estimates import Estimate, decode_belief
from gmapkit.models.translation.mask import Mask, MaskLike
from gmapkit.models.translation.placement import USUAL, Handling, Placement, place, place_registered

Attributes = Mapping[str, Any]

FACES_AT_ONCE = 16
SHAPES_AT_ONCE = 8
MAX_STRENGTH = 10
STILL_MM = 0.1
"""An edit that moves no vertex this far has moved nothing."""


# numpy and torch take turns here, and BLAS's idle threads would fight torch's for the cores.
@one_blas_thread()
def translate(
    model: Contents,
    mesh: Any,
    to: Attributes | Sequence[Attributes] | None = None,
    source: Attributes | None = None,
    strength: float = 1.0,
    *,
    units: str | None = None,
    mask: MaskLike | None = None,
    landmarks: Any = None,
    like: Any = None,
    same_person: bool = False,
    rigid: Sequence[str] = (),
    follow: Sequence[str] = (),
    contact: bool | None = None,
) -> Any:
    """Give `mesh` the attributes `to`, such as {"expression": "smile", "age": 60}.

    A `Mesh` or a file's path gives a `Mesh`, and is registered first if its topology is not the
    model's; `landmarks` help with that. A (V, 3) or (B, V, 3) array or tensor must have the
    model's topology, and comes back as its own type, without a gradient.

    A value may be a blend, {"smile": 0.5}. Attributes that `to` does not name stay as they are,
    and those that `source` does not give are estimated. `strength` scales the movement, and
    `mask` confines it. A list for `to` gives a list of results, and places the mesh only once.
    `like` is another face, whose expression is given too.

    A list of meshes gives a list. With `same_person`, they or an array's items are frames, and
    all get the first one's edit. `Handling` explains `rigid`, `follow` and `contact`.
    """
    if to is None and like is None:
        raise InputError("Say what to change, with `to` or `like`.")
    sweep = isinstance(to, list | tuple)
    targets: Any = to if sweep else [{} if to is None else to]
    job = Translator(model, targets, source, strength, mask)
    if like is not None:
        job.add(expression_of(model, like))
    handling = Handling(rigid, follow, contact)
    several = isinstance(mesh, list | tuple) and len(mesh) > 0 and all(map(_is_mesh, mesh))
    if not (several or _is_mesh(mesh)):
        results = _translate_arrays(job, mesh, units, handling, same_person)
        return results if sweep else results[0]

    first, by_mesh = None, []
    for each in mesh if several else [mesh]:
        each = each if isinstance(each, Mesh) else read_mesh(each)
        placement = place(model, each, units, landmarks, handling, first)
        first = first or (placement if same_person else None)
        (offsets,) = job.offsets([placement])
        _warn([placement.warning, job.idle_note(placement, offsets), *placement.contact_notes()])
        by_mesh.append(
            [each.with_vertices(vertices) for vertices in job.shapes(placement, offsets)]
        )
    results = [list(row) for row in zip(*by_mesh, strict=True)] if several else by_mesh[0]
    return results if sweep else results[0]


def expression_of(model: Contents, face: Any) -> dict[str, dict[str, float]]:
    """The blend of expressions that one face shows, as attributes for `to`."""
    attributes = _expressions(model.schema)
    if not attributes:
        raise InputError(
            "This model has no expressions to copy: no attribute is named expression, or has a "
            f"value named neutral. It has:\n{model.schema.describe()}"
        )
    seen = estimate(model, face)
    if not isinstance(seen, Mapping):
        raise InputError("`like` takes one face, not a batch.")
    blends = {}
    for attribute in attributes:
        blend, rest = dict(seen[attribute.name].amounts), attribute.resting_value
        rest = rest or seen[attribute.name].value
        blend[rest] = blend.get(rest, 0) + 1 - sum(blend.values())
        blends[attribute.name] = blend
    return blends


@one_blas_thread()
def estimate(model: Contents, mesh: Any, *, units: str | None = None, landmarks: Any = None) -> Any:
    """What `mesh` shows, as {attribute: Estimate}. It is placed as by `translate`.

    A (B, V, 3) array or tensor gives a list of B such results.
    """
    if isinstance(mesh, str | os.PathLike):
        mesh = read_mesh(mesh)
    if isinstance(mesh, Mesh):
        return _estimates(model, [place(model, mesh, units, landmarks)])[0]
    values = _checked_array(mesh)
    results = [
        each for some in _placed_chunks(model, values, units) for each in _estimates(model, some)
    ]
    return results if values.ndim == 3 else results[0]


class Translator:
    """One request, checked once, to apply to any number of faces."""

    def __init__(
        self,
        model: Contents,
        targets: Sequence[Attributes],
        source: Attributes | None = None,
        strength: float = 1.0,
        mask: MaskLike | None = None,
    ) -> None:
        self.model, self.targets, self.source = model, list(targets), source or {}
        for attributes in (*self.targets, self.source):
            if not isinstance(attributes, Mapping):
                raise InputError(
                    f"Attributes are given as {{name: value}}, not as {attributes!r}. "
                    f"This model has:\n{model.schema.describe()}"
                )
            model.schema.encode(attributes)
        if not (math.isfinite(strength) and abs(strength) <= MAX_STRENGTH):
            raise InputError(f"The strength must lie between -{MAX_STRENGTH} and {MAX_STRENGTH}.")
        self.strength = strength
        self.mask = Mask(mask)

    def add(self, attributes: Attributes) -> None:
        """Make these part of every target."""
        schema = self.model.schema
        if twice := {schema.attribute(n).name for each in self.targets for n in each} & {
            *attributes
        }:
            raise InputError(f"The other face gives the {min(twice)}, so leave that out of --to.")
        self.targets = [{**each, **attributes} for each in self.targets]

    def sources(self, placements: Sequence[Placement]) -> np.ndarray:
        """(B, L) labels of the faces: as given, else estimated. NaN where the model needs none."""
        schema = self.model.schema
        given = np.tile(schema.encode(self.source), (len(placements), 1))
        if needs_estimate(self.model.editor, self.source, self.targets, np.isnan(given).any()):
            return schema.encode(self.source, estimated_labels(self.model, placements))
        return given

    def estimate_note(self, placement: Placement) -> str:
        """What had to be estimated of the attributes that change, if anything."""
        changed, given = (
            {self.model.schema.attribute(name).name for each in attributes for name in each}
            for attributes in (self.targets, [self.source])
        )
        if changed <= given or not needs_estimate(self.model.editor, {}, self.targets, True):
            return ""
        seen = _estimates(self.model, [placement])[0].items()
        return ", ".join(f"{name}={each}" for name, each in seen if name in changed - given)

    def idle_note(self, placement: Placement, offsets: np.ndarray) -> str:
        """Says so if one face's (K, N, 3) `offsets` all move nothing."""
        if np.abs(self.masked(placement, offsets)).max(initial=0) >= STILL_MM:
            return ""
        if np.abs(offsets).max(initial=0) >= STILL_MM:
            return "the edit moves nothing within the mask."
        if self.strength and (seen := self.estimate_note(placement)):
            return (
                f"the edit moves nothing, as the face is taken to be {seen} already. "
                "If it is not, say what it is with --from, or `source` in Python."
            )
        return "the edit moves nothing."

    @torch.no_grad()
    def offsets(
        self, placements: Sequence[Placement], sources: np.ndarray | None = None
    ) -> np.ndarray:
        """(B, K, N, 3): how each of K targets moves each of B faces, in the face frame."""
        x, device, count = _faces(self.model, placements), self.model.device, len(self.targets)
        sources = self.sources(placements) if sources is None else sources
        targets = np.empty((len(x), count, sources.shape[1]), np.float32)
        for index, attributes in enumerate(self.targets):
            targets[:, index] = self.model.schema.encode(attributes, sources)
        source, target = (
            torch.from_numpy(_as_shown(self.model.schema, rows, placements)).to(device)
            for rows in (sources, targets)
        )

        offsets = torch.empty(len(x) * count, *x.shape[1:])
        for start in range(0, len(offsets), FACES_AT_ONCE):
            pairs = slice(start, min(start + FACES_AT_ONCE, len(offsets)))
            which = torch.arange(pairs.start, pairs.stop, device=device) // count
            edited = edit_mapped(self.model, x[which], target.flatten(0, 1)[pairs], source[which])
            offsets[pairs] = (edited - x[which]) * self.strength
        return offsets.unflatten(0, (len(x), count)).numpy()

    def shapes(
        self, placement: Placement, offsets: np.ndarray, sources: np.ndarray | None = None
    ) -> Iterator[np.ndarray]:
        """The mesh's (V, 3) vertices under each of one face's (K, N, 3) `offsets`."""
        on_mesh = self.mask.on_mesh(placement)
        for start in range(0, len(offsets), SHAPES_AT_ONCE):
            rows = slice(start, start + SHAPES_AT_ONCE)
            masked = self.masked(placement, offsets[rows])
            moves = placement.carry(masked, partial(self._skull, placement, masked, rows, sources))
            if on_mesh is not None:
                moves *= on_mesh[:, None]
            yield from placement.mesh.vertices + moves

    def _skull(
        self, placement: Placement, offsets: np.ndarray, rows: slice, sources: np.ndarray | None
    ) -> np.ndarray:
        """The part of some targets' `offsets` that is not expression, and so moves the skull."""
        schema, targets = self.model.schema, self.targets[rows]
        acting = _expressions(schema)
        others = [
            {n: v for n, v in t.items() if schema.attribute(n) not in acting} for t in targets
        ]
        if list(map(len, others)) == list(map(len, targets)):
            return offsets
        if not any(others):
            return np.zeros_like(offsets)
        job = Translator(self.model, others, self.source, self.strength)
        return self.masked(placement, job.offsets([placement], sources)[0])

    def masked(self, placement: Placement, offsets: np.ndarray) -> np.ndarray:
        """One face's (K, N, 3) `offsets` within the mask's regions."""
        weights = self.mask.on_face(placement)
        return offsets if weights is None else offsets * weights[:, None]


def _faces(model: Contents, placements: Sequence[Placement]) -> torch.Tensor:
    faces = np.stack([placement.face for placement in placements], dtype=np.float32)
    return torch.from_numpy(faces).to(model.device)


@torch.no_grad()
def estimated_labels(model: Contents, placements: Sequence[Placement]) -> np.ndarray:
    labels = model.editor.estimate(_faces(model, placements)).float().cpu().numpy()
    return _as_shown(model.schema, labels, placements)


@torch.no_grad()
def _estimates(model: Contents, placements: Sequence[Placement]) -> list[dict[str, Estimate]]:
    _, amounts, certainty = (
        _as_shown(model.schema, part.float().cpu().numpy(), placements)
        for part in model.editor.believe(_faces(model, placements))
    )
    return [decode_belief(model.schema, *rows) for rows in zip(amounts, certainty, strict=True)]


def _expressions(schema: Schema) -> list[Categorical]:
    return [
        each
        for each in schema.attributes
        if isinstance(each, Categorical)
        and (each.resting_value or name_key(each.name) == "expression")
    ]


def _as_shown(schema: Schema, labels: np.ndarray, placements: Sequence[Placement]) -> np.ndarray:
    """(B, ..., L) labels with left for right, for the meshes that the model sees in a mirror."""
    mirrored = [placement.is_mirrored for placement in placements]
    if not any(mirrored):
        return labels
    partners, other = np.arange(schema.width), {"left": "right", "right": "left"}
    for attribute, entries in schema.places():
        if isinstance(attribute, Categorical):
            keys = [name_key(value) for value in attribute.values]
            for index, key in enumerate(keys):
                if (twin := re.sub("left|right", lambda side: other[side[0]], key)) in keys:
                    partners[entries][index] = entries.start + keys.index(twin)
    labels = labels.copy()
    labels[mirrored] = labels[mirrored][..., partners]
    return labels


def _is_mesh(value: Any) -> bool:
    return isinstance(value, Mesh | str | os.PathLike)


def _translate_arrays(
    job: Translator, array: Any, units: str | None, handling: Handling, same_person: bool
) -> list[Any]:
    values = _checked_array(array)
    dtype = values.dtype if values.dtype.kind == "f" else np.float64
    results = np.empty((len(job.targets), *values.shape), dtype)
    by_face = iter((results if values.ndim == 3 else results[:, None]).swapaxes(0, 1))
    notes, idle = [], []
    for placements in _placed_chunks(job.model, values, units, handling, same_person):
        for placement, offsets in zip(placements, job.offsets(placements), strict=True):
            for result, vertices in zip(next(by_face), job.shapes(placement, offsets), strict=True):
                result[:] = vertices
            notes.append(placement.warning)
            idle.append(job.idle_note(placement, offsets))
    if values.ndim == 3 and any(idle):
        idle = [f"the edit moves nothing on {sum(map(bool, idle)):,} of {len(values):,} faces."]
    _warn(notes + idle, stacklevel=5)
    if not isinstance(array, torch.Tensor):
        return list(results)
    tensor_dtype = array.dtype if array.is_floating_point() else torch.get_default_dtype()
    return list(torch.from_numpy(results).to(array.device, tensor_dtype))


def _checked_array(array: Any) -> np.ndarray:
    is_tensor = isinstance(array, torch.Tensor)
    values = array.detach().to("cpu", torch.float64).numpy() if is_tensor else np.asarray(array)
    if values.dtype.kind not in "fiu" or values.ndim not in (2, 3) or values.shape[-1] != 3:
        raise InputError(
            "Expected a Mesh, a path, or numbers of shape (V, 3) or (B, V, 3), "
            f"not {type(array).__name__} of shape {values.shape}."
        )
    return values


def _placed_chunks(
    model: Contents,
    values: np.ndarray,
    units: str | None,
    handling: Handling = USUAL,
    same_person: bool = False,
) -> Iterator[list[Placement]]:
    batch = values if values.ndim == 3 else values[None]
    first = _place_array(model, batch[0], units, handling) if same_person and len(batch) else None
    for start in range(0, len(batch), FACES_AT_ONCE):
        yield [
            (first and first.later_frame(Mesh(each))) or _place_array(model, each, units, handling)
            for each in batch[start : start + FACES_AT_ONCE]
        ]


def _place_array(
    model: Contents, vertices: np.ndarray, units: str | None, handling: Handling
) -> Placement:
    placement = place_registered(model, Mesh(vertices), units, handling)
    if placement is None:
        counts = sorted({len(model.gmap.vertex_ids), len(model.template.vertices)})
        raise InputError(
            f"These {len(vertices):,} points are not the model's "
            f"{' or '.join(f'{count:,}' for count in counts)} vertices in the model's order. "
            "Pass gmapkit.Mesh(vertices, faces) to have another topology registered."
        )
    return placement


def _warn(notes: Sequence[str], stacklevel: int = 4) -> None:
    for text in dict.fromkeys(filter(None, notes)):
        warnings.warn(f"This mesh: {text}", stacklevel=stacklevel + 1)  # past the thread limit
