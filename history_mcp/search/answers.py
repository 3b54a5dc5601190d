"""Which passages of a page's first hits to quote: those likeliest to hold the answer, not just the query's words.

Prose, commands, errors, outputs and edits of all these hits share one budget of characters, by the weights in ANSWER.
"""

import re
from collections.abc import Mapping
from functools import cached_property

import numpy as np

from history_mcp.core.failures import ERROR_WORDS
from history_mcp.core.model import Message, Role, is_plan
from history_mcp.search.changes import REVERSAL
from history_mcp.search.context import Context
from history_mcp.search.corpus import TOOLS, Floats, Mask, Rows, changes, times_seen, top
from history_mcp.search.meaning import Nearest
from history_mcp.search.rank import Ranking
from history_mcp.search.select import Search
from history_mcp.search.weights import ANSWER, weighted_sum

_MESSAGES_READ, _MESSAGES_READ_WITH_ALSO = 24, 16  # with other wordings, the index guesses the answer better
_LEAST_CHANCE = 0.004  # of holding the answer, for a passage to be worth quoting
# A further passage helps only if those chosen lack the answer, so passages like them are worth less. In log-odds:
# For having the words of a chosen passage; for each one chosen from its hit.
_REPEAT_PENALTY, _SAME_HIT_PENALTY = 4.0, 0.15
_LABEL_CHARS = 22
_RETRY_REACH = 3  # messages after an error
_RELATED = 0.25  # the least closeness in meaning that counts for a passage
_CHUNK_CHARS = 500  # of the stretch of a message that a vector stands for
_ANNOUNCEMENT_CHARS = 160
_FRAGMENT_CHARS = 12  # a shorter passage, such as "yes, both" or "FAIL", says nothing out of its context
# What Claude Code answers to a call that it skipped, because another call of the same reply failed.
_SKIPPED = "Sibling tool call errored"
_ASKS_FOR_TOOL_TEXT = re.compile(
    "|".join(map(re.escape, ERROR_WORDS))
    + r"|unknown|unexpected|message|complain|output|\b(?:flag|print|command|(?:say|run|ran)\b)|(?<!\S)--?[a-z]"
)
_EXPLAINS = re.compile(r"cause|reason|instead|rather than|problem|issue|fix|decid|chose|turns out")
_ONLY_ANNOUNCES = re.compile(r"(?:now,? )?(?:let me|let's|i'll) (?:look|check|read|see|investigate|find)\b.*")
_ANNOUNCES = re.compile(r".{0,100}?\b(?:let me|i'll) ", re.DOTALL)


class Answers:
    """The passages of the leading hits' likeliest messages. Arrays are over those passages."""

    def __init__(
        self, search: Search, ranking: Ranking, nearest: Nearest, odds: Mapping[int, float], allowed: Mask
    ) -> None:
        """`odds` has the log-odds of each leading hit against the best, by key. `allowed` are the rows to quote."""
        self._search, self._ranking, corpus = search, ranking, search.corpus
        rows = corpus.rows_in(odds) & allowed & ~corpus.titles
        self._context = context = Context(corpus, ranking.weighted, rows, ranking.messages)
        self._scores = ranking.messages.scores.take(context.rows)
        self._best = float(self._scores.max(initial=0)) or 1
        self._closeness, self._chunks = nearest.of_rows(corpus, context.rows)
        self._message_features = self._describe_messages(odds)

        read = self._worth_reading()
        self.passages = ranking.reader.read(context.rows.take(read))
        place_of = dict(zip(context.rows.take(read).tolist(), read.tolist(), strict=True))
        self._places = np.array([place_of[row] for row in self.passages.rows.tolist()], np.intp)
        self.keys = context.keys.take(self._places)
        self._messages = [self.passages.messages[row] for row in self.passages.rows.tolist()]
        self._lowered = [self.passages.text(number).lower() for number in range(len(self._messages))]

    @cached_property
    def features(self) -> dict[str, Floats]:
        passages, messages, lowered = self.passages, self._messages, self._lowered
        features = {name: values.take(self._places) for name, values in self._message_features.items()}
        is_prose, depths = features["tool text"] == 0, times_seen(passages.rows)
        times = self._search.corpus.table.time.take(passages.rows)
        good = np.sort(times[passages.scores >= passages.scores.max(initial=0) / 2])
        sizes = np.diff(np.flatnonzero(changes(passages.rows)), append=len(depths))

        def prose_with(pattern: re.Pattern[str]) -> Mask:
            return np.array(
                [bool(ok and pattern.search(text)) for ok, text in zip(is_prose, lowered, strict=True)], np.bool_
            )

        starts, chunks = np.array([start for start, _ in passages.spans]), self._chunks.take(self._places)
        is_nearest_chunk = (starts < chunks + _CHUNK_CHARS) & (starts + passages.lengths > chunks)
        return features | {
            "best wording": passages.wording_shares.max(axis=0),
            "all wordings": passages.wording_shares.mean(axis=0),
            "side by side": passages.pair_scores / self._best,
            "plan": np.array([each.action == "plan" for each in messages], np.float32),
            "file tool": np.array(list(map(_is_from_a_file_tool, messages)), np.float32),
            "given up": np.array(list(map(_was_given_up, messages)), np.float32),
            "depth": np.log1p(depths),
            "long prompt": np.log(sizes.repeat(sizes)) * features["prompt"],
            "explains": prose_with(_EXPLAINS).astype(np.float32),
            "announces": self._announces.astype(np.float32),
            "changes": prose_with(REVERSAL) * np.searchsorted(good, times) / max(len(good), 1),
            "meaning": features["meaning"] * is_nearest_chunk,
        }

    @cached_property
    def chances(self) -> Floats:
        """Each passage's probability of holding the answer. They add up to 1."""
        values = weighted_sum(ANSWER, self.features)
        odds = np.exp(values - values.max(initial=-np.inf)) * self.eligible
        return np.asarray(odds / (odds.sum() or 1))

    @cached_property
    def eligible(self) -> Mask:
        """Whether a passage may be quoted. A bare announcement, a fragment or a file tool's stock answer may not."""
        is_short = np.array([len(each.text) < _ANNOUNCEMENT_CHARS for each in self._messages], np.bool_)
        stands_alone = (self.features["file tool"] == 0) & (self.passages.lengths >= _FRAGMENT_CHARS)
        eligible = ~(self._announces & is_short) & (stands_alone | (self.passages.words > 0))
        if self._search.query.is_question:
            return np.asarray(eligible)
        # A word or two is no question, so what is shown is where the words are, and how that turn ended.
        shares = self.passages.wording_shares[0]
        has_most = (shares > 0) & (shares >= self._search.corpus.highest(self.keys, shares).take(self.keys))
        is_answer = (self.features["last reply"] > 0) & (self.features["depth"] == 0)
        return np.asarray(eligible & (has_most | is_answer))

    def best_match(self, key: int) -> int | None:
        """A hit's likeliest passage with a keyword in it. It is shown first, and a reader is sent there."""
        mine = np.flatnonzero((self.keys == key) & (self.passages.words > 0))
        is_rejected = np.array([self._messages[each].outcome == "rejected" for each in mine], np.bool_)
        is_rejected &= self._search.request.message_kind == "plan"
        order = np.lexsort((-self.passages.scores.take(mine), -self.chances.take(mine), is_rejected))
        return int(mine[order[0]]) if len(mine) else None

    def choose(self, room: int, first: int) -> list[int]:
        """The passages that fit in so many characters, the likely and short ones first.

        If the best match of the `first` hit is a prompt, it may only be the question, so the reply is taken before all.
        """
        likely = np.flatnonzero(self.chances >= _LEAST_CHANCE)
        odds = np.log(self.chances.take(likely) / np.sqrt(self.passages.lengths.take(likely) + _LABEL_CHARS))
        worth = dict(zip(likely.tolist(), odds.tolist(), strict=True))
        worth |= dict.fromkeys(self.reply_to(self.best_match(first)), np.inf)
        words = {passage: self._lowered[passage].split() for passage in worth}
        sets, keys = {passage: set(some) for passage, some in words.items()}, self.keys.tolist()
        chars = {passage: len(" ".join(some)) + _LABEL_CHARS for passage, some in words.items()}
        repeated, chosen = dict.fromkeys(worth, 0.0), []  # the share of its words that a chosen passage has too
        while worth := {each: value for each, value in worth.items() if chars[each] <= room and repeated[each] < 1}:
            passage = max(worth, key=lambda each: worth[each] - _REPEAT_PENALTY * repeated[each])
            del worth[passage]
            chosen.append(passage)
            room -= chars[passage]
            for other in worth:
                common = len(sets[other] & sets[passage])
                shared = common / (len(sets[other]) + len(sets[passage]) - common or 1)
                repeated[other] = max(repeated[other], shared)
                worth[other] -= _SAME_HIT_PENALTY * (keys[other] == keys[passage])
        return chosen

    def reply_to(self, passage: int | None) -> list[int]:
        """The likeliest passage of the last reply to a prompt."""
        if passage is None or self._messages[passage].role is not Role.USER:
            return []
        turns = self._context.turns.take(self._places)
        replies = np.flatnonzero((turns == turns[passage]) & (self.features["last reply"] > 0) & self.eligible)
        return replies.take(top(self.chances.take(replies), 1)).tolist()  # type: ignore[no-any-return]

    @cached_property
    def _announces(self) -> Mask:
        pairs = zip(self._messages, self._lowered, strict=True)
        return np.array(
            [each.role is Role.ASSISTANT and bool(_ANNOUNCES.match(text)) for each, text in pairs], np.bool_
        )

    def _describe_messages(self, odds: Mapping[int, float]) -> dict[str, Floats]:
        """The features that the index alone gives, over the context's messages."""
        context, corpus, weights = self._context, self._search.corpus, self._ranking.weighted.weights / self._best
        by_key = np.zeros(corpus.key_count)
        by_key[list(odds)] = list(odds.values())
        turn_starts, thread_starts = np.flatnonzero(changes(context.turns)), np.flatnonzero(context.opens_thread)
        turns = weights @ np.maximum.reduceat(context.strengths, turn_starts, axis=1)
        sizes = np.diff(thread_starts, append=len(context.rows))
        is_tool, is_call = corpus.scope.take(context.rows) == TOOLS, context.has_role(Role.CALL)
        is_error = context.has_role(Role.ERROR)
        follows_error = np.any([context.earlier(is_error, step + 1) for step in range(_RETRY_REACH)], axis=0)
        wordings = [self._search.request.query, *self._search.request.wordings]
        asks = sum(bool(_ASKS_FOR_TOOL_TEXT.search(wording.lower())) for wording in wordings) / len(wordings)
        features = {
            "hit": by_key.take(context.keys),
            "nearby": weights @ context.nearby,
            "turn": turns.take(context.turns),
            "call": context.earlier(self._scores / self._best, 1) * (is_tool & ~is_call),
            "prompt": context.has_role(Role.USER),
            "last reply": context.is_last_reply,
            "thinking": context.has_role(Role.THINKING),
            "error": is_error,
            "retry": is_call & follows_error,
            "tool text": is_tool,
            "tool length": is_tool * np.log1p(corpus.table.length.take(context.rows)),
            "tool question": is_tool * asks,
            "late": (np.arange(len(context.rows)) - thread_starts.repeat(sizes)) / sizes.repeat(sizes),
            "long conversation": np.log(np.bincount(context.keys).take(context.keys)),
            # Meaning favours prose, since tool text has no vectors. So it counts less when there are other wordings.
            "meaning": (self._closeness - _RELATED).clip(0) / len(wordings),
        }
        return {name: np.asarray(values, np.float32) for name, values in features.items()}

    def _worth_reading(self) -> Rows:
        """The places in the context of the likeliest messages, and of each hit's best match."""
        context, features = self._context, self._message_features
        shares = self._ranking.weighted.wording_shares @ (context.strengths * 2).clip(max=1)
        guessed = {"best wording": shares.max(axis=0), "all wordings": shares.mean(axis=0)}
        values = weighted_sum(ANSWER, features | guessed)
        # An answer need not repeat the question's words, but then it is in a turn that does.
        is_in_good_turn = features["turn"] >= context.best(features["turn"]).take(context.keys) / 2
        places = np.flatnonzero(
            (self._scores > 0) | (is_in_good_turn & (features["turn"] > 0)) | (features["meaning"] > 0)
        )
        is_best_match = (self._scores > 0) & (self._scores == context.best(self._scores).take(context.keys))
        best_matches = np.flatnonzero(is_best_match)
        best_matches = best_matches[changes(context.keys.take(best_matches))]
        count = _MESSAGES_READ_WITH_ALSO if self._search.query.also else _MESSAGES_READ
        return np.concatenate((places.take(top(values.take(places), count)), best_matches))


def is_bare_announcement(reply: Message) -> bool:
    """Whether all that a reply says is what Claude is about to do, as in "Let me look at the file"."""
    return len(reply.text) < _ANNOUNCEMENT_CHARS and bool(_ONLY_ANNOUNCES.fullmatch(reply.text.strip().lower()))


def _is_from_a_file_tool(message: Message) -> bool:
    return message.action == "read" or (message.action == "edit" and message.role is not Role.CALL)


def _was_given_up(message: Message) -> bool:
    is_attempt = message.role is Role.CALL or is_plan(message)
    is_refusal = message.role is Role.ERROR and (message.outcome == "declined" or message.text.startswith(_SKIPPED))
    return message.undone or is_refusal or (is_attempt and message.outcome in ("failed", "declined", "rejected"))
