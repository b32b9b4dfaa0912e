"""Batched search for replies: speculative decoding for greedy search on a CPU, and beam search for the rest."""

from collections.abc import Sequence
from dataclasses import replace

from kg_bart_agent.model.memory import Memory
from kg_bart_agent.model.network import KgBart
from kg_bart_agent.runtime.beams import BeamSearch
from kg_bart_agent.runtime.decoding import Decoding, Hypothesis
from kg_bart_agent.runtime.drafts import NgramDrafter, NgramDraftTable
from kg_bart_agent.runtime.gpu import CudaGraphs
from kg_bart_agent.runtime.lm_head import LMHead
from kg_bart_agent.runtime.logits import LogitsProcessor, TurnTokens
from kg_bart_agent.runtime.speculative import SpeculativeSearch


class Search:
    def __init__(
        self, network: KgBart, decoding: Decoding, head: LMHead, draft_table: NgramDraftTable, graphs: CudaGraphs
    ) -> None:
        self.network = network
        self.options = replace(decoding, max_length=min(decoding.max_length, network.vocabulary.positions - 1))
        self.head = head
        self.draft_table = draft_table
        self.graphs = graphs
        self.static_shapes = network.device.type == "cuda"  # a CUDA graph replays the shapes that it captured

    def __call__(self, memory: Memory, turns: Sequence[TurnTokens]) -> list[list[Hypothesis]]:
        """Each turn's hypotheses, best first."""
        network, options = self.network, self.options
        processor = LogitsProcessor(options, self.head, turns, network.vocabulary.end, network.device)
        # Drafting reads each step's result on the host, which would stall a GPU.
        if options.inference != "greedy" or self.static_shapes:
            return BeamSearch(network, options, processor, memory, self.static_shapes).run(self.graphs)
        drafters = [NgramDrafter(turn.source, self.draft_table) for turn in turns]
        hypotheses = SpeculativeSearch(network, options, processor, memory).run(drafters)
        return [[hypothesis] for hypothesis in hypotheses]
