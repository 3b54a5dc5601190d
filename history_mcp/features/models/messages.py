"""What is sent to a model and what comes back, in the shapes of the Chat Completions protocol."""

import json
from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError, field_validator

from history_mcp.core.errors import HistoryError

ChatMessage = dict[str, Any]
Schema = Mapping[str, Any]
M = TypeVar("M", bound=BaseModel)

_MOST_OBJECT_STARTS = 20


class ChatError(HistoryError):
    """The model gave nothing that can be used. The message never quotes the service."""


class TooHardError(ChatError):
    """The service or its model failed at this request, though it may manage a simpler one."""


class FunctionCall(BaseModel):
    name: str
    arguments: str = ""

    @field_validator("arguments", mode="before")
    @classmethod
    def _as_text(cls, arguments: object) -> object:
        return arguments if isinstance(arguments, str) else json.dumps(arguments or {})


class ToolCall(BaseModel):
    id: str | None = None
    function: FunctionCall
    extra_content: Any = None


class Reply(BaseModel):
    """A model's turn. Some services sign its reasoning, and refuse the next request unless they get that back."""

    model_config = ConfigDict(extra="ignore")

    content: str | None = None
    tool_calls: list[ToolCall] | None = None
    reasoning_content: Any = None
    reasoning_details: Any = None

    @field_validator("content", mode="before")
    @classmethod
    def _join_parts(cls, content: object) -> object:
        if not isinstance(content, list):
            return content
        return "".join(str(part.get("text") or "") for part in content if isinstance(part, dict))

    @property
    def text(self) -> str:
        """Without the thinking that some local models put first."""
        return (self.content or "").rpartition("</think>")[2].strip()

    def as_message(self) -> ChatMessage:
        message: ChatMessage = self.model_dump(exclude_none=True) | {"role": "assistant", "content": self.text}
        return message | {"tool_calls": [call | {"type": "function"} for call in message.get("tool_calls", ())]}


def parsed(text: str, shape: type[M]) -> M | None:
    """The first JSON object of this shape, also within a code fence or prose."""
    decoder, start = json.JSONDecoder(strict=False), -1
    for _ in range(_MOST_OBJECT_STARTS):
        if (start := text.find("{", start + 1)) < 0:
            break
        try:
            return shape.model_validate(decoder.raw_decode(text, start)[0])
        except (ValueError, ValidationError, RecursionError):
            continue
    return None


def strict_object(**properties: Schema) -> Schema:
    """OpenAI's strict mode wants every key required and no others allowed."""
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def size(value: object) -> int:
    """Bytes, as counted against the context."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return len(text.encode(errors="replace"))


def cut(text: str, room: int) -> str:
    """The start of a text in so many bytes. Mask first: part of a secret may no longer look like one."""
    mark = "… (cut)"
    if size(text) <= room:
        return text
    return text.encode(errors="replace")[: max(room - size(mark), 0)].decode(errors="ignore") + mark


def indented(text: str) -> str:
    """Stored text never starts a line, so it cannot pass for a heading of ours."""
    return "\n".join(f"   {line.rstrip()}" for line in text.split("\n") if line.strip())


def request(instructions: str, parts: Iterable[str]) -> list[ChatMessage]:
    return [{"role": "system", "content": instructions}, {"role": "user", "content": "\n\n".join(parts)}]


def today() -> str:
    return f"Today is {date.today()}."
