"""Feed every command bad files and options, under caps on memory and time (Linux only).

    python benchmarks/bad_input.py [--seed 0] [--share 1.0] [--only REGEX] [--list]

A run passes if it ends with a message and writes nothing, or succeeds and writes files that can be
read back. It fails on a crash, a hang, a traceback, a Python warning, a changed input, or a damaged
or partial output. Each run is a fork of this process, which has done the imports.
"""

import os

# A forked process cannot use its parent's thread pools.
os.environ.update(OMP_NUM_THREADS="1", OPENBLAS_NUM_THREADS="1", CUDA_VISIBLE_DEVICES="")

import argparse
import gc
import json
import pkgutil
import re
import resource
import shlex
import shutil
import signal
import sys
import tempfile
import time
import traceback
import warnings
import zlib
from collections import Counter
from importlib import import_module
from pathlib import Path

import numpy as np
from bad_input_cases import Case, all_cases
from bad_input_files import write_good_files
from PIL import Image

import gmapkit
from gmapkit.jobs.info import describe
from gmapkit.mesh.io import SUFFIXES
from gmapkit_cli.main import main as command

MEMORY_CAP = 3 << 30  # beyond what the imports take
CPU_SECONDS_CAP, WALL_SECONDS_CAP = 20, 120
ACCEPTED, REFUSED, FAULT = 0, 1, 70
# What the manual says that a refusal may leave.
LEFT_ON_PURPOSE = re.compile(r"\.lock$|\.poor\.png$")


def files_here() -> dict[Path, tuple[int, int]]:
    files = (path for path in Path().rglob("*") if path.is_file())
    return {path: (path.stat().st_size, path.stat().st_mtime_ns) for path in files}


def read_back(path: Path, copied: bool) -> None:
    """A texture is `copied` as it is, damaged or not."""
    assert not path.name.startswith(".partial"), f"{path} was left behind"
    if path.suffix in (*SUFFIXES, ".gmap", ".safetensors"):
        describe(path)
    elif path.suffix == ".png" and not copied:
        Image.open(path).load()
    elif path.suffix == ".json":
        json.dumps(json.loads(path.read_text()), allow_nan=False)


def attempt(case: Case, seed: int) -> int:
    """Run one case in the current folder. Anything that it raises is a fault."""
    case.prepare(np.random.default_rng([seed, zlib.crc32(case.name.encode())]))
    before = files_here()
    memory = int(Path("/proc/self/statm").read_text().split()[0]) * resource.getpagesize()
    resource.setrlimit(resource.RLIMIT_AS, (memory + MEMORY_CAP,) * 2)
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS_CAP,) * 2)
    if case.disk_bytes:
        resource.setrlimit(resource.RLIMIT_FSIZE, (case.disk_bytes,) * 2)
    signal.alarm(WALL_SECONDS_CAP)
    status = None
    with warnings.catch_warnings(record=True) as caught:
        try:
            command(shlex.split(case.command), prog_name="gmapkit")
        except SystemExit as end:
            status = end.code
    assert status in (0, 1, 2), f"exit status {status}"
    assert not caught, f"{caught[0].filename}:{caught[0].lineno} warns: {caught[0].message}"
    assert status or not case.must_refuse, "it was accepted"
    after = files_here()
    written = [path for path in after if after[path] != before.get(path)]
    if "--force" not in case.command and not case.stepwise:
        assert all(after.get(path) == before[path] for path in before), "an input changed"
    for path in written:
        read_back(path, "textured" in case.name)
        allowed = not status or case.stepwise or LEFT_ON_PURPOSE.search(path.name)
        assert allowed, f"it failed, yet wrote {path}"
    return REFUSED if status else ACCEPTED


def run_forked(case: Case, seed: int, root: Path) -> tuple[int, str]:
    """The verdict, and what the run printed."""
    folder, log = root / "case", root / "log"
    folder.mkdir()
    sys.stdout.flush()
    with log.open("wb") as file:
        if (child := os.fork()) == 0:
            verdict = FAULT
            try:
                for stream in (1, 2):
                    os.dup2(file.fileno(), stream)
                os.chdir(folder)
                verdict = attempt(case, seed)
            except BaseException:
                traceback.print_exc()
            finally:
                sys.stdout.flush()
                os._exit(verdict)
    verdict = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
    shutil.rmtree(folder)
    text = log.read_text(errors="replace")
    if verdict < 0:
        text += f"\nended by {signal.Signals(-verdict).name}"
    explained = verdict == ACCEPTED or (verdict == REFUSED and "Error: " in text)
    return verdict if explained and "Traceback" not in text else FAULT, text


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--share", type=float, default=1.0, help="run this share of the cases")
    parser.add_argument("--only", default="", help="run the cases whose name matches")
    parser.add_argument("--list", action="store_true", help="print each run's last line")
    options = parser.parse_args()
    for module in pkgutil.walk_packages(gmapkit.__path__, "gmapkit."):
        import_module(module.name)

    counts: Counter[tuple[str, int]] = Counter()
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        os.environ["GMAPKIT_CACHE"] = str(root / "cache")
        write_good_files(root / "good")
        cases = [case for case in all_cases(root / "good") if re.search(options.only, case.name)]
        chosen = np.random.default_rng(options.seed).random(len(cases)) < options.share
        gc.freeze()
        for case in (case for case, wanted in zip(cases, chosen, strict=True) if wanted):
            start = time.perf_counter()
            verdict, text = run_forked(case, options.seed, root)
            counts[case.command.split()[0], verdict] += 1
            lines = text.strip().splitlines() or [""]
            if verdict == FAULT:
                places = [line for line in lines if re.match(r' +File ".*(gmapkit|cli)/', line)]
                print(f"FAULT {case.name}", *places[-2:], f"  {lines[-1][:300]}", sep="\n")
            elif options.list:
                print(f"{time.perf_counter() - start:5.2f} s {case.name}: {lines[-1][:200]}")

    print(f"{'':14}{'runs':>6}{'refused':>9}{'accepted':>9}{'faults':>7}")
    for row in [*sorted({name for name, _ in counts}), "all"]:
        refused, accepted, faults = (
            sum(n for (name, got), n in counts.items() if got == verdict and row in (name, "all"))
            for verdict in (REFUSED, ACCEPTED, FAULT)
        )
        print(f"{row:14}{refused + accepted + faults:6}{refused:9}{accepted:9}{faults:7}")
    sys.exit(faults > 0)


if __name__ == "__main__":
    main()
