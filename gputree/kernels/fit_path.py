"""The record of which code grew a fit's trees. ``growth/plan.py`` chooses it."""

from collections.abc import Callable, Iterable
from typing import NamedTuple

# What each path does. The tuned paths come first, and the slowest last.
_DESCRIPTIONS = {
    "unknown": "The path of the fit was not recorded",
    "cpu_trees": "The trees grew in the CPU's tuned kernels",
    "cpu_sparse": "The trees grew from the table's stored values, in the CPU's sparse kernel",
    "cpu_rounds": "Whole rounds of boosting ran in the CPU's tuned kernel",
    "device_subtrees": "The trees were small enough to grow whole in the GPU's subtree kernels",
    "device_levels": "The trees grew in the GPU's level loop",
    "device_rounds": "Whole rounds of boosting ran in the GPU's level loop",
    "host_layout": "The trees grew on the GPU, but the host laid out their nodes",
    "host_levels": "The host planned levels of the trees one at a time",
    "host_search": "The host searched the histograms for the splits",
    "row_search": "The host searched the rows for the splits",
    "stepwise_rounds": "Python took each step of the boosting rounds",
}
_ORDER = {name: position for position, name in enumerate(_DESCRIPTIONS)}


class FitPath(NamedTuple):
    """How a fit ran. Every path gives the same model. ``str`` gives one sentence."""

    name: str
    reason: str = ""  # why a faster path was not taken; empty for a tuned path

    def __str__(self) -> str:
        # A later release may have saved a name that this one does not know.
        description = _DESCRIPTIONS.get(self.name, f"The fit took the path {self.name!r}")
        return f"{description}, because {self.reason}." if self.reason else f"{description}."


UNKNOWN = FitPath("unknown")
NotePath = Callable[[FitPath], None]


def ignore_path(path: FitPath) -> None:
    """The ``NotePath`` of a caller that keeps no record."""


def slowest(paths: Iterable[FitPath]) -> FitPath:
    """The path that stands for a whole fit, whose parts may have taken several."""
    return max(paths, key=lambda path: (_ORDER[path.name], path.reason), default=UNKNOWN)
