"""Ranking a conversation's prompts for a hand-off: rules and corrections first, and "go ahead" not at all."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import zip_longest

from history_mcp.core.model import Message
from history_mcp.search.files.reasons import is_assent

# Words of a rule that is meant to hold from now on.
_RULE = re.compile(
    r"\b(?:never|always|must(?:n't)?|from now on|going forward|remember|avoid|make sure|no more|under no|hands off"
    r"|(?<!\bi )(?<!we )(?<!you )(?<!they )(?:don'?t|do not)(?! (?:know|think|see|understand|have))"
    r"|(?:leave|keep) \S+(?: \S+){0,3} (?:alone|as is|as it is|unchanged)"
    r"|nie|niemals|immer|auf keinen fall|jamais|toujours|nunca|siempre|sempre|никогда|всегда)\b"
    r"|絶対|必ず|ないで|禁止|不要|别|不许|必须|永远|절대|항상|지 마"
)
# Words of a correction or a preference.
_CORRECTION = re.compile(
    r"^\W*(?:no|nope|wait|stop|actually|nein|non|нет)\b|\b(?:instead|rather than|i said|i told you|i meant|prefer"
    r"|wrong|not what|revert|undo|shouldn'?t|should not|don'?t (?:want|need|like)|only|without|stop \w+ing)\b"
)
_CODE_BLOCK = re.compile(r"```.*?(?:```|\Z)", re.DOTALL)
_WORD = re.compile(r"[^\W\d_]+")
_BARE_COMMAND = re.compile(r"/[\w:.-]+")
_LONG_PROMPT_CHARS = 1500  # most of a longer one was pasted, so its words are less likely to be the person's
_SCANNED_CHARS = 20_000
_PATTERN_CHARS = 80  # of a prompt's start, whose first words are its pattern
_EARLIER_PROMPTS_FAVOURED = 3


def is_go_ahead(prompt: Message) -> bool:
    """Whether a prompt only agrees or picks an option, or runs a command of the shell or of the client."""
    text = prompt.text.strip()
    if prompt.action == "question":
        return False
    if text.startswith("!") or _BARE_COMMAND.fullmatch(text):
        return True
    return is_assent(text) and not _RULE.search(text.lower())


def rule_places(text: str) -> tuple[int, ...]:
    """The offsets at which a prompt states a rule, outside its blocks of code."""
    return tuple(found.start() for found in _RULE.finditer(_without_code_blocks(text)))


def most_binding_first(prompts: Sequence[Message], conversation: int) -> list[Message]:
    """Sort prompts by how much they instruct later work, dropping those that only agree.

    `prompts` come oldest first, and some may be from a conversation before the one whose key is `conversation`.
    Of prompts with the same text only the last is kept, and of a prompt sent again with more words, the longer.
    """
    last_of_text = {each.text.strip(): each for each in prompts if not is_go_ahead(each)}
    distinct = sorted(last_of_text.values(), key=lambda each: (each.time, each.id))
    distinct = [
        each
        for each, following in zip_longest(distinct, distinct[1:])
        if not (following and following.text.startswith(each.text.rstrip(".?! \n")))
    ]
    # The last prompts of an earlier conversation led to this one. Those before them were about other work.
    unrelated = {
        each.id
        for each in [each for each in distinct if each.conversation != conversation][:-_EARLIER_PROMPTS_FAVOURED]
    }
    # "Now do step 7" and "Now do step 8" have one pattern. The more prompts share a pattern, the less each one says.
    patterns = [tuple(_WORD.findall(each.text[:_PATTERN_CHARS].lower())[:5]) for each in distinct]
    alike = Counter(patterns)
    weights = {
        each.id: _importance(each) + place / len(distinct) - min(alike[pattern] - 1, 4) / 2 - 2 * (each.id in unrelated)
        for place, (each, pattern) in enumerate(zip(distinct, patterns, strict=True))
    }
    return sorted(distinct, key=lambda each: weights[each.id], reverse=True)


def _importance(prompt: Message) -> float:
    """A score for stating a rule or a correction. For comparison, the caller adds up to 1 for being recent."""
    words = _without_code_blocks(prompt.text)
    weight = 4.0 * bool(_RULE.search(words)) + 1.5 * bool(_CORRECTION.search(words))
    if len(words) > _LONG_PROMPT_CHARS:
        weight /= 2
    if prompt.outcome in ("declined", "rejected") or prompt.action == "question":
        weight += 1.5
    return weight - words.rstrip().endswith(("?", "\uff1f"))


def _without_code_blocks(text: str) -> str:
    """In lower case, and with spaces in place of blocks of code, so that places in the text stay as they are."""
    lowered = text[:_SCANNED_CHARS].lower().replace("\u2019", "'")
    return _CODE_BLOCK.sub(lambda block: " " * len(block[0]), lowered)
