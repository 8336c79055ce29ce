"""A fixed correspondence between a mesh's vertices and an image's pixels."""

from collections.abc import Callable, Mapping
from typing import Any, Literal, Self

import numpy as np
import torch
from torch import Tensor

from gmapkit.atomic import PathLike
from gmapkit.errors import InputError
from gmapkit.maps.filtering import filtered, vertex_levels
from gmapkit.maps.matrices import rasterizing_matrices, sampling_matrices
from gmapkit.maps.tables import Array, Sampling, Tables, check_real, layout_tables, own_tensor
from gmapkit.ops import fixed
from gmapkit.ops.checks import REAL_DTYPES, Size, check_tensor, image_size
from gmapkit.ops.padding import check_padding, pad_charts
from gmapkit.ops.torch_private import is_plain_cpu

FORMAT_VERSION = 1
ByDtype = dict[torch.dtype, fixed.Matrices]


class GeometricMap(torch.nn.Module):
    """Moves values between N vertices and an H × W image, differentiably and repeatably.

    Make one with `gmapkit.build_map`, `from_uv` or `load`. Like any module it moves in place with
    `.to(device)`, also as part of another. Its tables ignore changes of dtype, and are not in
    `state_dict()`.

    Attributes:
        uv: (N, 2) in 0..1. A vertex on a seam has its first copy's.
        faces: (F, 3) into those N vertices.
        vertex_ids: (N,) which vertices of the user's mesh the map covers.
        mirror: (N,) each vertex's partner, -1 where it has none.
        mask: (H, W) bool, the covered pixels.
        size: (H, W).
        mirror_axis: The image axis, -1 or -2, whose flip mirrors the face.
        tables: All that the map's file stores, on the CPU.
    """

    uv: Tensor
    faces: Tensor
    vertex_ids: Tensor
    mirror: Tensor
    mask: Tensor
    _padded: dict[int, ByDtype]

    def __init__(
        self,
        *,
        uv: Array,
        faces: Array,
        sampling: Sampling = "covered",
        mirror_axis: int = -1,
        align_corners: bool = True,
        **tables: Array | None,
    ) -> None:
        """A map with exactly these `tables`, which `Tables` names.

        Left out, they describe a layout with no seams and no mirror pairs, of a whole mesh.
        `sampling="covered"` spreads the bilinear weights over covered pixels alone, and `"all"`
        reads whatever lies around a position.
        """
        super().__init__()
        count = len(check_real("uv", own_tensor("uv", uv), ("N", 2)))
        arrays: dict[str, Array] = {"uv": uv, "layout_uv": uv, "faces": faces, "uv_faces": faces}
        arrays |= dict.fromkeys(("sample_vertices", "vertex_ids"), np.arange(count))
        arrays["mirror"] = np.full(count, -1)
        arrays |= {name: table for name, table in tables.items() if table is not None}
        with torch.device("cpu"):
            self.tables = Tables(
                **{name: own_tensor(name, array) for name, array in arrays.items()},
                sampling=sampling,
                mirror_axis=mirror_axis,
                align_corners=align_corners,
            )
            self._matrices = (rasterizing_matrices(self.tables), sampling_matrices(self.tables))
        self.size = (self.tables.mask.shape[0], self.tables.mask.shape[1])
        self.mirror_axis = mirror_axis
        self._place(uv.device if isinstance(uv, Tensor) else torch.device("cpu"))

    @classmethod
    def from_uv(
        cls,
        uv: Array,
        faces: Array,
        size: Size = 128,
        uv_faces: Array | None = None,
        *,
        align_corners: bool = True,
        vertex_count: int | None = None,
        vertex_ids: Array | None = None,
        mirror: Array | None = None,
        mirror_axis: int = -1,
    ) -> Self:
        """The map of any layout, on the device of `uv`.

        Args:
            uv: (N, 2), or (T, 2) with `uv_faces`. u runs along columns, v down rows.
            faces: (F, 3) vertex indices. Where triangles overlap, the lowest triangle index wins.
            size: The image's side, or (H, W).
            uv_faces: (F, 3) into `uv`, for a layout with seams. A vertex's copies share its
                value, and sampling averages them.
            align_corners: Whether 0 and 1 are the border pixels' centres, or their outer edges.
            vertex_count: N, if `uv_faces` is given and the last vertices are in no triangle. Such a
                vertex has no position, and samples zero.
        """
        if vertex_count is None and vertex_ids is not None:
            vertex_count = own_tensor("vertex_ids", vertex_ids).numel()
        with torch.device("cpu"):
            tables: dict[str, Any] = layout_tables(
                own_tensor("uv", uv),
                own_tensor("faces", faces),
                size,
                None if uv_faces is None else own_tensor("uv_faces", uv_faces),
                vertex_count,
                align_corners,
            )
        gmap = cls(
            **tables,
            vertex_ids=vertex_ids,
            mirror=mirror,
            mirror_axis=mirror_axis,
            align_corners=align_corners,
        )
        return gmap.to(uv.device) if isinstance(uv, Tensor) else gmap

    def resized(self, size: Size) -> Self:
        """The same layout rasterized afresh at another size."""
        tables = self.tables
        return self.from_uv(
            tables.layout_uv,
            tables.faces,
            size,
            None if tables.layout_uv.equal(tables.uv) else tables.uv_faces,
            align_corners=tables.align_corners,
            vertex_ids=tables.vertex_ids,
            mirror=tables.mirror,
            mirror_axis=tables.mirror_axis,
        ).to(self.device)

    def rasterize(self, values: Tensor, *, channels_last: bool = True, padding: int = 0) -> Tensor:
        """(B, N, C) to (B, C, H, W), or (N, C) to (C, H, W), zero outside the mask.

        The result has the dtype of `values`, and is dense in the chosen memory format. With
        `padding`, a pixel up to that far outside the mask has the nearest covered one's value.
        """
        if not self._takes(values, 3) or values.shape[1] != self._count:
            check_tensor("values", values, (self._count, "C"), device=self.device, batch=True)
            return self.rasterize(
                values[None], channels_last=channels_last, padding=padding
            ).squeeze(0)
        matrices = self._rasterizing
        if padding != 0:
            check_padding(padding)
            tables = self.tables
            if padding not in self._padded:
                # Tables that were made under a transform could not be kept.
                if torch.compiler.is_compiling() or not is_plain_cpu(tables.mask, tables.uv):
                    image = self.rasterize(values)
                    return pad_charts(image, self.mask[None], padding, channels_last)
                with torch.device("cpu"):
                    padded = rasterizing_matrices(tables, padding)
                self._padded = {padding: _by_dtype(padded, self.device)}
            matrices = self._padded[padding]
        return fixed.rasterize(values, *matrices[values.dtype], *self.size, channels_last)

    def sample(
        self, image: Tensor, *, level: Tensor | float | Literal["auto"] | None = None
    ) -> Tensor:
        """(B, C, H, W) to (B, N, C), or (C, H, W) to (N, C), never blending uncovered pixels in.

        The image may have any memory format. The result has its dtype, and is contiguous.
        `level` is a mip level, as for `gmapkit.sample`; "auto" is `self.levels()`.
        """
        if not self._takes(image, 4) or image.shape[2:] != self.size:
            check_tensor("image", image, ("C", *self.size), device=self.device, batch=True)
            return self.sample(image[None], level=level).squeeze(0)
        sharp = fixed.sample(image, *self._sampling[image.dtype])
        if level is None:
            return sharp
        level = self.levels() if isinstance(level, str) and level == "auto" else level
        return filtered(self.tables, image, self.mask, level, sharp)

    def levels(self, size: Size | None = None) -> Tensor:
        """(N,) the mip level at which a pixel is as large as each vertex's share of the layout.

        `size` is that of the image to be sampled, if it is not the map's own.
        """
        return vertex_levels(self.tables, image_size(self.size if size is None else size)).to(
            self.device
        )

    def save(self, path: PathLike) -> None:
        from gmapkit.archive import save_archive

        save_archive(path, "map", FORMAT_VERSION, *self.to_arrays())

    @classmethod
    def load(cls, path: PathLike) -> Self:
        from gmapkit.archive import load_archive

        archive = load_archive(path, "map", FORMAT_VERSION)
        try:
            return cls.from_arrays(archive.tensors, archive.settings)
        except InputError as error:
            raise InputError(f"{path} is damaged: {error}") from error

    def to_arrays(self) -> tuple[dict[str, Tensor], dict[str, Any]]:
        """The tensors and JSON settings from which `from_arrays` makes this map again."""
        tensors, settings = {}, {}
        for name, value in vars(self.tables).items():
            if isinstance(value, Tensor):
                tensors[name] = value.int() if value.dtype == torch.int64 else value
            else:
                settings[name] = value
        return tensors, settings

    @classmethod
    def from_arrays(cls, tensors: Mapping[str, Tensor], settings: Mapping[str, Any]) -> Self:
        contents = {**tensors, **settings}
        if wrong := sorted(contents.keys() ^ Tables.__dataclass_fields__.keys()):
            raise InputError(f"the map has missing or unknown entries: {', '.join(wrong)}.")
        return cls(**contents)

    def describe(self) -> str:
        covered, paired = (m.float().mean() for m in (self.tables.mask, self.tables.mirror >= 0))
        return (
            f"map: {self.size[0]} × {self.size[1]} pixels ({covered:.1%} covered), "
            f"{self._count} vertices ({paired:.1%} with a mirror partner), "
            f"{len(self.faces)} triangles"
        )

    def extra_repr(self) -> str:
        return f"vertices={self._count}, size={self.size}"

    def _takes(self, tensor: Any, ndim: int) -> bool:
        """The quick test for the usual call; `check_tensor` explains what fails it."""
        return (
            isinstance(tensor, Tensor)
            and tensor.ndim == ndim
            and tensor.dtype in REAL_DTYPES
            and tensor.device == self.device
        )

    def _apply(self, fn: Callable[[Tensor], Tensor], recurse: bool = True) -> Self:
        device = fn(self.mask).device
        if device != self.device:
            self._place(device)
        return self

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_rasterizing": {}, "_sampling": {}, "_padded": {}}

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        self._place(self.mask.device)

    def _place(self, device: torch.device) -> None:
        for name in ("uv", "faces", "vertex_ids", "mirror", "mask"):
            setattr(self, name, _moved(getattr(self.tables, name), device))
        self.device, self._count = self.mask.device, len(self.uv)
        self._rasterizing, self._sampling = (_by_dtype(each, device) for each in self._matrices)
        self._padded = {}


def _moved(tensor: Tensor, device: torch.device, double: bool = True) -> Tensor:
    narrow = tensor.dtype == torch.float64 and (not double or device.type == "mps")
    return (tensor.float() if narrow else tensor).to(device)


def _by_dtype(matrices: fixed.Matrices, device: torch.device) -> ByDtype:
    precise = fixed.Matrices(*(_moved(each, device) for each in matrices))
    single = fixed.Matrices(*(_moved(each, device, double=False) for each in precise))
    fixed.allow_plans(single)
    return {dtype: precise if dtype == torch.float64 else single for dtype in REAL_DTYPES}
