"""Imports point one way."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
BASICS = {"citing", "errors", "extensions", "files", "values", "words"}


def imports(path):
    """Every dotted name that the file imports, inside functions too."""
    nodes = ast.walk(ast.parse(path.read_text(encoding="utf-8")))
    return {
        f"{node.module}.{alias.name}" if isinstance(node, ast.ImportFrom) else alias.name
        for node in nodes
        if isinstance(node, ast.Import | ast.ImportFrom)
        for alias in node.names
    }


@pytest.mark.parametrize(
    ("part", "may_use", "never"),
    [
        ("model", BASICS | {"runtime"}, {"parlai", "sqlite3", "fastapi"}),
        ("runtime", BASICS | {"model"}, {"parlai", "sqlite3", "fastapi"}),
        ("documents", BASICS, {"parlai", "torch", "transformers", "fastapi"}),
        ("assistant", BASICS | {"model", "runtime", "documents", "pipeline"}, {"parlai", "sqlite3", "fastapi"}),
        ("plugin", BASICS | {"model", "runtime"}, {"sqlite3", "fastapi"}),
        ("serve", BASICS | {"model", "runtime", "documents", "assistant", "pipeline", "chat"}, {"parlai", "sqlite3"}),
        ("report", BASICS | {"model", "runtime", "plugin", "pipeline", "agent"}, {"sqlite3", "fastapi"}),
    ],
)
def test_each_part_knows_only_what_lies_below_it(part, may_use, never):
    names = [name.split(".") for path in (ROOT / "kg_bart_agent" / part).glob("*.py") for name in imports(path)]
    assert {name[1] for name in names if name[0] == "kg_bart_agent"} - may_use == {part}
    assert not {name[0] for name in names} & never


def test_no_module_imports_itself_by_any_route():
    paths = (ROOT / "kg_bart_agent").rglob("*.py")
    found = {".".join(path.relative_to(ROOT).with_suffix("").parts): imports(path) for path in paths}
    graph = {
        module: {m for m in found for name in names if f"{name}.".startswith(f"{m}.")}
        for module, names in found.items()
    }
    order = list(TopologicalSorter(graph).static_order())
    assert order.index("kg_bart_agent.model.network") < order.index("kg_bart_agent.agent")
