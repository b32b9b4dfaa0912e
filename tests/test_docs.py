"""The manual, held to the product."""

import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from parlai.core.params import ParlaiParser
from parlai.scripts import eval_model, interactive, self_chat, train_model

from kg_bart_agent import cli
from kg_bart_agent.plugin import options

ROOT = Path(__file__).parent.parent
PAGES = {path: path.read_text(encoding="utf-8") for path in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]}
README = PAGES[ROOT / "README.md"]


def blocks(language, text):
    return re.findall(rf"```{language}\n(.*?)```", text, re.S)


def commands(program):
    lines = (
        line
        for text in PAGES.values()
        for block in blocks("sh", text)
        for line in block.replace("\\\n", "").split("\n")
    )
    return sorted(
        {shlex.join(shlex.split(line, comments=True)[1:]) for line in lines if line.startswith(f"{program} ")}
    )


def test_the_readmes_chat_is_what_the_command_prints():
    (chat,) = blocks("text", README)
    typed = "".join(re.findall(r"Enter Your Message: (.*\n)", chat))
    command = [sys.executable, "-m", "parlai", "interactive", "-mf", "zoo:kg_bart/base/model"]
    printed = subprocess.run(command, input=typed, capture_output=True, text=True, check=True).stdout
    sources = r"\(sample/.*\)|I don't know"  # wording can differ between processors
    assert re.findall(sources, printed) == re.findall(sources, chat)


def test_the_readmes_python_example_runs_on_an_indexed_folder(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    Path("handbook").mkdir()
    Path("handbook/leave.md").write_text(
        "# Leave\n\nEveryone gets 26 days of holiday a year. The office opens at nine."
    )
    assert cli.main(["index", "kb.db", "handbook"]) == 0
    exec(blocks("python", README)[0], {})
    assert "26 days" in capsys.readouterr().out


@pytest.mark.parametrize("command", commands("parlai"))
def test_each_parlai_command_parses(command):
    script, *arguments = shlex.split(command.removesuffix(" OPTION"))
    script = {"train_model": train_model, "interactive": interactive, "self_chat": self_chat}.get(script, eval_model)
    opt = script.setup_args().parse_args([*arguments, "--model", "kg_bart_agent"])
    assert opt["knowledge_top_k"] == 5


@pytest.mark.parametrize("command", commands("kg-bart"))
def test_each_kg_bart_command_parses(command):
    assert cli.parse(shlex.split(command)).run.__name__ == f"_{command.split()[0]}"


def test_every_option_of_the_agent_is_in_the_manual():
    options.add_options(parser := ParlaiParser(False, False), {})
    (group,) = (group for group in parser._action_groups if group.title == "kg_bart_agent")
    flags = [action.option_strings[0] for action in group._group_actions]
    assert [flag for flag in flags if not any(f"`{flag}" in text for text in PAGES.values())] == []


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: page.name)
def test_links_lead_somewhere(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", PAGES[page]):
        path = (page.parent / target).resolve() if target else page
        assert path.exists(), target
        headings = re.findall(r"^#+ (.*)", PAGES.get(path, ""), re.M)
        assert anchor in ["", *(re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in headings)]
