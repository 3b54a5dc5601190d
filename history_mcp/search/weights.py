"""The weight of every feature by which hits are ordered, passages are quoted, and a topic is judged.

benchmarks/fit.py fits these, and reports how they do on questions that were held out. Each weighted sum is a log-odds.
The features named in SET_BY_RULE state what the manual promises, and too few questions have them to be fitted.
"""

from collections.abc import Mapping
from typing import Any

# Of a conversation (rank.py). A BM25 score is given as a share of the best message's.
ORDER = {
    "more prose": 1.0,  # the mean score of its second and third best prompts or replies
    "all matches": 1.5,  # the logarithm of the sum of the cubes of all its messages' scores
    "nearby": 3.9,  # its best message, together with the words of the messages around that
    "turn": 1.5,  # the prose of its best turn, as one text
    "prompts": 1.1,  # all its prompts and titles as one text
    "side by side": 2.7,  # its best passage for words that are next to each other, as a wording has them
    "size": -1.1,  # the logarithm of its length, since a long conversation has more chances to match by accident
    "all words": 4.0,  # it has all the keywords together; this counts less in a long query, where it may be chance
    "as typed": 2.0,  # a message has the query word for word
    "symbols": 12.0,  # a message has the query with its punctuation, as in a flag, a path or a URL
    "second class": -3.0,  # it is an automated run, or all its plans that match were rejected
    "displaced": -8.0,  # it is second class, and a conversation that is not has all the keywords together
    "this conversation": 20.0,  # it is the one that is calling, and the query says "in this conversation"
}

# Of a passage (answers.py).
ANSWER = {
    "hit": 0.9,  # how far its conversation's score is above the best one's; 0 or less
    "nearby": 2.5,  # its message's score, together with the words of the messages around it
    "turn": 2.2,  # the score of its whole turn
    "call": 1.7,  # for an output or an error, the score of the call that gave it
    "best wording": 2.8,  # its largest share of the words of one wording
    "all wordings": 2.4,  # its mean share of the words of the wordings
    "side by side": 1.5,  # it has words next to each other as a wording has them
    "prompt": 1.7,
    "last reply": 1.2,  # Claude's last in its turn
    "plan": 1.6,
    "thinking": -3.0,
    "error": 2.9,
    "retry": 2.0,  # a call soon after an error
    "tool text": -0.3,
    "tool length": -0.8,  # the logarithm of the length of its call or output
    "tool question": 2.5,  # it is tool text, and the wordings speak of errors, commands or flags
    "file tool": -1.7,  # a file that was read, or what the tool that edits files answered
    "depth": -1.3,  # the logarithm of its place among its message's passages
    "long prompt": -1.3,  # the logarithm of the number of its prompt's passages
    "explains": 0.6,  # it names a cause, a choice or a fix
    "announces": -1.6,  # it says what Claude is about to do
    "changes": 0.4,  # it speaks of a change, and comes after the other matches
    "late": 0.5,  # how far into its conversation it is
    "long conversation": -0.5,  # the logarithm of the number of its conversation's messages
    "given up": -2.0,  # its turn was undone, or it is a call or a plan that failed or was turned down
    "meaning": 5.0,  # its closeness to the query in meaning, above a threshold, divided by the number of wordings
}

# Of the best hit (verdict.py). Above 0, the topic is likelier to have been discussed than not.
VERDICT = {
    "base": -2.7,
    "fit": 3.8,  # how well one place matches each wording, on average
    "with also": -11.5,  # other wordings are likelier to be found, so more is asked of them
    "fit with also": 14.0,
    "unknown word": -3.2,  # no message has a distinctive word of the query
}

SET_BY_RULE = frozenset(
    {"all words", "as typed", "symbols", "second class", "displaced", "this conversation", "given up", "meaning"}
)


def weighted_sum(weights: Mapping[str, float], features: Mapping[str, Any]) -> Any:
    """The features may be numbers, or arrays of one shape."""
    return sum(weights[name] * value for name, value in features.items())
