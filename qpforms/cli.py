"""The `qpforms` command."""

import argparse
import sys
from collections.abc import Sequence

from qpforms.errors import InputError


def main(argv: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(
        prog="qpforms", description="The quadratic programs behind SVMs, solved with proof."
    )
    commands = parser.add_subparsers(dest="command", required=True)
    check = commands.add_parser("check", help="test Propositions 1-3 on the wine data")
    check.add_argument("--nu", type=float, default=0.5, help="nu for Proposition 1 (default 0.5)")
    check.add_argument("--C", type=float, default=1.0, help="C for the other two (default 1)")
    arguments = parser.parse_args(argv)
    try:
        return _check(arguments.nu, arguments.C)
    except InputError as error:
        print(f"qpforms: {error}", file=sys.stderr)
        return 2


def _check(nu: float, C: float) -> int:
    from sklearn.datasets import load_wine
    from sklearn.preprocessing import minmax_scale

    from qpforms import text
    from qpforms.propositions import check_propositions

    X = minmax_scale(load_wine(return_X_y=True)[0])
    native, clarabel = (check_propositions(X, nu=nu, C=C, solver=s) for s in ("auto", "clarabel"))
    print(f"Wine (UCI), min-max scaled: {X.shape[0]} rows, {X.shape[1]} columns.\n\n{native}\n")
    lines = [("", "native", "worst KKT", "Clarabel", "worst KKT")]
    for checks in zip(native, clarabel, strict=True):
        cells = [(c.verdict, f"{max(s.kkt.worst for s in c.solutions):.0e}") for c in checks]
        lines.append((checks[0].name, *cells[0], *cells[1]))
    print(text.table(lines))
    return int(any(check.verdict in ("fails", "inconclusive") for check in native))
