"""Times the operators beside the fastest plain-PyTorch version and a copy of the same bytes.

python benchmarks/ops/run.py [--device cuda] [--chart operators.png]
"""

import math
from collections.abc import Iterator, Mapping
from functools import partial
from pathlib import Path
from statistics import geometric_mean
from typing import NamedTuple

import click
import torch
from baselines import compressed_rows, mipmappers, rasterizers, sample_grid, samplers
from timing import Job, copy_job, passes, race
from workloads import CELLS, TEXTURE_CELLS, Cell, image_like, layout

import gmapkit
from gmapkit.ops import describe_backends, pure_torch


class Contest(NamedTuple):
    case: str
    operator: str
    jobs: Mapping[str, Job]  # "gmapkit", "copy", perhaps "rows", and the baselines


class Result(NamedTuple):
    case: str
    operator: str
    seconds: float
    baseline: str
    speedup: float
    over_copy: float
    over_rows: float
    """The speed-up over gmapkit's own product of compressed rows, through the dispatcher."""


def fixed_contests(cell: Cell, gmap: gmapkit.GeometricMap, compiled: bool) -> Iterator[Contest]:
    values = torch.randn(cell.batch, cell.vertices, cell.channels, device=gmap.device)
    image = image_like(cell, gmap.device)
    for name, ours, rivals, source, gradient in [
        ("rasterize", gmap.rasterize, rasterizers, values, image),
        ("sample", gmap.sample, samplers, image, values),
    ]:
        operators = {"gmapkit": ours, "rows": compressed_rows(gmap)[name], **rivals(gmap, compiled)}
        expected = ours(source)
        for rival, operator in operators.items():
            agreeing = (operator(source) - expected).abs().lt(1e-3).float().mean()
            if agreeing < 0.9:  # grid_sample differs beside the holes
                raise click.ClickException(f"{rival} computes something else in {cell}.")
        for label, back in [("forward", None), ("both", gradient)]:
            jobs = {rival: passes(op, [source], back) for rival, op in operators.items()}
            copy = copy_job(values.nbytes + image.nbytes, 1 + (back is not None), gmap.device)
            yield Contest(str(cell), f"{name} {label}", {**jobs, "copy": copy})


def free_contests(cell: Cell, uv: torch.Tensor, faces: torch.Tensor) -> Iterator[Contest]:
    values = torch.randn(cell.batch, cell.vertices, cell.channels, device=uv.device)
    image = image_like(cell, uv.device)
    copy = copy_job(values.nbytes + image.nbytes, 2, uv.device)
    jitter = torch.randn(cell.batch, *uv.shape, device=uv.device) / cell.size / 10
    for sharing, positions in [("shared uv", uv[None]), ("uv per item", uv + jitter)]:
        jobs = {
            "gmapkit": passes(gmapkit.sample, [image, positions], values),
            "grid_sample": passes(sample_grid, [image, 2 * positions[:, None] - 1], values),
        }
        yield Contest(str(cell), f"free sample both, {sharing}", {**jobs, "copy": copy})
    job = passes(partial(gmapkit.rasterize, faces=faces, size=cell.size), [values, uv], image)
    jobs = {"gmapkit": job, "twin": pure_torch()(job), "copy": copy}
    yield Contest(str(cell), "free rasterize both, shared uv", jobs)


def mipmap_contest(cell: Cell, gmap: gmapkit.GeometricMap) -> Iterator[Contest]:
    image, level = image_like(cell, gmap.device), gmap.levels()
    values = torch.randn(cell.batch, cell.vertices, cell.channels, device=gmap.device)
    ours = partial(gmapkit.sample, uv=gmap.uv, level=level, align_corners=False)
    operators = {"gmapkit": ours, **mipmappers(gmap.uv, level)}
    for rival, operator in operators.items():
        if (operator(image) - ours(image)).abs().max() > 1e-2:
            raise click.ClickException(f"{rival} computes something else in {cell}.")
    for label, back in [("forward", None), ("both", values)]:
        jobs = {rival: passes(operator, [image], back) for rival, operator in operators.items()}
        copy = copy_job(image.nbytes, 1 + (back is not None), gmap.device)
        yield Contest(str(cell), f"mipmapped {label}", {**jobs, "copy": copy})


def coverage_contests(uv: torch.Tensor, faces: torch.Tensor) -> Iterator[Contest]:
    for size in (128, 1024):
        job = partial(gmapkit.coverage, uv, faces, size)
        copy = copy_job(16 * size**2 + uv.nbytes + faces.nbytes, 1, uv.device)
        jobs = {"gmapkit": job, "twin": pure_torch()(job), "copy": copy}
        yield Contest(f"N={len(uv)} {size}²", "coverage", jobs)


def judge(contest: Contest, device: torch.device, graphs: bool) -> Result:
    times = race(contest.jobs, device, graphs)
    ours, copy, rows = times.pop("gmapkit"), times.pop("copy"), times.pop("rows", math.nan)
    best = min(times, key=times.__getitem__)
    operator = contest.operator + (", graph" if graphs else "")
    return Result(contest.case, operator, ours, best, times[best] / ours, ours / copy, rows / ours)


def draw_chart(results: list[Result], title: str, path: Path) -> None:
    from matplotlib.figure import Figure

    fixed = [result for result in results if result.operator.startswith(("rasterize", "sample"))]
    cases = list(dict.fromkeys(result.case for result in fixed))
    figure = Figure(figsize=(12, 1.8 + 0.33 * len(cases)), layout="constrained")
    left, right = figure.subplots(1, 2, sharey=True)
    for operator in dict.fromkeys(result.operator for result in fixed):
        own = [result for result in fixed if result.operator == operator]
        rows = [cases.index(result.case) for result in own]
        marker = "o" if "forward" in operator else "s"
        left.plot([result.speedup for result in own], rows, marker, label=operator, alpha=0.8)
        right.plot([result.over_copy for result in own], rows, marker, alpha=0.8)
    for axes, label in [
        (left, "times as fast as the best baseline"),
        (right, "time over a copy's"),
    ]:
        axes.set(xscale="log", xlabel=label)
        axes.set_xticks([0.5, 1, 2, 4, 8, 16], ["0.5", "1", "2", "4", "8", "16"])
        axes.minorticks_off()
        axes.axvline(1, color="black", linewidth=0.8)
        axes.grid(alpha=0.3)
    left.set_yticks(range(len(cases)), cases)
    left.invert_yaxis()
    figure.suptitle(title)
    figure.legend(loc="outside lower center", ncols=4)
    figure.savefig(path, dpi=90)


@click.command(help=__doc__)
@click.option("--device", "device_name", default="cpu", show_default=True)
@click.option("--chart", type=Path, default="operators.png", show_default=True)
@click.option(
    "--cell", "chosen", type=int, multiple=True, help="Only this row of the grid, from 0."
)
@click.option(
    "--layout", "layout_file", type=Path, help="A map, or a mesh with UVs, for all cells."
)
@click.option("--compile/--no-compile", "compiled", default=True, help="Include torch.compile.")
@click.option("--rehearse", is_flag=True, help="Time nothing: only fill torch.compile's cache.")
def main(
    device_name: str,
    chart: Path,
    chosen: tuple[int, ...],
    layout_file: Path | None,
    compiled: bool,
    rehearse: bool,
) -> None:
    device = torch.device(device_name)
    # Waking autograd's GPU thread takes longer than most of these cases, and a network pays for it
    # once, not once an operator.
    torch.autograd.set_multithreading_enabled(False)
    given = None
    if layout_file:
        is_map = layout_file.suffix == ".gmap"
        given = (gmapkit.GeometricMap.load if is_map else gmapkit.map_from_mesh)(layout_file)

    def contests() -> Iterator[Contest]:
        for number in chosen or range(len(CELLS)):
            cell = CELLS[number]
            if given:
                gmap = given.resized(cell.size).to(device)
            else:
                gmap = gmapkit.GeometricMap.from_uv(*layout(cell.vertices), cell.size).to(device)
            uv, faces, cell = gmap.uv, gmap.faces, cell._replace(vertices=len(gmap.uv))
            yield from fixed_contests(cell, gmap, compiled)
            if number in TEXTURE_CELLS:
                yield from mipmap_contest(cell, gmap)
            if number < 2 and not given:
                yield from free_contests(cell, uv, faces)
            if number == 0 and not given:
                yield from coverage_contests(uv, faces)

    click.echo(f"torch {torch.__version__}\n{describe_backends()}\n")
    click.echo("| case | operator | ms | best baseline | speed-up | over copy | over rows |")
    click.echo("|---|---|--:|---|--:|--:|--:|")
    results = []
    for contest in contests():
        torch.cuda.empty_cache()  # the pools of finished CUDA graphs
        if rehearse:
            contest.jobs.get("compile", list)()
            continue
        # The twin of coverage synchronizes, so it cannot be captured.
        capturable = device.type == "cuda" and "twin" not in contest.jobs
        for graphs in (False, True) if capturable else (False,):
            results.append(result := judge(contest, device, graphs))
            click.echo(
                f"| {result.case} | {result.operator} | {1000 * result.seconds:.3g} "
                f"| {result.baseline} | {result.speedup:.1f} | {result.over_copy:.1f} "
                f"| {result.over_rows:.1f} |"
            )
    if fixed := [result for result in results if math.isfinite(result.over_rows)]:
        ours = geometric_mean(result.speedup for result in fixed)
        rows = geometric_mean(result.speedup / result.over_rows for result in fixed)
        click.echo(f"\nFixed maps' geometric mean speed-up: {ours:.2f}; as rows alone: {rows:.2f}")
        draw_chart(results, f"Fixed-map operators, float32, {device.type}", chart)


if __name__ == "__main__":
    main()
