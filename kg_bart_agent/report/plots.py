"""Figures 2 to 4 of the paper, and accuracy by turn, as SVG."""

import io
from collections.abc import Iterable, Mapping
from itertools import chain
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from kg_bart_agent.plugin.metrics import RECALLS
from kg_bart_agent.report.intervals import Estimate
from kg_bart_agent.report.measure import named
from kg_bart_agent.report.summary import Json

Line = dict[int, Estimate]
Panel = dict[str, Line]  # one split's lines, by the name of the system
_MARKERS = "os^Dv"
_MARGIN_WIDTH, _PANEL_WIDTH, _HEIGHT = 1.5, 3.3, 3.6  # inches
_GRID_ALPHA, _INTERVAL_ALPHA = 0.3, 0.15
_LEGEND_COLUMNS = 3
_STYLE: dict = {
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "kg_bart_agent",  # the same numbers give the same file
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class Chart(NamedTuple):
    caption: str
    x_label: str
    y_label: str
    panels: dict[str, Panel]  # by the name of the split
    scale: int = 100  # fractions are drawn as percentages


class Plot(NamedTuple):
    caption: str
    svg: str


def plots(report: Json) -> dict[str, Plot]:
    """By file name. A chart with nothing to show is left out."""
    drawn = {}
    for name, chart in _charts(report).items():
        has_points = any(any(panel.values()) for panel in chart.panels.values())
        if has_points:
            drawn[f"{name}.svg"] = Plot(chart.caption, _draw(chart))
    return drawn


def _charts(report: Json) -> dict[str, Chart]:
    splits = {split["name"]: split for split in report["splits"] if split["turns"]}
    about = report["models"]

    def by_k(metric: str, models: Iterable[str]) -> dict[str, Panel]:
        return {name: _by_k(split, metric, models, about) for name, split in splits.items()}

    recalls = {name: _recalls(split) for name, split in splits.items()}
    charts = {"recall": Chart("Figure 2. How often the gold passage is among the top k.", "k", "Recall, %", recalls)}
    vocabularies = _swept_by_vocabulary(about)
    for vocabulary, models in vocabularies.items():  # perplexities share an axis only within one
        name, caption = "perplexity", "Figure 3. Perplexity by the number of passages"
        if len(vocabularies) > 1:
            name, caption = f"{name}-{vocabulary}", f"{caption}, with vocabulary {vocabulary}"
        charts[name] = Chart(f"{caption}.", "Passages, k", "Perplexity", by_k("ppl", models), scale=1)
    charts["f1"] = Chart("Figure 4. Reply F1 by the number of passages.", "Passages, k", "F1, %", by_k("f1", about))
    turns = {name: _by_turn(split) for name, split in splits.items()}
    charts["turns"] = Chart("Selection by the number of the wizard's turn.", "Turn", "R@1, %", turns)
    return charts


def _swept_by_vocabulary(about: Json) -> dict[str, list[str]]:
    models: dict[str, list[str]] = {}
    for name, model in about.items():
        if model["sweep"]:
            models.setdefault(model["vocabulary"], []).append(name)
    return models


def _line(scores: Json, metrics: Mapping[int, str]) -> Line:
    """`metrics` names the metric to draw at each x. One that was not scored leaves no point."""
    return {x: scores[metric] for x, metric in metrics.items() if metric in scores}


def _recalls(split: Json) -> Panel:
    metrics = {k: name for name, k in RECALLS.items()}
    systems = split["models"] | split["baselines"]
    panel = {}
    for name, system in systems.items():
        panel[name] = _line(system["scores"], metrics)
    return panel


def _by_k(split: Json, metric: str, models: Iterable[str], about: Json) -> Panel:
    panel = {}
    for name in models:
        metrics = {k: named(metric, k) for k in about[name]["sweep"]}
        panel[name] = _line(split["models"][name]["scores"], metrics)
    return panel


def _by_turn(split: Json) -> Panel:
    panel = {}
    for name, model in split["models"].items():
        panel[name] = {row["turn"]: row["know_acc"] for row in model["by_turn"] if "know_acc" in row}
    return panel


def _draw(chart: Chart) -> str:
    with matplotlib.rc_context(_STYLE):
        width = _MARGIN_WIDTH + _PANEL_WIDTH * len(chart.panels)
        figure = Figure((width, _HEIGHT), layout="constrained")
        row = figure.subplots(1, len(chart.panels), sharey=True, squeeze=False)[0]
        legend = {}
        for axes, (title, panel) in zip(row, chart.panels.items(), strict=True):
            for number, (name, line) in enumerate(panel.items()):
                if line:
                    legend[name] = _draw_line(axes, line, number, chart.scale)
            ticks = sorted(set(chain(*panel.values())))
            axes.set(title=title, xlabel=chart.x_label, xticks=ticks)
            axes.grid(axis="y", alpha=_GRID_ALPHA)
        row[0].set_ylabel(chart.y_label)
        figure.legend(legend.values(), legend, loc="outside lower center", ncols=_LEGEND_COLUMNS, frameon=False)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()


def _draw_line(axes: Axes, line: Line, number: int, scale: int) -> Line2D:
    points = [(point["value"], point["low"], point["high"]) for point in line.values()]
    value, low, high = scale * np.array(points, float).T  # a missing bound becomes NaN, which is not drawn
    colour = f"C{number}"
    marker = _MARKERS[number % len(_MARKERS)]
    (drawn,) = axes.plot(list(line), value, color=colour, marker=marker)
    axes.fill_between(list(line), low, high, color=colour, alpha=_INTERVAL_ALPHA, linewidth=0)
    return drawn
