"""The agent's options, the recipes, and defaults that make ParlAI's plain commands work.

An option that a recipe decides defaults to None, and is resolved afterwards, from the first of:
the command line, the saved model, the recipe.
"""

import sys
from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from parlai.core.opt import Opt
from parlai.core.params import ParlaiParser

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.model.bert import EMBEDDER
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.model.network import Architecture
from kg_bart_agent.runtime.engine import SHORTLIST
from kg_bart_agent.runtime.precision import PRECISIONS
from kg_bart_agent.runtime.search import COPY_BONUS, Decoding
from kg_bart_agent.values import REPLIES_HELP, Replies

RECIPES: dict[str, dict[str, Any]] = {
    "paper": {
        "bart_model": "facebook/bart-large",
        "lora_rank": 0,
        "flow_features": False,
        "embedder": "",
        "ranked_memory": False,
        "start_token": True,
        "separate_encoder": False,
        "control_tokens": False,
        "key_weight": 1.0,
        "text_truncate": 1024,
        "label_truncate": 128,
        "max_knowledge": 40,
        "key_penalty": 0.0,
        "dropout": None,
        "learningrate": 1e-5,
        "weight_decay": 0.01,
        "warmup_updates": 1000,
        "lr_scheduler": "none",
    },
    "fast": {
        "bart_model": "facebook/bart-base",
        "lora_rank": 8,
        "flow_features": True,
        "embedder": EMBEDDER,
        "ranked_memory": True,
        "start_token": False,
        "separate_encoder": False,
        "control_tokens": False,
        "key_weight": 1.0,
        "text_truncate": 128,
        "label_truncate": 128,
        "max_knowledge": 6,
        "key_penalty": 0.15,
        "dropout": 0.0,
        "learningrate": 1e-3,
        "weight_decay": 0.1,
        "warmup_updates": 100,
        "lr_scheduler": "invsqrt",
    },
}
FULL_RATE = 5e-5  # the fast recipe's learning rate when it trains all of BART
EPOCHS = 3
MODEL_FILE = "models/kg_bart/model"
# Beside the architecture, all that a model remembers of its options. None is a path or a run's mode.
TRAINING = (
    "recipe",
    "max_knowledge",
    "key_penalty",
    "dropout",
    "learningrate",
    "weight_decay",
    "warmup_updates",
    "lr_scheduler",
)
_FIXED = ("lora_rank", "ranked_memory", "start_token", "separate_encoder", "control_tokens")
_FROM_REPLIES = ("accuracy", "f1", "bleu", "rouge", "knowledge_f1", "rare_word_f1")
_AT_LEAST = {
    "knowledge_top_k": 0,
    "lora_rank": 0,
    "shortlist": 0,
    "key_penalty": 0,
    "key_weight": 0,
    "max_knowledge": 2,
    "text_truncate": 3,
    "label_truncate": 1,
}
# ParlAI's options that cannot apply here, each with what to do instead.
_UNSUPPORTED = {
    "fp16": "use --precision bf16, which keeps fp32 master weights",
    "person_tokens": "segment embeddings already tell the speakers apart",
    "history_reversed": "the query token must open the context",
    "special_tok_lst": "the vocabulary is BART's own",
    "compute_tokenized_bleu": "use --metrics bleu",
}


def as_typed(value: str) -> str:
    """ParlAI turns `--option=my_file` into `--option=my-file`. The command line still has the original."""
    typed = (argument.partition("=")[2] for argument in sys.argv if argument.startswith("--"))
    return next((text for text in typed if text.replace("_", "-") == value), value)


def add_options(parser: ParlaiParser, partial_opt: Opt) -> None:
    group = parser.add_argument_group("kg_bart_agent")
    add = group.add_argument
    add("--recipe", choices=list(RECIPES), help="a set of defaults: fast (the default) or paper")
    add("--bart-model", type=as_typed, help="a BART on the Hugging Face hub, or a folder that holds one")
    add("--lora-rank", type=int, help="train adapters of this rank; 0 trains all of BART")
    add("--flow-features", type="bool", help="add a dialogue flow score to query . key")
    add(
        "--embedder",
        type=lambda name: "" if name.lower() == "none" else as_typed(name),
        help="a BERT sentence embedder whose similarities join the flow features, or none",
    )
    add("--ranked-memory", type="bool", help="let the decoder see the selector's scores")
    add("--start-token", type="bool", help="put BART's <s> before the query and key tokens")
    add("--separate-encoder", type="bool", help="give selection its own copy of the encoder's layers")
    add("--control-tokens", type="bool", help="name the style of the reply in the context")
    add(
        "--key-weight",
        type=float,
        help="of query . key beside the flow score. At 1 they train as one sum; otherwise each learns to select alone",
    )
    add("--seed", type=int, help="fixes the new weights, the order of training turns, and sampling")
    add("--max-knowledge", type=int, help="candidates drawn for each training turn")
    add("--key-penalty", type=float, help="with flow features, keeps query . key from memorising little data")
    add("--dropout", type=float, help="replaces the dropout rates of BART's config")
    add("--copy-bonus", type=float, help="in decoding, favour the best passage's tokens by this much")
    add("--knowledge-top-k", type=int, default=5, help="passages in the decoder's memory")
    add("--gold-knowledge", type="bool", default=False, help="evaluate with the gold passage")
    add("--knowledge-base", type=as_typed, help="a file made by `kg-bart index`, for turns with no `knowledge`")
    add("--replies", choices=[mode.value for mode in Replies], default="auto", help=REPLIES_HELP)
    add("--precision", choices=PRECISIONS, default="auto", help="auto asks the hardware")
    add(
        "--shortlist",
        type=int,
        default=SHORTLIST,
        help="with flow features, how many candidates BART reads in evaluation; 0 for all",
    )
    add(
        "--checkpoint-activations",
        type="bool",
        default=False,
        help="recompute the encoder's activations in the backward pass, to save memory",
    )
    parser.set_defaults(
        **dict.fromkeys(RECIPES["fast"]),
        inference=None,
        beam_block_ngram=Decoding.beam_block_ngram,
        optimizer="adamw",
        gradient_clip=1.0,
        include_knowledge_separator=True,
        add_missing_turns="train",
    )
    parser.set_defaults(**_script_defaults(partial_opt))


def is_training_script(opt: Opt) -> bool:
    """`datatype` cannot tell: it is 'train' under `parlai eval_model` too."""
    return "num_epochs" in opt


def _script_defaults(partial: Opt) -> dict[str, Any]:
    if "report_filename" in partial:  # eval_model
        return {"batchsize": 16}
    if partial.get("task") == "interactive":
        return {"task": "kg_bart_chat", "loglevel": "warn"}
    if not is_training_script(partial):
        return {}
    metric = partial["validation_metric"].replace("accuracy", "ppl")
    defaults = {
        "model_file": str(Path(MODEL_FILE).absolute()),
        "batchsize": 8,
        "validation_metric": "ppl",
        "validation_metric_mode": "min" if metric.endswith(("ppl", "loss")) else "max",
        "save_after_valid": True,
        "save_every_n_secs": 300,
    }
    limits = (
        (partial["num_epochs"], "epochs", 0.5),
        (partial["max_train_steps"], "steps", 500),
        (partial["max_train_time"], "secs", 900),
    )
    limit, unit, interval = next((given for given in limits if given[0] > 0), (EPOCHS, "epochs", 0.5))
    if unit == "epochs":
        defaults["num_epochs"] = limit
    if all(partial[f"validation_every_n_{unit}"] <= 0 for _, unit, _ in limits):
        defaults[f"validation_every_n_{unit}"] = interval
    return defaults


def resolve(opt: Opt, saved: Checkpoint | None, *, resuming: bool) -> Architecture:
    """Fill in, in place, every option that is still None, and check them all."""
    inherited: dict[str, Any] = {}
    given_lengths = opt["text_truncate"] and opt["label_truncate"]
    if saved is not None:
        inherited = {"recipe": saved.options["recipe"], "bart_model": saved.bart_model}
        inherited |= asdict(saved.architecture) | (saved.options if resuming else {})
        fixed = [*_FIXED, "recipe"]
        # A run that starts from a model may add a flow network or drop it, and evaluation may leave it out.
        if resuming and (is_training_script(opt) or opt["flow_features"]):
            fixed.append("flow_features")
        elif opt["flow_features"] not in (None, inherited["flow_features"]):
            del inherited["embedder"]
        for name in fixed:
            if opt[name] not in (None, inherited[name]):
                raise KgBartError(
                    f"The saved model has {_flag(name)} {inherited[name]}, not {opt[name]}. "
                    "Leave the option out, or train a new model with another -mf."
                )
        if (
            not saved.architecture.lora_rank
            and Path(opt["bart_model"] or saved.bart_model).name != Path(saved.bart_model).name
        ):
            raise KgBartError(f"The saved model holds all of its own {saved.bart_model}. Leave --bart-model out.")
    if opt["truncate"] > 0:
        inherited |= dict.fromkeys(("text_truncate", "label_truncate"), opt["truncate"])
    recipe = opt["recipe"] or inherited.get("recipe", "fast")
    defaults = {"recipe": recipe, "copy_bonus": COPY_BONUS[recipe], **RECIPES[recipe]}
    if recipe == "fast" and 0 in (opt["lora_rank"], inherited.get("lora_rank")):
        defaults["learningrate"] = FULL_RATE
    if opt["flow_features"] is False:  # query . key then selects alone, and learns far less without it
        defaults["start_token"] = True
    if opt["flow_features"] is False or Path(opt["bart_model"] or defaults["bart_model"]).is_dir():
        defaults["embedder"] = ""  # someone who brings a folder may have no way to download
    if "embedder" in inherited and opt["embedder"] is not None and bool(opt["embedder"]) != bool(inherited["embedder"]):
        raise KgBartError("--embedder can only say where the saved model's own embedder is. Leave it out.")
    defaults["inference"] = "beam" if opt["beam_size"] > 1 else "greedy"
    opt.update({name: value for name, value in (defaults | inherited).items() if opt.get(name) is None})
    opt.update({name: 1024 for name in ("text_truncate", "label_truncate") if opt[name] == -1})

    for name, least in _AT_LEAST.items():
        if opt[name] < least:
            raise KgBartError(f"{_flag(name)} must be {least} or more, not {opt[name]}.")
    if opt["embedder"] and not opt["flow_features"]:
        raise KgBartError("--embedder only adds to the flow features. Leave it out, or set --flow-features true.")
    if not 0 <= (opt["dropout"] or 0) < 1:
        raise KgBartError(f"--dropout must be from 0 to below 1, not {opt['dropout']}.")
    for name, cure in _UNSUPPORTED.items():
        if opt.get(name):
            raise KgBartError(f"{_flag(name)} does not apply to kg_bart_agent: {cure}.")
    sized = opt.get("dynamic_batching") or opt.get("num_workers")
    if sized and opt["truncate"] <= 0 and not given_lengths:
        raise KgBartError("ParlAI's --dynamic-batching and --num-workers need --truncate, such as --truncate 128.")
    if opt["skip_generation"] and opt.get("validation_metric", "").startswith(_FROM_REPLIES):
        raise KgBartError(f"-vmt {opt['validation_metric']} needs replies. Drop --skip-generation, or use -vmt ppl.")
    if Path(opt["bart_model"]).is_dir():
        opt["bart_model"] = str(Path(opt["bart_model"]).absolute())
    return Architecture(**{field.name: opt[field.name] for field in fields(Architecture)})


def decoding(opt: Opt, block_list: tuple[tuple[int, ...], ...]) -> Decoding:
    given = {field.name: opt[field.name] for field in fields(Decoding) if field.name in opt}
    return Decoding(**given, max_length=opt["label_truncate"], block_list=block_list)


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
