"""A live picture of a program, whose data and parameters follow the mouse."""

from typing import TYPE_CHECKING

from numpy.typing import ArrayLike

from qpforms import extras
from qpforms.data.kernels.functions import Kernel
from qpforms.data.types import TableLike

if TYPE_CHECKING:
    from qpforms.explorer.widget import Explorer


def explore(
    X: TableLike,
    y: ArrayLike | None = None,
    *,
    program: str | None = None,
    C: float = 1.0,
    nu: float = 0.5,
    epsilon: float = 0.1,
    kernel: Kernel | None = None,
) -> "Explorer":
    """A notebook widget in which you drag the rows and see the program solved again.

    Parameters
    ----------
    X : table, shape (n, 1) or (n, 2)
        Up to 2,000 rows, which are copied. A regression takes one column.
    y : array_like, shape (n,), optional
        Two labels, or a regression's targets.
    program : str, optional
        By default "soft_margin" with labels, and "one_class_nu" without.
    C : float, default 1
    nu : float, default 0.5
    epsilon : float, default 0.1
        The half width of the tube of `svr`.
    kernel : RBF, optional

    Returns
    -------
    Explorer
        Read its state from `X`, `y`, `solution` and `report`. Set `program`, `C`, `nu`,
        `epsilon` or `kernel`.
    """
    widget = extras.require("qpforms.explorer.widget", "notebook")
    program = program or ("one_class_nu" if y is None else "soft_margin")
    return widget.Explorer(X, y, program=program, C=C, nu=nu, epsilon=epsilon, kernel=kernel)
