"""Scores, laid out for the terminal."""

from gputree.cli._scores import ClassificationScores, RegressionScores, Scores
from gputree.cli._terminal import figure, listed, note, say, say_table

_MOST_CONFUSION_CLASSES = 30


def say_summary(scores: Scores) -> None:
    """The figures that sum the model up."""
    if isinstance(scores, RegressionScores):
        figures = {"RMSE": scores.rmse, "MAE": scores.mae, "R^2": scores.r2}
    else:
        figures = {"accuracy": scores.accuracy, "AUC": scores.auc, "log loss": scores.log_loss}
        if scores.unseen:
            note(f"The model never saw these labels, so they are mistakes: {listed(scores.unseen)}")
    say_table((f"  {name}", value) for name, value in figures.items())


def say_classes(scores: ClassificationScores) -> None:
    """Each class's figures, and the confusion matrix."""
    say()
    say_table(
        ((c.label, f"{c.rows:,}", c.efficiency, c.purity, c.auc) for c in scores.classes),
        header=["class", "rows", "efficiency", "purity", "AUC"],
    )
    say()
    if len(scores.classes) > _MOST_CONFUSION_CLASSES:
        say("The confusion matrix is too wide to print; --json has it.")
        return
    labels = [str(c.label) for c in scores.classes]
    written = figure if scores.weighted else "{:,}".format
    say(f"Confusion matrix, in {'weight' if scores.weighted else 'rows'}:")
    say_table(
        ((label, *map(written, row)) for label, row in zip(labels, scores.confusion, strict=True)),
        header=["true \\ predicted", *labels],
    )
