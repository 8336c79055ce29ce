"""A mesh: its vertices in the file's order, its triangles, and what else its file held."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from gmapkit.errors import InputError


class Polygons(NamedTuple):
    """Polygons of any size: `sizes` (P,) counts each one's entries in the flat list `corners`."""

    sizes: np.ndarray
    corners: np.ndarray

    def triangulate(self, per_corner: np.ndarray) -> np.ndarray:
        """Arrange one value per corner as (F, 3), cutting each polygon into a fan."""
        if len(self.corners) == 3 * len(self.sizes):
            return per_corner.reshape(-1, 3)
        return per_corner[self._fans()]

    def per_corner(self, per_triangle: np.ndarray) -> np.ndarray:
        """Undo `triangulate`."""
        values = np.empty(len(self.corners), per_triangle.dtype)
        values[self._fans()] = per_triangle
        return values

    def _fans(self) -> np.ndarray:
        polygon = np.repeat(np.arange(len(self.sizes)), self.sizes - 2)
        first = (np.cumsum(self.sizes) - self.sizes)[polygon]
        # Each earlier polygon has two more corners than triangles.
        second = np.arange(len(polygon)) + 2 * polygon + 1
        return np.stack([first, second, second + 1], axis=1)


class Document(NamedTuple):
    """A file as it was read, which can be written again with its vertices moved."""

    suffix: str
    vertices: np.ndarray
    faces: np.ndarray
    rewrite: Callable[["Document", np.ndarray], bytes]
    """From this and new vertices to the file's bytes, changed only in positions and normals."""
    names: Callable[[], dict[str, np.ndarray]] = dict
    """Reads the names of its objects, groups and materials, each with its rows of `faces`."""
    layout: tuple[np.ndarray, np.ndarray] | None = None
    colors: np.ndarray | None = None
    data: bytes = b""
    folder: Path | None = None
    """Where the files that it names are."""

    def has_layout_of(self, mesh: "Mesh") -> bool:
        own, other = (layout or (None, None) for layout in (self.layout, mesh.layout()))
        return all(map(_same, own, other))

    def has_colours_of(self, mesh: "Mesh") -> bool:
        return _same(self.colors, mesh.colors)


@dataclass(eq=False, repr=False)
class Mesh:
    """`vertices` (V, 3) float64 and `faces` (F, 3) int64. A point cloud has no triangles.

    `uv` (T, 2), with v pointing down, is indexed by `uv_faces` (F, 3). `colors` is (V, 3) or
    (V, 4) uint8. `polygons` are as the file had them, before triangulation. `document` is
    the file that the mesh came from. `millimetres_per_unit` is None unless that is known.
    """

    vertices: np.ndarray
    faces: np.ndarray = field(default_factory=lambda: np.empty((0, 3), np.int64))
    uv: np.ndarray | None = None
    uv_faces: np.ndarray | None = None
    colors: np.ndarray | None = None
    polygons: Polygons | None = None
    document: Document | None = None
    millimetres_per_unit: float | None = None

    def __post_init__(self) -> None:
        self.vertices = np.asarray(self.vertices, np.float64)
        if self.vertices.ndim != 2 or self.vertices.shape[1] != 3:
            raise InputError(f"Vertices must have shape (V, 3), not {self.vertices.shape}.")
        self.faces = _triangles(self.faces, len(self.vertices), "vertices")

    @classmethod
    def from_polygons(cls, vertices: np.ndarray, polygons: Polygons) -> "Mesh":
        """A mesh of polygons of any size. Those of fewer than three corners have no triangles."""
        sizes, corners = polygons
        if sizes.min(initial=3) < 3:
            polygons = Polygons(sizes[sizes >= 3], corners[np.repeat(sizes >= 3, sizes)])
        faces = polygons.triangulate(polygons.corners).astype(np.int64)
        return cls(vertices, faces, polygons=polygons)

    def __repr__(self) -> str:
        return f"Mesh({len(self.vertices):,} vertices, {len(self.faces):,} triangles)"

    def with_vertices(self, vertices: ArrayLike) -> "Mesh":
        """The same mesh with its vertices moved."""
        moved = np.asarray(vertices, np.float64)
        if moved.shape != self.vertices.shape:
            raise InputError(f"Expected vertices of shape {self.vertices.shape}: {moved.shape}.")
        return replace(self, vertices=moved)

    def layout(self) -> tuple[np.ndarray, np.ndarray] | None:
        """The texture layout as (uv, uv_faces), v pointing down, if every triangle has one."""
        return None if self.uv is None or self.uv_faces is None else (self.uv, self.uv_faces)

    def current_polygons(self) -> Polygons:
        """`polygons`, or the triangles where there are none or `faces` has been changed since."""
        polygons = self.polygons
        if polygons and np.array_equal(polygons.triangulate(polygons.corners), self.faces):
            return polygons
        return Polygons(np.full(len(self.faces), 3), self.faces.ravel())

    def with_document(
        self,
        suffix: str,
        rewrite: Callable[[Document, np.ndarray], bytes],
        names: Callable[[], dict[str, np.ndarray]] = dict,
    ) -> "Mesh":
        """For readers: remember the file. The arrays are copied, since users may edit them."""
        vertices, faces = self.vertices.copy(), self.faces.astype(np.int32)
        layout = (own := self.layout()) and (own[0].copy(), own[1].astype(np.int32))
        colors = None if self.colors is None else self.colors.copy()
        file = Document(suffix, vertices, faces, rewrite, names, layout, colors)
        return replace(self, document=file)

    def own_document(self) -> Document | None:
        """`document`, unless the triangles or the number of vertices have changed since."""
        file = self.document
        alike = (
            file and file.vertices.shape == self.vertices.shape and _same(file.faces, self.faces)
        )
        return file if alike else None

    def measured(self, millimetres_per_unit: float) -> "Mesh":
        """The same mesh, knowing its unit. What its file says comes first."""
        return replace(self, millimetres_per_unit=self.millimetres_per_unit or millimetres_per_unit)

    def check_paint(self) -> None:
        """Users assign to `colors` and `uv`, so writers check them."""
        if (colors := self.colors) is not None and not (
            isinstance(colors, np.ndarray)
            and colors.shape in [(len(self.vertices), width) for width in (3, 4)]
            and 0 <= colors.min(initial=0) <= colors.max(initial=0) <= 255
            and (colors.dtype.kind in "iu" or not 0 < colors.max(initial=0) <= 1)
        ):
            raise InputError("`colors` must be a (V, 3) or (V, 4) array of integers from 0 to 255.")
        if self.uv is not None and len(self.faces):
            if self.uv_faces is None:
                raise InputError("`uv` has no `uv_faces`. Use `mesh.with_layout(uv)`.")
            if not (self.document and self.document.has_layout_of(self)):
                self.with_layout(self.uv, self.uv_faces)

    def named_parts(self) -> dict[str, np.ndarray]:
        """The file's objects, groups and materials by name, each as indices of `faces`."""
        return file.names() if (file := self.own_document()) else {}

    def set_file_layout(self, uv: np.ndarray, uv_corners: np.ndarray) -> None:
        """For readers: take a layout indexed by polygon corner, unless it holds no numbers."""
        assert self.polygons is not None
        if np.isfinite(uv).all():
            self.uv, self.uv_faces = uv, self.polygons.triangulate(uv_corners).astype(np.int64)

    def with_layout(self, uv: ArrayLike, uv_faces: ArrayLike | None = None) -> "Mesh":
        """The same mesh with another layout (v down): one uv per vertex, or indexed by `uv_faces`.

        It is written as a new file, without the groups and materials of the one it came from.
        """
        points = np.asarray(uv, np.float64)
        indices = _triangles(self.faces if uv_faces is None else uv_faces, len(points), "uvs")
        if points.shape[1:] != (2,) or indices.shape != self.faces.shape:
            raise InputError("A layout needs uv of shape (T, 2), and one row of uv_faces a face.")
        return replace(self, uv=points, uv_faces=indices, document=None)


def _same(a: np.ndarray | None, b: np.ndarray | None) -> bool:
    return a is b if a is None or b is None else np.array_equal(a, b)


def _triangles(indices: ArrayLike, count: int, of: str) -> np.ndarray:
    triangles = np.asarray(indices)
    if triangles.size == 0:
        return np.empty((0, 3), np.int64)
    if triangles.ndim != 2 or triangles.shape[1] != 3 or triangles.dtype.kind not in "iu":
        raise InputError(
            f"Faces must be integers of shape (F, 3), not {triangles.dtype} {triangles.shape}."
        )
    lowest, highest = triangles.min(), triangles.max()
    if lowest < 0 or highest >= count:
        raise InputError(
            f"A face uses index {lowest if lowest < 0 else highest} (counting from 0), "
            f"but there are {count} {of}."
        )
    return triangles.astype(np.int64, copy=False)
