"""What gputree aims for on a case, and whether the results bear it out."""

from dataclasses import dataclass
from math import inf
from typing import Literal, NamedTuple, Protocol

from bench.contestants import OURS, SKLEARN
from bench.results import Result, ratio

SCORE_TOLERANCE = 0.003
BEATEN = 1.5  # a peer that has taken this many times as long as another is not the fastest
OURS_ON_A_TENTH = "gputree, a tenth of the rows"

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

    def patience(self, peer: str, results: Results) -> float:
        """How many seconds the peer must be given before a verdict can do without its time."""
        if peer not in self.peers:
            return 0
        others = (results[other] for other in self.peers if other != peer and other in results)
        return BEATEN * min((max(other.seconds) for other in others if other.seconds), default=inf)

    def judge(self, results: Results) -> Verdict:
        ours = results[OURS]
        ratios = {p: r for p in self.peers if p in results and (r := ratio(results[p], ours))}
        absent = ", ".join(peer for peer in self.peers if peer not in ratios)
        if not ratios:
            return Verdict("undecided", f"no result for {absent}")
        fastest = min(ratios, key=lambda peer: ratios[peer].median)
        speedup = ratios[fastest]
        score = results[fastest].score
        evidence = f"{speedup} {fastest}"
        if score is None or ours.score is None:
            return Verdict("undecided", f"{evidence}; no score to compare")
        evidence += f", score {ours.score - score:+.4f}"
        met = speedup.median >= self.factor and ours.score >= score - SCORE_TOLERANCE
        if met and absent:
            return Verdict("undecided", f"{evidence}; no result for {absent}")
        return _decide(met, evidence)


@dataclass(frozen=True)
class Within:
    """No longer than so many seconds."""

    seconds: float

    def __str__(self) -> str:
        return f"{self.seconds:g} s"

    def judge(self, results: Results) -> Verdict:
        time = results[OURS].time
        assert time is not None
        return _decide(time <= self.seconds, f"{time:.2f} s")


@dataclass(frozen=True)
class InMemory:
    """A peak of no more than so many gigabytes beyond the input."""

    gigabytes: float

    def __str__(self) -> str:
        return f"{self.gigabytes:g} GB"

    def judge(self, results: Results) -> Verdict:
        if (peak := results[OURS].peak_bytes) is None:
            return _NO_MEMORY
        return _decide(peak <= self.gigabytes * 1e9, f"{peak / 1e6:,.0f} MB")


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
