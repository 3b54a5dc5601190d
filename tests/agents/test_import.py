import io
import json
import os
import zipfile

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from history_mcp import InputError
from history_mcp.sources.exports import files, read_conversation
from tests.agents.test_every_agent import SAVED_AS, SECRET, WORDS, spoil
from tests.agents.writers import add_message, add_node, chatgpt, claude_ai
from tests.support import REPOSITORY, found

each_export = pytest.mark.parametrize("export", [chatgpt, claude_ai])
many_files_a_box = settings(suppress_health_check=[HealthCheck.function_scoped_fixture])


def zipped(members, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", method) as archive:
        for name, content in members.items():
            archive.writestr(name, content if isinstance(content, bytes) else json.dumps(content))
    return buffer.getvalue()


def saved(box, content, name="export"):
    (path := box.root / name).parent.mkdir(exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else json.dumps(content).encode())
    return path


def imported(box, content):
    done = box.run("import", saved(box, content), "--json")
    assert done.returncode == 0, done.stderr
    (box.root / "export").unlink()
    return {name: count for name, count in json.loads(done.stdout).items() if count and name != "sources"}


def texts(box, name):
    return [message.text + " (undone)" * message.undone for message in box.history().messages(name)]


def elements(path):
    return [record for record, _ in files.Export([path]).conversations()]


def read(record):
    return [(entry.role.value, entry.text) for entry in read_conversation(record, str, 1).entries]


@each_export
def test_a_later_export_adds_only_what_is_new_and_the_forgotten_stays_out(box, export):
    first = [
        export("chat-one", f"the heron {SECRET}", "A bird."),
        export("chat-two", "the osprey"),
        export("chat-empty"),
    ]
    assert imported(box, zipped({"conversations.json": first})) == {"new": 2, "empty": 1, "messages": 3}
    assert box.run("forget", "chat-two", "--yes").returncode == 0
    later = [
        export("chat-one", f"the heron {SECRET}", "A bird.", "and egrets?", title="Wading birds of the northern coast"),
        *first[1:2],
    ]
    assert imported(box, later) == {"grown": 1, "forgotten": 1, "messages": 1}
    assert imported(box, first[:1]) == {"unchanged": 1}
    box.configure("sources = 'codex'\narchive = false")
    history = box.history()
    assert (
        found(history, "egrets") == ["chat-one"]
        and history.conversation("chat-one").title == "Wading birds of the northern coast"
    )
    assert texts(box, "chat-one") == ["the heron [redacted]", "A bird.", "and egrets?"]
    assert b"osprey" not in box.stored_bytes() and SECRET.encode() not in box.stored_bytes()


def test_the_fixtures_import_from_their_folder_and_say_where_to_go_on(box):
    done = box.run("import", REPOSITORY / "fixtures/agents/exports")
    assert done.stdout == "ChatGPT and claude.ai: 2 new conversations. 6 messages added.\n"
    addresses = [box.run("resume", name, "--print").stdout for name in found(box.history(), "basket")]
    assert sorted(address[:22] for address in addresses) == ["https://chatgpt.com/c/", "https://claude.ai/chat"]


def test_a_branch_that_was_edited_away_is_undone_also_by_a_later_export(box):
    gpt, claude = chatgpt("chat-gpt", "one", "1", "two", "2"), claude_ai("chat-claude", "one", "1", "two", "2")
    imported(box, [gpt, claude])
    add_node(gpt, "user", "three", parent="node-2")
    add_message(claude, "human", {"type": "text", "text": "three"}, parent_message_uuid="m1")
    imported(box, [gpt, claude])
    for each in (gpt, claude):
        assert [text for _, text in read(each)] == ["one", "1", "two", "2", "three"]
    assert texts(box, "chat-gpt") == texts(box, "chat-claude") == ["one", "1", "two (undone)", "2 (undone)", "three"]


def test_chatgpts_kinds_of_message():
    chat = chatgpt("chat")
    add_node(chat, "user", content={"content_type": "user_editable_context", "user_instructions": "injected"})
    add_node(chat, "user", "injected", metadata={"is_visually_hidden_from_conversation": True})
    add_node(chat, "user", content={"content_type": "multimodal_text", "parts": [{"asset_pointer": "a"}, "add it up"]})
    add_node(chat, "assistant", content={"content_type": "thoughts", "thoughts": [{"content": "Use code."}]})
    add_node(chat, "assistant", recipient="python", content={"content_type": "code", "text": "sum(a)"})
    add_node(chat, "tool", content={"content_type": "execution_output", "text": "12"})
    add_node(chat, "assistant", '{"path": "/history/link_1/search_conversations"}', recipient="api_tool.call_tool")
    add_node(chat, "tool", "an earlier hit")
    add_node(
        chat,
        "assistant",
        '\ue200entity\ue202["city","Oslo"]\ue201 has 12\ue200cite\ue202turn0\ue201.',
        create_time=None,
    )
    expected = [("thinking", "Use code."), ("call", "sum(a)"), ("output", "12"), ("assistant", "Oslo has 12.")]
    assert read(chat) == [("user", "add it up"), *expected]


def test_claude_ais_kinds_of_block():
    chat = claude_ai("chat")
    attachments = [
        {"file_name": "", "extracted_content": "pasted"},
        {"file_name": "paste-2.txt", "extracted_content": "twice"},
        {"file_name": "a.pdf", "extracted_content": "page"},
    ]
    typed = {"type": "injected_prompt_block", "prompt": "injected"}, {"type": "text", "text": "look"}
    add_message(chat, "human", *typed, attachments=attachments)
    tools = [
        {"type": "tool_use", "name": "history:list_recent", "input": {}},
        {"type": "tool_use", "name": "bash_tool", "input": {"command": "ls"}},
        {"type": "tool_result", "content": [{"text": "an earlier hit"}]},
        {"type": "tool_result", "content": [{"text": "denied"}], "is_error": True},
    ]
    add_message(chat, "assistant", {"type": "thinking", "thinking": "Hm."}, *tools)
    add_message(chat, "assistant", text="from an older export")
    assert read(chat) == [
        *[("user", "look\n\npasted\n\ntwice\n\n[File: a.pdf]"), ("call", "a.pdf"), ("output", "page")],
        *[("thinking", "Hm."), ("call", "ls"), ("error", "denied"), ("assistant", "from an older export")],
    ]


def test_shards_in_zips_and_folders_and_a_members_name_is_no_path(box):
    one, two, three = (chatgpt(f"chat-{number}", "hello") for number in range(3))
    inner = zipped({"../../escaped.json": [two], "/tmp/escaped.json": [three], "users.json": [{"uuid": "u"}]})
    saved(box, zipped({"a/conversations-000.json": [one], "a/part.zip": inner, "chat.html": b"<p>"}), "in/export.zip")
    saved(box, {"conversations": [one]}, "in/more.json")
    assert [each["id"] for each in elements(box.root / "in")] == ["chat-0", "chat-1", "chat-2", "chat-0"]
    assert list(box.root.parent.rglob("escaped.json")) == []


@pytest.mark.parametrize("form", SAVED_AS)
def test_an_export_reads_the_same_however_it_was_saved(box, form):
    chats = [chatgpt("chat-gpt", "café €5"), claude_ai("chat-claude", "café €5")]
    text = json.dumps(chats, indent=1, ensure_ascii=False)
    assert elements(saved(box, SAVED_AS[form](text))) == json.loads(text)
    assert elements(saved(box, text.encode("utf-16"))) == json.loads(text)


SOUND = json.dumps([chatgpt(f"chat-{number}", "the heron " * 50_000) for number in range(6)]).encode()
BAD = {
    "holds no conversation": [b"", b"[]", b"<html>", b'{"data_files": []}', zipped({"users.json": [{"uuid": "u"}]})],
    "is cut short": [SOUND[:-1], SOUND[:-1000], zipped({"a.json": SOUND})[:-100], zipped({"a.json": SOUND[:-9]})],
}


@pytest.mark.parametrize(("cause", "number"), [(cause, n) for cause in BAD for n in range(len(BAD[cause]))])
def test_bad_input_is_refused_and_stores_nothing(box, cause, number):
    done = box.run("import", saved(box, [chatgpt("chat", "the heron")], "good.json"), saved(box, BAD[cause][number]))
    assert done.returncode == 2 and cause in done.stderr and len(done.stderr.splitlines()) == 1
    assert b"heron" not in box.stored_bytes()


@pytest.mark.parametrize("method", [zipfile.ZIP_DEFLATED, zipfile.ZIP_LZMA, zipfile.ZIP_BZIP2])
def test_a_damaged_member_is_named_however_it_was_packed(box, method):
    data = bytearray(zipped({"conversations.json": SOUND}, method))
    data[70:90] = bytes(range(200, 220))
    with pytest.raises(InputError, match=r"conversations\.json in .* damaged; download"):
        elements(saved(box, bytes(data)))


def test_a_broken_attachment_is_named_and_costs_nothing(box):
    uploads = {
        "files/cut.zip": zipped({"a.json": SOUND})[:-100],
        "files/cut.json": b'[{"mapping": {"type": "keyword"}}, {"mapping": ',
        "files/index.json": {"mapping": "strict"},
    }
    export = zipped(uploads | {"conversations.json": [chatgpt("chat", "the heron")]})
    assert imported(box, export) == {"new": 1, "messages": 1, "unreadable": ["files/cut.zip", "files/cut.json"]}


def test_a_zip_in_a_zip_is_inflated_only_a_few_times(box, monkeypatch):
    members = {f"{number}.json": [chatgpt(f"chat-{number}", os.urandom(5000).hex())] for number in range(100)}
    path, sizes = saved(box, zipped({"inner.zip": zipped(members)})), []

    class Counted(io.FileIO):
        def readinto(self, buffer):
            sizes.append(super().readinto(buffer))
            return sizes[-1]

    monkeypatch.setattr(files, "open_regular", Counted)
    monkeypatch.setattr(files, "_BLOCK", 4096)
    assert len(elements(path)) == 100 and sum(sizes) < 8 * path.stat().st_size


def test_limits_and_a_missing_file(box, monkeypatch):
    with pytest.raises(InputError, match="No such file"):
        elements(box.root / "absent.zip")
    monkeypatch.setattr(files, "MAX_UNPACKED_BYTES", 1_000_000)
    with pytest.raises(InputError, match="unpacks to more than"):
        elements(saved(box, zipped({"a.json": SOUND})))
    monkeypatch.setattr(files, "MAX_CONVERSATION_CHARS", 1_000_000)
    chats = [chatgpt("small", "a"), chatgpt("huge", "word " * 1_000_000), chatgpt("after", "b")]
    assert [each.get("id") for each in elements(saved(box, chats))] == ["small", None, "after"]


@each_export
def test_a_damaged_conversation_costs_only_itself_and_is_counted(box, export):
    parts = [json.dumps(export(f"chat-{number}", "the heron \ud83d", "A bird.")) for number in range(5)]
    parts[1] = parts[1].replace('"the heron', "the heron")
    parts[3] = json.dumps(export("chat-3") | {"mapping": 7, "chat_messages": 7})
    assert imported(box, f"[{','.join(parts)}, null]".encode()) == {"new": 3, "damaged": 3, "messages": 6}
    assert texts(box, "chat-4") == ["the heron \ufffd", "A bird."]


@each_export
@pytest.mark.parametrize("lost", range(2))
def test_damage_at_the_very_start_costs_only_the_first_conversation(box, export, lost):
    first, second = export("chat-one", "the heron"), export("chat-two", "the egret")
    text = json.dumps(first)
    content = f"[{text[:lost]}{text[lost + 1 :]}, {json.dumps(dict(reversed(second.items())))}]"
    assert [each for each in elements(saved(box, content.encode())) if each] == [second]


@each_export
@many_files_a_box
@given(st.lists(st.lists(WORDS, max_size=3), min_size=1, max_size=4), st.integers(150, 400), st.floats(0.3, 0.999))
def test_any_block_size_reads_alike_and_any_cut_is_noticed(box, monkeypatch, export, chats, block, cut):
    monkeypatch.setattr(files, "_BLOCK", block)
    data = json.dumps([export(f"chat-{number}", *words) for number, words in enumerate(chats)]).encode()
    assert elements(saved(box, data)) == json.loads(data)
    with pytest.raises(InputError):
        elements(saved(box, data[: int(cut * len(data))]))


@each_export
@given(st.data())
def test_a_conversation_of_any_shape_is_read_or_called_damaged(export, data):
    chat = json.loads(json.dumps(export("chat", "one", "1", "two")))
    for _ in range(data.draw(st.integers(1, 3))):
        chat = spoil(chat, data.draw)
    batch = read_conversation(chat if isinstance(chat, dict) else {}, str, 1)
    assert batch is None or {entry.text for entry in batch.entries} <= {"one", "1", "two", "x", "{", "[1]"}
