"""Which modules a fit compiles, when it starts on them, and what it says about the wait."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from bench.host.compiling import FITS, trace
from gputree.kernels.cuda.runtime import compiling
from gputree.kernels.cuda.runtime.gpu import Gpu
from tests.emulator import emulated_gpu
from tests.samples import numbers, quick


@pytest.mark.parametrize(
    ("fit", "together"),
    [
        ("forest", {"levels/loop", "levels/plan", "subtree/block_subtree", "subtree/warp_subtree"}),
        ("booster", {"levels/loop", "levels/plan", "boosting/booster"}),
    ],
)
def test_a_default_fit_starts_its_large_modules_together_and_uses_all(fit, together):
    steps = trace(FITS[fit])
    first_wait = next(i for i, step in enumerate(steps) if step.waits and step.file in together)
    assert {step.file for step in steps[:first_wait]} >= together
    assert {step.source for step in steps} == {step.source for step in steps if step.waits}


@pytest.mark.parametrize("on_device", [False, True])
@pytest.mark.parametrize(
    "name",
    ["RandomForestClassifier", "HistGradientBoostingClassifier", "HistGradientBoostingRegressor"],
)
def test_a_default_fit_has_cupy_compile_no_reduction_of_a_mask(name, on_device):
    X, y = numbers(200, 2)
    model = quick(name, device="cuda", max_depth=2)
    if name.startswith("Hist"):
        model.set_params(early_stopping=True)  # as on a large table
    with emulated_gpu(checks=False) as card:
        model.fit(*map(Gpu().upload if on_device else np.asarray, (X, y.astype(np.float32))))
    assert card.mask_reductions == 0


def test_the_notice_is_given_once_and_only_for_what_is_not_cached(tmp_path, capsys):
    def notices(*files):
        compiling._give_notice.cache_clear()
        with emulated_gpu(kernel_cache=tmp_path):
            for file, name in files:
                Gpu().kernel(file, name, REAL="float")._load()
        return capsys.readouterr().err.count("compiling the CUDA kernels")

    predict, shap = ("predict/predictor", "sum_leaves"), ("predict/shap", "add_shap_values")
    assert notices(predict, ("sampling/draws", "draw_with_replacement")) == 1
    assert notices(predict) == 0
    assert notices(predict, shap) == 1


def test_threads_that_ask_for_a_module_together_compile_it_once(monkeypatch):
    sources = []
    read = compiling.with_macros

    def read_slowly(*arguments):
        sources.append(arguments)
        time.sleep(0.05)
        return read(*arguments)

    monkeypatch.setattr(compiling, "with_macros", read_slowly)
    with emulated_gpu(), ThreadPoolExecutor(4) as threads:
        gpu = Gpu()
        list(
            threads.map(
                lambda name: gpu.kernel("boosting/elementwise", name)._load(), ["exps", "logs"] * 2
            )
        )
    assert len(sources) == 1
