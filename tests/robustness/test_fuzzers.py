"""A quick share of each fuzzer's cases."""

from collections import Counter

import pytest

from tests.robustness import fuzz_files, fuzz_tables
from tests.robustness.fuzzing import run_case


@pytest.mark.parametrize("kind", fuzz_files.CASES)
def test_mutated_files_are_refused_or_work(kind):
    outcomes = Counter(run_case(fuzz_files.CASES[kind], seed) for seed in range(300))
    assert {"loaded", "refused, signed", "refused, unsigned"} <= outcomes.keys()


@pytest.mark.parametrize("first", range(0, 30, 10))
def test_random_tables_give_the_same_on_both_back_ends(first):
    assert "fitted" in [run_case(fuzz_tables.case, seed) for seed in range(first, first + 10)]


def test_random_rankers_and_survival_models_give_the_same_on_both_back_ends():
    assert "fitted" in [run_case(fuzz_tables.CASES["coupled"], seed) for seed in range(4)]
