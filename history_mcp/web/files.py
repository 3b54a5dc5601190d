"""A file's page: its versions, who wrote each line of one, and the changes between any two."""

from contextlib import suppress
from itertools import groupby
from typing import Any, NamedTuple

from markupsafe import Markup
from starlette.requests import Request
from starlette.responses import PlainTextResponse, Response

from history_mcp.core.errors import InputError, NotFoundError
from history_mcp.core.paths import last_part
from history_mcp.core.text import counted
from history_mcp.library.history import ManagedHistory
from history_mcp.search.files.results import Author, FileVersion, SeveralFilesError
from history_mcp.views import html
from history_mcp.views.diffs import file_diff, lines_of
from history_mcp.views.files import place, quality
from history_mcp.web.addresses import number
from history_mcp.web.pages import download, page_state, render
from history_mcp.web.threads import ThreadReader

_MAX_HIGHLIGHTED_CHARS = 200_000


class AuthoredLines(NamedTuple):
    """Lines in a row that one edit wrote, or that none did."""

    author: Author | None
    lines: list[tuple[int, Markup]]  # each with its number


def page(request: Request, history: ManagedHistory) -> Response:
    """Version `v` of the file at `path`, or the one `at` a message. With `compare`, its changes since that version.

    Versions count from 1, over the file and its copies in worktrees.
    """
    path, state = request.query_params.get("path", ""), page_state(history)
    try:
        versions = history.file_versions(path)
    except (SeveralFilesError, NotFoundError) as error:
        several = error.paths if isinstance(error, SeveralFilesError) else []
        return render("no_file.html", 200 if several else 404, state=state, path=path, several=several, error=error)
    shown, compared = _shown_number(request, history, versions), number(request, "compare")
    version = _version(versions, shown)
    text = _text(history, version)
    known = [at for at, each in enumerate(versions, 1) if each.is_known]
    values: dict[str, Any] = {"changes": None, "stretches": []}
    if text is not None and compared:
        values["changes"] = list(file_diff(_known_text(history, versions, compared), text))
    elif text is not None:
        values["stretches"] = _stretches(history, version, text)
    return render(
        "file.html",
        state=state,
        notices=history.notices(),
        path=path,
        versions=versions,
        version=version,
        shown=shown,
        compared=compared,
        known=known,
        earlier=max((at for at in known if at < shown), default=0),
        later=min((at for at in known if at > shown), default=0),
        quality=quality,
        **values,
    )


def text(request: Request, history: ManagedHistory) -> Response:
    """A version's text, to save or to copy."""
    path = request.query_params.get("path", "")
    versions = history.file_versions(path)
    shown = _shown_number(request, history, versions)
    return download(_known_text(history, versions, shown), last_part(versions[0].path), "application/octet-stream")


def occurrences(request: Request, history: ManagedHistory) -> Response:
    """In how many places the edit in message `m` replaced its text; empty unless the file's versions prove it."""
    reader = ThreadReader(request, history)
    edits = reader.row(reader.linked).message.parts.edits
    if len(edits) == 1 and (edit := edits[0]).old:
        with suppress(NotFoundError, InputError):
            after = history.recover(edit.path, at=place(reader.conversation.id, reader.agent, reader.linked))
            before = history.recover(after.version.path, version=after.version.version - 1).text or ""
            if after.version.basis == "recorded" and before.replace(edit.old, edit.new) == after.text != before:
                return PlainTextResponse(str(before.count(edit.old)))
    return PlainTextResponse("")


def _shown_number(request: Request, history: ManagedHistory, versions: list[FileVersion]) -> int:
    """By default, that of the latest known version."""
    if wanted := number(request, "v"):
        return wanted
    found = history.recover(request.query_params["path"], at=request.query_params.get("at") or None).version
    names = [(each.path, each.version) for each in versions]
    return names.index((found.path, found.version)) + 1 if (found.path, found.version) in names else len(versions)


def _version(versions: list[FileVersion], wanted: int) -> FileVersion:
    if wanted > len(versions):
        raise NotFoundError(f"There is no version {wanted} of this file, among {counted(len(versions), 'version')}.")
    return versions[wanted - 1]


def _text(history: ManagedHistory, version: FileVersion) -> str | None:
    return history.recover(version.path, version=version.version).text if version.is_known else None


def _known_text(history: ManagedHistory, versions: list[FileVersion], wanted: int) -> str:
    version = _version(versions, wanted)
    if (found := _text(history, version)) is None:
        raise NotFoundError(f"Version {wanted} has no known text: {version.origin}. Choose another version.")
    return found


def _stretches(history: ManagedHistory, version: FileVersion, text: str) -> list[AuthoredLines]:
    lines = lines_of(text)
    language = last_part(version.path).rpartition(".")[2]
    drawn = html.code("\n".join(lines), language, _MAX_HIGHLIGHTED_CHARS).split("\n")
    blamed = {each.line: each.author for each in history.blame(version.path, text, until=version.time)}
    authors: list[Author | None] = []
    for line_number, line in enumerate(lines, 1):
        # A blank line goes with the line above, so that it does not break up what one edit wrote.
        authors.append(blamed.get(line_number) if line.strip() or not authors else authors[-1])
    runs = (list(run) for _, run in groupby(range(len(lines)), lambda at: _edit_id(authors[at])))
    return [AuthoredLines(authors[run[0]], [(at + 1, drawn[at]) for at in run]) for run in runs]


def _edit_id(author: Author | None) -> int | None:
    return author.message.id if author else None
