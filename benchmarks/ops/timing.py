"""Times rivals side by side."""

import time
from collections.abc import Callable, Mapping, Sequence
from statistics import median

import torch
from torch import Tensor

Job = Callable[[], object]
ROUNDS, ROUNDS_OF_SLOW_JOBS = 15, 5
SECONDS_PER_ROUND = 0.01
CALLS_PER_GRAPH = 4


def race(jobs: Mapping[str, Job], device: torch.device, graphs: bool = False) -> dict[str, float]:
    """Median seconds per call, taking turns. `graphs` replays CUDA graphs, leaving Python out."""

    def seconds(job: Job, calls: int) -> float:
        if device.type == "cuda":
            torch.cuda.synchronize()
        started = time.perf_counter()
        for _ in range(calls):
            job()
        if device.type == "cuda":
            torch.cuda.synchronize()
        return (time.perf_counter() - started) / calls

    if graphs:
        jobs = {name: _captured(job) for name, job in jobs.items()}
    first = {name: min(seconds(job, 1), seconds(job, 1)) for name, job in jobs.items()}
    # A rival this far behind the leaders cannot be the baseline, so it is not run again.
    hopeless = 4 * sorted(first.values())[:4][-1]
    times: dict[str, list[float]] = {name: [] for name in jobs if first[name] <= hopeless}
    slow = max(first[name] for name in times) > 2 * SECONDS_PER_ROUND
    for _ in range(ROUNDS_OF_SLOW_JOBS if slow else ROUNDS):
        for name, found in times.items():
            calls = 1 + int(SECONDS_PER_ROUND / first[name])
            # Untimed, so that no rival pays for the caches and heap that another left behind.
            for _ in range(1 + calls // 2):
                jobs[name]()
            found.append(seconds(jobs[name], calls))
    per_call = CALLS_PER_GRAPH if graphs else 1
    return {name: median(times.get(name, [first[name]])) / per_call for name in jobs}


def passes(
    operator: Callable[..., Tensor], inputs: Sequence[Tensor], gradient: Tensor | None
) -> Job:
    """The forward pass alone, or with a gradient the backward pass into `.grad` too."""
    if gradient is None:
        return lambda: operator(*inputs)
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]

    def job() -> None:
        for leaf in leaves:
            leaf.grad = None
        operator(*leaves).backward(gradient)

    return job


def copy_job(moved_bytes: int, times: int, device: torch.device) -> Job:
    """Reads half of `moved_bytes` and, like an operator, writes the other half to a new tensor."""
    source = torch.rand(moved_bytes // 8, device=device)
    return lambda: [source.clone() for _ in range(times)]


def _captured(job: Job) -> Job:
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        job()
        job()
        graph.capture_begin()
        for _ in range(CALLS_PER_GRAPH):
            job()
        graph.capture_end()
    torch.cuda.synchronize()
    return graph.replay
