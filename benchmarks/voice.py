"""BART's own replies over documents, and their support check: `python -m benchmarks.voice LEADS.db`.

The sets in `data/` are model-written. LEADS.db is a base of Wikipedia's article openings, with its vectors.
"""

import argparse
import json
from collections import defaultdict
from pathlib import Path

from benchmarks.common import interval
from fitting.data import records, spaced
from kg_bart_agent import Chat, Passage, Reply, Utterance
from kg_bart_agent.assistant import verify
from kg_bart_agent.assistant.models import Models
from kg_bart_agent.values import Turn
from kg_bart_agent.words import terms

DATA = Path(__file__).parent / "data"
Tally = dict[str, list[float]]


def remarks(chats: dict[str, Chat], split: str, log: Path | None) -> Tally:
    tally: Tally = defaultdict(list)
    lines = []
    for remark in records(DATA / f"remarks-{split}.jsonl"):
        if remark["base"] not in chats:
            continue
        (reply,) = chats[remark["base"]].replies([[Utterance(remark["message"])]])
        lines.append(json.dumps({**remark, "reply": reply.text, "cited": [(p.title, p.text) for p in reply.citations]}))
        if not remark["subject"]:
            tally["far from the base, and not cited"].append(not reply.citations)
            continue
        is_on_subject = _is_on_subject(reply, remark["subject"])
        for name in ("cited on the subject", f"cited on the subject, {remark['base']}"):
            tally[name].append(is_on_subject)
        if is_on_subject:
            quoted = reply.citations[0].text
            tally["of those, written by BART"].append(not reply.text.endswith(quoted) or _reacts(reply))
            tally["of those, with the fact reworded"].append(spaced(quoted) not in spaced(reply.text))
    if log:
        log.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return tally


def _is_on_subject(reply: Reply, subject: list[str]) -> bool:
    return any(terms(name) <= terms(cited.title) for cited in reply.citations for name in subject)


def _reacts(reply: Reply) -> bool:
    """Whether a sentence comes before the quotation, as against a heading."""
    before = reply.text.removesuffix(reply.citations[0].text).strip()
    return before.endswith((".", "!"))


def converse(chats: dict[str, Chat], log: Path) -> Tally:
    """Whole chats, for reading and for an audit of what BART wrote."""
    tally: Tally = defaultdict(list)
    lines = []
    for number, script in enumerate(records(DATA / "chats-test.jsonl")):
        if script["base"] not in chats:
            continue
        chat = chats[script["base"]]
        history: tuple[Utterance, ...] = ()
        for message in script["messages"]:
            history += (Utterance(message),)
            answer = chat.assistant.answer(Turn(history))
            (reply,) = chat.writer([answer])
            history += (Utterance(reply.text, wizard=True),)
            is_written = reply.text != answer.reply.text
            tally[f"chats, written by BART, {answer.occasion.name.lower()}"].append(is_written)
            turn = {"chat": number, "message": message, "reply": reply.text, "written": is_written}
            lines.append(json.dumps(turn | {"cited": [(cited.title, cited.text) for cited in reply.citations]}))
    log.write_text("\n".join(lines) + "\n", encoding="utf-8")
    return tally


def support(models: Models) -> Tally:
    tally: Tally = defaultdict(list)
    for pair in records(DATA / "support-test.jsonl"):
        evidence = Passage(pair["title"], pair["evidence"])
        for name in ("fair", "broken"):
            tally[f"{name}, passed"].append(verify.supports(verify.check(pair[name], evidence, "", models)))
    return tally


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("leads", nargs="?", type=Path)
    parser.add_argument("--split", choices=["valid", "test"], default="test")
    parser.add_argument("--log", type=Path, help="for the replies, as JSON Lines")
    parser.add_argument("--chats", type=Path, metavar="FILE", help="only hold the test chats, and write them here")
    args = parser.parse_args()
    chats = {"sample": Chat()} | ({"leads": Chat(args.leads)} if args.leads else {})
    tally = converse(chats, args.chats) if args.chats else remarks(chats, args.split, args.log)
    if args.split == "test" and not args.chats:
        tally |= support(chats["sample"].assistant.models)
    for name, values in sorted(tally.items()):
        print(f"{name}: {interval(values)} of {len(values)}")


if __name__ == "__main__":
    main()
