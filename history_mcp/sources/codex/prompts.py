"""What the person typed or said, out of the text that Codex and its apps send in their name."""

import re
from html import unescape

from history_mcp.sources.dialogue import parsed
from history_mcp.sources.jsontext import LongText, Record, objects_in, string, texts_in
from history_mcp.sources.typed import line_comment, placeholder, without_wrappers

DELEGATION = "<realtime_delegation>"

# A person may begin with the same words or tag, but goes on with a sentence.
_INJECTED = re.compile(
    r"\s*+(?:# AGENTS\.md instructions(?: for [^\n]*+)?\s*+(?:<INSTRUCTIONS>|\Z)|</?image(?: [^\n]*)?>\s*+\Z"
    r"|<(environment_context|user_instructions|turn_aborted|skill|user_action|recommended_plugins|hook_prompt"
    r"|subagent_notification|heartbeat|goal_context|codex_internal_context|realtime_conversation)"
    r"(?: [^>]*+)?>(?:\n|(?s:.*)</\1>\s*+\Z))"
)
_IMAGE_CAPTION = re.compile(r"^The next image .{1,200}? (?:for|at the time of) Comment \d++\..*$", re.MULTILINE)
_CONTEXT = re.compile(r"\s*+(?:<|##? [^\n]{1,80}:$|## My request)", re.MULTILINE)
_REQUEST = re.compile(r"^## My request(?: for Codex)?:", re.MULTILINE)
_SECTION = re.compile(r"^# (.{1,80}):$", re.MULTILINE)
_COMMENT_HEADING = re.compile(r"^## (?:User Comment|Comment|Requested annotation) \d++$", re.MULTILINE)
_COMMENT_FIELD = re.compile(r"^(File|Lines?): (.{1,500})$", re.MULTILINE)
_COMMENT_END = re.compile(r"\n(?:</page-comment-context>|<in-app-browser-context)")
_MENTIONED_FILE = re.compile(r"^## (.{1,200}?): ", re.MULTILINE)
_GOAL = re.compile(r'\s*+<(?:goal_context>|codex_internal_context source="goal")')
_SPEAKER = re.compile(r"^(user|assistant): ", re.MULTILINE)


def typed_text(text: str) -> str:
    """An app puts open files and selections before the request. Among them are the person's own comments."""
    if _INJECTED.match(text):
        return ""
    if isinstance(text, LongText):
        return text
    if text.lstrip().startswith("<send_user_message_question_reply>"):
        return "\n".join(_fields(text, "send_user_message_question_reply", "answer"))
    text = without_wrappers(_IMAGE_CAPTION.sub("", text).strip())
    if not (request := _CONTEXT.match(text) and _REQUEST.search(text)):
        return text
    context, files = text[: request.start()], []
    said = [without_wrappers(text[request.end() :].strip()), *_fields(context, "response-annotations", "annotation")]
    sections = _SECTION.split(context)[1:]
    for heading, body in zip(sections[::2], sections[1::2], strict=True):
        if heading.startswith("Files ") and heading.endswith(" by the user"):
            files += [placeholder("file", name) for name in _MENTIONED_FILE.findall(body)]
    said += map(_comment, _COMMENT_HEADING.split(context)[1:])
    return "\n\n".join(filter(None, [*said, " ".join(files)]))


def attachments_of(message: Record) -> list[str]:
    """The placeholders for a `user_message` event, or for an item with `content`."""
    kinds = [kind for kind in ("images", "local_images", "local_audio") for _ in texts_in(message.get(kind))]
    kinds += [string(block.get("type")) for block in objects_in(message.get("content"))]
    return [placeholder(kind) for kind in kinds if "image" in kind or "audio" in kind]


def goal_in(text: str) -> str:
    """The objective in the reminder with which Codex goes on towards a goal."""
    if not _GOAL.match(text):
        return ""
    return unescape(_element(text, "objective") or _element(text, "untrusted_objective"))


def spoken_words(delegation: str) -> str:
    """What the person said, out of the transcript with which the voice model hands over a task."""
    lines = _SPEAKER.split(_element(delegation, "transcript_delta"))[1:]
    said = [text.strip() for role, text in zip(lines[::2], lines[1::2], strict=True) if role == "user"]
    return unescape("\n".join(said) or _element(delegation, "input"))


def _comment(block: str) -> str:
    about, _, comment = block.partition("\nComment:")
    fields = {name[0]: value for name, value in _COMMENT_FIELD.findall(about)}
    comment = _COMMENT_END.split(_SECTION.split(comment, 1)[0], 1)[0].strip()
    return comment and line_comment(fields.get("F"), fields.get("L"), comment)


def _fields(text: str, tag: str, key: str) -> list[str]:
    """One field of each object in the JSON list that an element holds."""
    return [value for item in objects_in(parsed(_element(text, tag))) for value in texts_in(item.get(key))]


def _element(text: str, tag: str) -> str:
    return text.partition(f"<{tag}>")[2].rpartition(f"</{tag}>")[0].strip()
