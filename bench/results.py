"""What was measured, and the JSON file that collects it over one run or several."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from statistics import median
from typing import NamedTuple

from gputree.comparison.contestants import OURS

OURS_ON_A_TENTH = "gputree, a tenth of the rows"


@dataclass
class Result:
    """One contestant on one case. What the case does not measure stays None."""

    run: str  # when the run began; results that share it were timed in alternation
    version: str | None = None
    seconds: list[float] = field(default_factory=list)
    device: str | None = None
    over: float | None = None  # the time limit, if it was stopped there before any result
    problem: str | None = None
    whole: bool = False  # it had all its turns, and did not fail
    score: float | None = None  # the mean over its turns, each with another seed
    loss: float | None = None  # likewise: the log loss, or the RMSE
    input_bytes: int | None = None
    peak_bytes: int | None = None  # during the timed call, beyond what was held before it
    model_bytes: int | None = None
    file_bytes: int | None = None
    nodes: int | None = None
    said_compiling: bool | None = None
    error: float | None = None  # the largest of its SHAP values' errors

    @property
    def time(self) -> float | None:
        """The median time, or the lower bound that a time limit gives."""
        return median(self.seconds) if self.seconds else self.over


class Ratio(NamedTuple):
    """How many times as long one contestant took as another."""

    median: float
    least: float
    most: float
    lower_bound: bool

    def __str__(self) -> str:
        if self.lower_bound:
            return f"over {self.median:.2f}x"
        spread = f" ({self.least:.2f} to {self.most:.2f})" if self.least < self.most else ""
        return f"{self.median:.2f}x{spread}"


def ratio(theirs: Result, ours: Result) -> Ratio | None:
    """Divide times round by round or, where the rounds do not match, every time by every other."""
    times = theirs.seconds or ([theirs.over] if theirs.over else [])
    if theirs.run == ours.run and len(times) == len(ours.seconds):
        ratios = [a / b for a, b in zip(times, ours.seconds, strict=True)]
    else:
        ratios = [a / b for a in times for b in ours.seconds]
    return Ratio(median(ratios), min(ratios), max(ratios), not theirs.seconds) if ratios else None


@dataclass
class Record:
    """One case: the work as it was run, and each contestant's result."""

    work: str
    results: dict[str, Result]

    def ratios(self) -> dict[str, Ratio]:
        """Divide each peer's time by gputree's, where both have one."""
        if OURS not in self.results:
            return {}
        peers = (who for who in self.results if who not in (OURS, OURS_ON_A_TENTH))
        return {p: r for p in peers if (r := ratio(self.results[p], self.results[OURS]))}


@dataclass
class Sheet:
    """Records that share a machine, a device, a scale and a number of threads."""

    machine: str
    scale: float
    threads: int
    records: dict[str, Record] = field(default_factory=dict)
    device: str = "cpu"

    @property
    def setup(self) -> str:
        return (
            f"{self.machine}; device: {self.device}; threads: {self.threads}; scale: {self.scale:g}"
        )

    def results(self, name: str) -> dict[str, Result]:
        return self.records[name].results if name in self.records else {}

    def merge(self, name: str, record: Record) -> None:
        """Take new results, and keep other contestants' earlier ones if the work is the same."""
        earlier = self.records.get(name)
        kept = earlier.results if earlier and earlier.work == record.work else {}
        # One who still waits for a first turn has nothing to replace an earlier result with.
        new = {who: r for who, r in record.results.items() if r.time or r.problem}
        self.records[name] = Record(record.work, kept | new)

    @classmethod
    def read(cls, path: Path) -> "Sheet":
        content = json.loads(path.read_text(encoding="utf-8"))
        sheet = cls(content["machine"], content["scale"], content["threads"], {}, content["device"])
        for name, record in content["records"].items():
            results = {who: Result(**result) for who, result in record["results"].items()}
            sheet.records[name] = Record(record["work"], results)
        return sheet
