"""Reading back what a picture holds."""

import numpy as np
from matplotlib import pyplot


def offscreen():
    pyplot.switch_backend("agg")
    yield
    pyplot.close("all")


def line(ax, label):
    (found,) = [each for each in ax.lines if each.get_label().startswith(label)]
    return found


def drawn(ax, label):
    points = line(ax, label).get_xydata()
    return points[np.isfinite(points).all(axis=1)]


def legend(ax):
    return [entry.get_text() for entry in ax.get_legend().get_texts()]
