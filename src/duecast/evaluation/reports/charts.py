"""Charts as SVG data addresses, for the `figure` macro. As images they can run no script."""

from base64 import b64encode
from collections.abc import Callable, Sequence
from io import BytesIO

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure

BLUE, ORANGE, GREY = "#1f5c99", "#c9690f", "#7a8491"
Values = Sequence[float | None]


def chart(
    draw: Callable[[Axes], object],
    x_label: str,
    y_label: str,
    percent: str = "",
    inches: tuple[float, float] = (5.2, 3.3),
) -> str:
    """`percent` names the axes, x or y or both, that show shares."""
    with matplotlib.rc_context():
        matplotlib.rcdefaults()
        matplotlib.rcParams.update(
            {
                "font.size": 9,
                "axes.spines.top": False,
                "axes.spines.right": False,
                "axes.edgecolor": GREY,
                "legend.frameon": False,
                "text.parse_math": False,  # a label may be a user's text
                "svg.hashsalt": "duecast",  # the same chart gives the same bytes
            }
        )
        figure = Figure(figsize=inches, layout="constrained")
        axes = figure.add_subplot(xlabel=x_label, ylabel=y_label)
        draw(axes)
        for name, axis in (("x", axes.xaxis), ("y", axes.yaxis)):
            if name in percent:
                axis.set_major_formatter(lambda share, _: f"{100 * share:.3g}%")
        svg = BytesIO()
        figure.savefig(svg, format="svg", metadata={"Date": None, "Creator": None})
    return "data:image/svg+xml;base64," + b64encode(svg.getvalue()).decode()


def bars(labels: Sequence[str], heights: Values, spec: str) -> Callable[[Axes], None]:
    """Each bar carries its value in the format `spec`."""

    def draw(axes: Axes) -> None:
        drawn = axes.bar(range(len(labels)), [each or 0 for each in heights], color=BLUE)
        axes.bar_label(drawn, [_text(each, spec) for each in heights], padding=2, fontsize=8)
        axes.set_xticks(range(len(labels)), labels)
        axes.margins(y=0.1)
        axes.set_ylim(bottom=0)

    return draw


def heatmap(
    columns: Sequence[str], rows: Sequence[str], shares: Sequence[Values]
) -> Callable[[Axes], None]:
    """`shares` holds one list for each column, from the bottom row up."""

    def draw(axes: Axes) -> None:
        cells = np.array(shares, float).reshape(len(columns), len(rows)).T
        shades = np.sqrt(cells)  # or small shares would all look the same
        axes.pcolormesh(shades, cmap="Blues", vmin=0, vmax=1, edgecolors="white")
        axes.set_xticks(np.arange(len(columns)) + 0.5, columns)
        axes.set_yticks(np.arange(len(rows)) + 0.5, rows)
        axes.tick_params(length=0)
        axes.spines[:].set_visible(False)
        for row, column in np.ndindex(cells.shape):
            text = _text(shares[column][row], ".0%")
            colour = "white" if shades[row, column] > 0.62 else "black"
            axes.text(column + 0.5, row + 0.5, text, ha="center", va="center", c=colour, size=8)

    return draw


def reliability(curves: dict[str, Sequence[dict[str, float]]]) -> Callable[[Axes], None]:
    """Up to three named results of `measures.calibration`, against the diagonal."""

    def draw(axes: Axes) -> None:
        top = 0.01
        for (name, points), colour, marker in zip(
            curves.items(), (BLUE, ORANGE, GREY), "os^", strict=False
        ):
            x, y = ([point[key] for point in points] for key in ("predicted", "observed"))
            axes.plot(x, y, marker=marker, color=colour, label=name, markersize=4, clip_on=False)
            top = max([top, *x, *y])
        top = min(top * 1.08, 1)
        axes.plot((0, top), (0, top), ":", color=GREY, label="Perfect", zorder=0)
        axes.set(xlim=(0, top), ylim=(0, top))
        axes.legend(loc="upper left")

    return draw


def _text(value: float | None, spec: str) -> str:
    return "" if value is None else format(value, spec)
