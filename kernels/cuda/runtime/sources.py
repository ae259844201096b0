"""The text and the options with which a ``.cu`` file is compiled.

What both languages need is written once, in Python. A CUDA file imports it with a line such as

    #pragma from gputree.kernels.layouts import COUNT, NODE

A number becomes a ``constexpr``, an ``IntEnum`` a struct of an enum, and a record dtype or a named
tuple of numbers a struct whose name is in CamelCase. ``*`` stands for the module's public numbers.
"""

import importlib
import re
from enum import EnumType
from functools import cache
from pathlib import Path
from typing import Any, TypeAlias

import numpy as np

Macros: TypeAlias = tuple[tuple[str, str], ...]

# A fused multiply-add rounds once where the CPU rounds twice.
COMPILE_OPTIONS = ("--std=c++17", "--fmad=false")

_FOLDER = Path(__file__).parents[1]
_INCLUDE = re.compile(r'\s*#\s*include\s+("[^"]+"|\w+)')
_IMPORT = re.compile(r"#pragma from (\S+) import (.+)")
_C_TYPES = {
    "bool": "bool",
    "int8": "signed char",
    "uint8": "unsigned char",
    "int16": "short",
    "uint16": "unsigned short",
    "int32": "int",
    "uint32": "unsigned int",
    "int64": "long long",
    "uint64": "unsigned long long",
    "float32": "float",
    "float64": "double",
}


def source(file: str, **defines: object) -> str:
    """The text that is compiled for ``<file>.cu``: the macros, then the file with its headers.

    A dtype defines a macro as its C type, a bool as 0 or 1, and anything else as its text.
    """
    return with_macros(file, as_macros(defines))


def as_macros(defines: dict[str, Any]) -> Macros:
    def text(value: Any) -> str:
        if isinstance(value, np.dtype | type):
            return _C_TYPES[np.dtype(value).name]
        return str(int(value) if isinstance(value, bool | np.bool_) else value)

    return tuple((name, text(value)) for name, value in sorted(defines.items()))


@cache
def with_macros(file: str, macros: Macros) -> str:
    header = "".join(f"#define {name} {text}\n" for name, text in macros)
    return header + _with_headers(_FOLDER / f"{file}.cu", dict(macros), set())


def _with_headers(path: Path, macros: dict[str, str], seen: set[Path]) -> str:
    """Paste each header in at its first ``#include``: CuPy's disk cache hashes only this text."""
    if path in seen:
        return ""
    seen.add(path)
    lines = [f'#line 1 "{path.name}"']
    for number, line in enumerate(path.read_text(encoding="utf-8").splitlines(), 1):
        if include := _INCLUDE.match(line):
            name = macros.get(include[1], include[1]).strip('"')  # A macro may name the header.
            lines.append(_with_headers((path.parent / name).resolve(), macros, seen))
            lines.append(f'#line {number + 1} "{path.name}"')
        elif imported := _IMPORT.match(line):
            lines.append(_declarations(*imported.groups()))
        else:
            lines.append("" if line.strip() == "#pragma once" else line)
    return "\n".join(lines) + "\n"


def _declarations(module: str, names: str) -> str:
    """They take one line, so that the compiler's line numbers stay true."""
    values = vars(importlib.import_module(module))
    numbers = [name for name in values if name[0].isupper() and type(values[name]) in (int, float)]
    chosen = numbers if names == "*" else names.split(", ")
    return " ".join(_declaration(name, values[name]) for name in chosen)


def _declaration(name: str, value: Any) -> str:
    if hasattr(value, "_fields"):
        value = np.dtype(list(value.__annotations__.items()))
    if isinstance(value, np.dtype):
        fields = (f"{_C_TYPES[value[field].name]} {field};" for field in value.names or ())
        name = name.title().replace("_", "") if name.isupper() else name
        return f"struct {name} {{ {' '.join(fields)} }};"
    if isinstance(value, EnumType):
        members = (f"{key} = {getattr(value, key)}" for key in value.__members__)
        return f"struct {name} {{ enum {{ {', '.join(members)} }}; }};"
    fits_int = type(value) is int and abs(value) < 2**31
    dtype = np.dtype(np.int32) if fits_int else np.asarray(value).dtype
    text = value.hex() if dtype.kind == "f" else f"{value:#x}"
    return f"[[maybe_unused]] constexpr {_C_TYPES[dtype.name]} {name} = {text};"
