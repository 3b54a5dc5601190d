"""What the rest of the program may ask about an agent's history."""

import errno
import os
import re
import stat
from collections.abc import Iterable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import TYPE_CHECKING, Protocol

from history_mcp.core.batch import Batch, Position, Prompt, Transcript
from history_mcp.core.model import Conversation, Message
from history_mcp.core.paths import folded
from history_mcp.core.results import Problem
from history_mcp.core.settings import Settings
from history_mcp.core.system import expand_typed_path, in_true_case, long_path
from history_mcp.sources.archived import upgrade_messages
from history_mcp.sources.typed import without_wrappers

if TYPE_CHECKING:
    from history_mcp.sources.text import Redact

SESSION_ID = re.compile(r"\w[\w.-]{0,199}")  # what we accept from a record: it must be usable as a folder's name

# Sync tools and file managers add to a copy's name: ".sync-conflict-…", " (conflicted copy …)", " 2", "-HOSTNAME".
_NAME_OF_ORIGINAL = re.compile(r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}(?=[-_.~ (])|agent-[\w-]+(?=[.~ (])")
_UNDECODABLE = re.compile("[\ud800-\udfff]")


class Format(Protocol):
    """All that we know about one agent. A format subclasses this, and overrides what is true of it."""

    name: str  # as in the `sources` setting
    label: str  # as people write it
    version: int = 1  # raise it whenever the same file would give other entries, or the reader's state changes
    rebuilds: bool = False  # whether it has `rebuild`

    def resume(self, conversation: str) -> list[str]:
        """The command that continues a conversation when run in its project; or, alone, an address to open.

        Empty if there is neither.
        """
        ...

    def roots(self, settings: Settings) -> list[Path]:
        """The folders and databases that hold its history. They need not exist."""
        return []

    def config_folder(self, root: Path) -> Path:
        """The agent's own folder that holds a root. People keep their accounts apart by it."""
        return root.parent

    def polled(self, root: Path) -> list[Path]:
        """Files whose changes raise no file event. When one changes, the root must be scanned again."""
        return []

    def poll(self, root: Path) -> object:
        """A value that differs whenever the root must be scanned again though no event has said so."""
        return [stamp_at(path) for path in self.polled(root)]

    def is_present(self, root: Path) -> bool:
        """Whether there is a history in a root."""
        return bool(stamp_at(root))

    def unread(self) -> tuple[Path, int] | None:
        """A folder with conversations in a layout that is not read, and how many there are."""
        return None

    def scan(self, root: Path) -> Iterable[Transcript | Problem]:
        """Every transcript in a root, and what had to be passed over."""
        return ()

    def identify(self, root: Path, path: str) -> Transcript | Problem | None:
        """The transcript that a change to this path may have changed; None if there is none."""
        return None

    def checksums(self, root: Path) -> dict[str, int]:
        """By path, a checksum of each transcript that can be edited without a change to its stamp.

        `read` gives the same number as its position's `tail`. This may read all of the root. Raises OSError.
        """
        return {}

    def owner(self, transcript: Transcript) -> Transcript:
        """The transcript, with the conversation and subagent ids that only its content gives. Raises OSError."""
        return transcript

    def is_appended(self, transcript: Transcript) -> bool:
        """Whether reading can go on where it stopped. If not, it is read whole after each change."""
        return True

    def read(self, transcript: Transcript, position: Position, redact: "Redact") -> Iterator[Batch]:
        """What a transcript holds after a position. Raises OSError."""
        return iter(())

    def prompt_log(self, root: Path) -> Path | None:
        """The file in which the agent keeps prompts for longer than it keeps transcripts."""
        return None

    def read_prompts(self, log: Path, position: Position, redact: "Redact") -> Iterator[tuple[Position, list[Prompt]]]:
        """That file's prompts after a position, in batches, each with the position after it. Raises OSError."""
        return iter(())

    def upgrade(self, batch: Batch) -> None:
        """Add to an archived conversation what an older parser did not store, as far as its stored text allows."""
        upgrade_messages(batch, self.is_summary, self.typed_text)

    def typed_text(self, prompt: str) -> str:
        """An archived prompt without what an app added to it."""
        return without_wrappers(prompt)

    def is_summary(self, recap: str) -> bool:
        """Whether an archived recap is a compaction's summary, and not a subagent's report."""
        return True

    def rebuild(self, conversation: Conversation, messages: Iterable[Message], root: Path) -> Path:
        """Write an archived conversation as a transcript under a root of ours. `resume` takes its path for an id.

        Reading that file gives only what was said afterwards. Raises OSError.
        """
        raise OSError(errno.ENOTSUP, f"{self.label} cannot resume from a file")

    def in_project(self, transcripts: Sequence[Transcript], project: str) -> set[str]:
        """The conversations among these that belong to a project, given by its path or the end of it."""
        ending, found = "/" + folded(project).strip("/") + "/", set()
        for transcript in transcripts:
            try:
                first = next(self.read(self.owner(transcript), Position(), str), None)
            except OSError:
                continue
            if first and ending in "/" + folded(first.cwd) + "/":
                found.add(first.conversation)
        return found


def home_of(variable: str, default: str) -> Path:
    """The folder that a variable names, else the usual one."""
    return in_true_case(Path(expand_typed_path(os.environ.get(variable, "").strip() or default)).absolute())


def session_id(value: object) -> str:
    """A field that should be a conversation's id; empty if it is anything else."""
    return value if type(value) is str and SESSION_ID.fullmatch(value) else ""


def name_of_original(name: str) -> str:
    """The name of a folder, or of a file without its suffix, less what marks it as a copy."""
    return copy[0] if (copy := _NAME_OF_ORIGINAL.match(name)) else name


def files_below(folder: str | Path, depth: int) -> Iterator[str | Problem]:
    """The paths in a folder and in those below it, down to a depth, which also ends a loop of links."""
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except (FileNotFoundError, NotADirectoryError):
        return
    except OSError as error:
        yield problem_with(str(folder), error)
        return
    for entry in entries:
        if not os.path.isdir(entry):  # noqa: PTH112 - never raises
            yield entry.path
        elif depth > 1:
            yield from files_below(entry.path, depth - 1)


def stamp_at(path: str | Path) -> str:
    """`stamp_of` the file at a path; empty if there is none."""
    try:
        return stamp_of(os.stat(long_path(path)))  # noqa: PTH116
    except OSError:
        return ""


def stamp_of(status: os.stat_result, extra: str = "") -> str:
    """Differs after any change to a file, even one that kept its size and put its time back, or to `extra`."""
    return f"{status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}{extra and f':{extra}'} {status.st_ino}"


def note_side_file(stamps: dict[str, str], path: str, *, may_arrive: bool = True) -> None:
    """Call this before reading the file. A missing file is noted too if it `may_arrive`, as from a sync tool."""
    with suppress(ValueError):  # a record may give a path that no file can have
        if (stamp := stamp_at(path)) or may_arrive:
            stamps.setdefault(path, stamp)


def has_grown(before: str, now: str) -> bool:
    """Whether two stamps are of one file, which is larger now."""
    old, new = before.split(), now.split()
    return old[-1:] == new[-1:] and int(new[0]) > int(old[0])


def describe_file(
    path: str, source: str, conversation: str = "", agent: str = "", folder: str = "", extra: str = ""
) -> Transcript | Problem | None:
    """A file as it is now; None if it is missing. `extra` stands for what is read from elsewhere along with it."""
    try:
        status = os.lstat(long_path(path))  # a Path for each of many thousand files doubles the scan
        if is_link := stat.S_ISLNK(status.st_mode):
            status = os.stat(long_path(path))  # noqa: PTH116
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        return problem_with(path, error)
    if not stat.S_ISREG(status.st_mode):
        return problem_with(path, OSError(errno.EINVAL, "not a regular file"))
    # A path is stored as bytes, so the folders above may be in any encoding. These names are stored as text.
    if not path.isascii() and _UNDECODABLE.search(conversation + agent + folder):
        return problem_with(path, OSError(errno.EILSEQ, "its name is not valid UTF-8"))
    times = status.st_mtime_ns, status.st_ctime_ns
    return Transcript(
        path, conversation, agent, folder, status.st_size, *times, stamp_of(status, extra), is_link, source
    )


def problem_with(path: str, error: OSError) -> Problem:
    cause = "a loop of links" if error.errno == errno.ELOOP else error.strerror or "cannot be read"
    return Problem(_UNDECODABLE.sub("\ufffd", path), 0, cause[0].lower() + cause[1:])
