"""The report on segments."""

from matplotlib import colormaps
from matplotlib.axes import Axes

from duecast.core.calendar import date_of
from duecast.evaluation.clusters import SILHOUETTE_USERS
from duecast.evaluation.reports.charts import bars, chart
from duecast.evaluation.reports.page import render
from duecast.evaluation.segments import LATE_DAYS, Segments

_INCHES = (5.2, 4.2)


def segments_page(found: Segments, ledger_name: str) -> str:
    labels = [str(row["segment"]) for row in found.behaviour]
    late = bars(labels, [row["late"] for row in found.behaviour], ".0%")
    return render(
        "segments.html.jinja",
        found=found,
        ledger_name=ledger_name,
        day=date_of(found.day),
        late_days=LATE_DAYS,
        silhouette_users=SILHOUETTE_USERS,
        tsne=_tsne(found),
        lateness=chart(late, "Segment", f"Over {LATE_DAYS} days late", "y", _INCHES),
    )


def _tsne(found: Segments) -> str | None:
    if found.picture is None:
        return None
    places, labels = found.picture

    def draw(axes: Axes) -> None:
        colours = colormaps["tab10" if len(found.behaviour) <= 10 else "tab20"]
        for segment in sorted(set(labels)):
            x, y = places[labels == segment].T
            axes.scatter(x, y, s=9, color=colours(segment - 1), linewidths=0, label=str(segment))
        axes.set(xticks=[], yticks=[])
        axes.spines[:].set_visible(False)
        axes.legend(title="Segment", loc="upper left", bbox_to_anchor=(1, 1), markerscale=2)

    return chart(draw, "", "", inches=_INCHES)
