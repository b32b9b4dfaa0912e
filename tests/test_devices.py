"""The choice of a device."""

import pytest
import torch

from kg_bart_agent import Chat, KgBartError, cli
from kg_bart_agent.runtime.devices import choose_device


@pytest.fixture
def old_card(monkeypatch):
    """One GPU that PyTorch lists, and has no kernels for."""

    def fail(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available for execution on the device\nFor debugging...")

    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch, "ones", fail)


def test_a_named_device_is_used(device):
    models = Chat(device=device.type).assistant.models
    assert models.device == torch.empty(0, device=device).device
    assert choose_device().type == ("cuda" if torch.cuda.is_available() else "cpu")


def test_auto_passes_over_a_card_without_kernels(old_card):
    with pytest.warns(UserWarning, match="Running on the CPU.*no kernel image"):
        assert Chat().assistant.models.device.type == "cpu"
    with pytest.raises(KgBartError, match="no kernel image.*--device cpu"):
        Chat(device="cuda")


@pytest.mark.parametrize("name", ["gpu", "cuda:", "cuda:-1", "cuda:01"])
def test_an_unknown_device_is_refused(name):
    with pytest.raises(KgBartError, match="choose auto, cpu, cuda or cuda:N"):
        Chat(device=name)


@pytest.mark.parametrize("command", ["index kb.db note.md", "search kb.db why", "chat", "serve --port 0"])
def test_each_command_names_an_absent_device(command, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "note.md").write_text("Bees make honey.")
    assert cli.main(["index", "kb.db", "note.md", "--words-only"]) == 0
    assert cli.main([*command.split(), "--device", "cuda:99"]) == 1
    assert "error: There is no device cuda:99" in capsys.readouterr().err
