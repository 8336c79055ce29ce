import subprocess
import sys

import pytest
from click.testing import CliRunner
from support.operators import random_layout

import gmapkit
from gmapkit.data.synthetic import write_dataset
from gmapkit.mesh.face.learned_shapes import BUNDLED_MODEL
from gmapkit_cli.main import COMMANDS, main


def info(*arguments):
    return CliRunner().invoke(main, ["info", *map(str, arguments)], catch_exceptions=False)


def test_alone_it_names_the_back_end():
    assert info().stdout.startswith("cpu: native C++")


def test_describes_maps_models_and_meshes(tmp_path):
    gmapkit.GeometricMap.from_uv(*random_layout(12), (6, 7)).save(tmp_path / "any name")
    assert "6 × 7 pixels" in info(tmp_path / "any name").stdout
    assert "smile" in info(BUNDLED_MODEL).stdout
    (tmp_path / "one.OBJ").write_text("v 0 0 0\nv 1 0 0\nv 0 1 0\nf 1 2 3\n")
    assert "3 vertices" in info(tmp_path / "one.OBJ").stdout


def test_describes_a_dataset_with_overrides(tmp_path):
    write_dataset(tmp_path, 6, test_subjects=1)
    assert "female" in info(tmp_path / "train").stdout
    assert "female" not in info(tmp_path / "train", "--ignore", "gender,age").stdout


@pytest.mark.parametrize(("name", "cause"), [("absent", "does not exist"), ("notes", "gmapkit")])
def test_other_files_get_a_message(tmp_path, name, cause):
    (tmp_path / "notes").write_text("not a map")
    result = info(tmp_path / name)
    assert result.exit_code == 1
    assert cause in result.stderr


def test_help_lists_every_command_and_loads_no_heavy_library():
    program = (
        "import sys; from gmapkit_cli.main import main; main(['--help'], standalone_mode=False);"
        "assert not {'torch', 'numpy', 'rich'} & sys.modules.keys()"
    )
    shown = subprocess.run([sys.executable, "-c", program], check=True, capture_output=True)
    assert all(f"  {name} ".encode() in shown.stdout for name in COMMANDS)
