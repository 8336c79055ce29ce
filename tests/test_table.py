"""Lists of vertices and tables, as people and spreadsheets save them."""

import pytest

from gmapkit import InputError
from gmapkit.table import read_number, read_table, read_vertex_list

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


@pytest.mark.parametrize(
    "text",
    [
        "Left cheek\n12\n1200\n7\n",
        "Vertex list of 3 May\n\nid\n12\n1200\n7\n",
        "sep=;\n12;1200;7\n",
        ",0\n0,12\n1,1200\n2,7\n",
        ",cheek\n0,12\n1,1200\n2,7\n",
    ],
)
def test_a_list_under_a_title_or_beside_row_numbers(tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    assert read_vertex_list(tmp_path / "list.csv").tolist() == [12, 1200, 7]


@pytest.mark.parametrize(
    "text", ["#N/A\n12\n7", "12\n#DIV/0!\n7", "12\n1\xa0200", "v = [1, 2,\n3]"]
)
def test_no_entry_of_a_list_is_dropped_or_split(tmp_path, text):
    (tmp_path / "list.csv").write_text(text)
    with pytest.raises(InputError, match="not a number"):
        read_vertex_list(tmp_path / "list.csv")


@pytest.mark.parametrize("cell", ["1,620.25", "1.620,25", "1\xa0620,25", "1620,25", "1620\uff0e25"])
def test_numbers_as_spreadsheets_show_them(cell):
    assert read_number(cell, "") == 1620.25


def test_columns_of_unknown_meaning_are_not_all_vertices(tmp_path):
    (tmp_path / "list.csv").write_text("id,region\n12,3\n1200,4\n")
    with pytest.raises(InputError, match="2 columns"):
        read_vertex_list(tmp_path / "list.csv")
