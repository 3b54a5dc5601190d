"""A run that failed is marked so, though a pipe swallowed its status. A viewer that prints the word is not."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from history_mcp.core.failures import may_hide_failure, reports_failure

GO_FAILURE = "--- FAIL: TestCheckout (0.01s)\nFAIL\tshop/cart"


@pytest.mark.parametrize(
    "command",
    [
        "go test ./... 2>&1 | tail -50",
        "cd web && CI=1 timeout 60 npm test | grep -E 'FAIL|Error'",
        "pytest -q; git status",
        "cargo build || true",
        "make check > build.log 2>&1; tail build.log",
    ],
)
def test_a_later_step_may_hide_a_runs_status(command):
    assert may_hide_failure(command)


@pytest.mark.parametrize(
    "command",
    [
        "go test ./...",
        "make && make install",
        "pytest -k 'a | b'",
        "grep FAIL old.log | head",
        "cd logs; /usr/bin/tail -5 ci.log",
        "gh run view 12 --log-failed | tail",
        "./rotate.sh; cat yesterday.log",
        "git commit -m \"$(cat <<'EOF'\nFAIL less often\nEOF\n)\" | tail -1",
    ],
)
def test_plain_runs_and_viewers_are_believed(command):
    assert not may_hide_failure(command)


@pytest.mark.parametrize(
    "output",
    [
        GO_FAILURE,
        "==== 2 failed, 40 passed in 1.2s ====",
        "Tests:       1 failed, 9 passed, 10 total",
        "error[E0308]: mismatched types",
        "src/cart.ts(3,9): error TS2322: wrong type",
        "[lint] ERROR task failed",
        "web:build: Error: no such page",
        "make: *** [all] Error 2",
        "sh: 1: pagesmith: not found",
        "  3 failing",
    ],
)
def test_common_tools_say_that_they_failed(output):
    assert reports_failure(f"starting\n{output}\n")


@pytest.mark.parametrize(
    "output",
    ["ok  \tshop/cart\t0.02s", "12 passed, 0 failed", "--- PASS: TestFailure (0.00s)", "Found 0 errors", "errors.go"],
)
def test_other_output_is_no_failure(output):
    assert not reports_failure(output)


@given(st.text("ab |;&\"'\\\n<>(){}#=E", max_size=60))
def test_any_command_can_be_judged(command):
    assert may_hide_failure(command) in (True, False)


def test_the_failure_is_marked_when_the_result_comes_in_a_later_reading(box):
    call = {"type": "tool_use", "id": "t1", "name": "Bash", "input": {"command": "go test ./... | tail"}}
    talk = box.talk().user("Run the tests.").claude([call])
    history = box.history()
    talk.user([{"type": "tool_result", "tool_use_id": "t1", "content": GO_FAILURE}])
    talk.tool("Bash", {"command": "grep FAIL old.log | head"}, GO_FAILURE)
    history.refresh()
    marks = [(each.role, each.outcome) for each in history.messages(talk.id)][1:]
    assert marks == [("call", "failed"), ("error", "failed"), ("call", "ok"), ("output", "ok")]
