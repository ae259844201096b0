"""Every estimator, across its options, trains the model that is pinned for it."""

import json

import pytest

from tests.compatibility import pins

PINS = json.loads(pins.FILE.read_text())

pytestmark = pytest.mark.filterwarnings("ignore:.*drawn by every tree")


@pytest.mark.parametrize("name", pins.CASES)
def test_a_fit_gives_its_pinned_fingerprint_and_predictions(name):
    assert pins.record(pins.fit(pins.CASES[name])) == PINS[name]


@pytest.mark.parametrize("name", [n for n, c in pins.CASES.items() if c.n_rows == pins.N_ROWS][::9])
def test_cuda_gives_the_pinned_results_too(cuda, name):
    assert pins.record(pins.fit(pins.CASES[name], "cuda")) == PINS[name]
