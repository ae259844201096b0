"""The parameters for columns of many categories, which trees, forests and boosting share."""

from sklearn.base import is_classifier

from gputree.data.category_ordinals import OrdinalOptions
from gputree.estimators._core.parameters import integers, parameter, parameters, reals
from gputree.growth.params import TreeParams
from gputree.model.schema import Schema

# On new rows, the noise that a lone tree fits costs as much as it seemed to gain. A forest averages
# most of it out, and needs only a margin for a column that looks reliable by chance.
LONE_NOISE_FACTOR = 2.0
AVERAGED_NOISE_FACTOR = 1.15
_SMALL_TABLE_ROWS = 10_000


@parameters
class CategoryParameters:
    max_exhaustive_categories: int | None = parameter(integers(1), None, default=16)
    category_smoothing: float = parameter(reals(0.0, 1e100, "right"), default=10.0)


def with_category_search(
    params: TreeParams, estimator: CategoryParameters, schema: Schema, most: int | None
) -> TreeParams:
    """Correct the gains of columns of over ``most`` categories, and cut ordered ones in order."""
    if most is None:
        return params
    smoothing = float(estimator.category_smoothing)
    options = OrdinalOptions(int(most), smoothing, is_classifier(estimator))
    if options.many_columns(schema):
        params = params.with_split_params(max_exhaustive=int(most), category_smoothing=smoothing)
    return params._replace(ordinals=options)


def limit_for_boosting(most: int | None, n_rows: int) -> int | None:
    """On a small table, a booster's many rounds fit the noise of even a few categories."""
    if most is None or n_rows >= _SMALL_TABLE_ROWS:
        return most
    return max(min(int(most), 2), int(most) * n_rows // _SMALL_TABLE_ROWS)
