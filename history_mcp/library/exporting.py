"""Choosing what goes into an export of a conversation."""

import re
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from itertools import takewhile
from pathlib import Path

from history_mcp.core.errors import InputError
from history_mcp.core.model import TOOL_TEXT, Message, Role, is_plan
from history_mcp.core.paths import encoded
from history_mcp.library.reader import Reader
from history_mcp.views.export import Document
from history_mcp.views.transcript import resuming

_HOME_FOLDER = re.compile(r"(?:[A-Za-z]:|/mnt/[a-z]|/var)?[/\\](?:(?:Users|home)[/\\][^/\\]+|root(?![^/]))")


@dataclass(frozen=True, kw_only=True)
class ExportOptions:
    first: int | None = None  # message numbers, both included
    last: int | None = None
    no_tools: bool = False
    no_thinking: bool = False
    short_paths: bool = False


def export_document(history: Reader, session_id: str, options: ExportOptions) -> Document:
    """Raises NotFoundError, and InputError for a range that holds no message."""
    conversation = history.conversation(session_id)
    roles = set(Role) - (TOOL_TEXT if options.no_tools else set()) - ({Role.THINKING} if options.no_thinking else set())

    def messages(agent: str) -> Iterator[Message]:
        found = history.messages(conversation.id, agent, start=1 if agent else options.first or 1, roles=roles)
        found = (each for each in found if not (options.no_tools and _is_report(each)))
        return found if agent else takewhile(lambda each: each.number <= (options.last or each.number), found)

    threads = [] if options.no_tools else history.threads(conversation.id)
    files = history.files_edited(conversation.id)
    document = Document(conversation, threads, messages, files, resuming(conversation))
    if options.first or options.last:
        document = _within_range(document, history, options)
    if options.short_paths:
        document = _rewritten(document, _home_shortener([conversation.project, conversation.repository, *files]))
    return document


def _is_report(message: Message) -> bool:
    """Whether it may be what a background subagent or another agent sent in.

    The store does not tell those from other recaps, except from a plan and a compaction's summary.
    """
    return message.role is Role.RECAP and not (is_plan(message) or message.compacted)


def _within_range(document: Document, history: Reader, options: ExportOptions) -> Document:
    """Nothing from outside the range may show, in the document's head or through a subagent."""
    whole = document.conversation
    start, end = options.first or 1, min(options.last or whole.message_count, whole.message_count)
    if start > end:
        numbers = f"this conversation's go from 1 to {whole.message_count}, as `show` prints them"
        raise InputError(f"There are no messages from {start} to {options.last or 'the end'}; {numbers}.")
    began, ended = (next(history.messages(whole.id, start=number)).time for number in (start, end))
    part = replace(
        whole,
        started=began,
        ended=ended,
        message_count=end - start + 1,
        last_prompt="",
        commits=tuple(each for each in whole.commits if began <= each.time <= ended),
        pull_requests=tuple(each for each in whole.pull_requests if began <= each.time <= ended),
    )
    threads = [each for each in document.threads if began <= each.started <= ended]
    return replace(document, conversation=part, threads=threads, files_edited=[])


def _home_shortener(paths: Iterable[str]) -> Callable[[str], str]:
    """A function that writes `~` for this user's home folder, and for any home folder that these paths lie in.

    Other paths stay, since "/home/index" may be an address in a web application.
    """
    homes = {found[0] for path in paths if (found := _HOME_FOLDER.match(path))} | {str(Path.home())}
    spellings = []
    for home in sorted(homes - {"/"}, key=len, reverse=True):
        with_any_slashes = r"(?:/|\\{1,2})".join(map(re.escape, re.split(r"[/\\]", home)))
        spellings.append(rf"(?<![\w.-]){with_any_slashes}(?![\w-]|\.\w)")
        spellings.append(rf"(?<![\w.-]){encoded(home)}(?=-\w)")  # as Claude Code names a project's folder
    pattern = re.compile("|".join(spellings) or "(?!)", re.IGNORECASE)
    return lambda text: pattern.sub("~", text)


def _rewritten(document: Document, rewrite: Callable[[str], str]) -> Document:
    """The document with every text rewritten. The resume command is left out, since it would no longer run."""

    def messages(agent: str) -> Iterator[Message]:
        for each in document.messages(agent):
            yield replace(each, text=rewrite(each.text), parts=each.parts.masked(rewrite))

    original = document.conversation
    texts = ("title", "project", "folder", "repository", "last_prompt")
    conversation = replace(
        original,
        commits=tuple(each._replace(subject=rewrite(each.subject)) for each in original.commits),
        **{name: rewrite(getattr(original, name)) for name in texts},  # type: ignore[arg-type]
    )
    threads = [each._replace(description=rewrite(each.description)) for each in document.threads]
    return Document(conversation, threads, messages, list(map(rewrite, document.files_edited)), resuming="")
