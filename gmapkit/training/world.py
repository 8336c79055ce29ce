"""The processes that train together: one, or those that `torchrun` started."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import timedelta
from inspect import signature
from typing import Any, TypeVar

import numpy as np
import torch
import torch.distributed as dist
from torch import nn

from gmapkit.errors import InputError

T = TypeVar("T")

# The others wait this long while the leader reads the data or fits a closed-form model.
PATIENCE = timedelta(hours=2)


@dataclass(frozen=True)
class World:
    device: torch.device
    rank: int = 0
    size: int = 1

    @property
    def leads(self) -> bool:
        """Whether this is the one process that validates, reports and writes files."""
        return self.rank == 0

    def check_batch(self, batch_size: int) -> int:
        """`batch_size`, if the processes can share it equally."""
        if batch_size % self.size:
            raise InputError(
                f"{self.size} processes cannot share a batch of {batch_size} equally. "
                "Choose another --batch-size."
            )
        return batch_size

    def share(self, rows: np.ndarray) -> np.ndarray:
        """This process's part of a batch that every process drew alike."""
        return rows[self.rank :: self.size]

    def parallel(self, module: nn.Module) -> nn.Module:
        """`module`, with its gradients averaged over the processes.

        Call the result once per backward pass, and use every parameter that needs a gradient.
        For several passes or a gradient penalty, wrap a module whose `forward` does them all.
        """
        if self.size == 1:
            return module
        wrap = nn.parallel.DistributedDataParallel
        # Buffers are constants. Torch 2.13 renamed the option that says so.
        renamed = "forward_sync_buffers" in signature(wrap).parameters
        options: dict[str, Any] = {
            "forward_sync_buffers" if renamed else "broadcast_buffers": False
        }
        return wrap(module, gradient_as_bucket_view=True, **options)

    def maximum(self, *values: float) -> list[float]:
        """The largest of each value over the processes. It does not wait for a GPU."""
        if self.size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        dist.all_reduce(tensor, dist.ReduceOp.MAX)
        return tensor.tolist()

    def from_leader(self, value: T) -> T:
        """The leader's `value`, in every process."""
        box = [value]
        if self.size > 1:
            dist.broadcast_object_list(box, src=0, device=torch.device("cpu"))
        return box[0]

    @contextmanager
    def leader_first(self) -> Iterator[None]:
        """The other processes enter the block once the leader has left it."""
        if not self.leads:
            self.from_leader(None)
        yield
        if self.leads:
            self.from_leader(None)


@contextmanager
def join_world(device: str | torch.device | None = None) -> Iterator[World]:
    """Choose the device (a GPU where there is one) and, under `torchrun`, meet the others."""
    chosen = choose_device(device)
    if chosen.type == "cuda":
        torch.cuda.set_device(chosen)
    if not _is_one_of_several():
        yield World(chosen)
        return
    ours = not dist.is_initialized()
    if ours:
        backend = "cpu:gloo,cuda:nccl" if chosen.type == "cuda" else "gloo"
        dist.init_process_group(backend, timeout=PATIENCE)
    try:
        yield World(chosen, dist.get_rank(), dist.get_world_size())
    finally:
        if ours:
            dist.destroy_process_group()


def choose_device(name: str | torch.device | None) -> torch.device:
    if name is None:
        name = "cuda" if torch.cuda.is_available() else "cpu"
    kind, _, number = str(name).lower().partition(":")
    if kind == "cpu":
        return torch.device("cpu")
    if kind != "cuda" or (number and not number.isdecimal()):
        raise InputError(f"Unknown device {str(name)!r}. Use cpu, cuda or cuda:N.")
    index = int(number or os.environ.get("LOCAL_RANK", "0"))
    if index >= torch.cuda.device_count():
        raise InputError(
            f"There is no cuda:{index}: PyTorch sees {torch.cuda.device_count()} GPUs here. "
            "Use --device cpu, or fewer processes."
        )
    return torch.device("cuda", index)


def is_leading_process() -> bool:
    return not _is_one_of_several() or int(os.environ.get("RANK", 0)) == 0


def _is_one_of_several() -> bool:
    """Cluster jobs often set WORLD_SIZE for all their commands; a launcher also gives a RANK."""
    launched = "RANK" in os.environ or (dist.is_available() and dist.is_initialized())
    return int(os.environ.get("WORLD_SIZE") or 1) > 1 and launched
