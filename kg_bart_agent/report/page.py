"""The report's page and plots, from its numbers alone."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from kg_bart_agent.report.plots import plots
from kg_bart_agent.report.summary import LAST_TURN, Json

NAME = "index.html"


def render(report: Json) -> dict[str, str]:
    """Each file's name and text."""
    templates = Environment(
        loader=PackageLoader(__package__, "."), autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    drawn = plots(report)
    html = templates.get_template("page.html").render(report=report, plots=drawn, last_turn=LAST_TURN)
    return {name: plot.svg for name, plot in drawn.items()} | {NAME: html}
