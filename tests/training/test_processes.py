import multiprocessing
import signal
import time
from pathlib import Path

import numpy as np
import pytest
import torch
from support.toy_faces import write_toy_dataset
from support.training_processes import train_as_rank, train_toy

import gmapkit
from gmapkit.training.checkpoint import Checkpoint
from gmapkit.training.folder import RunFolder

each_recipe = pytest.mark.parametrize("recipe", ["residual", "paper"])


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_toy_dataset(tmp_path_factory.mktemp("toy") / "data")


@pytest.fixture
def start(monkeypatch):
    """Starts processes from a server that has imported torch once, and ends those left over."""
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[1]), prepend=":")
    context = multiprocessing.get_context("forkserver")
    context.set_forkserver_preload(["support.training_processes"])
    processes = []

    def run(function, *args, **options):
        processes.append(context.Process(target=function, args=args, kwargs=options))
        processes[-1].start()
        return processes[-1]

    yield run
    for process in processes:
        process.kill()


def finish(*processes):
    for process in processes:
        process.join(300)
        assert process.exitcode == 0


@each_recipe
def test_ten_kills_change_no_bit(data, tmp_path, start, recipe):
    options = {"recipe": recipe, "steps": 40, "batch_size": 2}
    unbroken, killed = RunFolder(tmp_path / "unbroken"), RunFolder(tmp_path / "killed")
    finish(start(train_toy, data, unbroken.path, **options))
    rng = np.random.default_rng(0)
    for step in range(0, 30, 3):
        # Saving at every step, so that some kills land in the middle of writing.
        process = start(train_toy, data, killed.path, checkpoint_seconds=0, **options)
        while process.is_alive() and not any(int(p.stem[5:]) >= step for p in killed.checkpoints()):
            time.sleep(0.002)
        time.sleep(rng.uniform(0, 0.05))
        process.kill()
        process.join()
        assert process.exitcode == -signal.SIGKILL
    finish(start(train_toy, data, killed.path, **options))

    assert killed.model.read_bytes() == unbroken.model.read_bytes()
    states = [Checkpoint.load(run.checkpoints()[-1]).tensors for run in (killed, unbroken)]
    torch.testing.assert_close(*states, rtol=0, atol=0)
    assert not list(killed.path.rglob(".partial-*"))


@each_recipe
def test_two_processes_agree_with_each_other_and_with_one(data, tmp_path, start, recipe):
    # With nobody to validate on, the trained weights are kept whatever they are worth.
    options = {
        "recipe": recipe,
        "validation_share": 0,
        "steps": 5,
        "batch_size": 4,
        "precision": "float32",
    }
    finish(
        *(start(train_as_rank, rank, data, tmp_path / "two", **options) for rank in range(2)),
        start(train_toy, data, tmp_path / "one", **options),
    )
    first, second, saved, alone = (
        gmapkit.load_model(tmp_path / name).editor.state_dict()
        for name in ("rank0.safetensors", "rank1.safetensors", "two", "one")
    )
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(first, saved, rtol=0, atol=0)
    assert recipe == "paper" or first["generator.fine"].any()
    # One step moves a weight by about 1e-4, also where its gradient is only rounding.
    assert torch.cat([(first[k].float() - alone[k]).abs().flatten() for k in first]).mean() < 5e-6
