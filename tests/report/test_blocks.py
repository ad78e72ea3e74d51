import csv
import io

import numpy as np
import pytest
from scipy import stats

from glossax.report import bootstrap
from glossax.report.blocks import Chart, Number, Series, Table
from glossax.report.render import figures, samples, tables

pytestmark = pytest.mark.draws

TABLE = Table("t", ["label", "gain"], [["=1+1", Number(-1.5, 0.5, (-2, -1))], ["[a]_$\\x{&", None], [" @b", 3]])


def test_csv_keeps_text_from_running_and_numbers_as_numbers():
    assert list(csv.reader(io.StringIO(tables.to_csv(TABLE)))) == [
        ["label", "gain", "gain sd", "gain low", "gain high"],
        ["'=1+1", "-1.5", "0.5", "-2", "-1"],
        ["[a]_$\\x{&", "", "", "", ""],
        ["' @b", "3", "", "", ""],
    ]


def test_latex_keeps_text_as_text():
    assert tables.to_latex(TABLE).split("\n")[4:6] == [
        r"=1+1 & $-$1.50 $\pm$ 0.50 [$-$2.00, $-$1.00] \\",
        r"{[a]\_\$\textbackslash{}x\{\&} &  \\",
    ]


def test_a_figure_keeps_text_as_text():
    chart = Chart("t", "x", "y", [Series(name, [0, 1], [0, 1]) for name in ("_first", r"$\bad$ <b>", "渡船")])
    svg, pdf = figures.render(chart, ["svg", "pdf"])
    assert all(f">{text}<" in svg.decode() for text in ("_first", r"$\bad$ &lt;b&gt;", "渡船"))
    assert [svg, pdf] == figures.render(chart, ["svg", "pdf"])


def test_the_names_of_points_that_nearly_coincide_do_not_overlap():
    places = {"north": 0, "south": 0.001, "east": 0.002, "far": 1}
    points = [Series(name, [place], [place]) for name, place in places.items()]
    (axes,) = figures._chart(Chart("t", "x", "y", points, is_scatter=True)).axes
    axes.figure.draw_without_rendering()
    boxes = [text.get_window_extent() for text in axes.texts]
    assert [box.count_overlaps(boxes) for box in boxes] == [1] * len(places)


def test_a_paired_interval_equals_scipys():
    rng = np.random.default_rng(0)
    words = rng.integers(5, 30, 200)
    first = rng.binomial(words, rng.uniform(0.2, 0.9, 200))
    second = first - (rng.random(200) < 0.3) * (first > 0)
    expected = stats.bootstrap(
        (first, second, words),
        lambda a, b, n, axis: 100 * (a.sum(axis) - b.sum(axis)) / n.sum(axis),
        paired=True,
        method="percentile",
        rng=rng,
    )
    found = bootstrap.estimate(bootstrap.resample(np.c_[first, words]) - bootstrap.resample(np.c_[second, words]))
    assert found.value == pytest.approx(100 * (first - second).sum() / words.sum())
    assert found.interval == pytest.approx(tuple(expected.confidence_interval), abs=0.05)


def test_an_arc_lies_above_those_that_it_spans_and_a_missed_one_below():
    heads = [(3, 3), (3, 1), (0, 0), (3, 3)]
    above, below = samples.arcs({"arcs": [((gold, "g"), (guess, "s"), gold != guess) for gold, guess in heads]})
    assert sorted((arc.dependent, arc.level) for arc in above) == [(1, 2), (2, 1), (3, 3), (4, 1)]
    assert below == [(2, 3, "g", True, 1)]
