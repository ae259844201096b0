"""The examples in the manual and in docstrings run. Those that ask for CUDA get the emulator."""

import doctest
import importlib
import re
import shutil
from contextlib import nullcontext
from pathlib import Path
from pkgutil import resolve_name

import matplotlib
import pytest

import gputree
from gputree.comparison import runner
from tests.emulator import emulated_gpu

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
MODULES = [
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")
    for path in sorted(ROOT.glob("gputree/**/*.py"))
    if ">>> " in path.read_text("utf-8")
]


@pytest.fixture(autouse=True)
def beside_the_examples(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "examples", tmp_path / "examples")
    monkeypatch.chdir(tmp_path)
    matplotlib.use("agg")  # An earlier test of the command line may have left it at "svg".


@pytest.mark.parametrize("name", MODULES)
def test_the_docstrings_examples_give_what_they_show(name):
    try:
        module = importlib.import_module(name)
    except ModuleNotFoundError as error:
        pytest.skip(f"needs {error.name}")
    failed, attempted = doctest.testmod(module, verbose=False)
    assert attempted
    assert not failed


def reference_entries():
    pages = (page.read_text("utf-8") for page in ROOT.glob("docs/reference/*.md"))
    return {name for text in pages for name in re.findall(r"^::: (\S+)", text, re.MULTILINE)}


def test_the_reference_has_every_public_name():
    public = {f"gputree.{name}" for name in dir(gputree) if not name.startswith("_")}
    assert public - reference_entries() == set()


@pytest.mark.parametrize("name", sorted(reference_entries()))
def test_all_in_the_reference_has_a_docstring(name):
    entry = resolve_name(name)
    # The reference shows a module as the names in its ``__all__``.
    shown = [getattr(entry, member) for member in getattr(entry, "__all__", ())] or [entry]
    assert [item for item in shown if not item.__doc__] == []


def examples_of(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


def run_here(*arguments, limit, environment, run=runner.run):
    """``tests/comparison`` tries the contestants' processes, each of which takes seconds."""
    return run(*arguments, in_process=True)


@pytest.mark.parametrize("page", list(filter(examples_of, PAGES)), ids=lambda page: page.name)
def test_the_examples_run(page, monkeypatch):
    monkeypatch.setattr(runner, "run", run_here)
    names = {"__name__": "example"}
    for example in examples_of(page):
        for optional in re.findall(r"^(?:import|from) (lightgbm|mlflow)\b", example, re.MULTILINE):
            pytest.importorskip(optional)
        with emulated_gpu(checks=False) if re.search("cuda|cupy", example) else nullcontext():
            exec(compile(example, page.name, "exec"), names)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_lead_somewhere(page):
    targets = re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8"))
    assert [target for target in targets if not (page.parent / target).exists()] == []
