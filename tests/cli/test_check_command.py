"""`qpforms check` with no file."""

import re
import subprocess
import sys

from qpforms.cli import main


def test_shows_both_solvers_verdicts_and_the_residuals(capsys):
    assert main(["check", "--nu", "0.25", "--C", "4"]) == 0
    printed = capsys.readouterr().out
    assert len(re.findall(r"Proposition \d +holds .* holds", printed)) == 3
    assert all(word in printed for word in ("Clarabel", "stationarity", "nu = 0.25", "C = 4"))


def test_bad_option_is_one_line_and_status_2(capsys):
    assert main(["check", "--nu", "2"]) == 2
    (line,) = capsys.readouterr().err.splitlines()
    assert "nu must be between 0 and 1" in line


def test_native_checks_import_neither_cvxpy_nor_sklearn():
    script = (
        "import sys, qpforms; assert qpforms.check_propositions([1, 5, 8]);"
        "assert not {'cvxpy', 'sklearn'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
