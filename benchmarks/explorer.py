"""The time from a mouse move to the explorer's new picture, in JupyterLab; see docs/jupyter.md.

Run it from the clone's root, as `python -m benchmarks.explorer`.
"""

import tempfile
from pathlib import Path

import numpy as np
from playwright.sync_api import expect

from benchmarks.common import header, row
from tests.browser.lab import pixel, python, run_notebook

SETUP = """
import numpy as np, qpforms as qp
rng = np.random.default_rng(0)
y = rng.choice([-1, 1], 200)
X = rng.normal(size=(200, 2)) + 1.5 + np.outer(y, [1, 0])
explorer = qp.explore(X, y)
explorer
"""
# Each move is made as soon as the last one is painted, so leftover work delays it.
DRAG = """async (widget, [x, y]) => {
    const times = [];
    for (let k = 10; k < 50; k++) { // a move of under a few pixels is not yet a drag
        const start = performance.now();
        const drawn = new Promise((done) => {
            new MutationObserver(done).observe(widget.querySelector(".title"), { childList: true });
        });
        const at = { clientX: x + k, clientY: y };
        widget.querySelector(".plane").dispatchEvent(new PointerEvent("pointermove", at));
        await drawn;
        await new Promise((done) => requestAnimationFrame(() => setTimeout(done)));
        times.push(performance.now() - start);
    }
    return times;
}"""


def drag(page, program, kernel):
    # From the first points each time, or the dragged one would stop at the frame.
    state = f"dict(points=explorer._setup['points'], program={program!r}, kernel={kernel})"
    python(page, f"[setattr(explorer, *item) for item in {state}.items()]")
    widget = page.locator(".qpforms")
    expect(widget.locator(".verdicts.waiting")).to_have_count(0)
    start = pixel(widget, python(page, "explorer.X[0].tolist()"))
    page.mouse.move(*start)
    page.mouse.down()
    times = widget.evaluate(DRAG, list(start))
    page.mouse.up()
    return np.percentile(times, [50, 95])


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as root, run_notebook(Path(root), [SETUP]) as page:
        header("program", "kernel", "median, ms", "95th percentile")
        offered = python(page, "list(explorer._setup['programs'])")
        for kernel in ("None", "qp.RBF(0.5)"):
            # These classes overlap, so a drag leaves the hard margin's scene as it is.
            for program in (name for name in offered if name != "hard_margin"):
                row(program, kernel, *drag(page, program, kernel))
