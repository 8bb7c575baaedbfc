"""Short plain-text forms of programs, arrays and tables."""

from collections.abc import Mapping, Sequence
from dataclasses import astuple

import numpy as np
from numpy.typing import ArrayLike

from qpforms.data.kernels.functions import RBF, Kernel, Polynomial, Precomputed
from qpforms.form.programs import Program, numbered_name
from qpforms.numerics.arrays import Array

SHOWN = 6


def title(
    program: Program, kernel: Kernel | None = None, values: Mapping[str, float] | None = None
) -> str:
    """A program by name and number, with its parameters and its kernel if it has them."""
    parts = [numbered_name(program)]
    parts += [f"{name} = {value:.6g}" for name, value in (values or {}).items()]
    if isinstance(kernel, RBF | Polynomial):
        settings = ", ".join(f"{setting:.3g}" for setting in astuple(kernel))
        parts.append(f"{type(kernel).__name__}({settings})")
    elif kernel is not None:
        parts.append(f"{'precomputed' if isinstance(kernel, Precomputed) else 'custom'} kernel")
    return ", ".join(parts)


def numbers(values: ArrayLike) -> str:
    array = np.asarray(values)
    if array.ndim == 0:
        return f"{array:.8g}"
    shown = ", ".join(f"{value:.6g}" for value in array.flat[:SHOWN])
    return f"[{shown}{f', ... {array.size:,} in all' if array.size > SHOWN else ''}]"


def largest_numbers(names: Sequence[str] | None, values: Array) -> str:
    """By name or position: all of a few numbers, or the largest of many."""
    is_long = len(values) > SHOWN
    places = np.argsort(-np.abs(values), kind="stable")[:SHOWN] if is_long else range(len(values))
    shown = ", ".join(f"{clip(names[j]) if names else f'[{j}]'}: {values[j]:.6g}" for j in places)
    return shown + (f" (the largest of {len(values):,})" if is_long else "")


def table(lines: Sequence[Sequence[str]], indent: str = "") -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def axis_names(columns: Sequence[str] | None, d: int) -> list[str]:
    """What to call the one or two axes of a picture."""
    return [clip(name) for name in columns or (["x"] if d == 1 else ["x₁", "x₂"])]


def clip(value: object, width: int = 40) -> str:
    """A user's name or label on one short line."""
    words = " ".join(str(value).splitlines())
    return words if len(words) <= width else words[: width - 1] + "…"
