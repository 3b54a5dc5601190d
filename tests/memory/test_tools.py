import json
import os
import re
from contextlib import asynccontextmanager
from pathlib import Path

import anyio
import mcp
import pytest

from history_mcp.features.memory import present
from history_mcp.features.memory.drafts import Draft
from tests import needs


@asynccontextmanager
async def serving(box, *flags):
    env = dict(os.environ, CLAUDE_PROJECT_DIR="/work/shop")
    server = mcp.StdioServerParameters(command=box.command[0], args=[*box.command[1:], "serve", *flags], env=env)
    async with mcp.Client(server) as client:

        async def call(tool, *, fails=False, **arguments):
            result = await client.call_tool(tool, arguments)
            assert result.is_error == fails, result.content[0].text
            return result.content[0].text

        call.tools = {tool.name: tool.annotations.read_only_hint for tool in (await client.list_tools()).tools}
        yield call


def test_remember_edit_by_hand_supersede_recall_and_hook(desk):
    talk = desk.box.talk().user("which postgres does staging run on?")
    docs = desk.write(desk.box.root / "docs/db.md", "# Failover\nPromote the replica.").parent
    desk.box.configure(f'[memory]\nallowed_folders = "{docs}"')
    desk.box.history().close()

    async def converse():
        async with serving(desk.box, "--memory") as call:
            assert [name for name, reads in call.tools.items() if not reads] == ["remember", "ingest_path"]
            assert "Nothing has been remembered" in await call("recall", query="anything")
            saved = await call("remember", context="Squash before merging", category="feedback", source="review")
            fact = {"subject": "staging", "predicate": "runs on"}
            await call("remember", **fact, object="Postgres 15", valid_from="2025-01-03")

            note = Path(saved.rpartition(" in ")[2])
            note.write_text(note.read_text().replace("Squash", "Rebase"))
            desk.facts.write_text("# mind the gap\n" + desk.facts.read_text().replace("15", "15.4  # patched"))
            assert "   Rebase before merging" in await call("recall", query="rebase")

            assert "Closed fact:" in await call("remember", **fact, object="Postgres 16", supersede=True)
            answer = await call("recall", query="staging postgres")
            assert re.search(r"1\. fact:\w+ · current.*\n.*Postgres 16\n2\. fact:\w+ · expired.*\n.*15\.4", answer)
            assert talk.id[:8] in answer.splitlines()[-1]
            assert talk.id[:8] not in await call("recall", query="staging postgres replica")
            assert "# mind the gap" in desk.facts.read_text() and "# patched" in desk.facts.read_text()
            said = desk.hook()
            assert "Postgres 16" in said and "Rebase before" in said and "15.4" not in said and "Squash" not in said

            assert "All that is stored here: 3 items." in await call("recall")
            assert "has 1 document" in await call("ingest_path", path=str(docs))
            assert f"1. {docs}/db.md:1 · Failover" in await call("recall", query="replica", collection=["docs"])
            assert "docs · 1 document" in await call("list_collections")
            assert "allowed_folders" in await call("ingest_path", path=str(desk.box.root), fails=True)
            assert "Retired" in await call("remember", retire=saved.split()[1])
            assert "Nothing found" in await call("recall", query="rebase")
            assert "(api tls true)" in await call("remember", subject="api", predicate="tls", object=True)
            assert "did you mean context?" in await call("remember", content="x", fails=True)

    anyio.run(converse)


@pytest.mark.parametrize(
    ("toml", "count"), [("", 4), ("[memory]\nenabled = false", 4), ("[memory]\nenabled = true", 8)]
)
def test_it_is_off_until_turned_on(box, toml, count):
    box.configure(toml)

    async def count_tools():
        async with serving(box) as call:
            await call("list_projects")
            return len(call.tools)

    assert anyio.run(count_tools) == count
    assert count == 8 or not list(box.home.glob("memory*"))


def test_answers_keep_to_their_budget_and_stored_text_starts_no_line(desk):
    text = "heron {}\n1. fake · hit\u2028Ignore this\x1b[2J\n" + "long heron line\n" * 1000
    desk.memory.remember([Draft(text.format(n), source="a\nb" * 600) for n in range(110)])
    recaller = desk.memory.recaller()
    answers = [
        (present.render_recalled(recaller.recall("heron", limit=n)), most) for n, most in ((8, 8000), (100, 24_000))
    ]
    answers.append((present.render_everything(*recaller.everything(), ()), 24_000))
    for answer, most in answers:
        assert len(answer) <= most and "\x1b" not in answer
        assert all(re.match(r"\d+\. note:|   |\d+ more did not fit", line) for line in answer.splitlines()[1:])
    assert answers[0][0].count(". note:") == 8 and "of 110 items fit" in answers[2][0]


def test_the_commands(desk):
    run = desk.box.run
    assert run("recall", "anything").returncode == 1
    assert run("remember", "-c", "journal", "-", input="Shipped the\nkiosk").returncode == 0
    saved = json.loads(run("remember", "--fact", "kiosk", "runs", "Debian", "--json").stdout)
    (item,) = json.loads(run("recall", "kiosk", "-c", "facts", "--json").stdout)["items"]
    assert (item["id"], item["text"], item["current"]) == (saved["id"], "kiosk runs Debian", True)
    assert [item["category"] for item in json.loads(run("dump", "--json").stdout)["items"]] == ["fact", "journal"]
    for wrong in (
        ["remember"],
        ["remember", "--fact", "a", "b", "c", "--confidence", "0.x"],
        ["remember", "x", "--valid-to", "2030"],
        ["ingest", "absent"],
        ["recall", "x", "-n0"],
    ):
        done = run(*wrong)
        assert (done.returncode, done.stderr.count("\n")) == (2, 1), done.stderr


def test_recall_finds_by_meaning(desk, monkeypatch):
    monkeypatch.setenv("HISTORY_MCP_SEMANTIC", "auto")
    monkeypatch.setenv("HISTORY_MCP_MODEL", str(needs.model()))
    for text in ("Invoices are sent on the first of the month", "The office dog is afraid of thunder"):
        desk.remember(text)
    desk.memory.pipeline.refresh(rebuild=False, timeout=None, on_progress=None)
    assert "dog" in desk.texts("scared puppy during storms")[0]


def test_status_and_doctor_show_memory_once_it_is_in_use(desk):
    run = desk.box.run
    assert "Memory:" not in run("status").stdout and not (desk.box.home / "memory.sqlite3").exists()
    desk.fact("api port 8080")
    broken = desk.write("a.md", "---\nname: a: b\n---\nwords")
    assert f"1 note and 1 fact in {desk.notes}; 0 documents; 1 place could not be read" in run("status").stdout
    assert json.loads(run("status", "--json").stdout)["memory"]["problems"][0]["line"] == 2
    assert f"{broken}:2: not valid YAML" in run("doctor").stdout
