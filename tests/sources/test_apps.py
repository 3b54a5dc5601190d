"""Claude Code as apps drive it: preambles, editors, images, Claude Desktop and Cowork."""

from datetime import timedelta

import pytest

from history_mcp.core.batch import Batch, Position
from history_mcp.core.model import Entry, Role
from history_mcp.sources import format_named
from history_mcp.sources.claude_code.desktop import CODE_SESSIONS, COWORK_SESSIONS, app_folders
from tests.agents.test_every_agent import each_agent
from tests.agents.test_typed import PREAMBLE, save
from tests.agents.writers import turn_on
from tests.sources.reading import attach, batches, said, texts
from tests.support import found

IMAGE = {"type": "image", "source": {"type": "base64", "data": "QUJD"}}
COMMITTED = "[main 4f2a9c1] Round it"


def text(words):
    return {"type": "text", "text": words}


def test_what_an_app_adds_to_a_prompt_is_left_out(box):
    talk = box.talk().user(f"{PREAMBLE}Why twice?").user([text("See it"), text('<context ref="a">\nx\n</context>')])
    talk.user("<uploaded_files><file><file_path>/u/a.pdf</file_path></file></uploaded_files>\nSum up")
    talk.user(f"{PREAMBLE}I typed this", promptSource="typed")
    assert texts(box, talk) == ["Why twice?", "See it", "Sum up\n\n[File: a.pdf]", f"{PREAMBLE}I typed this"]


def test_images_and_documents_leave_a_mark(box):
    talk = box.talk().user([IMAGE]).claude("A chart.").user([text("[Image #1]"), IMAGE]).claude("Another.")
    talk.user([text("[Image #2] and this"), IMAGE, {"type": "document", "title": "a.pdf"}]).user([IMAGE], isMeta=True)
    attach(talk.tool("Read", {"file_path": "/a.png"}, [IMAGE]), [IMAGE])
    assert [each for each in said(box, talk) if each[0] in ("user", "output")] == [
        ("user", "[Image]"),
        ("user", "[Image]"),
        ("user", "[Image #2] and this\n\n[File: a.pdf]"),
        ("output", "[Image]"),
        ("user", "[Image]"),
    ]


def test_a_placeholder_is_no_title(box):
    first = box.talk().user([IMAGE]).claude("A chart.").user([text("Why does the footer overlap?"), IMAGE])
    assert box.history().conversation(first.id).title == "Why does the footer overlap?"


def test_a_commit_made_with_a_shell_escape_counts(box):
    talk = box.talk().user("<bash-input>git commit -am 'Round it'</bash-input>")
    box.history()
    talk.user(f"<bash-stdout>{COMMITTED}</bash-stdout><bash-stderr></bash-stderr>")
    assert said(box, talk) == [("user", "!git commit -am 'Round it'"), ("output", COMMITTED)]
    assert [commit.sha for commit in box.history().conversation(talk.id).commits] == ["4f2a9c1"]


@each_agent
def test_so_does_one_under_any_other_agent(box, agent):
    turn_on(box, agent.source)
    talk = agent(box.root).shell_escape("git commit -am 'Round it'", COMMITTED)
    history = box.history()
    assert [message.text for message in history.messages(talk.id)] == ["!git commit -am 'Round it'", COMMITTED]
    assert [commit.sha for commit in history.conversation(talk.id).commits] == ["4f2a9c1"]


@pytest.mark.parametrize(
    ("prompts", "pause", "automated"),
    [
        (["Why is it slow?", "Then add the index."], 90, False),
        (["Why is it slow?", "Then add the index."], 1, True),
        ([f"{PREAMBLE}Why is it slow?"], 0, False),
        (["Explain [@a.py](file:///a.py)"], 0, False),
        (["Take notes.", *(f"Event {number} was seen in the other session." for number in range(3))], 90, True),
        (["You are an observer.", "<event>a</event>", "Sum up."], 90, True),
        (["Upgrade every package."], 0, True),
        (["<system-reminder>Mind the rules.</system-reminder>\nUpgrade every package."], 0, True),
    ],
)
def test_an_editor_is_told_from_a_script_also_in_an_archive(box, prompts, pause, automated):
    talk = box.talk()
    for prompt in prompts:
        talk.user(prompt, entrypoint="sdk-ts").claude("Done.")
        talk.now += timedelta(seconds=pause)
    [batch] = batches(box, talk)
    assert batch.automated is automated
    for entry, prompt in zip(batch.entries[::2], prompts, strict=True):
        entry.text = prompt
    archived = Batch(Position(), "id", batch.entries)
    format_named("claude-code").upgrade(archived)
    assert archived.automated is (None if automated else False)


@pytest.mark.parametrize("source", ["claude-code", "codex", "gemini", "copilot", "opencode"])
def test_an_archived_prompt_loses_its_preamble(source):
    entries = [Entry(Role.USER, words, 1, "1") for words in (f"{PREAMBLE}Why twice?", PREAMBLE.strip())]
    format_named(source).upgrade(Batch(Position(), "id", entries))
    assert [entry.text for entry in entries if entry.role is Role.USER] == ["Why twice?"]


def test_a_title_given_in_claude_desktop_is_followed(box):
    talk, record = box.talk().user("The totals are wrong."), app_folders()[0] / CODE_SESSIONS / "a/b/local_1.json"
    save(record, {"cliSessionId": talk.id, "title": "Totals on the last page", "titleSource": "auto"})
    history = box.history()
    assert history.conversation(talk.id).title == "Totals on the last page"
    save(record, {"cliSessionId": talk.id, "title": "Audit", "titleSource": "user"})
    history.refresh()
    assert history.conversation(talk.id).title == "Audit" and found(history, "audit") == [talk.id]


def test_cowork_is_named_until_it_is_read(box):
    session, talk = app_folders()[0] / COWORK_SESSIONS / "a/b/local_1", box.talk("/sessions/calm-otter")
    (session.parents[2] / "skills-plugin").mkdir(parents=True)
    assert "Cowork" not in box.run("status").stdout
    moved = session / ".claude/projects/-sessions-calm-otter" / talk.path.name
    moved.parent.mkdir(parents=True)
    talk.user("Sort the ocelot receipts.").path.rename(moved)
    record = {"title": "Receipts of the trip", "userSelectedFolders": ["/home/ann/Trips"]}
    assert "not read: Cowork" in box.run("status").stdout

    turn_on(box, "cowork")
    assert box.history().conversation(talk.id).project == ""
    save(session.with_suffix(".json"), record)  # the app writes it after the first reply
    conversation = box.history().conversation(talk.id)
    assert (conversation.source, conversation.project) == ("cowork", "/home/ann/Trips")
    assert conversation.title == "Receipts of the trip" and found(box.history(), "ocelot") == [talk.id]
    assert "look for its title in Cowork" in box.run("resume", talk.id).stderr
    assert format_named("cowork").identify(session.parents[2], f"{session}.json").path == str(moved)


def test_a_preamble_is_left_out_though_the_app_says_that_a_person_sent_it(box):
    talk = box.talk().user(f"{PREAMBLE}Why twice?", origin={"kind": "human"}, entrypoint="sdk-ts", promptSource="sdk")
    assert texts(box, talk) == ["Why twice?"]


def test_a_preamble_is_no_part_of_a_commands_arguments_or_of_a_forks_title(box):
    talk = box.talk().user(f"<command-name>/review</command-name><command-args>{PREAMBLE}the cart</command-args>")
    talk.append({"type": "custom-title", "customTitle": "<system_instruction> You run ins (Fork)"})
    assert texts(box, talk) == ["/review the cart"] and not batches(box, talk)[0].titles


@pytest.mark.parametrize(
    ("folder", "prompt", "tool", "automated"),
    [
        ("/work/shop", "Why is it slow?", "Read", True),
        ("/work/shop", "Why is it slow?", "mcp__acp__Read", False),
        ("/Users/ann/conductor/workspaces/shop/oslo", "Why is it slow?", "Read", False),
        ("/Users/ann/conductor/workspaces/shop/oslo", "You are an observer.", "Read", True),
    ],
)
def test_one_plain_prompt_is_a_persons_if_an_editor_shows_otherwise(box, folder, prompt, tool, automated):
    talk = box.talk(folder).user(prompt, entrypoint="sdk-ts").tool(tool, {"file_path": "/a.py"}, "x")
    assert box.history().conversation(talk.id).automated is automated


def test_a_shell_escape_and_its_output_may_be_two_blocks(box):
    talk = box.talk().user([text("<bash-input>ls</bash-input>"), text("<bash-stdout>a.py</bash-stdout>")])
    assert said(box, talk) == [("user", "!ls"), ("output", "a.py")]
