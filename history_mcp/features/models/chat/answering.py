"""`recall` with a model: a short answer from all that is remembered, or from the best hits."""

from collections.abc import Iterator
from dataclasses import dataclass

from history_mcp.core.errors import HistoryError
from history_mcp.core.settings import Settings
from history_mcp.features.memory.items import OWN_COLLECTION
from history_mcp.features.memory.recall import Recaller
from history_mcp.features.memory.results import Recalled
from history_mcp.features.models.chat.model import ChatModel
from history_mcp.features.models.chat.references import (
    ANSWER_FORM,
    RULES,
    Answer,
    Reference,
    ShownReferences,
    UncheckedAnswer,
    answer_schema,
)
from history_mcp.features.models.messages import request, size, today

_INSTRUCTIONS = f"You answer a question from a person's notes, facts and documents. {RULES}\n{ANSWER_FORM}"


@dataclass(frozen=True)
class Attempt:
    """An answer with at least one reference, or else a notice that says why the plain hits are shown."""

    answer: Answer | None = None
    basis: str = ""  # who answered, from what
    notice: str = ""


def answer_from_memory(settings: Settings, recaller: Recaller, recalled: Recalled) -> Attempt:
    """`recalled` is the plain search for the question. A failure becomes a notice."""
    if not recalled.searched:
        return Attempt()
    try:
        with ChatModel(settings) as model:
            return _answer(model, recaller, recalled)
    except HistoryError as error:
        return Attempt(notice=f"These are the plain hits, with no answer: {error}")


def _answer(model: ChatModel, recaller: Recaller, recalled: Recalled) -> Attempt:
    category, collection = recalled.category, recalled.collection
    question = f"{today()} Question: {model.mask(recalled.query)}"
    room, shown = model.room - size(_INSTRUCTIONS) - size(question) - 20, ShownReferences(model.mask)

    def everything(name: str) -> Iterator[Reference]:
        return map(Reference.of_memo, recaller.everything(category=category, collection=name)[1])

    if shown.add_all(everything(collection or "*"), room) is not None:
        basis = "all that is stored"
    elif not collection and (own := shown.add_all(everything(OWN_COLLECTION), room * 2 // 3)):
        documents = (Reference.of_memo(memo) for memo in recalled.memos if memo.item.collection != OWN_COLLECTION)
        shown.add_best(documents, room - size("\n\n".join(own)))
        basis = "all notes and facts, and the best documents"
    else:
        shown.add_best(map(Reference.of_memo, recalled.memos), room)
        basis = f"the best {len(shown.references)} of {recalled.searched:,}"
    if not shown.references:
        notice = "These are the plain hits: the question leaves the model no room."
        return Attempt(notice=notice if recalled.memos else "")

    messages = request(_INSTRUCTIONS, [*shown.blocks, question])
    answer = shown.checked(model.fill(messages, answer_schema(shown.label_schema()), UncheckedAnswer))
    if answer.invented:
        raise model.bad_reply("cited a source that it was not given")
    if not answer.references:
        return Attempt(notice=f"{model.name} found no answer in {basis}. These are the plain hits.")
    return Attempt(answer, f"{model.name}, from {basis}")
