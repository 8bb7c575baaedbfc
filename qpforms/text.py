"""Short plain-text forms of arrays and tables."""

from collections.abc import Sequence
from typing import Any

import numpy as np

SHOWN = 6


def numbers(values: Any) -> str:
    array = np.asarray(values)
    if array.ndim == 0:
        return f"{array:.8g}"
    shown = ", ".join(f"{value:.6g}" for value in array.flat[:SHOWN])
    return f"[{shown}{f', ... {array.size:,} in all' if array.size > SHOWN else ''}]"


def indices(rows: Any) -> str:
    return ", ".join(map(str, rows[: 2 * SHOWN])) + (", ..." if len(rows) > 2 * SHOWN else "")


def table(lines: Sequence[Sequence[str]], indent: str = "") -> str:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return "\n".join(indent + "  ".join(map(str.ljust, line, widths)).rstrip() for line in lines)


def clip(value: Any, width: int) -> str:
    """A user's name or label on one short line."""
    words = " ".join(str(value).splitlines())
    return words if len(words) <= width else words[: width - 1] + "…"
