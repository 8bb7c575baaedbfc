"""The `qpforms` command; see docs/command-line.md."""

import ctypes
import io
import logging
import os
import sys
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, redirect_stdout

from qpforms.cli.arguments import parser
from qpforms.errors import AccuracyWarning, InputError, QPFormsError

FAILED, BAD_INPUT, INTERRUPTED = 1, 2, 130
STDOUT, STDERR = 1, 2  # file descriptors


def main(argv: Sequence[str] | None = None) -> int:
    if isinstance(sys.stdout, io.TextIOWrapper):  # for terminals that lack Greek
        sys.stdout.reconfigure(errors="backslashreplace")
    arguments = parser().parse_args(argv)
    logging.getLogger("bs4").setLevel(logging.ERROR)  # a file that is no text gets our own message
    try:
        # The report gives every status. Nothing else may reach stdout, and OSQP prints its errors.
        with (
            warnings.catch_warnings(action="ignore", category=AccuracyWarning),
            redirect_stdout(sys.stderr),
            _redirect_c_stdout(),
        ):
            from qpforms.cli import commands  # slow to import, and not needed for --help

            report, succeeded = getattr(commands, arguments.command)(arguments)
        print(report, flush=True)
        return 0 if succeeded else FAILED
    except BrokenPipeError:  # a reader such as `head` has seen enough
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return FAILED
    except (InputError, OSError, ModuleNotFoundError) as error:
        return _stop(error, BAD_INPUT)
    except QPFormsError as error:
        return _stop(error, FAILED)
    except MemoryError as error:
        return _stop(f"Out of memory. {error}", FAILED)
    except KeyboardInterrupt:
        return _stop("Interrupted.", INTERRUPTED)


@contextmanager
def _redirect_c_stdout() -> Iterator[None]:
    """Send to stderr what compiled libraries print, since that never passes through sys.stdout."""
    if sys.__stdout__ is None:  # the process was started without one
        yield
        return
    _flush_stdout()
    with open(os.devnull, "wb") as nowhere:
        original = os.dup(STDOUT)
        try:
            os.dup2(STDERR if sys.__stderr__ else nowhere.fileno(), STDOUT)
            yield
        finally:
            _flush_stdout()  # or C would write its buffer at exit, after the report
            os.dup2(original, STDOUT)
            os.close(original)


def _flush_stdout() -> None:
    if sys.__stdout__ is not None:
        sys.__stdout__.flush()
    c_library = ctypes.CDLL("ucrtbase" if sys.platform == "win32" else None)
    c_library.fflush(None)


def _stop(reason: object, code: int) -> int:
    print(f"qpforms: {reason}", file=sys.stderr)
    return code
