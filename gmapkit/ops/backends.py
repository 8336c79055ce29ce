"""Chooses between the native kernels and their pure-PyTorch twins."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from types import ModuleType

import torch

from gmapkit import _native
from gmapkit.ops import torch_private, twins

_twins_only = False


@contextmanager
def pure_torch() -> Iterator[None]:
    """Run every operator through its pure-PyTorch twin, in all threads, inside this block."""
    global _twins_only
    before, _twins_only = _twins_only, True
    try:
        yield
    finally:
        _twins_only = before


def kernels_for(tensor: torch.Tensor) -> ModuleType:
    """`_native` or `twins`, which have the same functions."""
    if _twins_only:
        return twins
    if tensor.is_cpu or (tensor.is_cuda and not _cuda_problem(tensor.get_device())):
        return _native
    return twins


@cache
def _cuda_problem(device: int) -> str:
    if torch.version.hip:
        return "gmapkit has no kernels for ROCm"
    return _native.cuda_problem(device)


def describe_backends() -> str:
    """One line for each device: which kernels it runs, and why."""
    threads = f"{torch.get_num_threads()} threads" if _native.threaded else "built without OpenMP"
    lines = [f"cpu: native C++ ({_native.instruction_set}, {threads})"]
    for index in range(torch.cuda.device_count()):
        problem = _cuda_problem(index)
        kernels = f"pure-PyTorch twin, because {problem}" if problem else "native CUDA"
        lines.append(f"cuda:{index} ({torch.cuda.get_device_name(index)}): {kernels}")
    if not torch.cuda.device_count():
        lines.append("cuda: torch sees no device")
    lines.append(f"CUDA code in this build: {_native.cuda_architectures or 'none'}")
    other = torch.accelerator.current_accelerator(check_available=True)
    if other is not None and other.type != "cuda":
        lines.append(f"{other.type}: pure-PyTorch twin, because gmapkit has no kernels for it")
    if not torch_private.HAS_AUTOGRAD_NAMES:
        lines.append("torch.func and forward mode: not with this torch. Upgrade gmapkit.")
    return "\n".join(lines)
