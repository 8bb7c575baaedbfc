"""CPU times of the pictures, the rich display and the explorer; see docs/jupyter.md."""

import io
import time
import timeit

import numpy as np
from matplotlib import pyplot

import qpforms as qp
from qpforms import plot


def clouds(n, d):
    rng = np.random.default_rng(0)
    y = rng.choice([-1, 1], n)
    X = rng.normal(size=(n, d)) + 1.5
    X[:, 0] += y
    return X, y


def best(call):
    return min(timeit.repeat(call, number=1, repeat=3, timer=time.process_time))


def pictures(n, d):
    X, y = clouds(n, d)
    solution, report = qp.solve(qp.soft_margin(X, y, C=1)), qp.check_propositions(X)
    subjects = dict.fromkeys([plot.boundary, plot.scores, plot.duals, plot.kkt], solution)
    for draw, subject in (subjects | {plot.pairing: report[0], plot.offset: report[1]}).items():

        def to_png(draw=draw, subject=subject):
            draw(subject).figure.savefig(io.BytesIO(), format="png", bbox_inches="tight")
            pyplot.close()

        print(f"{draw.__name__:9} {n:,} × {d}: {best(to_png):.2f} s")


def display(n):
    solution = qp.solve(qp.soft_margin(*clouds(n, 2), C=1))
    size = len(solution._repr_html_())
    print(f"HTML of {n:,} rows: {best(solution._repr_html_):.2f} s, {size:,} characters")


def explorer(n, program, kernel):
    """From a drag's message to the replies, at random C and ν. A slider move does less."""
    X, y = clouds(n, 2)
    if program == "hard_margin":
        X[:, 0] += 3 * y
    widget = qp.explore(X, y, program=program, kernel=kernel)
    rng, stamps, seconds = np.random.default_rng(1), {}, []

    widget.observe(lambda _: stamps.update(picture=time.process_time()), "_scene")
    for _ in range(40):
        widget.set_state({"C": 10 ** rng.uniform(-3, 3), "nu": rng.uniform(0.05, 1)})
        points = np.array(widget.points)
        points[rng.choice(widget.solution.support) % n, :2] += rng.normal(scale=0.1, size=2)
        start = time.process_time()
        widget.set_state({"points": points.tolist()})
        seconds.append([stamps["picture"] - start, time.process_time() - start])
    picture, everything = 1000 * np.percentile(seconds, [50, 95], axis=0).T
    print(
        f"explorer, {program:16} {'RBF' if kernel else 'linear':6} (median, 95th percentile): "
        f"picture {picture.round()} ms, with verdicts {everything.round()} ms"
    )


if __name__ == "__main__":
    pyplot.switch_backend("agg")
    for d in (2, 100):
        pictures(100_000, d)
    display(1_000_000)
    for kernel in (None, qp.RBF(0.5)):
        for program in qp.PROGRAMS:
            explorer(200, program, kernel)
