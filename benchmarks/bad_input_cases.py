"""The cases of `bad_input.py`. Each runs in an empty folder, beside the folder of good files."""

import json
import re
import shutil
from collections.abc import Callable, Iterator
from functools import partial, reduce
from operator import getitem
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch

import gmapkit
from gmapkit.archive import archive_kind, load_archive, save_archive
from gmapkit.mesh.io import SUFFIXES
from gmapkit.mesh.io.gltf import Gltf
from gmapkit.models.model_file import FORMAT_VERSION

Rng = np.random.Generator
Spoil = Callable[[Path, Rng], object]


class Case(NamedTuple):
    name: str
    command: str
    prepare: Callable[[Rng], object] = lambda rng: None
    must_refuse: bool = False
    stepwise: bool = False
    """Whether whole files may be written before it fails, as in a run or on a full disk."""
    disk_bytes: int = 0


G = "../good"
MODEL = f"--model {G}/residual"
SMALL = "--steps 2 --width 2 --batch-size 2 --validation-share 0"
TRAIN = f"train {G}/data -o out --map {G}/face.gmap {SMALL}"
TRANSLATE = f"translate {G}/face.ply -o out.ply --to expression=smile {MODEL}"
BUILD = f"build-map {G}/face.ply -o out.gmap --size 32 --crop none --method harmonic"
EVALUATE = f"evaluate {G}/data {MODEL} --all-subjects"
REGISTER = f"register {G}/face.ply -o out.ply {MODEL}"
RIG = f"rig {G}/face.ply -o out.glb"
IMPORT = f"import-model {G}/published/g_model.pth --published {G}/published -o out.safetensors"
DEMO = "demo -o out --subjects 20 --minutes 0"

WORDS = ("nan", "inf", "-1", "0", "1e400", "1e30", "1000000000", "9" * 30, "x", "")
VALUES = (None, -1, 0, 10**6, 10**30, 0.5, float("nan"), "x", [], {"x": 1})


def _bytes(change: Callable[[bytes, Rng], bytes]) -> Spoil:
    return lambda path, rng: path.write_bytes(change(path.read_bytes(), rng))


def _flip(data: bytes, rng: Rng, within: int | None, count: int) -> bytes:
    flipped = np.frombuffer(data, np.uint8).copy()
    places = rng.integers(len(data[:within]), size=count)
    flipped[places] ^= np.uint8(1) << rng.integers(8, size=count, dtype=np.uint8)
    return flipped.tobytes()


def _retype(data: bytes, rng: Rng, word: str) -> bytes:
    numbers = list(re.finditer(rb"\d+(\.\d+)?", data[:400]))
    start, end = numbers[rng.integers(len(numbers))].span() if numbers else (0, 0)
    return data[:start] + word.encode() + data[end:]


def _claim_a_billion(path: Path, rng: Rng) -> None:
    data, count = path.read_bytes(), b"%d" % len(gmapkit.read_mesh(path).vertices)
    if path.suffix == ".glb":
        gltf = Gltf.parse(data)
        gltf.json["accessors"][0]["count"] = 10**9
        path.write_bytes(gltf.to_bytes())
    elif path.suffix == ".gltf":
        path.write_bytes(data.replace(b'"count":' + count, b'"count":1000000000', 1))
    elif path.suffix == ".stl":
        path.write_bytes(data[:80] + (10**9).to_bytes(4, "little") + data[84:])
    else:  # the spaces that pad a .npy header make room
        path.write_bytes(data.replace(b" " * 7 + b"\n", b"\n", 1).replace(count, b"1000000000", 1))


def _oversize(path: Path, rng: Rng) -> None:
    with path.open("rb+") as file:
        file.truncate(8 << 30)  # sparse


DAMAGE: dict[str, Spoil] = {
    "missing": lambda path, rng: path.unlink(),
    "a folder": lambda path, rng: (path.unlink(), path.mkdir()),
    "8 GB": _oversize,
    "empty": _bytes(lambda data, rng: b""),
    "cut early": _bytes(lambda data, rng: data[: rng.integers(1, 40)]),
    "cut": _bytes(lambda data, rng: data[: rng.integers(len(data))]),
    "noise": _bytes(lambda data, rng: rng.bytes(2000)),
    "a web page": _bytes(lambda data, rng: b"<!DOCTYPE html><h1>404</h1>\n"),
    "UTF-16": _bytes(lambda data, rng: data.decode("latin-1").encode("utf-16")),
    "a model": lambda path, rng: shutil.copy(f"{G}/paper/model.safetensors", path),
    "a PLY": lambda path, rng: shutil.copy(f"{G}/face.ply", path),
    "a bit flipped early": _bytes(partial(_flip, within=300, count=1)),
    "bits flipped": _bytes(partial(_flip, within=None, count=8)),
} | {f"a number is {word!r}": _bytes(partial(_retype, word=word)) for word in WORDS}

SHAPES: dict[str, Callable[[np.ndarray, np.ndarray, Rng], tuple[np.ndarray, ...]]] = {
    "one point": lambda v, f, rng: (v[:1],),
    "one triangle": lambda v, f, rng: (v[:3], np.array([[0, 1, 2]])),
    "no faces": lambda v, f, rng: (v,),
    "all in one place": lambda v, f, rng: (0 * v, f),
    "on a line": lambda v, f, rng: (v * [1, 0, 0], f),
    "flat": lambda v, f, rng: (v * [1, 1, 0], f),
    "huge": lambda v, f, rng: (v * 1e15, f),
    "tiny": lambda v, f, rng: (v * 1e-30, f),
    "far away": lambda v, f, rng: (v + 1e17, f),
    "one stray vertex": lambda v, f, rng: (np.r_[v[:-1], [[1e17, 0, 0]]], f),
    "shuffled": lambda v, f, rng: (rng.permutation(v), f),
    "faces without area": lambda v, f, rng: (v, f[:, [0, 0, 1]]),
    "each face twice": lambda v, f, rng: (v, np.r_[f, f]),
}


def _reshape(path: Path, rng: Rng, change: Callable[..., tuple[np.ndarray, ...]]) -> None:
    mesh = gmapkit.read_mesh(path)
    gmapkit.write_mesh(gmapkit.Mesh(*change(mesh.vertices, mesh.faces, rng)), path)


TENSORS: dict[str, Callable[[torch.Tensor], torch.Tensor | None]] = {
    "missing": lambda t: None,
    "NaN": lambda t: torch.full(t.shape, torch.nan),
    "huge": lambda t: torch.full(t.shape, 1e30 if t.is_floating_point() else 2e9).to(t.dtype),
    "negative": lambda t: torch.full(t.shape, -5).to(t.dtype),
    "zero": torch.zeros_like,
    "short": lambda t: torch.atleast_1d(t)[:-1],
    "a scalar": lambda t: t.flatten()[0],
    "of another type": lambda t: t.int() if t.is_floating_point() else t.float(),
}


def _rewrite(path: Path, rng: Rng, place: tuple[Any, ...], value: Any) -> None:
    """Change a tensor or a setting, and store the archive again with a right checksum."""
    kind = archive_kind(path)
    tensors, settings, version = load_archive(path, kind, FORMAT_VERSION)
    if not callable(value):
        reduce(getitem, place[:-1], settings)[place[-1]] = value
    elif (tensor := value(tensors.pop(place[0]))) is not None:
        tensors[place[0]] = tensor
    save_archive(path, kind, version, tensors, settings)


def _places(value: Any, above: tuple[Any, ...] = ()) -> Iterator[tuple[Any, ...]]:
    keys = value if isinstance(value, dict) else [0] * (isinstance(value, list) and bool(value))
    for key in keys:
        yield (*above, key)
        yield from _places(value[key], (*above, key))


def _inconsistent(file: Path, tensor_names: str, setting_names: str = "") -> dict[str, Spoil]:
    tensors, settings, _ = load_archive(file, archive_kind(file), FORMAT_VERSION)
    spoils: dict[str, Spoil] = {}
    for name in filter(re.compile(tensor_names).search, tensors):
        for how, change in TENSORS.items():
            spoils[f"{name} is {how}"] = partial(_rewrite, place=(name,), value=change)
    for place in _places(settings):
        if re.search(setting_names, name := ".".join(map(str, place))):
            for value in VALUES:
                spoils[f"{name} is {value!r}"] = partial(_rewrite, place=place, value=value)
    return spoils


def _mistyped(file: Path, names: str = "") -> dict[str, Spoil]:
    """Other values in each place of a glTF file's JSON."""

    def parsed(path: Path) -> Gltf:
        data = path.read_bytes()
        return Gltf.parse(data) if path.suffix == ".glb" else Gltf(json.loads(data))

    def spoil(path: Path, rng: Rng, place: tuple[Any, ...]) -> None:
        gltf = parsed(path)
        reduce(getitem, place[:-1], gltf.json)[place[-1]] = VALUES[rng.integers(len(VALUES))]
        path.write_bytes(
            gltf.to_bytes() if path.suffix == ".glb" else json.dumps(gltf.json).encode()
        )

    places = {".".join(map(str, place)): place for place in _places(parsed(file).json)}
    return {
        f"{name} is mistyped ({attempt})": partial(spoil, place=place)
        for name, place in places.items()
        for attempt in range(2)
        if re.match(names, name)
    }


def _spoilt(
    source: str, spoils: dict[str, Spoil], *commands: str, inner: str = "", stepwise: bool = False
) -> Iterator[Case]:
    """Give each command, as {}, a copy of a good file or folder that is spoilt in each way."""
    copy = Path(f"bad{Path(source).suffix}")

    def prepare(rng: Rng, spoil: Spoil) -> None:
        (shutil.copytree if inner else shutil.copy)(Path(G, source), copy)
        if stepwise:
            max(copy.glob("checkpoints/*")).unlink()  # so that a step is left to do
        spoil(copy / inner, rng)

    for command in commands:
        role = re.search(r"(--[a-z]+ )?\{\}", command)[0].removesuffix("{}")
        for how, spoil in spoils.items():
            name = f"{command.split()[0]} {role}{Path(source, inner)}: {how}"
            yield Case(name, command.format(copy), partial(prepare, spoil=spoil), stepwise=stepwise)


def _files(good: Path) -> Iterator[Case]:
    def given(command: str, path: str) -> str:
        return command.replace(f"{G}/{path}", "{}", 1)

    translate, build, register = (given(each, "face.ply") for each in (TRANSLATE, BUILD, REGISTER))
    for suffix in SUFFIXES:
        yield from _spoilt(f"face{suffix}", DAMAGE, "info {}", translate.replace(".ply", suffix))
        if suffix not in (".obj", ".npz"):  # which have no count to spoil
            for case in _spoilt(f"face{suffix}", {"claims a billion": _claim_a_billion}, "info {}"):
                yield case._replace(must_refuse=True)
    converted = translate.replace("out.ply", "out.obj")
    for name in ("meshopt.glb", "draco.glb", "textured.gltf"):
        spoils = DAMAGE | _mistyped(good / name)
        yield from _spoilt(name, spoils, translate.replace(".ply", ".glb"))
        yield from _spoilt(name, _mistyped(good / name, "materials|textures|images"), converted)
    for inner in ("face.obj", "face.mtl", "face.png"):
        inside = translate.replace("{}", "{}/face.obj")
        commands = (
            inside.replace("out.ply", f"out{suffix}") for suffix in (".obj", ".glb", ".ply")
        )
        coloured = register.replace("{}", "{}/face.obj")
        yield from _spoilt("textured", DAMAGE, *commands, coloured, inner=inner)
    yield from _spoilt("apart", DAMAGE, translate.replace("{}", "{}/face.gltf"), inner="face.bin")
    shapes = {name: partial(_reshape, change=change) for name, change in SHAPES.items()}
    template = REGISTER.replace(MODEL, "--template {}")
    layout = f"build-map {G}/face.ply -o out.gmap --layout {{}}"
    yield from _spoilt("face.ply", DAMAGE | shapes, build, register, template, layout)
    yield from _spoilt("face.ply", shapes, translate, given(RIG, "face.ply"))
    yield from _spoilt("face.ply", DAMAGE, f"translate {G}/face.ply -o out.ply --like {{}} {MODEL}")
    for source, command in (
        ("points.csv", REGISTER + " --landmarks {}"),
        ("named.csv", REGISTER + " --landmarks {}"),
        ("curves.csv", RIG + " --animate {}"),
        ("donor.glb", RIG + " --like {}"),
        ("pins.csv", BUILD.replace("harmonic", "optimized") + " --landmarks {}"),
        ("indices.txt", BUILD + " --crop {}"),
        ("indices.txt", TRANSLATE + " --mask {}"),
        ("weights.npy", TRANSLATE + " --mask {}"),
    ):
        yield from _spoilt(source, DAMAGE, command)
    on_data = ("info {}", given(TRAIN, "data"), given(EVALUATE, "data"))
    yield from _spoilt("data", DAMAGE, *on_data, inner="labels.csv")
    yield from _spoilt("data", DAMAGE | shapes, "info {}", inner="0neutral.ply")
    for file in sorted((good / "published").iterdir()):
        command = "import-model bad/g_model.pth --published {} -o out.safetensors"
        yield from _spoilt("published", DAMAGE, command, inner=file.name)

    maps = DAMAGE | _inconsistent(good / "face.gmap", "")
    yield from _spoilt("face.gmap", maps, "info {}", given(TRAIN, "face.gmap"))
    for recipe, names in (
        ("residual", r"^(?!map|editor/generator.[efglmu]|editor/linear.strength.[ho])"),
        ("paper", r"first.weight|layers.0.weight"),
    ):
        source = f"{recipe}/model.safetensors"
        spoils = _inconsistent(good / source, names, "^editor" if recipe == "paper" else "")
        yield from _spoilt(source, DAMAGE | spoils, given(TRANSLATE, "residual"))
        absurd = {how: spoil for how, spoil in spoils.items() if re.search("huge|zero|neg", how)}
        yield from _spoilt(source, absurd, given(EVALUATE, "residual"))
    others = ("info {}", given(EVALUATE, "residual"), given(REGISTER, "residual"))
    yield from _spoilt("residual/model.safetensors", DAMAGE, *others)

    inner = "checkpoints/step-000000001.safetensors"
    names = r"^(model/editor/linear.mean|parts/generator(/gains.weight|_adam/1/))"
    spoils = DAMAGE | _inconsistent(good / "residual" / inner, names, r"^(position|model$|run$)")
    yield from _spoilt(f"residual/{inner}", spoils, "info {}")
    resume = TRAIN.replace("-o out", "-o {}")
    yield from _spoilt("residual", spoils, resume, inner=inner, stepwise=True)


def _with(command: str, typed: str) -> str:
    """In place of the command's own value, since a repeated option is refused unread."""
    option = typed.partition("=")[0]
    if option not in ("--to", "--from"):
        command = re.sub(rf" {option} \S+", "", command)
    return f"{command} {typed}"


def _options() -> Iterator[Case]:
    for command, options in {
        DEMO: "--subjects --device",
        BUILD: "--size --method --crop --tile --export-obj",
        f"{BUILD} --forward z": "--up",
        TRAIN: "--batch-size --width --learning-rate --seed --validation-share --units --numeric "
        "--ignore --categorical --asymmetric --device --checkpoint-seconds",
        TRAIN.replace(f"--map {G}/face.gmap", ""): "--map-size",
        TRANSLATE: "--strength --mask --units --format --device --preview --to --from --from=age=",
        f"translate {G}/face.ply -o out {MODEL}": "--to=age= --to=age=30.. --to=age=30..40: "
        "--to=expression=smile:",
        EVALUATE: "--max-meshes --units --device --train",
        REGISTER: "--units --format",
        f"{RIG} --animate {G}/curves.csv": "--fps --units --rigid",
        f"info {G}/data": "--units",
    }.items():
        for option in options.split():
            for word in WORDS:
                typed = f"{option}{'' if '=' in option else '='}'{word}'"
                yield Case(f"{command.split()[0]} {typed}", _with(command, typed))
    for word in ("nan", "inf", "-1", "9" * 30, "x", ""):  # other values ask for a long run
        for command, option in (
            (DEMO, "--minutes"),
            (DEMO, "--seed"),
            (TRAIN, "--steps"),
            (TRAIN.replace("--steps 2", ""), "--minutes"),
        ):
            typed = f"{option}='{word}'"
            yield Case(f"{command.split()[0]} {typed}", _with(command, typed), must_refuse=True)


def _views() -> Iterator[Case]:
    """A page that opens is served until Ctrl+C, so these are only the ones to refuse."""
    view = f"view {G}/face.ply --no-browser {MODEL}"
    for option in ("--port", "--units", "--landmarks", "--rigid", "--follow", "--model"):
        for word in ("nan", "-1", "9" * 30, "x"):
            typed = f"{option}='{word}'"
            yield Case(f"view {typed}", _with(view, typed), must_refuse=True)
    spoils = {how: DAMAGE[how] for how in ("missing", "8 GB", "empty", "cut", "noise", "a model")}
    for name in ("no faces", "one triangle", "all in one place", "on a line"):
        spoils[name] = partial(_reshape, change=SHAPES[name])
    for case in _spoilt("face.ply", spoils, view.replace(f"{G}/face.ply", "{}")):
        yield case._replace(must_refuse=True)


def _outputs() -> Iterator[Case]:
    def prepare(rng: Rng) -> None:
        for name in ("file", "out.gmap.png/file", "out.ply.png/file", "out/tsne.png/file"):
            Path(name).parent.mkdir(parents=True, exist_ok=True)
            Path(name).write_text("kept")
        Path("loop").symlink_to("loop")

    for command in (DEMO, BUILD, TRAIN, TRANSLATE, f"{EVALUATE} -o out", REGISTER, RIG, IMPORT):
        name = command.split()[0]
        for folder in ("file/", "loop/", "x" * 300):
            bad = command.replace("-o out", f"-o {folder}out")
            yield Case(f"{name} -o {folder[:9]}out", bad, prepare, must_refuse=True)
        if name in ("build-map", "register", "evaluate"):
            yield Case(f"{name}: a folder in a picture's place", f"{command} --force", prepare)
        yield Case(f"{name}: full disk", command, stepwise=True, disk_bytes=20_000)


def all_cases(good: Path) -> list[Case]:
    return [*_files(good), *_options(), *_views(), *_outputs()]
