"""A live picture of a program, whose data and parameters follow the mouse."""

from typing import TYPE_CHECKING, Any

from qpforms import extras

if TYPE_CHECKING:
    from qpforms.explorer.widget import Explorer


def explore(
    X: Any,
    y: Any = None,
    *,
    program: str | None = None,
    C: float = 1.0,
    nu: float = 0.5,
    kernel: Any = None,
) -> "Explorer":
    """A notebook widget on up to 2,000 rows of one or two columns, which are copied.

    It starts with `soft_margin` if there are labels and `one_class_nu` if not. Read its present
    state from `.X`, `.y`, `.solution` and `.report`; set `.program`, `.C`, `.nu` or `.kernel`.
    """
    widget = extras.require("qpforms.explorer.widget", "notebook")
    program = program or ("one_class_nu" if y is None else "soft_margin")
    return widget.Explorer(X, y, program=program, C=C, nu=nu, kernel=kernel)
