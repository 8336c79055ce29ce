"""`rig`, from a head to its shape keys."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.mesh.face.anatomy import ramp
from gmapkit.mesh.face.bones import Pose
from gmapkit.mesh.face.head import Head
from gmapkit.mesh.face.parts import Kind, PartNames
from gmapkit.mesh.face.prior import scan_prior
from gmapkit.mesh.face.tongue import tongue_out
from gmapkit.mesh.io import read_mesh
from gmapkit.mesh.io.animation import add_animation
from gmapkit.mesh.io.morph_targets import (
    read_morph_targets,
    save_glb,
    target_names,
    with_morph_targets,
)
from gmapkit.mesh.mesh import Mesh
from gmapkit.mesh.registration import Registration, register
from gmapkit.rigging.curves import Curves, read_curves
from gmapkit.rigging.keys import Keys, arkit_keys, donor_keys, shape_key

NEGLIGIBLE_MM = 0.03  # smaller moves are dropped, which is what makes a key sparse
KEYS_AT_ONCE = 8


@dataclass(frozen=True, eq=False)
class Rig:
    """A head, and the (V, 3) offsets of each of its new shape keys, in its own frame and units."""

    mesh: Mesh
    offsets: dict[str, np.ndarray]
    notes: list[str]

    def posed(self, weights: dict[str, float]) -> Mesh:
        """The head with these keys added, such as {"jawOpen": 0.5}."""
        if unknown := weights.keys() - self.offsets.keys():
            raise InputError(f"There is no key {min(unknown)!r}: {', '.join(self.offsets)}.")
        moves = sum(weight * self.offsets[name] for name, weight in weights.items())
        return self.mesh.with_vertices(self.mesh.vertices + moves)

    def save(
        self, path: PathLike, animate: PathLike | Curves | None = None, fps: float | None = None
    ) -> list[str]:
        """Write a GLB file, with an animation of the curves in a CSV file. Returns notes."""
        own = set(target_names(self.mesh))
        new = {name: offsets for name, offsets in self.offsets.items() if name not in own}
        notes: list[str] = []
        gltf = with_morph_targets(self.mesh, new, complete=True, notes=notes)
        if kept := len(self.offsets) - len(new):
            notes.append(f"it has {kept} of these keys already, and keeps its own.")
        if animate is not None:
            curves = animate if isinstance(animate, Curves) else read_curves(animate, fps)
            weights, more = curves.of_keys([*own, *new])
            add_animation(gltf, curves.name, curves.times, weights)
            notes += more
        save_glb(gltf, path)
        return notes


def rig(
    head: Mesh | PathLike,
    like: Mesh | PathLike | None = None,
    *,
    units: str | None = None,
    landmarks: Any = None,
    rigid: Sequence[str] = (),
    follow: Sequence[str] = (),
) -> Rig:
    """Give a head at rest ARKit's 52 shapes, or else the shape keys of the GLB file `like`.

    `landmarks` help to find the face. `rigid` and `follow` name parts or materials that are to
    keep still, or to go with the skin.
    """
    notes: list[str] = []
    if isinstance(head, str | os.PathLike):
        head = read_mesh(head)
    if not len(head.faces):
        raise InputError("It is a point cloud, and a rig needs triangles. Mesh it first.")
    names = PartNames(head.named_parts(), rigid, follow)
    keys = arkit_keys() if like is None else _donated(like, notes)
    fit = _fitted(head, landmarks, units)
    parts = fit.head(names)
    offsets = _carried(keys, fit, parts)
    if idle := [name for name, each in offsets.items() if not each.any()]:
        notes.append(f"it has nothing to move for {', '.join(idle)}.")
    if parts.lips and parts.lips.is_open:
        notes.append("its mouth is open, and the keys are made for a face at rest.")
    return Rig(head.measured(fit.report.millimetres_per_unit), offsets, parts.notes + notes)


def _fitted(mesh: Mesh, landmarks: Any = None, units: str | None = None) -> Registration:
    prior = scan_prior()
    return register(mesh, Mesh(prior.mean, prior.faces), landmarks, units=units)


def _donated(like: Mesh | PathLike, notes: list[str]) -> Keys:
    donor = like if isinstance(like, Mesh) else read_mesh(like)
    try:
        if not (shapes := read_morph_targets(donor)):
            raise InputError("It has no shape keys. Give a GLB file with morph targets.")
        keys = donor_keys(donor, shapes, _fitted(donor))
    except InputError as error:
        raise InputError(f"Cannot use the donor {like}. {error}") from error
    if left := [name for name in shapes if name not in keys.names]:
        notes.append(f"the donor's {', '.join(left)} do not move its face, and are left out.")
    return keys


def _carried(keys: Keys, fit: Registration, head: Head) -> dict[str, np.ndarray]:
    def move(offsets: np.ndarray, rows: Any, shut_lips: bool = False) -> np.ndarray:
        pose = Pose(keys.pose.jaw[rows], keys.pose.gaze[rows])
        return head.move(fit.on_covered(offsets), pose, shut_lips=shut_lips)

    chunks = (slice(k, k + KEYS_AT_ONCE) for k in range(0, len(keys.names), KEYS_AT_ONCE))
    moved = [each for rows in chunks for each in move(keys.offsets[rows], rows)]
    index = {shape_key(name): k for k, name in enumerate(keys.names)}
    if "jawopen" in index and "mouthclose" in index:
        # It means nothing alone: it is what keeps the lips together over an open jaw.
        jaw, close = index["jawopen"], index["mouthclose"]
        both = keys.offsets[[jaw]] + keys.offsets[[close]]
        moved[close] = move(both, [jaw], shut_lips=True)[0] - moved[jaw]
        moved[close][head.extension.kinds[head.extension.place] == Kind.TEETH] = 0
    if "tongueout" in index:
        moved[index["tongueout"]] += tongue_out(head.extension)
    offsets = {}
    for name, each in zip(keys.names, moved, strict=True):
        kept = ramp(np.linalg.norm(each, axis=1, keepdims=True), NEGLIGIBLE_MM, 2 * NEGLIGIBLE_MM)
        offsets[name] = fit.pose.apply_to_vectors(each * kept)
    return offsets
