"""A kernel reads its arguments by position, so both declarations of a struct must agree."""

import ast
import re
from pathlib import Path

import pytest

from gputree.kernels import cuda

FOLDER = Path(cuda.__file__).parent
STRUCT = re.compile(r"^struct (\w+) \{\n(.*?)(?:^\};|^ *(?:DEVICE|static) )", re.M | re.S)
NUMBERS = {
    "bool": "np.bool_",
    "int": "np.int32",
    "i64": "np.int64",
    "u64": "np.uint64",
    "double": "np.float64",
}


def struct_name(name):
    return name.removeprefix("_").removeprefix("Device")


def structs_in_cuda(name):
    """The types and names of the fields of each struct that is called ``name``."""
    for path in FOLDER.rglob("*.cu*"):
        for found, body in STRUCT.findall(re.sub("//.*", "", path.read_text())):
            if found == name:
                fields = (field.rsplit(maxsplit=1) for field in body.split(";")[:-1])
                yield [
                    ("Array" if "*" in kind else NUMBERS.get(kind.strip(), kind.strip()), field)
                    for kind, field in fields
                ]


def arguments_in_python():
    """The named tuples of the launchers that hold device arrays or NumPy scalars."""
    for path in sorted(FOLDER.rglob("*.py")):
        for node in ast.parse(path.read_text()).body:
            if isinstance(node, ast.ClassDef) and "NamedTuple" in map(ast.unparse, node.bases):
                fields = [
                    (struct_name(ast.unparse(f.annotation).removesuffix(" | None")), f.target.id)
                    for f in node.body
                    if isinstance(f, ast.AnnAssign)
                ]
                if any(kind == "Array" or kind in NUMBERS.values() for kind, _ in fields):
                    yield pytest.param(node.name, fields, id=f"{path.stem}.{node.name}")


@pytest.mark.parametrize(("name", "fields"), list(arguments_in_python()))
def test_an_argument_has_the_same_fields_in_both_languages(name, fields):
    assert fields in list(structs_in_cuda(struct_name(name)))
