import json
import subprocess
import sys

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from history_mcp.core.batch import Position
from history_mcp.masking import Redactor
from history_mcp.sources import lines
from history_mcp.sources.jsontext import LARGE_BYTES
from history_mcp.sources.lines import is_intact
from tests.sources.reading import attach, batches, entries, queue, texts
from tests.support import REPOSITORY

many_talks_a_box = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
WORDS = st.text('ab é€"\\{}[]:,\n', max_size=30).map(lambda text: f"<{text}>")
SAVED_AS = {
    "plain": lambda text: text.encode(),
    "no final newline": lambda text: text.rstrip().encode(),
    "BOM and CRLF": lambda text: text.replace("\n", "\r\n").encode("utf-8-sig"),
    "joined": lambda text: text.replace("}\n{", "}{").encode(),
}


def line(talk, text, **fields):
    record = talk.record("user", message={"role": "user", "content": text}, **fields)
    return json.dumps(record, ensure_ascii=False).encode()


def resaved(talk, form):
    records = map(json.loads, talk.path.read_bytes().splitlines())
    return SAVED_AS[form]("".join(json.dumps(record, ensure_ascii=False) + "\n" for record in records))


STEPS = [
    lambda talk, text: talk.user(text),
    lambda talk, text: talk.claude(text),
    lambda talk, text: talk.claude(text, timestamp=None, uuid=None),
    lambda talk, text: talk.tool("Bash", {"command": text}, text),
    lambda talk, text: talk.tool("mcp__memory__list_recent", {}, text),
    lambda talk, text: talk.user(text, isSidechain=True, parentUuid=None).claude(text, isSidechain=True),
    lambda talk, text: queue(queue(talk, "enqueue", text).claude("Busy."), "remove"),
    lambda talk, text: attach(queue(queue(talk, "enqueue", text), "remove"), text),
    lambda talk, text: talk.title(text),
]


@pytest.mark.parametrize("form", SAVED_AS)
@settings(many_talks_a_box, max_examples=25)
@given(
    steps=st.lists(st.tuples(st.sampled_from(STEPS), WORDS), max_size=6),
    cuts=st.lists(st.floats(0, 1), max_size=8),
    block=st.sampled_from([64, 1000, 1 << 18]),
)
def test_any_split_of_any_saved_form_equals_one_clean_read(box, monkeypatch, form, steps, cuts, block):
    talk = box.talk().user("Café €5")
    for step, text in steps:
        step(talk, text)
    whole, data = batches(box, talk), resaved(talk, form)
    monkeypatch.setattr(lines, "BLOCK_BYTES", block)
    parts = []
    for size in [*sorted(int(cut * len(data)) for cut in cuts), len(data)]:
        talk.path.write_bytes(data[:size])
        parts += batches(box, talk, parts[-1].position if parts else Position())
    for field in ("entries", "titles", "records", "problems"):
        assert [x for part in parts for x in getattr(part, field)] == [x for one in whole for x in getattr(one, field)]
    assert {x for part in parts for x in part.questions} == {x for one in whole for x in one.questions}
    assert parts[-1].position.offset == len(data) and is_intact(str(talk.path), parts[-1].position, thorough=True)


@settings(many_talks_a_box, max_examples=150)
@given(st.lists(st.tuples(WORDS, st.none() | st.floats(0, 0.999), st.sampled_from([b"", b"\n", b"\0\0\0"]))))
def test_damage_costs_only_the_damaged_record(box, plan):
    talk, expected = box.talk().user("first"), ["first"]
    for text, torn_at, separator in plan:
        data = line(talk, text)
        talk.append((data if torn_at is None else data[: int(torn_at * len(data))]) + separator)
        expected += [text] if torn_at is None else []
    assert texts(box, talk.append(b"\n")) == expected


def test_damage_is_counted_with_its_place(box):
    talk = box.talk().user("one").append(b"\n[1,2]\n")
    talk.append(line(talk, "two").replace(b"two", b"t\xffo \\ud83d \xe2\x80\xa8!") + b"\n")
    talk.append(b'{"type":"user","message":' + b"[" * 400_000 + b"]" * 400_000 + b"}\n").user("three")
    [batch] = batches(box, talk)
    assert [entry.text for entry in batch.entries] == ["one", "t\ufffdo \ufffd \n!", "three"]
    assert [(p.line, p.cause) for p in batch.problems] == [
        (3, "damaged record"),
        (4, lines.NOT_UTF8),
        (5, "record nested too deeply"),
    ]
    assert batch.skipped.total() == 3


@pytest.mark.parametrize(
    ("resave", "cause"),
    [
        (lambda text: text.encode("utf-16"), "saved as UTF-16"),
        (lambda text: text.encode("utf-16-be"), "saved as UTF-16"),
        (lambda text: text.encode("cp1252"), "bytes that are not UTF-8"),
        (lambda text: json.dumps(json.loads(text), indent=2).encode() + b"\n", "JSON that is indented"),
    ],
)
def test_doctor_names_the_cause_when_an_editor_has_saved_a_transcript(box, resave, cause):
    talk = box.talk().user("Café €5")
    talk.path.write_bytes(resave(line(talk, "Café €5").decode() + "\n"))
    assert cause in box.run("doctor").stdout


def test_messages_inside_a_torn_progress_record_stay_out(box):
    talk = box.talk()
    inner = line(talk, "embedded")
    talk.append(b'{"type":"progress","data":{"normalizedMessages":[' + inner + b"," + inner + b',{"a":"')
    assert texts(box, talk.append(line(talk, "whole") + b"\n")) == ["whole"]


def test_an_unfinished_line_is_neither_consumed_nor_damage(box):
    talk = box.talk().user("one")
    size, data = talk.path.stat().st_size, line(talk, "two")
    [batch] = batches(box, talk.append(data[:-1]))
    assert (batch.position.offset, batch.problems) == (size, [])
    assert batches(box, talk, batch.position) == []
    assert texts(box, talk.append(data[-1:] + b"\0" * 99), position=batch.position) == ["two"]


def test_a_line_past_the_limit_is_skipped(box, monkeypatch):
    monkeypatch.setattr(lines, "MAX_LINE_BYTES", 500_000)
    talk = box.talk().user("one").user("x" * 900_000).user("two")
    [batch] = batches(box, talk)
    assert [entry.text for entry in batch.entries] == ["one", "two"]
    assert [(p.line, p.cause) for p in batch.problems] == [(2, lines.TOO_LONG)]
    assert is_intact(str(talk.path), batch.position, thorough=True)


def test_rewrites_are_noticed(box):
    talk = box.talk().user("first").user("x" * 9000)
    position, data, path = batches(box, talk)[-1].position, talk.path.read_bytes(), str(talk.path)
    cases = [(data + b"more", True, True), (data.replace(b"first", b"other"), True, False), (data[:-9], False, False)]
    for content, cheaply, thoroughly in [*cases, (b" " + data, False, False)]:
        talk.path.write_bytes(content)
        assert [is_intact(path, position, thorough=flag) for flag in (False, True)] == [cheaply, thoroughly]


@pytest.mark.parametrize("escaped", [True, False])
def test_huge_prose_loses_no_word_and_leaks_no_secret(box, escaped):
    secret = (
        "-----BEGIN PRIVATE KEY-----\n"
        + ("MIIEvQIBADANBgkqhkiG9w0BAQEFAASC" * 2 + "\n") * 25
        + "-----END PRIVATE KEY-----"
    )
    words = [f'w{n}"\\é😀' + "y" * 200 for n in range(LARGE_BYTES // 400)]
    talk = box.talk()
    text = "\n".join(word if n % 8 else f"{word} {secret}" for n, word in enumerate(words))
    record = talk.record("user", message={"content": "<system-reminder>injected</system-reminder>" + text})
    found = entries(box, talk.append(json.dumps(record, ensure_ascii=escaped).encode()), redact=Redactor(()))
    whole = " ".join(entry.text for entry in found)
    assert len({entry.origin for entry in found}) == len(found) > 1
    assert [word for word in whole.split() if word.endswith("yy")] == words
    assert "MIIE" not in whole and "injected" not in whole


def test_huge_records_keep_what_matters(box):
    bulk, talk = "filler line\n" * (LARGE_BYTES // 10), box.talk()
    talk.append(talk.record("progress", data={"normalizedMessages": [{"text": "x" * 500}] * 10_000}))
    talk.user([{"type": "image", "source": {"data": "A" * LARGE_BYTES}}, {"type": "text", "text": "See"}])
    talk.tool("Write", {"file_path": "/a", "content": bulk}, f"{bulk}panic: here\n{bulk}end", toolUseResult=bulk)
    found = batches(box, talk)
    see, call, output = [entry.text for batch in found for entry in batch.entries]
    assert sum(len(batch.records) for batch in found) == 4 and see == "See\n\n[Image]"
    assert call.startswith("/a\ncontent:\nfiller") and "left out" in call
    assert "\npanic: here\n" in output and output.endswith("end") and len(output) < 100_000


def test_a_huge_mid_turn_message_is_read_to_its_end(box):
    text = "word " * (LARGE_BYTES // 4) + "last"
    talk = attach(queue(queue(box.talk(), "enqueue", text), "remove"), text)
    assert " ".join(texts(box, talk)) == text


def test_the_fuzzer_runs():
    command = [sys.executable, REPOSITORY / "benchmarks" / "fuzz.py", "--seconds", "1"]
    assert "no crash" in subprocess.run(command, capture_output=True, text=True, check=True).stdout
