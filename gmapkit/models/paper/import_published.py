"""Making a model of the checkpoint and files that the paper's authors released."""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

from gmapkit.atomic import PathLike
from gmapkit.data.facescape import EXPRESSIONS
from gmapkit.data.schema import Categorical, Numeric, Schema
from gmapkit.errors import InputError
from gmapkit.maps.geometric_map import GeometricMap
from gmapkit.mesh.io import read_mesh
from gmapkit.mesh.mesh import Mesh
from gmapkit.models.editor import MAX_WIDTH
from gmapkit.models.host import Host
from gmapkit.models.model import Model
from gmapkit.models.paper.editor import PaperEditor
from gmapkit.models.paper.generator import BLOCKS
from gmapkit.outputs import OutputGuard

SIZE = 128
FACE_VERTICES, HEAD_VERTICES = 10_857, 26_317
NOSE_TIP = 5114
# As recovered from the released sample. Their norm_parameters.mat has another x, 198.518.
EXTENT_MM = (196.953, 236.855, 113.075)
MOUTH_AND_EYES = (np.s_[56:72, 92:97], np.s_[33:40, 33:38], np.s_[88:95, 33:38])
SCHEMA = Schema(
    (
        Categorical("expression", EXPRESSIONS, tuple(EXPRESSIONS[k] for k in (4, 5, 7, 8))),
        Categorical("gender", ("male", "female")),
        Numeric("age", 17, 70),
    )
)


def import_model(
    checkpoint: PathLike,
    published: PathLike,
    *,
    critic: PathLike | None = None,
    out: PathLike | None = None,
    force: bool = False,
) -> Model:
    """Convert the authors' generator, and write it to `out` if that is given.

    `published` holds, at any depth, their grid.hdf5, 3D_template.ply and
    idx_Convert_TU_Models_FaceScape.mat. `critic` is a checkpoint of their discriminator.
    """
    grid, template_file, head_ids = (
        _find(Path(published), name)
        for name in ("grid.hdf5", "3D_template.ply", "idx_Convert_TU_Models_FaceScape.mat")
    )
    if out is not None:
        OutputGuard([checkpoint, critic, grid, template_file, head_ids], force).check(out)
    template = read_mesh(template_file)
    if len(template.vertices) != FACE_VERTICES:
        raise InputError(f"{template_file} is not the authors' {FACE_VERTICES:,}-vertex template.")
    generator_state = _read_state(checkpoint, _generator_names(), "generator")
    critic_state = _read_state(critic, _critic_names(), "discriminator") if critic else None

    editor = PaperEditor(
        _published_map(grid, template.faces),
        SCHEMA,
        anchor=NOSE_TIP,
        extent=EXTENT_MM,
        width=len(generator_state["first.weight"]),
        critic_width=len(critic_state["layers.0.weight"]) if critic_state else None,
    )
    _load(editor.generator, generator_state, checkpoint)
    if editor.critic and critic_state and critic:
        _load(editor.critic, critic_state, critic)
    ids = _read_table(head_ids, "idxConvert", (1, FACE_VERTICES), HEAD_VERTICES)[0] - 1
    model = Model(
        editor.eval().requires_grad_(False),
        Mesh(template.vertices, template.faces),
        provenance={"imported from": Path(checkpoint).name},
        host=Host(HEAD_VERTICES, ids.astype(np.int64)),
    )
    if out is not None:
        model.save(out)
    return model


def _find(folder: Path, name: str) -> Path:
    found = min(folder.rglob(name), key=lambda path: (len(path.parts), path), default=None)
    if found is None:
        raise InputError(
            f"There is no {name} in {folder}. Give --published a copy of the authors' repository, "
            "NaughtyZZ/3D_facial_shape_attribute_translation_ssgmap on GitHub."
        )
    return found


def _published_map(grid: Path, faces: np.ndarray) -> GeometricMap:
    """Their tables as they are, since the trained weights have learnt their quirks."""

    def per_pixel(prefix: str, largest: int) -> np.ndarray:
        columns = [_read_table(grid, prefix + axis, (SIZE**2, 1), largest) for axis in "XYZ"]
        return np.hstack(columns).reshape(SIZE, SIZE, 3)

    mask = np.ones((SIZE, SIZE), bool)
    for hole in MOUTH_AND_EYES:
        mask[hole] = False
    uv = _read_table(grid, "gridxy", (FACE_VERTICES, 2), SIZE - 1) / (SIZE - 1)
    return GeometricMap(
        uv=uv,
        faces=faces,
        pixel_vertices=per_pixel("I", FACE_VERTICES - 1).astype(np.int64),
        pixel_weights=per_pixel("W", 1) * mask[..., None],
        mask=mask,
        # They sample these coordinates as if 0 and 1 were the image's edges, not pixel centres.
        sample_positions=uv * SIZE - 0.5,
        sampling="all",
        mirror_axis=-2,
    )


def _read_table(path: Path, name: str, shape: tuple[int, int], largest: int) -> np.ndarray:
    try:
        import h5py
    except ImportError:
        raise InputError("Importing needs h5py. Run: pip install 'gmapkit[import]'") from None
    try:
        with h5py.File(path, "r") as file:
            table = np.asarray(file[name], np.float64) if file[name].shape == shape else None
    except (OSError, KeyError, ValueError, TypeError, AttributeError, RuntimeError):
        table = None
    if table is None or not (np.abs(table - largest / 2) <= largest / 2 + 1e-6).all():
        raise InputError(f"{path} does not hold the authors' table {name}. Download it again.")
    return table


def _read_state(path: PathLike, names: dict[str, str], network: str) -> dict[str, Tensor]:
    """Their weights under our names. Their running statistics were never used, and are dropped."""
    if not Path(path).is_file():
        raise InputError(f"{path} is not a file.")
    try:
        state = torch.load(path, map_location="cpu", weights_only=True)
    except Exception as error:  # a damaged pickle can raise anything
        raise InputError(
            f"{path} is not a PyTorch file of plain tensors ({type(error).__name__}). "
            "Download it again."
        ) from error
    for theirs in names.values():
        tensor = state.get(theirs) if isinstance(state, dict) else None
        if not isinstance(tensor, Tensor) or tensor.ndim == 0:
            raise InputError(f"{path} is not a checkpoint of the authors' {network}: no {theirs}.")
    if not 0 < len(state[next(iter(names.values()))]) <= MAX_WIDTH:
        raise InputError(f"The {network} in {path} must be 1 to {MAX_WIDTH} channels wide.")
    return {ours: state[theirs] for ours, theirs in names.items()}


def _load(network: nn.Module, state: dict[str, Tensor], path: PathLike) -> None:
    for name, expected in network.state_dict().items():
        if state[name].shape != expected.shape:
            raise InputError(
                f"{path} does not have the released shapes (25 labels, 128×128 maps): its "
                f"{name} is {list(state[name].shape)}, not {list(expected.shape)}."
            )
        if not state[name].isfinite().all():
            raise InputError(f"{path} has weights that are not finite. Download it again.")
    network.load_state_dict(state)


def _generator_names() -> dict[str, str]:
    """Ours to theirs. In their sequences each norm follows its convolution."""
    places = {"first": ("main", 0), "down.0": ("main", 3), "down.1": ("main", 6)}
    places |= {f"blocks.{i}": (f"main.{9 + i // 2}.main", 3 * (i % 2)) for i in range(2 * BLOCKS)}
    places |= {"up.0": ("main", 15), "up.1": ("main", 18)}
    names = {}
    for ours, (sequence, i) in places.items():
        names[f"{ours}.weight"] = f"{sequence}.{i}.weight"
        names |= {f"{ours}.norm.{p}": f"{sequence}.{i + 1}.{p}" for p in ("weight", "bias")}
    return names | {"last": "main.21.weight"}


def _critic_names() -> dict[str, str]:
    names = {
        f"layers.{i}.{part}": f"main{i // 2 + 1}.{2 * (i % 2)}.{part}"
        for i in range(6)
        for part in ("weight", "bias")
    }
    names |= {f"heads.{2 * k - 1}.weight": f"conv_binary{k}.weight" for k in (1, 2, 3)}
    return names | {"classes": "conv_cls.weight"}
