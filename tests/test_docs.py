"""Every Python example and qpforms command in the docs runs, and prints what it shows."""

import doctest
import re
import shlex
from contextlib import nullcontext
from pathlib import Path

import pandas
import pytest
from conftest import blobs

import qpforms as qp
from qpforms.cli import main

ROOT = Path(__file__).parent.parent
BLOCK = re.compile(r"^```(?:python|pycon)\n(.*?)^```", re.MULTILINE | re.DOTALL)
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


@pytest.mark.parametrize(
    "page", [page for page in PAGES if BLOCK.search(page.read_text("utf-8"))], ids=lambda p: p.name
)
def test_examples(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    names = {"__name__": "__main__"}  # a page's examples build on each other
    for block in BLOCK.findall(page.read_text("utf-8")):
        if block.startswith(">>>"):
            example = doctest.DocTestParser().get_doctest(block, names, page.name, str(page), 0)
            runner = doctest.DocTestRunner(optionflags=doctest.ELLIPSIS)
            assert not runner.run(example, clear_globs=False).failed
            names = example.globs
        else:
            with pytest.warns(qp.AccuracyWarning) if "# warns" in block else nullcontext():
                exec(compile(block, f"an example in {page.name}", "exec"), names)


@pytest.mark.parametrize(
    "command", re.findall(r"(?m)^qpforms (.*)", (ROOT / "docs/command-line.md").read_text("utf-8"))
)
def test_commands(command, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    X, y = blobs(0)
    pandas.DataFrame(X + 2, columns=list("abc")).assign(kind=y).to_csv("data.csv", index=False)
    assert main(shlex.split(command, comments=True)) == 0
