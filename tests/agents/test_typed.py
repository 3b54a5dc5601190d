"""Every word that the person typed, and nothing that they did not, in Gemini, Copilot, OpenCode and the exports."""

import json

import pytest

from history_mcp.sources.times import milliseconds
from history_mcp.sources.typed import without_wrappers
from tests.agents import test_import
from tests.agents.test_every_agent import each_agent, entries, read
from tests.agents.writers import (
    CWD,
    Copilot,
    Gemini,
    OpenCode,
    OpenCode2,
    add_message,
    add_node,
    chatgpt,
    claude_ai,
    new_id,
    said,
    turn_on,
)
from tests.support import found

PREAMBLE = "<system_instruction>\nYou run inside an app.\n</system_instruction>\n\n"


def typed(source):
    return [entry.text for entry in entries(read(source)) if entry.role == "user"]


def save(path, value):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(value, indent=2))


@each_agent
def test_an_apps_preamble_is_not_the_prompt(box, agent):
    agent(box.root).user(f"{PREAMBLE}Why twice?").user(PREAMBLE)
    assert typed(agent.source) == ["Why twice?"]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        (f"{PREAMBLE}<system-instruction>Rename it.</system-instruction>\nGo", "Go"),
        ("Go\n\n<system-reminder>\nBe brief.\n</system-reminder>\n", "Go"),
        ("<baton>\nYou are running inside Baton, a Mac app.\n</baton>\nGo", "Go"),
        ("<system>You're working within the Relay editor.</system>\n<user_query>\nGo\n</user_query>", "Go"),
        ("<SYSTEM_INSTRUCTIONS>Be brief.</SYSTEM_INSTRUCTIONS>\n\n---\nGo", "Go"),
        (
            '<relay-system-prompt v="2">Be brief.</relay-system-prompt>Go\n<todo_reminder>Two.</todo_reminder>',
            "Go",
        ),
        ("Go\n\n<RELAY_SYSTEM_MESSAGE>\nThe user is viewing a.md\n</RELAY_SYSTEM_MESSAGE>", "Go"),
        ("<environment_context>/work</environment_context>\nGo", "Go"),
        ("<system_instruction>Ours ends in `</system_instruction>`.</system_instruction>\nGo", "Go"),
        ("<context>You are running in Docker.</context> Go", None),
        ("<design_system>Blue on white.</design_system> Go", None),
        ("<system_prompt>You are a poet.</system_prompt> Why does this fail?", None),
        ("Go\n<app_context>a</app_context> or <app_context>b</app_context>", None),
        ("What is <system_instruction>x</system_instruction> for?", None),
        ("<instructions>Be brief.</instructions> Go", None),
        ("<system_instruction> is never closed. </b>", None),
    ],
)
def test_only_a_wrapper_at_either_end_is_dropped(text, kept):
    assert without_wrappers(text) == (kept or text)


def test_geminis_nudges_do_not_repeat_the_prompt(box):
    talk, shown = Gemini(box.root).user("Fix it"), [{"text": "Fix it"}]
    for sent in ("System: Potential loop detected.", "System: Please continue.", "A hook wants tests.", "Fix it"):
        talk.message("user", [{"text": sent}], displayContent=shown)
    talk.message("user", [{"text": "System: is down"}], displayContent=[{"text": "System: is down"}])
    talk.message("user", [{"inlineData": {"mimeType": "image/png", "data": "QQ=="}}])
    assert typed("gemini") == ["Fix it", "Fix it", "System: is down", "[Image]"]


def test_geminis_sandbox_folder_is_read(box):
    Gemini(box.root / ".cache").user("In the sandbox")
    assert typed("gemini") == ["In the sandbox"]


def test_opencodes_commands_comments_files_and_plugins(box):
    comment = "The user made the following comment regarding lines 3 through 5 of a.py: Too: slow"
    noted = {"opencodeComment": {"path": "b.py", "selection": {"startLine": 7}, "comment": "Why?"}}
    talk = OpenCode(box.root).message("user", {"type": "subtask", "command": "review", "prompt": "Do.\n\nInput: main"})
    talk.message("user", {"type": "text", "synthetic": True, "text": comment})
    talk.message("user", {"type": "text", "synthetic": True, "text": "x", "metadata": noted})
    talk.message("user", {"type": "file", "mime": "image/png", "filename": "shot.png"})
    talk.user("Done.\n<!-- OMO_INTERNAL_INITIATOR -->").user("[SYSTEM DIRECTIVE: TODO CONTINUATION]\nGo on.")
    talk.user("[search-mode]\nSearch hard.\n\n---\n\nFind it")
    assert typed("opencode") == ["/review main", "a.py:3: Too: slow", "b.py:7: Why?", "[Image: shot.png]", "Find it"]


def test_opencode_with_new_messages_and_old_sessions(box):
    class Mixed(OpenCode2):
        sessions = "session"

    Mixed(box.root).user("the okapi")
    assert typed("opencode") == ["the okapi"]


def test_opencodes_json_files_are_read_unless_they_were_moved(box):
    turn_on(box, "opencode")
    moved, storage = OpenCode(box.root).user("the tapir"), box.root / ".local/share/opencode/storage"
    for name, text, parent in (
        (moved.id, "stale", None),
        ("ses_old", "the okapi", None),
        ("ses_sub", "task", "ses_old"),
    ):
        save(storage / f"session/global/{name}.json", {"directory": CWD, "title": "Queue", "parentID": parent})
        save(storage / f"message/{name}/msg_{name}.json", {"role": "user", "time": {"created": 1_780_000_000_000}})
        save(storage / f"part/msg_{name}/prt_1.json", {"type": "text", "text": text})
    history = box.history()
    old = history.conversation("ses_old")
    assert (said(history, old), said(history, old, "ses_sub")) == ([("user", "the okapi")], [("task", "task")])
    assert (old.project, said(history, moved)) == (CWD, [("user", "the tapir")])
    save(storage / "part/msg_ses_old/prt_1.json", {"type": "text", "text": "scrubbed"})
    history.refresh()
    assert said(history, old) == [("user", "scrubbed")]


def test_status_names_the_sessions_that_only_opencodes_oldest_layout_has(box):
    moved, folder = OpenCode(box.root).user("the tapir"), box.root / ".local/share/opencode"
    save(folder / "storage/session/global/ses_copied.json", {})
    for name in (moved.id, "ses_copied"):
        save(folder / f"project/work-shop/storage/session/info/{name}.json", {})
    history = box.history()
    assert "Found and not read" not in " ".join(history.status().notices)
    save(folder / "project/global/storage/session/info/ses_left.json", {})
    assert f"1 OpenCode session in {folder / 'project'}" in " ".join(history.status().notices)


def test_copilots_first_layout(box):
    name, call = new_id(), {"callId": "c", "name": "bash", "arguments": {"command": "ls"}}
    timeline = [
        {"type": "info", "text": f"Folder {CWD} has been added to trusted folders."},
        {"type": "user", "id": "1", "text": "List it", "expandedText": "injected"},
        {"type": "tool_call_completed", "id": "2", **call, "result": {"type": "success", "log": "a.py"}},
        {"type": "copilot", "id": "3", "text": "One file."},
    ]
    save(box.root / f".copilot/history-session-state/session_{name}_1759000000000.json", {"timeline": timeline})
    [batch] = read("copilot")
    assert (batch.conversation, batch.cwd) == (name, CWD)
    assert [entry.text for entry in batch.entries] == ["List it", "ls", "a.py", "One file."]


def test_a_copilot_fork_continues_its_original(box):
    turn_on(box, "copilot")
    original, fork = Copilot(box.root).user("the puffin").reply("A bird."), Copilot(box.root)
    with fork.path.open("a") as file:
        file.writelines(original.path.read_text().splitlines(keepends=True)[1:])
    fork.event("user.message", content="", attachments=[{"type": "file", "displayName": "plan.pdf"}])
    history = box.history()
    assert history.conversation(fork.id).continues == original.id and len(found(history, "puffin")) == 1
    assert said(history, fork)[-1] == ("user", "[File: plan.pdf]")


def test_long_outputs_are_read_from_their_files(box):
    saved = box.root / "1775-copilot-tool-output-ron47y.txt"
    saved.write_text("all of it")
    (box.root / "private.txt").write_text("not an output")
    stub = "Output too large to read at once (34.3 KB). Saved to: {}\nPreview: some"
    Copilot(box.root).run("make", stub.format(saved)).run("make", stub.format(box.root / "private.txt"))
    talk = OpenCode(box.root).tool("bash", {"command": "make"}, "some", outputPath="/elsewhere/tool_1")
    save(talk.path.with_name("tool-output") / "tool_1", 12345)
    assert [entry.text[:9] for entry in entries(read("copilot")) if entry.role == "output"] == [
        "all of it",
        "Output to",
    ]
    assert entries(read("opencode"))[-1].text == "12345"
    saved.unlink()
    assert [entry.preview for entry in entries(read("copilot")) if entry.role == "output"] == [True, False]


def test_chatgpts_research_report_and_uploads():
    chat = chatgpt("chat")
    upload = {"name": "budget.xlsx", "mime_type": "application/vnd.ms-excel"}
    add_node(chat, "user", "Add up", metadata={"attachments": [upload]})
    add_node(
        chat, "user", content={"content_type": "multimodal_text", "parts": [{"content_type": "image_asset_pointer"}]}
    )
    state = json.dumps({"report_message": {"content": {"parts": ["# Findings\ue200cite\ue201"]}}})
    for _ in range(2):
        add_node(chat, "tool", metadata={"chatgpt_sdk": {"widget_state": state}})
    expected = [("user", "Add up\n\n[File: budget.xlsx]"), ("user", "[Image]"), ("assistant", "# Findings")]
    assert test_import.read(chat) == expected


def test_claude_ais_uploads():
    chat = claude_ai("chat")
    add_message(chat, "human", files=[{"file_name": "shot.png", "file_kind": "image"}, {"file_name": "a.pdf"}])
    assert test_import.read(chat) == [("user", "[Image: shot.png] [File: a.pdf]")]


def test_a_gemini_prompt_may_begin_like_a_nudge(box):
    first, second = "System: Ubuntu. Can you fix the build?", "System: macOS. The same fault, as you see."
    Gemini(box.root).user(first).user("System: Please continue.").user(second)
    assert typed("gemini") == [first, second]


def test_a_time_in_fractional_seconds_may_be_written_as_text():
    assert [milliseconds(text) for text in ("1714585031.15", "9" * 400, ".")] == [1_714_585_031_150, 0, 0]


@pytest.mark.parametrize(("shown", "sent"), [("/review main", "Review main."), ("See @./a.py", "See @a.py")])
def test_a_gemini_hook_does_not_repeat_a_prompt_that_was_expanded(box, shown, sent):
    talk = Gemini(box.root)
    for part in ({"text": sent}, {"text": "A hook wants tests."}, {"functionResponse": {}}, {"text": sent}):
        talk.message("user", [part], displayContent=[{"text": shown}])
    assert typed("gemini") == [shown, shown]


def test_opencodes_plugins_leave_what_the_person_typed(box):
    question = "Why does <!-- OMO_INTERNAL_INITIATOR --> show up?"
    command = "<auto-slash-command>\n# /fix Command\n\n{}**Scope**: user\n\n---\n\nDo it.\n</auto-slash-command>"
    talk = OpenCode(box.root).user(question).user("[BACKGROUND TASK COMPLETED] It took 3 s.")
    talk.user(command.format("**User Arguments**: the cart\nand its tax\n\n")).user(command.format(""))
    talk.message("user", {"type": "subtask", "command": "review", "prompt": "Input: main\nand docs\n\n---\n\nDo."})
    assert typed("opencode") == [question, "/fix the cart\nand its tax", "/fix", "/review main\nand docs"]


@each_agent
@pytest.mark.parametrize(("title", "kept"), [(PREAMBLE[:30], []), (f"{PREAMBLE}Why twice?", ["Why twice?"])])
def test_a_title_cut_from_the_first_prompt_has_no_preamble(box, agent, title, kept):
    agent(box.root).user("Why twice?").title(" ".join(title.split()))
    assert [each.text for each in read(agent.source)[0].titles] == kept


def test_copilots_first_layout_is_excluded_by_its_files_if_it_names_no_project(box):
    box.configure("sources = ['copilot']\nexclude_projects = ['private']")
    for folder in ("private", "shop"):
        view = {"type": "tool_call_requested", "name": "view", "arguments": {"path": f"/work/{folder}/a.py"}}
        timeline = [{"type": "user", "text": f"the {folder} puffin"}, view]
        save(box.root / f".copilot/history-session-state/session_{folder}.json", {"timeline": timeline})
    assert found(box.history(), "puffin") == ["shop"]
