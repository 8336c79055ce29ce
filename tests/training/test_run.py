import errno
import fcntl
import json
import os
import shutil
import signal
import time

import numpy as np
import pytest
import torch
from safetensors import safe_open
from support.toy_faces import toy_map, write_toy_dataset
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

import gmapkit
from gmapkit.data.dataset import open_dataset
from gmapkit.errors import InputError
from gmapkit.training import checkpoint, loop, monitor
from gmapkit.training.checkpoint import Checkpoint
from gmapkit.training.folder import RunFolder
from gmapkit.training.paper.recipe import PaperRecipe


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    return write_toy_dataset(tmp_path_factory.mktemp("toy") / "data", unknown_ages=2)


@pytest.fixture
def train(data, tmp_path, monkeypatch):
    monkeypatch.setattr(monitor, "PICTURE_SIZE", 16)

    def run(name="run", **options):
        options = {"steps": 4, "batch_size": 2, "width": 2, "device": "cpu"} | options
        options.setdefault("gmap", toy_map())
        return gmapkit.train(options.pop("data", data), tmp_path / name, recipe="paper", **options)

    return run


def at_step(monkeypatch, index, action):
    """Have the paper recipe call `action(recipe)` once, before that step."""
    step, pending = PaperRecipe.step, [action]

    def patched(recipe, info):
        if info.index == index and pending:
            pending.pop()(recipe)
        return step(recipe, info)

    monkeypatch.setattr(PaperRecipe, "step", patched)


def contents(folder):
    files = (path for path in folder.rglob("*") if path.is_file())
    return {path: path.read_bytes() for path in files if "tensorboard" not in path.parts}


def test_a_run_writes_its_model_record_curves_and_pictures(train, tmp_path, device):
    model = train(checkpoint_seconds=0, device=device, steps=5)
    run = tmp_path / "run"
    saved = gmapkit.load_model(run)
    torch.testing.assert_close(saved.editor.state_dict(), model.to("cpu").editor.state_dict())
    assert saved.schema.attribute("expression").asymmetric == ("smirk",)
    dataset = open_dataset(RunFolder(run).recorded_data())
    trained_on = np.isin(dataset.digests, RunFolder(run).recorded_digests())
    assert len(set(dataset.subjects[trained_on])) == 10
    for shared in (saved.path, *RunFolder(run).checkpoints()):
        assert dataset.digests[trained_on][:1].tobytes() not in shared.read_bytes()
        header = json.dumps(safe_open(shared, "pt").metadata())
        assert str(dataset.listing.root) not in header
        assert not any(f'"{name}\\"' in header for name in dataset.subject_names)
    assert json.loads((run / "run.json").read_text())["batch_size"] == 2
    assert [path.stem[-1] for path in RunFolder(run).checkpoints()] == ["4", "5"]
    assert len(list(run.glob("pictures/*.png"))) == 2
    curves = EventAccumulator(str(run / "tensorboard")).Reload()
    assert [event.step for event in curves.Scalars("validation/paired_mm")] == [0, 5]
    assert curves.Scalars("generator/cycle")[-1].step == 5
    assert curves.Images("held-out faces")[-1].encoded_image_string.startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("number", "raised"), [(signal.SIGINT, KeyboardInterrupt), (signal.SIGTERM, SystemExit)]
)
def test_a_signal_saves_and_the_same_call_resumes(train, tmp_path, monkeypatch, number, raised):
    train("unbroken")
    handler = signal.getsignal(number)
    at_step(monkeypatch, 1, lambda _: os.kill(os.getpid(), number))
    with pytest.raises(raised):
        train()
    assert signal.getsignal(number) == handler
    assert gmapkit.load_model(tmp_path / "run").provenance["steps"] == 2
    train()
    files = [(tmp_path / name / "model.safetensors").read_bytes() for name in ("run", "unbroken")]
    assert files[0] == files[1]


def test_resuming_restores_the_optimizers_and_their_schedule(train, monkeypatch, device):
    options = {"device": device, "steps": 10, "precision": "float32", "width": 4}
    unbroken = train("unbroken", **options).editor.generator.last
    at_step(monkeypatch, 4, lambda _: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(**options)
    # One step moves a weight by up to 1e-4. A GPU's sums are not repeatable.
    assert (train(**options).editor.generator.last - unbroken).abs().median() < 1e-5


def test_a_damaged_checkpoint_gives_way_to_the_one_before(train, tmp_path):
    train(checkpoint_seconds=0)
    run, messages = RunFolder(tmp_path / "run"), []
    finished = run.model.read_bytes()
    run.checkpoints()[-1].write_bytes(run.checkpoints()[-1].read_bytes()[:-9])
    train(report=messages.append)
    assert "Resuming at step 3" in "".join(messages)
    assert run.model.read_bytes() == finished


@pytest.mark.parametrize("ending", ["/0/exp_avg", "/0/step", "model/template/vertices"])
def test_a_checkpoint_with_a_wrong_shape_is_refused(train, tmp_path, ending):
    train(steps=1)
    path = RunFolder(tmp_path / "run").checkpoints()[-1]
    checkpoint = Checkpoint.load(path)
    checkpoint.tensors[next(n for n in checkpoint.tensors if n.endswith(ending))] = torch.ones(2)
    checkpoint.save(path)
    with pytest.raises(InputError, match="do not fit together"):
        train(steps=1)


def test_running_out_of_memory_is_explained(train, monkeypatch):
    at_step(monkeypatch, 0, lambda recipe: torch.empty(2**58))
    with pytest.raises(InputError, match="smaller --batch-size"):
        train()


def test_a_map_without_area_is_refused(train):
    tensors, settings = toy_map().to_arrays()
    flat = gmapkit.GeometricMap.from_arrays(tensors | {"uv": 0 * tensors["uv"]}, settings)
    with pytest.raises(InputError, match="no area"):
        train(gmap=flat)


def test_other_settings_or_data_are_refused_and_change_nothing(train, tmp_path):
    train(steps=1)
    before = contents(tmp_path / "run")
    other_data = write_toy_dataset(tmp_path / "other", seed=1)
    for change, cause in [
        ({"seed": 1}, "seed 0, not 1"),
        ({"steps": 2}, "steps 1, not 2"),
        ({"asymmetric": []}, "asymmetric"),
        ({"gmap": toy_map(32)}, "other map"),
        ({"data": other_data}, "other data"),
    ]:
        with pytest.raises(InputError, match=cause):
            train(**{"steps": 1} | change)
    assert contents(tmp_path / "run") == before

    (tmp_path / "run" / "notes.txt").write_text("mine")
    assert train(steps=0, seed=1, force=True).provenance["seed"] == 1
    assert len(RunFolder(tmp_path / "run").checkpoints()) == 1
    assert (tmp_path / "run" / "notes.txt").exists()


def test_a_lone_model_and_a_busy_folder_are_left_alone(train, tmp_path):
    with RunFolder(tmp_path / "run").locked(), pytest.raises(InputError, match="right now"):
        train()
    (tmp_path / "run" / "model.safetensors").write_text("precious")
    with pytest.raises(InputError, match="--force"):
        train()
    assert (tmp_path / "run" / "model.safetensors").read_text() == "precious"


def test_divergence_stops_the_run_and_keeps_the_last_checkpoint(train, tmp_path, monkeypatch):
    at_step(monkeypatch, 2, lambda recipe: recipe.editor.generator.last.data.fill_(torch.inf))
    with pytest.raises(InputError, match="diverged: by step 3"):
        train(checkpoint_seconds=0)
    saved = checkpoint.Checkpoint.load(RunFolder(tmp_path / "run").checkpoints()[-1])
    assert saved.position.step == 2
    assert all(tensor.isfinite().all() for tensor in saved.tensors.values())


def test_a_full_disk_stops_the_run_and_keeps_the_last_checkpoint(train, tmp_path, monkeypatch):
    before = {}

    def no_space(descriptor):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    def fill_disk(_):
        before.update(contents(tmp_path / "run"))
        monkeypatch.setattr(os, "fsync", no_space)

    at_step(monkeypatch, 2, fill_disk)
    with pytest.raises(InputError, match=r"No space left.*intact"):
        train(checkpoint_seconds=0)
    assert contents(tmp_path / "run") == before


def test_starting_over_on_a_full_disk_keeps_the_earlier_run(train, tmp_path, monkeypatch):
    train()
    before = contents(tmp_path / "run")

    def no_space(*_):
        raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    monkeypatch.setattr(loop, "write_model", no_space)
    with pytest.raises(InputError, match="No space left"):
        train(seed=1, force=True)
    assert contents(tmp_path / "run") == before


@pytest.mark.parametrize("finished", [False, True])
def test_a_kill_while_starting_over_leaves_one_whole_run(tmp_path, finished):
    folder = RunFolder(tmp_path / "run")
    files = (folder.picture(0), folder.model, folder.record)
    folder.picture(0).parent.mkdir(parents=True)
    for file in files:
        file.write_text("earlier")
    with folder.replacing():
        for file in files[: 2 + finished]:
            file.write_text("new")
        killed = RunFolder(shutil.copytree(folder.path, tmp_path / "killed"))
    with killed.locked():
        (killed.path / ".lock").unlink()
    assert [*contents(killed.path).values()] == [b"new" if finished else b"earlier"] * 3


def test_a_cluster_without_locks_or_a_launcher_trains_alone(train, tmp_path, monkeypatch):
    def no_locks(*_):
        raise OSError(errno.ENOLCK, os.strerror(errno.ENOLCK))

    monkeypatch.setattr(fcntl, "flock", no_locks)
    monkeypatch.setenv("GMAPKIT_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("WORLD_SIZE", "8")
    assert train(steps=1).provenance["steps"] == 1


def test_the_best_validated_weights_are_kept_across_a_resumption(train, tmp_path, monkeypatch):
    scores, seen, start = iter([5, 3, 1, 2, 4]), [], PaperRecipe.start

    def validate(recipe):
        seen.append(recipe.editor.generator.last.clone())
        return {"score": next(scores)}

    monkeypatch.setattr(PaperRecipe, "keeps_best", True)
    monkeypatch.setattr(PaperRecipe, "validate", validate)
    monkeypatch.setattr(
        PaperRecipe, "start", lambda self, e: setattr(self, "validations", 4) or start(self, e)
    )
    at_step(monkeypatch, 2, lambda _: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train()
    for model in (train(), gmapkit.load_model(tmp_path / "run")):
        assert torch.equal(model.editor.generator.last, seen[2])
        assert model.provenance["weights from step"] == 2


def test_minutes_count_the_setup_and_earlier_commands(train, monkeypatch):
    """On a clock that only steps advance, by 10 s each."""
    clock, fractions, step = [1000.0], [], PaperRecipe.step

    def slow_step(recipe, info):
        clock[0] += 10
        fractions.append(info.fraction)
        return step(recipe, info)

    monkeypatch.setattr(time, "monotonic", lambda: clock[0])
    monkeypatch.setattr(PaperRecipe, "step", slow_step)
    at_step(monkeypatch, 1, lambda _: os.kill(os.getpid(), signal.SIGINT))
    with pytest.raises(KeyboardInterrupt):
        train(steps=None, minutes=1.5, started=975)
    clock[0] += 5000
    train(steps=None, minutes=1.5)
    np.testing.assert_allclose(fractions, np.arange(6) * 10 / 64.5)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"minutes": 1}, "not both"),
        ({"steps": None, "minutes": float("nan")}, "minutes"),
        ({"gmap": None, "map_size": 0}, "size"),
        ({"checkpoint_seconds": float("nan")}, "0 or more"),
        ({"ignore": ["age", "expression"]}, "nothing to learn"),
        ({"batch_size": 1}, "batch size"),
        ({"without": ["everything"]}, "pyramid"),
        ({"device": "cuda:99"}, "no cuda:99"),
        ({"gmap": toy_map(side=12)}, "another topology"),
        ({"gmap": toy_map(18)}, "multiples of 4"),
        ({"without": ["geometric-map"]}, "Leave out --map"),
    ],
)
def test_mistakes_are_explained_and_leave_the_folder_usable(train, tmp_path, options, message):
    with pytest.raises(InputError, match=message):
        train(**options)
    assert RunFolder(tmp_path / "run").resume({}, print) is None


def test_a_map_that_does_not_mirror_is_refused_for_the_symmetry_loss(train):
    gmap = toy_map()
    sideways = gmapkit.GeometricMap.from_uv(gmap.uv.flip(1), gmap.faces, 16, mirror=gmap.mirror)
    with pytest.raises(InputError, match="--without symmetry"):
        train(gmap=sideways)


def test_a_small_start_spares_the_critic_the_huge_first_penalty(train, tmp_path):
    penalties = []
    for name in ("published", "small"):
        train(name, steps=1, small_start=name == "small")
        curves = EventAccumulator(str(tmp_path / name / "tensorboard")).Reload()
        penalties.append(curves.Scalars("critic/penalty")[0].value)
    assert penalties[0] > 10 and penalties[1] < 1e-2
