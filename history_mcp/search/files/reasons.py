"""The request that an edit answered."""

import re
from collections.abc import Iterable
from functools import cache

from history_mcp.core.model import Message, Role
from history_mcp.search.files.results import Reason
from history_mcp.store.storage import Storage

_ASSENT_WORDS = (
    "y yes yeah yea yep yup ok okay k sure fine good great nice cool perfect right correct agreed agree approved lgtm "
    "please pls plz thanks thank you go on ahead for with proceed continue carry keep going do make apply implement "
    "fix add try use let lets s us i we can it that this those these them both all of the a and then so now just too "
    "sounds looks sense makes like want option change changes plan one first second third last b c d "
    "again also could did done hello hey hi its next push ready resume sorry thx "
    "commit ja weiter danke bitte mach oui merci vas continuez si sí sigue continúa gracias vale dale sim obrigado "
    "да продолжай спасибо はい 続けて 続けてください お願いします ありがとう 继续 谢谢 계속"
)
_ASSENT = frozenset(_ASSENT_WORDS.split())
_WORD = re.compile(r"[^\W\d_]+")
_MAX_ASSENT_CHARS = 80
_MAX_CHARS_IN_ANY_LANGUAGE = 5  # "oui", "ja!", "好的": too short to be a request


def is_assent(text: str) -> bool:
    """Whether a prompt only agrees to something, and so does not say what was wanted."""
    if len(text) > _MAX_ASSENT_CHARS:
        return False
    return len(text) <= _MAX_CHARS_IN_ANY_LANGUAGE or _ASSENT.issuperset(_WORD.findall(text.lower()))


class Reasons:
    """Finds the reasons for many edits, reading each conversation's prompts once. Make one for each question."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._prompts = cache(self._load_prompts)
        self._plans = cache(self._load_plans)
        self._proposal_before = cache(self._load_proposal)

    def of(self, edit: Message) -> Reason:
        request = _last_before(self._prompts(edit.conversation), edit)
        plan = _last_before(self._plans(edit.conversation), edit)
        if plan and (request is None or plan.number > request.number):
            return Reason(request, plan)
        if request and is_assent(request.text):
            reply = self._proposal_before(request.conversation, request.number)
            return Reason(request, plan if plan and (not reply or plan.number > reply.number) else reply)
        if request is None and edit.agent:
            return Reason(next(self._storage.walk(edit.conversation, edit.agent, roles=[Role.TASK]), None))
        return Reason(request)

    def _load_prompts(self, conversation: int) -> list[Message]:
        """An answer to Claude's question only settles a detail of the request before it."""
        return [each for each in self._storage.walk(conversation, roles=[Role.USER]) if each.action != "question"]

    def _load_plans(self, conversation: int) -> list[Message]:
        plans = self._storage.walk(conversation, roles=[Role.RECAP], actions=["plan"])
        return [each for each in plans if each.outcome != "rejected"]

    def _load_proposal(self, conversation: int, number: int) -> Message | None:
        return next(self._storage.walk(conversation, "", number, backwards=True, roles=[Role.ASSISTANT]), None)


def _last_before(messages: Iterable[Message], edit: Message) -> Message | None:
    """Among messages of the main thread. A subagent has its own numbers, so its edit is placed by time."""
    earlier = [
        each
        for each in messages
        if (each.time <= edit.time if edit.agent else each.number <= edit.number) and (edit.undone or not each.undone)
    ]
    return earlier[-1] if earlier else None
