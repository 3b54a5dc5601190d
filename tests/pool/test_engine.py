"""The local engines' contract, and the Storage's, over the pool."""

import random
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from history_mcp.core.model import Role
from history_mcp.features.pool import cache, writer
from history_mcp.features.pool.pusher import Pusher
from history_mcp.features.pool.schema import PoolError
from history_mcp.features.pool.settings import PoolSettings, StoreKind
from history_mcp.features.pool.storage import PoolStorage
from history_mcp.keywords.analysis import analyze
from history_mcp.store import Store
from history_mcp.views.hits import render_hits
from tests.keywords import test_contract as contract
from tests.keywords.conftest import Rig


class PoolRig(Rig):
    """The pool has ids of its own, which are turned back into the store's."""

    def __init__(self, home):
        self.home, self.folder, self.store = home, home.index, Store(home.home / "store.sqlite3")
        self._names = (f"talk{number}" for number in range(10**6))
        self.database = home.database()
        self.storage = PoolStorage(self.database, ["default"], StoreKind.HISTORY)
        self.index = SimpleNamespace(snapshot=self.snapshot, lag=lambda _: self.pusher.unsent("default")[0])
        self.follower = SimpleNamespace(tidy=lambda idle: False, purge=lambda _: self.follow())
        self.restart()

    def restart(self):
        self.pusher = Pusher(self.database, PoolSettings.load(self.home.settings()), self.store, StoreKind.HISTORY)

    def follow(self, own_words_only=False):
        return list(self.pusher.push(removals_only=own_words_only))

    def snapshot(self):
        self.storage.refresh()
        pooled = self.storage.snapshot()
        local = dict(self.database.fetch(["default"], "SELECT message, local FROM claims"))
        ids = np.array([local[message] for message in pooled.table.message.tolist()], np.int64)
        return SimpleNamespace(table=pooled.table._replace(message=ids), postings=pooled.postings, terms=pooled.terms)


@pytest.fixture
def rig(laptop):
    laptop.site.opened.append((rig := PoolRig(laptop)).store)
    return rig


# The others are about a local index's files, batches and workers.
test_not_yet_built = contract.test_an_index_not_yet_built_is_empty_and_nothing_is_created
test_the_table = contract.test_the_table_describes_each_message
test_exact_counts = contract.test_counts_are_exact_for_rare_and_common_terms_in_short_and_long_messages
test_a_common_term = contract.test_a_term_in_every_one_of_many_messages
test_no_words = contract.test_messages_without_any_word
test_changes = contract.test_appends_removals_merges_and_restarts_agree_with_the_store
test_a_huge_message = contract.test_a_huge_message_is_one_row_though_it_spans_documents_and_segments
test_prefixes = contract.test_terms_by_prefix
test_tool_names = contract.test_a_call_is_found_by_its_tool


def test_a_snapshot_takes_in_nothing_later(rig):
    rig.add("heron one")
    rig.storage.refresh()
    before = rig.storage.snapshot()
    rig.follow()
    rig.storage.refresh()
    assert rig.storage.snapshot() is before
    rig.add("heron two")
    assert len(before.postings("heron").rows) == 1
    assert rig.texts("heron") == ["heron one", "heron two"]


def test_more_than_a_tsvector_can_hold(rig):
    """Over 1 MB of lexemes, over 16,383 words, over 256 of one word, and a word of over 2 KB."""
    words = [f"{number:x}q{'z' * 20}" for number in range(60_000)]
    rig.add(" ".join([*words, *["heron"] * 400, "数" * 900, "y" * 3000]))
    assert rig.counts("heron") == {1: 255}
    assert all(rig.counts(analyze(word)[0]) for word in (words[0], words[-1], "y" * 3000))


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text(st.sampled_from("ab'\\:*&|!()\" \n\x00%é数😀+#"), max_size=40))
def test_any_text_stays_text(rig, text):
    rig.add(text, "heron", name="only", tool=text)
    rig.storage.refresh()
    snapshot, (key,) = rig.storage.snapshot(), rig.storage.conversations()
    assert next(rig.storage.walk(key)).text == text.replace("\x00", " ")
    assert all(len(snapshot.postings(term).rows) for term in analyze(text))
    if text and text not in analyze(text):
        assert not len(snapshot.postings(text).rows)
        assert all(term.startswith(text) for term in snapshot.terms(text))


def test_a_live_conversation_is_packed_as_it_grows(laptop, site):
    talk, history = laptop.talk(), laptop.open()
    for number in range(10):
        for _ in range(7):
            talk.user(f"heron {number}")
        list(laptop.pusher(history).push())
    assert site.sql("SELECT count(*) FROM terms GROUP BY block ORDER BY block")[0][0] <= 2
    assert laptop.reader().search("heron").hits[0].matches == 70


def test_a_newer_analyzer_indexes_again_and_shuts_out_the_older(rig, monkeypatch):
    rig.add("heron one")
    rig.home.site.sql("UPDATE terms SET lexemes = ''")
    with monkeypatch.context() as newer:
        newer.setattr(writer, "ANALYZER_VERSION", writer.ANALYZER_VERSION + 1)
        rig.follow()
        assert rig.texts("heron") == ["heron one"]
    for older in (rig.follow, rig.storage.refresh):
        with pytest.raises(PoolError, match="upgrade history-mcp on this machine"):
            older()


def test_a_refresh_reads_only_what_is_new(rig, laptop, monkeypatch):
    talk = laptop.talk().user("one").claude("two")
    laptop.talk().user("another")
    laptop.push()
    reader, read, original = laptop.reader(), [], cache._read_rows
    monkeypatch.setattr(cache, "_read_rows", lambda *given: read.append(rows := original(*given)) or rows)
    talk.user("three")
    laptop.push()
    reader.refresh()
    assert [len(rows) for rows in read] == [1]
    assert [message.text for message in reader.messages(talk.id)] == ["one", "two", "three"]


def test_every_answer_is_the_local_one(laptop):
    chance = random.Random(4)
    words = ["retry", "loop", "gateway", "timeout", "fetchUserProfile", "migration", "数据库", "cache", "index"]
    words += ["heron", "deploy", "C++"]
    for number in range(12):
        talk = laptop.talk(f"/work/{chance.choice(['shop', 'blog'])}", days_ago=number + 1)
        for _ in range(6):
            talk.user(" ".join(chance.choices(words, k=5)), gitBranch=f"topic-{number % 3}")
            talk.claude(" ".join(chance.choices(words, k=30)))
            talk.tool("Edit", {"file_path": f"/work/shop/src/{chance.choice(words)}.py"}, "done")
        talk.title(f"About {words[number]}").subagent().user("look into zebra").claude("zebra found")
    talk.user("when did we discuss the gateway?").tool("mcp__history__search_conversations", {"query": "x"}, "hits")
    laptop.push()
    local, pooled = laptop.open(), laptop.reader()

    def plain(result):
        hits = [replace(hit, conversation=replace(hit.conversation, machine="")) for hit in result.hits]
        return render_hits(replace(result, hits=hits)), [hit.score.keywords for hit in hits]

    for query, options in [
        ("retry loop", {}), ('"gateway timeout"', {}), ("migra*", {}), ("gatewey", {}), ("fetch_user_profile", {}),
        ("数据", {}), ("zebra", {}), ("nowhere", {}), ("gateway", {"project": "shop", "sort": "oldest"}),
        ("cache", {"branch": "topic-1", "include_assistant": True}), ("", {"file": "src/heron.py"}),
        ("deploy", {"exclude": "heron", "since": "5d"}), ("discuss gateway", {}),
        ("heron", {"kind": "edit"}), ("", {"file": "shop/src/"}), ("gateway", {"also": ["timeout cache"]}),
    ]:  # fmt: skip
        (text, scores), expected = plain(pooled.search(query, **options)), plain(local.search(query, **options))
        assert (text, pytest.approx(scores, rel=1e-5)) == expected, query  # sums are rounded in the order of the rows
    for options in ({}, {"around": 5}, {"outline": True}, {"query": "gateway"}, {"agent": "a7c"}):
        assert (
            pooled.read(talk.id, **options).text.replace(" on laptop", "").replace(" ·\n", "\n")
            == local.read(talk.id, **options).text
        )
    assert pooled.projects() == local.projects()
    assert [each.short_id for each in pooled.recent().conversations] == [
        each.short_id for each in local.recent().conversations
    ]

    def asked(library):
        return sorted(each.text for each in library.messages(library.questions(talk.id)).values())

    assert asked(pooled.storage) == asked(local._pipeline.store.storage) == ["when did we discuss the gateway?"]
    prompts = [
        each.number
        for each in pooled.storage.walk(pooled.conversation(talk.id).key, "", 99, backwards=True, roles=[Role.USER])
    ]
    assert prompts == [25, 21, 17, 13, 9, 5, 1]
