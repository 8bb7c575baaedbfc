"""What is left on the page when its kernel is gone: `make test-browser`."""

import nbformat
from lab import command, pixel, reload, restart, run_notebook
from playwright.sync_api import expect

EXPLORER = """
import qpforms as qp
explorer = qp.explore([[1, 1], [2, 3], [3, 1]])
explorer
"""
# With an empty cache the first solve compiles its loops, which is when users meet the bar.
COLD_SOLVE = """
import os
os.environ["NUMBA_CACHE_DIR"] = "cache"
import qpforms as qp
qp.solve(qp.soft_margin([0, 1, 2, 3], [0, 1, 0, 1], C=1, kernel=qp.RBF(1)), progress=True)
"""
WAIT = """
import time
from qpforms.numerics.clock import Clock
with Clock(progress=True) as clock:
    while clock.tick("waiting") and not os.path.exists("gate"):
        time.sleep(0.05)
"""


def test_after_a_restart_an_edit_marks_the_picture(tmp_path):
    with run_notebook(tmp_path, [EXPLORER]) as page:
        explorer = page.locator(".qpforms")
        x, y = pixel(explorer, (1, 1))
        restart(page)
        page.mouse.move(x, y)
        page.mouse.down()
        page.mouse.move(x + 40, y, steps=4)
        page.mouse.up()
        expect(explorer.locator(".banner")).to_contain_text("run this cell again")
        for part in (".boundary", ".values", ".verdicts"):
            expect(explorer.locator(part)).to_have_css("opacity", "0.2")
        explorer.get_by_role("button", name="undo").click()
        expect(explorer.locator(".banner")).to_be_empty()


def test_a_progress_bar_leaves_nothing_in_a_saved_notebook(tmp_path):
    with run_notebook(tmp_path, [COLD_SOLVE, WAIT], until=".jp-OutputArea >> text=optimal") as page:
        output, waiting = page.locator(".jp-OutputArea").all()
        expect(waiting).to_contain_text("waiting: ")
        (tmp_path / "gate").touch()
        expect(waiting).to_have_text("")
        command(page, "docmanager:save")
        restart(page)
        reload(page)
        expect(output).to_contain_text("optimal")
        assert output.inner_text().lstrip("[1]:\n").startswith("soft_margin (3)")
    *before, _ = nbformat.read(tmp_path / "test.ipynb", as_version=4).cells[0].outputs
    assert [each.data for each in before] == [{}]
