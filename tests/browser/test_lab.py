"""The explorer and the rich display in a real JupyterLab on loopback: `make test-browser`.

It needs Chromium on PATH, or its path in $CHROMIUM.
"""

import os
import secrets
import shutil
import socket
import subprocess
import sys
import time
from ast import literal_eval

import nbformat
import numpy as np
import pytest
from playwright.sync_api import expect, sync_playwright

# Nearest across the gap are rows 1 and 2, so w = (1, 0) for any C ≥ ½.
SETUP = """
import pandas, qpforms as qp
X = pandas.DataFrame([[-3, 1], [-1, 0], [1, 0], [3, -1]], columns=["<b>a</b>", "$x$"])
y = ["$no$", "$no$", "<b>yes</b>", "<b>yes</b>"]
explorer = qp.explore(X, y)
explorer
"""
CELLS = [
    "problem = qp.soft_margin(X, y, C=1.0)\nproblem",
    "qp.solve(problem)",
    "qp.check_propositions(X + 4)",
]
KERNEL_CALL = """async (expression) => {
    const { kernel } = window.jupyterapp.shell.currentWidget.sessionContext.session;
    const reply = await kernel.requestExecute({ code: "", user_expressions: { expression } }).done;
    return reply.content.user_expressions.expression.data["text/plain"];
}"""


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    """The address of a private JupyterLab's notebook."""
    root, token = tmp_path_factory.mktemp("lab"), secrets.token_hex()
    notebook = nbformat.v4.new_notebook(cells=list(map(nbformat.v4.new_code_cell, [SETUP, *CELLS])))
    notebook.metadata.kernelspec = {"name": "python3", "display_name": "Python 3"}
    nbformat.write(notebook, root / "test.ipynb")
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    options = [
        *("--no-browser", "--allow-root", "--ip=127.0.0.1", f"--port={port}", "--port-retries=0"),
        "--LabApp.expose_app_in_browser=True",
        "--LabApp.news_url=None",
        "--LabApp.check_for_updates_class=jupyterlab.NeverCheckForUpdate",
        "--LabApp.extension_manager=readonly",
    ]
    private = {f"JUPYTER_{kind}_DIR": str(root / kind) for kind in ("CONFIG", "DATA", "RUNTIME")}
    environment = os.environ | private | {"JUPYTER_TOKEN": token, "IPYTHONDIR": str(root / "ipy")}
    command = [sys.executable, "-m", "jupyterlab", *options]
    with subprocess.Popen(command, cwd=root, env=environment) as process:
        try:
            while process.poll() is None and not is_listening(port):
                time.sleep(0.2)
            yield f"http://127.0.0.1:{port}/lab/tree/test.ipynb?token={token}"
        finally:
            process.terminate()


def is_listening(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


@pytest.fixture(scope="module")
def page(server):
    chromium = os.environ.get("CHROMIUM") or shutil.which("chromium")
    assert chromium, "Install Chromium (apt install chromium), or set CHROMIUM to its path."
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=chromium)
        page = browser.new_page(viewport={"width": 1400, "height": 2000})
        page.goto(server)
        page.get_by_text("| Idle").wait_for(timeout=90_000)
        command(page, "notebook:run-all-cells")
        page.locator(".qpforms .plane").first.wait_for(timeout=120_000)
        yield page
        browser.close()


@pytest.fixture
def explorer(page):
    """The widget, put back as it began."""
    points = [[-3, 1, -1], [-1, 0, -1], [1, 0, 1], [3, -1, 1]]
    state = {"points": points, "program": "soft_margin", "C": 1, "kernel": None}
    python(page, f"[setattr(explorer, *item) for item in {state}.items()]")
    widget = page.locator(".qpforms")
    widget.locator("[data-tool=move]").click()
    expect(widget.locator(".values")).to_contain_text("objective 0.5; w = (1, 0)")
    return widget


def command(page, name, arguments=None):
    script = "async ([name, args]) => { await window.jupyterapp.commands.execute(name, args) }"
    page.evaluate(script, [name, arguments or {}])


def python(page, expression):
    return literal_eval(page.evaluate(KERNEL_CALL, expression))


def pixel(explorer, point):
    """Where a point of the data is on the screen."""
    box = explorer.locator(".plane .frame").bounding_box()
    axes = python(explorer.page, "[(a['low'], a['high']) for a in explorer._scene['axes']]")
    x, y = ((value - low) / (high - low) for value, (low, high) in zip(point, axes, strict=True))
    return box["x"] + x * box["width"], box["y"] + (1 - y) * box["height"]


def click(explorer, tool, point):
    explorer.locator(f"[data-tool={tool}]").click()
    before = explorer.locator(".values").inner_text()
    explorer.page.mouse.click(*pixel(explorer, point))
    expect(explorer.locator(".values")).not_to_have_text(before)


def test_a_slider_move_changes_the_solution(page, explorer):
    line = explorer.locator(".margin").get_attribute("d")
    slider = explorer.get_by_label("C", exact=True)
    box = slider.bounding_box()
    slider.click(position={"x": 0.2 * box["width"], "y": box["height"] / 2})
    expect(explorer.locator(".margin")).not_to_have_attribute("d", line)
    C, w = python(page, "explorer.C, explorer.solution.w.tolist()")
    assert C < 0.02  # so every α is at its cap, and w = C·Σ y_i x_i
    np.testing.assert_allclose(w, [8 * C, -2 * C])


def test_a_dragged_point_changes_the_solution(page, explorer):
    start, end = pixel(explorer, (1, 0)), pixel(explorer, (2, 0))
    page.mouse.move(*start)
    expect(explorer).to_contain_text("Row 2 is on the margin, so α = 0.5 is free.")
    page.mouse.down()
    page.mouse.move(*end, steps=8)
    page.mouse.up()
    expect(explorer.locator(".values")).to_contain_text("w = (0.66")
    X, w = python(page, "explorer.X.tolist(), explorer.solution.w.tolist()")
    np.testing.assert_allclose(X[2], [2, 0], atol=0.03)
    gap = np.subtract(X[2], X[1])
    np.testing.assert_allclose(w, 2 * gap / (gap @ gap), atol=1e-12)


def test_points_are_added_relabelled_and_deleted(page, explorer):
    click(explorer, "plus", (-2, 0.5))
    assert python(page, "explorer.y.tolist()[4:]") == ["<b>yes</b>"]
    np.testing.assert_allclose(python(page, "explorer.X[4].tolist()"), [-2, 0.5], atol=0.03)
    click(explorer, "relabel", (-2, 0.5))
    assert python(page, "explorer.y.tolist()[4:]") == ["$no$"]
    click(explorer, "delete", (-1, 0))
    assert python(page, "explorer.X[:, 0].round().tolist()") == [-3, 1, 3, -2]


def test_infeasible_and_degenerate_states_are_explained(page, explorer):
    explorer.get_by_label("program").select_option("one_class_c")
    expect(explorer.locator(".note")).to_contain_text("w = 0")
    expect(explorer.locator(".badge").first).to_have_text("not_applicable")
    python(page, "setattr(explorer, 'points', [[0, 0, 1], [2, 2, 1], [0, 2, -1], [2, 0, -1]])")
    explorer.get_by_label("program").select_option("hard_margin")
    expect(explorer.locator(".note")).to_contain_text("No boundary separates")
    explorer.get_by_label("kernel").select_option("RBF")
    expect(explorer.locator(".values")).to_contain_text("4 support vectors")
    expect(explorer.locator(".badge")).to_have_text(["holds"] * 3)
    assert python(page, "type(explorer.kernel).__name__") == "RBF"


@pytest.mark.parametrize("theme", ["Light", "Dark"])
def test_rich_display_is_typeset_and_names_stay_text(page, explorer, theme):
    command(page, "apputils:change-theme", {"theme": f"JupyterLab {theme}"})
    expect(page.locator("body")).to_have_attribute("data-jp-theme-name", f"JupyterLab {theme}")
    _, problem, solution, report = page.locator(".jp-OutputArea-output").all()
    expect(problem.locator("mjx-container")).to_have_count(1)
    expect(problem.locator("mjx-merror")).to_have_count(0)
    expect(report).to_contain_text("Proposition 3 ✓ holds")
    for output in (explorer, solution):
        for name in ("<b>a</b>", "$x$", "$no$", "<b>yes</b>"):
            expect(output).to_contain_text(name)
        expect(output.locator("b, mjx-container")).to_have_count(0)
        red = output.evaluate("node => +getComputedStyle(node).color.match(/\\d+/)[0]")
        assert (red > 128) == (theme == "Dark")
