"""Open mutated files: ``python -m tests.robustness.fuzz_files --seed 0 --count 10000``.

A file whose checksum no longer fits must be refused. One that is signed again may instead load,
and must then work, predict the same on emulated CUDA, which checks every access, and save again.
"""

import copy
import hashlib
import json
import struct
import tempfile
from functools import cache
from pathlib import Path

import numpy as np
from numpy.testing import assert_array_equal

import gputree
from gputree.model import file
from tests.compatibility import specimens
from tests.emulator import emulated_gpu
from tests.robustness.fuzzing import main, pick

_NUMBERS = (0, 1, 2, 3, 4, 8, 31, 32, 255, 256, 65535, 2**24 - 1, 2**31 - 1, 2**31, 2**63 - 1, -1)
_ODD_VALUES = (
    *_NUMBERS,
    *(2**64, 10**400, -(2**63), 0.5, 1e308, np.nan, np.inf, None, True, "", "auto", "\ud800"),
    *([], [[]], {}, {"array": 0}, {"tuple": []}, {"dict": []}, {"objects": [[1], None]}),
)


def signed(content):
    """The bytes of a file, with the size and checksum that fit them."""
    body = content[:16] + struct.pack("<Q", len(content)) + content[24:-32]
    return body + hashlib.sha256(body).digest()


def with_header(content, change):
    """A signed file whose JSON has gone through ``change``."""
    [length] = struct.unpack("<Q", content[24:32])
    header = json.loads(content[32 : 32 + length])
    change(header)
    text = json.dumps(header).encode()
    text += b" " * (-(32 + len(text)) % 64)
    return signed(content[:24] + struct.pack("<Q", len(text)) + text + content[32 + length :])


def _change_bytes(rng, content):
    at = int(rng.integers(len(content)))
    n = pick(rng, (1, 1, 2, 8, 64))
    flipped = bytes([content[at] ^ 1 << int(rng.integers(8))])
    return pick(
        rng,
        (
            content[:at],
            content[:at] + flipped + content[at + 1 :],
            content[:at] + flipped + rng.bytes(n) + content[at + n + 1 :],
            content[:at] + rng.bytes(n) + content[at:],
            content[:at] + content[at + n :],
        ),
    )


def _places(value):
    """Every (container, key) within some JSON."""
    if isinstance(value, dict | list):
        for key in list(value) if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from _places(value[key])


def _change_json(rng, header):
    places = list(_places(header))
    holder, key = pick(rng, places)
    source, other = pick(rng, places)
    way = rng.integers(5)
    if way == 0:
        del holder[key]
    elif way == 1 and type(holder[key]) is int:
        holder[key] += pick(rng, (-1, 1))
    else:
        holder[key] = copy.deepcopy(source[other] if way == 2 else pick(rng, _ODD_VALUES))


def _change_array(rng, array):
    if not array.size or rng.random() < 0.2:
        return pick(rng, (array[1:], array[::-1], array[None], np.concatenate([array, array[:1]])))
    array = array.copy()
    flat = array.reshape(-1)
    flat = flat[pick(rng, flat.dtype.names)] if flat.dtype.names else flat
    at = rng.integers(len(flat))
    if flat.dtype.kind == "f":
        flat[at] = pick(rng, (*_NUMBERS, np.nan, np.inf, -np.inf, 0.5, 1e308, flat[at] + 1))
    elif flat.dtype.kind in "iu":
        near = (int(flat[at]) + step for step in (-256, -2, -1, 1, 2, 256))
        flipped = int(flat[at]) ^ 1 << int(rng.integers(12))
        value = pick(rng, (pick(rng, _NUMBERS), pick(rng, near), flipped))
        flat[at] = np.uint64(value % 2**64).astype(flat.dtype)
    else:
        flat.view(np.uint8)[rng.integers(flat.nbytes)] = rng.integers(256)
    return array


def _mutate(rng, path):
    """Change a file, and return whether its checksum still fits it."""
    content = path.read_bytes()
    way = rng.integers(8)
    if way == 0:
        path.write_bytes(_change_bytes(rng, content))
    elif way == 1:
        path.write_bytes(signed(_change_bytes(rng, content)))
    elif way < 5:
        path.write_bytes(with_header(content, lambda header: _change_json(rng, header)))
    else:
        document, arrays, _ = file.read(path)
        for at in rng.integers(len(arrays), size=pick(rng, (1, 1, 2))):
            arrays[at] = _change_array(rng, arrays[at]) if arrays[at].ndim < 3 else arrays[at]
        file.write(path, document, arrays)
    return way > 0


@cache
def _rows():
    """Every category beside ordinary, missing and extreme numbers."""
    rows = specimens.table(35)
    rows.loc[:3, "size"] = [-np.inf, np.inf, 1e308, 0.0]
    return rows


def _use_model(model, path):
    str(model.describe())
    model.save(path)
    assert gputree.load(path).fingerprint_ == model.fingerprint_
    if hasattr(model, "tree_"):
        gputree.export_text(model)
    try:
        gputree.export.encode(model, _rows())
    except ValueError:
        return "loaded, for other columns"
    ask = getattr(model, "predict_proba", model.predict)
    model.predict(_rows())
    model.device = "cpu"
    expected = ask(_rows())
    with emulated_gpu():
        model.device = "cuda"
        assert_array_equal(ask(_rows()), expected)
    return "loaded"


def _try(rng, content, load, use):
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "mutant.gputree")
        path.write_bytes(content)
        is_signed = _mutate(rng, path)
        try:
            loaded = load(path)
        except ValueError as error:
            if not str(error).startswith(str(path)):
                raise
            return "refused, signed" if is_signed else "refused, unsigned"
        assert is_signed, "a file with a wrong checksum was loaded"
        return use(loaded, path)


@cache
def _saved_again(source):
    with tempfile.TemporaryDirectory() as folder:
        gputree.load(source).save(path := Path(folder, "model"))
        return path.read_bytes()


def model_case(rng):
    """A file of version 1, or the same model in today's format."""
    source = pick(rng, sorted(specimens.FOLDER.glob("*.gputree")))
    content = source.read_bytes() if rng.random() < 0.5 else _saved_again(source)
    return _try(rng, content, gputree.load, _use_model)


@cache
def _dataset(max_bins, text):
    y = np.arange(60) % 3
    y = np.array(["a", "b", "c"], object)[y] if text else y
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "dataset")
        gputree.Dataset(specimens.table(60), y, np.arange(60) % 4, max_bins).save(path)
        return path.read_bytes()


def _use_dataset(dataset, path):
    model = gputree.ExtraTreesClassifier(1, max_depth=3, random_state=0, device="cpu")
    try:
        expected = model.fit(dataset).fingerprint_
    except ValueError as error:
        if "Unknown label type" not in str(error):
            raise
        return "loaded, for regression"
    model.save(path)
    assert gputree.load(path).fingerprint_ == expected
    with emulated_gpu():
        assert model.set_params(device="cuda").fit(dataset).fingerprint_ == expected
    return "loaded"


def dataset_case(rng):
    content = _dataset(pick(rng, (4, 255)), pick(rng, (False, True)))
    return _try(rng, content, gputree.Dataset.open, _use_dataset)


CASES = {"models": model_case, "datasets": dataset_case}

if __name__ == "__main__":
    main(CASES, __doc__, 10_000)
