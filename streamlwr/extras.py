"""Importing what only an extra installs."""

import importlib
from typing import Any


class MissingExtra(ImportError):
    pass


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise MissingExtra(
            f"this needs {module.partition('.')[0]}, from the extra streamlwr[{extra}]. "
            f'In a clone of streamlwr, run: pip install ".[{extra}]"'
        ) from error
