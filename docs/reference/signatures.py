"""Show the estimators' signatures in the reference.

mkdocstrings reads the source without running it, so it cannot see the ``__init__`` that the
decorator ``@parameters`` writes.
"""

import inspect
from pkgutil import resolve_name
from typing import Any

import griffe


class Signatures(griffe.Extension):
    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        if not any(decorator.callable_path.endswith(".parameters") for decorator in cls.decorators):
            return
        parameters = griffe.Parameters(griffe.Parameter("self"))
        for name, parameter in inspect.signature(resolve_name(cls.path)).parameters.items():
            kind = griffe.ParameterKind[parameter.kind.name.lower()]
            parameters.add(griffe.Parameter(name, kind=kind, default=repr(parameter.default)))
            cls.members.pop(name, None)  # It would be listed again, as an attribute.
        cls.set_member("__init__", griffe.Function("__init__", parameters=parameters))
