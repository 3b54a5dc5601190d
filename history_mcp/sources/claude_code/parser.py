"""Each record's thread, time and origin, and its place in the tree of turns."""

from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from history_mcp.core.batch import Batch, Transcript
from history_mcp.core.model import Action, Outcome, Role
from history_mcp.core.paths import is_folder_of
from history_mcp.sources.builder import Builder
from history_mcp.sources.calls import remember
from history_mcp.sources.claude_code.markup import interpret, without_markup
from history_mcp.sources.claude_code.state import ParserState, key_of
from history_mcp.sources.files import open_regular
from history_mcp.sources.format import SESSION_ID, home_of
from history_mcp.sources.jsontext import LongText, Record, identifier, mapping, string
from history_mcp.sources.text import Redact, folder_path
from history_mcp.sources.times import milliseconds

_MAX_HELD = 4
_MAX_PARENT_FOLDERS = 8


class Parser(Builder):
    """A builder that follows Claude Code's records. Whatever the next batch needs is kept in `state`."""

    def __init__(self, transcript: Transcript, state: ParserState, batch: Batch, redact: Redact) -> None:
        super().__init__(batch, redact)
        self.transcript, self.state, self.agent = transcript, state, transcript.agent
        self.compacted, self.files.memory = state.compacted, state.files
        self.nearby: list[Record] = []  # the records that were read together with the current one
        self.record: Record = {}
        self._cwd: object = None

    @property
    def is_muted(self) -> bool:
        return self.agent in self.state.muted

    def link(self, record: Record, uuid: str) -> None:
        """Move on to a record of the parent chain."""
        self.record, self.origin, batch, state = record, uuid, self.batch, self.state
        if not self.transcript.agent:
            self.agent = self._inline_agent(uuid) if record.get("isSidechain") is True else ""
            if not state.own:
                self._note_session(record)
        if (cwd := record.get("cwd")) != self._cwd:
            self._cwd = cwd
            self.note_folder(folder_path(cwd))
        if not uuid:
            state.unnamed += 1
        elif self.agent not in state.muted and state.held is None:  # or a warm-up's summary would become a title
            if not batch.records:
                batch.parent = identifier(record.get("parentUuid") or record.get("logicalParentUuid"))
            batch.records.append(uuid)

    def stamp(self) -> None:
        """Take the time, branch and origin of the current record, which may give messages."""
        record, state = self.record, self.state
        self.time = state.time = milliseconds(record.get("timestamp")) or state.time or self._nearest_time()
        branch = record.get("gitBranch", "")
        self.branch = "" if branch == "HEAD" else branch  # outside a repository, or between branches
        if "forkedFrom" in record:
            fork = mapping(record["forkedFrom"])
            self.origin = identifier(fork.get("messageUuid") or fork.get("uuid")) or self.origin
            self.note_earlier(fork.get("sessionId"))
        self.origin = self.origin or key_of(f"{state.conversation} {self.agent} {state.unnamed}")

    def _nearest_time(self) -> int:
        times = (milliseconds(record.get("timestamp")) for record in self.nearby)
        return next(filter(None, times), self.transcript.mtime_ns // 1_000_000)

    def _inline_agent(self, uuid: str) -> str:
        """Old subagents share the main file and have no id, so a thread is named after its first record."""
        known, record = self.state.sidechains, self.record
        agent = self.name(record.get("agentId")) or known.get(identifier(record.get("parentUuid")))
        if not agent and record["type"] != "user":
            agent = next(reversed(known.values()), None)
        agent = agent or key_of(uuid)[:8]
        remember(known, uuid or "last", agent)
        return agent

    def _note_session(self, record: Record) -> None:
        """A file may open with copied records, which still have the id of the conversation that they came from."""
        self.state.own = record.get("sessionId") == self.state.conversation
        self.note_earlier(record.get("sessionId"))

    def note_earlier(self, conversation: object) -> None:
        name = string(conversation)
        if name != self.state.conversation and not self.transcript.agent and SESSION_ID.fullmatch(name):
            self.batch.continues = name

    def note_folder(self, cwd: str) -> None:
        """A file that was moved lies in the folder of another project than its first records name."""
        state, batch = self.state, self.batch
        batch.cwd, state.first_folder = batch.cwd or cwd, state.first_folder or cwd
        batch.folders.add(cwd)
        if not cwd or state.placed or self.transcript.agent:
            return
        for folder in _with_parents(cwd):
            if is_folder_of(self.transcript.folder, folder):
                state.placed, batch.project = True, folder
                break
        batch.misplaced = not state.placed

    def note_starter(self, *, is_person: bool) -> None:
        """A run is automated from a program's first prompt until a person speaks in it."""
        state = self.state
        if not self.transcript.agent and not state.attended:
            state.attended = is_person
            if is_person or not state.prompts.get(""):
                self.batch.automated = not is_person

    def begin_turn(self, origin: str) -> None:
        self.state.muted.pop(self.agent, None)
        remember(self.state.prompts, self.agent, origin)

    def mute(self) -> None:
        """Store nothing from the current thread until its next turn."""
        remember(self.state.muted, self.agent, True)

    def note_rewind(self, parent: str) -> None:
        """Note the current prompt's parent. If an earlier prompt had the same parent, its turns were rewound."""
        if not self.agent and (undone := self.state.turns.begin(parent, self.origin)):
            self.batch.rewinds.append((undone, self.origin))

    def speak(
        self, role: Role, text: str, sources: list[str], action: Action = "", call: str = "", outcome: Outcome = ""
    ) -> None:
        """Add prose. `text` was drawn from `sources`, and is only its beginning if one of them is huge."""
        state = self.state
        if self.agent in state.muted:
            return
        if is_huge(sources):
            self.release()
            whole = [source if isinstance(source, LongText) else interpret(source).text for source in sources]
            for number, part in enumerate(self.mask_long(whole, without_markup)):
                origin = f"{self.origin}+{number}" if number else ""
                self.add(role, part, origin=origin, action=action, call=call, outcome=outcome)
        elif state.held is not None and role in (Role.ASSISTANT, Role.THINKING) and len(state.held) < _MAX_HELD:
            state.held.append((role, str(self.mask(text)), self.time, self.origin))
        else:
            if state.held is not None:
                self.release()
            self.add(role, text, action=action, call=call, outcome=outcome)

    def release(self) -> None:
        """Add the held-back replies, since the subagent has turned out to do real work and not to be a warm-up."""
        if self.state.held is not None:
            now = self.time
            for role, text, time, origin in self.state.held:
                self.time = time
                self.add(Role(role), text, origin=origin)
            self.state.held, self.time = None, now

    def saved_outputs_folders(self, call: str, saved_by: str) -> Iterator[Path]:
        """Where a call's long output may be. `saved_by` is the conversation that its stub names."""
        path = Path(self.transcript.path)
        if self.state.rebuilt:  # Claude Code saves under its own `projects`, though we wrote the transcript elsewhere
            projects = home_of("CLAUDE_CONFIG_DIR", "~/.claude") / "projects"
            yield projects / self.transcript.folder / self.state.conversation / "tool-results"
            return
        nested = self.transcript.agent and self.transcript.conversation
        own = next((parent.parent for parent in path.parents if parent.name == "subagents"), None) if nested else None
        own = own or path.parent / self.state.conversation
        yield own / "tool-results"
        # A fork copies its original's records, but the long outputs stay in the original's folder.
        if saved_by not in ("", own.name):
            originals = mapping(self.record.get("forkedFrom")).get("sessionId"), self.record.get("sessionId")
            if saved_by in originals or _has_call(own.with_name(f"{saved_by}.jsonl"), call):
                yield own.with_name(saved_by) / "tool-results"


def _has_call(transcript: Path, call: str) -> bool:
    quoted = f'"{call}"'.encode()
    with suppress(OSError), open_regular(transcript) as lines:
        return bool(call) and any(quoted in line for line in lines)
    return False


def is_huge(texts: list[str]) -> bool:
    return LongText in map(type, texts)


def _with_parents(folder: str) -> list[str]:
    found = [folder]
    while len(found) <= _MAX_PARENT_FOLDERS and (cut := max(map(found[-1].rfind, "/\\"))) > 0:
        found.append(found[-1][:cut])
    return found
