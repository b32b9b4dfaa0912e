"""The two rules for a turn whose pool lacks its gold passage.

`eval_model` counts a miss. Published systems put the gold into the pool first, and then select.
"""

import random
from dataclasses import replace

from kg_bart_agent.plugin.metrics import turn_hash
from kg_bart_agent.report.splits import Case
from kg_bart_agent.values import Passage


def add_gold(case: Case) -> Case:
    """Put the gold passage where a random candidate stands, in that candidate's article.

    Flow features read a passage's place and article. In a fixed place, or alone under the empty
    title that the Wizard teacher gives it, the gold would stand out.
    """
    example = case.example
    gold = example.gold[0]
    pool = example.turn.candidates[:-1]
    place = 0
    if pool:
        own_article = [passage for passage in pool if passage.title == gold.title]
        neighbour = random.Random(turn_hash(example)).choice(own_article or pool)
        place = pool.index(neighbour)
        gold = Passage(neighbour.title, gold.text)
    pool.insert(place, gold)
    turn = replace(example.turn, pool=tuple(pool))
    return replace(case, example=replace(example, turn=turn, gold=(gold,)))
