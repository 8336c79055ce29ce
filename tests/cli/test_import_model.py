import re
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from click.testing import CliRunner
from support.plain_paper import PlainCritic, PlainGenerator, PlainMap
from support.toy_faces import grid, toy_face

import gmapkit
from gmapkit.models.paper.import_published import EXTENT_MM, FACE_VERTICES, NOSE_TIP
from gmapkit_cli.main import main


def run(*arguments):
    return CliRunner().invoke(main, list(map(str, arguments)), catch_exceptions=False)


def test_an_imported_generator_translates_with_one_attribute_named(reference_data, tmp_path):
    pytest.importorskip("h5py")
    published, model, out = reference_data / "published", tmp_path / "m", tmp_path / "old.ply"
    checkpoint, face = published / "tiny_generator.pth", published / "regisered_data.ply"
    assert (
        run("import-model", checkpoint, "--published", reference_data, "-o", model).exit_code == 0
    )
    assert run("translate", face, "--model", model, "--to", "age=70", "-o", out).exit_code == 0
    assert abs(gmapkit.read_mesh(out).vertices - gmapkit.read_mesh(face).vertices).max() > 1


def test_a_folder_without_the_authors_files_is_explained(tmp_path):
    result = run("import-model", "g_model.pth", "--published", tmp_path, "-o", tmp_path / "m")
    assert result.exit_code == 1
    assert "grid.hdf5" in result.stderr


def write_release(folder):
    """A sheet and its map, as the authors' files would hold them. Returns the sheet's vertices."""
    h5py = pytest.importorskip("h5py")
    uv, faces = grid(104)
    spare = ((0, FACE_VERTICES - len(uv)), (0, 0))
    uv, vertices = (np.pad(a, spare, "edge") for a in (uv, toy_face([0, 0, 0], side=104)))
    gmapkit.write_mesh(gmapkit.Mesh(vertices, faces), folder / "3D_template.ply")
    tables = gmapkit.GeometricMap.from_uv(uv, faces, 128).tables
    with h5py.File(folder / "grid.hdf5", "w") as file:
        file["gridxy"] = uv * 127
        for corner, axis in enumerate("XYZ"):
            file[f"I{axis}"] = tables.pixel_vertices[..., corner].reshape(-1, 1)
            file[f"W{axis}"] = tables.pixel_weights[..., corner].reshape(-1, 1)
    with h5py.File(folder / "idx_Convert_TU_Models_FaceScape.mat", "w") as file:
        file["idxConvert"] = 2 * np.arange(FACE_VERTICES)[None] + 1.0
    return vertices


def save_as_the_authors(generator, critic, folder):
    """Their generator is one sequence, `main`, as is each block. Their critic has three."""
    state = {
        re.sub(r"^layers\.(\d+)\.(?=\d)", r"layers.\1.main.", name).replace("layers", "main"): value
        for name, value in generator.state_dict().items()
    }
    torch.save(state, folder / "g.pth")
    parts = {f"main{k + 1}.{2 * j}": critic.trunk[2 * k + j] for k in range(3) for j in range(2)}
    parts |= {f"conv_binary{k + 1}": head for k, head in enumerate(critic.heads)}
    parts["conv_cls"] = critic.classes
    state = {f"{a}.{b}": v for a, part in parts.items() for b, v in part.state_dict().items()}
    torch.save(state, folder / "d.pth")


@torch.no_grad()
def test_an_imported_model_computes_what_plain_networks_of_those_weights_do(tmp_path):
    face = torch.tensor(write_release(tmp_path)).float()[None]
    unplaced = SimpleNamespace(gmap=SimpleNamespace(size=(128, 128)))
    generator, critic = PlainGenerator(None, 25, 2), PlainCritic(unplaced, 25, 2, 6, [1, 3, 5])
    for weights in (*generator.parameters(), *critic.parameters()):
        weights += 0.1 * torch.randn_like(weights)
    save_as_the_authors(generator, critic, tmp_path)
    files = ("--published", tmp_path, "--critic", tmp_path / "d.pth", "-o", tmp_path / "m")
    assert run("import-model", tmp_path / "g.pth", *files).exit_code == 0

    model = gmapkit.load_model(tmp_path / "m")
    generator.map = critic.map = PlainMap(model.gmap, torch.float32)
    x = (face - face[:, NOSE_TIP]) / torch.tensor(EXTENT_MM)
    code = torch.zeros(1, 25)
    code[0, [1, 21, 22, 24]] = 1  # a smile, female, symmetric, the oldest age
    wanted = model.schema.encode({"expression": "smile", "gender": "female", "age": 70})
    label = torch.tensor(wanted)[None]
    edited = (model.editor.edit(face, label, label) - face[:, NOSE_TIP]) / torch.tensor(EXTENT_MM)
    torch.testing.assert_close(edited, generator(x, code)[0], rtol=0, atol=1e-3)
    verdict = model.editor.critic(model.gmap.rasterize(x))
    torch.testing.assert_close((verdict.realism, verdict.logits), critic(x), rtol=0, atol=1e-4)
    returned = model.gmap.sample(model.gmap.rasterize(face))
    assert (returned - face).norm(dim=2).median() < 1
    assert model.host.vertex_ids[:3].tolist() == [0, 2, 4]
