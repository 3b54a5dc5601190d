"""What search may count on from the index."""

import random
from collections import Counter

import pytest

from history_mcp.core.index import ROLE_CODES
from history_mcp.core.model import Role, stable_hash
from history_mcp.indexer import follow
from history_mcp.indexer.workers import Workers
from history_mcp.keywords import batches, budget
from history_mcp.keywords.analysis import MAX_COUNT, analyze
from history_mcp.keywords.local import LocalIndex
from tests.support import put

WORDS = [f"w{letter}{other}x" for letter in "bcdfghjk" for other in "bcdfghjk"]
WORDS += ["fetchUser", "数据库", "École", "c++"]


def invented_text(chance, most):
    return " ".join(chance.choices(WORDS, [1 / rank**2 for rank in range(1, len(WORDS) + 1)], k=chance.randrange(most)))


def assert_matches_store(rig):
    """Every term's postings and every length, against a plain count of the stored text."""
    passages = rig.store.feed.messages(range(rig.store.feed.head().message + 1))
    bags = {passage.message: Counter(analyze(passage.text)) for passage in passages}
    snapshot = rig.index.snapshot()
    table = snapshot.table
    assert sorted(zip(table.message.tolist(), table.length.tolist(), strict=True)) == [
        (message, bag.total()) for message, bag in bags.items()
    ]
    for term in set(analyze(" ".join(WORDS))):
        expected = {message: min(bag[term], MAX_COUNT) for message, bag in bags.items() if term in bag}
        assert rig.counts(term) == expected
        assert not expected or term in snapshot.terms(term[0])
    assert rig.index.lag(rig.store.feed) == 0


def test_an_index_not_yet_built_is_empty_and_nothing_is_created(rig):
    rig.follow()
    snapshot = rig.index.snapshot()
    assert len(snapshot.table.message) == len(snapshot.postings("word").rows) == len(snapshot.terms("w")) == 0
    assert not rig.folder.exists()


def test_the_table_describes_each_message(rig):
    rig.add((Role.TASK, "Look into the retry loop"), agent="a1")
    table = rig.index.snapshot().table
    (stored,) = rig.store.feed.messages([1])
    assert [column.tolist() for column in table] == [
        [1], [stored.conversation], [1_700_000_000], [ROLE_CODES[Role.TASK]], [True], [5], [stable_hash(stored.text)],
        [stored.identity],
    ]  # fmt: skip


def test_counts_are_exact_for_rare_and_common_terms_in_short_and_long_messages(rig):
    chance = random.Random(1)
    rig.add(*(invented_text(chance, chance.choice([3, 40, 400, 3000])) for _ in range(600)))
    assert_matches_store(rig)


def test_a_term_in_every_one_of_many_messages(rig):
    rig.add(*(" ".join(["wbbx"] * (1 + number % 7)) for number in range(5_000)))
    assert rig.counts("wbbx") == {number + 1: 1 + number % 7 for number in range(5_000)}


def test_messages_without_any_word(rig):
    rig.add("?!", "")
    assert rig.index.snapshot().table.length.tolist() == [0, 0]
    assert rig.counts("word") == {}


@pytest.mark.parametrize("seed", range(2))
def test_appends_removals_merges_and_restarts_agree_with_the_store(rig, seed):
    chance = random.Random(seed)
    for _ in range(30):
        name = f"talk{chance.randrange(18)}"
        roles = chance.choices([Role.USER, Role.ASSISTANT], k=chance.randrange(4))
        rig.put(*((role, invented_text(chance, 30)) for role in roles), name=name)
        chance.choice([rig.follow] * 4 + [rig.restart, lambda: rig.follow(own_words_only=True)])()
        chance.choice([rig.index.snapshot] * 3 + [lambda: rig.follower.tidy(idle=chance.random() < 0.5)])()
    rig.follow()
    assert_matches_store(rig)
    rig.follower.purge(Workers(0))
    assert_matches_store(rig)


def test_a_huge_message_is_one_row_though_it_spans_documents_and_segments(rig, monkeypatch):
    monkeypatch.setattr(budget, "PIECE_CHARS", 500)
    monkeypatch.setattr(batches, "BATCH_CHARS", 3_000)
    chance = random.Random(2)
    gone = rig.put("wbbx before")
    rig.add(" ".join(chance.choices(WORDS, k=2_000)) + " wbbx" * 300, "wbbx after")
    assert_matches_store(rig)
    put(rig.store, gone)
    rig.follow()
    assert_matches_store(rig)


def test_workers_build_the_same_index(rig, monkeypatch):
    monkeypatch.setattr(follow, "BATCH_CHARS", 20_000)
    monkeypatch.setattr(follow, "_IN_PROCESS_CHARS", 0)
    monkeypatch.setattr(follow, "_PLANNED_MESSAGES", 7)
    chance = random.Random(3)
    rig.put(*((chance.choice([Role.USER, Role.OUTPUT]), invented_text(chance, 200)) for _ in range(150)))
    with Workers(2) as workers:
        progress = list(rig.follower.catch_up(workers))
    assert len(progress) > 3 and progress[-1].done == progress[-1].total == 150
    assert_matches_store(rig)


def test_the_old_index_answers_until_a_rebuild_is_complete(rig, monkeypatch):
    rig.add("heron", *[(Role.ASSISTANT, f"heron {number}") for number in range(5)])
    old_files = set(rig.folder.glob("*.seg"))
    monkeypatch.setattr(follow, "BATCH_CHARS", 200)
    rig.follower.rebuild()
    rig.follow(own_words_only=True)
    assert [len(rig.counts("heron")) for _ in rig.follower.catch_up(Workers(0))] == [6] * 5
    assert len(rig.counts("heron")) == 6 and not old_files & set(rig.files())

    rig.follower.rebuild()
    next(rig.follower.catch_up(Workers(0)))
    rig.restart()
    assert len(rig.counts("heron")) == 6 and rig.follow() == []


def test_own_words_come_first(rig):
    rig.put((Role.ASSISTANT, "heron reply"), "heron prompt")
    assert rig.index.lag(rig.store.feed) == 2
    steps = rig.follower.catch_up(Workers(0))
    next(steps)
    steps.close()
    assert rig.texts("heron") == ["heron prompt"]
    rig.follow(own_words_only=True)
    assert rig.index.lag(rig.store.feed) == 1
    rig.follow()
    assert rig.texts("heron") == ["heron reply", "heron prompt"]


def test_a_prompt_typed_during_a_long_build_does_not_wait_for_its_end(rig, monkeypatch):
    monkeypatch.setattr(follow, "BATCH_CHARS", 200)
    rig.put(*((Role.ASSISTANT, f"wbbx reply {number}") for number in range(4)))
    steps = rig.follower.catch_up(Workers(0))
    next(steps)
    rig.put("wbbx heron")
    rig.follower.index_own_words()
    next(steps)
    assert rig.texts("heron") == ["wbbx heron"] and rig.index.lag(rig.store.feed) == 2
    list(steps)
    rig.follow()
    assert_matches_store(rig)


def test_a_paused_catch_up_adds_nothing_twice(rig):
    rig.put((Role.ASSISTANT, "wbbx reply"), "wbbx prompt")
    paused = rig.follower.catch_up(Workers(0))
    next(paused)
    rig.follow()
    assert list(paused) == []
    assert_matches_store(rig)


def test_terms_by_prefix(rig):
    rig.add("ab abc abd b école ecrin 数据")
    rig.add("abc abz aa")
    terms = rig.index.snapshot().terms
    assert set(terms("ab")) == {"ab", "abc", "abd", "abz"}
    assert set(terms("e")) == {"ecol", "ecrin"}
    assert set(terms("数")) == {"数", "数据"}
    assert not [prefix for prefix in ("abcd", "z", "ab\nabc", ".*", "é") if terms(prefix)]


def test_a_call_is_found_by_its_tool(rig):
    rig.add((Role.CALL, "example.com"), (Role.OUTPUT, "a page"), tool="WebFetch")
    assert rig.texts("webfetch") == ["example.com"]


def test_a_snapshot_never_changes(rig):
    name = rig.add("heron one")
    before = rig.index.snapshot()
    rig.follow()
    assert rig.index.snapshot() is before
    put(rig.store, name)
    rig.add("heron two")
    rig.follower.reset()
    assert rig.counts("heron", before) == {1: 1}
    assert rig.counts("heron") == {}


def test_an_append_touches_no_earlier_batch(rig):
    rig.add("heron one")
    earlier = {path: path.stat().st_mtime_ns for path in rig.files() if "MAIN_" in str(path) and path.suffix != ".toc"}
    rig.add("heron two")
    assert earlier and earlier == {path: path.stat().st_mtime_ns for path in earlier}


def test_merging_keeps_batches_few(rig):
    for number in range(20):
        rig.add(f"wbbx note {number}")
        while rig.follower.tidy(idle=False):
            pass
    assert len(list(rig.folder.glob("*.rows"))) < 8
    assert_matches_store(rig)


def test_a_larger_merge_is_done_by_a_worker(rig, monkeypatch):
    for number in range(8):
        rig.add(f"wbbx note {number}")
    monkeypatch.setattr(follow, "_IN_PROCESS_CHARS", 0)
    monkeypatch.setattr(follow, "write_batch", None)  # in this process only
    assert not rig.follower.tidy(idle=False)
    assert len(list(rig.folder.glob("*.rows"))) == 1
    assert_matches_store(rig)


def test_purge_leaves_no_trace(rig):
    gone = rig.put("xenopusqq")
    rig.add("yellowtail")
    assert set(rig.index.snapshot().terms("x")) == {"xenopusqq"}
    holders = set(rig.folder.glob("MAIN_*"))
    put(rig.store, gone)
    rig.follower.purge(Workers(0))
    assert holders and not holders & set(rig.folder.iterdir())
    assert not any(b"xenopusqq" in path.read_bytes() for path in rig.files())
    assert not LocalIndex(rig.folder).snapshot().terms("x")
    assert rig.texts("yellowtail") == ["yellowtail"]
