"""Each set-up in docs/clients.md, run with the real client."""

import os
import re
import shlex
import subprocess
from pathlib import Path

import pytest

from tests.serving import serving

ROOT = Path(__file__).parent.parent
PROGRAMS = ROOT / ".venv" / "clients" / "bin"
ADDRESS = "http://127.0.0.1:8000"

pytestmark = pytest.mark.skipif(not PROGRAMS.exists(), reason="other clients are untested: run `make clients`")


@pytest.fixture(scope="module")
def server(shipped):
    with serving(shipped) as running:
        yield running


def example(client, language, server):
    manual = (ROOT / "docs" / "clients.md").read_text(encoding="utf-8")
    section = manual.partition(f"\n## {client}\n")[2]
    return re.search(rf"```{language}\n(.*?)```", section, re.S)[1].replace(ADDRESS, server.url)


def output(program, *arguments, **variables):
    command, environment = [PROGRAMS / program, *arguments], os.environ | variables
    done = subprocess.run(command, env=environment, input="", capture_output=True, text=True, timeout=120)
    assert done.returncode == 0, done.stderr
    return done.stdout


@pytest.mark.parametrize("client", ["openai", "LangChain", "LlamaIndex"])
def test_a_library_shows_the_reply_and_its_source(server, client):
    printed = output("python", "-c", example(client, "python", server))
    assert "384,400" in printed and "sample/moon.md" in printed


def test_llm_shows_the_reply_and_its_source(server, tmp_path):
    (tmp_path / "extra-openai-models.yaml").write_text(example("llm", "yaml", server))
    printed = output(*shlex.split(example("llm", "sh", server)), LLM_USER_PATH=str(tmp_path))
    assert "384,400" in printed and "sample/moon.md" in printed
