import pickle

import numpy as np
import pytest

import gputree
from gputree import Dataset
from gputree.model import file
from tests.data.scattered import awkward_table


@pytest.fixture
def path(tmp_path):
    X, y, _, weights = awkward_table(600)
    Dataset(X, y, weights).save(tmp_path / "table.bins")
    return tmp_path / "table.bins"


def fitted(*data):
    return gputree.ExtraTreesClassifier(2, random_state=0).fit(*data)


@pytest.mark.parametrize("max_bins", [255, 1000])
@pytest.mark.parametrize("label", [object, str, lambda y: y == "low"])
def test_a_saved_dataset_trains_the_same_model(tmp_path, max_bins, label):
    X, y, _, weights = awkward_table(900)
    data = Dataset(X, y.astype(label) if isinstance(label, type) else label(y), weights, max_bins)
    data.metadata["source"] = "survey"
    data.save(tmp_path / "table.bins")
    opened = Dataset.open(tmp_path / "table.bins")
    assert (opened.shape, opened.max_bins, opened.metadata) == ((900, 6), max_bins, data.metadata)
    expected = fitted(data)
    for copy in (opened, pickle.loads(pickle.dumps(opened))):
        assert fitted(copy).fingerprint_ == expected.fingerprint_
        np.testing.assert_array_equal(fitted(copy).predict(X), expected.predict(X), strict=True)


def test_extreme_values_and_empty_columns_are_saved(tmp_path):
    X = np.array([[-np.inf, 5e-324, -1e308, 2, np.inf], [np.nan] * 5, [np.inf] * 5]).T
    data = Dataset(X, range(5), categorical_features=[2])
    data.save(tmp_path / "table.bins")
    assert fitted(Dataset.open(tmp_path / "table.bins")).fingerprint_ == fitted(data).fingerprint_


def test_the_bins_are_mapped_and_outlive_a_save_over_their_file(path):
    opened = Dataset.open(path)
    owner = opened._binned.columns().by_column
    expected = fitted(Dataset.open(path)).fingerprint_
    while isinstance(owner.base, np.ndarray):
        owner = owner.base
    assert isinstance(owner, np.memmap)
    Dataset([[0]], [0]).save(path)
    assert fitted(opened).fingerprint_ == expected


def test_damage_is_reported(path):
    content = path.read_bytes()
    path.write_bytes(content[:-100])
    with pytest.raises(ValueError, match="truncated"):
        Dataset.open(path)
    path.write_bytes(content[:2000] + bytes([content[2000] ^ 1]) + content[2001:])
    with pytest.raises(ValueError, match="checksum"):
        Dataset.open(path)


def test_a_model_is_not_a_dataset(path):
    fitted(Dataset.open(path)).save(path.with_name("model"))
    with pytest.raises(ValueError, match=r"open it with gputree\.load"):
        Dataset.open(path.with_name("model"))


@pytest.mark.parametrize(
    ("index", "change", "message"),
    [
        (0, lambda bins: bins + 7, "a bin that its feature does not have"),
        (0, lambda bins: bins[:, 1:], "wrong number of rows"),
        (0, lambda bins: bins.astype(np.int8), "bins of the wrong type"),
        (0, lambda bins: bins[1:], "wrong feature names"),
        (1, lambda n_bins: n_bins - 1, "wrong numbers of bins|beyond the last bin"),
        (1, lambda n_bins: n_bins * 2, "wrong numbers of bins"),
        (2, lambda lossless: lossless[1:], "wrong flags"),
        (3, lambda bounds: bounds[:, :128], "edges of the wrong shape"),
        (3, lambda bounds: np.where(bounds < 0, -bounds, bounds), "edges out of order"),
        (3, lambda bounds: bounds * 2, "bins and categories disagree"),
        (4, lambda centres: centres * np.nan, "centres out of order"),
        (5, lambda y: y + 1, "targets with no label"),
        (6, lambda weights: -weights, "need a positive total"),
        (7, lambda rows: rows[1:], "rows of weight 0 of the wrong shape"),
        (7, lambda rows: rows + 99, "a category that its feature does not have"),
    ],
)
def test_an_impossible_file_with_a_good_checksum_reaches_no_kernel(path, index, change, message):
    document, arrays, _ = file.read(path)
    arrays[index] = change(arrays[index])
    file.write(path, document, arrays)
    with pytest.raises(ValueError, match=f"not a valid gputree dataset.*({message})"):
        Dataset.open(path)
