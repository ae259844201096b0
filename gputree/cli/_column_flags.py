"""Flags that say which columns are features, and what negative weights mean."""

from typing import Annotated

import typer

from gputree.cli._flags import flag
from gputree.cli._models import NegativeWeights

FeaturePatterns = Annotated[
    list[str] | None, flag("PATTERNS", "Use only these columns, such as 'DER_*,PRI_*,mass'.")
]
TrainingWeightPolicy = Annotated[
    NegativeWeights | None,
    typer.Option(help="What training does with negative weights. By default they are an error."),
]
ScoringWeightPolicy = Annotated[
    NegativeWeights, typer.Option(help="What the scores do with negative weights.")
]
