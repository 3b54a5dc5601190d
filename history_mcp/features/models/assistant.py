"""The chat model behind `recall` and `remember`, and who may use it."""

from collections.abc import Callable
from dataclasses import replace
from typing import TYPE_CHECKING

from history_mcp.core.errors import SettingsError
from history_mcp.core.settings import Settings
from history_mcp.features.base import Caller
from history_mcp.features.memory.drafts import Draft
from history_mcp.features.memory.recall import Recaller
from history_mcp.features.memory.results import Recalled, Rendered
from history_mcp.features.models import present
from history_mcp.features.models.chat.answering import answer_from_memory
from history_mcp.features.models.chat.filing import file_text, is_free_text
from history_mcp.features.models.settings import ChatOptions, Use

if TYPE_CHECKING:
    from history_mcp.features.memory.memory import Memory


class ChatAssistant:
    """Implements memory's Assistant."""

    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.caller: Callable[[], Caller] | None = None  # set by an HTTP server

    def is_used_for(self, use: Use) -> bool:
        """True for a faulty `[chat]` table too, so that the first use reports the fault."""
        try:
            return use in self.settings.section("chat", ChatOptions).use_for
        except SettingsError:
            return True

    def caller_may_chat(self) -> bool:
        return self.caller is None or self.caller().may_chat

    def answer(self, recaller: Recaller, recalled: Recalled) -> Recalled:
        if not (self.is_used_for("recall") and self.caller_may_chat()):
            return recalled
        attempt = answer_from_memory(self.settings, recaller, recalled)
        text = present.render_attempt(attempt, recalled.notices) if attempt.answer else ""
        notices = (*recalled.notices, attempt.notice) if attempt.notice else recalled.notices
        return replace(
            recalled, notices=notices, answer=Rendered(text, {"answer": present.answer_record(attempt.answer)})
        )

    def file(self, memory: Callable[[], "Memory"], draft: Draft, *, in_shell: bool) -> Rendered | None:
        if not (self.is_used_for("remember") and self.caller_may_chat() and is_free_text(draft)):
            return None
        filed = file_text(self.settings, memory(), draft, self.settings.current_project)
        return Rendered(present.render_filed(filed, in_shell=in_shell), present.filed_record(filed))
