"""The hook that runs after a compaction, and gives Claude its own conversation's hand-off.

Claude Code calls it as a tool of the running server, so it starts no process and needs no shell. The tool is not
listed, since it is not for a model to call.
"""

from collections.abc import Callable, Mapping
from typing import Any

from history_mcp.core.errors import HistoryError
from history_mcp.core.model import Conversation, Role
from history_mcp.library.reader import Reader
from history_mcp.views.pages.handoff import render_after_compaction

HOOK_TOOL = "after_compaction"
HOOK_SECONDS = 1  # Claude Code goes on without the answer after so long
CATCH_UP_SECONDS = 0.4  # the part of that which a server that has only just started may spend on indexing


def hook_group(server: str) -> dict[str, Any]:
    """The entry for `hooks.SessionStart`, in Claude Code's settings or in a plugin."""
    given = {"sessionId": "${session_id}", "agent": "${agent_id}"}
    handler = {"type": "mcp_tool", "server": server, "tool": HOOK_TOOL, "input": given, "timeout": HOOK_SECONDS}
    return {"matcher": "compact", "hooks": [handler]}


def after_compaction(reader: Callable[[], Reader], given: Mapping[str, Any]) -> str:
    """Empty text adds nothing to a conversation, whereas an error would be shown in it."""
    if given.get("agent"):  # a subagent was compacted, and the user's words were not meant for it
        return ""
    try:
        history = reader()
        handoff = history.handoff(given.get("sessionId", ""))
        return render_after_compaction(handoff, _summary(history, handoff.conversation))
    except HistoryError:
        return ""


def _summary(history: Reader, conversation: Conversation) -> str:
    """The summary of this compaction, if it is stored. Claude Code 2.1 writes it only after its hooks have run."""
    roles = [Role.RECAP, Role.ASSISTANT]
    last = next(history.messages(conversation.id, start=conversation.message_count, backwards=True, roles=roles), None)
    return last.text if last and last.role is Role.RECAP and last.compacted else ""
