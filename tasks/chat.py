"""The worlds of `parlai interactive` and `parlai self_chat`."""

import random
from typing import Any

from parlai.core.opt import Opt
from parlai.tasks.interactive.worlds import InteractiveWorld as PlainWorld
from parlai.tasks.self_chat.worlds import SelfChatWorld as PlainSelfChatWorld
from parlai.utils.strings import colorize

from kg_bart_agent.agent import KgBartAgent
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.plugin.patches import report_briefly, stop_at_end_of_input

_TOPICS = 1000  # places in the base that a self-chat's topic is drawn from


class InteractiveWorld(PlainWorld):
    """Also shows each reply's citations under it."""

    def __init__(self, opt: Opt, agents: list[Any], shared: object = None) -> None:
        super().__init__(opt, agents, shared)
        stop_at_end_of_input(agents[0])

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


class SelfChatWorld(PlainSelfChatWorld):
    """Both sides talk about a topic of the knowledge base, as in the Wizard of Wikipedia's own self-chat."""

    def init_contexts(self, shared: object = None) -> None:
        ours = [agent for agent in self.agents if isinstance(agent, KgBartAgent)]
        base = ours[0].core.assistant.base
        for agent in ours:  # ParlAI gives a --partner-model-file none of the command's options
            agent.self_chat_base = base
        with report_briefly(), base.reading() as snapshot:
            self.topics = sorted({window.title for window in snapshot.spread(_TOPICS)})
            if not self.topics:
                raise KgBartError(f"{base.path} is empty, so there is nothing to talk about. Index some documents.")

    def get_contexts(self) -> list[str]:
        """A seed message brings its own topic."""
        topic = "" if self._openers else random.choice(self.topics)
        return [topic, topic]
