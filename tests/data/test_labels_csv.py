import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmapkit.data.columns import infer_schema
from gmapkit.data.labels_csv import read_labels_csv
from gmapkit.errors import InputError

CLEAN = "path,subject,expression,age\nA/one.obj,Ann,smile,31\nB/one.obj,Bo,neutral,\n"


def read(folder, text):
    for name in "AB":
        (folder / name).mkdir(exist_ok=True)
        (folder / name / "one.obj").touch()
    (folder / "labels.csv").write_bytes(text.encode() if isinstance(text, str) else text)
    return read_labels_csv(folder / "labels.csv")


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", ",,\n,,,\n\n"),
        "Faces, second batch\n\n" + CLEAN + "# checked\n",
        CLEAN + CLEAN,
        CLEAN + CLEAN.replace("Ann", "ann"),
        CLEAN.replace("path,subject", '"Path","SUBJECT"').replace("smile", "Smile"),
        CLEAN.replace("neutral,", "neutral,N/A"),
        CLEAN.replace("neutral,", "neutral"),
        CLEAN.replace("smile", "\uff53mile."),
        "," + CLEAN.replace("\nA", "\n0,A").replace("\nB", "\n1,B"),
        CLEAN.replace("A/one.obj", ".\\a\\ONE.OBJ"),
        CLEAN.replace("A/", "C:\\Users\\me\\faces\\A\\").replace("B/", "c:\\users\\me\\faces\\B\\"),
    ],
)
def test_ordinary_variants_give_the_clean_result(tmp_path, text):
    listing = read(tmp_path, text)
    assert listing.paths == ["A/one.obj", "B/one.obj"]
    assert listing.subjects == ["Ann", "Bo"]
    assert listing.columns == {"expression": ["smile", "neutral"], "age": ["31", ""]}


def test_a_missing_windows_path_does_not_find_another_file_of_its_name(tmp_path):
    (tmp_path / "one.obj").touch()
    listing = read(tmp_path, "path\nD:\\x\\A\\one.obj\nD:\\x\\gone\\one.obj\n")
    assert listing.paths == ["A/one.obj", "D:/x/gone/one.obj"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "no header with a 'path' column"),
        ("file,age\na.obj,3\n", "no header with a 'path' column"),
        ("path,age\n", "no rows"),
        ("path,age,Age\na.obj,1,2\n", "two columns named 'age'"),
        ("path,age\na.obj,31,5\n", "line 2: 3 cells"),
        ("path,age\n,31\n", "line 2: the path is empty"),
        ("path,age\na.obj,31\n./a.obj,32\n", "line 3: a.obj is listed again"),
        ('path,mood\na.obj,"glad\nb.obj,sad\n', "never closed"),
        (CLEAN.encode("utf-16")[:-1], "CSV UTF-8"),
    ],
)
def test_a_fault_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=message):
        read(tmp_path, text)


@given(
    st.lists(st.sampled_from([*',;"\n\r\0/\\ 1.e-', "C:", "..", "a.obj", "path", "²"]), max_size=30)
)
def test_any_text_is_read_or_refused(tmp_path_factory, pieces):
    try:
        listing = read(tmp_path_factory.mktemp("csv"), "path,x\n" + "".join(pieces))
        infer_schema(listing.columns)
    except InputError:
        return
    assert len(listing.paths) == len(listing.columns["x"]) > 0
