"""A glTF scene as one list of points, and what moving those does to each of its parts."""

import re
from functools import cached_property

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh.io.gltf import Gltf
from gmapkit.mesh.io.gltf_scene import scene_parts, transformed
from gmapkit.mesh.normals import normal_users, turned_normals, turned_tangents, unit_vectors

# Extensions that are understood, or that leave the geometry alone.
HARMLESS = re.compile(r"KHR_mesh_quantization|[A-Z]+_(materials|texture|lights|xmp|animation)_\w+")


class Scene:
    @np.errstate(all="ignore")  # what is not finite is refused afterwards
    def __init__(self, data: bytes) -> None:
        self.gltf = Gltf.parse(data)
        for name in self.gltf.json.get("extensionsRequired", ()):
            if not HARMLESS.fullmatch(name):
                raise InputError(f"It needs the extension {name[:60]}. Export it without that.")
        self.parts = scene_parts(self.gltf)
        if not self.parts:
            raise InputError("Its scene has no mesh.")
        self.vertex_ids = np.concatenate([part.vertex_ids for part in self.parts])
        self._ends = np.cumsum([len(part.positions) for part in self.parts])
        self.points = np.concatenate(
            [part.positions @ part.linear.T + part.matrix[:3, 3] for part in self.parts]
        )
        self.triangles = np.concatenate(
            [
                part.triangles(self.gltf) + end - len(part.positions)
                for part, end in zip(self.parts, self._ends, strict=True)
            ]
        )
        self.normals = self.attribute("NORMAL", 3, missing=0)

    @np.errstate(invalid="ignore")
    def attribute(self, name: str, width: int, missing: float) -> np.ndarray | None:
        """An attribute at every point, if any part has it."""
        if not any(name in part.attributes for part in self.parts):
            return None
        values = np.full((len(self.points), width), missing, np.float64)
        for part, rows in zip(self.parts, self.split(values), strict=True):
            if name in part.attributes:
                stored = self.gltf.read(part.attributes[name])[:, :width]
                rows[:, : stored.shape[1]] = stored
                if name == "TEXCOORD_0":
                    rows[:] = transformed(rows, part.texture)
        return values

    @np.errstate(invalid="ignore")
    def changes(self, points: np.ndarray) -> list[dict[str, np.ndarray]]:
        """What to add to each part's POSITION, NORMAL and TANGENT to take the scene to `points`."""
        changes = [
            {"POSITION": moved @ np.linalg.pinv(part.linear).T}
            for part, moved in zip(self.parts, self.split(points - self.points), strict=True)
        ]
        if self.normals is None:
            return changes
        local, (world, users) = self.split(self.normals), self._shading
        turned = turned_normals(world, *users, self.triangles, self.points, points)
        for part, change, old, new, differs in zip(
            self.parts,
            changes,
            local,
            self.split(turned),
            self.split(turned != world),
            strict=True,
        ):
            if "NORMAL" in part.attributes:
                difference = unit_vectors(new @ part.linear) - old
                change["NORMAL"] = np.where(differs.any(axis=1, keepdims=True), difference, 0)
        if self._tangents is None:
            return changes
        # Parts are turned one by one: tangents differ across a seam.
        tangents = self.split(self._tangents)
        for part, change, old, normals in zip(self.parts, changes, tangents, local, strict=True):
            if {"TANGENT", "NORMAL"} <= part.attributes.keys() and change["POSITION"].any():
                before, triangles = part.positions, part.triangles(self.gltf)
                after, normals = before + change["POSITION"], normals + change["NORMAL"]
                change["TANGENT"] = turned_tangents(old, normals, triangles, before, after) - old
        return changes

    @cached_property
    def _tangents(self) -> np.ndarray | None:
        return self.attribute("TANGENT", 3, missing=0)

    @cached_property
    def own_points(self) -> np.ndarray:
        """The point that stands for each vertex: its first in a triangle, or else its first."""
        if self.vertex_ids[-1:] == len(self.points) - 1:
            return np.arange(len(self.points))
        unused = np.bincount(self.triangles.ravel(), minlength=len(self.points)) == 0
        order = np.argsort(unused, kind="stable")
        return order[np.unique(self.vertex_ids[order], return_index=True)[1]]

    @cached_property
    def _shading(self) -> tuple[np.ndarray, tuple[np.ndarray, np.ndarray]]:
        """The normals in the world, and which of them turn as one."""
        assert self.normals is not None
        local = zip(self.parts, self.split(self.normals), strict=True)
        world = np.concatenate([n @ np.linalg.pinv(part.linear) for part, n in local])
        return world, normal_users(world, self.points, self.triangles)

    def split(self, rows: np.ndarray) -> list[np.ndarray]:
        return np.split(rows, self._ends[:-1])
