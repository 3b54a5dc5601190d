"""The other coding agents' edits are replayed and checked too."""

import pytest

from history_mcp.core.edits import apply_edits
from history_mcp.sources.parts import edits_in_patch
from tests.agents.writers import AGENTS, Codex, Copilot, Gemini, OpenCode, turn_on
from tests.files.editing import PATH, START, Disk

EDITED = START.replace("DELAY = 3", "DELAY = 8")


def history_of(box, talk):
    turn_on(box, talk.source)
    return box.history()


def patched(talk, body):
    call = f"call_{talk.lines}"
    talk.item("custom_tool_call", name="apply_patch", call_id=call, input=f"*** Begin Patch\n{body}*** End Patch\n")
    return talk.item("custom_tool_call_output", call_id=call, output="Success. Updated the following files:")


@pytest.mark.parametrize("agent", AGENTS)
def test_each_agents_edit_follows_on_from_claude_codes(box, agent):
    Disk(box.talk(days_ago=5000), None).write(START)
    talk = agent(box.root).user("Wait longer.").edit(PATH, "DELAY = 3", "DELAY = 8")
    history = history_of(box, talk)
    found = history.recover(PATH)
    assert (found.text, found.version.basis, found.version.reason.request.text) == (EDITED, "replayed", "Wait longer.")
    assert history.blame(PATH, EDITED)[4].author.conversation.id == talk.id


def test_codex_reads_with_the_shell_and_moves_and_deletes_with_patches(box):
    lines = START.splitlines(keepends=True)
    talk = Codex(box.root).user("Move it.").run("sed -n '1,3p' retry.py", "".join(lines[:3]))
    talk.run("sed -n '4,200p' retry.py", "".join(lines[3:]))
    patched(talk, "*** Update File: retry.py\n*** Move to: lib/waiting.py\n@@\n RETRIES = 3\n-DELAY = 3\n+DELAY = 8\n")
    patched(talk, "*** Delete File: lib/waiting.py\n")
    history = history_of(box, talk)
    assert (history.recover("retry.py").text, history.recover("lib/waiting.py").text) == (START, EDITED)
    assert [each.kind for each in history.file_versions("waiting.py")] == ["edit", "delete"]


def test_an_output_that_was_cut_short_is_no_base(box):
    talk = Codex(box.root).user("Go.").run("cat retry.py", START.replace("gateway", "…90 tokens truncated…"))
    assert history_of(box, talk.edit(PATH, "DELAY = 3", "DELAY = 8")).recover(PATH).text is None


def test_opencode_and_copilot_number_what_they_read(box):
    numbered = "".join(f"{number}: {line}\n" for number, line in enumerate(START.splitlines(), 1))
    output = f"<path>{PATH}</path>\n<content>\n{numbered}\n(End of file - total 5 lines)\n</content>"
    OpenCode(box.root).user("Go.").tool("read", {"filePath": PATH}, output).edit(PATH, "DELAY = 3", "DELAY = 8")
    other = "/work/shop/cart.py"
    viewed = Copilot(box.root).user("Go.").tool("view", {"path": other}, numbered.replace(": ", ". ") + "6. ")
    viewed.edit(other, "DELAY = 3", "DELAY = 8")
    box.configure('sources = ["opencode", "copilot"]')
    history = box.history()
    assert history.recover(PATH).text == history.recover(other).text == EDITED


def test_gemini_records_the_whole_file(box):
    talk = Gemini(box.root).user("Go.")
    call = {
        "id": "replace_1",
        "name": "replace",
        "args": {"file_path": PATH, "old_string": "DELAY=3", "new_string": "DELAY=8"},
        "status": "success",
        "result": [{"functionResponse": {"response": {"output": "Modified."}}}],
        "resultDisplay": {"originalContent": START, "newContent": EDITED},
    }
    talk.message("gemini", "", toolCalls=[call])
    found = history_of(box, talk).recover(PATH)
    assert (found.text, found.version.exact) == (EDITED, True)


@pytest.mark.parametrize(
    ("hunks", "expected"),
    [
        ("@@ def b():\n-    pass\n+    go()\n", "def a():\n    pass\ndef b():\n    go()\n"),
        ("@@\n-    pass\n+    go()\n*** End of File\n", "def a():\n    pass\ndef b():\n    go()\n"),
        ("@@\n-pass\n+    go()\n@@\n+end\n", "def a():\n    go()\ndef b():\n    pass\nend\n"),
        ("@@\n def c():\n+    go()\n", None),
    ],
)
def test_a_patch_is_placed_as_codex_places_it(hunks, expected):
    edits = edits_in_patch(f"*** Begin Patch\n*** Update File: a.py\n{hunks}*** End Patch\n")
    assert apply_edits("def a():\n    pass\ndef b():\n    pass", edits) == expected
