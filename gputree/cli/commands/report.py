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
    from gputree.cli.report.findings import Findings
    from gputree.cli.report.rows import Study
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
        Path | None, flag("FILE", "The file of training, to show overtraining and drift.")
    ] = None,
    positive: Annotated[
        str | None, flag("CLASS", "The class of interest. By default, the second of two.")
    ] = None,
    wants_cut: Annotated[
        bool | None,
        typer.Option(
            "--cut/--no-cut",
            help="Find the best cut of signal from background. By default, if rows have weights.",
            show_default=False,
        ),
    ] = None,
    signal: Annotated[str | None, flag("CLASS", "The same as --cut --positive CLASS.")] = None,
    goal: Annotated[Goal | None, typer.Option(help="What the best cut has most of: ams.")] = None,
    yields: Annotated[
        str | None, flag("S,B", "Scale the weights to this expected signal and background.")
    ] = None,
    min_background: Annotated[
        float | None,
        flag("ROWS", "The least effective count of background in the best cut: 10.", min=0),
    ] = None,
    ams_regularization: Annotated[float | None, flag("B", "What AMS adds to B: 10.", min=0)] = None,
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
    tuning = (goal and goal.value, expected, min_background, ams_regularization)
    if any(value is not None for value in (signal, *tuning)):
        if wants_cut is False:
            raise ValueError(
                "--signal, --goal, --yields, --min-background and --ams-regularization ask for a "
                "cut. Leave them out, or leave out --no-cut."
            )
        wants_cut = True
    if signal is not None and positive is not None:
        raise ValueError("--signal and --positive both name the class of interest. Pass one.")
    import_extra("jinja2", "plot")
    import_extra("matplotlib", "plot").use("svg")

    from gputree.cli.report.cut import CutOptions, best_cut
    from gputree.cli.report.findings import find
    from gputree.cli.report.page import render
    from gputree.cli.report.pictures import draw
    from gputree.cli.report.rows import Request, gather

    label = positive if signal is None else signal
    columns = (target, weight, unweighted, negative_weights)
    study = gather(Request(model, file, train, label, wants_cut, *columns), device, reading)
    if wants_cut and study.signal is None:
        raise ValueError("A cut selects one class of a classifier. Name it with --signal.")
    cut = best_cut(study, CutOptions(*tuning)) if study.is_physics or as_json else None
    findings = find(study, cut if study.is_physics else None)
    pictures = draw(study, findings)
    with atomic_write(out) as page:
        page.write(render(study, findings, pictures).encode())
    if as_json:
        titles = [picture.title for picture in pictures]
        figures = {"scores": asdict(study.scores), "cut": cut and cut.as_json()}
        say_json({"report": str(out), "pictures": titles, **figures, **findings.as_json()})
    else:
        _say(study, findings)
        say(f"Wrote {out}.")


def _say(study: "Study", findings: "Findings") -> None:
    from gputree.cli.training.score_tables import say_summary

    say(f"Score on {study.description}:")
    say_summary(study.scores, study.constant)
    if (cut := findings.cut) is not None:
        say(cut.explanation())
        say_table((f"  {name}", fact) for name, fact in cut.facts().items())
    if findings.overtraining is not None:
        say(findings.overtraining.verdict)
    if findings.drift.features:
        say(findings.drift.verdict)


def _parse_yields(text: str) -> tuple[float, float]:
    with suppress(ValueError):
        signal, background = map(float, text.split(","))
        if 0 < signal < inf and 0 < background < inf:
            return signal, background
    raise ValueError(
        "--yields takes two positive numbers, the expected signal and background, such as "
        f"692,411000, not {text!r}."
    )
