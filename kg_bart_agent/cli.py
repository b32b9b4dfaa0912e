"""`kg-bart`. Each command imports what it needs, so that only those that run a model wait for PyTorch."""

import argparse
import io
import math
import os
import sys
import warnings
from collections.abc import Callable, Sequence
from contextlib import redirect_stdout
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from kg_bart_agent.documents import indexing
from kg_bart_agent.documents.moves import under
from kg_bart_agent.documents.readers import EXTENSIONS
from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.errors import KgBartError
from kg_bart_agent.serve.folder import Folder, default_base
from kg_bart_agent.values import REPLIES_HELP, SEEN, SHIPPED_NAME, UNSEEN, Replies, Turn, Utterance

if TYPE_CHECKING:
    from kg_bart_agent.chat import Chat


def _index(args: argparse.Namespace) -> int:
    paths = indexing.existing(args.paths)
    if _looks_like_documents(args.file):
        raise KgBartError(
            f"{args.file} looks like a document or a folder. Name the base first: kg-bart index kb.db PATH"
        )
    base = KnowledgeBase(args.file, create=bool(paths))
    outcome = indexing.index(base, paths, progress=sys.stderr.isatty(), remove_all=args.remove_all)
    _print_outcome(outcome, base)
    if not args.words_only:
        _fill_vectors(base, args.device)
    return 1 if outcome.failures else 0


def _looks_like_documents(path: Path) -> bool:
    return path.suffix.lower() in EXTENSIONS or path.is_dir()


def _print_outcome(outcome: indexing.Outcome, base: KnowledgeBase) -> None:
    for label, lines in (("note", outcome.notes), ("failed", outcome.failures)):
        for line in lines:
            print(f"{label}: {line}", file=sys.stderr)
    for name in outcome.removed:
        print(f"removed: {name}")
    print(
        f"{outcome.indexed} indexed, {outcome.unchanged} unchanged, {len(outcome.removed)} removed, "
        f"{len(outcome.failures)} failed. {_summary(base)}",
        flush=True,
    )


def _fill_vectors(base: KnowledgeBase, device: str) -> None:
    with base.reading() as snapshot:
        missing = snapshot.count_unembedded()
    if not missing:
        return
    print(f"Embedding {missing:,} windows. The base already answers by words.", file=sys.stderr, flush=True)
    from kg_bart_agent.assistant import vectors
    from kg_bart_agent.assistant.models import Models

    models = Models(device=device)
    try:
        vectors.fill(base, models.embed_windows, progress=sys.stderr.isatty())
    except KgBartError as error:  # the documents are stored all the same
        print(f"note: some vectors are missing, until `kg-bart index {base.path}` is run. {error}", file=sys.stderr)


def _summary(base: KnowledgeBase) -> str:
    documents = base.documents()
    return f"Documents: {len(documents):,}. Passages: {sum(d.passages for d in documents):,}."


def _list(args: argparse.Namespace) -> int:
    base = KnowledgeBase(args.file)
    for document in base.documents():
        print(f"{document.passages:8,}  {document.name}")
    print(_summary(base))
    return 0


def _remove(args: argparse.Namespace) -> int:
    base = KnowledgeBase(args.file)
    held = base.documents()
    names: list[str] = []
    for path in args.paths:
        named = [document for document in held if document.name == path]
        located = under(held, [indexing.locate(path)])
        if named and located and named != located:
            raise KgBartError(f"{path!r} is one document's name and another's path. Give the whole path of the file.")
        found = named or located
        if not (path and found):
            raise KgBartError(f"The base holds nothing at {path!r}, so nothing was removed. See `kg-bart list`.")
        names += [document.name for document in found]
    base.remove(names)
    for name in dict.fromkeys(names):
        print(f"removed: {name}")
    print(_summary(base))
    return 0


def _new_chat(base: Path | None, args: argparse.Namespace) -> "Chat":
    from kg_bart_agent.chat import Chat

    return Chat(base, args.model_file, replies=args.replies, device=args.device, reranker=args.reranker)


def _search(args: argparse.Namespace) -> int:
    answer = _new_chat(args.file, args).assistant.answer(Turn((Utterance(" ".join(args.question)),)))
    if not answer.reply.citations:
        print("Nothing in the base answers that." + " These are nearest:" * bool(answer.ranking))
    for passage in answer.ranking[: args.top]:
        print(f"{math.exp(passage.score):.3f}  {passage.title}: {passage.text}\n       {passage.source}")
    return 0


def _open(args: argparse.Namespace, *, create: bool) -> tuple[Path | None, Folder | None]:
    """The base to answer from, brought up to date with the folder if one is named. No base means the sample."""
    path = args.knowledge_base
    if path and _looks_like_documents(path):
        raise KgBartError(f"{path} looks like a document or a folder. Name it without --knowledge-base.")
    if not args.folder:
        if path:
            KnowledgeBase(path, create=create and not indexing.locate(path).exists())
        return path, None
    root = indexing.locate(args.folder)
    if not (root.exists() and _looks_like_documents(root)):
        raise KgBartError(f"There is no folder or document at {root}. A base is named with --knowledge-base.")
    base = KnowledgeBase(path or default_base(root), create=True)
    folder = Folder(root, base)
    with redirect_stdout(sys.stderr):  # the output is for replies, or the server's address
        print(f"The base is {base.path}")
        _print_outcome(folder.index(progress=sys.stderr.isatty()), base)
    return base.path, folder


def _chat(args: argparse.Namespace) -> int:
    path, folder = _open(args, create=False)
    if folder:
        _fill_vectors(folder.base, args.device)
    from kg_bart_agent.terminal import converse

    converse(_new_chat(path, args))
    return 0


def _serve(args: argparse.Namespace) -> int:
    from kg_bart_agent.serve.guard import Access
    from kg_bart_agent.serve.run import listen, serve

    access = Access(os.environ.get("KG_BART_API_KEY") or None, args.allow_host, args.allow_origin)
    with listen(args.host, args.port, access) as listener:
        path, folder = _open(args, create=True)
        serve(listener, partial(_new_chat, path, args), access, folder)
    return 0


def _download(args: argparse.Namespace) -> int:
    if args.bart_model and not args.recipe:
        raise KgBartError("--bart-model goes with --recipe. A trained model names its own base.")
    from kg_bart_agent import download

    if args.recipe:
        names = download.for_recipe(args.recipe, args.bart_model)
    else:
        names = download.for_chat(args.model_file, Replies(args.replies))
    download.download([*names, *download.for_scores(args.scores)])
    return 0


def _host(text: str) -> str:
    name = urlsplit(f"//{text}").hostname
    if not name or "/" in text or "*" in text:
        raise argparse.ArgumentTypeError(f"{text!r} is not one name, such as chat.example.com")
    return name


def _origin(text: str) -> str:
    """As a browser spells it."""
    url = urlsplit(text.lower())
    if not (url.scheme and url.netloc) or url.path.strip("/") or "*" in text:
        raise argparse.ArgumentTypeError(f"{text!r} is not one origin, such as https://wiki.example.com")
    usual_port = {"http": ":80", "https": ":443"}.get(url.scheme, "")
    return f"{url.scheme}://{url.netloc.removesuffix(usual_port)}"


def _report(args: argparse.Namespace) -> int:
    from kg_bart_agent.report.run import report

    models, tasks = args.model_file or [SHIPPED_NAME], [task.strip() for task in args.task.split(",") if task.strip()]
    print(f"The report is at {report(args.out, models, tasks, args.datatype, args.sweep, args.scores, args.rest)}")
    return 0


def _reproduce(args: argparse.Namespace) -> int:
    from kg_bart_agent.report.reproduce import reproduce

    print(f"The report is at {reproduce(args.recipe, args.out, args.rest)}")
    return 0


def _command(commands: argparse._SubParsersAction, run: Callable[..., int], about: str) -> argparse.ArgumentParser:
    command = commands.add_parser(run.__name__.lstrip("_"), help=about, description=about, allow_abbrev=False)
    command.set_defaults(run=run)
    return command


def _add_base(command: argparse.ArgumentParser) -> None:
    command.add_argument("file", type=Path, metavar="FILE", help="the knowledge base")


def _add_device(command: argparse.ArgumentParser) -> None:
    command.add_argument("--device", default="auto", help="auto (a GPU if one works), cpu, cuda or cuda:N")


def _add_models(command: argparse.ArgumentParser) -> None:
    command.add_argument("-mf", "--model-file", default=SHIPPED_NAME, help="default: %(default)s")
    command.add_argument("--reranker", metavar="MODULE:CLASS", help="your own kg_bart_agent.Reranker")
    _add_device(command)


def _add_replies(command: argparse.ArgumentParser) -> None:
    command.add_argument("--replies", choices=[mode.value for mode in Replies], default="auto", help=REPLIES_HELP)


def _add_scores(command: argparse.ArgumentParser, about: str) -> None:
    command.add_argument("--scores", nargs="+", choices=["groundedness", "usr"], default=[], help=about)


def _base_commands(commands: argparse._SubParsersAction) -> None:
    index = _command(commands, _index, "add files and folders to a knowledge base, or bring it up to date")
    _add_base(index)
    add = index.add_argument
    add("paths", nargs="*", metavar="PATH", help=" ".join(EXTENSIONS))
    add("--words-only", action="store_true", help="leave the vectors for a later run, and load no model")
    add("--remove-all", action="store_true", help="let a folder that is now empty lose its documents")
    _add_device(index)

    _add_base(_command(commands, _list, "show what a knowledge base holds"))

    remove = _command(commands, _remove, "take documents out of a knowledge base; the files stay")
    _add_base(remove)
    remove.add_argument("paths", nargs="+", metavar="PATH", help="a file, a folder, or a name from `kg-bart list`")

    search = _command(commands, _search, "show what a question would retrieve")
    search.set_defaults(replies="quoted")
    _add_base(search)
    search.add_argument("question", nargs="+", metavar="QUESTION")
    search.add_argument("-n", "--top", type=int, default=10, help="passages to show (default: 10)")
    _add_models(search)


def _chat_commands(commands: argparse._SubParsersAction) -> None:
    chat = _command(commands, _chat, "chat over a folder in the terminal")
    serve = _command(commands, _serve, "serve the chat page and an OpenAI-style API")
    for command in (chat, serve):
        add = command.add_argument
        add("folder", nargs="?", metavar="FOLDER", help="to index first; with no folder and no base, the sample")
        add("--knowledge-base", type=Path, metavar="FILE", help="default: the folder's own, in your data directory")
        _add_replies(command)
        _add_models(command)
    add = serve.add_argument
    add("--host", default="127.0.0.1", help="any but loopback needs KG_BART_API_KEY")
    add("--port", type=int, default=8000)
    add("--allow-host", type=_host, action="append", default=[], metavar="NAME", help="a name that a proxy passes on")
    add("--allow-origin", type=_origin, action="append", default=[], metavar="URL", help="a site that may call the API")


def _report_command(commands: argparse._SubParsersAction) -> None:
    report = _command(commands, _report, "write the paper's tables and figures for one model, or compare several")
    report.epilog = "Any other option goes to ParlAI, as with `parlai eval_model`."
    add = report.add_argument
    add("-mf", "--model-file", nargs="+", action="extend", metavar="MODEL", help=f"default: {SHIPPED_NAME}")
    add("--out", type=Path, required=True, metavar="DIR", help="for index.html, report.json and the plots")
    add("-t", "--task", default=f"{SEEN},{UNSEEN}", help="separated by commas (default: Wizard, seen and unseen)")
    add("-dt", "--datatype", choices=["test", "valid"], default="test", help="default: test")
    add("--sweep", nargs="+", type=int, default=[0, 1, 5, 10, 15, 20], metavar="K", help="default: 0 1 5 10 15 20")
    _add_scores(report, "these download public models")


def _reproduce_command(commands: argparse._SubParsersAction) -> None:
    reproduce = _command(commands, _reproduce, "train on Wizard of Wikipedia, and report on both test splits")
    reproduce.epilog = "Any other option goes to training, as with `parlai train_model`."
    reproduce.add_argument("recipe", choices=["paper", "best"])
    reproduce.add_argument("--out", type=Path, required=True, metavar="DIR", help="for the model and its report")


def _download_command(commands: argparse._SubParsersAction) -> None:
    download = _command(commands, _download, "fetch the public models of a chat or a recipe, for use offline")
    add = download.add_mutually_exclusive_group().add_argument
    add("-mf", "--model-file", default=SHIPPED_NAME, help="to chat with or evaluate (default: %(default)s)")
    add("--recipe", choices=["fast", "paper"], help="fetch what training needs instead")
    download.add_argument("--bart-model", metavar="NAME", help="in the place of the recipe's own")
    _add_replies(download)
    _add_scores(download, "also the models of `kg-bart report --scores`")


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog="kg-bart", description="Chat over your own documents.")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")
    _base_commands(commands)
    _chat_commands(commands)
    _report_command(commands)
    _reproduce_command(commands)
    _download_command(commands)
    return parser


def parse(argv: Sequence[str] | None) -> argparse.Namespace:
    """Only `report` and `reproduce` take options that are not ours."""
    parser = _parser()
    args, rest = parser.parse_known_args(argv)
    args.rest = rest
    if rest and args.run not in (_report, _reproduce):
        parser.error(f"unrecognized arguments: {' '.join(rest)}")
    return args


def main(argv: Sequence[str] | None = None) -> int:
    args = parse(argv)
    warnings.filterwarnings("ignore", "pkg_resources is deprecated")  # ParlAI imports it, and setup.py pins it
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        return args.run(args)
    except KgBartError as error:
        print(f"error: {error}", file=sys.stderr)
        return 1
    except KeyboardInterrupt:
        return 130
