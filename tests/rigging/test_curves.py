import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from gmapkit import InputError
from gmapkit.rigging.curves import read_curves

KEYS = ["jawOpen", "eyeBlinkLeft", "mouthLeft"]


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    file = tmp_path_factory.mktemp("curves") / "take.csv"

    def read(text, fps=None):
        file.write_bytes(text.encode())
        curves = read_curves(file, fps)
        return curves.times, curves.of_keys(KEYS)[0]

    return read


@pytest.mark.parametrize(
    ("text", "fps"),
    [
        ("time,jawOpen,eyeBlinkLeft\n0,0,1\n0.5,0.25,0.5\n1,1,0\n", None),
        (
            "\ufeffTake 3\r\n\r\nJAWOPEN;Time (s);eyeBlink_L\r\n0;7;1\r\n;;\r\n0,25;7,5;\r\n1;8;0",
            None,
        ),
        ("time_ms\tjaw_open\tshapes.eyeBlinkLeft\n0\t0\t100\n500\t25\t50\n1000\t100\t0\n", None),
        ("t,jawOpen,eyeBlinkLeft\n0:00,0%,100%\n0:00.5,25%,50%\n0:01,100%,0%\n", None),
        ("frame,jawOpen,eyeBlinkLeft\n1,0,1\n13,.25,.5\n25,1,0\n", 24),
        (
            "Timecode,BlendshapeCount,EyeBlinkLeft,JawOpen,HeadYaw\n23:59:59:00.000,0\n"
            "23:59:59:29.000,61,1,0,-9\n23:59:59:59.000,61,0.5,0.25,0\n00:00:00:29.000,61,0,1,0\n",
            None,
        ),
    ],
)
def test_one_take_in_the_forms_that_programs_write(read, text, fps):
    times, weights = read(text, fps)
    assert np.allclose(times, [0, 0.5, 1])
    assert list(weights) == KEYS[:2]
    assert np.allclose(list(weights.values()), [[0, 0.25, 1], [1, 0.5, 0]])


@given(st.sampled_from([24, 25, 30, 60]), st.integers(0, 10**6))
def test_timecodes_give_their_frame_rate(read, fps, first):
    codes = [(*divmod(k // fps, 60), k % fps) for k in range(first, first + 2 * fps)]
    rows = (f"{minutes // 60:02}:{minutes % 60:02}:{s:02}:{f:02},1\n" for minutes, s, f in codes)
    assert np.allclose(read("Timecode,JawOpen\n" + "".join(rows))[0], np.arange(2 * fps) / fps)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("jawOpen\n1\n", "time"),
        ("frame,jawOpen\n0,1\n", "--fps"),
        ("time,smile\n0,1\n", "No column .* It has: smile"),
        ("time,jawOpen\n1,0\n0,1\n", "line 3: the time goes back"),
        ("time,jawOpen\n0,nan\n", "line 2"),
        ("time,jawOpen\n# a note\n#DIV/0!,1\n1,0\n", "line 3"),
        ("time,jawOpen\n0,0,5\n", "decimals"),
        ("time,jawOpen,JawOpen\n0,0,1\n", "two columns"),
        ("time,jawOpen\n", "no row"),
        ("time,jawOpen\n" + "".join(f"{k},0.5\n" for k in range(9)) + "9,50\n", "line 11"),
    ],
)
def test_a_bad_table_is_refused_with_its_cause(read, text, message):
    with pytest.raises(InputError, match=message):
        read(text)
