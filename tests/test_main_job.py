"""The main job from end to end, in a home with a space and accents. `.ci/run` runs this on Windows too."""

import json
import os
import re
import shutil
import subprocess
import sys
from contextlib import ExitStack
from pathlib import Path

import anyio
import httpx2
import pytest
from mcp import Client, StdioServerParameters

from history_mcp.sources import lines
from tests.server.test_process import request, serving
from tests.support import Box, found, wait_until

SAID = "The café’s 数据库 pelican stalls 🐦"


@pytest.fixture
def home(box, monkeypatch):
    (root := box.root / "José Núñez").mkdir()
    home = Box(root)
    home.opened = box.opened
    for name, value in home.env.items():
        monkeypatch.setenv(name, value)
    return home


@pytest.fixture
def talk(home):
    (project := home.root / "Café & Shop").mkdir()
    talk = home.talk(str(project), folder="shop").user(SAID)
    talk.tool("Write", {"file_path": str(project / "birds.py"), "content": "naïve = True\nacknowledge()\n"}, "Done")
    return talk.claude("Its consumer never acknowledges.")


def run(home, *arguments, **options):
    done = home.run(*arguments, **options)
    assert done.returncode == 0 and "Traceback" not in str(done.stderr), done.stderr
    return done.stdout


def searched(server, query):
    call = {"name": "search_conversations", "arguments": {"query": query}}
    return request(server, "tools/call", call)["content"][0]["text"]


def test_the_shell_commands(home, talk):
    assert SAID in run(home, "search", "pelican", "--project", ".", cwd=talk.cwd)
    assert SAID in run(home, "show", talk.id[:8])
    assert json.loads(run(home, "recent", "--json"))["conversations"][0]["id"] == talk.id
    assert talk.cwd in run(home, "projects") and str(home.projects) in run(home, "status")
    assert "No problems found" in run(home, "doctor")
    run(home, "export", talk.id, "--format", "html", "--output", page := home.root / "talk.html")
    assert "数据库" in page.read_text(encoding="utf-8")


@pytest.mark.parametrize(("since", "until"), [("1970-01-01", "9999-12-31"), ("0001", "3001-01")])
def test_dates_that_mean_all_time(home, talk, since, until):
    for command in (["search", "pelican"], ["recent", "--detail"], ["stats", "--by", "project"]):
        assert "Shop" in run(home, *command, "--since", since, "--until", until, env={"TZ": "EST5EDT"})
    assert "naïve" in run(home, "recover", "birds.py", "--at", until)


def test_files_and_stats(home, talk):
    path = Path(talk.cwd, "birds.py")
    assert run(home, "recover", path, text=False) == "naïve = True\nacknowledge()\n".encode()
    path.write_bytes("naïve = True\r\nacknowledge()\r\n".encode())
    assert talk.id[:8] in run(home, "blame", "birds.py", cwd=talk.cwd)
    assert "Shop" in run(home, "stats", "--by", "project")


def test_a_path_may_begin_with_a_tilde_that_no_shell_has_expanded(home, talk):
    options = {"cwd": talk.cwd, "env": dict.fromkeys(("HOME", "USERPROFILE"), str(home.root))}
    run(home, "backup", "~/saved.sqlite3", **options)
    run(home, "restore", "~/saved.sqlite3", **options)
    run(home, "export", talk.id, "--output", "~/saved.md", **options)
    run(home, "recover", "birds.py", "--output", "~/saved.py", **options)
    assert sorted(path.suffix for path in home.root.glob("saved.*")) == [".md", ".py", ".sqlite3"]
    assert str(home.root / "saved.py") in home.run("import", "~/saved.py", **options).stderr


def test_output_in_an_encoding_that_lacks_some_characters(home, talk):
    western = {"env": {"PYTHONIOENCODING": "cp437"}, "encoding": "cp437"}
    assert "The café's ??? pelican" in run(home, "search", "pelican", **western)
    assert SAID in str(json.loads(run(home, "show", talk.id, "--json", **western)))


def test_a_closed_pipe_is_quiet(home):
    talk = home.talk().user("heron " * 100_000)
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with subprocess.Popen([*home.command, "export", talk.id], **pipes) as process:
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == (b"", 0)


def test_the_mcp_client_searches_and_reads(home, talk):
    async def converse():
        server = StdioServerParameters(command=home.command[0], args=[*home.command[1:], "serve"], env=dict(os.environ))
        with anyio.fail_after(120):
            async with Client(server) as client:
                search = ("search_conversations", {"query": "数据库"})
                while SAID not in (await client.call_tool(*search)).content[0].text:
                    await anyio.sleep(0.1)
                read = await client.call_tool("get_conversation", {"sessionId": talk.id[:8]})
                assert "never acknowledges" in read.content[0].text

    anyio.run(converse)


def test_two_windows_find_what_is_appended_and_forget_together(home, talk):
    private = home.talk().user("hushwordq")
    with ExitStack() as stack:
        servers = [stack.enter_context(serving(home, "serve")) for _ in range(2)]
        for word in ("heron", "stork"):
            talk.user(f"And the {word}?")
            for server in servers:
                wait_until(lambda server=server, word=word: f"And the {word}?" in searched(server, word))
        assert all(private.id[:8] in searched(server, "hushwordq") for server in servers)

        run(home, "forget", private.id, "--yes")
        assert b"hushwordq" not in home.stored_bytes()
        run(home, "index", "--rebuild")
        for server in servers:
            assert private.id[:8] not in searched(server, "hushwordq") and SAID in searched(server, "pelican")

        servers[0].kill()
        talk.user("And the avocet?")
        wait_until(lambda: "And the avocet?" in searched(servers[1], "avocet"))
        servers[1].stdin.close()
        assert (servers[1].wait(30), servers[1].stderr.read()) == (0, "")


def test_a_backup_is_restored_beside_a_running_server(home, talk):
    run(home, "backup", backup := home.root / "mön backup.sqlite3")
    talk.path.unlink()
    shutil.rmtree(home.home)
    with serving(home, "serve") as server:
        assert talk.id[:8] not in searched(server, "pelican")
        run(home, "restore", backup)
        wait_until(lambda: SAID in searched(server, "pelican"))
        run(home, "backup", home.root / "again.sqlite3")


def test_a_damaged_store_is_set_aside_beside_a_running_server(home, talk):
    with serving(home, "serve") as server:
        wait_until(lambda: SAID in searched(server, "pelican"))
        store = home.history(refresh=False)._pipeline.store
        store.database.mark_damaged()
        wait_until(lambda: store.counts() and list(home.home.glob("*damaged*")))
        talk.user("And the avocet?")
        wait_until(lambda: "And the avocet?" in searched(server, "avocet"))


def test_an_agent_can_change_its_transcript_in_the_middle_of_a_reading(home, talk, monkeypatch):
    monkeypatch.setattr(lines, "BLOCK_BYTES", 64)
    moved, rewritten = talk.path.with_suffix(".moved"), talk.path.with_suffix(".new")
    chunks = lines.read_chunks(str(talk.path), lines.Position())
    assert next(chunks).records
    talk.user("One more.")
    rewritten.write_bytes(talk.path.read_bytes())
    rewritten.replace(talk.path)
    talk.path.rename(moved)
    moved.unlink()
    talk.path.parent.rmdir()
    chunks.close()


def test_a_transcript_with_a_very_long_path_is_read(home):
    talk = home.talk(folder="w" * 200)
    if sys.platform == "win32":
        talk.path = Path(f"\\\\?\\{talk.path}")
    talk.user("heron").subagent().user("stork")
    assert found(home.history(), "heron") == found(home.history(), "stork") == [talk.id]


def test_the_browser_reader(home, talk):
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE}
    with subprocess.Popen([*home.command, "web", "--no-open", "--port", "0"], **pipes) as process:
        try:
            link = re.search(r"http\S+", process.stdout.readline().decode())[0]
            with httpx2.Client(trust_env=False, timeout=60, follow_redirects=True) as client:
                start = client.get(link).url
                wait_until(lambda: "数据库" in client.get(start).text)
                assert "never acknowledges" in client.get(start.join(f"c/{talk.id}")).text
                assert "javascript" in client.get(start.join("/static/page.js")).headers["content-type"]
        finally:
            process.kill()
