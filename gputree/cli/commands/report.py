"""``gputree report``"""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from gputree._extras import import_extra
from gputree.cli._flags import (
    Device,
    Json,
    ModelPath,
    TablePath,
    TargetColumn,
    Unweighted,
    WeightColumn,
    check_device,
    check_output,
    flag,
    reads_tables,
)
from gputree.cli._terminal import say, say_json

if TYPE_CHECKING:
    from gputree.data.files import ReadOptions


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
    target: TargetColumn = None,
    weight: WeightColumn = None,
    unweighted: Unweighted = False,
    device: Device = "auto",
    as_json: Json = False,
    reading: "ReadOptions",
) -> None:
    """Write a model's scores and pictures as one self-contained HTML page.

    Given the file that the model was trained from, it scores the rows that were held out, and
    compares them with the rest.

    \b
    Example:
      gputree report penguins.gputree penguins.csv --out penguins.html
    """
    check_output(out, model, file, train)
    check_device(device)
    import_extra("jinja2", "plot")
    import_extra("matplotlib", "plot").use("svg")

    from gputree.cli._report_page import render
    from gputree.cli._report_pictures import draw
    from gputree.cli._report_rows import Request, gather
    from gputree.cli._score_tables import say_summary

    study = gather(Request(model, file, train, signal, target, weight, unweighted), device, reading)
    pictures = draw(study)
    out.write_text(render(study, pictures), encoding="utf-8")
    if as_json:
        titles = [picture.title for picture in pictures]
        say_json({"report": str(out), "pictures": titles, "scores": asdict(study.scores)})
        return
    say(f"Score on {study.description}:")
    say_summary(study.scores)
    say(f"Wrote {out}.")
