"""Running the command in a test's own folder."""

import csv
import json
import shlex
from pathlib import Path

import pytest

from qpforms.cli import main


class Shell:
    def __init__(self, capsys):
        self.capsys = capsys

    def write(self, name, content):
        Path(name).write_bytes(content if isinstance(content, bytes) else content.encode())

    def text(self, command, code=0):
        status = main(shlex.split(command))
        printed = self.capsys.readouterr()
        assert status == code, printed.err
        return printed.err if code == 2 else printed.out

    def json(self, command, code=0):
        return json.loads(self.text(f"{command} --json", code), parse_constant=pytest.fail)

    def refusal(self, command):
        return self.text(command, code=2)

    def table(self, command):
        """The columns that --table writes."""
        self.text(f"{command} --table rows.csv")
        with open("rows.csv", encoding="utf-8-sig", newline="") as file:
            return {name: cells for name, *cells in zip(*csv.reader(file), strict=True)}


def open_shell(capsys, tmp_path, monkeypatch):
    """Each file makes its fixture of this, as a second conftest.py would hide the first."""
    monkeypatch.chdir(tmp_path)
    return Shell(capsys)
