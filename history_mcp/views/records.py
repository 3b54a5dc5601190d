"""Results as JSON values. These shapes are a promise: keys may be added, but none is renamed or removed."""

import json
from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import asdict
from datetime import datetime
from typing import TYPE_CHECKING, Any

from history_mcp.core.model import Commit, Conversation, Message, PullRequest, Role, Thread
from history_mcp.core.pages import Handoff, Quote
from history_mcp.core.results import Digest, Listed, Project, Recent, Stats, StatsRow, Status

if TYPE_CHECKING:
    from history_mcp.search.results import Excerpt, Hit, Later, SearchResult

Record = dict[str, Any]
FilesEdited = Callable[[str], Iterable[str]]  # by a conversation's id


def json_pieces(value: object, *, ascii_only: bool = False) -> Iterator[str]:
    """Compact JSON. An iterator, as a dictionary's value or within another, is written as a list, item by item."""
    if isinstance(value, Mapping) and any(isinstance(each, Iterator) for each in value.values()):
        for index, (key, each) in enumerate(value.items()):
            yield f"{',' if index else '{'}{json.dumps(key)}:"
            yield from json_pieces(each, ascii_only=ascii_only)
        yield "}"
    elif isinstance(value, Iterator):
        yield "["
        for index, each in enumerate(value):
            yield "," if index else ""
            yield from json_pieces(each, ascii_only=ascii_only)
        yield "]"
    else:
        yield json.dumps(value, ensure_ascii=ascii_only, separators=(",", ":"))


def search_record(result: "SearchResult", files: FilesEdited, *, explain: bool) -> Record:
    return {
        "query": result.request.query,
        "strength": result.strength,
        "total": result.total,
        "first": _time(result.first),
        "last": _time(result.last),
        "never_discussed": result.never_discussed,
        "missing": list(result.missing),
        "corrections": result.corrections,
        "hits": [_hit(hit, files, explain) for hit in result.hits],
        "notices": list(result.notices),
    }


def transcript_record(
    conversation: Conversation,
    files: FilesEdited,
    threads: Iterable[Thread],
    messages: Iterable[Message],
    notices: Iterable[str],
) -> Record:
    return _conversation(conversation, files) | {
        "subagents": [_thread(thread) for thread in threads],
        "messages": map(message_record, messages),
        "notices": list(notices),
    }


def handoff_record(handoff: Handoff, files: FilesEdited) -> Record:
    parts = {name: value for name, value in vars(handoff).items() if name not in ("conversation", "notices")}
    quoted = {name: list(map(_quote, quotes)) for name, quotes in parts.items()}
    return _conversation(handoff.conversation, files) | {"handoff": quoted, "notices": list(handoff.notices)}


def _quote(quote: Quote) -> Record:
    return {name: value for name, value in vars(quote).items() if name != "key_places"} | {"time": _time(quote.time)}


def recent_record(recent: Recent, files: FilesEdited) -> Record:
    conversations = [_listed(listed, files) for listed in recent.conversations]
    totals = {"totals": _stats_row(recent.totals)} if recent.totals else {}
    return {"total": recent.total, **totals, "conversations": conversations, "notices": list(recent.notices)}


def stats_record(stats: Stats) -> Record:
    rows = list(map(_stats_row, stats.rows))
    return {"by": stats.by, "rows": rows, "total": _stats_row(stats.total), "notices": list(stats.notices)}


def _stats_row(row: StatsRow) -> Record:
    return asdict(row) | {"tokens": row.tokens._asdict() if row.tokens else None}


def projects_record(projects: Iterable[Project], notices: Iterable[str]) -> Record:
    listed = [_project(each) | {"worktrees": list(map(_project, each.worktrees))} for each in projects]
    return {"projects": listed, "notices": list(notices)}


def status_record(status: Status) -> Record:
    return asdict(status) | {"store": str(status.store), "index": str(status.index)}


def _listed(listed: Listed, files: FilesEdited) -> Record:
    return _conversation(listed.conversation, files) | ({"digest": _digest(listed.digest)} if listed.digest else {})


def _digest(digest: Digest) -> Record:
    return asdict(digest) | _produced(digest) | {"started": _time(digest.started), "ended": _time(digest.ended)}


def _produced(work: Conversation | Digest) -> Record:
    def dated(items: Iterable[Commit | PullRequest]) -> list[Record]:
        return [each._asdict() | {"time": _time(each.time)} for each in items]

    return {"commits": dated(work.commits), "pull_requests": dated(work.pull_requests)}


def _conversation(conversation: Conversation, files: FilesEdited) -> Record:
    return {
        "id": conversation.id,
        "title": conversation.title,
        "project": conversation.project,
        "branch": conversation.branch,
        "started": _time(conversation.started),
        "ended": _time(conversation.ended),
        "message_count": conversation.message_count,
        "last_prompt": conversation.last_prompt,
        "archived": conversation.archived,
        "prompts_only": conversation.prompts_only,
        "source": conversation.source,
        "automated": conversation.automated,
        **_produced(conversation),
        "files_edited": list(files(conversation.id)),
        "continues": conversation.continues,
        "continued_in": list(conversation.continued_in),
    }


def _hit(hit: "Hit", files: FilesEdited, explain: bool) -> Record:
    record = {
        "rank": hit.rank,
        **_conversation(hit.conversation, files),
        "matches": hit.matches,
        "partial": hit.partial,
        "current": hit.is_current,
        "later": _later(hit.later) if hit.later else None,
    }
    return record | {"excerpts": list(map(_excerpt, hit.excerpts))} | ({"score": asdict(hit.score)} if explain else {})


def _later(later: "Later") -> Record:
    return {"id": later.conversation.id, "reason": later.reason, "excerpts": list(map(_excerpt, later.excerpts))}


def _excerpt(excerpt: "Excerpt") -> Record:
    return _message(excerpt) | {
        "outcome": excerpt.outcome or None,
        "undone": excerpt.undone,
        "follow_up": excerpt.follow_up,
        "command": excerpt.command or None,
    }


def message_record(message: Message) -> Record:
    record = _message(message) | {"undone": message.undone}
    if message.action or message.role is Role.CALL:
        record |= {"sort": message.action, "call": message.call, "outcome": message.outcome or None}
    return record


def _message(message: "Message | Excerpt") -> Record:
    return {
        "number": message.number,
        "agent": message.agent,
        "role": message.role.value,
        "tool": message.tool,
        "time": _time(message.time),
        "text": message.text,
    }


def _thread(thread: Thread) -> Record:
    return thread._asdict() | {"started": _time(thread.started)}


def _project(project: Project) -> Record:
    return {"path": project.path, "conversations": project.conversations, "last_active": _time(project.last_active)}


def _time(time: datetime | None) -> str | None:
    return time.astimezone().isoformat(timespec="seconds") if time else None
