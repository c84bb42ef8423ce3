import numpy as np
import pytest

import flowjax
from flowjax.cli import main


@pytest.fixture(autouse=True)
def flow(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    flow = np.full((36, 200, 2), (0, 5), np.float32)
    flow[:, 100:] = 0, 9
    flowjax.write_flow("f.flo", flow)
    flowjax.write_flow("truth.png", np.full_like(flow, (0, 5)), np.indices((36, 200))[1] >= 20)
    flowjax.write_flow("small.flo", flow[:5])
    return flow


def show(words):
    assert main(f"show {words} -o out.png".split()) == 0
    return flowjax.read_image("out.png")


def test_arrows_follow_the_vectors_and_a_legend_hides_nothing(flow):
    plain = show("f.flo")
    np.testing.assert_array_equal(plain, flowjax.flow_to_color(flow))
    drawn = (show("f.flo --arrows") != plain).any(axis=-1)
    assert drawn[6:12, 6].all()
    assert not drawn[:4].any()
    assert not drawn[:, 11].any()
    keyed = show("f.flo --legend")
    np.testing.assert_array_equal(keyed[:36], plain)
    assert abs(keyed[36 + 8 + 62, 8 + 32] - plain[0, -1].astype(int)).max() < 20  # Straight down.


def test_the_error_is_drawn_and_printed(capsys):
    picture = show("f.flo --truth truth.png --max-flow 4 --legend --arrows").astype(int)
    assert f"{4 * 100 / 180:.3f} px over 6,480 pixels" in capsys.readouterr().out
    assert picture[0, 0].sum() == 0
    assert picture[0, 50].argmax() == picture[0, 150].argmin() == 2  # Blue, then yellow.


@pytest.mark.parametrize(
    ("words", "message"),
    [
        ("f.flo --truth small.flo -o out.png", "36x200 and 5x200"),
        ("truth.png -o truth.png", "also an input"),
        ("f.flo -o out.png --max-flow 0", "above 0"),
        ("f.flo -o out.flo", "Unknown image format"),
    ],
)
def test_bad_input_is_refused(capsys, words, message):
    assert main(f"show {words}".split()) == 1
    assert message in capsys.readouterr().err
