"""A file that the real Claude Code edited comes back, though it is too long for the edit's record to hold."""

import json
import shutil
import uuid

import pytest

from tests.client.test_claude_code import claude, person  # noqa: F401 - fixtures
from tests.files.editing import module
from tests.support import REPOSITORY


@pytest.mark.parametrize(
    ("line_end", "reads_all", "backs_up"), [("\n", True, False), ("\n", False, True), ("\r\n", True, True)]
)
def test_a_file_of_30000_characters_is_recovered_after_an_edit(person, box, line_end, reads_all, backs_up):  # noqa: F811
    path, session = person.project / "steps.py", str(uuid.uuid4())
    path.write_bytes(original := module(650).replace(": return", ":\treturn").replace("\n", line_end).encode())
    assert len(original) > 30_000
    file = {"file_path": str(path)}
    calls = [
        ("Read", file if reads_all else file | {"offset": 300, "limit": 20}),
        ("Edit", file | {"old_string": "* 305\n", "new_string": "* 305\n# checked by the kestrel\n"}),
        ("Edit", file | {"old_string": "def step_310(basket):\treturn basket.total * 310", "new_string": ""}),
    ]
    person.env |= {"MODEL_CALLS": json.dumps(calls)}
    person.env |= {"CLAUDE_CODE_ENABLE_SDK_FILE_CHECKPOINTING": "1"} if backs_up else {}
    person.run("claude", "-p", "Check the steps.", "--session-id", session, "--permission-mode", "acceptEdits")
    edited = path.read_bytes()
    assert b"kestrel" in edited and b"step_310" not in edited

    history = box.history()
    path.unlink()
    for folder in (box.projects, box.claude / "file-history"):
        shutil.rmtree(folder, ignore_errors=True)
    assert box.run("recover", "steps.py", text=False).stdout == edited
    assert history.recover("steps.py", before=session).text.encode() == original
    history.close()

    person.run("claude", "mcp", "add", "memory", REPOSITORY / "run.sh")
    page = ("mcp__memory__get_conversation", {"sessionId": session, "file": "steps.py"})
    person.env |= {"MODEL_CALLS": json.dumps([("ToolSearch", {"query": f"select:{page[0]}"})] * 3 + [page])}
    said = json.loads(person.run("claude", "-p", "Give it back.", "--allowedTools", "mcp__memory").said)[-1]
    assert "* 305\n# checked by the kestrel\n" in said and "cursor=" in said


def test_no_file_that_differs_from_the_disk_is_called_exact_to_the_byte(person, box):  # noqa: F811
    small, large, session = "a = 1\nb = 2\n", f"a = 1\nb = 2\n{module(300)}", str(uuid.uuid4())
    originals = {
        "crlf.py": small.replace("\n", "\r\n").encode(),
        "wide.py": small.encode("utf-16"),
        "marked.py": large.encode("utf-8-sig"),
        "open.py": large.rstrip().encode(),
        "named.py": large.encode(),
        "formatted.py": large.encode(),
    }
    calls = []
    for name, original in originals.items():
        (person.project / name).write_bytes(original)
        file = {"file_path": str(person.project / name)}
        calls += [("Read", file)] * (name != "named.py")
        calls += [("Bash", {"command": "sleep 1; printf '# tidy\\n' | tee -a form*"})] * (name == "formatted.py")
        calls.append(("Edit", file | {"old_string": "b = 2", "new_string": "b = 3"}))
    person.env |= {"MODEL_CALLS": json.dumps(calls)}
    allowed = ("--permission-mode", "acceptEdits", "--allowedTools", "Bash")
    person.run("claude", "-p", "Check @named.py now.", "--session-id", session, *allowed)

    history = box.history()
    for name in ("crlf.py", "wide.py", "marked.py"):
        assert not history.recover(name).version.line_ends_known
    for name in ("open.py", "named.py"):
        assert history.recover(name).text.encode() == (person.project / name).read_bytes() != originals[name]
    assert b"tidy" in (person.project / "formatted.py").read_bytes()
    assert not history.recover("formatted.py", before=session).version.exact
