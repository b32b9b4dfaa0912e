"""Figures 2 to 4 of the paper, and accuracy by turn, as SVG."""

import io
from collections.abc import Mapping
from typing import NamedTuple

import matplotlib
import numpy as np
from matplotlib.figure import Figure

from kg_bart_agent.plugin.metrics import RECALLS
from kg_bart_agent.report.intervals import Estimate
from kg_bart_agent.report.measure import named
from kg_bart_agent.report.summary import Json

Line = Mapping[int, Estimate]
_STYLE: dict = {
    "svg.fonttype": "none",  # text stays text
    "svg.hashsalt": "kg_bart_agent",  # the same numbers give the same file
    "text.parse_math": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
}


class Plot(NamedTuple):
    caption: str
    svg: str


def plots(report: Json) -> dict[str, Plot]:
    """By file name. Each vocabulary gets a perplexity plot of its own."""
    splits, about, made = [split for split in report["splits"] if split["turns"]], report["models"], {}

    def add(file: str, caption: str, axes: tuple[str, str], panels: dict[str, dict[str, Line]], scale: int) -> None:
        if any(line for lines in panels.values() for line in lines.values()):
            made[f"{file}.svg"] = Plot(caption, _draw(panels, axes, scale))

    def lines(split: Json, names: Mapping[str, Mapping[int, str]]) -> dict[str, Line]:
        systems = split["baselines"] | split["models"]
        scores = {system: systems[system]["scores"] for system in names}
        return {s: {x: scores[s][key] for x, key in keys.items() if key in scores[s]} for s, keys in names.items()}

    def by_k(metric: str, models: list[str]) -> dict[str, dict[str, Line]]:
        names = {model: {k: named(metric, k) for k in about[model]["sweep"]} for model in models}
        return {split["name"]: lines(split, names) for split in splits}

    recalls = {k: name for name, k in RECALLS.items()}
    panels = {s["name"]: lines(s, dict.fromkeys([*s["models"], *s["baselines"]], recalls)) for s in splits}
    add("recall", "Figure 2. How often the gold passage is among the top k.", ("k", "Recall, %"), panels, 100)
    vocabularies = list(dict.fromkeys(model["vocabulary"] for model in about.values()))
    for vocabulary in vocabularies:
        own = [name for name, model in about.items() if model["vocabulary"] == vocabulary]
        suffix, note = (f"-{vocabulary}", f", with vocabulary {vocabulary}") if len(vocabularies) > 1 else ("", "")
        caption = f"Figure 3. Perplexity by the number of passages{note}."
        add(f"perplexity{suffix}", caption, ("Passages, k", "Perplexity"), by_k("ppl", own), 1)
    add("f1", "Figure 4. Reply F1 by the number of passages.", ("Passages, k", "F1, %"), by_k("f1", list(about)), 100)
    panels = {
        split["name"]: {
            name: {row["turn"]: row["know_acc"] for row in model["by_turn"] if "know_acc" in row}
            for name, model in split["models"].items()
        }
        for split in splits
    }
    add("turns", "Selection by the number of the wizard's turn.", ("Turn", "R@1, %"), panels, 100)
    return made


def _draw(panels: Mapping[str, Mapping[str, Line]], labels: tuple[str, str], scale: float) -> str:
    with matplotlib.rc_context(_STYLE):
        figure = Figure((1.5 + 3.3 * len(panels), 3.6), layout="constrained")
        row = figure.subplots(1, len(panels), sharey=True, squeeze=False)[0]
        drawn = {}
        for axes, (title, lines) in zip(row, panels.items(), strict=True):
            for number, (name, line) in enumerate(lines.items()):
                found = np.array([(e["value"], e["low"], e["high"]) for e in line.values()], float)  # None is NaN
                value, low, high = scale * found.reshape(-1, 3).T
                (drawn[name],) = axes.plot(list(line), value, color=f"C{number}", marker="os^Dv"[number % 5])
                axes.fill_between(list(line), low, high, color=f"C{number}", alpha=0.15, linewidth=0)
            axes.set(title=title, xlabel=labels[0], xticks=sorted({x for line in lines.values() for x in line}))
            axes.grid(axis="y", alpha=0.3)
        row[0].set_ylabel(labels[1])
        figure.legend(drawn.values(), drawn, loc="outside lower center", ncols=3, frameon=False)
        text = io.StringIO()
        figure.savefig(text, format="svg", metadata={"Date": None, "Creator": None})
    return text.getvalue()
