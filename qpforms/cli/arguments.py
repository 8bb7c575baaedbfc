"""The options of the command. This imports nothing heavy, so that --help is quick."""

import argparse
import codecs
from contextlib import suppress
from pathlib import Path

from qpforms import __version__
from qpforms.cli.files import DELIMITERS

DECIMALS = {"point": ".", "comma": ",", ".": ".", ",": ","}
FILE_HELP = "delimited text, ARFF, LIBSVM, Parquet, .npy or .npz, compressed or not"
EXIT_CODES = "Exit codes: 0 success, 1 a failed or uncertified result, 2 bad input."


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(
        prog="qpforms",
        description="The quadratic programs behind SVMs, solved with proof.",
        epilog=EXIT_CODES,
    )
    root.add_argument("--version", action="version", version=f"qpforms {__version__}")
    commands = root.add_subparsers(dest="command", required=True)

    check = commands.add_parser("check", help="test Propositions 1-3", epilog=EXIT_CODES)
    add = check.add_argument
    add("file", metavar="FILE", type=Path, nargs="?", help=f"{FILE_HELP} (default: the wine data)")
    add("--nu", type=float, default=0.5, help="nu for Proposition 1 (default 0.5)")
    add("--C", type=float, default=1.0, help="C for the other two (default 1)")
    _add_shared(check)
    check.set_defaults(positive=[], predict=None)

    solve = commands.add_parser("solve", help="solve one program on a file", epilog=EXIT_CODES)
    add = solve.add_argument
    add(
        "program",
        metavar="PROGRAM",
        help="one_class_nu, one_class_c, soft_margin, hard_margin, paired, paired_no_offset, "
        "nu_svc, svr, nu_svr, svdd, or its equation's number",
    )
    add("file", metavar="FILE", type=Path, help=FILE_HELP)
    add("--nu", type=float, help="nu for the programs that have one (default 0.5)")
    add("--C", type=float, help="C for the programs that have one (default 1)")
    add("--epsilon", type=float, help="the half-width of svr's tube (default 0.1)")
    add("--positive", metavar="CLASS", action="append", default=[], help="a class to take as +1")
    add("--tol", type=float, default=1e-8, help="the relative gap to prove (default 1e-8)")
    add("--time-limit", metavar="SECONDS", type=float, help="stop the solver after this long")
    add("--predict", metavar="FILE", type=Path, help="score another file with the solved model")
    add("--table", metavar="PATH", type=Path, help="write each row's results as CSV")
    add("--plot", metavar="PATH", type=Path, help="draw the boundary as .png, .svg or .pdf")
    _add_shared(solve)
    return root


def _add_shared(command: argparse.ArgumentParser) -> None:
    command.add_argument("--json", action="store_true", help="print JSON instead of a summary")

    add = command.add_argument_group("columns, by name or position from 0 (-1: last)").add_argument
    add("--label", metavar="COLUMN", help="the labels, or a regression's targets")
    add("--ignore", metavar="COLUMNS", action="append", default=[], help="columns to leave out")
    add("--weights", metavar="COLUMN", help="each row's weight")
    add("--id", metavar="COLUMN", help="each row's name, for --table; none keeps id as a feature")
    add("--one-hot", action="store_true", help="encode each word as a column of 0 and 1")
    add("--drop-incomplete", action="store_true", help="leave out rows with a missing cell")

    add = command.add_argument_group("kernel and solver").add_argument
    kernels = ["linear", "rbf", "poly", "precomputed"]
    add("--kernel", type=str.lower, choices=kernels, default="linear", help="(default linear)")
    add("--gamma", type=_gamma, help="for rbf and poly: a number, scale (default) or auto")
    add("--degree", type=int, help="for poly (default 3)")
    add("--coef0", type=float, help="for poly (default 0)")
    add("--solver", type=str.lower, default="auto", help="auto (default), smo, clarabel, osqp, ...")

    add = command.add_argument_group("text files, where the layout is in doubt").add_argument
    add("--delimiter", type=_delimiter, help="comma, semicolon, tab, space, or any one character")
    add("--decimal", choices=DECIMALS, metavar="{point,comma}", help="the decimal mark")
    add("--header", action=argparse.BooleanOptionalAction, help="whether the first line has names")
    add("--skip", metavar="N", type=_count, default=0, help="pass over the first N lines")
    add("--encoding", type=_encoding, help="if it is not UTF-8, UTF-16 or Windows-1252")


def _gamma(text: str) -> float | str:
    with suppress(ValueError):
        return float(text)
    return text.lower()


def _delimiter(text: str) -> str:
    by_name = {name: sign for sign, name in DELIMITERS.items()} | {"\\t": "\t"}
    delimiter = by_name.get(text.lower(), text)
    if len(delimiter) != 1 or delimiter in '"\r\n':
        raise argparse.ArgumentTypeError(f"{text!r} is not a delimiter's name, or one character")
    return delimiter


def _count(text: str) -> int:
    if not text.isdecimal():
        raise argparse.ArgumentTypeError(f"{text!r} is not a number of lines")
    return int(text)


def _encoding(text: str) -> str:
    try:
        return codecs.lookup(text).name
    except LookupError as error:
        raise argparse.ArgumentTypeError(str(error)) from None
