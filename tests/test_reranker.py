"""A user's own reranker, in the place of the shipped one."""

import pytest

from kg_bart_agent import KgBartError, Reranker, cli
from kg_bart_agent.assistant.models import Models


class Counting(Reranker):
    questions: list[str] = []

    def __call__(self, pairs):
        self.questions.extend(question for question, _ in pairs)
        return [8.0 if "Paris" in text else -11.0 for _, text in pairs]


class Short(Reranker):
    def __call__(self, pairs):
        return [1.0]


class Undefined(Reranker):
    def __call__(self, pairs):
        return [float("nan")] * len(pairs)


class Silent(Reranker):
    def __call__(self, pairs):
        return None


class Needy(Short):
    def __init__(self, path):
        self.path = path


def test_search_asks_the_named_reranker(tmp_path, capsys):
    (tmp_path / "tower.md").write_text("The tower stands in Paris.")
    base = str(tmp_path / "kb.db")
    assert cli.main(["index", base, str(tmp_path / "tower.md"), "--words-only"]) == 0
    assert cli.main(["search", base, "Where is the tower?", "--reranker", f"{__name__}:Counting"]) == 0
    assert "Where is the tower?" in Counting.questions
    assert "stands in Paris" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("name", "message"),
    [
        (f"{__name__}:Short", "1 scores for 2 pairs"),
        (f"{__name__}:Undefined", "NaN"),
        (f"{__name__}:Silent", "did not return numbers"),
        (f"{__name__}:Needy", "missing a required argument"),
        (f"{__name__}:Absent", "Cannot load --reranker"),
        ("kg_bart_agent:Reranker", "not a reranker"),
        ("math:sqrt", "not a reranker"),
    ],
)
def test_a_broken_reranker_is_a_clear_error(name, message):
    with pytest.raises(KgBartError, match=message):
        Models(reranker=name).rerank([("q", "a"), ("q", "b")])
