"""Exports from claude.ai and ChatGPT. They are imported once, not watched, so their formats have no roots."""

import re
from collections import defaultdict
from collections.abc import Iterator

from history_mcp.core.batch import Batch, Transcript
from history_mcp.core.model import Role
from history_mcp.sources.dialogue import Dialogue, DialogueState, id_of, parsed
from history_mcp.sources.format import Format, session_id
from history_mcp.sources.jsontext import Record, identifier, mapping, objects_in, string, texts_in
from history_mcp.sources.text import Redact
from history_mcp.sources.times import milliseconds
from history_mcp.sources.typed import IMAGE, placeholder

_NO_PARENT = "00000000-0000-4000-8000-000000000000"
_CONNECTOR = "api_tool.call_tool"
_PASTE = re.compile(r"(?:paste(?:-\d+)?(?:\.txt)?)?")
_UNSUPPORTED = re.compile(r"```\s*This block is not supported on your current device yet\.\s*```")
# ChatGPT's citations and cards, between private characters. An entity's card stands for its name.
_ENTITY = re.compile('\ue200entity\ue202\\["[^"]{0,80}", ?"([^"]{0,300})"[^\ue200\ue201]*\ue201')
_CITATION = re.compile("\ue200[^\ue200\ue201]*\ue201|[\ue200-\ue206]|【[\\d:]{1,20}†[^【】]{0,300}】")


class ClaudeAI(Format):
    name = "claude-ai"
    label = "claude.ai"
    version = 2

    def resume(self, conversation: str) -> list[str]:
        return [f"https://claude.ai/chat/{conversation}"]


class ChatGPT(Format):
    name = "chatgpt"
    label = "ChatGPT"
    version = 2

    def resume(self, conversation: str) -> list[str]:
        return [f"https://chatgpt.com/c/{conversation}"]


def conversation_id(record: Record) -> str:
    """Empty if this is no conversation of either export."""
    has_messages = isinstance(record.get("chat_messages"), list) or isinstance(record.get("mapping"), dict)
    return session_id(record.get("uuid") or record.get("conversation_id") or record.get("id")) if has_messages else ""


def read_conversation(record: Record, redact: Redact, exported_ns: int) -> Batch | None:
    """One conversation of either export, told by its shape; None if it is damaged."""
    name, is_claude = conversation_id(record), isinstance(record.get("chat_messages"), list)
    if not name:
        return None
    transcript = Transcript("", name, "", "", 0, exported_ns, 0, "", False, (ClaudeAI if is_claude else ChatGPT).name)
    reader = (_ClaudeChat if is_claude else _GPTChat)(transcript, redact, DialogueState())
    reader.at("", record.get("created_at") or record.get("create_time"))
    reader.title("ai", string(record.get("name") or record.get("title")))
    messages, parents = _claude_tree(record) if is_claude else _gpt_tree(record)
    shown = identifier(record.get("current_node") or record.get("current_leaf_message_uuid"))
    order = list(_walk(messages, parents, shown))
    for node, undone in order:
        reader.undone, message = undone, messages[node]
        reader.at(node, message.get("created_at") or message.get("create_time"))
        reader.read(message)
    return reader.whole() if order or not (record.get("chat_messages") or record.get("mapping")) else None


def _claude_tree(record: Record) -> tuple[dict[str, Record], dict[str, str]]:
    messages = {id_of(message, "uuid"): message for message in objects_in(record["chat_messages"])}
    parents, previous = {}, ""
    for name, message in messages.items():
        parent = identifier(message.get("parent_message_uuid"))
        parents[name] = parent if parent in messages or parent == _NO_PARENT else previous  # older exports are lists
        previous = name
    return messages, parents


def _gpt_tree(record: Record) -> tuple[dict[str, Record], dict[str, str]]:
    nodes = {name: node for name, node in record["mapping"].items() if isinstance(node, dict)}
    messages = {name: mapping(node.get("message")) for name, node in nodes.items()}
    return messages, {name: identifier(node.get("parent")) for name, node in nodes.items()}


def _walk(messages: dict[str, Record], parents: dict[str, str], last: str) -> Iterator[tuple[str, bool]]:
    """Each message and whether it was edited away. Such a branch comes before the one that took its place."""
    times = {name: milliseconds(each.get("created_at") or each.get("create_time")) for name, each in messages.items()}
    children = defaultdict(list)
    for name, parent in parents.items():
        children[parent if parent in messages else None].append(name)
    if last not in messages:
        last = max((name for name in reversed(messages) if name not in children), key=times.__getitem__, default="")
    visible = set()
    while last in messages and last not in visible:
        visible.add(last)
        last = parents[last]

    def latest_first(parent: str | None) -> list[str]:
        return sorted(children[parent], key=lambda name: (name in visible, times[name]))[::-1]

    pending = latest_first(None)
    while pending:
        name = pending.pop()
        yield name, name not in visible
        pending += latest_first(name)


class _ClaudeChat(Dialogue):
    actions = {  # noqa: RUF012
        "bash_tool": "command",
        **dict.fromkeys(("create_file", "str_replace"), "edit"),
        **dict.fromkeys(("view", "attachment"), "read"),
    }

    def read(self, record: Record) -> None:
        origin, blocks = self.origin, objects_in(record.get("content"))
        if not any(block.get("text") or block.get("type") != "text" for block in blocks):
            blocks = [{"type": "text", "text": _UNSUPPORTED.sub("", string(record.get("text")))}]
        if record.get("sender") == "human":
            self._human(record, blocks)
            return
        unanswered: list[str] = []
        for number, block in enumerate(blocks):
            self.origin = f"{origin} {number}"
            match block.get("type"):
                case "text" | "voice_note":
                    self.say(Role.ASSISTANT, string(block.get("text")))
                case "thinking":
                    self.say(Role.THINKING, string(block.get("thinking")))
                case "tool_use":
                    unanswered.append(identifier(block.get("id")) or self.origin)
                    self.use(unanswered[-1], block.get("name"), block.get("input"))
                case "tool_result" if unanswered:
                    named = identifier(block.get("tool_use_id"))
                    call = unanswered.pop(unanswered.index(named) if named in unanswered else 0)
                    self.finish(call, texts_in(block.get("content")), "failed" if block.get("is_error") else "ok")

    def _human(self, record: Record, blocks: list[Record]) -> None:
        """A long paste is kept as an attachment, and is the person's as any other paste is."""
        attachments = objects_in(record.get("attachments"))
        pastes = [each for each in attachments if _PASTE.fullmatch(string(each.get("file_name")))]
        typed = texts_in([block for block in blocks if block.get("type") in ("text", "voice_note")])
        uploads = [*attachments, *objects_in(record.get("files_v2") or record.get("files"))]
        names = {string(each.get("file_name")): string(each.get("file_kind")) for each in uploads if each not in pastes}
        marks = [placeholder(kind, name) for name, kind in names.items() if not _PASTE.fullmatch(name) or kind]
        self.prompt(*typed, *(string(paste.get("extracted_content")) for paste in pastes), attachments=marks)
        for number, each in enumerate(attachments):
            if each not in pastes:
                call = f"{self.origin} {number}"
                self.use(call, "attachment", {"file_path": each.get("file_name")})
                self.finish(call, texts_in(each.get("extracted_content")), "ok")


class _GPTChat(Dialogue):
    actions = dict.fromkeys(("python", "container.exec"), "command")
    _call = ""  # its results are the messages below it
    _report = ""

    def read(self, record: Record) -> None:
        author, content, details = (mapping(record.get(key)) for key in ("author", "content", "metadata"))
        kind, role = content.get("content_type"), author.get("role")
        texts = texts_in(content.get("parts") or content.get("text") or content.get("result"))
        if (report := _research_report(details)) and report != self._report:
            self._report = report  # each later state of the widget repeats it
            self.say(Role.ASSISTANT, _without_citations(report))
        if details.get("is_visually_hidden_from_conversation") or details.get("is_user_system_message"):
            return
        if role == "user" and kind in ("text", "multimodal_text"):
            self._call = ""
            self.prompt(*texts, attachments=_uploads(details, content))
        elif role == "assistant" and kind == "thoughts":
            thoughts = objects_in(content.get("thoughts"))
            self.say(Role.THINKING, *(string(each.get("content") or each.get("summary")) for each in thoughts))
        elif role == "assistant" and record.get("recipient") not in ("all", None):
            self._call, text = self.origin, "\n".join(texts)
            # A connector's tool is named in its arguments.
            connector = re.match(r'\{\s*"path":\s*"([^"]{1,180})"', text) if record["recipient"] == _CONNECTOR else None
            self.use(self._call, connector[1] if connector else record["recipient"], text)
        elif role == "assistant" and kind in ("text", "multimodal_text", "code"):
            self.say(Role.ASSISTANT, *map(_without_citations, texts))
        elif role == "tool":
            tool, action = self.state.calls.get(self._call, (identifier(author.get("name")) or "tool", "other"))
            status = string(mapping(details.get("aggregate_result")).get("status"))
            failed = kind == "system_error" or status.startswith("failed")
            if tool:
                self.result(self._call, tool, action, [*texts, *_uploads({}, content)], "failed" if failed else "ok")


def _without_citations(text: str) -> str:
    return _CITATION.sub("", _ENTITY.sub(r"\1", text))


def _research_report(details: Record) -> str:
    """A deep research ends in a widget, whose state holds the report."""
    widget = mapping(details.get("chatgpt_sdk"))
    states = widget.get("widget_state"), mapping(widget.get("tool_response_metadata")).get("venus_widget_state")
    reports = (mapping(mapping(parsed(state)).get("report_message")) for state in states)
    texts = ("\n\n".join(texts_in(mapping(report.get("content")).get("parts"))) for report in reports)
    return next(filter(None, texts), "")


def _uploads(details: Record, content: Record) -> list[str]:
    """Placeholders for a message's files. An image is among its parts, and may also be named among the files."""
    files = objects_in(details.get("attachments"))
    named = [placeholder(string(file.get("mime_type") or file.get("mimeType")), file.get("name")) for file in files]
    images = sum(part.get("content_type") == "image_asset_pointer" for part in objects_in(content.get("parts")))
    return named + [IMAGE] * (images - sum(name.startswith("[Image") for name in named))
