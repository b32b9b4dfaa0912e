"""The world of `parlai interactive`, which here also shows each reply's citations under it."""

from typing import Any

from parlai.core.opt import Opt
from parlai.tasks.interactive.worlds import InteractiveWorld as PlainWorld
from parlai.utils.strings import colorize

from kg_bart_agent.errors import KgBartError


class InteractiveWorld(PlainWorld):
    def __init__(self, opt: Opt, agents: list[Any], shared: object = None) -> None:
        super().__init__(opt, agents, shared)
        human, read = agents[0], agents[0].act

        def act() -> Any:
            message = read()
            if human.epoch_done():  # the end of the input is no message to reply to
                raise StopIteration
            return message

        human.act = act

    def parley(self) -> None:
        try:
            super().parley()
        except KgBartError as error:  # an over-long message, say: no reason to end the chat
            print(f"error: {error}")
            return
        if self.turn_cnt or self.opt.get("single_turn"):
            for number, cited in enumerate(self.acts[1].get("citations", ()), 1):
                source = f" ({cited['source']})" if cited["source"] else ""
                text = "" if cited["text"] in self.acts[1]["text"] else f": {cited['text']}"
                print(colorize(f"  [{number}] {cited['title']}{text}{source}", "text2"))
