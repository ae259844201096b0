"""The best cut on a classifier's probability, and the words that describe it."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from gputree import metrics
from gputree.cli._terminal import figure
from gputree.cli.inputs.examples import Examples
from gputree.cli.report.rows import Study
from gputree.metrics._cuts import AMS_REGULARIZATION, MIN_BACKGROUND


class CutOptions(NamedTuple):
    """The command's flags for the cut. Each is None unless it was given."""

    goal: Any
    yields: tuple[float, float] | None
    min_background: float | None
    ams_regularization: float | None


@dataclass(frozen=True)
class BestCut:
    """A scan of the scored rows, its best cut, and what the weights were scaled to."""

    scan: metrics.CutScan
    goal: Any
    cut: metrics.Cut
    yields: tuple[float, float]
    scaled_to: str  # in words

    @property
    def rule(self) -> str:
        if np.isinf(self.cut.threshold):
            return "no cut"
        return f"probability of {self.scan.signal} > {self.cut.threshold_text}"

    def facts(self) -> dict[str, str]:
        """A table for the terminal and for the page."""
        cut = self.cut
        return {
            "cut": self.rule,
            "signal S": _with_error(cut.s, cut.s_error),
            "background B": _with_error(cut.b, cut.b_error),
            "effective background rows": f"{cut.effective_background:,.1f}",
            "AMS": _with_error(cut.ams, cut.ams_error),
            "S / sqrt(S + B)": figure(cut.significance),
            "efficiency": figure(cut.efficiency),
            "purity": figure(cut.purity),
        }

    def explanation(self) -> str:
        """How the cut was chosen, and what its figures mean."""
        goal = "AMS" if self.goal == "ams" else self.goal.replace("_", " x ")
        least = MIN_BACKGROUND if self.scan.min_background is None else self.scan.min_background
        among = f"the cuts that keep at least {least:g} effective rows of background"
        if not self.scan.is_reliable.any():
            among = "all cuts, none of which keeps enough background to be believed"
        signal, background = (f"{total:,.6g}" for total in self.yields)
        return (
            f"The best {goal} of {among}. Weights add up to {self.scaled_to}: {signal} of signal "
            f"and {background} of background. AMS adds {self.scan.ams_regularization:g} to B."
        )

    def as_json(self) -> dict[str, Any]:
        cut = self.cut
        return {
            **cut._asdict(),
            **vars(cut),
            "threshold": float(cut.threshold_text),
            "signal": self.scan.signal,
            "goal": self.goal,
            "yields": self.yields,
            "reliable": bool(self.scan.is_reliable.any()),
        }


def best_cut(study: Study, options: CutOptions) -> BestCut | None:
    """None unless there is a signal class, and the rows hold both signal and background."""
    if study.signal is None:
        return None
    rows = study.rows
    if min(_totals(rows, study.signal)) <= 0 or min(_totals(study.whole, study.signal)) <= 0:
        return None
    yields = options.yields or _totals(study.whole, study.signal)
    added = options.ams_regularization
    scan = metrics.cut_scan(
        rows.y,
        study.probability(study.signal),
        rows.weight,
        signal=study.signal,
        yields=yields,
        min_background=options.min_background,
        ams_regularization=AMS_REGULARIZATION if added is None else added,
    )
    scaled_to = "the given yields" if options.yields else "those of the whole file"
    goal: Any = options.goal or "ams"
    return BestCut(scan, goal, scan.best(goal), yields, scaled_to)


def _with_error(value: float, error: float) -> str:
    """Both to the decimals that two digits of the error need."""
    if not 1e-6 < error < 1e15:
        return f"{figure(value)} +- {figure(error)}"
    decimals = max(0, 1 - int(np.floor(np.log10(error))))
    return f"{value:,.{decimals}f} +- {error:,.{decimals}f}"


def _totals(rows: Examples, signal: Any) -> tuple[float, float]:
    weights = rows.weights_or_ones()
    return float(weights[rows.y == signal].sum()), float(weights[rows.y != signal].sum())
