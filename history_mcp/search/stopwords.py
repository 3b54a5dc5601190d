"""Words that say nothing of a topic. They are indexed all the same, and count when a query has little else."""

import re
from functools import cache
from pathlib import Path

from history_mcp.keywords.analysis import stem

_FUNCTION_WORDS = """
    a about after again against ago all already also am an and another any anything anywhere are arent as at be
    because been before being between both but by can cannot cant could couldnt did didnt do does doesnt doing dont
    during each either else ever for from had hadnt has hasnt have havent having he her here hers him his how i if in
    instead into is isnt it its itself just let many may me might mine more most much must my myself no nor not of on
    once only onto or other our ours ourselves please rather really shall she should shouldnt so some something
    somewhere such than that the their theirs them then there these they this those through to too until upon us very
    via was wasnt we were werent what when where whether which while who whom whose why will with within without wont
    would wouldnt yet you your yours
    currently earlier lately previously recently
"""
STOP_WORDS = frozenset(_FUNCTION_WORDS.split())

# Filler words of spoken English. They are rare in a history about code but say little, so they count for less.
_EVERYDAY_WORDS = """
    actually almost along although always anyone anyway around away back bit came come couple else enough even every
    everyone everything few gave get gets getting give go goes going gone got guess happen happened idea inside kind
    knew know later like little look looked looking looks lot made make makes making maybe mean means need needed
    needs never nothing now off often one ones out over own plus pretty probably put quite said same say saying says
    seem seemed seems several since someone sometimes sort still stuff sure take taking tell thing things think though
    thought told took tried try trying under up use used using versus vs want wanted way went whole
"""
EVERYDAY_WORDS = frozenset(_EVERYDAY_WORDS.split())

# The stemmer cannot tell that "did we choose" asks about "we chose". Forms that are also other words are left out.
_IRREGULAR_VERBS = """
    begin/began/begun break/broke/broken bring/brought build/built buy/bought catch/caught choose/chose/chosen
    come/came draw/drew/drawn drive/drove/driven eat/ate/eaten fall/fell/fallen feel/felt find/found fly/flew/flown
    forget/forgot/forgotten freeze/froze/frozen get/got give/gave/given go/went/gone grow/grew/grown hang/hung
    hear/heard hide/hid/hidden hold/held keep/kept know/knew/known lose/lost make/made mean/meant meet/met
    override/overrode/overridden overwrite/overwrote/overwritten pay/paid rebuild/rebuilt rewrite/rewrote/rewritten
    ride/rode run/ran see/saw/seen sell/sold send/sent sleep/slept speak/spoke/spoken spend/spent spin/spun
    take/took/taken teach/taught think/thought throw/threw/thrown understand/understood undo/undid/undone wake/woke
    wear/wore win/won write/wrote/written
"""
VERB_FORMS = {stem(form): verb.split("/") for verb in _IRREGULAR_VERBS.split() for form in verb.split("/")}

_TALK = r"(?:conversation|session|chat|discussion|thread|time)s?"
_SPEAK = (
    r"(?:discuss(?:ed|ing)?|talk(?:ed|ing)?|sp(?:oke|eak)|chat(?:ted)?|mention(?:ed)?|sa(?:id|y)|t(?:old|ell)|ask(?:ed)?"
    r"|explain(?:ed)?|decided?|suggest(?:ed)?|recommend(?:ed)?|noticed?|f(?:ound|ind)"
    r"|(?:work|figur)(?:e|ed|ing)? (?:on|out))"
)
THIS_CONVERSATION = re.compile(
    r"\b(?:in|during)[ ](?:this|the[ ](?:current|present))[ ](?:conversation|session|chat|thread)\b", re.IGNORECASE
)
# The way a question is put, as opposed to what it is about. "find" and "session" are topics anywhere else.
FRAMING = re.compile(
    rf"""\b(?:
        (?:find|show|search|look\ up|look\ for|remind|tell|remember|recall)(?:\ (?:me|for|out))?
            (?=\ (?:when|where|what|how|why|which|if|whether|about|(?:(?:the|that|our|a|my|all)\ )(?:\w+\ )?{_TALK})\b)
      | (?:do|can)\ you\ (?:remember|recall|find|remind)
      | (?:we|i|you|claude)(?:'ve|\ have|\ had|\ were|\ was)?(?:\ (?:first|last|ever|once|already|previously))?
            \ {_SPEAK.replace(" ", "[ ]")}
      | (?<=did\ we\ )(?:first|last) | (?<=did\ i\ )(?:first|last)
      | (?:(?:previous|earlier|past|last|first|old)\ )?{_TALK}
            (?=\ (?:where|when|about|in\ which|we|i|you|did)\b)
      | {THIS_CONVERSATION.pattern}
      | ^(?:in\ )?which\ {_TALK}
      | (?:our|my)\ (?:previous|earlier|past|last)\ {_TALK}
    )\b""",
    re.VERBOSE | re.IGNORECASE,
)

# Japanese writes its particles and endings in hiragana. Chinese has a few words that only join others, or ask.
_UNSPACED_RUN = re.compile(r"[ぁ-ー々\u4e00-\u9fff]+")
_UNSPACED_STOP_WORDS = re.compile(
    r"(?:(?<![\u4e00-\u9fff々])[話何])?[ぁ-ゟ]+|[我你他][们們]|[为為]?什[么麼]|怎[么麼][样樣]?|如何|是否|是不是|有没有|哪[里裡个個]"
    r"|[这這那][个個]|[时時]候|(?<!目)的|了(?!解)|[吗嗎呢吧]"
)
_UNSPACED_SENTENCE_CHARS = 8  # fewer may be one word or name


def spaced(text: str) -> str:
    """The text with spaces for the stop words of a Japanese or Chinese sentence, which would else be one long word."""
    if sum(map(len, _UNSPACED_RUN.findall(text))) < _UNSPACED_SENTENCE_CHARS:
        return text
    rest = _UNSPACED_STOP_WORDS.sub(lambda found: " " * len(found[0]), text)
    return rest if any(len(run) > 1 for run in _UNSPACED_RUN.findall(rest)) else text


def is_ordinary(word: str) -> bool:
    """Whether a word is everyday English. One with a capital letter may be a name, as Helm and Scoop are."""
    return word.islower() and stem(word) in _ordinary_stems()


@cache
def _ordinary_stems() -> frozenset[str]:
    listed = Path(__file__).with_name("ordinary-words.txt").read_text(encoding="utf-8").split()
    return frozenset(map(stem, (*listed, *STOP_WORDS, *EVERYDAY_WORDS, *VERB_FORMS)))
