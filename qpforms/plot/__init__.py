"""Pictures of Solutions and checks; see docs/jupyter.md.

Each function takes `ax=None` and returns the matplotlib Axes that it drew on.
"""

from qpforms.plot.accuracy import convergence, kkt
from qpforms.plot.curves import path
from qpforms.plot.geometry import boundary
from qpforms.plot.margins import duals, scores
from qpforms.plot.proofs import offset, pairing

__all__ = ["boundary", "convergence", "duals", "kkt", "offset", "pairing", "path", "scores"]
