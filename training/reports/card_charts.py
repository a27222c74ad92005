"""The plots of a model card."""

from collections.abc import Mapping, Sequence

import numpy as np
from sklearn.metrics import auc, roc_curve

from evenhand.core.prediction_log import PredictionLog
from evenhand.training.evaluation.result import CalibrationFigures
from evenhand.training.reports.charts import COLOURS, MUTED, Chart, diagonal, legend

History = Sequence[Mapping[str, float]]

GRID = np.linspace(0, 1, 201)


def roc(log: PredictionLog) -> tuple[Chart, dict[str, float]]:
    """The curves, and the area under that of each class which has items for and against."""
    assert log.scores is not None and log.label is not None
    curves, areas = {}, {}
    for code, name in enumerate(log.classes):
        if 0 < (truth := log.label == code).sum() < len(log):
            false, true, _ = roc_curve(truth, log.scores[:, code])
            curves[name], areas[name] = np.interp(GRID, false, true), float(auc(false, true))
    shown = sorted(areas, key=areas.__getitem__)[: len(COLOURS)][::-1]
    which = "Each class" if len(shown) == len(areas) else f"The {len(shown)} weakest classes, each"
    chart = Chart("ROC curves", f"{which} against the rest, with the area under its curve.")
    with chart.draw(x="false-positive rate", y="recall", shares="xy") as axes:
        diagonal(axes)
        lines = [axes.plot([0, *GRID], [0, *curves[name]])[0] for name in shown]
        legend(axes, lines, [f"{name[:30]}  {areas[name]:.2f}" for name in shown])
    return chart, areas


def reliability(calibration: CalibrationFigures) -> Chart:
    chart = Chart(
        "Calibration",
        "On the dotted line, a confidence of 80% is right 80% of the time. The mean distance from "
        f"it is {100 * calibration.expected_error:.1f} points; the log loss is "
        f"{calibration.log_loss:.2f}.",
    )
    confidence = [band.confidence for band in calibration.bands]
    rates = [band.accuracy for band in calibration.bands]
    with chart.draw(x="confidence", y="accuracy", shares="xy") as axes:
        diagonal(axes)
        axes.vlines(confidence, [r.lower for r in rates], [r.upper for r in rates], alpha=0.4)
        axes.plot(confidence, [rate.estimate for rate in rates], marker="o", markersize=4)
    return chart


def training_curves(history: History) -> list[Chart]:
    """The loss and the validation scores by epoch. An imported model has none."""
    if not history:
        return []
    loss = Chart("Loss", "The training loss is on augmented items, so it may lie above the other.")
    with loss.draw(x="epoch", y="loss", shares="") as axes:
        names = {"loss": "train", "val_loss": "validation"}
        lines = [axes.plot(*_series(history, "epoch", key), marker=".")[0] for key in names]
        legend(axes, lines, list(names.values()))
    scores = Chart("Validation", "The weights are chosen on balanced accuracy.")
    with scores.draw(x="epoch", y="") as axes:
        names = {
            "val_accuracy": "accuracy",
            "val_balanced_accuracy": "balanced accuracy",
            "val_worst_recall": "worst recall",
        }
        lines = [axes.plot(*_series(history, "epoch", key), marker=".")[0] for key in names]
        legend(axes, lines, list(names.values()))
    return [loss, scores]


def accuracy_against_gap(history: History, attribute: str, served: tuple[float, float]) -> Chart:
    """`served` is the gap and the accuracy of the artefact on the evaluated items."""
    chart = Chart(
        f"Accuracy against the gap by {attribute}",
        "The gap is between the groups' errors. Up and to the left is better.",
    )
    with chart.draw(x="gap", y="accuracy", shares="xy") as axes:
        lines = axes.plot(*served, "*", markersize=13, color=COLOURS[1], clip_on=False, zorder=3)
        names = ["as served, on these items"]
        gaps, accuracies = _series(history, "val_gap", "val_accuracy")
        if gaps:
            axes.plot(gaps, accuracies, color=MUTED, linewidth=0.5, zorder=1)
            axes.scatter(gaps, accuracies, 22, np.arange(len(gaps)), cmap="Blues", vmin=-len(gaps))
            lines += axes.plot([], [], "o", color=COLOURS[0])
            names.append("validation; darker is later")
        axes.set_xlim(left=0)
        legend(axes, lines, names)
    return chart


def _series(history: History, x: str, y: str) -> tuple[list[float], list[float]]:
    rows = [row for row in history if x in row and y in row]
    return [row[x] for row in rows], [row[y] for row in rows]
