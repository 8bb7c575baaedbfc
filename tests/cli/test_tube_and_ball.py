"""Regression reads its targets as numbers, and SVDD reports a ball."""

import pytest
from numpy.testing import assert_allclose
from running import open_shell

shell = pytest.fixture(open_shell)

# The flattest line within 0.5 of these is 1.5 x + 2.
LINE = "x;height\n0;1,5\n1;3,5\n2;5,5\n"


def test_a_tube(shell):
    shell.write("train", LINE)
    shell.write("new", "height,x\n9,4\nNA,6\n")
    command = "solve svr train --C 100 --epsilon 0.5"
    found = shell.json(command)
    assert_allclose([*found["w"], found["b"], found["epsilon"]], [1.5, 2, 0.5])
    assert "column 'height': the numbers to predict" in shell.text(command)
    table = shell.table(command)
    assert table["line"] == list("234")
    assert_allclose(list(map(float, table["residual"])), [-0.5, 0, 0.5], atol=1e-9)

    prediction = shell.json(f"{command} --predict new")["prediction"]
    assert_allclose([*prediction["predicted"], prediction["rmse"]], [8, 11, 1])
    table = shell.table(f"{command} --predict new")
    assert list(table) == ["row", "line", "target", "predicted", "residual"]
    assert table["target"] == ["9.0", ""]


@pytest.mark.parametrize("name", ["svr", "nu_svr"])
def test_a_tube_is_drawn(shell, name, tmp_path):
    pytest.importorskip("matplotlib")
    shell.write("train", LINE)
    shell.text(f"solve {name} train --plot tube.svg")
    assert "tube ±ε" in (tmp_path / "tube.svg").read_text("utf-8")


def test_a_tube_that_holds_every_row_is_constant(shell):
    shell.write("train", LINE)
    assert "constant: it predicts 3.5" in shell.text("solve svr train --epsilon 5")


@pytest.mark.parametrize(
    ("command", "message"),
    [
        ("svr words", "needs a --label of numbers"),
        ("svr train --positive 1", "svr takes numbers"),
        ("svr train --epsilon -1", "epsilon must be"),
        ("nu_svr train --epsilon 1", "takes --C and --nu"),
        ("soft_margin train", "svr"),
        ("nu_svc words --nu 0.9", "too large for these classes"),
    ],
)
def test_a_mismatch_of_program_and_file_is_named(shell, command, message):
    shell.write("train", LINE)
    shell.write("words", "x,y\n0,no\n1,no\n3,yes\n")
    assert message in shell.refusal(f"solve {command}")


def test_a_ball(shell):
    shell.write("train", "x,y\n-1,5\n3,5\n1,6\n1,4.5\n")
    shell.write("new", "y,x\n5,2\n5,4\n")
    found = shell.json("solve svdd train --nu 0.1 --predict new")
    assert_allclose([*found["w"], found["radius"]], [1, 5, 2])
    assert found["prediction"]["predicted"] == [1, -1]
