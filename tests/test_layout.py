"""Imports point one way."""

import ast
from pathlib import Path

import pytest

PACKAGE = Path(__file__).parent.parent / "kg_bart_agent"
BASICS = {"errors", "files", "values", "words"}


@pytest.mark.parametrize(
    ("part", "may_use", "never"),
    [
        ("model", BASICS, {"parlai", "sqlite3", "fastapi"}),
        ("knowledge", BASICS, {"parlai", "torch", "transformers", "fastapi"}),
        ("plugin", BASICS | {"model"}, {"sqlite3", "fastapi"}),
        ("serve", BASICS | {"model", "knowledge", "chat"}, {"parlai", "sqlite3"}),
    ],
)
def test_each_part_knows_only_what_lies_below_it(part, may_use, never):
    imported = set()
    for path in (PACKAGE / part).glob("*.py"):
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.Import | ast.ImportFrom):
                prefix = f"{node.module}." if isinstance(node, ast.ImportFrom) else ""
                imported |= {tuple(f"{prefix}{alias.name}".split(".")) for alias in node.names}
    assert {name[1] for name in imported if name[0] == "kg_bart_agent"} - may_use == {part}
    assert not {name[0] for name in imported} & never
