"""A note or a fact as it is given to `remember`."""

from dataclasses import dataclass
from typing import Any

from history_mcp.core.errors import InputError

MAX_CONTEXT_CHARS = 20_000


@dataclass(frozen=True)
class Draft:
    """One entry, as typed. With subject, predicate and object it is a fact; otherwise `context` makes a note."""

    context: str = ""
    category: str = ""
    source: str = ""
    name: str = ""
    description: str = ""
    subject: str = ""
    predicate: str = ""
    object: str = ""
    valid_from: str = ""
    valid_to: str = ""
    confidence: str = ""
    supersede: bool = False  # close the other current values of this subject and predicate
    replaces: str = ""  # the id of an entry to retire; with nothing else, that is all that happens

    @property
    def is_fact(self) -> bool:
        return bool(self.subject or self.predicate or self.object)

    @property
    def touches_facts(self) -> bool:
        return self.is_fact or self.replaces.startswith("fact:")


def draft_of(*, retire: str, **given: Any) -> Draft:
    """The draft for a tool's or a command's arguments, which tell `retire` from `replaces`. Raises InputError."""
    draft = Draft(**given)
    is_new = draft.is_fact or draft.context.strip()
    if retire and (is_new or draft.replaces):
        raise InputError("retire stands alone; to put something in an entry's place, name that entry in replaces.")
    if draft.replaces and not is_new:
        raise InputError("replaces needs the new text or fact; to drop an entry, name it in retire.")
    return Draft(replaces=retire) if retire else draft
