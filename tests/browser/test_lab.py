"""The explorer and the rich display in a real JupyterLab: `make test-browser`."""

import numpy as np
import pytest
from lab import command, pixel, python, reload, run_notebook, start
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
def root(tmp_path_factory):
    return tmp_path_factory.mktemp("lab")


@pytest.fixture(scope="module")
def page(root):
    with run_notebook(root, [SETUP, *CELLS]) as page:
        yield page


@pytest.fixture
def explorer(page):
    """The widget, put back as it began."""
    points = [[-3, 1, -1], [-1, 0, -1], [1, 0, 1], [3, -1, 1]]
    state = {"points": points, "program": "soft_margin", "C": 1, "kernel": None}
    python(page, f"[setattr(explorer, *item) for item in {state}.items()]")
    widget = page.locator(".qpforms")
    widget.locator("[data-tool=move]").click()
    expect(widget.locator(".values")).to_contain_text("w = (1, 0)")
    wait_for_python(widget)
    return widget


def wait_for_python(explorer):
    expect(explorer.locator(".verdicts.waiting")).to_have_count(0)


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
    end = pixel(explorer, (2, 0))
    page.mouse.move(*pixel(explorer, (1, 0)))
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
    explorer.get_by_label("program").select_option("one_class_nu")
    expect(explorer.locator(".badge")).to_have_text(["not_applicable"])
    python(page, "setattr(explorer, 'points', [[0, 0, 1], [2, 2, 1], [0, 2, -1], [2, 0, -1]])")
    explorer.get_by_label("program").select_option("hard_margin")
    expect(explorer.locator(".note")).to_contain_text("No boundary separates")
    explorer.get_by_label("kernel").select_option("RBF")
    expect(explorer.locator(".values")).to_contain_text("4 support vectors")
    assert python(page, "type(explorer.kernel).__name__") == "RBF"


def test_only_what_belongs_to_the_program_shows(explorer):
    expect(explorer.get_by_label("nu", exact=True)).to_be_hidden()
    expect(explorer.locator(".verdicts")).to_be_empty()
    explorer.locator("[data-tool=relabel]").click()
    explorer.get_by_label("program").select_option("one_class_nu")
    expect(explorer.get_by_label("nu", exact=True)).to_be_visible()
    expect(explorer.get_by_label("C", exact=True)).to_be_hidden()
    expect(explorer.locator("[data-tool=relabel]")).to_be_hidden()
    expect(explorer.locator("[data-tool=move]")).to_have_attribute("aria-pressed", "true")
    expect(explorer.locator(".verdicts strong")).to_have_text(["Proposition 1"])


def test_a_point_does_not_jump_and_edits_are_undone(page, explorer):
    first = python(page, "explorer.points")
    x, y = pixel(explorer, (1, 0))
    page.mouse.move(x + 6, y)
    page.mouse.down()
    page.mouse.move(x + 7, y)
    page.mouse.up()
    assert python(page, "explorer.points") == first

    page.mouse.down()
    page.mouse.move(x + 47, y, steps=4)
    page.mouse.up()
    wait_for_python(explorer)
    click(explorer, "delete", (-1, 0))
    explorer.get_by_role("button", name="undo").click()
    wait_for_python(explorer)
    np.testing.assert_allclose(
        pixel(explorer, python(page, "explorer.X[2].tolist()")), [x + 40, y], atol=0.5
    )
    explorer.get_by_role("button", name="undo").click()
    expect(explorer.locator(".values")).to_contain_text("w = (1, 0)")
    assert python(page, "explorer.points") == first

    click(explorer, "delete", (-1, 0))
    explorer.get_by_role("button", name="reset").click()
    expect(explorer.locator(".values")).to_contain_text("w = (1, 0)")
    assert python(page, "explorer.points") == first


def test_the_controls_take_the_keyboard(page, explorer):
    title = explorer.locator(".title")
    slider = explorer.get_by_label("C", exact=True)
    slider.click()
    slider.press("End")
    expect(title).to_contain_text("C = 1000")
    page.keyboard.press("ArrowDown")
    expect(title).to_contain_text("C = 977")

    box = explorer.get_by_label("exact C")
    box.click()
    page.keyboard.press("Control+a")
    page.keyboard.type("0.123456\n")
    expect(title).to_contain_text("C = 0.123456")
    for typed, reason in (("-1", "C must be positive"), ("one", "C must be a number")):
        box.fill(typed)
        box.press("Enter")
        expect(explorer.locator(".refusal")).to_contain_text(reason)
        expect(box).to_have_value("0.123456")
    assert python(page, "explorer.C") == 0.123456
    wait_for_python(explorer)


def test_a_hidden_mirror_images_weight_is_named(page, explorer):
    python(page, "setattr(explorer, 'kernel', qp.RBF(0.5))")
    explorer.get_by_label("program").select_option("paired_no_offset")
    expect(explorer.locator(".badge")).to_have_text(["holds"] * 2)
    X, alpha = python(page, "explorer.X.tolist(), explorer.solution.alpha.tolist()")
    for row, point in enumerate(X):
        page.mouse.move(*pixel(explorer, point))
        expect(explorer.locator(".hint")).to_contain_text(f"α = {max(alpha[row::4]):.3g}")


def test_tick_labels_stay_inside_the_picture(page, explorer):
    python(page, "setattr(explorer, 'points', [[1.7e9, -1e-9, -1], [1.7e9 + 1, -2e-9, 1]])")
    expect(explorer.locator(".plane")).to_contain_text("1e-9")
    for panel in (explorer.locator(".plane"), explorer.locator(".duals")):
        outer, inner = panel.bounding_box(), panel.locator(".labels").bounding_box()
        assert outer["x"] <= inner["x"] <= outer["x"] + outer["width"] - inner["width"]


def test_a_busy_kernel_marks_the_picture_until_it_answers(page, explorer, root):
    gate = root / "gate"
    code = f"import os, time\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.05)"
    start(page, code)
    explorer.get_by_label("C", exact=True).press("Home")
    expect(explorer.locator(".banner")).to_contain_text("Out of date")
    expect(explorer.locator(".boundary")).to_have_css("opacity", "0.2")
    gate.touch()
    expect(explorer.locator(".banner")).to_be_empty()
    expect(explorer.locator(".boundary")).to_have_css("opacity", "1")
    expect(explorer.locator(".title")).to_contain_text("C = 0.0001")


def test_a_reload_in_the_middle_of_a_drag_gives_fresh_verdicts(page, explorer):
    explorer.get_by_label("program").select_option("one_class_nu")
    python(page, "setattr(explorer, 'points', [[1, 1, 1], [2, 3, 1], [3, 1, 1]])")
    expect(explorer.locator(".badge")).to_have_text(["holds"])
    command(page, "docmanager:save")
    before = explorer.locator(".verdicts").text_content()
    page.mouse.move(*pixel(explorer, (1, 1)))
    page.mouse.down()
    page.mouse.move(*pixel(explorer, (1.5, 0.5)), steps=4)
    expect(explorer.locator(".verdicts.waiting")).to_have_text(before)
    reload(page)
    expect(explorer.locator(".verdicts:not(.waiting) .badge")).to_be_visible(timeout=60_000)
    reason = python(page, "explorer.report[0].reason")
    expect(explorer.locator(".verdicts")).to_contain_text(reason)
    assert reason not in before
    page.mouse.up()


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
