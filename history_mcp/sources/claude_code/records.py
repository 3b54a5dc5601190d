"""A transcript as batches of messages: Claude Code's kinds of record, and what is read from each."""

import re
from collections.abc import Iterator
from pathlib import Path

from history_mcp.core.batch import Batch, Position, Transcript
from history_mcp.core.failures import mark_hidden_failures
from history_mcp.core.model import TitleKind
from history_mcp.sources.claude_code.desktop import NO_SESSION, DesktopSession
from history_mcp.sources.claude_code.files import BACKUP_RECORDS, note_backups
from history_mcp.sources.claude_code.layout import REBUILT
from history_mcp.sources.claude_code.markup import without_injections
from history_mcp.sources.claude_code.outputs import attachments_of, loads_tools, texts_of
from history_mcp.sources.claude_code.parser import Parser
from history_mcp.sources.claude_code.replies import read_reply, read_result
from history_mcp.sources.claude_code.state import ParserState
from history_mcp.sources.claude_code.typed import (
    SIDE_QUESTION_AGENT,
    read_attachment,
    read_queue_operation,
    read_system,
    read_user_text,
)
from history_mcp.sources.files import read_sidecar
from history_mcp.sources.format import SESSION_ID, note_side_file
from history_mcp.sources.jsontext import Record, identifier, mapping, string
from history_mcp.sources.lines import RecordChunk, read_chunks
from history_mcp.sources.text import Redact, folder_path
from history_mcp.sources.times import milliseconds

BATCH_BYTES = 2 << 20

_TITLES: dict[str, tuple[TitleKind, str]] = {
    "custom-title": ("custom", "customTitle"),
    "ai-title": ("ai", "aiTitle"),
    "summary": ("summary", "summary"),
}
_HOUSEKEEPING = frozenset(
    {"last-prompt", "permission-mode", "mode", "bridge-session"}
    | {"agent-name", "frame-link", "fork-context-ref", "tag", "content-replacement", "ended-by-model"}
    | {"api-request", "api-request-blob", "api-request-route", "api-request-shape", "atis-latch", "call-started"}
    | {"cost-state", "tools-used", "session-owner", "isolation-latch", "memory-mode", "derived-from", "agent-setting"}
    | {"data-flow-records", "data-flow-incomplete", "history-suppression", "agent-color", "attribution-snapshot"}
)
_WEB_ADDRESS = re.compile(r"https?://\S+")


def read_batches(
    transcript: Transcript, position: Position, redact: Redact, desktop: DesktopSession = NO_SESSION
) -> Iterator[Batch]:
    """What a transcript holds after a position, about 2 MB of it at a time. Raises OSError."""
    state = ParserState.load(position.state)
    state.conversation = transcript.conversation or state.conversation
    chunks = read_chunks(transcript.path, position)
    # The title in Claude Desktop may change when no line does.
    may_be_retitled = bool(position.offset) and not (desktop.is_empty or transcript.agent)
    while True:
        batch = Batch(position, state.conversation)
        parser = Parser(transcript, state, batch, redact)
        for chunk in chunks:
            _read_chunk(parser, chunk)
            if chunk.position.offset - position.offset >= BATCH_BYTES:
                break
        if batch.position is position and not may_be_retitled:
            return
        may_be_retitled = False
        if batch.entries and not state.conversation:
            state.conversation = Path(transcript.path).stem
        _read_sidecars(parser, desktop)
        mark_hidden_failures(batch, state.piped)
        if undecided := {waiting[3] for waiting in (state.command, *(state.held or ())) if waiting}:
            batch.seen = [record for record in batch.seen if record[1] not in undecided]  # they may yet give a message
        batch.positional = bool(state.unnamed)
        batch.conversation, batch.rebuilt = state.conversation, state.rebuilt
        batch.position = position = batch.position._replace(state=state.dump())
        yield batch


def _read_chunk(parser: Parser, chunk: RecordChunk) -> None:
    batch, state = parser.batch, parser.state
    if not state.conversation:
        named = (string(record.get("sessionId")) for record in chunk.records)
        state.conversation = next(filter(SESSION_ID.fullmatch, named), "")
    parser.nearby = chunk.records
    for record in chunk.records:
        kind = record.get("type")
        if kind == "progress":
            parser.link(record, identifier(record.get("uuid")))
        elif isinstance(kind, str) and (read := _READERS.get(kind)):
            if (uuid := identifier(record.get("uuid"))).startswith(REBUILT):
                _pass_rebuilt(parser, record)
                continue
            if not state.begun:
                _begin(parser, record)
            parser.link(record, uuid)
            parser.stamp()
            read(parser)
        else:
            _read_unchained(parser, string(kind), record)
            continue
        if kind != "assistant":
            state.turns.follow(record)
        elif not parser.agent:
            state.follow_ups.replied = parser.time
    parser.record = {}
    chunk.records.clear()  # they may hold on to a huge line
    batch.position = chunk.position
    batch.skipped.update(chunk.skipped)
    batch.problems += chunk.problems


def _begin(parser: Parser, first: Record) -> None:
    parser.state.begun = True
    if parser.transcript.agent.startswith(SIDE_QUESTION_AGENT):
        parser.mute()
    # Some 2.0 releases saved no prompt for a subagent. A warm-up (a subagent started only to fill the cache) is then a
    # lone reply, so replies are held back until work follows.
    elif parser.transcript.agent and first["type"] == "assistant" and string(first.get("version")).startswith("2.0."):
        parser.state.held = []
    elif first.get("isSidechain") is True:
        parser.note_starter(is_person=False)


def _pass_rebuilt(parser: Parser, record: Record) -> None:
    """Skip a record that `resume` wrote from the store. In a fork, it names the conversation that is continued."""
    parser.state.attended = True
    parser.state.rebuilt |= record.get("rebuiltFrom") == parser.state.conversation
    parser.note_earlier(record.get("rebuiltFrom"))


def _read_user(parser: Parser) -> None:
    message = parser.record.get("message")
    content = message.get("content") if isinstance(message, dict) else message
    results = []
    if isinstance(content, list):
        results = [block for block in content if isinstance(block, dict) and block.get("type") == "tool_result"]
        for block in results:
            read_result(parser, block)
        # Text beside a result is the person's comment on approving the call, and loading a tool needs no approval.
        if len(results) == len(content) or any(map(loads_tools, results)):
            return
    texts, attachments = texts_of(content), attachments_of(content)
    if texts or (attachments and not results):  # a tool may put a document beside its result
        read_user_text(parser, texts or [""], attachments)


_READERS = {"user": _read_user, "assistant": read_reply, "system": read_system, "attachment": read_attachment}


def _read_unchained(parser: Parser, kind: str, record: Record) -> None:
    batch, state = parser.batch, parser.state
    if kind in _HOUSEKEEPING:
        return
    if kind in _TITLES:
        title_kind, key = _TITLES[kind]
        text = without_injections(string(record.get(key)))
        leaf = identifier(record.get("leafUuid")) if title_kind == "summary" else ""
        if text.strip() and (leaf or not parser.transcript.agent):
            parser.title(title_kind, text, leaf)
            state.renamed |= title_kind == "custom"
    elif kind in BACKUP_RECORDS:
        note_backups(parser, record)
    elif kind == "queue-operation":
        read_queue_operation(parser, record)
    elif kind == "worktree-state":
        batch.repository = folder_path(mapping(record.get("worktreeSession")).get("originalCwd")) or batch.repository
    elif kind == "relocated":
        parser.note_folder(folder_path(record.get("relocatedCwd")))
    elif kind == "continued-in":
        if SESSION_ID.fullmatch(later := string(record.get("continuedInSessionId"))):
            batch.continued_in = later
    elif kind == "pr-link":
        number, url = str(record.get("prNumber")), parser.name(record.get("prUrl"))
        if number.isdecimal() and len(number) < 10 and _WEB_ADDRESS.fullmatch(url):
            batch.pull_requests.append((int(number), url, milliseconds(record.get("timestamp")) or state.time))
    else:
        parser.count_unknown(kind)


def _read_sidecars(parser: Parser, desktop: DesktopSession) -> None:
    transcript, path = parser.transcript, Path(parser.transcript.path)
    if transcript.agent:
        about = _note_and_read(parser, path.with_suffix(".meta.json")) if parser.batch.entries else {}
        names = (string(about.get(key)).strip() for key in ("description", "name", "agentType"))
        parser.describe(transcript.agent, next(filter(None, names), ""))
        return
    if not parser.state.renamed:
        sidecar = _note_and_read(parser, path.parent / transcript.conversation / "custom-title.json")
        parser.title("custom", string(sidecar.get("customTitle") or sidecar.get("title")))
    parser.title(desktop.title_kind, desktop.title)


def _note_and_read(parser: Parser, sidecar: Path) -> Record:
    """The sidecar is noted as a side file, so that a later edit of it reaches the store."""
    note_side_file(parser.batch.side_files, str(sidecar), may_arrive=False)
    return read_sidecar(sidecar)
