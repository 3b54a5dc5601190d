"""Finding the option or question that a prompt such as "B, please" or "no" answers, to quote it with the prompt."""

import re

from history_mcp.core.text import one_line

_SHORT_CHARS = 120
_OPTION_CHARS, _QUESTION_CHARS = 90, 160
_MOST_OPTIONS = 4
# A digit is a pick at the start, or after "option". So is a lone capital near the start, but not the article "A".
_PICK = re.compile(r"^(\d)(?=[.):,]\s)|\b[Oo]ption (\w)\b|(?<!\S)([B-D](?=[\s.):,]|$)|A(?=[.):,]|$))")
_BARE_PICK = re.compile(r"(?<!all )\b(\d{1,2}|[B-Db-d]|[Aa](?=[.):,]|$))\b")
_PICK_REACH = 40  # characters
_OPTION = re.compile(r"^[\s#*-]*(?:Option )?(\d{1,2}|[A-Da-d])\**(?:[.):]| [-\u2013\u2014])\**\s+\S.*", re.MULTILINE)
_NO = re.compile(r"(?:no|nope|nah|nein|non|não|нет)\b", re.IGNORECASE)
_YES = re.compile(r"(?:yes|yeah|yep|ja|oui|sí|sim|да)\b", re.IGNORECASE)


def may_answer(prompt: str, *, is_go_ahead: bool) -> bool:
    """A quick test, which spares looking up the reply before most prompts."""
    return bool(_picks(prompt, is_go_ahead=is_go_ahead)) or _says_yes_or_no(prompt, is_go_ahead=is_go_ahead)


def answer_note(prompt: str, reply: str, *, is_go_ahead: bool) -> str:
    """Quotes the options of `reply` that the prompt picks, or else its closing question. Empty if it is not clear."""
    offered = [(found[1].upper(), found[0].replace("**", "").lstrip("#*- \n")) for found in _OPTION.finditer(reply)]
    picked = [[line for label, line in offered if label == pick] for pick in _picks(prompt, is_go_ahead=is_go_ahead)]
    # A prompt with words of its own may be numbered for other reasons. A label that two lists have could mean either.
    if picked and (is_go_ahead or "?" in reply) and all(len(lines) == 1 for lines in picked):
        return "on: " + " | ".join(one_line(line, _OPTION_CHARS) for (line,) in picked[:_MOST_OPTIONS])
    question = reply.rstrip().rpartition("\n")[2].replace("**", "")
    if _says_yes_or_no(prompt, is_go_ahead=is_go_ahead) and question.endswith(("?", "\uff1f")):
        return f"asked: {one_line(question.rpartition('. ')[2], _QUESTION_CHARS)}"
    return ""


def _picks(prompt: str, *, is_go_ahead: bool) -> list[str]:
    """In a prompt that says nothing else, any number is a pick."""
    found = (_BARE_PICK if is_go_ahead else _PICK).finditer(prompt[:_SHORT_CHARS])
    return list(dict.fromkeys(each[each.lastindex or 0].upper() for each in found if each.start() < _PICK_REACH))


def _says_yes_or_no(prompt: str, *, is_go_ahead: bool) -> bool:
    """A bare yes does not count: what was agreed to has been done since, or is the last exchange."""
    return len(prompt) <= _SHORT_CHARS and bool(_NO.match(prompt) or (_YES.match(prompt) and not is_go_ahead))
