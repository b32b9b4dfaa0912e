"""A tiny seeded BART, and model-written dialogues in the Wizard of Wikipedia's layout."""

import json
import random

import torch
from parlai.core.agents import create_agent
from parlai.core.params import ParlaiParser
from parlai.scripts.eval_model import EvalModel
from parlai.scripts.train_model import TrainModel
from tokenizers import ByteLevelBPETokenizer
from transformers import BartConfig, BartForConditionalGeneration, BartTokenizer

from kg_bart_agent.model.checkpoint import Checkpoint
from kg_bart_agent.model.network import Architecture
from kg_bart_agent.values import NO_PASSAGE, Example, Passage, Turn, Utterance

ANIMALS = ["cat", "dog", "owl", "fox", "bee", "elk"]
FOODS = ["fish", "seeds", "plums", "grass", "honey", "nuts", "rice", "corn"]
PLACES = ["caves", "fields", "woods", "barns"]


def write_bart(folder, seed=0, width=32, spread=0.02):
    folder.mkdir(parents=True, exist_ok=True)
    trainer = ByteLevelBPETokenizer()
    text = " ".join(["", *ANIMALS, *FOODS, *PLACES, "the eats lives in what does eat tell me about it"])
    trainer.train_from_iterator([text] * 5, 400, special_tokens=["<s>", "<pad>", "</s>", "<unk>", "<mask>"])
    model = json.loads(trainer.to_str())["model"]
    tokenizer = BartTokenizer(vocab=model["vocab"], merges=[tuple(pair) for pair in model["merges"]])
    tokenizer.save_pretrained(folder)
    config = BartConfig(
        vocab_size=len(tokenizer),
        d_model=width,
        encoder_layers=2,
        decoder_layers=2,
        encoder_attention_heads=4,
        decoder_attention_heads=2,
        encoder_ffn_dim=2 * width,
        decoder_ffn_dim=width,
        max_position_embeddings=160,
        dropout=0.0,
        init_std=spread,
    )
    torch.manual_seed(seed)
    bart = BartForConditionalGeneration(config)
    if spread > 0.02:  # lively weights, whose replies end at different lengths
        for name, parameter in bart.named_parameters():
            if name.endswith("bias"):
                parameter.data.normal_(0, 0.05)
        bart.final_logits_bias[0, 2] = 4.5
    bart.save_pretrained(folder)
    return str(folder)


def network(bart, **architecture):
    """Every new part is random, so that leaving one out shows."""
    torch.manual_seed(1)
    built = Checkpoint.new(bart, Architecture(**architecture)).build()
    for name, parameter in built.named_parameters():
        if name.endswith((".up", "segments", "query_and_key")):
            parameter.data.normal_(0, 0.1)
    return built.eval()


def articles(chance):
    return {
        animal: [
            f"the {animal} eats {chance.choice(FOODS)}",
            f"the {animal} lives in {chance.choice(PLACES)}",
        ]
        for animal in chance.sample(ANIMALS, 4)
    }


def examples(count, seed=0):
    chance, made = random.Random(seed), []
    for _ in range(count):
        pool = [
            Passage(title, text + " and nuts" * chance.randrange(9))
            for title, texts in articles(chance).items()
            for text in texts
        ][: chance.randint(3, 8)]
        lines = [Utterance(" ".join(chance.sample(FOODS, chance.randint(1, 6))), n % 2 == 1) for n in range(5)]
        gold = chance.choice([*pool, NO_PASSAGE])
        turn = Turn(tuple(lines[: chance.choice([0, 1, 3, 5])]), tuple(pool), chance.choice(["", "cat"]))
        made.append(Example(turn, gold.text, (gold,)))
    return made


def write_wizard(datapath):
    """A copy task: the reply is what the animal that was asked about eats, which only the pool knows."""
    chance, folder = random.Random(0), datapath / "wizard_of_wikipedia"
    folder.mkdir(parents=True)

    def dialogue(wizard_first):
        known = articles(chance)
        retrieved = {"retrieved_passages": [{title: texts} for title, texts in known.items()]}
        lines = []
        if wizard_first:
            lines.append({"speaker": "0_Wizard", "text": "tell me", "checked_sentence": {}, **retrieved})
        animal = chance.choice(list(known))
        lines.append({"speaker": "1_Apprentice", "text": f"what does the {animal} eat", **retrieved})
        lines.append(
            {
                "speaker": "0_Wizard",
                "text": known[animal][0],
                "checked_sentence": {f"partner_{animal}_0": known[animal][0]},
                "checked_passage": {f"partner_{animal}_0": animal},
                "candidate_responses": ["plums", known[animal][0], "the owl in the corn eats it"],
                **retrieved,
            }
        )
        return {"chosen_topic": "about", "chosen_topic_passage": ["about it"], "dialog": lines}

    sizes = {"train": 400, "data": 20}
    sizes |= {f"{part}_{split}_split": 12 for part in ("valid", "test") for split in ("random", "topic")}
    for name, size in sizes.items():
        dialogues = [dialogue(name == "train" and n % 10 == 0) for n in range(size)]
        (folder / f"{name}.json").write_text(json.dumps(dialogues))
    (folder / ".built").write_text("model-written\n1.0")
    return str(datapath)


def write_cmu_dog(datapath):
    """As ParlAI's `build` leaves it. The second speaker has not seen the article."""
    folder = datapath / "cmu_dog"
    (folder / "conversations").mkdir(parents=True)
    facts = {"movieName": "Owl", "cast": ["Ann as the owl", "Bo as the fox"], "director": "Cy Elk", "year": "1999"}
    article = {"wikiDocumentIdx": 0, "0": facts, "1": "The owl eats corn. The fox lives in woods."}
    (folder / "wiki_data.json").write_text(json.dumps({"0": article}))
    lines = [("user1", "Ann plays the owl", 0), ("user2", "where is the fox", 0), ("user1", "it lives in woods", 1)]
    history = [{"uid": uid, "text": text, "docIdx": section} for uid, text, section in lines]
    conversation = {"history": history, "rating": 2, "whoSawDoc": ["user1"], "wikiDocumentIdx": 0}
    for split in ("train", "valid", "test"):
        (folder / f"conversations/{split}_deduped.json").write_text(json.dumps({"a": conversation}))
    (folder / ".built").write_text("model-written\n1.2")


def write_wizard_of_internet(datapath):
    """The wizard first uses no search, and then selects one line of the second page."""
    folder = datapath / "wizard_of_interent"
    folder.mkdir(parents=True)
    pages = [
        {"url": "https://example.org/fox", "title": "Fox", "content": ["the fox eats fish", "the fox lives in woods"]},
        {"url": "https://example.org/owl", "title": "Owl", "content": ["the owl lives in barns", "the owl  eats corn"]},
    ]
    selected = [[False], [False, False], [False, True]]
    actions = [
        ("Wizard => Apprentice", "hello", {"contents": [], "selected_contents": [[True]]}),
        ("Apprentice => Wizard", "what does the owl eat", {}),
        ("Wizard => SearchAgent", "owl food", {}),
        ("SearchAgent => Wizard", "", {"contents": pages}),
        ("Wizard => Apprentice", "it eats corn", {"contents": pages, "selected_contents": selected}),
    ]
    history = [{"action": action, "text": text, "context": context} for action, text, context in actions]
    for split in ("train", "valid", "test"):
        dialogue = {"1": {"apprentice_persona": "I like owls.", "dialog_history": history}}
        (folder / f"{split}.jsonl").write_text(json.dumps(dialogue) + "\n")
    (folder / ".built").write_text("model-written\n1.0")


def write_dialogues(path, food="rice"):
    turns = [
        {"user": f"what does the {a} eat", "reply": food, "passages": [f"the {a} eats {food}", "tell me"], "gold": 0}
        for a in ANIMALS
    ]
    path.write_text("\n".join(json.dumps({"turns": [turn]}) for turn in turns))
    return path


def train(bart, model_file, *options, task="wizard_of_wikipedia"):
    arguments = ["-m", "kg_bart_agent", "-t", task, "-mf", model_file, "--label-truncate", 12, *options]
    torch.manual_seed(0)
    random.seed(0)
    return TrainModel.main(*map(str, [*(["--bart-model", bart] if bart else []), *arguments]))


def evaluate(model_file, *options, task="wizard_of_wikipedia:Default:topic_split"):
    return EvalModel.main(*map(str, ["-mf", model_file, "-t", task, *options]))


def agent(*options):
    return create_agent(ParlaiParser(True, True).parse_args(list(map(str, options))))


def ask(bot, episode_done=True, **message):
    bot.observe({**message, "episode_done": episode_done})
    return bot.act()
