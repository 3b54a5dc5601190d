"""The lines of a transcript: its head, its messages' labels, and the command that resumes it."""

from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime

from history_mcp.core.model import DEFAULT_SOURCE, TOOL_TEXT, Commit, Conversation, Message, PullRequest, Role, Thread
from history_mcp.core.pages import Compaction
from history_mcp.core.results import Digest
from history_mcp.core.shell import command_line, our_command
from history_mcp.core.text import counted, day, main_command, minute, one_line
from history_mcp.search.results import Excerpt
from history_mcp.sources import format_named

CALL_CHARS = 120
OUTLINE_CHARS = 200
_LONGEST_PATH = 1000
_DUMP_CHARS = 2000

Item = Message | Thread | Compaction  # what has a line of its own in a transcript


def speaker(message: Message | Excerpt, source: str = DEFAULT_SOURCE) -> str:
    """Who or what a message is from, such as "claude" or "Bash output"."""
    if message.role is Role.ASSISTANT:
        return source.partition("-")[0]
    if message.role is Role.RECAP and message.action == "plan":
        return "plan"
    tool = one_line(message.tool, 48) if message.role in TOOL_TEXT else ""
    return f"{tool} {message.role}".lstrip()


def marks(message: Message | Excerpt) -> list[str]:
    """What became of a message, such as "failed" or "undone". A call that went well gets no mark."""
    if message.role is Role.USER:
        outcome = {"declined": "declining", "rejected": "rejecting the plan"}.get(message.outcome, "")
    else:
        outcome = message.outcome if message.role in (Role.CALL, Role.RECAP) and message.outcome != "ok" else ""
    return list(filter(None, [outcome, "undone" * message.undone]))


def label(message: Message, stamp: str = "", *, name_agent: bool = False, source: str = DEFAULT_SOURCE) -> str:
    agent = f' in agent "{one_line(message.agent, 48)}"' if name_agent and message.agent else ""
    notes = ", ".join(filter(None, [stamp, *marks(message)]))
    return f"#{message.number} {speaker(message, source)}{agent}{notes and f' ({notes})'}: "


def brief(message: Message) -> str:
    """A call on one line. For an error, only its label."""
    if message.role is Role.ERROR:
        return label(message).removesuffix(": ")
    return label(message) + gist(message)


def gist(call: Message) -> str:
    """What a call was about, on one line. Questions are given whole, since their answers make no sense alone."""
    parts = call.parts
    if parts.questions:
        asked = (f"{each.text} [{' | '.join(each.options)}]".removesuffix(" []") for each in parts.questions)
        return one_line(" ".join(asked), 5 * CALL_CHARS)
    if parts.replaces_todos:
        done = sum(each.status == "completed" for each in parts.todos)
        doing = [each.text for each in parts.todos if each.status == "in_progress"]
        return one_line("; now: ".join([f"{done} of {len(parts.todos)} done", *doing[:1]]), CALL_CHARS)
    if parts.todos:
        changes = (f"{each.text or f'task {each.id}'} ({each.status})".removesuffix(" ()") for each in parts.todos)
        return one_line("; ".join(changes), CALL_CHARS)
    paths = ", ".join(dict.fromkeys(edit.path for edit in parts.edits))
    first_line = call.text[: 10 * CALL_CHARS].lstrip().partition("\n")[0]
    return one_line(main_command(parts.command) or paths or parts.description or first_line, CALL_CHARS)


def is_dump(message: Message) -> bool:
    """Whether a message is a file's content or a long listing, which holds many words by chance."""
    if message.role is Role.OUTPUT and message.action == "read":
        return True
    return message.role in (Role.CALL, Role.OUTPUT) and len(message.text) > _DUMP_CHARS


def compaction_line(compaction: Compaction) -> str:
    return f"Compacted before #{compaction.number} ({minute(compaction.time)})"


def thread_line(thread: Thread) -> str:
    about = f": {one_line(thread.description, 80)}" if thread.description.strip() else ""
    return f'Subagent (agent="{one_line(thread.agent, 64)}", {counted(thread.message_count, "message")}){about}'


class Clock:
    """Stamps in local time, which give the date only when it has changed."""

    def __init__(self) -> None:
        self._day = ""

    def stamp(self, time: datetime) -> str:
        last, self._day = self._day, day(time)
        return minute(time).removeprefix(f"{last} ")


def with_threads(messages: Iterable[Message], threads: Sequence[Thread]) -> Iterator[Message | Thread]:
    """The messages, with each subagent named where it began."""
    waiting = list(reversed(threads))
    for message in messages:
        while waiting and waiting[-1].started < message.time:
            yield waiting.pop()
        yield message
    yield from reversed(waiting)


def resume_command(conversation: Conversation, *extra: str) -> str:
    """A line for the person's shell. A folder whose name cannot be printed is left out."""
    is_printable = conversation.project.isprintable() and len(conversation.project) <= _LONGEST_PATH
    arguments = [*resume_arguments(conversation), *extra]
    return command_line(arguments, folder=conversation.project if is_printable else "")


def resume_arguments(conversation: Conversation) -> list[str]:
    return format_named(conversation.source).resume(conversation.id)


def resuming(conversation: Conversation) -> str:
    """How to take a conversation up again, or why that cannot be done."""
    if conversation.prompts_only:
        return "Prompts only: the transcript was deleted before it could be archived, so it cannot be resumed."
    agent = format_named(conversation.source)
    machine = f" on {one_line(conversation.machine, 64)}" if conversation.machine else ""
    if not (arguments := resume_arguments(conversation)):
        return f"No command resumes it{machine}: look for its title in {agent.label}."
    if len(arguments) == 1:
        return f"Imported from {agent.label}: {one_line(arguments[0], 300)}"
    if not conversation.message_count:
        return "Subagents only: the transcript that started them is missing, so it cannot be resumed."
    if conversation.archived and agent.rebuilds and conversation.id.isprintable():
        command = our_command("resume", conversation.id)
        return f"Archived: {agent.label} has deleted the transcript. `{command}`{machine} resumes the masked copy."
    if conversation.archived:
        return f"Archived: {agent.label} no longer has the transcript, so it can be read here but not resumed."
    if not conversation.id.isprintable():
        return "It cannot be resumed: the name of its file holds control codes."
    return f"Resume{machine}: {resume_command(conversation)}"


def period(span: Conversation | Digest) -> str:
    start, end = minute(span.started), minute(span.ended)
    return start if start == end else f"{start} to {end.removeprefix(f'{day(span.started)} ')}"


def facts(conversation: Conversation, threads: Sequence[Thread]) -> list[str]:
    """Project, branch, dates and size."""
    found = [
        "" if conversation.source == DEFAULT_SOURCE else conversation.source,
        one_line(conversation.project or conversation.folder, 300),
        conversation.branch and f"branch {one_line(conversation.branch, 100)}",
        period(conversation),
        counted(conversation.message_count, "message"),
        counted(len(threads), "subagent") if threads else "",
        "automated" * conversation.automated,
    ]
    return [fact for fact in found if fact]


def work(conversation: Conversation, most: int | None = None) -> list[str]:
    """What a conversation produced, and the conversations that it continues or was continued in."""
    lines = {
        "Commits": name_commits(conversation.commits, most),
        "Pull requests": name_pull_requests(conversation.pull_requests, most),
        "Continues": one_line(conversation.continues or "", 255),
        "Continued in": some([one_line(each, 255) for each in conversation.continued_in], most, ", "),
    }
    return [f"{name}: {line}" for name, line in lines.items() if line]


def name_commits(commits: Sequence[Commit], most: int | None) -> str:
    return some([f"{each.sha[:9]} {one_line(each.subject, 72)}".rstrip() for each in commits], most, "; ")


def name_pull_requests(requests: Sequence[PullRequest], most: int | None) -> str:
    return some([f"#{each.number} {one_line(each.url, 200)}".rstrip() for each in requests], most, ", ")


def some(items: Sequence[str], most: int | None, separator: str) -> str:
    """The first few, and how many more there are."""
    shown = items[:most]
    more = [f"and {len(items) - len(shown):,} more"] if len(shown) < len(items) else []
    return separator.join([*shown, *more])


def head(
    conversation: Conversation, threads: Sequence[Thread], thread: Thread | None, *, most: int | None = None
) -> list[str]:
    """`most` is how many commits, pull requests and linked conversations are named: all with None."""
    return [
        f"Title: {one_line(conversation.title, 160) or '(none)'}",
        " · ".join([f"Id: {one_line(conversation.id, 255)}", *facts(conversation, threads)]),
        resuming(conversation),
        *(work(conversation, most) if most != 0 else []),
        *([thread_line(thread)] if thread else []),
    ]
