"""What a query finds."""

import unicodedata

import pytest
from hypothesis import given
from hypothesis import strategies as st

from history_mcp.core.errors import InputError
from history_mcp.keywords import analysis
from history_mcp.search.locate import Folded
from history_mcp.search.query import parse_query


@pytest.mark.parametrize(
    ("query", "keywords"),
    [
        ("find when we discussed the pivot to time", ["pivot", "time"]),
        ("which session added the tests?", ["added", "tests"]),
        ("that time I asked about session cookies", ["session", "cookies"]),
        ("find -name session", ["find", "name", "session"]),
        ("NOT NULL", ["NOT", "NULL"]),
        ("raccoon AND badger", ["raccoon", "badger"]),
        ("rm -rf", ["rm", "rf"]),
        ("to be or not", ["to", "be", "or", "not"]),
        ("we discussed", ["discussed"]),
        ('“last week” "in a loop', ["last week", "loop"]),
        ("deploys, deploy and the deploy last week", ["deploys"]),
        ("what did we do yesterday?", []),
        ("yesterday", ["yesterday"]),
    ],
)
def test_keywords_of_a_query(query, keywords):
    assert [keyword.text for keyword in parse_query(query).keywords] == keywords


def test_identifiers_in_any_casing(box, ask):
    talk = box.talk().user("RAGClient.fetchUserProfileById fails in src/billing/invoice_totals.py, in the audioworklet")
    box.talk().user("Fetch the profile of each user, and total the invoice.")
    for query in ("ragclient", "rag client", "fetch_user_profile", "FETCH-USER-PROFILE", "InvoiceTotals"):
        assert ask.matching(query) == {talk.id}, query
    for query in ("billing/invoice_totals.py", "audio worklet", "AudioWorklet", "getUserProfileById"):
        assert ask.ids(query)[0] == talk.id, query


def test_an_identifiers_scattered_parts_do_not_hide_the_identifier(box, ask):
    box.talk().user("The todos are what I use.")
    talk = box.talk().user("Go on.").tool("Write", {"file_path": "/a.ts", "content": "function useTodos() {}"}, "ok")
    assert ask.ids("useTodos")[0] == talk.id


def test_symbols_and_versions_stay_distinct(box, ask):
    talks = {name: box.talk().user(f"Port it to {name} now.") for name in ("C#", "C++", "C", "3.12", "3.1", "312")}
    for name, talk in talks.items():
        assert ask.ids(name) == ask.ids(f'"to {name}"') == [talk.id], name


def test_accents_and_other_scripts(box, ask):
    texts = {
        "resume": "Le résumé du déploiement",
        "café": unicodedata.normalize("NFD", "Un café noir"),
        "STRASSE": "Die Straße ist gesperrt",
        "库": "我们昨天讨论了数据库迁移的问题",
        "認証のエラー": "ログイン認証のエラーを直して",
        "データ": "ﾃﾞｰﾀが消えた",
        "バックアップ": unicodedata.normalize("NFD", "バックアップが失敗"),
        "캐시": unicodedata.normalize("NFD", "캐시를 지우자"),
        "кэш": "Сбросить КЭШ",
    }
    talks = {query: box.talk().user(text) for query, text in texts.items()}
    for query, talk in talks.items():
        assert ask.ids(query) == ask.ids(f'"{query}"') == [talk.id], query
        assert ask.marked(query), query
    assert ask.marked("strasse") == ["Straße"]
    assert ask.ids("什么时候说过数据库迁移") == [talks["库"].id]


def test_the_characters_of_a_cjk_word_must_be_adjacent(box, ask):
    talk = box.talk().user("我们昨天讨论了数据库迁移的问题")
    box.talk().user("数据很多，据库不是词")
    assert ask.ids("数据库") == [talk.id]


def test_a_cjk_sentence_with_a_particle_more_is_a_partial_hit(box, ask):
    talks = [box.talk().user(text) for text in ("数据库迁移很慢", "数据库的迁移很慢")]
    assert (ask.ids("数据库迁移"), ask.result("数据库迁移").total) == ([talk.id for talk in talks], 1)


def test_half_an_identifier_or_hash(box, ask):
    talk = box.talk().user("Commit 9f3a7c21bd broke fetchUserProfile.")
    for query in ("9f3a7c2", "9f3a7c21bd0123456789", "fetchUserPro"):
        assert ask.matching(query) == {talk.id}, query


def test_part_of_an_identifier_is_counted_everywhere(box, ask):
    for n in range(3):
        talk = box.talk()
        for line in range(60):
            talk.user(f"Call fetch_user_profile {line}." + " Please." * n)
    assert [hit.matches for hit in ask.result("fetchUser").hits] == [60, 60, 60]


def test_stop_words_count_where_the_query_stands_as_typed(box, ask):
    talk = box.talk(days_ago=9).user("Make the column NOT NULL")
    box.talk().user("The null pointer again, null null")
    assert ask.ids("not null")[0] == talk.id


def test_irregular_verbs(box, ask):
    talk = box.talk().user("We chose Postgres.")
    assert ask.matching("why did we choose postgres") == {talk.id}


def test_a_phrase_is_checked_in_every_candidate(box, ask):
    for _ in range(3):
        loose = box.talk()
        for n in range(90):
            loose.user(f"Pool {n} has no connection.")
    exact = box.talk(days_ago=90).user("Filler. " * 5000 + "The Connection\n  pools are dry.")
    assert ask.ids('"connection pool"') == ask.ids('"connection po*" zebra') == [exact.id]
    assert ask.ids('"pool connection"') == ask.ids('"connection pool" "no connection"') == []
    assert ask.marked('"connection pool"') == ["Connection pools"]


def test_a_phrase_keeps_its_small_words_and_is_not_respelled(box, ask):
    talk = box.talk().user("It isn't the user’s state of the art in kubernetes.")
    box.talk().user("The state of an art.")
    assert ask.ids('"state of the art"') == ask.ids("\"isn't the user's state\"") == [talk.id]
    assert ask.ids('"kuberentes"') == []


def test_quotes_in_a_pasted_error_do_not_hide_it(box, ask):
    talk = box.talk().user('File "app.py", line 12, in <module> KeyError: user_id')
    result = ask.result('File "/other/app.py", line 12, in <module> KeyError: user_id')
    assert (result.hits[0].conversation.id, result.missing) == (talk.id, ("/other/app.py",))
    assert ask.ids('"/other/app.py" KeyError') == []


def test_a_prefix_is_of_the_word_as_written(box, ask):
    tokenizer = box.talk().user("The tokenizer needs a migration.")
    token = box.talk().user("The token is in fetchUserProfile.")
    assert ask.ids("tokeniz*") == ask.ids("migrati*") == ask.ids("migration*") == [tokenizer.id]
    assert ask.matching("tok*") == {tokenizer.id, token.id}
    assert ask.ids("fetch_us*") == ask.ids("UserProf*") == [token.id]
    assert ask.marked("tokeniz*") == ["tokenizer"]


def test_the_word_as_spelled_beats_one_with_its_stem(box, ask):
    talk = box.talk(days_ago=50).user("Replace the tokenizer soon.")
    box.talk().user("Replace the token soon.")
    assert ask.ids("tokenizer")[0] == talk.id


@pytest.mark.parametrize("typo", ["kuberentes", "kubrnetes", "kubbernetes", "kubernetis", "ukbernetes", "kubarnets"])
def test_a_slip_is_corrected_and_said(box, ask, typo):
    talk = box.talk().user("Move the workers to Kubernetes.")
    assert ask.ids(typo) == [talk.id]
    assert f'No "{typo}" anywhere; searched for "kubernetes"' in ask.text(typo)


def test_only_words_found_nowhere_are_corrected(box, ask):
    box.talk("/work/shop").user(
        "The heron and the new mongo cluster, ticket abc123, a recipient, a revision, a billing page."
    )
    box.talk("/work/blog").user("Go.").tool("Bash", {"command": "ls"}, "bilking")
    for query in ("hero", "mango", "newest", "abc124", "bilking", "recipe", "reviving"):
        result = ask.result(query, project="shop", include_tools=False)
        assert (result.hits, result.corrections, result.missing) == ((), {}, (query,))


def test_queries_that_cannot_be_searched(box, ask):
    box.talk().user("Hello.")
    for query, advice in (("", "or a filter"), ("*", "or a filter"), ("(((", "no words"), ("x" * 100_000, "limit")):
        with pytest.raises(InputError, match=advice) as refusal:
            ask.result(query)
        assert len(str(refusal.value)) < 200


def test_a_pasted_trace_is_searched_by_its_rarest_words(box, ask):
    trace = " ".join(f"frame{n}x" for n in range(200))
    talk = box.talk().user(trace)
    assert ask.matching(trace) == {talk.id}
    assert "48 rarest" in ask.text(trace)


WORDS = st.lists(st.sampled_from([*"aAbßéİﬁ数据庫 _-.'*\"#+1…\n\u0301", "Retry", "ing", "C++", "🙂"]), max_size=14).map(
    "".join
)


@given(WORDS)
def test_every_indexed_term_can_be_found_again(text):
    text = unicodedata.normalize("NFC", text)
    for span in (span for word in analysis.words(text) for span in word.parts):
        assert Folded(text).terms({span.term}, thorough=True), span


def test_any_query_gets_an_answer_or_a_refusal(box, ask):
    box.talk().user("Retrying ab_1 é 数据庫 C++ 🙂").claude("aAb").tool("Bash", {"command": "a.b"}, "ßé", failed=True)

    @given(WORDS, WORDS)
    def check(query, exclude):
        try:
            assert 0 < len(ask.text(query, exclude=exclude)) < 2000
        except InputError as error:
            assert str(error).startswith("query")

    check()
