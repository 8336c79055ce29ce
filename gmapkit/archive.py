"""The container of maps, models and checkpoints: safetensors with a kind, version and checksum."""

import json
import zlib
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from textwrap import shorten
from typing import Any, NamedTuple

import numpy as np
import torch
from safetensors import SafetensorError, safe_open
from safetensors.torch import load_file, save

from gmapkit.atomic import PathLike, atomic_path
from gmapkit.errors import InputError

_HEADER_KEY = "gmapkit"
UPGRADE = "Upgrade gmapkit."


class Archive(NamedTuple):
    tensors: dict[str, torch.Tensor]
    settings: dict[str, Any]
    version: int


def save_archive(
    path: PathLike,
    kind: str,
    version: int,
    tensors: Mapping[str, torch.Tensor],
    settings: Mapping[str, Any],
) -> None:
    """Write tensors and JSON-able settings atomically. Equal contents give equal bytes."""
    stored = {
        name: tensor.detach().to("cpu", copy=True, memory_format=torch.contiguous_format)
        for name, tensor in tensors.items()
    }
    header = {"kind": kind, "version": version, "settings": json.loads(json.dumps(dict(settings)))}
    header["crc32"] = _checksum(stored, header["settings"])
    with atomic_path(path, durable=True) as partial:
        partial.write_bytes(save(stored, {_HEADER_KEY: json.dumps(header)}))


def load_archive(path: PathLike, kind: str, newest_version: int) -> Archive:
    """Read an archive, refusing another kind, a later format version and damaged contents."""
    header = _header(path)
    if header["kind"] != kind:
        raise InputError(f"{path} is a gmapkit {header['kind']}, but a {kind} is needed here.")
    if header["version"] > newest_version:
        raise InputError(
            f"{path} has {kind} format {header['version']}, and this gmapkit reads up to "
            f"{newest_version}. {UPGRADE}"
        )
    with _reading(path):
        # Copied, so that overwriting the file later cannot change the tensors.
        tensors = {name: tensor.clone() for name, tensor in load_file(path).items()}
    if _checksum(tensors, header["settings"]) != header["crc32"]:
        raise InputError(f"{path} is damaged: its checksum is wrong. Copy or make it again.")
    for name, tensor in tensors.items():
        if tensor.is_floating_point() and not np.isfinite(tensor.float().numpy()).all():
            raise InputError(f"{path} is damaged: {name} is not finite. Make it again.")
    return Archive(tensors, header["settings"], header["version"])


@contextmanager
def parts_must_fit(path: PathLike) -> Iterator[None]:
    """Blame the archive for an entry that is missing, or of the wrong type or value.

    A file from a later gmapkit is sound, so that advice stays. Any other error is a bug.
    """
    try:
        yield
    except (LookupError, TypeError, ValueError) as error:
        if str(error).endswith(UPGRADE):
            raise InputError(f"Cannot use {path}. {error}") from error
        cause = shorten(str(error), 200).rstrip(".")
        raise InputError(
            f"The parts of {path} do not fit together ({cause}). Make it again."
        ) from error


def check_alike(tensors: Mapping[str, torch.Tensor], expected: Mapping[str, torch.Tensor]) -> None:
    """Require the same names, shapes and dtypes."""
    found, wanted = (
        {(name, tensor.shape, tensor.dtype) for name, tensor in each.items()}
        for each in (tensors, expected)
    )
    if found != wanted:
        name = min(name for name, *_ in found ^ wanted)
        raise ValueError(f"{name} is missing, unknown, or of the wrong shape or type")


def archive_kind(path: PathLike) -> str:
    """What the file holds: "map", "model" or "checkpoint"."""
    return _header(path)["kind"]


def _header(path: PathLike) -> dict[str, Any]:
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file.")
    with _reading(path), safe_open(path, "pt") as file:
        header = json.loads((file.metadata() or {}).get(_HEADER_KEY, "null"))
    match header:
        case {"kind": str(), "version": int(), "crc32": int(), "settings": dict()}:
            return header
    raise InputError(f"{path} is damaged, or was not written by gmapkit (it has no header).")


@contextmanager
def _reading(path: PathLike) -> Iterator[None]:
    try:
        yield
    except (SafetensorError, json.JSONDecodeError) as error:
        raise InputError(f"{path} is damaged, or was not written by gmapkit ({error}).") from error
    except MemoryError as error:
        raise InputError(f"{path} is too large for the memory that is free.") from error


def _checksum(tensors: Mapping[str, torch.Tensor], settings: Any) -> int:
    crc = zlib.crc32(json.dumps(settings).encode())
    for name, tensor in sorted(tensors.items()):
        crc = zlib.crc32(f"{name} {tensor.dtype} {list(tensor.shape)}".encode(), crc)
        if tensor.numel():
            crc = zlib.crc32(tensor.reshape(-1).view(torch.uint8).numpy().data, crc)
    return crc
