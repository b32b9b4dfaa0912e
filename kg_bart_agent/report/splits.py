"""A task's turns, in the batches that `eval_model` gives an agent."""

import contextlib
import io
from collections.abc import Sequence
from dataclasses import dataclass
from itertools import count
from typing import NamedTuple

from parlai.core.agents import Agent
from parlai.core.message import Message
from parlai.core.opt import Opt
from parlai.core.torch_agent import Batch, Output
from parlai.core.worlds import create_task

from kg_bart_agent.agent import KgBartAgent
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.report.arguments import evaluation_options, refuse_unknown
from kg_bart_agent.values import Example

OUR_AGENT = "kg_bart_agent"


@dataclass(frozen=True)
class Case:
    """One turn of a split."""

    example: Example
    message: Message  # as the teacher sent it
    dialogue: int
    number: int  # of the turn in its dialogue, from 1

    @property
    def labels(self) -> Sequence[str]:
        return self.message.get("eval_labels", ())

    @property
    def lacks_gold(self) -> bool:
        """The turn has a gold passage, and its pool does not."""
        gold = self.example.gold
        return bool(gold) and set(gold).isdisjoint(self.example.turn.candidates)


class Split(NamedTuple):
    batches: list[list[Case]]
    caveat: str  # what the teacher says of its scores, if anything


def read_split(opt: Opt, task: str, listener: Agent) -> Split:
    """The `listener` replies to each message with its `example`."""
    try:
        with contextlib.redirect_stdout(io.StringIO()):  # teachers announce their files
            world = create_task(Opt({**opt, "task": task}), listener)
    except (OSError, RuntimeError) as error:
        raise KgBartError(f"ParlAI cannot load {task} ({error}). Check -t and its options.") from error
    rows = getattr(world, "worlds", [world])  # each row of a batch follows one dialogue at a time
    dialogues = count()
    places = [(next(dialogues), 1) for _ in rows]
    batches: list[list[Case]] = []
    while not world.epoch_done() and not 0 < opt["num_examples"] <= len(batches) * len(rows):
        world.parley()
        batch = []
        for row, (dialogue, number) in enumerate(places):
            message, reply = rows[row].get_acts()
            if "example" in reply:  # padding has none
                batch.append(Case(reply["example"], message, dialogue, number))
                places[row] = (next(dialogues), 1) if message["episode_done"] else (dialogue, number + 1)
        batches.append(batch)
    world.reset()
    return Split(batches, getattr(world.get_task_agent(), "caveat", ""))


class Listener(KgBartAgent):
    """Hands each turn back unanswered, so that the report can answer it at every k."""

    def eval_step(self, batch: Batch) -> Output:
        return Output(example=batch.examples)

    @classmethod
    def load_from(cls, model: str, tasks: Sequence[str], arguments: Sequence[str]) -> "Listener":
        """`arguments` are those of `eval_model`."""
        opt, unknown = evaluation_options(OUR_AGENT, model, tasks, arguments)
        refuse_unknown([unknown])
        return cls(opt)

    def read(self, task: str) -> list[list[Case]]:
        return read_split(self.opt, task, self).batches
