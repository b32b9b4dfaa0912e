"""`kg-bart download`: fill the Hugging Face cache, so that later runs need no network."""

from collections.abc import Iterable
from pathlib import Path

from kg_bart_agent.model import hub
from kg_bart_agent.model.bert import EMBEDDER, ENTAILMENT, READER, RERANKER, RETRIEVER
from kg_bart_agent.model.checkpoint import SHIPPED, Checkpoint
from kg_bart_agent.model.pretrained import reading
from kg_bart_agent.report.judges import JUDGES
from kg_bart_agent.values import SHIPPED_NAME, Replies


def for_chat(model: str | Path, replies: Replies) -> list[str]:
    """They cover the model's evaluation too, unless replies are quoted."""
    saved = Checkpoint.read(SHIPPED if model == SHIPPED_NAME else model)
    names = [EMBEDDER, RETRIEVER, RERANKER, READER]
    if replies == Replies.QUOTED:
        return names
    if replies == Replies.AUTO:
        names.append(ENTAILMENT)
    if saved.architecture.lora_rank:  # any other model holds all of BART
        names.append(saved.bart_model)
    if saved.architecture.flow_features and saved.architecture.embedder:
        names.append(saved.architecture.embedder)
    return names


def for_recipe(recipe: str, bart_model: str | None) -> list[str]:
    from kg_bart_agent.plugin.options import RECIPES  # imports ParlAI

    defaults = RECIPES[recipe]
    names = [bart_model or defaults["bart_model"]]
    if defaults["embedder"]:
        names.append(defaults["embedder"])
    return names


def for_scores(scores: Iterable[str]) -> list[str]:
    names: list[str] = []
    for score in scores:
        names += JUDGES[score].models
    return names


def download(names: Iterable[str]) -> None:
    for name in dict.fromkeys(names):
        with reading(name, ""):
            print(f"{name}: {hub.model_folder(name)}", flush=True)
