"""NumPy's .npy: the positions alone, as a (V, 3) array."""

import io
import math
from functools import partial
from tokenize import TokenError

import numpy as np
from numpy.lib import format as npy_format

from gmapkit.errors import InputError
from gmapkit.mesh.io.limits import check_claim
from gmapkit.mesh.mesh import Document, Mesh


def read(data: bytes) -> Mesh:
    return Mesh(as_vertices(load_array(data))).with_document(".npy", partial(rewrite, data))


def rewrite(data: bytes, file: Document, vertices: np.ndarray) -> bytes:
    """The array file `data` with these vertices, in its own shape and floating-point type."""
    stored = load_array(data)
    dtype = stored.dtype if stored.dtype.kind == "f" else np.float64
    return array_bytes(vertices.reshape(stored.shape).astype(dtype))


def encode(mesh: Mesh) -> bytes:
    return array_bytes(mesh.vertices)


def load_array(data: bytes, kinds: str = "fiu") -> np.ndarray:
    """An array of numbers. Nothing is unpickled, or allocated on the header's word alone."""
    file = io.BytesIO(data)
    try:
        version = npy_format.read_magic(file)
        old = version == (1, 0)
        read_header = npy_format.read_array_header_1_0 if old else npy_format.read_array_header_2_0
        shape, fortran, dtype = read_header(file)
    except (ValueError, SyntaxError, TypeError, TokenError) as error:
        raise InputError(f"It is not a NumPy array file ({error}).") from error
    if dtype.kind not in kinds or min(shape, default=0) < 0:
        raise InputError(f"It holds {dtype} values of shape {shape}. Save an array of numbers.")
    count = math.prod(shape)
    check_claim(count, (len(data) - file.tell()) // dtype.itemsize, "numbers")
    values = np.frombuffer(data, dtype, count, file.tell())
    return values.reshape(shape if count else (0, 3), order="F" if fortran else "C")


def as_vertices(stored: np.ndarray) -> np.ndarray:
    if stored.ndim < 2 or stored.shape[-1] != 3 or stored.size != 3 * stored.shape[-2]:
        raise InputError(
            f"Its array has shape {stored.shape}, and a mesh's vertices are (V, 3). "
            "Save one mesh a file, or pass a (B, V, 3) array to `model.translate` in Python."
        )
    with np.errstate(invalid="ignore"):  # signalling NaNs
        return np.array(stored.reshape(-1, 3), np.float64, order="C")


def array_bytes(array: np.ndarray) -> bytes:
    file = io.BytesIO()
    np.save(file, array)
    return file.getvalue()
