"""What the fuzzers share. A case depends on its seed alone, so any one can be run again."""

import argparse
import faulthandler
import time
import traceback
import warnings
from collections import Counter

import numpy as np

_HANG_SECONDS = 600  # the first case also compiles the kernels


def pick(rng, options):
    options = list(options)
    return options[rng.integers(len(options))]


def run_case(case, seed):
    """``case`` takes a generator, and returns a word for its outcome or raises."""
    with warnings.catch_warnings(action="ignore"):
        return case(np.random.default_rng(seed))


def main(cases, description, usual_count):
    parser = argparse.ArgumentParser(description=description)
    parser.add_argument("--seed", type=int, default=0, help="of the first case")
    parser.add_argument("--count", type=int, default=usual_count)
    parser.add_argument("--kind", choices=cases, default=next(iter(cases)))
    arguments = parser.parse_args()
    faulthandler.enable()
    outcomes = Counter()
    start = time.perf_counter()
    for seed in range(arguments.seed, arguments.seed + arguments.count):
        faulthandler.dump_traceback_later(_HANG_SECONDS, exit=True)
        try:
            outcomes[run_case(cases[arguments.kind], seed)] += 1
        except Exception:
            outcomes["FAILED"] += 1
            print(f"--seed {seed} --count 1 fails:\n{traceback.format_exc(-4)}", flush=True)
        if outcomes.total() % 100 == 0 or outcomes.total() == arguments.count:
            seconds = f"{time.perf_counter() - start:.0f} s, {time.process_time():.0f} s of CPU"
            print(f"{outcomes.total()} cases in {seconds}: {dict(outcomes)}", flush=True)
    raise SystemExit(bool(outcomes["FAILED"]))
