import pytest

from bench.results import OURS_ON_A_TENTH, Result
from bench.targets import (
    AtMost,
    Faster,
    FasterAtEqualLoss,
    FitsInInputSize,
    Scales,
    SmallNodes,
    judge,
)
from gputree.comparison.contestants import INTELEX, OURS, SKLEARN


def timed(*seconds, score=0.8, **facts):
    return Result("run", seconds=list(seconds), score=score, **facts)


@pytest.mark.parametrize(
    ("peers", "word"),
    [
        ({SKLEARN: timed(9), INTELEX: timed(2)}, "met"),
        ({SKLEARN: timed(9), INTELEX: timed(1.9)}, "missed"),
        ({SKLEARN: timed(9), INTELEX: timed(2, score=0.802)}, "met"),
        ({SKLEARN: timed(9), INTELEX: timed(2, score=0.804)}, "missed"),
        ({SKLEARN: Result("run", over=5), INTELEX: timed(2)}, "met"),
        ({SKLEARN: Result("run", over=3), INTELEX: timed(4)}, "undecided"),
        ({SKLEARN: timed(9)}, "undecided"),
        ({SKLEARN: timed(1)}, "missed"),
        ({}, "undecided"),
    ],
)
def test_a_race_is_won_against_the_fastest_peer_at_its_accuracy(peers, word):
    assert judge(Faster(2, (SKLEARN, INTELEX)), {OURS: timed(1), **peers}).word == word


def test_nothing_is_decided_without_gputree():
    assert judge(AtMost("time", 3), {SKLEARN: timed(1)}).word == "undecided"


@pytest.mark.parametrize(("seconds", "word"), [((1, 3, 9), "met"), ((1, 4, 4), "missed")])
def test_a_time_limit_holds_of_the_median(seconds, word):
    assert judge(AtMost("time", 3), {OURS: timed(*seconds)}).word == word


@pytest.mark.parametrize(
    ("seconds", "peak", "word"),
    [(13, 110, "met"), (14, 110, "missed"), (13, 111, "missed"), (13, None, "undecided")],
)
def test_scaling_bounds_time_and_memory(seconds, peak, word):
    results = {OURS: timed(seconds, peak_bytes=peak), OURS_ON_A_TENTH: timed(1, peak_bytes=10)}
    assert judge(Scales(13, 11), results).word == word


@pytest.mark.parametrize(("peak", "word"), [(130, "met"), (131, "missed"), (None, "undecided")])
def test_working_memory_leaves_out_the_model(peak, word):
    ours = timed(1, peak_bytes=peak, model_bytes=30, input_bytes=100)
    assert judge(FitsInInputSize(), {OURS: ours}).word == word


def test_sizes_are_compared_per_node():
    results = {
        OURS: timed(1, nodes=20, model_bytes=400, file_bytes=600),
        SKLEARN: timed(1, nodes=10, model_bytes=800, file_bytes=800),
    }
    assert judge(SmallNodes("in memory"), results).word == "met"
    assert judge(SmallNodes("on disk"), results).word == "missed"


@pytest.mark.parametrize(
    ("quick_loss", "slow_loss", "word"),
    [(1.011, 1.0, "met"), (1.009, 1.0, "missed"), (1.011, 0.98, "missed"), (1.1, 1.1, "missed")],
)
def test_a_quick_peer_counts_only_if_its_loss_is_within_a_hundredth(quick_loss, slow_loss, word):
    results = {
        OURS: timed(1, loss=1.0),
        INTELEX: timed(1.5, loss=quick_loss),
        SKLEARN: timed(3, loss=slow_loss),
    }
    assert judge(FasterAtEqualLoss(2, (INTELEX, SKLEARN)), results).word == word
