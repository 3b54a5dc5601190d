"""Memory's answers as text. Stored text is indented, so that it cannot pass for a line of ours."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict
from datetime import date
from typing import Any

from history_mcp.core.paths import last_part
from history_mcp.core.text import clean, counted, day, one_line
from history_mcp.features.memory.items import OWN_COLLECTION
from history_mcp.features.memory.results import CollectionSummary, Ingested, ItemName, Memo, Recalled, Remembered
from history_mcp.library.reader import Reader, glance

RECALL_CHARS = 8000
MAX_CHARS = 24_000
_CHARS_A_HIT = 400
_LEADING_HITS = 3
_LEADING_CHARS, _LATER_CHARS = 2000, 400
_EXAMPLES = 3
_NAMED_CONVERSATIONS = 2


def render_remembered(remembered: Remembered, supersede_flag: str) -> str:
    verb = {"saved": "Saved", "duplicate": "Already remembered as", "retired": "Retired"}[remembered.action]
    lines = [f"{verb} {_named(remembered.entry)} in {one_line(remembered.path, 400)}"]
    lines += [f"{'Closed' if e.id.startswith('fact:') else 'Retired'} {_named(e)}" for e in remembered.retired[:20]]
    if remembered.also_current:
        lines += [f"Still current too: {_named(entry)}" for entry in remembered.also_current[:5]]
        lines.append(f"If the new value takes their place, repeat this with {supersede_flag}.")
    if remembered.masked:
        lines.append("A secret in it was masked.")
    return "\n".join(lines)


def render_recalled(recalled: Recalled, conversations: str = "") -> str:
    """A model's answer takes the place of the hits."""
    if recalled.answer.text:
        return f"{recalled.answer.text}\n{conversations}".rstrip()
    head = [*(one_line(notice, 500) for notice in recalled.notices), _verdict(recalled)]
    budget = min(max(RECALL_CHARS, _CHARS_A_HIT * len(recalled.memos)), MAX_CHARS)
    budget -= sum(len(line) + 1 for line in head) + len(conversations) + 100
    headings = [f"{rank}. {heading(memo)}" for rank, memo in enumerate(recalled.memos, 1)]
    blocks: list[str] = []
    for at, memo in enumerate(recalled.memos):
        # Later hits keep room for their heading and a line.
        kept = sum(len(line) + 200 for line in headings[at + 1 :])
        most = _LEADING_CHARS if at < _LEADING_HITS and not (memo.partial and at) else _LATER_CHARS
        block = f"{headings[at]}\n{_body(memo, max(min(most, budget - len(headings[at]) - kept), 190))}"
        if len(block) >= budget:
            blocks.append(f"{len(headings) - at} more did not fit.")
            break
        blocks.append(block)
        budget -= len(block) + 1
    return "\n".join([*head, *blocks, *filter(None, [conversations])])


def render_everything(total: int, memos: Iterable[Memo], notices: Sequence[str]) -> str:
    head = [one_line(notice, 500) for notice in notices]
    blocks, budget = [], MAX_CHARS - sum(len(line) + 1 for line in head) - 200
    for passed_over, block in enumerate(whole_blocks(memos)):
        if len(block) < budget:
            blocks.append(block)
            budget -= len(block) + 1
        elif passed_over - len(blocks) > 20:
            break
    if not total:
        verdict = "Nothing has been remembered here yet."
    elif len(blocks) == total:
        verdict = f"All that is stored here: {counted(total, 'item')}."
    else:
        verdict = f"{len(blocks):,} of {counted(total, 'item')} fit in one answer; a query finds the others."
    return "\n".join([*head, verdict, *blocks])


def whole_blocks(memos: Iterable[Memo]) -> Iterator[str]:
    return (f"{rank}. {heading(memo)}\n{_indented(memo.text)}" for rank, memo in enumerate(memos, 1))


def matching_conversations(history: Reader, query: str, next_step: str) -> str:
    """One line on the conversations in which the user said the same words."""
    result = glance(history, query, _NAMED_CONVERSATIONS)
    hits = [hit for hit in result.hits if not hit.partial]
    if not hits:
        return ""
    named = "; ".join(f"{one_line(h.short_id, 40)} ({day(h.time)}, {one_line(h.conversation.title, 50)})" for h in hits)
    return f"Also in {counted(result.total, 'conversation')}: {named}. {next_step}"


def heading(memo: Memo) -> str:
    item = memo.item
    if item.kind == "document":
        fields = [f"{item.path}:{memo.line}" if memo.line else item.path, memo.heading, f"in {item.collection}"]
    else:
        fields = [item.id, _validity(memo) if item.kind == "fact" else day(memo.time)]
        if item.category not in (item.kind, item.id.partition(":")[2].partition("/")[0]):
            fields.append(item.category)
        if item.kind == "note" and not memo.text.lstrip("#> ").startswith(item.title[:-1]):
            fields.append(item.title)
        fields += [item.confidence and f"confidence {item.confidence}", item.source and f"source: {item.source}"]
        fields += [item.project and f"from {last_part(item.project)}", item.path if item.is_claudes else ""]
    fields += [memo.machine and f"on {memo.machine}", "partial match" if memo.partial else ""]
    return _joined(fields)


def render_ingested(ingested: Ingested, *, verbose: bool = False) -> str:
    path, examples = one_line(ingested.path, 400), None if verbose else _EXAMPLES
    lines = [
        f"Collection {ingested.collection} has {counted(ingested.documents, 'document')} from {path}, kept current."
    ]
    by_cause: dict[str, list[str]] = {}
    for skipped, cause in sorted(ingested.skipped.items()):
        by_cause.setdefault(cause, []).append(one_line(skipped.removeprefix(ingested.path + os.sep), 120))
    for cause, names in sorted(by_cause.items()):
        more = f" and {len(names) - examples:,} more" if examples and len(names) > examples else ""
        lines.append(f"Skipped, {cause}: {', '.join(names[:examples])}{more}")
    return "\n".join(lines)


def render_collections(
    collections: Sequence[CollectionSummary], places: Mapping[str, Sequence[str]], notices: Sequence[str]
) -> str:
    filled = {collection.name: collection for collection in collections}
    lines = [one_line(notice, 500) for notice in notices]
    for rank, name in enumerate(dict.fromkeys([OWN_COLLECTION, *sorted({*filled, *places})]), 1):
        fields = [name, "empty"]
        if collection := filled.get(name):
            fields[1] = ", ".join(counted(count, kind) for kind, count in sorted(collection.kinds.items()))
            fields += [f"changed {day(collection.updated)}", f"categories: {', '.join(sorted(collection.categories))}"]
        fields += [", ".join(places.get(name, ()))]
        lines.append(f"{rank}. {_joined(fields)}")
    text = "\n".join(lines)
    return text if len(text) <= MAX_CHARS else text[: MAX_CHARS - 40].rpartition("\n")[0] + "\nMore did not fit."


def memo_record(memo: Memo) -> dict[str, Any]:
    """For --json. Keys may be added, but none is renamed or removed."""
    record = asdict(memo.item) | {"text": memo.text, "time": memo.time.isoformat(), "current": memo.is_current}
    del record["fingerprint"]
    return record | {"line": memo.line, "heading": memo.heading, "partial": memo.partial}


def recalled_record(recalled: Recalled) -> dict[str, Any]:
    record = {name: getattr(recalled, name) for name in ("query", "strength", "missing", "corrections", "notices")}
    return record | {"items": list(map(memo_record, recalled.memos))} | recalled.answer.record


def remembered_record(remembered: Remembered) -> dict[str, Any]:
    others = {name: [entry.id for entry in getattr(remembered, name)] for name in ("retired", "also_current")}
    return {
        "action": remembered.action,
        "id": remembered.entry.id,
        "path": remembered.path,
        "masked": remembered.masked,
        **others,
    }


def collection_records(collections: Sequence[CollectionSummary], places: Mapping[str, Sequence[str]]) -> dict[str, Any]:
    sizes = {collection.name: sum(collection.kinds.values()) for collection in collections}
    return {"collections": [{"name": n, "items": sizes.get(n, 0), "paths": paths} for n, paths in places.items()]}


def _joined(fields: Iterable[str]) -> str:
    return " · ".join(one_line(field, 300) for field in fields if field)


def _named(entry: ItemName) -> str:
    return f"{one_line(entry.id, 300)} ({one_line(entry.title, 200)})"


def _verdict(recalled: Recalled) -> str:
    if not recalled.searched:
        return "Nothing has been remembered or ingested here yet."
    notes = [f'No "{one_line(old, 40)}"; searched for "{new}".' for old, new in list(recalled.corrections.items())[:8]]
    if recalled.missing and recalled.memos:
        notes.append(f"Found nowhere: {', '.join(one_line(word, 40) for word in recalled.missing[:8])}.")
    among = counted(recalled.searched, "item")
    if not recalled.memos:
        verdict = f"Nothing found in {among}. Try other words, or no query to list the notes and facts."
    elif recalled.strength == "weak":
        verdict = f"Weak match: none of {among} has all of this together."
    else:
        verdict = f"{counted(max(recalled.total, len(recalled.memos)), 'hit')} among {among}."
    return " ".join([verdict, *notes])


def _validity(memo: Memo) -> str:
    start, end = memo.item.valid_from, memo.item.valid_to
    if memo.is_current:
        return " ".join(filter(None, ["current", start and f"since {start}", end and f"until {end}"]))
    if start > date.today().isoformat() and start != end:
        return f"not yet valid, from {start}"
    return f"expired {end}, held from {start}" if start else f"expired {end}"


def _body(memo: Memo, most: int) -> str:
    whole = _indented(memo.text)
    if len(whole) <= most:
        return whole
    excerpt = memo.excerpt.strip("…")
    start = whole[: most - 1]
    if most > _LATER_CHARS and excerpt[-40:] in " ".join(start.replace("**", "").split()):
        return start.rstrip() + "…"
    return f"   {one_line(memo.excerpt or memo.text, most - 3)}"


def _indented(text: str) -> str:
    return "\n".join(f"   {line.rstrip()}" for line in clean(text).split("\n") if line.strip())
