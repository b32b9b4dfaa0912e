"""Two real processes over gloo. ParlAI hard-codes CUDA around its collectives, so that part is stood in for."""

import functools
import json

import pytest
import torch
import torch.distributed as dist
from parlai.scripts import eval_model, train_model

from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.plugin.metrics import turn_hash
from tests import tiny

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
    torch.set_num_threads(1)
    dist.init_process_group("gloo", f"file://{folder}/group", rank=rank, world_size=2)
    torch.Tensor.cuda = lambda tensor: tensor
    torch.cuda.ByteTensor = torch.ByteTensor
    parallel = torch.nn.parallel.DistributedDataParallel
    parallel.__init__ = functools.partialmethod(
        lambda self, module, device_ids, init, **options: init(self, module, **options), init=parallel.__init__
    )
    torch.save(gradients(bart, BATCHES[rank : rank + 1]), folder / f"gradients{rank}")

    common = ["-t", "wizard_of_wikipedia", "-mf", str(folder / "model"), "-bs", "5", "--no-cuda"]
    options = ["-m", "kg_bart_agent", "--bart-model", bart, "-tstep", "7", "-vstep", "3", "--label-truncate", "8"]
    loop = train_model.TrainLoop(train_model.setup_args().parse_args([*common, *options]))
    agent, own = loop.agent, set()
    step = agent.train_step
    agent.train_step = lambda batch: own.update(map(turn_hash, batch.examples)) or step(batch)
    loop.train()
    report = eval_model.eval_model(eval_model.setup_args().parse_args(common))  # 12 turns: a short last batch
    torch.save(agent.network.state_dict(), folder / f"weights{rank}")
    (folder / f"report{rank}").write_text(json.dumps([report["exs"].value(), sorted(own)]))
    dist.destroy_process_group()


@pytest.fixture(scope="module")
def folder(bart, tmp_path_factory):
    made = tmp_path_factory.mktemp("distributed")
    torch.multiprocessing.spawn(worker, (bart, made), nprocs=2)
    return made


def test_gradients_equal_those_of_both_batches_in_one_process(bart, folder):
    for rank in range(2):
        torch.testing.assert_close(torch.load(folder / f"gradients{rank}"), gradients(bart, BATCHES))


def test_workers_on_different_turns_keep_equal_weights(folder):
    torch.testing.assert_close(torch.load(folder / "weights0"), torch.load(folder / "weights1"), rtol=0, atol=0)
    (turns, first), (_, second) = (json.loads((folder / f"report{rank}").read_text()) for rank in range(2))
    assert turns == 2 * 12  # the Wizard teacher gives every worker the whole split
    assert Checkpoint.read(folder / "model.checkpoint").trained_on & set(second) - set(first)
