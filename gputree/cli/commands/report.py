"""``gputree report``"""

from contextlib import suppress
from dataclasses import asdict
from enum import StrEnum
from math import inf
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from gputree._atomic import atomic_write
from gputree._extras import import_extra
from gputree.cli._flags import (
    Device,
    Json,
    ModelPath,
    ScoringWeightPolicy,
    TablePath,
    TargetColumn,
    Unweighted,
    WeightColumn,
    check_device,
    check_output,
    flag,
    reads_tables,
)
from gputree.cli._models import NegativeWeights
from gputree.cli._terminal import say, say_json, say_table

if TYPE_CHECKING:
    from gputree.data.files import ReadOptions


class Goal(StrEnum):
    AMS = "ams"
    SIGNIFICANCE = "significance"
    PURITY_SIGNIFICANCE = "purity_significance"
    PURITY = "purity"


@reads_tables
def report(
    model: ModelPath,
    file: TablePath,
    *,
    out: Annotated[Path, flag("FILE", "Where to write the HTML page.")],
    train: Annotated[
        Path | None, flag("FILE", "The file of training, to compare with: shows overtraining.")
    ] = None,
    signal: Annotated[
        str | None, flag("CLASS", "The class that cuts select. By default, the second of two.")
    ] = None,
    goal: Annotated[Goal, typer.Option(help="What the best cut has most of.")] = Goal.AMS,
    yields: Annotated[
        str | None, flag("S,B", "Scale the weights to this expected signal and background.")
    ] = None,
    min_background: Annotated[
        float | None,
        flag("ROWS", "The least effective count of background in the best cut: 10.", min=0),
    ] = None,
    ams_regularization: Annotated[float, flag("B", "What AMS adds to B.", min=0)] = 10.0,
    target: TargetColumn = None,
    weight: WeightColumn = None,
    unweighted: Unweighted = False,
    negative_weights: ScoringWeightPolicy = NegativeWeights.KEEP,
    device: Device = "auto",
    as_json: Json = False,
    reading: "ReadOptions",
) -> None:
    """Write a model's scores and pictures as one self-contained HTML page.

    Given the file that the model was trained from, it scores the rows that were held out, and
    compares them with the rest. After train --folds, it fits the folds again and scores every row.

    \b
    Example:
      gputree report penguins.gputree penguins.csv --out penguins.html
    """
    check_output(out, model, file, train)
    check_device(device)
    expected = None if yields is None else _parse_yields(yields)
    import_extra("jinja2", "plot")
    import_extra("matplotlib", "plot").use("svg")

    from gputree.cli.report.cut import CutOptions, best_cut
    from gputree.cli.report.page import render
    from gputree.cli.report.pictures import draw
    from gputree.cli.report.rows import Request, gather
    from gputree.cli.training.score_tables import say_summary

    request = Request(model, file, train, signal, target, weight, unweighted, negative_weights)
    study = gather(request, device, reading)
    cut = best_cut(study, CutOptions(goal.value, expected, min_background, ams_regularization))
    pictures = draw(study, cut)
    with atomic_write(out) as page:
        page.write(render(study, cut, pictures).encode())
    if as_json:
        titles = [picture.title for picture in pictures]
        figures = {"scores": asdict(study.scores), "cut": cut and cut.as_json()}
        say_json({"report": str(out), "pictures": titles, **figures})
        return
    say(f"Score on {study.description}:")
    say_summary(study.scores, study.constant)
    if cut is not None:
        say(cut.explanation())
        say_table((f"  {name}", fact) for name, fact in cut.facts().items())
    say(f"Wrote {out}.")


def _parse_yields(text: str) -> tuple[float, float]:
    with suppress(ValueError):
        signal, background = map(float, text.split(","))
        if 0 < signal < inf and 0 < background < inf:
            return signal, background
    raise ValueError(
        "--yields takes two positive numbers, the expected signal and background, such as "
        f"692,411000, not {text!r}."
    )
