"""The text of list_recent and list_projects."""

from collections.abc import Iterable, Iterator, Mapping, Sequence

from history_mcp.core.model import DEFAULT_SOURCE, Conversation
from history_mcp.core.paths import last_part, normalized
from history_mcp.core.results import Digest, Listed, Project, Recent
from history_mcp.core.text import counted, day, flattened, minute, one_line, quoted
from history_mcp.views.fitting import abridge
from history_mcp.views.stats import totals_phrase
from history_mcp.views.transcript import name_commits, name_pull_requests, period, some

MAX_LIST_CHARS = 20_000
MAX_WORKTREES = 10
_ROOMY_DIGESTS = 12  # in a longer list, each digest gets half the room
NO_HISTORY = "No history yet: no conversations have been read. The `doctor` command says where they were looked for."


def render_recent(recent: Recent, filters: Mapping[str, str | None]) -> str:
    shown = list(_within_budget(recent_entries(recent)))
    if not shown:
        return "\n".join([nothing_recent(recent, filters), *notes(recent.notices)])
    lines = [recent_heading(recent), *notes(recent.notices), *shown]
    lines += folded_runs(recent, "automated=true")
    if (reached := recent.offset + len(shown)) < recent.total:
        lines.append(f"More: offset={reached}")
    return "\n".join(lines)


def recent_heading(recent: Recent) -> str:
    totals = f" · {totals_phrase(recent.totals)}" if recent.totals else ""
    return f"{counted(recent.total, 'conversation')}, latest first{totals}"


def nothing_recent(recent: Recent, filters: Mapping[str, str | None]) -> str:
    if not recent.stored:
        return NO_HISTORY
    if recent.total:
        return f"The list has {counted(recent.total, 'conversation')}; use an offset below {recent.total}."
    return nothing_fits(filters)


def nothing_fits(filters: Mapping[str, str | None]) -> str:
    given = [f"{name} {quoted(value)}" for name, value in filters.items() if value and value.strip()]
    return f"No conversation fits {', '.join(given)}. Widen the dates or leave a filter out."


def folded_runs(recent: Recent, flag: str) -> list[str]:
    return [f"Not listed: {counted(recent.folded, 'automated run')} ({flag})."] if recent.folded else []


def recent_entries(recent: Recent) -> Iterator[str]:
    for rank, listed in enumerate(recent.conversations, recent.offset + 1):
        conversation, digest = listed.conversation, listed.digest
        title = one_line(conversation.title, 100) or "(no title)"
        when = period(digest) if digest else minute(conversation.ended)
        fields = [one_line(listed.short_id, 255), when, project_name(conversation), title]
        lines = [f"   {name}: {line}" for name, line in details(listed, len(recent.conversations))]
        yield "\n".join([f"{rank}. {' · '.join(fields)} ({', '.join(remarks(conversation))})", *lines])


def remarks(conversation: Conversation) -> list[str]:
    numbers = some([f"#{each.number}" for each in conversation.pull_requests], 4, " ")
    return [extent(conversation), *([f"PR {numbers}"] if numbers else []), *states(conversation)]


def details(listed: Listed, among: int) -> list[tuple[str, str]]:
    """The lines under a conversation, each with its name. `among` is the length of the list."""
    conversation, digest = listed.conversation, listed.digest
    if digest is None:
        return [("last prompt", prompt)] if (prompt := last_prompt(conversation)) else []
    scale = 2 if among <= _ROOMY_DIGESTS else 1
    lines = {
        "asked": _asked(digest, 2 * scale, 60 + 40 * scale),
        "commits": name_commits(digest.commits, 5 * scale),
        "pull requests": name_pull_requests(digest.pull_requests, 2 * scale),
        "edited": some([_within(path, conversation.project) for path in digest.files_edited], 3 * scale, ", "),
        # A reply opens with what was done and closes with what is left, and `abridge` keeps both ends.
        "last words": abridge(flattened(digest.last_words), 260 * scale).text,
        "left unanswered": digest.asked[-1] if digest.unanswered else "",
        "continued in": some([one_line(each, 255) for each in conversation.continued_in], 2, ", "),
    }
    return [(name, line) for name, line in lines.items() if line]


def _asked(digest: Digest, most: int, width: int) -> str:
    """The first few prompts, in their order. Longer ones are preferred, since "yes" and "go on" tell nothing."""
    prompts = digest.asked[:-1] if digest.unanswered else digest.asked
    fullest = sorted(range(len(prompts)), key=lambda at: -min(len(prompts[at]), width // 2))[:most]
    shown = " | ".join(one_line(prompts[at], width) for at in sorted(fullest))
    return shown + (f" (and {len(prompts) - most:,} more)" if len(prompts) > most else "")


def _within(path: str, project: str) -> str:
    """A path from the project's folder on, if it lies there."""
    return one_line(normalized(path).removeprefix(f"{normalized(project)}/") if project else path, 120)


def last_prompt(conversation: Conversation) -> str:
    """The start of the last prompt, or nothing if that would only repeat the title."""
    prompt = one_line(conversation.last_prompt, 160)
    title = one_line(conversation.title, 100)
    return "" if prompt == title or (title.endswith("…") and prompt.startswith(title[:-1])) else prompt


def extent(conversation: Conversation) -> str:
    return counted(conversation.message_count, "message") if conversation.message_count else "subagents only"


def states(conversation: Conversation) -> list[str]:
    state = "prompts only" if conversation.prompts_only else "archived" if conversation.archived else ""
    machine = conversation.machine and f"on {one_line(conversation.machine, 64)}"
    source = "" if conversation.source == DEFAULT_SOURCE else conversation.source
    return [word for word in (source, "automated" * conversation.automated, state, machine) if word]


def project_name(conversation: Conversation) -> str:
    path = conversation.repository or conversation.project or conversation.folder
    return one_line(last_part(path) or path, 60) or "(no project)"


def render_projects(projects: Sequence[Project], notices: Sequence[str]) -> str:
    if not projects:
        return "\n".join([NO_HISTORY, *notes(notices)])
    shown = list(_within_budget(project_entry(project, MAX_WORKTREES) for project in projects))
    lines = [f"{counted(len(projects), 'project')}, latest first", *notes(notices), *shown]
    if older := len(projects) - len(shown):
        lines.append(f"Not listed: {counted(older, 'older project')}. The project argument still takes their names.")
    return "\n".join(lines)


def project_entry(project: Project, max_worktrees: int | None = None) -> str:
    worktrees = project.worktrees[:max_worktrees]
    lines = [f"- {_activity(project)}", *(f"  worktree {_activity(worktree)}" for worktree in worktrees)]
    if older := len(project.worktrees) - len(worktrees):
        lines.append(f"  and {counted(older, 'older worktree')}")
    return "\n".join(lines)


def notes(notices: Iterable[str]) -> list[str]:
    return [f"Note: {one_line(notice, 400)}" for notice in notices]


def _activity(project: Project) -> str:
    # A path is shown to be typed back, so its spaces stay as they are.
    path = project.path if project.path.isprintable() and len(project.path) <= 500 else one_line(project.path, 500)
    return f"{path or '(no project)'} · {counted(project.conversations, 'conversation')} · {day(project.last_active)}"


def _within_budget(entries: Iterable[str]) -> Iterator[str]:
    size = 0
    for entry in entries:
        if (size := size + len(entry) + 1) > MAX_LIST_CHARS:
            return
        yield entry
