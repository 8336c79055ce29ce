import json

import click
from click.testing import CliRunner
from support import sheet_faces as toy
from support.sheet_model import toy_model

from gmapkit_cli.main import main


def test_tables_and_json_hold_the_same_scores(tmp_path, monkeypatch):
    monkeypatch.setattr("gmapkit.models.model.load_model", lambda path: toy_model(0.5))
    command = ["evaluate", str(toy.write_people(tmp_path, toy.people(5))), "--device", "cpu"]
    scores = json.loads(CliRunner().invoke(main, [*command, "--json"]).stdout)["overall"]["methods"]
    model, unchanged = (scores[name]["vertex_mean_mm"] for name in ("model", "unchanged"))
    assert 0.45 < model / unchanged < 0.55
    lines = CliRunner().invoke(main, command).stdout.splitlines()
    assert [f"{model:.3f}", "±"] in [line.split()[2:4] for line in lines]
    lines = CliRunner().invoke(main, [*command, "--details"]).stdout.splitlines()
    assert ["model", f"{model:.3f}"] in [line.split()[:2] for line in lines]


def test_a_folder_without_labels_gives_a_message(tmp_path):
    result = CliRunner().invoke(main, ["evaluate", str(tmp_path)])
    assert result.exit_code == 1
    assert "has no labels.csv" in result.stderr


def test_repeating_the_model_compares_them(tmp_path, monkeypatch):
    monkeypatch.setattr("gmapkit.models.model.load_model", lambda path: toy_model(float(path.name)))
    data = str(toy.write_people(tmp_path, toy.people(5)))
    result = CliRunner().invoke(main, ["evaluate", data, "--model", "0.5", "--model", "1"])
    assert "2 less 1" in result.stdout


def test_no_option_of_any_command_drops_a_repeated_value():
    for name in main.list_commands(None):
        for option in main.get_command(None, name).params:
            if isinstance(option, click.Option) and not (option.multiple or option.is_flag):
                result = CliRunner().invoke(main, [name, option.opts[0], "1", option.opts[-1], "2"])
                assert f"{option.opts[-1]} takes one value" in result.stderr
