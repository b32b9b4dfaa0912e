"""OpenAI's chat completions, to and from the typed values."""

import json
import re
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError, field_validator

from kg_bart_agent.model.tokens import Vocabulary
from kg_bart_agent.runtime.decoding import Decoding
from kg_bart_agent.serve import sources
from kg_bart_agent.serve.guard import ApiError
from kg_bart_agent.values import LONGEST_MESSAGE, Passage, Reply, Utterance

MODEL_NAME = "kg-bart"
_RANKED = 20  # candidates shown on request
# Parameters that cannot change the answer. Tools may be offered, as a model is free to use none.
_HARMLESS = {
    "tools",
    "functions",
    "reasoning_effort",
    "verbosity",
    "prediction",
    "prompt_cache_options",
    "user",
    "metadata",
    "store",
    "service_tier",
    "parallel_tool_calls",
    "safety_identifier",
    "prompt_cache_key",
    "prompt_cache_retention",
}
# Unsupported parameters, with the values at which they change nothing.
_NEUTRAL: dict[str, tuple[object, ...]] = {
    "n": (1,),
    "presence_penalty": (0,),
    "frequency_penalty": (0,),
    "logprobs": (False,),
    "top_logprobs": (0,),
    "logit_bias": ({},),
    "tool_choice": ("none", "auto"),
    "function_call": ("none", "auto"),
    "response_format": ({"type": "text"},),
    "modalities": (["text"],),
}


class Part(BaseModel):
    type: Literal["text"]
    text: str


class Message(BaseModel):
    role: Literal["system", "developer", "user", "assistant", "tool", "function"]
    content: list[Part] = []

    @field_validator("content", mode="before")
    @classmethod
    def _as_parts(cls, content: object) -> object:
        """Not a union with `str`, whose error would blame the wrong form."""
        return [{"type": "text", "text": content or ""}] if isinstance(content, str | None) else content

    @property
    def text(self) -> str:
        return "\n".join(part.text for part in self.content)

    @property
    def utterance(self) -> Utterance:
        if self.role == "assistant":
            return Utterance(sources.without_list(self.text), wizard=True)
        return Utterance(self.text)


class Completion(BaseModel):
    model_config = ConfigDict(extra="allow")

    messages: list[Message] = Field(min_length=1, max_length=1000)
    model: str = MODEL_NAME
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, ge=0, le=1)
    seed: int | None = Field(None, ge=-(2**63), lt=2**63)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    stop: list[str] | None = None
    stream: bool | None = None
    stream_options: dict[str, bool | None] | None = None
    include_candidates: bool | None = None
    include_sources: bool | None = None

    @field_validator("stop", mode="before")
    @classmethod
    def _as_list(cls, stop: object) -> object:
        return [stop] if isinstance(stop, str) else stop

    @classmethod
    def parse(cls, body: bytes) -> "Completion":
        try:
            request = cls.model_validate_json(body)
        except ValidationError as error:
            first = error.errors()[0]
            param = ".".join(map(str, first["loc"])) or None
            raise ApiError(400, f"{param or 'The body'}: {first['msg']}.", "invalid_value", param) from error
        for name, value in (request.model_extra or {}).items():
            if name not in _HARMLESS and value not in (None, *_NEUTRAL.get(name, ())):
                raise ApiError(400, f"`{name}` is not supported.", "unsupported_parameter", name)
        if any(len(line.text) > LONGEST_MESSAGE for line in request.history[-1:]):
            message = f"The message is over the limit of {LONGEST_MESSAGE:,} characters."
            raise ApiError(400, message, "string_above_max_length", "messages")
        return request

    @property
    def history(self) -> tuple[Utterance, ...]:
        """The model follows no instructions, so system messages are left out.

        So is an earlier message that was refused for its length, as clients send it again with every turn.
        """
        lines = [message.utterance for message in self.messages if message.role in ("user", "assistant")]
        earlier = [line for line in lines[:-1] if len(line.text) <= LONGEST_MESSAGE]
        return (*earlier, *lines[-1:])

    def decoding(self, usual: Decoding) -> Decoding:
        given = [value for value in (self.temperature, self.top_p) if value is not None]
        if not given or min(given) < 1e-4:
            return usual
        return replace(usual, inference="nucleus", temperature=self.temperature or 1.0, topp=self.top_p or 1.0)

    def answer(self, reply: Reply, ranking: Sequence[Passage], vocabulary: Vocabulary, site: str) -> dict[str, Any]:
        """Limits cut the text after the support check, so they never change what is said."""
        text = reply.text if self.include_sources is False else sources.with_list(reply)
        reason = "stop"
        for stop in filter(None, self.stop or []):
            text = text.partition(stop)[0]
        tokens = vocabulary.encode(text)
        if len(tokens) > (limit := self.max_completion_tokens or self.max_tokens or len(tokens)):
            tokens, reason = tokens[:limit], "length"
            text = vocabulary.decode(list(tokens)).rstrip("\ufffd")
        message = {
            "role": "assistant",
            "content": text,
            "annotations": sources.annotations(reply, len(text), site),
            "citations": sources.located(reply.citations),
            "nearest": [] if reply.citations else sources.located(reply.passages),
        }
        if self.include_candidates:
            message["candidates"] = sources.located(ranking[:_RANKED])
        prompt = sum(len(vocabulary.encode(line.text)) for line in self.history)
        return {
            "id": f"chatcmpl-{uuid.uuid4().hex}",
            "object": "chat.completion",
            "created": int(time.time()),
            "model": MODEL_NAME,
            "choices": [{"index": 0, "message": message, "finish_reason": reason, "logprobs": None}],
            "usage": {
                "prompt_tokens": prompt,
                "completion_tokens": len(tokens),
                "total_tokens": prompt + len(tokens),
            },
        }

    def events(self, answer: dict[str, Any]) -> Iterator[str]:
        """A finished, checked answer as server-sent events: nothing streamed is ever taken back."""
        (choice,) = answer["choices"]
        extras = {name: value for name, value in choice["message"].items() if name not in ("role", "content")}
        deltas = [
            ({"role": "assistant", "content": ""}, None),
            *(({"content": word}, None) for word in re.findall(r"\s*\S+|\s+", choice["message"]["content"])),
            (extras, choice["finish_reason"]),
        ]
        head: dict[str, Any] = {**answer, "object": "chat.completion.chunk", "choices": [], "usage": None}
        chunks = [{**head, "choices": [{"index": 0, "delta": d, "finish_reason": end}]} for d, end in deltas]
        if (self.stream_options or {}).get("include_usage"):
            chunks.append({**head, "usage": answer["usage"]})
        for chunk in chunks:
            yield f"data: {json.dumps(chunk)}\n\n"
        yield "data: [DONE]\n\n"
