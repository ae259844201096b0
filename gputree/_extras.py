"""Importing a package that only an extra installs."""

from importlib import import_module
from types import ModuleType


def import_extra(module: str, extra: str) -> ModuleType:
    try:
        return import_module(module)
    except ModuleNotFoundError as error:
        raise ImportError(f"{error}. Install it: pip install 'gputree[{extra}]'") from error
