"""An axis of the explorer, with tick labels that stay short whatever the data's units."""

import math
from typing import Any

MOST_TICKS = 7
# Labels are written as they are if their digits lie within these powers of ten.
LOWEST_DIGIT, HIGHEST_DIGIT = -3, 4
MOST_DIGITS = 4  # beyond this many, labels are measured from one tick


def axis(low: float, high: float, name: str) -> dict[str, Any]:
    """What is taken out of the labels goes into the name, as in "(x − 1000000) / 1e-6"."""
    digit, step = _step(high - low)
    unit = 10.0**digit
    # Ticks are counted in whole units, so that no label shows a rounding error.
    first = math.ceil(low / unit / step) * step
    counts = range(first, math.floor(high / unit) + 1, step)
    digits = _digits(counts)

    shared = 0
    if digits > MOST_DIGITS:
        shared = min(counts, key=lambda count: len(str(abs(count)).rstrip("0")))  # the roundest
        name = f"{name} {'−' if shared > 0 else '+'} {float(f'{abs(shared)}e{digit}'):.16g}"
        digits = _digits(range(first - shared, counts.stop - shared, step))
    exponent = 0
    if digit < LOWEST_DIGIT or digit + digits - 1 > HIGHEST_DIGIT:
        exponent = digit + digits - 1
        name = f"({name}) / 1e{exponent}" if shared else f"{name} / 1e{exponent}"

    labels = (f"{(count - shared) * 10.0 ** (digit - exponent):g}" for count in counts)
    ticks = [
        [count * unit, label.replace("-", "−")] for count, label in zip(counts, labels, strict=True)
    ]
    return {"low": float(low), "high": float(high), "name": name, "ticks": ticks}


def _step(span: float) -> tuple[int, int]:
    """The distance between ticks, as a power of ten and 1, 2 or 5 of it."""
    least = span / MOST_TICKS
    digit = math.floor(math.log10(least))
    for step in (1, 2, 5):
        if step * 10.0**digit >= least:
            return digit, step
    return digit + 1, 1


def _digits(counts: range) -> int:
    return len(str(max(abs(counts.start), abs(counts[-1]))))
