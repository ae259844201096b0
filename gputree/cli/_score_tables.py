"""Scores, laid out for the terminal."""

from gputree.cli._scores import ClassificationScores, RegressionScores, Scores
from gputree.cli._terminal import figure, listed, note, say, say_table

MOST_CONFUSION_CLASSES = 30


def summary(scores: Scores) -> dict[str, float]:
    """The figures that sum the model up."""
    if isinstance(scores, RegressionScores):
        return {"RMSE": scores.rmse, "MAE": scores.mae, "R^2": scores.r2}
    return {"accuracy": scores.accuracy, "AUC": scores.auc, "log loss": scores.log_loss}


def say_summary(scores: Scores) -> None:
    """Print them."""
    if isinstance(scores, ClassificationScores) and scores.unseen:
        note(f"The model never saw these labels, so they are mistakes: {listed(scores.unseen)}")
    say_table((f"  {name}", value) for name, value in summary(scores).items())


def say_classes(scores: ClassificationScores) -> None:
    """Each class's figures, and the confusion matrix."""
    say()
    say_table(
        ((c.label, f"{c.rows:,}", c.efficiency, c.purity, c.auc) for c in scores.classes),
        header=["class", "rows", "efficiency", "purity", "AUC"],
    )
    say()
    if len(scores.classes) > MOST_CONFUSION_CLASSES:
        say("The confusion matrix is too wide to print; --json has it.")
        return
    labels = [str(c.label) for c in scores.classes]
    written = figure if scores.weighted else "{:,}".format
    say(f"Confusion matrix, in {'weight' if scores.weighted else 'rows'}:")
    say_table(
        ((label, *map(written, row)) for label, row in zip(labels, scores.confusion, strict=True)),
        header=["true \\ predicted", *labels],
    )
