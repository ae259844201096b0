"""What gputree aims for on a case, and whether the results bear it out."""

from dataclasses import dataclass
from math import inf
from typing import Literal, NamedTuple, Protocol

from bench.results import OURS_ON_A_TENTH, Ratio, Result, ratio
from gputree.comparison.contestants import OURS, SKLEARN

SCORE_TOLERANCE = 0.003
LOSS_TOLERANCE = 0.01  # as a share
BEATEN = 1.5  # a peer that has taken this many times as long as another is not the fastest

Results = dict[str, Result]


class Verdict(NamedTuple):
    word: Literal["met", "missed", "undecided"]
    evidence: str


class Target(Protocol):
    """A claim, which `str` spells out, that is judged once gputree has a time."""

    def judge(self, results: Results) -> Verdict: ...


def judge(target: Target, results: Results) -> Verdict:
    if OURS not in results or not results[OURS].seconds:
        return Verdict("undecided", f"no result for {OURS}")
    return target.judge(results)


def _decide(met: bool, evidence: str) -> Verdict:
    return Verdict("met" if met else "missed", evidence)


_NO_MEMORY = Verdict("undecided", "memory was not measured")


@dataclass(frozen=True)
class Faster:
    """At least `factor` times as fast as the fastest of `peers`, and as accurate as that one."""

    factor: float
    peers: tuple[str, ...]

    def __str__(self) -> str:
        return f"{self.factor:g}x {self.peers[0] if len(self.peers) == 1 else 'the fastest peer'}"

    def rivals(self, results: Results) -> list[str]:
        """The peers whose times count."""
        return [peer for peer in self.peers if peer in results]

    def quality(self, ours: Result, theirs: Result) -> tuple[bool, str] | None:
        """Whether gputree's model is as good as a peer's, and the evidence."""
        if ours.score is None or theirs.score is None:
            return None
        is_as_good = ours.score >= theirs.score - SCORE_TOLERANCE
        return is_as_good, f"score {ours.score - theirs.score:+.4f}"

    def patience(self, peer: str, results: Results) -> float:
        """How many seconds the peer must be given before a verdict can do without its time."""
        if peer not in self.peers:
            return 0
        others = (results[other] for other in self.rivals(results) if other != peer)
        return BEATEN * min((max(other.seconds) for other in others if other.seconds), default=inf)

    def fastest(self, results: Results, ratios: dict[str, Ratio]) -> str:
        """If no rival has a time, the fastest of the other peers stands in."""
        timed = [peer for peer in self.rivals(results) if peer in ratios]
        return min(timed or ratios, key=lambda peer: ratios[peer].median)

    def judge(self, results: Results) -> Verdict:
        ours = results[OURS]
        ratios = {p: r for p in self.peers if p in results and (r := ratio(results[p], ours))}
        absent = ", ".join(peer for peer in self.peers if peer not in ratios)
        if not ratios:
            return Verdict("undecided", f"no result for {absent}")
        fastest = self.fastest(results, ratios)
        speedup = ratios[fastest]
        evidence = f"{speedup} {fastest}"
        if (quality := self.quality(ours, results[fastest])) is None:
            return Verdict("undecided", f"{evidence}; no score to compare")
        evidence += f", {quality[1]}"
        met = speedup.median >= self.factor and quality[0]
        if met and absent:
            return Verdict("undecided", f"{evidence}; no result for {absent}")
        return _decide(met, evidence)


class FasterAtEqualLoss(Faster):
    """As `Faster`, among the peers whose test loss is at most 1% above gputree's."""

    def __str__(self) -> str:
        return f"{super().__str__()}, at a loss within {LOSS_TOLERANCE:.0%}"

    def rivals(self, results: Results) -> list[str]:
        most = (1 + LOSS_TOLERANCE) * (getattr(results.get(OURS), "loss", None) or inf)
        return [peer for peer in super().rivals(results) if (results[peer].loss or 0) <= most]

    def quality(self, ours: Result, theirs: Result) -> tuple[bool, str] | None:
        if ours.loss is None or not theirs.loss:
            return None
        excess = ours.loss / theirs.loss - 1
        return excess <= LOSS_TOLERANCE, f"loss {excess:+.2%}"


@dataclass(frozen=True)
class AtMost:
    """A limit on one field of the results, such as gputree's time."""

    field: str
    limit: float
    unit: str = ""
    unit_size: float = 1.0
    whose: str = OURS

    def __str__(self) -> str:
        return f"{self.field.replace('_', ' ')} at most {self.limit:g} {self.unit}".strip()

    def judge(self, results: Results) -> Verdict:
        if (value := getattr(results.get(self.whose), self.field, None)) is None:
            return Verdict("undecided", "it was not measured")
        value /= self.unit_size
        return _decide(value <= self.limit, f"{value:.3g} {self.unit}".strip())


class SaysCompiling:
    def __str__(self) -> str:
        return "a notice that it is compiling"

    def judge(self, results: Results) -> Verdict:
        said = bool(results[OURS].said_compiling)
        return _decide(said, "shown" if said else "not shown")


@dataclass(frozen=True)
class Scales:
    """Ten times the rows cost at most these multiples of time and of peak memory."""

    time: float
    memory: float

    def __str__(self) -> str:
        return f"ten times the rows: at most {self.time:g}x the time, {self.memory:g}x the memory"

    def judge(self, results: Results) -> Verdict:
        large = results[OURS]
        small = results.get(OURS_ON_A_TENTH)
        if not small or not (time := ratio(large, small)):
            return Verdict("undecided", f"no result for {OURS_ON_A_TENTH}")
        if not (large.peak_bytes and small.peak_bytes):
            return _NO_MEMORY
        memory = large.peak_bytes / small.peak_bytes
        met = time.median <= self.time and memory <= self.memory
        return _decide(met, f"{time} the time, {memory:.2f}x the memory")


class FitsInInputSize:
    def __str__(self) -> str:
        return "memory beyond input and model: at most the input's size"

    def judge(self, results: Results) -> Verdict:
        ours = results[OURS]
        if ours.peak_bytes is None or ours.model_bytes is None or not ours.input_bytes:
            return _NO_MEMORY
        working = ours.peak_bytes - ours.model_bytes
        evidence = f"{working / 1e6:,.0f} MB for an input of {ours.input_bytes / 1e6:,.0f} MB"
        return _decide(working <= ours.input_bytes, evidence)


@dataclass(frozen=True)
class SmallNodes:
    """At most a third of scikit-learn's bytes a node."""

    where: Literal["in memory", "on disk"]

    def __str__(self) -> str:
        return f"a third of {SKLEARN}'s bytes a node, {self.where}"

    def judge(self, results: Results) -> Verdict:
        ours, theirs = (self._bytes_a_node(results.get(who)) for who in (OURS, SKLEARN))
        if ours is None or theirs is None:
            return Verdict("undecided", f"no size for {OURS if ours is None else SKLEARN}")
        return _decide(3 * ours <= theirs, f"{ours:.1f} bytes against {theirs:.1f}")

    def _bytes_a_node(self, result: Result | None) -> float | None:
        if result is None or not result.nodes:
            return None
        size = result.file_bytes if self.where == "on disk" else result.model_bytes
        return size / result.nodes if size else None
