"""Each precision, private operator and quick kernel, against the plain one."""

import os
import random
import shutil
import subprocess
import sys

import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from kg_bart_agent import KgBartError
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.model import hub, layers
from kg_bart_agent.model.bert import EMBEDDER, Embedder, Reranker
from kg_bart_agent.runtime import precision
from kg_bart_agent.runtime.dropout import dropout
from kg_bart_agent.runtime.engine import Engine
from tests import tiny

CPU = torch.device("cpu")


def skip_unless_supported(name, device):
    try:
        precision.resolve(name, device, 768)
    except KgBartError as refusal:
        pytest.skip(str(refusal))


@pytest.mark.parametrize(("name", "error"), [("fp32", 1e-5), ("bf16", 0.02), ("int8", 0.04)])
def test_packed_layers_stay_close_to_plain_ones(name, error, device):
    skip_unless_supported(name, device)
    torch.manual_seed(0)
    weight, bias, x = (torch.randn(*size, device=device) for size in [(300, 256), (300,), (2, 9, 256)])
    x[0, 0] = 0
    expected = torch.nn.functional.linear(x, weight, bias)
    assert (precision.pack(weight, bias, name)(x) - expected).norm() < error * expected.norm()


@pytest.fixture
def break_operator(monkeypatch):
    """Makes a private operator fail, as in a build of PyTorch that lacks it or has changed it."""

    def fail(*_):
        raise RuntimeError("this build has no such operator")

    def forget():
        precision._works.cache_clear()
        layers.has_flash_attention.cache_clear()

    def break_it(name):
        fail.default = fail
        space, operator = name.split(".")
        monkeypatch.setattr(getattr(torch.ops, space), operator, fail)
        forget()

    yield break_it
    forget()


@pytest.mark.skipif(not precision._onednn(torch.device("cpu")), reason="oneDNN is used on x86 only")
@pytest.mark.filterwarnings("ignore:.*cannot run our int8 layers")
@pytest.mark.parametrize(
    ("operator", "packer", "name", "error"),
    [
        ("aten.mkldnn_linear", precision._differentiable, None, 1e-5),
        ("mkldnn._reorder_linear_weight", precision._pack_float, "fp32", 1e-5),
        ("mkldnn._linear_pointwise", precision._pack_float, "fp32", 1e-5),
        ("mkldnn._linear_pointwise", precision._pack_float, "bf16", 0.02),
        ("onednn.qlinear_prepack", precision._pack_int8, "int8", 0.04),
        ("onednn.qlinear_pointwise", precision._pack_int8, "int8", 0.04),
    ],
)
def test_a_public_product_stands_in_for_each_private_one(break_operator, operator, packer, name, error):
    torch.manual_seed(0)
    weight, bias, x = torch.randn(300, 256), torch.randn(300), torch.randn(2, 9, 256)

    def product():
        return (precision.pack(weight, bias, name)(x) if name else precision.linear(x, weight, bias)).float()

    assert precision._works(packer)  # or this PyTorch has silently lost a fast path
    private = product()
    break_operator(operator)
    assert (product() - private).norm() < error * private.norm()
    assert not precision._works(packer)
    if name == "int8":
        assert precision.resolve("auto", torch.device("cpu"), 768) != "int8"


@torch.no_grad()
def test_padded_attention_stands_in_for_flash_attention(wide_bart, device, break_operator):
    network = tiny.network(wide_bart).to(device)
    contexts = [network.context(example.turn) for example in tiny.examples(6)]

    def states():
        with torch.autocast(device.type, torch.bfloat16):
            return torch.cat(network.encode(contexts).states).float()

    assert layers.has_flash_attention(network.device) == (device.type == "cuda" and precision.fast_bf16(device))
    flash = states()
    break_operator("aten._flash_attention_forward")
    assert (states() - flash).norm() < 0.03 * flash.norm()
    assert not layers.has_flash_attention(network.device)


@pytest.mark.parametrize(
    ("features", "inference", "training"),
    [([], "fp32", "fp32"), (["avx2"], "int8", "fp32"), (["avx2", "avx512_bf16"], "int8", "bf16")],
)
def test_auto_precision_asks_the_hardware(monkeypatch, features, inference, training):
    monkeypatch.setattr(precision, "_cpu_has", lambda *names: bool({*names} & {*features}))
    monkeypatch.setattr(torch.backends.mkldnn, "is_available", lambda: True)
    monkeypatch.setattr(precision, "_works", lambda packer: True)
    cpu = torch.device("cpu")
    assert precision.resolve("auto", cpu, 768) == inference
    assert precision.floating_point(cpu, 768) == training
    assert precision.resolve("auto", cpu, 32) == "fp32"


@pytest.mark.parametrize("variable", ["ONEDNN_MAX_CPU_ISA", "DNNL_MAX_CPU_ISA"])
def test_int8_does_not_overflow_with_avx2_alone(variable):
    skip_unless_supported("int8", CPU)
    script = """
import torch
from kg_bart_agent.runtime.precision import pack
ones = torch.ones(256, 256)
print(pack(ones, ones[0], "int8")(ones).mean().item())
"""
    environment = os.environ | {variable: "AVX2"}
    assert float(subprocess.check_output([sys.executable, "-c", script], env=environment)) == pytest.approx(257)


def test_smoothing_saves_int8_from_a_few_large_inputs():
    skip_unless_supported("int8", CPU)
    torch.manual_seed(0)
    weight, bias, x = torch.randn(300, 256), torch.randn(300), torch.randn(40, 256)
    x[:, :2] *= 50
    weight[:, :2] /= 50
    expected = torch.nn.functional.linear(x, weight, bias)
    plain = precision.pack(weight, bias, "int8")(x) - expected
    smoothed = precision.pack(weight, bias, "int8", x[:4].abs().amax(0))(x) - expected
    assert smoothed.norm() < plain.norm() / 3


@pytest.mark.parametrize(("name", "error"), [("bf16", 0.02), ("int8", 0.1)])
def test_long_and_short_texts_that_are_packed_together_keep_their_states(name, error, device):
    skip_unless_supported(name, device)
    chance = random.Random(0)
    texts = [" ".join(chance.choices(tiny.ANIMALS + tiny.FOODS, k=count)) for count in (83, 5, 97, 130, 12, 100)]
    exact, packed = Reranker("fp32", device), Reranker(name, device)
    with torch.inference_mode():
        found = [states for chunk in packed.encode(packed.tokenize(texts)) for states in chunk.states]
        for text, states in zip(texts, found, strict=True):
            (alone,) = next(exact.encode(exact.tokenize([text]))).states
            assert (states[:16] - alone[:16]).norm() < error * alone[:16].norm()


@pytest.mark.parametrize("separate_encoder", [False, True])
def test_an_engine_in_int8_ranks_nearly_as_in_fp32(wide_bart, separate_encoder):
    skip_unless_supported("int8", CPU)
    turn = tiny.examples(1)[0].turn
    scores = []
    for name in ("fp32", "int8"):
        engine = Engine(tiny.network(wide_bart, separate_encoder=separate_encoder), name)
        (selection,) = engine.select([turn], [5])[5]
        score_of = {passage: passage.score for passage in selection.ranking}
        scores.append(np.array([score_of[passage] for passage in turn.candidates]))
    exact, rounded = scores
    assert 0 < (rounded - exact).std() < 0.2 * exact.std()


def test_without_vnni_bart_stays_in_floating_point_and_the_filter_does_not(wide_bart, monkeypatch):
    skip_unless_supported("int8", CPU)
    monkeypatch.setattr(precision, "has_vnni", lambda: False)
    assert Engine(tiny.network(wide_bart)).precision == precision.floating_point(CPU, 256)
    assert Models("auto", CPU).precision == ("bf16" if precision.has_amx() else "int8")


def test_the_support_check_is_never_in_int8():
    skip_unless_supported("int8", CPU)
    pair = [("Cats purr when they are content.", "A content cat purrs.")]
    exact = precision.floating_point(CPU, 768)
    assert Models("int8", CPU).entailment(pair) == Models(exact, CPU).entailment(pair)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_dropout_drops_as_pytorchs_does_and_follows_its_seed(dtype, device):
    x = torch.ones(301, 333, dtype=dtype, device=device, requires_grad=True)
    torch.manual_seed(0)
    first, second = dropout(x, 0.1), dropout(x, 0.1)
    assert torch.equal(first.unique(), torch.nn.functional.dropout(x, 0.1).unique())
    assert (first == 0).float().mean().item() == pytest.approx(0.1, abs=0.005)
    assert ((first == 0) & (second == 0)).float().mean().item() == pytest.approx(0.01, abs=0.002)
    first.sum().backward()
    assert torch.equal(x.grad, first)
    torch.manual_seed(0)
    assert torch.equal(dropout(x, 0.1), first)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
def test_an_embedder_from_a_folder_outlives_its_file(dtype, tmp_path):
    source = hub.model_folder(EMBEDDER)
    for name in ("config.json", "tokenizer.json"):
        shutil.copy(source / name, tmp_path)
    weights = {name: value.to(dtype) for name, value in load_file(source / "model.safetensors").items()}
    save_file(weights, path := tmp_path / "model.safetensors")
    embedder = Embedder(str(tmp_path), "bf16")
    before = embedder.embed(["Cats purr."])
    with path.open("r+b") as file:
        file.write(bytes(path.stat().st_size))
    assert torch.equal(embedder.embed(["Cats purr."]), before)
