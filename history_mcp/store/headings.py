"""Making titles. A heading names a conversation by itself; a title adds a detail if another has a like heading."""

import os
import re
import sqlite3
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import chain

from history_mcp.core.text import flattened, one_line
from history_mcp.store.schema import SPOKEN_ROLES

TITLE_CHARACTERS = 100
ALIKE_CHARACTERS = 60  # titles that begin alike for so long look the same in a list; the store has an index of this

_LEAD_CHARACTERS = 44
_DETAIL_CHARACTERS = ALIKE_CHARACTERS - _LEAD_CHARACTERS - len(" · ")
_SHORT_CHARACTERS = 15
_MESSAGES_LOOKED_AT = 8
_READ_BYTES = 4000
_NO_REQUEST = "(only commands, no request)"
_USUAL_BRANCHES = ("", "main", "master", "develop", "trunk")
# Words that any conversation about any code might open with.
_COMMON = frozenset(
    """a about add address again all also an and any anything are at back be branch build but by can change changed
    changes check code comment comments commit commits conflict conflicts continue could create current did do does
    don done draft error errors everything fail failed failing fails failure failures feedback file files fine first
    fix fixes for from get go good great have hello help here hey hi how if in into is issue issues it its just last
    let lets like lint look looks main make me merge my need new next no not now of ok okay on one open or other our
    out please pr proceed push quickly ready respond review run see should so some start sure take test tests than
    thanks that the them then there these this those through to too try up update us use want was way we what when
    why will with work working would yeah yep yes you your""".split()  # noqa: SIM905
)
_POINTER = re.compile(r"\[(?:Image|Audio|File|Pasted text)[^\]\n]{0,80}\]|(?<!\S)@\S+|^/[\w:.-]+(?= |$)")
_ATTACHMENTS = re.compile(r"\n\n(?:\[(?:Image|Audio|File)(?:: [^\]\n]{1,200})?\] ?){1,20}\Z")
_WORD = r"https?://\S+|[\u3040-\u9fff\uac00-\ud7af]{1,2}|\w[\w./-]*\w"  # slow to compile, so not before it is used
_COMMAND = re.compile(r"/[\w:.-]+(?: |$)")
_HEADING = re.compile(r"^#{1,3} +(.+)", re.MULTILINE)
_PLAN_LABEL = re.compile(r"^(?:\w+ )?plan(?: *[:\u2013\u2014-] *|$)|^(?:context|overview|summary|goal|problem)$", re.I)


def heading_of(sql: sqlite3.Connection, key: int, given: str = "") -> str:
    """The `given` title or the first request. If that says little, a later plan, commit or prompt is added."""
    given = given or next(_plans(sql, key, through=1), "")
    opening = given or next(_requests(sql, key), "")
    if len(opening) < _SHORT_CHARACTERS or not (given or _has_uncommon_words(opening, 2)):
        is_request = bool(
            given or _COMMAND.match(opening) or len(opening.split()) > 2 or _has_uncommon_words(opening, 1)
        )
        detail = next((each for each in _details(sql, key, prompts_first=not is_request) if each != opening), "")
        if detail and is_request:
            return _joined(opening, detail)
        if not detail and len(opening) < _SHORT_CHARACTERS and opening:
            reply = next(
                (one_line(text, TITLE_CHARACTERS) for _, text in _messages_of_role(sql, key, "assistant", limit=1)), ""
            )
            detail = _joined(opening, reply) if len(reply) >= 2 * _SHORT_CHARACTERS else ""
        opening = detail or opening
    return one_line(opening or _first_prose(sql, key), TITLE_CHARACTERS)


def told_apart(sql: sqlite3.Connection, alike: Sequence[tuple[int, str, str]]) -> Iterator[tuple[int, str]]:
    """Titles for the keys, ids and headings of conversations that begin alike. The first keeps its own."""
    if len(alike) < 2:
        yield from ((key, heading) for key, _, heading in alike)
        return
    openings = [_opening(sql, key) for key, _, _ in alike]
    shared = os.path.commonprefix(openings).rfind(" ") + 1  # noqa: RUF071 - they are no paths
    choices = [
        [opening[shared:], *_details(sql, key), last_prompt(sql, key), name]
        for opening, (key, name, _) in zip(openings, alike, strict=True)
    ]
    counts = Counter(chain.from_iterable({_start(detail) for detail in details} for details in choices))
    for place, ((key, name, heading), details) in enumerate(zip(alike, choices, strict=True)):
        detail = next((each for each in details if each and counts[_start(each)] == 1), name)
        yield key, _joined(heading, detail[:8] if detail == name else detail) if place else heading


def last_prompt(sql: sqlite3.Connection, key: int) -> str:
    return next((text for _, text in _messages_of_role(sql, key, "user", "DESC", 1)), "")


def _opening(sql: sqlite3.Connection, key: int) -> str:
    """The plan that it was begun with, or its first request."""
    return next(chain(_plans(sql, key, through=1), _requests(sql, key)), "")


def _details(sql: sqlite3.Connection, key: int, *, prompts_first: bool = False) -> Iterator[str]:
    """Lines that could describe a conversation, best first. A later prompt says less than a plan or a commit does."""
    prompts = (text for text in _requests(sql, key) if len(text) >= _SHORT_CHARACTERS and _has_uncommon_words(text, 2))
    yield from _plans(sql, key, through=500)
    yield from prompts if prompts_first else ()
    subjects = sql.execute("SELECT subject FROM commits WHERE conversation = ? ORDER BY time LIMIT 8", (key,))
    yield from (subject for (subject,) in subjects.fetchall() if _has_uncommon_words(subject, 2))
    branches = sql.execute("SELECT branch FROM branches WHERE conversation = ? ORDER BY 1 LIMIT 8", (key,)).fetchall()
    yield from (name for (name,) in branches if name not in _USUAL_BRANCHES and len(name) >= _SHORT_CHARACTERS)
    yield from prompts
    for _, reply in _messages_of_role(sql, key, "assistant"):
        if _has_uncommon_words(line := flattened(reply.partition("\n")[0]).lstrip("#* "), 4):
            yield line


def _requests(sql: sqlite3.Connection, key: int) -> Iterator[str]:
    """The first prompts, without shell escapes, answers and settings. A setting is a slash command with no reply."""
    for number, text in sorted(
        chain(_messages_of_role(sql, key, "task"), _messages_of_role(sql, key, "user", only_prompts=True))
    ):
        line = flattened(_ATTACHMENTS.sub("", text))
        if _COMMAND.match(line):
            query = "SELECT role FROM messages WHERE conversation = ? AND agent = '' AND number = ?"
            if sql.execute(query, (key, number + 1)).fetchone() in (None, ("user",)):
                continue
        if not line.startswith("!"):
            yield line


def _plans(sql: sqlite3.Connection, key: int, through: int) -> Iterator[str]:
    plans = sql.execute(
        "SELECT substr(body, 1, 1000) FROM messages INDEXED BY messages_in_order WHERE conversation = ? AND agent = '' "
        "AND number <= ? AND role = 'recap' AND action = 'plan' AND NOT undone ORDER BY outcome != 'approved', number",
        (key, through),
    )
    for (plan,) in plans.fetchall():
        lines = chain(_HEADING.findall(plan)[:1], (line for line in plan.split("\n") if not line.startswith("#")))
        yield from [name for line in lines if (name := _PLAN_LABEL.sub("", flattened(line)))][:1]


def _messages_of_role(
    sql: sqlite3.Connection,
    key: int,
    role: str,
    order: str = "ASC",
    limit: int = _MESSAGES_LOOKED_AT,
    *,
    only_prompts: bool = False,
) -> Iterator[tuple[int, str]]:
    rows = sql.execute(
        "SELECT id, number FROM messages INDEXED BY messages_spoken WHERE conversation = ? AND agent = '' "
        f"AND role IN {SPOKEN_ROLES} AND role = ? AND NOT undone {'AND NOT length(call)' * only_prompts} "
        f"ORDER BY number {order} LIMIT ?",
        (key, role, limit),
    )
    for message, number in rows.fetchall():
        with sql.blobopen("messages", "body", message, readonly=True) as body:  # a paste can be huge
            text = body.read(_READ_BYTES).decode(errors="ignore")
        yield number, text


def _first_prose(sql: sqlite3.Connection, key: int) -> str:
    """For a conversation without a request. Where only prompts are known, a skill cannot be told from a setting."""
    found = sql.execute(
        "SELECT substr(body, 1, 1000), role = 'user' AND NOT prompts_only FROM messages JOIN conversations "
        "ON key = conversation WHERE key = ? AND number > 0 AND +role IN ('user', 'assistant', 'recap', 'task') "
        "ORDER BY 2, agent, number LIMIT 1",
        (key,),
    ).fetchone()
    return "" if not found else _NO_REQUEST if found[1] and found[0].startswith(("/", "!")) else found[0]


def _has_uncommon_words(text: str, words: int) -> bool:
    found = set(re.findall(_WORD, _POINTER.sub("", text[:400]).casefold())) - _COMMON
    return len(found) >= words or any("://" in word for word in found)


def _joined(lead: str, detail: str) -> str:
    return one_line(f"{one_line(lead, _LEAD_CHARACTERS)} · {detail}", TITLE_CHARACTERS)


def _start(detail: str) -> str:
    return flattened(detail[:200])[:_DETAIL_CHARACTERS].casefold()
