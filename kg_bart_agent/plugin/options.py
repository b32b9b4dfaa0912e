"""The agent's options, the recipes, and defaults that make ParlAI's plain commands work.

An option that a recipe decides defaults to None, and is resolved afterwards, from the first of:
the command line, the saved model, the recipe.
"""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

from parlai.core.opt import Opt
from parlai.core.params import ParlaiParser
from parlai.utils.misc import warn_once

from kg_bart_agent.errors import KgBartError
from kg_bart_agent.model.bert import EMBEDDER
from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.model.network import Architecture
from kg_bart_agent.plugin.patches import as_typed
from kg_bart_agent.runtime.decoding import COPY_BONUS, Decoding
from kg_bart_agent.runtime.engine import SHORTLIST
from kg_bart_agent.runtime.precision import PRECISIONS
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
        "training_top_k": 5,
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
        "training_top_k": None,  # --knowledge-top-k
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
SELF_CHAT_NGRAM = 5  # tokens in a row that a self-chat may not repeat, or each side soon echoes the other
MODEL_FILE = "models/kg_bart/model"
# Beside the architecture, all that a model remembers of its options. None is a path or a run's mode.
TRAINING = (
    "recipe",
    "max_knowledge",
    "training_top_k",
    "key_penalty",
    "dropout",
    "learningrate",
    "weight_decay",
    "warmup_updates",
    "lr_scheduler",
)
_FIXED = ("lora_rank", "ranked_memory", "start_token", "separate_encoder", "control_tokens")
_LENGTHS = ("text_truncate", "label_truncate")
_FROM_REPLIES = ("accuracy", "f1", "bleu", "rouge", "knowledge_f1", "rare_word_f1")
_AT_LEAST = {
    "knowledge_top_k": 0,
    "training_top_k": 0,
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
# ParlAI's scripts that cannot apply, each known by an option of its own.
_UNSUPPORTED_SCRIPTS = {
    "scripted_model_file": "torchscript does not apply to kg_bart_agent, as it cannot export knowledge selection. "
    "To deploy a model, use `kg-bart serve` or kg_bart_agent.Chat.",
    "folder_to_save": "generate_model_card does not apply to kg_bart_agent, as it needs the training options that a "
    "model leaves out for privacy. Use `kg-bart report`.",
    "dict_maxexs": "build_dict does not apply to kg_bart_agent: the vocabulary is BART's own, and is in the model.",
}


def add_options(parser: ParlaiParser, partial_opt: Opt) -> None:
    _check_script(partial_opt)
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
    add("--training-top-k", type=int, help="passages in the decoder's memory in training steps")
    add("--key-penalty", type=float, help="with flow features, keeps query . key from memorising little data")
    add("--dropout", type=float, help="replaces the dropout rates of BART's config")
    add("--copy-bonus", type=float, help="in decoding, favour the best passage's tokens by this much")
    add("--knowledge-top-k", type=int, default=5, help="passages in the decoder's memory")
    add("--gold-knowledge", type="bool", default=False, help="evaluate with the gold passage")
    add("--knowledge-base", type=as_typed, help="a file made by `kg-bart index`, for turns with no `knowledge`")
    add("--require-knowledge", type="bool", default=True, help="stop a task whose turns never bring knowledge")
    add("--selector", type=as_typed, metavar="MODULE:CLASS", help="your own ranking of a turn's candidates")
    add("--reranker", type=as_typed, metavar="MODULE:CLASS", help="your own reranker, over a knowledge base")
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


def _check_script(partial: Opt) -> None:
    for option, sentence in _UNSUPPORTED_SCRIPTS.items():
        if option in partial and not is_training_script(partial):  # which has build_dict's options too
            raise KgBartError(sentence)


def _script_defaults(partial: Opt) -> dict[str, Any]:
    if "report_filename" in partial:  # eval_model
        return {"batchsize": 16}
    if partial.get("task") == "interactive":
        return {"task": "kg_bart_chat", "loglevel": "warn"}
    if partial.get("task") == "self_chat":
        return {"task": "kg_bart_chat", "beam_context_block_ngram": SELF_CHAT_NGRAM}
    return _training_defaults(partial) if is_training_script(partial) else {}


def _training_defaults(partial: Opt) -> dict[str, Any]:
    metric = partial["validation_metric"].replace("accuracy", "ppl")
    defaults = {
        "model_file": str(Path(MODEL_FILE).absolute()),
        "first_model": partial.get("init_model"),  # the loop puts its checkpoint in that option's place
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
    _check_batching(opt)
    inherited = {} if saved is None else _inherited(opt, saved, resuming=resuming)
    if opt["truncate"] > 0:
        inherited |= dict.fromkeys(_LENGTHS, opt["truncate"])
    defaults = _recipe_defaults(opt, inherited) | inherited
    _warn_of_two_memories(opt, defaults["training_top_k"])
    for name, value in defaults.items():
        if opt.get(name) is None:
            opt[name] = value
    for name in _LENGTHS:
        if opt[name] == -1:  # ParlAI's "no limit"
            opt[name] = 1024
    if Path(opt["bart_model"]).is_dir():
        opt["bart_model"] = str(Path(opt["bart_model"]).absolute())
    _check_values(opt)
    return Architecture(**{field.name: opt[field.name] for field in fields(Architecture)})


def _inherited(opt: Opt, saved: Checkpoint, *, resuming: bool) -> dict[str, Any]:
    """What a saved model decides. Only listed names are read, so a stranger's file cannot name code or a path."""
    inherited = {"recipe": saved.options["recipe"], "bart_model": saved.bart_model, **asdict(saved.architecture)}
    if resuming:
        inherited["training_top_k"] = opt["knowledge_top_k"]  # as in a run from before it was recorded
        inherited |= {name: value for name, value in saved.options.items() if name in TRAINING}
    fixed = [*_FIXED, "recipe"]
    # A run that starts from a model may add a flow network or drop it, and evaluation may leave it out.
    if resuming and (is_training_script(opt) or opt["flow_features"]):
        fixed.append("flow_features")
    elif opt["flow_features"] not in (None, inherited["flow_features"]):
        del inherited["embedder"]
    for name in fixed:
        if opt[name] not in (None, inherited[name]):
            raise KgBartError(
                f"The saved model has {flag(name)} {inherited[name]}, not {opt[name]}. "
                "Leave the option out, or train a new model with another -mf."
            )
    _check_pretrained(opt, inherited)
    return inherited


def _check_pretrained(opt: Opt, inherited: dict[str, Any]) -> None:
    """These options may say where a saved model's parts are now, but cannot swap them."""
    own_bart = inherited["bart_model"]
    if not inherited["lora_rank"] and Path(opt["bart_model"] or own_bart).name != Path(own_bart).name:
        raise KgBartError(f"The saved model holds all of its own {own_bart}. Leave --bart-model out.")
    if "embedder" in inherited and opt["embedder"] is not None and bool(opt["embedder"]) != bool(inherited["embedder"]):
        raise KgBartError("--embedder can only say where the saved model's own embedder is. Leave it out.")


def _recipe_defaults(opt: Opt, inherited: dict[str, Any]) -> dict[str, Any]:
    recipe = opt["recipe"] or inherited.get("recipe", "fast")
    defaults = {"recipe": recipe, "copy_bonus": COPY_BONUS[recipe], **RECIPES[recipe]}
    defaults["inference"] = "beam" if opt["beam_size"] > 1 else "greedy"
    if defaults["training_top_k"] is None:
        defaults["training_top_k"] = opt["knowledge_top_k"]
    if recipe == "fast" and 0 in (opt["lora_rank"], inherited.get("lora_rank")):
        defaults["learningrate"] = FULL_RATE
    if opt["flow_features"] is False:  # query . key then selects alone, and learns far less without it
        defaults["start_token"] = True
    if opt["flow_features"] is False or Path(opt["bart_model"] or defaults["bart_model"]).is_dir():
        defaults["embedder"] = ""  # someone who brings a folder may have no way to download
    return defaults


def _warn_of_two_memories(opt: Opt, training_top_k: int) -> None:
    if is_training_script(opt) and opt["training_top_k"] is None and training_top_k != opt["knowledge_top_k"]:
        warn_once(
            f"Training steps have {training_top_k} passages in the memory, and validation has "
            f"{opt['knowledge_top_k']}. --training-top-k sets the first, and --knowledge-top-k the second."
        )


def _check_batching(opt: Opt) -> None:
    """ParlAI's worlds read the lengths from the command line, and never see a recipe's."""
    has_lengths = opt["truncate"] > 0 or (opt["text_truncate"] and opt["label_truncate"])
    if (opt.get("dynamic_batching") or opt.get("num_workers")) and not has_lengths:
        raise KgBartError("ParlAI's --dynamic-batching and --num-workers need --truncate, such as --truncate 128.")


def _check_values(opt: Opt) -> None:
    for name, least in _AT_LEAST.items():
        if opt[name] < least:
            raise KgBartError(f"{flag(name)} must be {least} or more, not {opt[name]}.")
    for name, cure in _UNSUPPORTED.items():
        if opt.get(name):
            raise KgBartError(f"{flag(name)} does not apply to kg_bart_agent: {cure}.")
    if opt["embedder"] and not opt["flow_features"]:
        raise KgBartError("--embedder only adds to the flow features. Leave it out, or set --flow-features true.")
    if opt.get("distil") and is_training_script(opt) and opt["flow_features"] and opt["key_weight"] == 1:
        raise KgBartError("--distil needs query . key to select alone. Set --flow-features false, or a --key-weight.")
    if not 0 <= (opt["dropout"] or 0) < 1:
        raise KgBartError(f"--dropout must be from 0 to below 1, not {opt['dropout']}.")
    if opt["skip_generation"] and opt.get("validation_metric", "").startswith(_FROM_REPLIES):
        raise KgBartError(f"-vmt {opt['validation_metric']} needs replies. Drop --skip-generation, or use -vmt ppl.")


def decoding(opt: Opt, block_list: tuple[tuple[int, ...], ...]) -> Decoding:
    given = {field.name: opt[field.name] for field in fields(Decoding) if field.name in opt}
    return Decoding(**given, max_length=opt["label_truncate"], block_list=block_list)


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")
