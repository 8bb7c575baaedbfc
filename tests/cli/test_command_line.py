"""`qpforms solve` and `qpforms check` on files."""

import csv
import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import numpy as np
import osqp
import pytest
from conftest import blobs, build
from numpy.testing import assert_allclose

import qpforms as qp
from qpforms.cli import main
from qpforms.form.programs import TABLE
from qpforms.numerics.clock import Clock

CLEAN = "x,y,kind\n0,1,no\n1,1,no\n\n3,1,yes\n4,1,yes\n"


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("clean.csv").write_text(CLEAN)
    Path("mixed.csv").write_text("0,a\n1,b\n2,a\n")


@pytest.fixture
def run_json(capsys):
    def run(command, code=0):
        assert main([*command.split(), "--json"]) == code
        return json.loads(capsys.readouterr().out, parse_constant=pytest.fail)

    return run


@pytest.mark.parametrize("name", qp.PROGRAMS)
@pytest.mark.parametrize(
    ("options", "kernel"),
    [("", None), ("--kernel poly --gamma 0.5 --degree 2 --coef0 1", qp.Polynomial(2, 0.5, 1))],
)
def test_json_holds_the_librarys_solution(run_json, name, options, kernel):
    X, y = blobs(0, separable=True)
    weights = np.resize([1, 0, 2], len(y))
    np.savetxt("rows.txt", np.column_stack([y, weights, X]))
    values = {"C": 2, "nu": 0.3, "epsilon": 0.1}
    parameter = " ".join(f"--{key} {values[key]}" for key in TABLE[name].parameters)
    found = run_json(f"solve {name} rows.txt --label 0 --weights 1 {parameter} {options}")
    expected = qp.solve(build(name, X, y, C=2, weights=weights, kernel=kernel))
    assert (found["status"], found["input"]["rows"], found["input"]["columns"]) == (
        "optimal",
        40,
        3,
    )
    for key in ("objective", "w", "b", "rho", "epsilon", "radius", "xi", "alpha", "support"):
        if (value := getattr(expected, key)) is None:
            assert found[key] is None
        else:
            assert_allclose(found[key], value, atol=1e-9)


def test_the_summary_says_what_was_read(capsys):
    assert main(["solve", "(3)", "clean.csv", "--positive", "no", "--solver", "Clarabel"]) == 0
    printed = capsys.readouterr().out
    for part in ("4 rows, 2 columns", "column 'kind': +1 is 'no' (2 rows)", "optimal (clarabel"):
        assert part in printed


def test_infinite_values_are_null(run_json):
    assert run_json("solve one_class_nu clean.csv --nu 1")["offset_interval"] == [9, None]
    found = run_json("solve hard_margin mixed.csv", code=1)
    assert (found["status"], found["objective"], found["w"]) == ("infeasible", None, None)
    assert_allclose(found["infeasibility"], [0.25, 0.5, 0.25])


def test_check_on_a_file_runs_one_solver(run_json):
    found = run_json("check clean.csv --kernel rbf --nu 0.4")
    assert [check["verdict"] for check in found["checks"]] == ["holds"] * 3
    assert found["comparison"] is None and found["input"]["label"] == "kind"
    assert run_json("check")["comparison"][0]["solutions"][0]["solver"] == "clarabel"


def test_the_table_keeps_lines_and_text(run_json):
    Path("odd.csv").write_text(CLEAN.replace("no", "=1+1").replace("yes", "Ja; süß"), "utf-8")
    run_json("solve soft_margin odd.csv --table rows.csv")
    rows = list(csv.DictReader(Path("rows.csv").read_text("utf-8-sig").splitlines()))
    assert [(row["row"], row["line"]) for row in rows] == list(zip("0123", "2356", strict=True))
    assert [row["predicted"] for row in rows] == ["'=1+1"] * 2 + ["Ja; süß"] * 2
    assert all(row["label"] == row["predicted"] for row in rows)
    assert_allclose([float(row["score"]) for row in rows], [-2, -1, 1, 2])

    run_json("solve paired clean.csv --table rows.csv")
    assert len(Path("rows.csv").read_text().splitlines()) == 1 + 2 * 4


@pytest.mark.parametrize(
    ("command", "code", "message"),
    [
        ("hard_margin mixed.csv", 1, "Wrote no file"),
        ("soft_margin clean.csv --solver osqp --time-limit 0", 1, "Wrote no file"),
        ("soft_margin absent.csv", 2, "absent.csv: No such file"),
        ("soft_margin .", 2, "directory"),
        ("softest clean.csv", 2, "The programs are"),
        ("soft_margin clean.csv --nu 0.5", 2, "takes --C"),
        ("soft_margin clean.csv --C -1", 2, "C must be positive"),
        ("soft_margin clean.csv --gamma 1", 2, "no meaning with --kernel linear"),
        ("soft_margin clean.csv --solver none", 2, "none"),
        ("one_class_c clean.csv --positive no", 2, "takes no labels"),
        ("soft_margin clean.csv --plot a.txt", 2, ".png"),
        ("soft_margin clean.csv --table clean.csv", 2, "the input file"),
        ("soft_margin clean.csv --table absent/a.csv", 2, "folder is missing"),
    ],
)
def test_a_failed_run_says_why_and_changes_no_file(capsys, command, code, message):
    Path("old.csv").write_text("kept")
    before = {path: path.read_bytes() for path in Path().iterdir()}
    assert main(["solve", "--table", "old.csv", *command.split()]) == code
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


@pytest.mark.parametrize(
    "options",
    ["soft_margin", "one_class_nu --kernel rbf", "paired --ignore y", "nu_svc", "svdd --ignore y"],
)
def test_the_plot_shows_the_files_own_names(run_json, options):
    pytest.importorskip("matplotlib")
    Path("odd.csv").write_text(CLEAN.replace("x,", "$ per $_kg^,").replace("yes", "$yes$_"))
    run_json(f"solve {options} odd.csv --plot picture.SVG")
    assert "per " in Path("picture.SVG").read_text("utf-8")


def test_a_missing_extra_is_named(capsys, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib", None)
    assert main(["solve", "3", "clean.csv", "--plot", "a.png"]) == 2
    assert 'pip install ".[notebook]"' in capsys.readouterr().err
    monkeypatch.setitem(sys.modules, "pyarrow", None)
    Path("rows").write_bytes(b"PAR1")
    assert main(["solve", "3", "rows"]) == 2
    assert 'pip install ".[parquet]"' in capsys.readouterr().err


def test_a_solvers_chatter_stays_out_of_the_json(capfd, monkeypatch):
    setup = osqp.OSQP.setup
    monkeypatch.setattr(osqp.OSQP, "setup", lambda *a, **k: setup(*a, **k | {"verbose": True}))
    assert main(["solve", "3", "clean.csv", "--solver", "osqp", "--json"]) == 0
    printed = capfd.readouterr()
    assert json.loads(printed.out)["status"] == "optimal" and "OSQP v" in printed.err


CHATTY = """
import ctypes, os, sys
from qpforms.cli import commands, main
solve = commands.solve
def chatty(arguments):
    os.write(1, b"written ")
    ctypes.CDLL(None).printf(b"buffered")
    return solve(arguments)
commands.solve = chatty
sys.exit(main())
"""


@pytest.mark.skipif(sys.platform == "win32", reason="needs a POSIX shell and C library")
@pytest.mark.parametrize(("redirection", "chatter"), [("", "written buffered"), ("2>&-", "")])
def test_output_from_c_stays_out_of_the_json(redirection, chatter, monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)  # it would switch off C's buffer too
    shell = ["sh", "-c", f'"$@" {redirection}', "sh"]
    command = [*shell, sys.executable, "-c", CHATTY, "solve", "3", "clean.csv", "--json"]
    printed = subprocess.run(command, capture_output=True, text=True, check=True)
    assert json.loads(printed.stdout)["status"] == "optimal"
    assert printed.stderr == chatter


def test_a_failed_run_gives_stdout_back(capfd):
    assert main(["solve", "3", "absent.csv"]) == 2
    os.write(1, b"mine")
    assert capfd.readouterr().out == "mine"


def test_ctrl_c_is_one_line_and_writes_no_file(capsys, monkeypatch):
    monkeypatch.setattr(Clock, "tick", lambda *_: signal.raise_signal(signal.SIGINT))
    assert main(["solve", "3", "clean.csv", "--table", "rows.csv"]) == 130
    assert capsys.readouterr() == ("", "qpforms: Interrupted.\n") and not Path("rows.csv").exists()


def test_the_version(capsys):
    with pytest.raises(SystemExit):
        main(["--version"])
    assert capsys.readouterr().out.split() == ["qpforms", qp.__version__]


def test_help_imports_nothing_heavy():
    script = (
        "import sys; from qpforms.cli import parser; parser().format_help();"
        "assert 'numpy' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
