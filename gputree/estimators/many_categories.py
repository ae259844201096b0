"""The parameters for columns of many categories, which trees, forests and boosting share."""

from typing import Any

from sklearn.base import is_classifier

from gputree.data.category_ranks import RankingOptions
from gputree.estimators.declaring import integers, reals

MAX_EXHAUSTIVE_CATEGORIES = 16
CATEGORY_SMOOTHING = 10.0
CATEGORY_CONSTRAINTS: dict[str, Any] = {
    "max_exhaustive_categories": [integers(1), None],
    "category_smoothing": [reals(0.0, 1e100, "right")],
}


def ranking_options(estimator: Any) -> RankingOptions | None:
    if (most := estimator.max_exhaustive_categories) is None:
        return None
    return RankingOptions(int(most), float(estimator.category_smoothing), is_classifier(estimator))
