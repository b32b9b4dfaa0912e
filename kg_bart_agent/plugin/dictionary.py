"""BART's vocabulary, behind as much of ParlAI's dictionary as its agents and scripts use."""

from collections import Counter
from collections.abc import Iterable
from functools import cached_property

from parlai.core.dict import DictionaryAgent
from parlai.core.opt import Opt
from parlai.core.teachers import create_task_agent_from_taskname

from kg_bart_agent.model.tokens import Vocabulary


class BartDictionary(DictionaryAgent):
    null_token, start_token, end_token, unk_token = "<pad>", "<s>", "</s>", "<unk>"
    vocabulary: Vocabulary  # set by the agent: `train_model` makes a dictionary before any model

    def __init__(self, opt: Opt, shared: object = None) -> None:
        self.opt = opt

    def is_prebuilt(self) -> bool:
        return True

    def __len__(self) -> int:
        return self.vocabulary.key + 1 + len(self.vocabulary.controls)

    def __getitem__(self, key: int | str) -> int | str | None:
        tokenizer = self.vocabulary.tokenizer
        return tokenizer.token_to_id(key) if isinstance(key, str) else tokenizer.id_to_token(key)

    def txt2vec(self, text: str, vec_type: type = list) -> list[int]:
        return list(self.vocabulary.encode(text))

    def vec2txt(self, vector: Iterable[int], delimiter: str = " ") -> str:
        return self.vocabulary.decode([int(token) for token in vector])

    # `eval_wordstat` counts words, as it does for ParlAI's own models, and not BART's tokens.

    def tokenize(self, text: str, building: bool = False) -> list[str]:
        return self.re_tokenize(text)

    @cached_property
    def freq(self) -> Counter[str]:
        """How often each word occurs in the task's training split. A model keeps no such counts."""
        counts: Counter[str] = Counter()
        for task in self.opt["task"].split(","):
            opt = Opt({**self.opt, "task": task, "datatype": "train:ordered", "batchsize": 1})
            for teacher in create_task_agent_from_taskname(opt):
                while not teacher.epoch_done():
                    message = teacher.act()
                    for text in (message.get("text") or "", *message.get("labels", ())):
                        counts.update(self.tokenize(text))
        return counts
