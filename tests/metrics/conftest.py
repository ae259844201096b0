import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def loans():
    """Makes a table with each kind of column, and a target that depends on all but the last."""

    def loans(n_rows, seed=0):
        rng = np.random.default_rng(seed)
        days = rng.integers(0, 900, n_rows)
        X = pd.DataFrame(
            {
                "income": np.where(rng.random(n_rows) < 0.1, np.nan, rng.normal(50, 9, n_rows)),
                "arrears": rng.exponential(size=n_rows) * (rng.random(n_rows) < 0.1),
                "town": rng.choice(["Bern", "Oslo", "Riga", None], n_rows),
                "opened": pd.Timestamp("2020-01-01", tz="Asia/Tokyo") + pd.to_timedelta(days, "D"),
                "wait": pd.to_timedelta(rng.integers(0, 50, n_rows), "h"),
                "unused": "secret",
            }
        )
        y = X["income"].fillna(30) / 9 + X["arrears"] + (X["town"] == "Oslo") + days / 300
        return X, (y + X["wait"].dt.days + rng.normal(0, 0.3, n_rows)).to_numpy()

    return loans
