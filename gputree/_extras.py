"""Importing a package that only an extra installs."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        message = f"{error}. Install gputree's extra: pip install 'gputree[{extra}]'"
        raise ModuleNotFoundError(message, name=error.name) from error
