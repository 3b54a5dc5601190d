import os

import pytest

from history_mcp.masking import Redactor
from history_mcp.sources.claude_code.calls import files_named
from history_mcp.sources.text import MAX_TOOL_CHARS, tool_text
from tests.sources.reading import batches, entries, said, texts

DECLINED = "The user doesn't want to proceed with this tool use. The tool use was rejected. "


def test_a_call_begins_with_its_gist(box):
    talk = box.talk().tool("Edit", {"old_string": "a", "new_string": "b", "file_path": "/x/y.py"}, "no", failed=True)
    talk.tool("mcp__db__run", {"options": {"dry": True, "tables": ["a", "b"]}}, '{"rows": [{"id": 1}]}')
    found = entries(box, talk)
    assert [(entry.role, entry.tool, entry.text) for entry in found] == [
        ("call", "Edit", "/x/y.py\nold_string: a\nnew_string: b"),
        ("error", "Edit", "no"),
        ("call", "mcp__db__run", "dry: true\ntables: a\ntables: b"),
        ("output", "mcp__db__run", "id: 1"),
    ]
    assert found[0].files == (("/x/y.py", True),)


@pytest.mark.parametrize(
    ("tool", "arguments", "expected"),
    [
        ("Read", {"file_path": "C:\\a\\LICENSE"}, {"C:\\a\\LICENSE": False}),
        ("NotebookEdit", {"notebook_path": "a.ipynb"}, {"a.ipynb": True}),
        ("Grep", {"pattern": "x", "path": "src/a.py"}, {"src/a.py": False}),
        ("Grep", {"pattern": "x", "path": "src"}, {}),
        (
            "Bash",
            {"command": "cat ./a.py 'b/c.ts' | sort > out.txt"},
            {"a.py": False, "b/c.ts": False, "out.txt": True},
        ),
        ("Bash", {"command": "sed -i s/a/b/ a.py && pytest t.py"}, {"a.py": True, "t.py": False}),
        ("Bash", {"command": "cat > a.py <<'E'\nimport os.path\nE"}, {"a.py": True}),
        ("Bash", {"command": "curl https://x.org/a.js example.com; mix phx.server; echo a.py 3.12 *.md"}, {}),
    ],
)
def test_files(tool, arguments, expected):
    assert dict(files_named(tool, arguments)) == expected


@pytest.mark.parametrize(
    ("tool", "output", "expected"),
    [
        ("Read", "     1→a\n     2→  b\n\n<system-reminder>\nMind it.\n</system-reminder>", "a\n  b"),
        ("Read", "9\t1\tx\n10\t2\ty", "1\tx\n2\ty"),
        (
            "Read",
            '1\ttag = "<system-reminder>"\n2\tx\n<system-reminder>y</system-reminder>',
            'tag = "<system-reminder>"\nx',
        ),
        ("Bash", "1\ta\n2\tb", "1\ta\n2\tb"),
        ("Bash", '{"a": 1}', '{"a": 1}'),
        ("Edit", "<tool_use_error>Not found.</tool_use_error>", "Not found."),
        ("BashOutput", "<status>running</status>\n\n<stdout>\nready\n</stdout>", "status: running\n\nready"),
        (
            "Task",
            [{"type": "text", "text": "Done."}, {"type": "text", "text": "agentId: a1\n<usage>1</usage>"}],
            "Done.",
        ),
        ("Read", "The log shows that the user said: no", "The log shows that the user said: no"),
    ],
)
def test_output(box, tool, output, expected):
    assert said(box, box.talk().tool(tool, {}, output))[1:] == [("output", expected)]


@pytest.mark.parametrize(
    ("output", "fields", "expected"),
    [
        (DECLINED + "To tell you how to proceed, the user said:\nkeep it", {}, ("user", "keep it")),
        ("Denied. The user provided the following reason for the rejection: keep it", {}, ("user", "keep it")),
        (DECLINED, {"userFeedback": "keep it"}, ("user", "keep it")),
        (DECLINED, {"userFeedback": "The user wants to clarify these questions. Ask them."}, ("error", "(declined)")),
        (DECLINED + "STOP and wait.", {}, ("error", "(declined)")),
        ("test failed: the user said: hello", {}, ("error", "test failed: the user said: hello")),
    ],
)
def test_refusals(box, output, fields, expected):
    assert said(box, box.talk().tool("Bash", {}, output, failed=True, **fields))[1:] == [expected]


def test_answers(box):
    result = {"answers": {"Which?": "Okapi", "And?": ["a", "b"]}, "annotations": {"Which?": {"notes": "it is small"}}}
    talk = box.talk().tool("AskUserQuestion", {}, "Your questions have been answered.", toolUseResult=result)
    talk.tool("AskUserQuestion", {}, 'User has answered your questions: "A?"="x", "B?"="y". You can now continue.')
    assert said(box, talk)[1::2] == [("user", "Okapi\nit is small\na, b"), ("user", "x\ny")]


@pytest.mark.parametrize(
    ("tool", "ours"),
    [
        ("mcp__anything__search_conversations", True),
        ("mcp__plugin_history-mcp_memory__recall", True),
        ("mcp__brain__recall", True),
        ("mcp__brain__remember", False),  # ours takes no query
        ("mcp__calendar__ask", False),
    ],
)
def test_our_own_tools_mark_their_prompt_across_appends(box, tool, ours):
    talk = box.talk().user("Find it.", uuid="question")
    [first] = batches(box, talk)
    talk.claude([{"type": "tool_use", "id": "t", "name": tool, "input": {"query": "x"}}])
    [second] = batches(box, talk, first.position)
    [third] = batches(box, talk.user([{"type": "tool_result", "tool_use_id": "t", "content": "hits"}]), second.position)
    assert second.questions == (["question"] if ours else [])
    assert len(second.entries + third.entries) == (0 if ours else 2)


def test_long_output_keeps_its_ends_and_its_errors(box):
    lines = [f"\x1b[32mstep {n} is fine\x1b[0m" for n in range(40_000)]
    lines[20_000] = "FATAL: quokka not found"
    text = texts(box, box.talk().tool("Bash", {}, "\n".join(lines)))[1]
    assert text.startswith("step 0 is") and text.endswith("step 39999 is fine") and len(text) < MAX_TOOL_CHARS
    assert "characters left out, but for these lines:\nFATAL: quokka not found\n…]\nstep " in text


def test_no_cut_leaves_part_of_a_secret():
    redact = Redactor(())
    for shift in range(0, 45, 7):
        text = tool_text(["x" * shift + (" ghp_" + "Zq7Lm2Xv8Kp3Wz9Nb5" + "Rt4Hc6Jd1Fg0Ys7Ue2") * 4000], redact)
        assert "left out" in text and "Zq7" not in text and "Ue2" not in text


def stub(path):
    return f"<persisted-output>\nOutput too large. Full output saved to: {path}\n\nPreview:\nstart\n</persisted-output>"


def test_spilled_output_is_read_from_the_conversations_own_folder(box):
    talk = box.talk()
    folder = talk.path.parent / talk.id / "tool-results"
    folder.mkdir(parents=True)
    (folder / "a.txt").write_bytes(b"whole \xff output")
    for thread in (talk, talk.subagent().user("Go.")):
        thread.tool("Bash", {}, stub("C:\\Users\\elsewhere\\tool-results\\a.txt"))
        assert texts(box, thread)[-1] == "whole \ufffd output"


@pytest.mark.parametrize("way", ["absolute", "dots", "link", "linked folder", "fifo"])
def test_spilled_output_is_never_read_from_elsewhere(box, way):
    talk = box.talk()
    folder, outside = talk.path.parent / talk.id / "tool-results", talk.path.parent / "other" / "tool-results"
    outside.mkdir(parents=True)
    (outside / "a.txt").write_text("private")
    folder.parent.mkdir()
    folder.symlink_to(outside) if way == "linked folder" else folder.mkdir()
    if way == "link":
        (folder / "a.txt").symlink_to(outside / "a.txt")
    if way == "fifo":
        os.mkfifo(folder / "a.txt")
    path = f"{folder}/../../other/tool-results/a.txt" if way == "dots" else outside / "a.txt"
    assert texts(box, talk.tool("Bash", {}, stub(path)))[1].endswith("Preview:\nstart")


def test_a_fork_reads_long_outputs_from_its_originals_folder(box):
    original, fork = box.talk(), box.talk()
    saved = original.path.parent / original.id / "tool-results/a.txt"
    saved.parent.mkdir(parents=True)
    saved.write_text("whole output")
    fork.tool("Bash", {}, stub(saved), forkedFrom={"sessionId": original.id, "messageUuid": "u"})
    assert texts(box, fork)[-1] == "whole output"
    original.tool("Bash", {}, stub(saved))
    renamed = box.talk()
    renamed.append(original.path.read_bytes().replace(f'"{original.id}"'.encode(), f'"{renamed.id}"'.encode()))
    assert texts(box, renamed)[-1] == "whole output"
    assert texts(box, box.talk().tool("Bash", {}, stub(saved)))[-1].endswith("Preview:\nstart")  # it is no fork
