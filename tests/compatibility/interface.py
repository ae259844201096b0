"""The public names, arguments and flags, as plain data.

``python -m tests.compatibility.interface`` writes them to ``interface.json``, at a release.
"""

import inspect
import json
from importlib import import_module
from pathlib import Path

from typer.main import get_command

from gputree.cli._app import app

FILE = Path(__file__).with_name("interface.json")
_MODULES = ("", ".data.files", ".distributed", ".export", ".metrics", ".plot")
# Public methods return these, though no package exports them.
_RETURNED = {
    "gputree.model.tree": ("Branch", "Tree"),
    "gputree.estimators.gains": ("SplitGains",),
    "gputree.estimators.summary": ("Summary",),
}


def arguments(function):
    """Each argument as ``name``, ``*name`` if only by keyword, and with ``=default``."""
    found = []
    for name, argument in inspect.signature(function).parameters.items():
        star = "*" * (argument.kind in (argument.KEYWORD_ONLY, argument.VAR_KEYWORD))
        default = "" if argument.default is argument.empty else f"={argument.default!r}"
        found.append(star + name + default)
    return found


def _members(kind):
    inherited = {
        name
        for base in kind.__mro__
        if not base.__module__.startswith("gputree")
        for name in vars(base)
    }
    for name in dir(kind):
        if not name.startswith(("_", "set_")):
            member = getattr(kind, name)
            ours = getattr(member, "__module__", None) or ""
            if inspect.isroutine(member) and ours.startswith("gputree"):
                yield name, arguments(member)
            elif (name not in inherited and not hasattr(kind, "get_params")) or name.endswith("_"):
                yield name, []


def describe():
    listed = {f"gputree{name}": import_module(f"gputree{name}").__all__ for name in _MODULES}
    found = {}
    for module, names in (listed | _RETURNED).items():
        for name in names:
            value = getattr(import_module(module), name)
            is_code = inspect.isclass(value) or inspect.isfunction(value)
            found[f"{module}.{name}"] = arguments(value) if is_code else []
            if inspect.isclass(value):
                found |= {f"{module}.{name}.{member}": args for member, args in _members(value)}
    for name, command in get_command(app).commands.items():
        flags = (flag for option in command.params for flag in option.opts + option.secondary_opts)
        found[f"gputree {name}"] = [f"*{flag}" if flag[0] == "-" else flag for flag in flags]
    return found


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(args)}" for name, args in describe().items())
    FILE.write_text("{\n" + ",\n".join(lines) + "\n}\n")
