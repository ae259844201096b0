import numpy as np
import pandas as pd
import pytest

from gputree.metrics import lift_table


def by_repeats(y, score, weight):
    """Ten copies of each unit of weight, of which tied ones share their mean target."""
    rows = pd.DataFrame({"y": y * 1.0, "score": score}).iloc[np.arange(len(y)).repeat(10 * weight)]
    rows = rows.assign(y=rows.groupby("score")["y"].transform("mean"))
    y, score = rows.sort_values("score", ascending=False).to_numpy().T.reshape(2, 10, -1)
    captured = y.sum(1).cumsum() / y.sum()
    means = score.mean(1), y.mean(1), y.mean(1) / y.mean()
    return score[:, 0], score[:, -1], *means, captured, captured * 10 / np.arange(1, 11)


@pytest.mark.parametrize("n_rows", [7, 40, 333])
@pytest.mark.parametrize("decimals", [0, 1, 9])
@pytest.mark.parametrize("heaviest", [1, 4])
def test_ties_and_weights_are_shared_out(n_rows, decimals, heaviest):
    rng = np.random.default_rng(n_rows)
    score = rng.random(n_rows).round(decimals)
    y = rng.poisson(0.5 + 2 * score)
    weight = rng.integers(1, heaviest + 1, n_rows)
    expected = by_repeats(y, score, weight)
    np.testing.assert_allclose(lift_table(y, score, weight / 7), expected, atol=1e-12)
    labels = np.where(y > 0, "bad", "good")[::-1]
    table = lift_table(labels, score[::-1], weight[::-1], positive="bad")
    np.testing.assert_allclose(table, by_repeats(y > 0, score, weight), atol=1e-12)


def test_negative_weights_count_with_their_signs():
    table = lift_table([1, 0, 1, 0], [4, 3, 2, 1], [3, 1, -1, 3], n_groups=2)
    assert table.observed == pytest.approx([3 / 4, -1 / 2])
    assert table.captured == pytest.approx([1.5, 1])


def test_a_target_with_negative_values_has_no_lift():
    table = lift_table([-1, 5], [0, 1], n_groups=2)
    assert table.observed.tolist() == [5, -1]
    assert np.isnan(table.lift).all()


@pytest.mark.parametrize(
    ("y", "score", "options", "message"),
    [
        (["a", "b"], [0, 1], {}, "as positive"),
        ([0, 1], [0, 1], {"positive": 2}, "as positive"),
        ([0, 1], [0, np.nan], {}, "NaN"),
        ([0, 1], np.eye(2), {}, "one value per row"),
        ([0, 1], [0, 1], {"n_groups": 0}, "n_groups"),
    ],
)
def test_bad_input(y, score, options, message):
    with pytest.raises(ValueError, match=message):
        lift_table(y, score, **options)
