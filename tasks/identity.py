"""Which data a training command names, as hashes of its content. Moving a file changes none of them."""

import hashlib
import re
from pathlib import Path

from parlai.core.opt import Opt
from parlai.core.params import ParlaiParser

from kg_bart_agent.documents.store import KnowledgeBase
from kg_bart_agent.plugin.identity import Hashes, digest
from kg_bart_agent.plugin.options import flag

# A folder may also hold models, reports and the test split. None of those decides a run.
_DATA_FILE = re.compile(r"(train|valid|documents|questions)(_\w+)?\.(jsonl?|txt|[ct]sv)(\.gz)?")
_STOCK_FOLDERS = {"wizard_of_internet": "wizard_of_interent"}  # as ParlAI spells it


def data_hashes(opt: Opt) -> Hashes:
    """Each hash is under the name that an error message gives its data, such as `--task`."""
    tasks = _tasks(opt.get("task"))
    validated = _tasks(opt.get("evaltask")) or tasks
    hashes = {
        "--task": digest(list(map(_task, tasks))),
        "--evaltask": digest(list(map(_task, validated))),
    }
    parser = ParlaiParser(False, False)
    for task in dict.fromkeys([*tasks, *validated]):
        parser.add_task_args(task, opt)
        name = task.partition(":")[0]
        folder = Path(opt["datapath"], _STOCK_FOLDERS.get(name, name))
        if files := _data_files(folder):  # a teacher may not have downloaded them yet
            hashes[f"copy of {name}"] = digest(files)
    for action in parser._actions:  # the teachers' own options
        hashes[flag(action.dest)] = digest(_content(opt.get(action.dest)))
    hashes["--knowledge-base"] = digest(_documents(opt["knowledge_base"]))
    hashes["--init-model"] = digest(_content(opt.get("first_model")))
    return hashes


def _tasks(names: str | None) -> list[str]:
    return [name.strip() for name in names.split(",")] if names else []


def _task(task: str) -> list[object]:
    """A task's name may carry options, as in `jsonfile:jsonfile_datapath=FILE`."""
    parts: list[object] = []
    for part in task.split(":"):
        name, _, value = part.partition("=")
        parts += [name, _content(value)]
    return parts


def _content(value: object) -> object:
    """The hashes of the file, folder or file prefix that an option names. Any other value is returned as it is."""
    if not (isinstance(value, str) and value.strip()):
        return value
    try:
        path = Path(value).expanduser()
        if path.is_file():
            return _file_hash(path)
        return _data_files(path) or value
    except (OSError, RuntimeError, ValueError):  # it cannot be a path, or its teacher will say what is wrong
        return value


def _data_files(path: Path) -> dict[str, str]:
    """The hash of each data file in a folder and its subfolders, or else of each `PATH_NAME`, by its name."""
    files = {}
    if path.is_dir():
        for file in (*path.glob("*"), *path.glob("*/*")):
            files[file.relative_to(path).as_posix()] = file
    else:
        prefix = f"{path.name}_"
        for file in path.parent.glob("*"):
            if file.name.startswith(prefix):
                files[file.name.removeprefix(prefix)] = file
    hashes = {}
    for name in sorted(files):
        if _DATA_FILE.fullmatch(Path(name).name):
            hashes[name] = _file_hash(files[name])
    return hashes


def _file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _documents(path: str | None) -> list[bytes]:
    """The digests of a base's documents. The base's own bytes would change whenever it is indexed again."""
    if not path:
        return []
    return sorted(document.digest or b"" for document in KnowledgeBase(path).documents())
