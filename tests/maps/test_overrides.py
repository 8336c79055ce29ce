import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmapkit import InputError
from gmapkit.maps import overrides


def saved(folder, text):
    (folder / "list.csv").write_bytes(text.encode())
    return folder / "list.csv"


@pytest.mark.parametrize(
    "text",
    [
        "vertex,u,v\n3,0.5,0.25\n7,0.75,0.5\n",
        "vertex, u, v\n3, 0.5, 0.25\n\n7, 0.75, 0.5",
        "\ufeffMy landmarks\r\n\r\nVertex;U;V\r\n3;0,5;0,25\r\n;;\r\n7;0,75;0,5\r\n",
        '"name"\t"v"\t"u"\t"vertex"\nnose tip\t0.25\t0.5\t3\n# cheeks\nleft\t0.5\t0.75\t7.0\n',
        'name,vertex,u,v\n"nose, tip",3,"0,5","0,25"\ncheek #1,7,0.75,0.5\n',
    ],
)
def test_landmarks_as_people_save_them(tmp_path, text):
    places = overrides.landmark_places(saved(tmp_path, text), 10)
    assert {k: v.tolist() for k, v in places.items()} == {3: [0.5, 0.25], 7: [0.75, 0.5]}


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("vertex,x,y\n3,0.5,0.5", "columns vertex, u, v"),
        ("3,0.5,0.5", "no header"),
        ("vertex,u,v\n3,0.5", "line 2"),
        ("vertex,u,v\n3,0,5,0,25", "line 2"),
        ("vertex,u,v\n3,half,0.5", "line 2: 'half'"),
        ("vertex,u,v\n3,64,64", "between 0 and 1"),
        ("vertex;u;v\n1.000;0,5;0,5", "without a separator"),
        ("vertex,u,v\n10,0.5,0.5", "no vertex 10"),
        ("vertex,u,v\n3,0.5,0.5\n3,0.5,0.6", "two places"),
    ],
)
def test_bad_landmarks_name_their_cause(tmp_path, text, cause):
    with pytest.raises(InputError, match=cause):
        overrides.landmark_places(saved(tmp_path, text), 10)


@pytest.mark.parametrize(
    "text",
    [
        "1\n4\n9\n",
        "1, 4, 9",
        "[1 4\n 9]",
        "Face\r\nvertex\r\n1\r\n4\r\n\r\n9",
        "1.0e+00\n4.0e+00\n9.0e+00",
        ",vertex\n0,1\n1,4\n2,9\n",
    ],
)
def test_crops_as_people_save_them(tmp_path, text):
    assert overrides.crop_vertices(saved(tmp_path, text), 10).tolist() == [1, 4, 9]


@given(st.text('0123456789,;.\t \n\r"-e#vertxun\0', max_size=40))
def test_any_text_gives_valid_vertices_or_a_message(tmp_path_factory, text):
    file = saved(tmp_path_factory.mktemp("lists"), text)
    for read in (overrides.crop_vertices, overrides.landmark_places):
        try:
            vertices = list(read(file, 50))
        except InputError:
            continue
        assert vertices
        assert all(0 <= vertex < 50 for vertex in vertices)


def test_axes_by_name_or_vector():
    np.testing.assert_allclose(overrides.axes("-Z", "0, 2, 0").T[1:], [(0, 0, -1), (0, 1, 0)])
