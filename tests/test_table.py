"""Lists of vertices and tables, as people and spreadsheets save them."""

import pytest

from gmapkit import InputError
from gmapkit.table import read_table, read_vertex_list

PAIRS = [[4, 0.5], [1200, 1], [7, 0]]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n"])
def test_every_encoding_that_excel_saves_gives_the_same_cells(tmp_path, encoding, line_end):
    (file := tmp_path / "a.csv").write_bytes(f"path\tâge{line_end}zoë€\t3".encode(encoding))
    assert [row for _, row in read_table(file, "path", "")] == [["path", "âge"], ["zoë€", "3"]]


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("4, 1200, 7", [4, 1200, 7]),
        ("100,200,300", [100, 200, 300]),
        ("4 1200\n7 9\n", [4, 1200, 7, 9]),
        ("Vertex\n4\n1200\n", [4, 1200]),
        ("4,0.5\n1200,1\n7,0\n", PAIRS),
        ("4;0,5\n1200;1\n\n7;0\n", PAIRS),
        ("Index,Weight\n4,0.5\n1200,1\n7,0\n", PAIRS),
        ("weight;vertex\n0,5;4\n1;1200\n0;7\n", PAIRS),
    ],
)
def test_vertex_lists(tmp_path, text, expected):
    (tmp_path / "a.txt").write_text(text)
    assert read_vertex_list(tmp_path / "a.txt").tolist() == expected


@pytest.mark.parametrize("text", ["1,200", '900\n"2,200"\n'])
def test_a_thousands_separator_is_not_guessed_at(tmp_path, text):
    (tmp_path / "a.txt").write_text(text)
    with pytest.raises(InputError, match=r"one vertex or two|not a comma"):
        read_vertex_list(tmp_path / "a.txt")
