"""The explorer of a regression in a real JupyterLab: `make test-browser`."""

import numpy as np
from lab import pixel, python, run_notebook
from playwright.sync_api import expect

# The flattest line within 0.5 of these is 1.5 x + 2.
SETUP = """
import qpforms as qp
explorer = qp.explore([0, 1, 2], [1.5, 3.5, 5.5], program="svr", C=100, epsilon=0.5)
explorer
"""


def test_the_tube_follows_its_width_and_the_targets(tmp_path):
    with run_notebook(tmp_path, [SETUP]) as page:
        explorer = page.locator(".qpforms")
        values = explorer.locator(".values")
        expect(values).to_contain_text("w = (1.5)")
        explorer.get_by_label("exact epsilon").fill("1")
        page.keyboard.press("Enter")
        expect(values).to_contain_text("w = (1)")

        page.mouse.move(*pixel(explorer, (1, 3.5)))
        expect(explorer.locator(".hint")).to_have_text("Row 1 is inside the tube, so α = 0.")
        page.mouse.down()
        page.mouse.move(*pixel(explorer, (1, 5.8)), steps=4)
        page.mouse.up()
        expect(explorer.locator(".verdicts.waiting")).to_have_count(0)
        np.testing.assert_allclose(python(page, "explorer.y.tolist()"), [1.5, 5.8, 5.5], atol=0.03)

        explorer.get_by_label("program").select_option("nu_svr")
        expect(values).to_contain_text("ε = ")
        expect(explorer.get_by_label("epsilon", exact=True)).to_be_hidden()
