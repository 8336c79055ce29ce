"""The GLB container of glTF 2.0: its JSON, its binary buffer, and the accessors into it."""

import json
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from gmapkit.errors import InputError
from gmapkit.mesh.io.limits import MAX_ELEMENTS, check_claim

Json = dict[str, Any]

COMPONENTS = {5120: "i1", 5121: "u1", 5122: "<i2", 5123: "<u2", 5125: "<u4", 5126: "<f4"}
WIDTHS = {"SCALAR": 1, "VEC2": 2, "VEC3": 3, "VEC4": 4, "MAT4": 16}
VERTEX_BUFFER, INDEX_BUFFER = 34962, 34963
# What JSON of the wrong shape raises as it is walked, and the decoders for damaged data.
MALFORMED = (
    ArithmeticError,
    AttributeError,
    LookupError,
    RuntimeError,
    TypeError,
    ValueError,
    struct.error,
)


@contextmanager
def valid_gltf(what: str = "It is") -> Iterator[None]:
    try:
        yield
    except InputError:
        raise
    except MALFORMED as error:
        raise InputError(f"{what} not valid glTF ({error!r:.200}). Export it again.") from error


@dataclass
class Gltf:
    json: Json
    buffer: bytearray = field(default_factory=bytearray)
    other_chunks: bytes = b""

    @classmethod
    def parse(cls, data: bytes) -> "Gltf":
        if len(data) < 20 or data[:8] != b"glTF\2\0\0\0" or data[16:20] != b"JSON":
            raise InputError("It is not a glTF 2.0 file. Export it again.")
        length, text_length = struct.unpack_from("<2I", data, 8)
        check_claim(length, len(data), "bytes")
        check_claim(text_length, length - 20, "bytes of JSON")
        gltf, rest = cls(json.loads(data[20 : 20 + text_length])), 20 + text_length
        if data[rest + 4 : rest + 8] == b"BIN\0":
            (size,) = struct.unpack_from("<I", data, rest)
            check_claim(size, length - rest - 8, "bytes of geometry")
            gltf.buffer = bytearray(data[rest + 8 : rest + 8 + size])
            rest += 8 + size
        gltf.other_chunks = data[rest:length]
        return gltf

    def to_bytes(self) -> bytes:
        text = json.dumps(self.json, separators=(",", ":")).encode()
        text += b" " * (-len(text) % 4)
        padding = bytes(-len(self.buffer) % 4)
        chunks = [struct.pack("<I4s", len(text), b"JSON"), text]
        chunks += [struct.pack("<I4s", len(self.buffer) + len(padding), b"BIN\0")]
        body = b"".join([*chunks, self.buffer, padding, self.other_chunks])
        return struct.pack("<4sII", b"glTF", 2, 12 + len(body)) + body

    def read(self, index: int) -> np.ndarray:
        """An accessor's values as (count, width); normalized integers become fractions."""
        accessor = self.json["accessors"][index]
        count, width = accessor["count"], WIDTHS[accessor["type"]]
        check_claim(count, MAX_ELEMENTS * (3 if width == 1 else 1), "values")
        if "bufferView" in accessor:
            values = self._view(accessor, accessor["componentType"], count, width).copy()
        else:
            values = np.zeros((count, width), COMPONENTS[accessor["componentType"]])
        if sparse := accessor.get("sparse"):
            rows = self._view(
                sparse["indices"], sparse["indices"]["componentType"], sparse["count"], 1
            )
            values[rows[:, 0]] = self._view(
                sparse["values"], accessor["componentType"], sparse["count"], width
            )
        if accessor.get("normalized"):
            return np.maximum(values / np.iinfo(values.dtype).max, -1)
        return values

    def add(self, values: np.ndarray, target: int | None = VERTEX_BUFFER, **details: Any) -> int:
        """Append (count, width) values, as float32 unless they are integers, as a new accessor."""
        values = values.astype("<f4") if values.dtype.kind == "f" else values
        return self._accessor(values, bufferView=self.add_view(values.tobytes(), target), **details)

    def add_sparse(self, values: np.ndarray) -> int:
        """Like `add`, for floats. Where it saves space, rows of zeros are left out."""
        values = values.astype("<f4")
        rows = np.flatnonzero(values.any(axis=1)).astype("<u4")
        if len(rows) > 0.7 * len(values):
            return self.add(values)
        rows = rows if len(rows) else np.zeros(1, "<u4")  # some readers need one
        sparse = {
            "count": len(rows),
            "indices": {"bufferView": self.add_view(rows.tobytes()), "componentType": 5125},
            "values": {"bufferView": self.add_view(values[rows].tobytes())},
        }
        return self._accessor(values, sparse=sparse)

    def add_view(self, data: bytes, target: int | None = None) -> int:
        self.buffer += bytes(-len(self.buffer) % 4)
        view = {"buffer": 0, "byteOffset": len(self.buffer), "byteLength": len(data)}
        self.buffer += data
        self.json.setdefault("buffers", [{}])[0]["byteLength"] = len(self.buffer)
        views = self.json.setdefault("bufferViews", [])
        views.append(view if target is None else view | {"target": target})
        return len(views) - 1

    def _accessor(self, values: np.ndarray, **details: Any) -> int:
        accessor = {
            "componentType": next(k for k, name in COMPONENTS.items() if values.dtype == name),
            "type": next(name for name, width in WIDTHS.items() if width == values.shape[1]),
            "count": len(values),
        }
        self.json.setdefault("accessors", []).append(accessor | _bounds(values) | details)
        return len(self.json["accessors"]) - 1

    def replace(self, index: int, values: np.ndarray, shared: bool) -> int:
        """Store new float values for an accessor, in its place if they fit; returns its index."""
        accessor = self.json["accessors"][index]
        plain = "bufferView" in accessor and "sparse" not in accessor
        if shared or not plain or COMPONENTS[accessor["componentType"]] != "<f4":
            return self.add(values)
        stored = self._view(accessor, accessor["componentType"], *values.shape)
        stored[:] = values
        if "min" in accessor or "max" in accessor:
            accessor.update(_bounds(stored))
        return index

    def view_bytes(self, index: int) -> bytes:
        view = self.json["bufferViews"][index]
        start = view.get("byteOffset", 0)
        return bytes(self.buffer[start : start + view["byteLength"]])

    def storage(self, index: int) -> tuple[int, int]:
        """Where an accessor starts. Accessors that agree on this share their values."""
        accessor = self.json["accessors"][index]
        return accessor.get("bufferView", -1 - index), accessor.get("byteOffset", 0)

    def _view(self, reference: Json, component: int, count: int, width: int) -> np.ndarray:
        view, dtype = (
            self.json["bufferViews"][reference["bufferView"]],
            np.dtype(COMPONENTS[component]),
        )
        if view["buffer"] != 0 or self.json["buffers"][0].get("uri"):
            raise ValueError("a view has no buffer")
        size, offset = dtype.itemsize * width, reference.get("byteOffset", 0)
        stride = max(view.get("byteStride", size), size)
        check_claim(count, (view["byteLength"] - offset - size) // stride + 1, "values")
        start = view.get("byteOffset", 0) + offset
        return np.ndarray((count, width), dtype, self.buffer, start, (stride, dtype.itemsize))


def _bounds(values: np.ndarray) -> Json:
    columns = np.ascontiguousarray(values.T)
    return {"min": columns.min(axis=1).tolist(), "max": columns.max(axis=1).tolist()}
