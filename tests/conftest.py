import os

import pytest
import torch
from hypothesis import settings

from kg_bart_agent import Chat
from tests import tiny

settings.register_profile("quick", max_examples=60, deadline=None, derandomize=True, database=None)
settings.load_profile("quick")
NEEDS_CUDA = pytest.mark.skipif(not torch.cuda.is_available(), reason="no CUDA device")


@pytest.fixture(scope="session", autouse=True)
def datapath(tmp_path_factory):
    os.environ["PARLAI_DATAPATH"] = tiny.write_wizard(tmp_path_factory.mktemp("data"))
    return os.environ["PARLAI_DATAPATH"]


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=NEEDS_CUDA)])
def device(request):
    return torch.device(request.param)


@pytest.fixture(scope="session")
def bart(tmp_path_factory):
    return tiny.write_bart(tmp_path_factory.mktemp("bart"))


@pytest.fixture(scope="session")
def lively_bart(tmp_path_factory):
    return tiny.write_bart(tmp_path_factory.mktemp("lively"), spread=0.25)


@pytest.fixture(scope="session")
def wide_bart(tmp_path_factory):
    """Wide enough for the oneDNN paths."""
    return tiny.write_bart(tmp_path_factory.mktemp("wide"), width=256, spread=0.04)


@pytest.fixture(scope="session")
def trained(bart, datapath, tmp_path_factory):
    """A tiny model that has learned the copy task."""
    path = tmp_path_factory.mktemp("trained") / "model"
    schedule = ["-tstep", 800, "--lr-scheduler", "linear", "--warmup-updates", 20]
    tiny.train(bart, path, "--lora-rank", 0, "-lr", 3e-3, "-bs", 16, *schedule)
    return path


@pytest.fixture(scope="session")
def shipped():
    """It quotes, so that replies can be compared word for word. tests/test_voice.py lets BART write."""
    return Chat(replies="quoted")


@pytest.fixture
def chat(shipped):
    shipped.reset()
    return shipped
