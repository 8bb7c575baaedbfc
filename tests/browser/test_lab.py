"""The explorer and the rich display in a real JupyterLab: `make test-browser`."""

import numpy as np
import pytest
from lab import command, pixel, python, run_notebook
from playwright.sync_api import expect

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


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    with run_notebook(tmp_path_factory.mktemp("lab"), [SETUP, *CELLS]) as page:
        yield page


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


def click(explorer, tool, point):
    explorer.locator(f"[data-tool={tool}]").click()
    before = explorer.locator(".values").inner_text()
    explorer.page.mouse.click(*pixel(explorer, point))
    expect(explorer.locator(".values")).not_to_have_text(before)


def test_a_slider_move_changes_the_solution(page, explorer):
    line = explorer.locator(".margin").get_attribute("d")
    verdicts = explorer.locator(".verdicts").text_content()
    slider = explorer.get_by_label("C", exact=True)
    box = slider.bounding_box()
    slider.click(position={"x": 0.2 * box["width"], "y": box["height"] / 2})
    expect(explorer.locator(".margin")).not_to_have_attribute("d", line)
    expect(explorer.locator(".verdicts")).not_to_have_text(verdicts)
    C, w = python(page, "explorer.C, explorer.solution.w.tolist()")
    assert C < 0.02  # so every α is at its cap, and w = C·Σ y_i x_i
    np.testing.assert_allclose(w, [8 * C, -2 * C])


def test_a_dragged_point_changes_the_solution(page, explorer):
    start, end = pixel(explorer, (1, 0)), pixel(explorer, (2, 0))
    page.mouse.move(*start)
    expect(explorer).to_contain_text("Row 2 is on the margin, so α = 0.5 is free.")
    page.mouse.down()
    page.mouse.move(*end, steps=8)
    expect(explorer.locator(".verdicts.waiting")).to_have_count(1)
    page.mouse.up()
    expect(explorer.locator(".verdicts.waiting")).to_have_count(0)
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
