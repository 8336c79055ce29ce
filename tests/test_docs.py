"""The manual's examples run, and its links lead somewhere."""

import re
import shlex
from pathlib import Path

import pytest
from click.testing import CliRunner

import gmapkit
from gmapkit.data.synthetic import write_dataset
from gmapkit_cli.main import main

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, languages):
    found = re.findall(r"^```(\w*)\n(.*?)^```", page.read_text(), re.S | re.M)
    return [text for language, text in found if language in languages]


def commands(page):
    text = "".join(blocks(page, ("", "sh"))).replace("\\\n", " ")
    return [shlex.split(line, comments=True) for line in re.findall(r"^gmapkit (.*)", text, re.M)]


@pytest.fixture(scope="module")
def named_files(tmp_path_factory):
    """The files that the examples name."""
    folder = tmp_path_factory.mktemp("manual")
    train, _ = write_dataset(folder / "faces", 40, test_subjects=2)
    face = gmapkit.read_mesh(min(train.glob("*neutral*")))
    for name in ("face.obj", "template.obj", "scan.ply"):
        gmapkit.write_mesh(face, folder / name)
    (folder / "DATA").symlink_to(train)
    return folder


@pytest.fixture
def workspace(named_files, tmp_path, monkeypatch):
    for file in named_files.iterdir():
        (tmp_path / file.name).symlink_to(file)
    monkeypatch.chdir(tmp_path)


@pytest.mark.parametrize("page", [p for p in PAGES if blocks(p, ["python"])], ids=lambda p: p.name)
def test_python_examples_run(page, workspace):
    names = {"gmapkit": gmapkit}
    for example in blocks(page, ["python"]):
        exec(example.replace("minutes=10", "steps=2"), names)


def test_the_command_line_walkthrough_runs(workspace):
    walkthrough = commands(ROOT / "docs/cli.md")
    assert len(walkthrough) == 6
    for arguments in walkthrough:
        result = CliRunner().invoke(main, arguments, catch_exceptions=False)
        assert result.exit_code == 0, result.stderr
    assert len(gmapkit.read_mesh("smile.obj").vertices) == len(
        gmapkit.read_mesh("ages.glb").vertices
    )


@pytest.mark.parametrize("page", [page for page in PAGES if commands(page)], ids=lambda p: p.name)
def test_every_command_shown_parses(page):
    for words in commands(page):
        name, *arguments = words[2:] if words[0] == "--import" else words
        main.get_command(None, name).make_context(name, arguments)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / (file or page.name)
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]
