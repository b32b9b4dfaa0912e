"""Fitting how much to quote and when to answer, and scoring the replies that result."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from fitting.data import MANUALS
from fitting.examples import Example
from fitting.scorers import Settings, fit_classifier
from fitting.stages import ALL, FOLDS
from kg_bart_agent.assistant.acts import Act
from kg_bart_agent.assistant.decide import EVEN_ODDS, confidence, decision_signals
from kg_bart_agent.assistant.quote import Quote, choose_quotes, reply_text
from kg_bart_agent.assistant.rank import Scorer, log_softmax
from kg_bart_agent.assistant.stock import UNKNOWN

MEAN_WORDS = 63  # of the quotations on the manuals, which sets the cost of a word. Refusals bring the mean under 60
SETTINGS = Settings(members=8, units=8, epochs=25, decay=0.5)


@dataclass
class Outcome:
    turn: Example
    chances: np.ndarray
    quotes: list[Quote]
    confidence: float = 1.0
    answers: bool = True

    @property
    def text(self) -> str:
        return reply_text(self.quotes) if self.answers else UNKNOWN

    @property
    def is_right(self) -> bool:
        citations = [quote.citation for quote in self.quotes] if self.answers else []
        return self.turn.question.is_right(self.text, citations)


def quoted(turns: Sequence[Example], pieces: Sequence[Scorer], word_cost: float) -> list[Outcome]:
    outcomes = []
    for turn in turns:
        chances = np.exp(log_softmax(pieces[turn.fold](turn.pieces)))
        wants_list = turn.found.query.acts[Act.LIST]
        quotes = choose_quotes(turn.candidates.windows, chances, turn.around, word_cost, wants_list)
        outcomes.append(Outcome(turn, chances, quotes))
    return outcomes


def fit_word_cost(turns: Sequence[Example], pieces: Sequence[Scorer]) -> float:
    """By bisection, as replies grow when words are cheaper."""
    own = [turn for turn in turns if turn.source in MANUALS and turn.question.answerable]
    low, high = 1e-4, 1e-1
    for _ in range(7):
        middle = (low * high) ** 0.5
        length = np.mean([len(outcome.text.split()) for outcome in quoted(own, pieces, middle)])
        low, high = (middle, high) if length > MEAN_WORDS else (low, middle)
    return high


def fit_decision(outcomes: Sequence[Outcome]) -> Scorer:
    """Each outcome gets the verdict of a network that never saw its manual."""
    rows = [decision_signals(outcome.turn.pieces, outcome.chances, outcome.quotes) for outcome in outcomes]
    labels = [outcome.is_right for outcome in outcomes]
    scorers = []
    for fold in (*FOLDS, ALL):
        own = [at for at, outcome in enumerate(outcomes) if _teaches(outcome) and outcome.turn.fold != fold]
        scorers.append(fit_classifier([rows[at] for at in own], [labels[at] for at in own], [1.0] * len(own), SETTINGS))
    for outcome in outcomes:
        turn = outcome.turn
        outcome.confidence = confidence(scorers[turn.fold], turn.pieces, outcome.chances, outcome.quotes)
    for outcome in outcomes:
        outcome.answers = outcome.confidence >= EVEN_ODDS
    return scorers[ALL]


def _teaches(outcome: Outcome) -> bool:
    """Right answers, and turns that have none.

    Wrong answers are left out, as refusing those too lets more near misses through. So is CLAPNQ, whose
    unanswerable turns look so like its others that they blur the line on every other source.
    """
    turn = outcome.turn
    is_clear = outcome.is_right or not turn.question.answerable
    return is_clear and turn.is_training and turn.question.kind != "more" and turn.source != "clapnq"


def report(outcomes: Sequence[Outcome]) -> None:
    """Percent right by source, and on the manuals by kind."""
    table: dict[str, dict[str, list[float]]] = defaultdict(lambda: defaultdict(list))
    for outcome in outcomes:
        turn, question = outcome.turn, outcome.turn.question
        rows = [turn.source if turn.is_training else f"{turn.source}, valid"]
        rows += ["all manuals"] * (turn.source in MANUALS)
        for row in rows:
            table[row]["right" if question.answerable else question.kind].append(100 * outcome.is_right)
            if question.answerable:
                table[row]["wrongly refused"].append(100 * (not outcome.answers))
                table[row]["words"].append(len(outcome.text.split()))
        if turn.source in MANUALS and question.answerable:
            table["manuals by kind"][question.kind].append(100 * outcome.is_right)
    for row, cells in sorted(table.items()):
        print(f"{row}: " + ", ".join(f"{name} {np.mean(values):.1f}" for name, values in sorted(cells.items())))


def _report_calibration(outcomes: Sequence[Outcome]) -> None:
    bands = defaultdict(list)
    for outcome in outcomes:
        bands[min(int(5 * outcome.confidence), 4)].append(outcome.turn.question.answerable)
    shares = (f"{20 * band} to {20 * band + 20}: {100 * np.mean(bands[band]):.0f}" for band in sorted(bands))
    print("Percent right, by confidence:", ", ".join(shares))
