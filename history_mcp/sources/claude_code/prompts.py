"""`history.jsonl`: every prompt ever typed, which outlives the transcripts."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime
from pathlib import Path
from uuid import NAMESPACE_URL, uuid5

from history_mcp.core.batch import Position
from history_mcp.core.batch import Prompt as Prompt
from history_mcp.core.model import Entry, Role
from history_mcp.sources.claude_code.markup import Voice, interpret, without_markup
from history_mcp.sources.claude_code.state import key_of
from history_mcp.sources.files import open_regular
from history_mcp.sources.format import SESSION_ID, note_side_file
from history_mcp.sources.jsontext import LongText, Record, mapping, string
from history_mcp.sources.lines import read_chunks
from history_mcp.sources.text import Redact, folder_path, long_prose, prose
from history_mcp.sources.times import milliseconds

_MAX_PASTE_BYTES = 64 << 20
_PASTE_MARK = re.compile(r"\[(?:Pasted text|\.\.\.Truncated text) #(\d{1,9})[^\[\]\n]{0,40}\]")
_PASTE_NAME = re.compile(r"\w{1,128}")


def read_prompts(path: Path, position: Position, redact: Redact) -> Iterator[tuple[Position, list[Prompt]]]:
    """The prompts after a position, in batches, each with the position after it. Raises OSError.

    A prompt with no text may have been emptied by a scrubber.
    """
    time = int(position.state or 0)
    for chunk in read_chunks(str(path), position):
        times = [milliseconds(record.get("timestamp")) for record in chunk.records]
        time = time or next(filter(None, times), 0)
        prompts: list[Prompt] = []
        for record, own_time in zip(chunk.records, times, strict=True):
            time = own_time or time or path.stat().st_mtime_ns // 1_000_000
            prompts += _prompts(record, time, path.parent / "paste-cache", redact)
        yield chunk.position._replace(state=b"%d" % time), prompts


def _prompts(record: Record, time: int, paste_cache: Path, redact: Redact) -> Iterator[Prompt]:
    display = string(record.get("display"))
    said = interpret(display)
    if said.voice is not Voice.PERSON and display.strip():
        return
    project, conversation = folder_path(record.get("project")), string(record.get("sessionId"))
    if not (names_session := bool(SESSION_ID.fullmatch(conversation))):
        # Early versions named no session, so a project's day stands for one.
        day = datetime.fromtimestamp(time / 1000, UTC).date()
        conversation = str(uuid5(NAMESPACE_URL, f"history.jsonl {day} {project}"))
    side_files: dict[str, str] = {}
    pasted = mapping(record.get("pastedContents")) if said.text else {}
    pastes = {key: _paste(mapping(paste), paste_cache, side_files) for key, paste in pasted.items()}
    has_lost_paste = not all(pastes.values()) and _PASTE_MARK.search(display) is not None
    if LongText in map(type, (display, *pastes.values())):
        texts = list(long_prose([display, *pastes.values()], redact, without_markup))
    else:
        text = _PASTE_MARK.sub(lambda mark: pastes.pop(mark[1], "") or mark[0], said.text)
        texts = [prose("\n\n".join([text, *pastes.values()]), redact)]
    for number, text in enumerate([*filter(None, texts)] or [""]):
        origin = f"typed-{key_of(f'{conversation} {time} {number}')}"
        entry = Entry(Role.USER, text, time, origin, preview=has_lost_paste)
        yield Prompt(conversation, project, entry, names_session, side_files)


def _paste(paste: Record, cache: Path, side_files: dict[str, str]) -> str:
    if paste.get("type") == "image":
        return ""
    content, name = string(paste.get("content")), string(paste.get("contentHash"))
    if content or not _PASTE_NAME.fullmatch(name):
        return content
    path = str(cache / f"{name}.txt")
    note_side_file(side_files, path, may_arrive=False)  # the log outlives its pastes by years
    try:
        with open_regular(path, follow_links=False) as file:
            too_large = file.seek(0, 2) > _MAX_PASTE_BYTES
            file.seek(0)
            return "" if too_large else file.read().decode(errors="replace")
    except OSError:
        return ""
