import numpy as np
import pytest
from click.testing import CliRunner
from PIL import Image

import gmapkit
from gmapkit.mesh.alignment import rigid_fit
from gmapkit_cli.main import main


def test_the_demo_trains_translates_draws_and_scores(tmp_path):
    options = ["demo", "-o", str(tmp_path), "--subjects", "30", "--minutes", "0"]
    result = CliRunner().invoke(main, options, catch_exceptions=False)
    assert result.exit_code == 0, result.output
    assert ["edits", "model", "unchanged", "linear"] in [
        line.split()[:4] for line in result.stdout.splitlines()
    ]
    assert "synthetic" in gmapkit.load_model(tmp_path / "run" / "model.safetensors").describe()

    source = sorted(tmp_path.glob("faces/*_input.obj"))[0]
    neutral = gmapkit.read_mesh(source).vertices
    smile = gmapkit.read_mesh(source.with_name(source.name.replace("input", "smile"))).vertices
    (file,) = tmp_path.glob(f"data/test/{source.name.replace('input.obj', 'smile_*')}")
    truth = gmapkit.read_mesh(file).vertices
    assert error(smile, truth) < 0.25 * error(neutral, truth)
    with Image.open(tmp_path / "demo.png") as picture:
        assert 0.3 < (np.array(picture) < 250).mean() < 0.8

    again = CliRunner().invoke(main, options)
    assert again.exit_code == 1
    assert "--force" in again.stderr


def error(face, truth):
    return np.linalg.norm(rigid_fit(face, truth).apply(face) - truth, axis=1).mean()


@pytest.mark.parametrize("option", ["--device=gpu", "--minutes=nan"])
def test_a_bad_option_is_refused_before_anything_is_written(tmp_path, option):
    result = CliRunner().invoke(main, ["demo", "-o", str(tmp_path), option], catch_exceptions=False)
    assert result.exit_code
    assert not list(tmp_path.iterdir())
