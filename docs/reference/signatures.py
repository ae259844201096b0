"""Make the parameters in the reference agree with the signatures. MkDocs loads this file."""

import inspect
import re
from pkgutil import resolve_name
from typing import Any

import griffe


class Signatures(griffe.Extension):
    def on_class_members(self, *, cls: griffe.Class, **_: Any) -> None:
        """Add the ``__init__`` that ``@parameters`` writes, which the source does not show."""
        if not any(decorator.callable_path.endswith(".parameters") for decorator in cls.decorators):
            return
        parameters = griffe.Parameters(griffe.Parameter("self"))
        for name, parameter in inspect.signature(resolve_name(cls.path)).parameters.items():
            kind = griffe.ParameterKind[parameter.kind.name.lower()]
            parameters.add(griffe.Parameter(name, kind=kind, default=repr(parameter.default)))
        cls.set_member("__init__", griffe.Function("__init__", parameters=parameters))

    def on_class(self, *, cls: griffe.Class, **_: Any) -> None:
        _correct_parameters(cls)

    def on_function(self, *, func: griffe.Function, **_: Any) -> None:
        _correct_parameters(func)


def _correct_parameters(owner: griffe.Class | griffe.Function) -> None:
    """Where one line lists several names, the parser gives all the first's type and default."""
    if owner.docstring is None:
        return
    lines_without_type = re.findall(r"^\w+(?:, \w+)*$", owner.docstring.value, re.MULTILINE)
    untyped = {name for line in lines_without_type for name in line.split(", ")}
    defaults = {parameter.name: parameter.default for parameter in owner.parameters}
    for section in owner.docstring.parsed:
        if isinstance(section, griffe.DocstringSectionParameters):
            for parameter in section.value:
                parameter.value = defaults.get(parameter.name)
                if parameter.name in untyped:
                    parameter.annotation = None
