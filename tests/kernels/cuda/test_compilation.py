"""What NVIDIA's compiler makes of the kernels."""

import re
from itertools import islice, product
from pathlib import Path

import numpy as np
import pytest

from gputree.criteria import CRITERIA, Supports
from gputree.kernels.cuda import tuning
from gputree.kernels.cuda.boosting.gradients import loss_header
from gputree.kernels.cuda.views import criterion_macros
from gputree.kernels.layouts import NEWTON, WEIGHT_AND_VALUE
from gputree.losses import REGISTRY
from tests.nvrtc import ARCHITECTURES, compile_kernels

BOTH = False, True
BINS = (np.uint8, np.uint16)
REALS = (np.float32, np.float64)
LAYOUTS = dict(
    criterion.for_kernels(n_classes)
    for criterion in CRITERIA
    for n_classes in (2, 3)
    if Supports.HISTOGRAMS in criterion.supports
) | {NEWTON: WEIGHT_AND_VALUE}
GROWTH = {"BIN": BINS, "ROW_STAT": (np.int32, np.int64), "CRITERION": sorted(LAYOUTS)}
SEARCH = {**GROWTH, "LIMITS_VALUES": BOTH}
LOSSES = sorted(set(map(loss_header, REGISTRY.values())))
MACROS = {
    "binning/bin_values": {"BIN": BINS},
    "binning/chunks": {"REAL": REALS},
    "binning/counting": {},
    "levels/histogram": {**GROWTH, "IN_SHARED_MEMORY": BOTH},
    "levels/partition": {**GROWTH, "ROWS_PER_THREAD": [tuning.ROWS_PER_THREAD]},
    "sampling/init_roots": {**GROWTH, "ROWS_PER_THREAD": [tuning.ROWS_PER_THREAD]},
    "levels/loop": {
        **SEARCH,
        "HAS_CATEGORIES": BOTH,
        "IN_SHARED_MEMORY": BOTH,
        "ROWS_PER_THREAD": [tuning.ROWS_PER_THREAD],
    },
    "levels/plan": SEARCH,
    "boosting/booster": {
        "BIN": BINS,
        "ROW_STAT": [np.int32],
        "CRITERION": [NEWTON],
        "LOSS": LOSSES,
        "ROWS_PER_THREAD": [tuning.ROWS_PER_THREAD],
    },
    "predict/predictor": {"REAL": REALS},
    "predict/route": {"BIN": BINS},
    "sampling/draws": {},
    "predict/shap": {"REAL": REALS},
    "levels/split": SEARCH,
    "boosting/elementwise": {},
    "boosting/gradients": {"LOSS": LOSSES},
    "boosting/ranking": {},
    "boosting/quantiles": {},
    "finish": {},
    "subtree/block_subtree": {
        **GROWTH,
        "BINS_IN_SHARED_MEMORY": BOTH,
        "SCRATCH_IN_SHARED_MEMORY": BOTH,
        "HAS_CATEGORIES": BOTH,
        "WARPS": [tuning.SUBTREE_WARPS],
    },
    "subtree/warp_subtree": {**GROWTH, "HAS_CATEGORIES": BOTH},
}


def variants(file):
    """Every set of macros that a launcher can ask for."""
    for values in product(*MACROS[file].values()):
        macros = dict(zip(MACROS[file], values, strict=True))
        if "CRITERION" in macros:
            macros |= criterion_macros(macros["CRITERION"], LAYOUTS[macros["CRITERION"]])
        boosts = macros.get("CRITERION") == NEWTON
        if not (
            boosts
            and (
                macros["ROW_STAT"] == np.int64
                or file in ("subtree/block_subtree", "subtree/warp_subtree")
            )
        ):
            yield macros


def covering(file, arch):
    """A few variants in which each value of each macro appears; other ones for each ``arch``."""
    candidates = list(variants(file))
    np.random.default_rng(arch).shuffle(candidates)
    unseen = {item for macros in candidates for item in macros.items()}
    while True:
        best = max(candidates, key=lambda macros: len(unseen & macros.items()))
        yield best
        unseen -= best.items()
        if not unseen:
            return


def check(file, arch, macros):
    compiled = compile_kernels(file, arch, **macros)
    assert "warning" not in compiled.log
    # A fused multiply-add or a flushed subnormal would give other bits than the CPU's. The
    # assembler, and a newer driver, may fuse any sum and product that name no rounding.
    assert not re.search(r"\bfma\.|\bmad\.\w*\.f\d|\.ftz|\b(add|sub|mul)\.f\d", compiled.ptx), (
        macros
    )
    if arch == 90:
        assert set(re.findall(r"(\d+) bytes spill", compiled.log)) == {"0"}, macros
        if file == "subtree/block_subtree":  # so that two blocks share a multiprocessor
            assert int(re.search(r"Used (\d+) registers", compiled.log)[1]) <= 128, macros
        if file in (
            "levels/histogram",
            "subtree/block_subtree",
            "sampling/init_roots",
            "levels/loop",
            "levels/plan",
            "boosting/booster",
            "finish",
        ):
            assert not re.search(r"ATOM\w*\.(\w+\.)*CAS", compiled.sass()), macros


def test_every_file_is_listed():
    folder = Path(tuning.__file__).parent
    assert set(folder.rglob("*.cu")) == {folder / f"{file}.cu" for file in MACROS}


@pytest.mark.parametrize("arch", ARCHITECTURES)
@pytest.mark.parametrize("file", MACROS)
def test_kernels_compile_to_exact_native_code(request, file, arch):
    """Macros choose the same source on every architecture, so one of them gets a covering set."""
    chosen = covering(file, arch) if arch == 90 else islice(covering(file, arch), 1)
    for macros in variants(file) if request.config.getoption("--all-variants") else chosen:
        check(file, arch, macros)
