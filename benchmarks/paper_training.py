"""Training speed and peak memory of the paper recipe, against a plain eager float32 version.

    python benchmarks/paper_training.py                  # CPU, batch 4
    python benchmarks/paper_training.py --device cuda    # batch 32

Each variant runs in a process of its own, on synthetic faces of 10,816 vertices with 25 labels.
`--track N` instead trains the plain and the bfloat16 version side by side for N steps.
"""

import argparse
import json
import resource
import statistics
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import torch

from gmapkit.models.paper.import_published import SCHEMA
from gmapkit.training.paper.update import PaperUpdate
from gmapkit.training.process import tuned_for_training
from gmapkit.training.world import World
from gmapkit_cli.process import keep_freed_memory

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from support.plain_paper import PlainPaper
from support.toy_faces import toy_batch, toy_editor

SIDE = 104
VARIANTS = ("plain", "float32", "bfloat16")


def make_update(variant, args):
    device = torch.device(args.device)
    torch.manual_seed(0)
    editor = toy_editor(args.map_size, args.width, SIDE, SCHEMA).to(device)
    if variant == "plain":
        update = PlainPaper(editor)
        editor.generator = editor.critic = None
        return update
    compiled = device.type == "cuda" and not args.no_compile
    return PaperUpdate(editor, World(device), getattr(torch, variant), compiled=compiled)


def measure(variant, args):
    on_gpu = args.device != "cpu"
    update = make_update(variant, args)
    batch = toy_batch(np.random.default_rng(0), args.batch_size, SIDE, SCHEMA, args.device)
    wait = torch.cuda.synchronize if on_gpu else lambda: None
    # The plain version gets cuDNN's search and TF32 too, but the allocator as it comes.
    if not on_gpu and variant != "plain":
        keep_freed_memory()
    with tuned_for_training():
        seconds = []
        for steps in [4 if on_gpu else 1] + [args.steps] * args.repeats:
            started = time.perf_counter()
            for _ in range(steps):
                update(batch)
            wait()
            seconds.append(time.perf_counter() - started)
    if on_gpu:
        # A recorded graph's tensors count as free, so look at what is set aside.
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
        update(batch)
        peak = torch.cuda.max_memory_reserved()
    else:
        peak = 1024 * resource.getrusage(resource.RUSAGE_SELF).ru_maxrss
    return {"step": statistics.median(seconds[1:]) / args.steps, "warm": seconds[0], "peak": peak}


def compare(args):
    print("| variant | ms a step | samples/s | ratio | peak GB | warm-up s |\n" + "|---" * 6 + "|")
    first = None
    for variant in args.variants:
        command = [sys.executable, __file__, *sys.argv[1:], "--only", variant]
        result = json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout)
        step = result["step"]
        first = first or step
        print(
            f"| {variant} | {1000 * step:.1f} | {args.batch_size / step:.2f} | {first / step:.2f} "
            f"| {result['peak'] / 1e9:.2f} | {result['warm']:.1f} |",
            flush=True,
        )


def track(args):
    plain, ours = make_update("plain", args), make_update("bfloat16", args)
    rng, curves = np.random.default_rng(0), []
    keep_freed_memory()
    with tuned_for_training():
        for _ in range(args.track):
            batch = toy_batch(rng, args.batch_size, SIDE, SCHEMA, args.device)
            losses = plain(batch)
            curves.append([list(losses.values()), [loss.item() for loss in ours(batch).values()]])
    means = np.array([part.mean(0) for part in np.array_split(np.array(curves), 5)])
    print("Mean losses over each fifth of the run, as plain/bfloat16")
    for k, name in enumerate(losses):
        print(f"{name:26}", "  ".join(f"{a:8.4f}/{b:<8.4f}" for a, b in means[:, :, k]))


def parse(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--batch-size", type=int)
    parser.add_argument("--width", type=int, default=64)
    parser.add_argument("--map-size", type=int, default=128)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--variants", nargs="+", choices=VARIANTS, default=VARIANTS)
    parser.add_argument("--no-compile", action="store_true")
    parser.add_argument("--track", type=int, metavar="N")
    parser.add_argument("--only", help=argparse.SUPPRESS)
    args = parser.parse_args(arguments)
    args.batch_size = args.batch_size or (4 if args.device == "cpu" else 32)
    args.steps = 1 if args.device == "cpu" else 10
    return args


if __name__ == "__main__":
    args = parse()
    if args.only:
        print(json.dumps(measure(args.only, args)))
    elif args.track:
        track(args)
    else:
        compare(args)
