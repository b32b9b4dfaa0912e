"""ParlAI's distributed scripts, as two real processes. `without_cuda.py` stands in for their CUDA calls."""

import functools
import json
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch
import torch.distributed as dist
from parlai.scripts import train_model
from parlai.utils.distributed import find_free_port

from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.plugin.metrics import turn_hash
from tests import tiny, without_cuda

PARLAI = [sys.executable, Path(without_cuda.__file__)]
KNOWLEDGE = "cat __knowledge__ the cat eats rice\ndog __knowledge__ the dog eats plums"
BATCHES = [
    {
        "text": "cat",
        "knowledge": KNOWLEDGE,
        "labels": ["rice"],
        "title": "cat",
        "checked_sentence": "the cat eats rice",
    },
    {"text": "owl", "knowledge": "", "labels": ["tell me about it"]},  # no gold passage, and no pool
]


def gradients(bart, batches):
    torch.manual_seed(0)
    options = ["--recipe", "paper", "--gradient-clip", -1, "--update-freq", len(batches), "--no-cuda"]
    agent = tiny.agent("-m", "kg_bart_agent", "--bart-model", bart, *options)
    for message in batches:
        tiny.ask(agent, **message)
    return {name: p.grad for name, p in agent.network.named_parameters() if p.requires_grad}


def worker(rank, bart, folder):
    without_cuda.stand_in()
    # Here, and not in the test's own process: another number of threads would round the sums differently.
    torch.save(gradients(bart, BATCHES), folder / f"alone{rank}")
    dist.init_process_group("nccl", init_method=f"file://{folder}/group", rank=rank, world_size=2)
    torch.save(gradients(bart, BATCHES[rank : rank + 1]), folder / f"gradients{rank}")

    common = ["-t", "wizard_of_wikipedia", "-mf", str(folder / "model"), "-bs", "5", "--no-cuda"]
    options = ["-m", "kg_bart_agent", "--bart-model", bart, "-tstep", "7", "-vstep", "3", "--label-truncate", "8"]
    loop = train_model.TrainLoop(train_model.setup_args().parse_args([*common, *options]))
    agent, own = loop.agent, set()
    step = agent.train_step
    agent.train_step = lambda batch: own.update(map(turn_hash, batch.examples)) or step(batch)
    loop.train()
    torch.save(agent.network.state_dict(), folder / f"weights{rank}")
    (folder / f"report{rank}").write_text(json.dumps(sorted(own)))
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def folder(bart, tmp_path_factory):
    made = tmp_path_factory.mktemp("distributed")
    torch.multiprocessing.spawn(worker, (bart, made), nprocs=2)
    return made


def test_gradients_equal_those_of_both_batches_in_one_process(folder):
    for rank in range(2):
        torch.testing.assert_close(torch.load(folder / f"gradients{rank}"), torch.load(folder / f"alone{rank}"))


def test_workers_on_different_turns_keep_equal_weights(folder):
    torch.testing.assert_close(torch.load(folder / "weights0"), torch.load(folder / "weights1"), rtol=0, atol=0)
    first, second = (json.loads((folder / f"report{rank}").read_text()) for rank in range(2))
    assert Checkpoint.read(folder / "model.checkpoint").trained_on & set(second) - set(first)


def test_multiprocessing_trains_resumes_under_slurm_and_evaluates(bart, tmp_path):
    model, report = tmp_path / "model", tmp_path / "report.json"
    common = ["-t", "wizard_of_wikipedia", "-mf", model, "-bs", "5", "--no-cuda", "--distributed-world-size", "2"]
    training = [*common, "-m", "kg_bart_agent", "--bart-model", bart, "--label-truncate", "8", "--update-freq", "2"]
    subprocess.run([*PARLAI, "multiprocessing_train", *training, "-tstep", "3"], check=True, timeout=300)
    assert Checkpoint.read(model).progress["updates"] == 3

    (tmp_path / "scontrol").write_text("#!/bin/sh\necho 127.0.0.1\n")
    (tmp_path / "scontrol").chmod(0o755)
    slurm = {**os.environ, "PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_NODELIST": "a", "SLURM_LOCALID": "0"}
    command = [*PARLAI, "distributed_train", *training, "-tstep", "6", "-vstep", "4", "--port", str(find_free_port())]
    with ThreadPoolExecutor() as nodes:
        run = functools.partial(subprocess.run, command, check=True, timeout=300)
        list(nodes.map(lambda rank: run(env=slurm | {"SLURM_PROCID": rank}), "01"))
    assert Checkpoint.read(f"{model}.checkpoint").optimizer["0/step"] == 6

    # 12 turns in batches of 5: the last one is short.
    subprocess.run([*PARLAI, "multiprocessing_eval", *common, "--report-filename", report], check=True, timeout=300)
    alone = tiny.evaluate(model, "--no-cuda", task="wizard_of_wikipedia")
    assert json.loads(report.read_text())["report"]["ppl"] == pytest.approx(alone["ppl"].value(), rel=1e-4)
