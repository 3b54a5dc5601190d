"""Whether a sentence tells of a change, by its words or by a quantity that differs from an earlier one."""

import re
from collections.abc import Iterator

# All patterns are for text in lower case. These words say that something was taken back.
REVERSAL = re.compile(
    r"\b(?:remov|revert|revers|und(?:o|id)|delet|drop|switch|replac|renam|instead|no longer|chang\w+ (?:\S+ ){0,6}from"
    r"|back to|roll\w* back|t(?:ake|ook) (?:\S+ ){0,4}out\b|second thought|never mind)"
)
_OTHER_CHANGES = (
    r"(?:chang|mov|migrat|lower|rais|increas|decreas|reduc|bump|(?:up|down)grad)(?:e|ed)? (?:\S+ ){0,6}to\b",
    r"any ?more\b|(?:is|are) gone\b|g[eo]t rid of|in favou?r of",
    r"entfern|ersetz|(?:an)?statt(?:dessen)?\b|umgestellt|umbenann|geändert|gelöscht|rückgängig|nicht mehr",  # German
    r"supprim|remplac|renomm|au lieu d|annul[eé]|désormais",  # French
    r"elimin(?:a(?!t)|[áeéó])|reemplaz|substitu[ií]|sustitu|renombr|en (?:vez|lugar) de|em vez de|ya no\b",  # Iberian
    r"rimoss|rimuov|sostitu|rinomin|invece d",  # Italian
    r"удал|убра|убер|замен|вместо|откат|переимен|больше не",  # Russian
)
_UNSPACED_CHANGES = (
    "変更|削除|廃止|戻[しす]|やめ|代わりに|置き換え|切り替え|移行|取り消",  # Japanese
    "改[为為成用回]|[删刪移]除|去掉|替[换換]|[换換]成|撤[销銷]|回[滚滾退]|不再",  # Chinese
    "변경|삭제|제거|대신|되돌|교체",  # Korean
)
_CHANGE = re.compile(rf"{REVERSAL.pattern}|\b(?:{'|'.join(_OTHER_CHANGES)})|{'|'.join(_UNSPACED_CHANGES)}")
_NOT_DONE = re.compile(r"(?:n['’]t|\b(?:not?|never|without|nothing|would|might|nichts?)|不要|没有)\s*(?:\w+ )?\Z")
_CONDITION = re.compile(r"\b(?:if|unless|wenn|falls)\b")
_BEHAVIOUR = re.compile(r"(?:remove|replace|delete|drop|switche|revert|reverse)s\b")  # what code does when it runs
# Work around the code, whose changes leave a decision as it was.
UPKEEP = re.compile(r"(?<![a-z])test|\b(?:comment|docstring|typo|lint|unused|readme)|テスト|测试")
_SENTENCE_BREAK = re.compile(r"(?<=[.!?])\s+|[\n。]")
_QUANTITY = re.compile(r"(?<![a-z\d.,#:/-])(\d+(?:[.,]\d+)?) ?([a-zа-я]{2,}|[%\u4e00-\u9fff])")
_NAME = re.compile(r"(?<=`)[\w.-]{3,40}(?=`)|(?<=[^\s.:*#|-] )[A-Z]\w{2,}|(?<![A-Za-z])[A-Z][A-Z\d]+|[ァ-ー]{3,}")


def sentences(text: str) -> list[str]:
    return _SENTENCE_BREAK.split(text)


def tells_of_change(sentence: str, earlier: str) -> bool:
    """Whether a sentence has a word for a change that is made, or another amount of a unit than `earlier` has."""
    sentence = sentence.lower()
    condition = _CONDITION.search(sentence)  # what follows it may never happen
    stated = sentence[: condition.start()] if condition else sentence
    for start in (found.start() for found in _CHANGE.finditer(stated)):
        if not (_NOT_DONE.search(sentence, max(start - 30, 0), start) or _BEHAVIOUR.match(sentence, start)):
            return True
    now = set(_QUANTITY.findall(sentence))
    before = set(_QUANTITY.findall(earlier.lower())) if now else set()
    return now.isdisjoint(before) and not {unit for _, unit in now}.isdisjoint(unit for _, unit in before)


def names_in(sentence: str) -> Iterator[str]:
    """The words that look like the name of a product, a format or a piece of code."""
    return (found[0] for found in _NAME.finditer(sentence))
