"""The study's HTML report: its table and plots."""

from pathlib import Path

from matplotlib.ticker import NullLocator

from evenhand.core.reports import write_report
from evenhand.training.reports.charts import Chart, legend
from evenhand.training.study.class_balance import LEVELLED, Study

FIGURES = {
    "balanced_accuracy": ("Balanced accuracy", "Every class counts the same."),
    "accuracy": ("Accuracy", "The large classes count most, which favours natural data."),
    "worst_recall": ("Worst-class recall", "How often the most neglected class is found."),
}


def write_study(path: Path, study: Study) -> None:
    charts = [_plot(study, figure) for figure in FIGURES]
    write_report(path, "study.html", package=__package__, study=study, charts=charts)


def _plot(study: Study, figure: str) -> Chart:
    chart = Chart(*FIGURES[figure])
    names = list(dict.fromkeys(arm.data for arm in study.arms))
    with chart.draw(x="training items", y="") as axes:
        lines = []
        for name in sorted(names, key=lambda name: name != LEVELLED):
            arms = [arm for arm in study.arms if arm.data == name]
            lines += axes.plot(
                [arm.size for arm in arms], [getattr(arm, figure) for arm in arms], "o-", label=name
            )
        sizes = sorted({arm.size for arm in study.arms})
        axes.set_xscale("log")
        axes.set_xticks(sizes, [f"{size:,}" for size in sizes])
        axes.xaxis.set_minor_locator(NullLocator())
        legend(axes, lines, [str(line.get_label()) for line in lines])
    return chart
