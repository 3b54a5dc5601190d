"""Properties of every reading, on conversations of any shape."""

import re
from datetime import UTC, datetime, timedelta

from hypothesis import given
from hypothesis import strategies as st

from history_mcp.core.model import Entry, Role
from history_mcp.core.settings import load_settings
from history_mcp.core.text import ago, clean, one_line
from history_mcp.library.reader import Reader
from history_mcp.store import Store
from history_mcp.views.fitting import abridge, fit, indented
from tests.support import put

PIECES = ["word", " ", "\n", "\n\n", "\t", "数", ",", "x" * 70, "\x1b[31m", "\u2028", "\r", "\ud83d"]
texts = st.lists(st.tuples(st.sampled_from(PIECES), st.integers(1, 120)), max_size=12).map(
    lambda runs: "".join(piece * count for piece, count in runs)
)


@given(st.text(st.characters(), max_size=200) | texts)
def test_clean_text_is_printable_and_no_longer(text):
    cleaned = clean(text)
    assert len(cleaned) <= len(text) and clean(cleaned) == cleaned
    assert cleaned.encode().decode().splitlines(keepends=True) == re.findall(r".*\n|.+", cleaned)
    assert not re.search("[\x00-\x08\x0b-\x1f\x7f-\x9f]", cleaned)


@given(st.text(st.characters(), max_size=200) | texts, st.integers(5, 100))
def test_one_line_is_one_short_line(text, limit):
    line = one_line(text, limit)
    assert len(line) <= limit and len(line.splitlines()) <= 1


@given(texts, st.integers(10, 900))
def test_fitted_stretches_keep_to_their_room_and_move_on(text, room):
    start = 0
    while start < len(text):
        stretch = fit(text, start, room)
        assert len(stretch.text) <= room and stretch.end > start
        assert stretch.text == indented(text[start : stretch.end])
        start = stretch.end


@given(st.lists(st.integers(1, 40), min_size=1, max_size=100), st.integers(90, 400))
def test_no_word_is_split(lengths, room):
    words = [("a-b." * 10)[:length] for length in lengths]
    text, start, seen = " ".join(words), 0, []
    while start < len(text):
        shown, start = fit(text, start, room)
        seen += shown.split()
    assert seen == words


@given(texts, texts, st.integers(20, 2000), st.lists(st.integers(0, 5000), max_size=4))
def test_abridged_text_keeps_to_its_room_and_shows_the_best_spot(before, after, room, others):
    text = f"{before} ocelot {after}"
    assert len(abridge(text, room).text) <= room
    shown = abridge(text, room, [len(before) + 1, *(spot % len(text) for spot in others)]).text
    assert len(shown) <= room and ("ocelot" in shown or room < 300)


def test_any_conversation_keeps_to_any_budget(box):
    settings = load_settings()
    store = Store(settings.store_path)
    reader = Reader(store.storage, None, None, settings, lambda: ("The index is being built. " * 12,))
    roles = st.sampled_from([role for role in Role if role not in (Role.TITLE, Role.TASK)])
    messages = st.lists(st.tuples(roles, texts, st.sampled_from(["", "", "", "a" * 90])), min_size=1, max_size=12)

    @given(messages, st.sampled_from([500, 640, 1000, 3000]), st.booleans(), st.sampled_from(["c1", "c" * 200]))
    def check(messages, budget, tools, session):
        entries = [
            Entry(role, f"m{n}x {clean(text)} e{n}x", 10**12 + n, str(n), agent, "b" * 200, "T" * 99)
            for n, (role, text, agent) in enumerate([(Role.USER, "", ""), *messages])
        ]
        put(store, session, entries, project="/p" * 150, title="t " * 300)
        main = [entry for entry in entries if not entry.agent]
        page = reader.read(session, max_chars=budget, include_tools=tools)
        found = [page.text]
        while page.cursor:
            found.append((page := reader.read(session, cursor=page.cursor)).text)
            assert len(found) < 1000
        wanted = [entry for entry in main if tools or entry.role not in (Role.CALL, Role.OUTPUT, Role.ERROR)]
        assert all(word in "".join(found) for entry in wanted for word in re.findall(r"[me]\d+x", entry.text))
        for number in range(1, len(main) + 1):
            page = reader.read(session, around=number, max_chars=budget, include_tools=tools)
            assert number in [message.number for message in page.messages]
            found += [page.text] + ([reader.read(session, cursor=page.cursor).text] if page.cursor else [])
        found.append(reader.read(session, outline=True, max_chars=budget).text)
        assert max(map(len, found)) <= budget

    check()
    store.close()


def test_relative_dates():
    now = datetime(2026, 6, 15, 12, tzinfo=UTC)
    hours = {
        0: "just now",
        0.5: "30 minutes ago",
        1: "1 hour ago",
        20: "yesterday",
        72: "3 days ago",
        -2: "in the future",
    }
    hours |= {24 * 21: "3 weeks ago", 24 * 100: "3 months ago", 24 * 800: "2 years ago"}
    assert {count: ago(now - timedelta(hours=count), now) for count in hours} == hours


def test_a_cut_line_does_not_end_in_a_separator():
    assert one_line("review the changes · feature/long-branch-name", 26) == "review the changes…"
