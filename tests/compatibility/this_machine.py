r"""Checks that a forest and a booster give the results that were pinned on x86-64.

Run ``python -m tests.compatibility.this_machine`` on another platform, or in an emulator. It makes
only two fits, because an emulator takes a long time to compile each kernel.

To check ARM from x86-64 Debian takes about ten minutes of one core::

    sudo apt-get install qemu-user libc6-arm64-cross
    micromamba create -y -p build/arm --platform linux-aarch64 -c conda-forge python=3.11
    uv pip install --python-platform aarch64-manylinux_2_28 --python-version 3.11 \
        --target build/arm/lib/python3.11/site-packages . pandas
    PYTHONPATH=build/arm/lib/python3.11/site-packages:. qemu-aarch64 -cpu neoverse-n1 \
        -L /usr/aarch64-linux-gnu build/arm/bin/python3.11 -P -m tests.compatibility.this_machine
"""

import json
import platform
import sys

from tests.compatibility import pins

CASES = (
    "RandomForestClassifier(n_estimators=4), 600 rows, 2 classes",
    "HistGradientBoostingClassifier(max_iter=4), 600 rows, 2 classes",
)


def main():
    pinned = json.loads(pins.FILE.read_text())
    print(f"{platform.system()} on {platform.machine()}, Python {platform.python_version()}")
    n_different = 0
    for name in CASES:
        result = pins.record(pins.fit(pins.CASES[name]))
        is_equal = result == pinned[name]
        n_different += not is_equal
        print(f"{'equal' if is_equal else 'DIFFERENT'}: {name}\n  {result}", flush=True)
    return 1 if n_different else 0


if __name__ == "__main__":
    sys.exit(main())
