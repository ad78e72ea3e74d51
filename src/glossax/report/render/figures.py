"""Charts and heat maps, drawn by matplotlib."""

import io
import warnings
from collections.abc import Sequence

import matplotlib
import numpy as np
from matplotlib import ticker
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap, to_hex
from matplotlib.figure import Figure

from glossax.report.blocks import Chart, Number, Table

# Paul Tol's palette, whose colours colour-blind readers can tell apart.
_COLOURS = (
    "#0077bb",
    "#ee7733",
    "#009988",
    "#cc3311",
    "#aa4499",
    "#33bbee",
    "#999933",
    "#332288",
    "#ee3377",
    "#777777",
)
_MARKERS = "osD^v"
_LABEL_PLACES = [(x, y) for y in (0, 8, -8, 16, -16) for x in (5, -5)]  # in points, from what is named
_HEAT = LinearSegmentedColormap.from_list("heat", ["#ee8866", "#ffffff", "#6aaed6"]).with_extremes(bad="#ffffff")


def shade(value: float) -> str:
    """Returns the hex colour of a heat map cell whose value is from -1 to 1."""
    return to_hex(_HEAT((value + 1) / 2))


def render(block: Chart | Table, formats: Sequence[str]) -> list[bytes]:
    """Returns the figure's file contents in each of `formats`. The same input always gives the same bytes."""
    style = matplotlib.rc_context(
        {
            "text.parse_math": False,  # a label such as `$x$` is text
            "text.usetex": False,
            "svg.fonttype": "none",  # leave text to the browser, which has more fonts than matplotlib
            "svg.hashsalt": "glossax",
            "pdf.fonttype": 42,
            "font.size": 9,
            "axes.spines.top": False,
            "axes.spines.right": False,
        }
    )
    with style, warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        figure = _chart(block) if isinstance(block, Chart) else _heat_map(block)
        drawn = []
        for name in formats:
            undated = {"Date" if name == "svg" else "CreationDate": None}
            buffer = io.BytesIO()
            figure.savefig(buffer, format=name, bbox_inches="tight", metadata=undated)
            drawn.append(buffer.getvalue())
    return drawn


def _chart(chart: Chart) -> Figure:
    figure = Figure(figsize=(5, 3.1))
    axes = figure.add_subplot(xlabel=_short(chart.x_label), ylabel=_short(chart.y_label))
    axes.grid(color="#eeeeee")
    if chart.is_scatter:
        _scatter(axes, chart)
        return figure

    lines = []
    for index, series in enumerate(chart.series):
        colour, marker = _COLOURS[index % len(_COLOURS)], _MARKERS[index // len(_COLOURS) % len(_MARKERS)]
        marker = marker if len(series.x) <= 40 else ""
        lines += axes.plot(
            series.x, series.y, "--" if series.dashed else "-", color=colour, marker=marker, ms=3, lw=1.4
        )
        if series.sd is not None:
            low, high = np.subtract(series.y, series.sd), np.add(series.y, series.sd)
            axes.fill_between(series.x, low, high, color=colour, alpha=0.15, lw=0)
    _scale(axes, chart)
    if len(lines) > 1:
        names = [_short(series.name) for series in chart.series]
        legend = axes.legend(lines, ["name"] * len(lines), frameon=False, loc="upper left", bbox_to_anchor=(1, 1))
        for text, name in zip(legend.get_texts(), names, strict=True):
            text.set_text(name)  # set afterwards, because `legend` omits names that start with `_`
    return figure


def _scatter(axes: Axes, chart: Chart) -> None:
    """Puts each point's name at the first of `_LABEL_PLACES` where it covers no point and no other name."""
    taken = [axes.plot(point.x, point.y, "o", color=_COLOURS[0])[0] for point in chart.series]
    axes.autoscale_view()
    boxes = [mark.get_window_extent() for mark in taken]
    for point in chart.series:
        label = axes.annotate(_short(point.name), (point.x[0], point.y[0]), (0, 0), textcoords="offset points", size=8)
        for x, y in (*_LABEL_PLACES, _LABEL_PLACES[0]):
            label.set(position=(x, y), horizontalalignment="left" if x > 0 else "right", verticalalignment="center")
            if not label.get_window_extent().count_overlaps(boxes):
                break
        boxes.append(label.get_window_extent())


def _scale(axes: Axes, chart: Chart) -> None:
    places = sorted({x for series in chart.series for x in series.x})
    if chart.log_x:
        axes.set_xscale("log")
        axes.set_xticks(places, [f"{x:,.0f}" if x >= 1000 else f"{x:g}" for x in places])
        axes.xaxis.set_minor_locator(ticker.NullLocator())
    elif all(float(x).is_integer() for x in places):
        axes.xaxis.set_major_locator(ticker.MaxNLocator(13 if max(places, default=0) < 100 else 6, integer=True))
    if chart.log_y:
        axes.set_yscale("log")
        axes.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5)))
        axes.yaxis.set_major_formatter("{x:g}")
        axes.yaxis.set_minor_formatter(ticker.NullFormatter())


def _heat_map(table: Table) -> Figure:
    shades = table.shades()
    shown = [index for index in range(len(table.columns)) if not np.isnan(shades[:, index]).all()]
    figure = Figure(figsize=(1 + 0.6 * len(shown), 0.5 + 0.3 * len(table.rows)))
    axes = figure.add_subplot()
    axes.pcolormesh(shades[:, shown], cmap=_HEAT, vmin=-1, vmax=1)
    axes.invert_yaxis()
    names = [" ".join(cell for cell in row if isinstance(cell, str)) for row in table.rows]
    axes.set_yticks(np.arange(len(names)) + 0.5, list(map(_short, names)))
    axes.set_xticks(np.arange(len(shown)) + 0.5, [_short(table.columns[i]) for i in shown], rotation=45, ha="right")
    for y, row in enumerate(table.rows):
        for x, cell in enumerate(row[index] for index in shown):
            if cell:
                text = cell.main if isinstance(cell, Number) else str(cell)
                axes.text(x + 0.5, y + 0.5, text, ha="center", va="center", fontsize=8)
    return figure


def _short(text: str) -> str:
    text = "".join(character if character.isprintable() else " " for character in text)
    return text if len(text) <= 48 else f"{text[:20]}…{text[-27:]}"
