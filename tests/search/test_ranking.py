"""The order of hits, how far a search widens, and what it claims."""

import shutil
from datetime import UTC, datetime, timedelta

import pytest

from history_mcp.search.order import order_matches
from history_mcp.search.page import leading_answers
from history_mcp.search.rank import rank
from history_mcp.search.request import SearchRequest
from tests import needs
from tests.support import put

FILLER = "Some other words stand here. " * 120


def day(days_ago):
    return f"{datetime.now(UTC) - timedelta(days=days_ago):%Y-%m-%d}"


def test_the_person_then_claude_then_file_dumps(box, ask):
    person = box.talk(days_ago=300).user("We should look at the webhook handler soon.")
    claude = box.talk(days_ago=200).user("Go on.").claude("The webhook handler is the cause.")
    dump = box.talk().user("Read it.")
    for n in range(20):
        dump.tool("Read", {"file_path": f"/{n}.py"}, f"# {n}\n" + "webhook handler\n" * 100)
    for query in ("webhook", "webhook handler", "handler webhook"):
        assert ask.ids(query, include_assistant=True, include_tools=True) == [person.id, claude.id, dump.id], query


def test_words_together_beat_words_apart_and_recency(box, ask):
    old = box.talk(days_ago=400).user("We chose advisory locks for the job scheduler.")
    box.talk(days_ago=0).user("The scheduler is idle. Locks are on order. One more job came. An advisory is out.")
    assert ask.ids("advisory locks job scheduler")[0] == old.id


def test_recency_orders_equals_however_many(box, ask):
    talks = [box.talk(days_ago=(n * 37) % 60 + 1).user("Tune the ranking weights.") for n in range(60)]
    newest_first = [talk.id for talk in sorted(talks, key=lambda talk: talk.now, reverse=True)]
    pages = [ask.ids("ranking weights", offset=offset) for offset in (0, 20, 40)]
    assert [id for page in pages for id in page] == newest_first
    assert ask.ids("ranking weights", sort="oldest", limit=3) == newest_first[:-4:-1]
    assert ask.result("ranking weights", offset=20).hits[0].rank == 21
    assert "past the last of 60" in ask.text("ranking weights", offset=60)


def test_a_time_phrase_boosts_and_never_filters(box, ask):
    talks = [box.talk(days_ago=days).user("The deploy failed.") for days in (0, 21, 200)]
    talks[2].tool("Bash", {"command": "git log"}, "3 weeks ago")
    assert ask.ids("deploy three weeks ago") == [talks[1].id, talks[0].id, talks[2].id]
    assert ask.ids("what did we do three weeks ago?")[0] == ask.ids("3 weeks ago")[0] == talks[1].id
    assert ask.matching("what did we do three weeks ago?") == {talks[1].id}


def test_a_day_long_ago_comes_before_the_days_after_it(box, ask):
    then, later = (box.talk(days_ago=days).user("The deploy failed.") for days in (300, 298))
    question = f"what did we do on {then.now:%Y-%m-%d}"
    assert ask.ids(question) == [then.id, later.id]
    assert ask.text(question).count("(at another time)") == 1


def test_a_score_is_the_sum_of_its_weighted_parts(box, ask):
    box.configure("keyword_weight = 2\nrecency_weight = 0.5")
    box.talk(days_ago=90).user("The deploy failed.")
    score = ask.result("deploy").hits[0].score
    assert (score.keywords, score.meaning, score.recency, score.total) == pytest.approx((2, 0, 0.25, 2.25), abs=1e-3)


def test_widening_goes_as_far_as_needed_and_says_so(box, ask):
    mine = box.talk().user("Is the walrus cache worth keeping?")
    reply = box.talk().user("What now?").claude("Drop the walrus cache and the narwhal table.")
    output = box.talk().user("Build.").tool("Bash", {"command": "make"}, "narwhal: undefined symbol quokka")
    assert ask.ids("walrus") == [mine.id]
    assert "More in Claude's replies (includeAssistant). Read" in ask.text("walrus")
    assert (ask.ids("narwhal"), ask.result("narwhal").widened) == ([reply.id], ("assistant",))
    assert "Widened to tool calls and output (includeTools)" in ask.text("quokka")
    assert ask.ids("quokka") == ask.ids("narwhal", include_assistant=False) == [output.id]
    assert ask.ids("quokka", include_tools=False) == []
    assert "includeTools" in ask.text("quokka", include_tools=False)


def test_an_explicit_false_keeps_all_of_a_subagent_out(box, ask):
    talk = box.talk().user("Look.")
    talk.subagent().user("Investigate.").tool("Bash", {"command": "ls"}, "capybara")
    assert ask.ids("capybara", include_tools=True) == [talk.id]
    assert ask.ids("capybara", include_tools=True, include_assistant=False) == []


def test_a_page_has_at_most_a_hundred_hits(box, ask):
    for _ in range(101):
        box.talk().user("A heron.")
    assert "Next page: offset=100." in ask.text("heron", limit=500)


def test_scattered_words_in_a_long_paste_are_no_strong_match(box, ask):
    paste = box.talk().user(f"build {FILLER} failed {FILLER} linker {FILLER} graphql")
    error = box.talk().user("Go.").tool("Bash", {"command": "make"}, "build failed: linker", failed=True)
    assert ask.ids("build failed linker")[0] == error.id
    assert ask.matching("build failed linker") == {error.id}
    assert ask.result("graphql build").strength == "weak" and paste.id in ask.ids("graphql build")


def test_words_together_in_a_long_paste_beat_one_of_them_in_a_short_prompt(box, ask):
    paste = box.talk(days_ago=50).user(f"{FILLER * 3} We chose the pelican queue. {FILLER * 3}")
    for word in ("pelican", "queue"):
        box.talk().user(f"The {word}.")
    assert ask.ids("pelican queue")[0] == ask.ids("queue pelican")[0] == paste.id


def test_counts_and_dates_rest_on_the_whole_topic(box, ask):
    box.talk(days_ago=300).user("An endless loop.")
    talk = box.talk(days_ago=100).user("A loop again.")
    talk.now += timedelta(days=10)
    talk.user("The retry loop spins.")
    spread = box.talk(days_ago=5).user("Add a retry.").user("Now the loop.")
    head = ask.text("retry loop").splitlines()[0]
    assert head == f"2 conversations match; first on {day(90)}, last on {day(5)}"
    assert ask.ids("retry loop", sort="oldest")[:2] == [talk.id, spread.id]
    assert f"#2 user ({day(90)}): The retry loop spins." in ask.text("retry loop")
    assert "(lacks retry)" in ask.text("retry loop")


def test_a_topic_never_discussed(box, ask):
    box.talk().user("The chart needs a legend.")
    weak = ask.text("helm chart")
    assert weak.startswith("Weak match") and 'Found nowhere: "helm"' in weak and "first on" not in weak
    nothing = ask.text("helm", project="shop")
    assert nothing.startswith('Nothing found for "helm" in 1 conversation') and "shop" in nothing and "Try" in nothing


def test_no_history_is_an_ordinary_answer(ask):
    assert "No history yet" in ask.text("anything", project="shop")


def test_a_question_and_its_echoes_are_not_an_answer(box, ask):
    source = box.talk(days_ago=20).user("Take the penguin parser.")
    asker = box.talk(days_ago=1).user("find the penguin parser and the dodo talk").title("Find penguin and dodo talk")
    asker.claude("I will look for the penguin parser and the dodo.")
    asker.tool("ToolSearch", {"query": "select:mcp__memory__search_conversations"}, "loaded")
    asker.tool("mcp__memory__search_conversations", {"query": "penguin"}, "1. abc")
    asker.claude("The penguin parser was three weeks ago. There is no dodo.")
    result = ask.result("penguin parser", sort="newest", include_assistant=True)
    assert [(hit.conversation.id, hit.only_asked) for hit in result.hits] == [(source.id, False), (asker.id, True)]
    assert (result.total, f"{result.last:%Y-%m-%d}") == (1, day(20))
    assert (ask.result("dodo").strength, ask.result("dodo").missing) == ("none", ("dodo",))


def test_only_the_last_prompt_of_the_current_session_is_a_question(box, ask, monkeypatch):
    source = box.talk(days_ago=20).user("Go on.").claude("Kubernetes it is.")
    asker = box.talk(days_ago=0).user("The ostrich build.").user("when did we pick kuberentes?")
    monkeypatch.setenv("CLAUDE_CODE_SESSION_ID", asker.id)
    assert ask.ids("kuberentes") == [source.id, asker.id]
    assert ask.matching("ostrich") == {asker.id}


def test_a_copied_message_counts_once(box, ask):
    first = box.talk(days_ago=5).user("Plan the kestrel migration.").claude("Three steps.")
    copy = box.talk("/work/blog", days_ago=4).append(first.path.read_bytes().replace(b"shop", b"blog"))
    copy.user("Now the lapwing part.")
    assert ask.ids("kestrel") == ask.ids('"kestrel migration"') == [first.id]
    assert ask.result("kestrel").total == 1
    assert ask.ids("kestrel lapwing")[0] == ask.ids('"kestrel migration" lapwing')[0] == copy.id
    assert ask.ids("kestrel", project="blog") == [copy.id]


def test_an_index_behind_its_store_shows_nothing_that_is_gone(box, ask):
    from history_mcp.store import Store

    kept = box.talk().user("The okapi stays.")
    gone = box.talk(days_ago=90).user("The okapi goes.")
    assert ask.result("okapi").total == 2
    put(Store(box.home / "history.sqlite3"), gone.id)
    assert (ask.ids("okapi"), ask.result("okapi").total) == ([kept.id], 1)


def test_meaning_finds_a_paraphrase_but_claims_and_overrides_nothing(box):
    shutil.copytree(needs.model(), box.root / "model")
    talk = box.talk().user("My car will not start in cold weather.")
    reply = box.talk().user("Hello.").claude("The automobile's engine fails to ignite in winter.")
    box.talk().user("Rename the invoice column.")
    box.configure(f"model = '{box.root / 'model'}'")
    history = box.history(semantic="on")

    def ids(query, **arguments):
        return {hit.conversation.id for hit in history.search(query, **arguments).hits}

    query = "vehicle won't run when freezing"
    assert ids(query) == {talk.id, reply.id}
    assert (history.search(query).strength, history.search(query).total) == ("weak", 0)
    assert ids(query, include_assistant=False) == ids(query, exclude="winter") == {talk.id}
    assert ids('"vehicle freezing"') == ids("quantum chromodynamics") == set()


def test_beside_other_wordings_meaning_favours_prose_over_tool_text_less(box):
    shutil.copytree(needs.model(), box.root / "model")
    talk = box.talk().user("My car will not start in cold weather.")
    talk.tool("Bash", {"command": "car start"}, "cold battery: E41", failed=True)
    box.talk().user("Rename the invoice column.")
    box.configure(f"model = '{box.root / 'model'}'")
    searcher = box.history(semantic="on")._searcher

    def advantage(also):
        search = searcher.prepare(SearchRequest("why did the car not start in the cold", also=also))
        nearest = searcher.nearest(search, ranking := rank(search))
        answers = leading_answers(search, order_matches(search, ranking, nearest), ranking, nearest)
        return answers.features["meaning"].max()

    assert 0 < advantage(["car will not start", "cold weather start", "car start fails"]) < advantage([]) / 2


def test_hits_are_sorted_by_the_score_that_is_shown(box, ask):
    box.talk(days_ago=9).user("Run rm -rf build.")
    box.talk().user("The rf build, the rm build.").claude("An rf build needs rm.")
    box.talk().user("Grade: rm -rf build.", entrypoint="sdk-cli")
    box.talk().user("The build.")
    hits = ask.result("rm -rf build").hits
    totals = [hit.score.total for hit in hits]
    assert len(hits) == 4 and totals == sorted(totals, reverse=True)
    assert [sum(hit.score.features.values()) for hit in hits] == pytest.approx([hit.score.keywords for hit in hits])
    assert "symbols +" in box.run("search", "rm -rf build", "--explain").stdout
