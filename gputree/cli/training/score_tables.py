"""Scores, laid out for the terminal."""

from typing import Any

from gputree.cli._terminal import figure, listed, note, say, say_table
from gputree.cli.training.column_scores import LabelScores, QuantileScores
from gputree.cli.training.scores import (
    ClassificationScores,
    RankingScores,
    RegressionScores,
    Scores,
    SurvivalScores,
)

MOST_CONFUSION_CLASSES = 30


def summary(scores: Scores) -> dict[str, float]:
    """The figures that sum the model up."""
    if isinstance(scores, RegressionScores):
        return {"RMSE": scores.rmse, "MAE": scores.mae, "R^2": scores.r2}
    if isinstance(scores, RankingScores):
        return {
            "NDCG@1": scores.ndcg_at_1,
            "NDCG@5": scores.ndcg_at_5,
            "NDCG@10": scores.ndcg_at_10,
        }
    if isinstance(scores, SurvivalScores):
        return {"concordance": scores.concordance}
    if isinstance(scores, QuantileScores):
        return {"pinball loss": scores.pinball_loss, "coverage": scores.coverage}
    return {"accuracy": scores.accuracy, "AUC": scores.auc, "log loss": scores.log_loss}


def headline(scores: Scores) -> dict[str, float]:
    """The figures to judge a model by.

    Weights often make one class so light that a constant has an accuracy near 1, so weighted rows
    are judged without it.
    """
    if isinstance(scores, ClassificationScores) and scores.weighted:
        return {"log loss": scores.log_loss, "AUC": scores.auc}
    return summary(scores)


def say_summary(scores: Scores, constant: Scores | None = None) -> None:
    """Print the `headline` figures, beside those of a constant if they are given."""
    figures = headline(scores)
    if isinstance(scores, ClassificationScores) and scores.unseen:
        note(f"The model never saw these labels, so they are mistakes: {listed(scores.unseen)}")
    if constant is None:
        say_table((f"  {name}", value) for name, value in figures.items())
        return
    rows = [(f"  {name}", value, summary(constant)[name]) for name, value in figures.items()]
    say_table(rows, header=["", "model", "constant"])


def worse_than_constant(model: Any, scores: Scores, constant: Scores) -> str | None:
    """A warning, if the model's loss is above that of a constant."""
    if isinstance(scores, RankingScores | SurvivalScores):
        name, score = summary(scores).popitem()
        is_worse = score < summary(constant)[name]
        return f"The model's {name} is below that of a random order." if is_worse else None
    name = "pinball loss" if isinstance(scores, QuantileScores) else "log loss"
    if isinstance(scores, RegressionScores):
        if getattr(model, "quantile", None) is not None:
            return None  # It does not aim at the middle of the target, as the constant does.
        aims = (getattr(model, "loss", None), getattr(model, "criterion", None))
        name = "MAE" if "absolute_error" in aims else "RMSE"
    loss = summary(scores)[name]
    constant_loss = summary(constant)[name]
    if not loss > constant_loss * (1 + 1e-9):
        return None
    advice = "Try --model auto, or larger leaves with --set min_samples_leaf=50."
    if hasattr(model, "chosen_params_"):
        advice = "These columns may say little about the target."
    if isinstance(scores, ClassificationScores) and scores.auc > 0.6:
        advice = f"It ranks rows better than chance, but its probabilities are wrong. {advice}"
    return (
        f"The model is worse than a constant: its {name} is {figure(loss)}, and a constant's is "
        f"{figure(constant_loss)}. {advice}"
    )


def is_too_good(scores: Scores) -> bool:
    """Whether the scores suggest that a column gives the target away."""
    if isinstance(scores, RankingScores | SurvivalScores):
        return scores.rows >= 500 and min(summary(scores).values()) >= 0.9999
    if isinstance(scores, QuantileScores):
        return False
    result = scores.r2 if isinstance(scores, RegressionScores) else min(scores.auc, scores.accuracy)
    return scores.rows >= 500 and result >= 0.9999


def say_quantiles(scores: QuantileScores) -> None:
    say()
    rows = ((str(one.quantile), one.pinball_loss, one.share_below) for one in scores.quantiles)
    say_table(rows, header=["quantile", "pinball loss", "share at or below"])


def say_labels(scores: LabelScores, names: list[str]) -> None:
    say()
    pairs = zip(names, scores.labels, strict=True)
    rows = ((name, f"{one.rows:,}", one.accuracy, one.auc, one.log_loss) for name, one in pairs)
    say_table(rows, header=["label", "rows", "accuracy", "AUC", "log loss"])


def say_classes(scores: ClassificationScores) -> None:
    """Each class's figures, and the confusion matrix. Weighted rows get a physicist's words."""
    words = ["efficiency", "purity"] if scores.weighted else ["recall", "precision"]
    say()
    say_table(
        ((c.label, f"{c.rows:,}", c.efficiency, c.purity, c.auc) for c in scores.classes),
        header=["class", "rows", *words, "AUC"],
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
