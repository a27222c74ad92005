"""Plots as SVG data URLs. They are shown through `<img>`, so a class's name can run no script."""

import base64
import io
import warnings
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass

import matplotlib
from matplotlib import rcsetup
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D
from matplotlib.ticker import PercentFormatter

COLOURS = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9", "#555555", "#8c6d31"]
"""After Okabe and Ito's, which colour-blind readers can tell apart."""
MUTED = "#8a919c"
STYLE = {
    "axes.prop_cycle": rcsetup.cycler(color=COLOURS),
    "axes.edgecolor": MUTED,
    "axes.grid": True,
    "axes.spines.right": False,
    "axes.spines.top": False,
    "font.size": 9.5,
    "grid.color": "#e8eaee",
    "legend.fontsize": 8.5,
    "legend.frameon": False,
    "svg.fonttype": "none",  # the browser sets the text, in any script
    "svg.hashsalt": "evenhand",
    "text.parse_math": False,
}


@dataclass(slots=True)
class Chart:
    """A plot with its title and caption. `draw` fills in the picture."""

    title: str
    caption: str
    data_url: str = ""

    @contextmanager
    def draw(self, *, x: str, y: str, shares: str = "y") -> Iterator[Axes]:
        """Axes to draw the chart on. Those named in `shares` are marked in per cent."""
        with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
            warnings.filterwarnings("ignore", "Glyph .* missing")
            figure = Figure(figsize=(4.8, 3.4), layout="constrained")
            axes = figure.add_subplot(xlabel=x, ylabel=y)
            yield axes
            for name in shares:
                getattr(axes, f"{name}axis").set_major_formatter(PercentFormatter(1))
            file = io.BytesIO()
            figure.savefig(file, format="svg", metadata={"Date": None, "Creator": None})
        self.data_url = f"data:image/svg+xml;base64,{base64.b64encode(file.getvalue()).decode()}"


def legend(axes: Axes, lines: Sequence[Line2D], names: Sequence[str]) -> None:
    """Names are given apart from their lines, since Matplotlib hides one that starts with `_`."""
    axes.legend(lines, ["".join(filter(str.isprintable, name))[:40] for name in names])


def diagonal(axes: Axes) -> None:
    axes.plot([0, 1], [0, 1], color=MUTED, linestyle=":", linewidth=1)
    axes.set(xlim=(0, 1), ylim=(0, 1.01))
