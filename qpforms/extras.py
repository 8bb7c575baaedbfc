"""Imports of libraries that only an extra installs."""

import importlib
from types import ModuleType


def require(module: str, extra: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise ModuleNotFoundError(
            f'{error.name} is not installed. In a clone of qpforms, run: pip install ".[{extra}]"',
            name=error.name,
        ) from error
