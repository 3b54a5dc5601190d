"""The hook that runs after a compaction, and gives Claude its own conversation's hand-off.

Claude Code calls it as a tool of the running server, so it starts no process and needs no shell. The tool is not
listed, since it is not for a model to call.
"""

import logging
from collections.abc import Mapping
from typing import Any

from history_mcp.core.errors import HistoryError
from history_mcp.core.model import Conversation, Role
from history_mcp.library.history import ManagedHistory
from history_mcp.library.lazy import Lazy
from history_mcp.views.pages.handoff import render_after_compaction

HOOK_TOOL = "after_compaction"
HOOK_SECONDS = 1  # Claude Code goes on without the answer after so long
_CATCH_UP_SECONDS = 0.4  # the part of that which may be spent on reading the end of the transcript

logger = logging.getLogger(__name__)


def hook_group(server: str) -> dict[str, Any]:
    """The entry for `hooks.SessionStart`, in Claude Code's settings or in a plugin."""
    given = {"sessionId": "${session_id}", "agent": "${agent_id}"}
    handler = {"type": "mcp_tool", "server": server, "tool": HOOK_TOOL, "input": given, "timeout": HOOK_SECONDS}
    return {"matcher": "compact", "hooks": [handler]}


def after_compaction(lazy_history: Lazy[ManagedHistory], given: Mapping[str, Any]) -> str:
    """Empty text adds nothing to a conversation, whereas an error would be shown in it."""
    if given.get("agent"):  # a subagent was compacted, and the user's words were not meant for it
        return ""
    try:
        history = lazy_history(longest_wait=0)
        history.catch_up(timeout=_CATCH_UP_SECONDS)
        handoff = history.handoff(given.get("sessionId", ""))
        return render_after_compaction(handoff, _summary(history, handoff.conversation))
    except Exception as error:  # noqa: BLE001 - not even a bug may fail the compaction
        if not isinstance(error, HistoryError):  # the message may quote history, so only its kind is logged
            logger.error("%s failed with %s", HOOK_TOOL, type(error).__name__)
        return ""


def _summary(history: ManagedHistory, conversation: Conversation) -> str:
    """The summary of this compaction, if it is stored. Claude Code 2.1 writes it only after its hooks have run.

    A summary after which the model has said or done anything is that of an earlier compaction.
    """
    roles = [Role.RECAP, Role.ASSISTANT, Role.THINKING, Role.CALL]
    last = next(history.messages(conversation.id, start=conversation.message_count, backwards=True, roles=roles), None)
    return last.text if last and last.role is Role.RECAP and last.compacted else ""
