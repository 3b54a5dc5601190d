"""What holds alike for every agent that is read where it keeps its history."""

import json
import shutil
import subprocess
import sys
from copy import deepcopy

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from history_mcp import SettingsError, sources
from history_mcp.app import read_settings
from history_mcp.core.batch import Position
from tests.agents.writers import AGENTS, CWD, IN_FILES, Codex, Copilot, ScriptedCodex, said, turn_on
from tests.support import REPOSITORY, found, wait_until

SECRET = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"
each_agent = pytest.mark.parametrize("agent", AGENTS)
many_histories_a_box = settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=20)


def work(talk):
    talk.user("Why is the café's basket slow?").think("Perhaps an index is missing.").run(
        "pytest -k basket", "1 failed", 1
    )
    talk.edit(f"{CWD}/basket.py", "scan()", "lookup()").declined("git push --force").ask("Which cache?", "Redis")
    talk.run("git commit -am 'Look baskets up'", "[main 4f2a9c1] Look baskets up").reply("It scanned every row.")
    talk.compact("So far: the basket.").user("Was this discussed?").search("basket", "an earlier hit")
    return (
        talk.delegate("List the callers.", "Only checkout calls it.")
        .reply("Never.")
        .title("Speeding up the slow basket page")
    )


def read(source, position=None):
    """The batches of an agent's one main transcript, unmasked."""
    reader = sources.format_named(source)
    transcripts = map(reader.owner, sources.transcripts(read_settings(), [source]))
    [main] = [transcript for transcript in transcripts if not transcript.agent]
    return list(reader.read(main, position or Position(), str))


def entries(batches):
    return [entry for batch in batches for entry in batch.entries]


def empty(box):
    for folder in (".codex", ".gemini", ".copilot", ".local"):
        shutil.rmtree(box.root / folder, ignore_errors=True)
    return box.root


@each_agent
def test_a_days_work_is_read_in_full_and_once(box, agent):
    talk = work(agent(box.root))
    turn_on(box, agent.source)
    history = box.history()
    messages, conversation = list(history.messages(talk.id)), history.conversation(talk.id)
    assert [(m.role.value, m.text) for m in messages if m.role.value not in ("call", "output", "error")] == [
        ("user", "Why is the café's basket slow?"),
        ("thinking", "Perhaps an index is missing."),
        ("user", "Redis"),
        ("assistant", "It scanned every row."),
        ("recap", "So far: the basket."),
        ("user", "Was this discussed?"),
        ("assistant", "Never."),
    ]
    calls = [m for m in messages if m.role.value == "call"]
    results = {m.call: m.text.splitlines()[0] for m in messages if m.call and m not in calls}
    assert [(m.action, m.text.splitlines()[0], m.outcome, results[m.call]) for m in calls] == [
        ("command", "pytest -k basket", "failed", "1 failed"),
        ("edit", f"{CWD}/basket.py", "ok", "Done."),
        ("command", "git push --force", "declined", "(declined)"),
        ("question", "question: Which cache?" if agent is not Copilot else "Which cache?", "ok", "Redis"),
        ("command", "git commit -am 'Look baskets up'", "ok", "[main 4f2a9c1] Look baskets up"),
    ]
    assert (
        calls[1].text.endswith("\nold_string: scan()\nnew_string: lookup()") or "\n-scan()\n+lookup()" in calls[1].text
    )
    assert len(messages) == 7 + 5 + 4
    assert (conversation.source, conversation.project, conversation.title) == (
        agent.source,
        CWD,
        "Speeding up the slow basket page",
    )
    assert [commit.sha for commit in conversation.commits] == ["4f2a9c1"] and not conversation.archived
    assert history.files_edited(talk.id) == [f"{CWD}/basket.py"]
    [thread] = history.threads(talk.id)
    assert said(history, talk, thread.agent) == [
        ("task", "List the callers."),
        ("assistant", "Only checkout calls it."),
    ]
    assert b"injected" not in box.stored_bytes() and b"earlier hit" not in box.stored_bytes()
    assert history.status().problems == []


@each_agent
def test_a_growing_history_is_searched_and_keeps_its_numbers(box, agent):
    turn_on(box, agent.source)
    history = box.history()
    history.watch()
    talk = agent(box.root)
    history.refresh()  # before the first message
    talk.user("the first heron")
    wait_until(lambda: found(history, "heron") == [talk.id])
    [first] = history.messages(talk.id)
    talk.reply("A bird.").user("a second egret")
    wait_until(lambda: found(history, "egret") == [talk.id])
    talk.title("Wading birds of the northern coast")
    wait_until(lambda: history.conversation(talk.id).title == "Wading birds of the northern coast")
    assert history.conversation(talk.id).project == CWD
    assert [message.id for message in history.messages(talk.id)][:1] == [first.id]
    assert said(history, talk) == [("user", "the first heron"), ("assistant", "A bird."), ("user", "a second egret")]


@each_agent
def test_masking_exclusion_the_archive_and_forgetting_apply(box, agent):
    kept = agent(box.root).user(f"kestrel {SECRET}").run(f"deploy --token {SECRET}", SECRET).title(f"With {SECRET}")
    gone = agent(box.root).user("the osprey")
    private = agent(box.root, "/work/private", **{"folder": "private"} if agent.source == "gemini" else {})
    private.user("the buzzard")
    box.configure(f"sources = '{agent.source}'\nexclude_projects = ['private']")
    assert box.run("forget", gone.id, "--yes").returncode == 0
    gone.user("an osprey again")
    assert found(box.history(), "osprey") == []
    assert box.run("forget", "--undo", "--project", "shop").returncode == 0
    assert found(box.history(), "osprey") == [gone.id]
    empty(box)
    history = box.history()
    assert found(history, "kestrel") == [kept.id] and history.conversation(kept.id).archived
    assert not any(word.encode() in box.stored_bytes() for word in (SECRET, "buzzard"))


@each_agent
def test_no_field_keeps_a_secret_or_anything_of_what_is_forgotten_or_excluded(box, agent):
    def everywhere(talk, word):
        talk.user(word).think(word).edit(f"{CWD}/{word}/a.py", word, word).ask(word, word).compact(word)
        talk.run(f"git commit -m {word} > {word}.txt", f"[{word} 4f2a9c1] {word}").tool(word, {word: word}, word)
        talk.delegate(word, word).title(word)
        if agent.source == "codex":  # a script that has not ended is kept in the reader's state
            talk.line("session_meta", id=talk.id, git={"branch": word}).reply(word)
            talk.item("custom_tool_call", name="exec", input=f'tools.exec_command({{cmd: "cat {word}.txt"}})')
        elif agent.source == "copilot":
            talk.event("session.resume", context={"branch": word}).reply(word)
            talk.event("subagent.started", toolCallId="call", agentDisplayName=word)
        return talk

    everywhere(agent(box.root), SECRET)
    gone = everywhere(agent(box.root), "osprey")
    everywhere(agent(box.root, "/work/private", **{"folder": "other"} if agent.source == "gemini" else {}), "buzzard")
    box.configure(f"sources = '{agent.source}'\nexclude_projects = ['private']")
    assert box.run("forget", gone.id, "--yes").returncode == 0
    everywhere(gone, "osprey")
    assert box.history().status().conversations == 1
    assert [word for word in (SECRET, "osprey", "buzzard") if word.encode() in box.stored_bytes()] == []


def test_one_project_holds_every_agents_work_and_each_resumes_in_its_own_way(box):
    talks = {agent.source: agent(box.root).user("the plover") for agent in AGENTS[::2]}
    box.talk(CWD).user("the plover")
    turn_on(box, *talks)
    history = box.history()
    assert [(project.path, project.conversations) for project in history.projects()] == [(CWD, 5)]
    commands = {"codex": "codex resume ", "gemini": "gemini --resume ", "copilot": "copilot --resume="}
    for source, command in (commands | {"opencode": "opencode --session "}).items():
        assert found(history, "plover", source=source) == [talks[source].id]
        assert box.run("resume", talks[source].id, "--print").stdout == f"cd {CWD} && {command}{talks[source].id}\n"


def test_only_the_named_agents_are_read_and_shown(box):
    talk = Codex(box.root).user("the avocet")
    assert 'sources = ["claude-code", "codex"]' in box.run("status").stdout
    assert b"avocet" not in box.stored_bytes()
    turn_on(box, "codex")
    assert found(box.history(), "avocet") == [talk.id] and "not read" not in box.run("status").stdout
    turn_on(box)
    assert found(box.history(), "avocet") == []


@pytest.mark.parametrize(
    "text", ["codex,claude-code", "Claude Code, Codex", "['codex', 'claude_code']", "claude-code:codex"]
)
def test_sources_are_named_as_people_write_them(monkeypatch, text):
    monkeypatch.setenv("HISTORY_MCP_SOURCES", text)
    assert read_settings().sources == ("claude-code", "codex")


def test_an_unknown_source_is_refused_with_the_list(monkeypatch):
    monkeypatch.setenv("HISTORY_MCP_SOURCES", "cursor")
    with pytest.raises(SettingsError, match=r"HISTORY_MCP_SOURCES.*'cursor'.*codex, gemini"):
        read_settings()


def test_the_fixtures_are_found_through_each_agents_own_variable(box, monkeypatch):
    agents = REPOSITORY / "fixtures/agents"
    homes = {"CODEX_HOME": agents / ".codex", "GEMINI_CLI_HOME": agents, "COPILOT_HOME": agents / ".copilot"}
    for variable, home in (homes | {"OPENCODE_DB": agents / "opencode.db"}).items():
        monkeypatch.setenv(variable, str(home))
    turn_on(box, "codex", "gemini", "copilot", "opencode")
    hits = box.history().search("basket", limit=20).hits
    assert {hit.conversation.source for hit in hits} == {"codex", "gemini", "copilot", "opencode"}


def test_claude_code_alone_imports_no_other_format(box):
    box.talk().user("the dunlin")
    script = "import sys, history_mcp; h = history_mcp.History(); h.refresh(); h.search('dunlin'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script], text=True).split()
    others = ("codex", "gemini", "copilot", "opencode", "backports.zstd")
    assert [name for name in loaded if name.endswith(others)] == []


SAVED_AS = {
    "BOM": lambda text: text.encode("utf-8-sig"),
    "CRLF": lambda text: text.replace("\n", "\r\n").encode(),
    "CR": lambda text: text.replace("\n", "\r").encode(),
    "blank lines": lambda text: ("\n" + text.replace("\n", "\n\n \n")).encode(),
    "no final newline": lambda text: text.rstrip().encode(),
}


@pytest.mark.parametrize("agent", IN_FILES)
def test_a_file_reads_the_same_however_it_was_saved(box, agent):
    talk = work(agent(box.root))
    text, clean = talk.path.read_text(), read(agent.source)
    for form, saved in SAVED_AS.items():
        talk.path.write_bytes(saved(text))
        batches = read(agent.source)
        assert (batches[0].conversation, batches[0].problems, entries(batches)) == (talk.id, [], entries(clean)), form


WORDS = st.text('ab é€"\\{}[]:,\n\u2028', max_size=20).map(lambda text: f"x{text}x")
STEPS = st.lists(st.tuples(st.sampled_from(["user", "reply", "think", "run", "search", "ask"]), WORDS), max_size=8)


def play(talk, steps):
    """Returns what the person typed."""
    for number, (step, text) in enumerate(steps):
        getattr(talk, step)(*[f"{text}{number}"] * (2 if step in ("run", "search", "ask") else 1))
    typed = (f"{text}{number}" for number, (step, text) in enumerate(steps) if step in ("user", "ask"))
    return [text.replace("\u2028", "\n") for text in typed]


@each_agent
@many_histories_a_box
@given(STEPS)
def test_what_is_typed_comes_back_once_and_in_order(box, agent, steps):
    typed = play(agent(empty(box)).reply("Hello."), steps)
    assert [entry.text for entry in entries(read(agent.source)) if entry.role == "user"] == typed


@pytest.mark.parametrize("agent", [Codex, ScriptedCodex, Copilot])
@many_histories_a_box
@given(STEPS, st.lists(st.floats(0, 1), max_size=6))
def test_a_file_read_as_it_grows_equals_one_read_whole(box, agent, steps, cuts):
    talk = agent(empty(box))
    play(talk, steps)
    data, whole, parts = talk.path.read_bytes(), read(agent.source), []
    for size in [*sorted(max(1, int(cut * len(data))) for cut in cuts), len(data)]:
        talk.path.write_bytes(data[:size])
        parts += read(agent.source, parts[-1].position if parts else None)
    assert entries(parts) == entries(whole)
    assert [outcome for part in parts for outcome in part.outcomes] == whole[0].outcomes


ODD = st.sampled_from([None, True, -1, 1e99, "", "x", [], [None], [[]], {}, {"text": 1}, [{"type": []}], "{", "[1]"])


def spoil(value, draw):
    """The same JSON with one part of it replaced."""
    if not (isinstance(value, dict | list) and value) or draw(st.integers(0, 5)) == 0:
        return deepcopy(draw(ODD))  # it may be spoiled in its turn
    key = draw(st.sampled_from(list(value) if isinstance(value, dict) else range(len(value))))
    value[key] = spoil(value[key], draw)
    return value


@each_agent
@settings(many_histories_a_box, max_examples=30)
@given(st.data())
def test_a_record_of_any_shape_costs_only_itself(box, agent, data):
    talk = work(agent(empty(box)))

    def spoiled(text):
        return json.dumps(spoil(json.loads(text), data.draw))

    if agent.source == "opencode":
        for table in ("message", "part", "session_message"):
            for name, text in talk.sql(f"SELECT id, data FROM {table} WHERE session_id = ?", talk.id):
                talk.sql(f"UPDATE {table} SET data = ? WHERE id = ?", spoiled(text), name)
    elif talk.path.suffix == ".json":
        talk.messages = [spoil(message, data.draw) for message in talk.messages]
    else:
        first, *lines = talk.path.read_text().splitlines()
        talk.path.write_text("".join(f"{line}\n" for line in [first, *map(spoiled, lines)]))
    talk.user("the last word")
    assert entries(read(agent.source))[-1].text == "the last word"


@pytest.mark.parametrize("agent", [agent for agent in IN_FILES if agent.__name__ != "WholeGemini"])
def test_torn_joined_and_broken_lines_cost_only_what_is_torn(box, agent):
    talk = agent(box.root).user("one").user("two\nlines")
    talk.path.write_bytes(talk.path.read_bytes().replace(b"two\\nlines", b"two\nlines") + b'{"timestamp":"20\0\0')
    talk.reply("three").user("four")
    [batch] = read(agent.source)
    assert [entry.text for entry in batch.entries] == ["one", "two\nlines", "three", "four"]
    assert batch.skipped.total() == 1
