import json
import os
import pty
import shlex
import tomllib

import pytest

from history_mcp.install import launcher
from history_mcp.sources.claude_code.desktop import COWORK_SESSIONS, app_folders
from tests import needs
from tests.support import REPOSITORY

CLAUDE = """
path = pathlib.Path(os.environ["CLAUDE_CONFIG_DIR"], ".claude.json")
state = json.loads(path.read_text()) if path.exists() else {"mcpServers": {}}
servers = (state["projects"][os.getcwd()] if "local" in arguments else state)["mcpServers"]
if arguments[1] == "add":
    end = arguments.index("--")
    if (name := arguments[end - 1]) in servers:
        sys.exit(f"MCP server {name} already exists in user config")
    env = dict(value.split("=", 1) for flag, value in zip(arguments, arguments[1:end]) if flag == "--env")
    servers[name] = {"command": arguments[end + 1], "args": arguments[end + 2 :], "env": env}
elif not servers.pop(arguments[-1], None):
    sys.exit(f"No user-scoped MCP server found with name: {arguments[-1]}")
path.write_text(json.dumps(state))
"""


@pytest.fixture
def talk(box, stand_ins):
    stand_ins.add("claude", CLAUDE)
    return box.talk().user("Why does the retry loop spin?").title("Retry loop spins")


def setup(box, *arguments, status=0, **options):
    done = box.run("setup", *arguments, **options)
    assert done.returncode == status, done.stderr
    assert status == 0 or done.stderr.count("\n") == 1
    return done.stdout + done.stderr


def answered(box, text, **options):
    """At a terminal. Any further offer is declined."""
    ours, theirs = pty.openpty()
    os.write(ours, text + b"n\n" * 3)
    try:
        return setup(box, stdin=theirs, **options)
    finally:
        os.close(ours)
        os.close(theirs)


def servers(box):
    return json.loads((box.claude / ".claude.json").read_text())["mcpServers"]


def every_file(box):
    return {path: path.read_bytes() for path in box.root.rglob("*") if path.is_file()}


def test_indexes_registers_and_searches_then_is_undone(box, stand_ins, talk):
    (settings := box.claude / "settings.json").write_text(original := '{ "model": "opus" }')
    assert f"1. {talk.id[:8]}" in setup(box, "--allow-tools")
    assert [call[:5] for call in stand_ins.calls()] == [["claude", "mcp", "add", "--scope", "user"]]
    server = servers(box)["history"]
    assert [server["command"], *server["args"]] == [*launcher.command(), "serve"]
    assert server["env"]["HISTORY_MCP_HOME"] == str(box.home)
    assert "mcp__history__list_recent" in json.loads(settings.read_text())["permissions"]["allow"]

    again = setup(box, "--allow-tools")
    assert ("Already registered" in again, "Changed" in again, stand_ins.calls()) == (True, False, [])

    for _ in range(2):
        setup(box, "--undo")
        assert (servers(box), settings.read_text()) == ({}, original)
    assert box.run("search", "retry").returncode == 0


@pytest.mark.parametrize("undo", [False, True])
def test_a_dry_run_shows_everything_and_touches_nothing(box, stand_ins, talk, undo):
    if undo:
        setup(box, "--allow-tools")
        stand_ins.calls()
    before = every_file(box)
    shown = setup(box, "--dry-run", "--yes", "--allow-tools", *["--undo"] * undo, env={"HISTORY_MCP_SEMANTIC": "auto"})
    assert every_file(box) == before
    assert "mcp__history__search_conversations" in shown
    for part in ["claude mcp remove"] if undo else ["claude mcp add --scope user", "huggingface.co", "1 transcript"]:
        assert part in shown


def test_with_no_claude_and_no_history_it_prints_a_line_that_a_shell_reads(box, stand_ins):
    shown = setup(box, "--home", box.root / "Ann's data")
    words = shlex.split(next(line for line in shown.splitlines() if "claude mcp add" in line))
    assert f"HISTORY_MCP_HOME={box.root}/Ann's data" in words
    assert "0 transcripts" in shown
    assert not box.claude.exists()


def test_another_server_of_that_name_is_never_replaced_or_removed(box, talk):
    theirs = {"history": {"command": "npx", "args": ["browser-history"]}}
    (box.claude / ".claude.json").write_text(json.dumps({"mcpServers": theirs}))
    assert "--name" in setup(box, status=2)
    assert not box.home.exists()
    setup(box, "--name", "past")
    assert set(servers(box)) == {"history", "past"}
    for _ in range(2):
        setup(box, "--undo")
        assert servers(box) == theirs


def test_a_moved_clone_is_registered_again_under_its_old_name(box, talk):
    old = {"memory": {"command": "/gone/history-mcp/run.sh"}}
    (box.claude / ".claude.json").write_text(json.dumps({"mcpServers": old}))
    assert "cannot be run" in box.run("doctor").stdout
    setup(box)
    assert {name: server["command"] for name, server in servers(box).items()} == {"memory": launcher.command()[0]}
    assert box.run("doctor").returncode == 0


def test_the_plugin_is_not_doubled(box, stand_ins, talk):
    (box.claude / "settings.json").write_text('{"enabledPlugins": {"history-mcp@history-mcp": true}}')
    assert "plugin" in setup(box)
    assert stand_ins.calls() == []


def test_the_plugins_hook_after_a_compaction_replaces_that_of_an_earlier_setup(box, talk):
    setup(box, "--compaction-hook")
    path, plugin = box.claude / "settings.json", {"enabledPlugins": {"history-mcp@history-mcp": True}}
    path.write_text(json.dumps(json.loads(path.read_text()) | plugin))
    assert "plugin brings the hook" in setup(box) and json.loads(path.read_text()) == plugin


def test_the_plugins_tools_are_allowed_and_hooked_by_their_own_names(box, talk):
    (path := box.claude / "settings.json").write_text(before := '{"enabledPlugins": {"history-mcp@history-mcp": true}}')
    setup(box, "--allow-tools", "--memory")
    settings = json.loads(path.read_text())
    assert {rule.rpartition("__")[0] for rule in settings["permissions"]["allow"]} == {"mcp__plugin_history-mcp_search"}
    assert settings["hooks"]["PostToolUse"][0]["matcher"] == "mcp__plugin_history-mcp_search__remember"
    setup(box, "--undo")
    assert path.read_text() == before


def register_in_project(box, **entry):
    """As a plain `claude mcp add memory run.sh` does. Gives a function for what that project has."""
    (project := box.root.resolve() / "shop").mkdir()
    (project / "run.sh").symlink_to(REPOSITORY / "run.sh")
    local = {"mcpServers": {"memory": {"command": "./run.sh", **entry}}}
    (path := box.claude / ".claude.json").write_text(json.dumps({"mcpServers": {}, "projects": {str(project): local}}))
    return lambda: list(json.loads(path.read_text())["projects"][str(project)]["mcpServers"])


def test_an_entry_for_one_project_becomes_the_one_for_all(box, talk):
    in_project = register_in_project(box)
    assert "only as 'memory' in" in box.run("doctor", "--json").stdout
    assert "--scope local memory" in setup(box, "--dry-run")
    setup(box)
    assert (list(servers(box)), in_project()) == (["memory"], [])


def test_an_entry_with_settings_of_its_own_stays_until_undone(box, talk):
    in_project = register_in_project(box, env={"HISTORY_MCP_HOME": "/elsewhere"})
    assert "Claude sees both" in setup(box, "--name", "past")
    assert (list(servers(box)), in_project()) == (["past"], ["memory"])
    assert "more than once" in box.run("doctor", "--json").stdout
    setup(box, "--undo")
    assert (servers(box), in_project()) == ({}, [])


@pytest.mark.parametrize(
    "config",
    [
        "",
        "# mine\n[memory]\nenabled = false\n",
        "\ufeffarchive = true\r\nsources = 'claude-code' # mine\r\n",
        'sources = [\n  "claude-code",\n]\n# mine\n',
    ],
)
def test_other_agents_are_read_only_when_the_user_agrees(box, talk, config):
    (box.root / ".codex/sessions").mkdir(parents=True)
    box.configure(config)
    path = box.home / "config.toml"
    assert "not read: Codex" in setup(box, "--yes")
    assert path.read_bytes() == config.encode()
    assert "Put `sources" in answered(box, b"y\n")
    before = tomllib.loads(config.lstrip("\ufeff"))
    assert tomllib.loads(path.read_text("utf-8-sig")) == before | {"sources": ["claude-code", "codex"]}
    assert ("# mine" in path.read_text()) == bool(config)


def test_doctor_names_other_agents_and_its_fix_works(box, talk):
    (box.root / "moved/sessions").mkdir(parents=True)
    env = {"CODEX_HOME": str(box.root / "moved")}
    assert "not read: Codex" in box.run("doctor", env=env).stdout
    overruled = env | {"HISTORY_MCP_SOURCES": "claude-code"}
    assert "set it to claude-code,codex" in setup(box, "--other-agents", env=overruled)
    setup(box, "--other-agents", env=env)
    assert servers(box)["history"]["env"]["CODEX_HOME"] == env["CODEX_HOME"]
    done = box.run("doctor", env=env)
    assert done.returncode == 0 and "not read" not in done.stdout


def test_codex_is_given_the_server_with_every_folder_only_when_asked(box, stand_ins, talk):
    def codex_calls():
        return [call[1:] for call in stand_ins.calls() if call[0] == "codex"]

    stand_ins.add("codex")
    assert "--codex" in setup(box, "--yes") and "codex mcp add" in setup(box, "--codex", "--dry-run")
    assert codex_calls() == []
    setup(box, "--codex")
    (call,) = codex_calls()
    assert call[:3] == ["mcp", "add", "history"] and call[call.index("--") + 1 :] == [*launcher.command(), "serve"]
    assert {f"CLAUDE_CONFIG_DIR={box.claude}", f"HISTORY_MCP_HOME={box.home}"} < set(call)

    (box.root / ".codex").mkdir()
    (config := box.root / ".codex/config.toml").write_text("[mcp_servers.history]\ncommand = 'npx'")
    assert "another server" in setup(box, "--codex")
    config.write_text(f"{config.read_text()}\n[mcp_servers.past]\ncommand = '{REPOSITORY}/run.sh'")
    setup(box, "--undo")
    assert codex_calls() == [["mcp", "remove", "past"]]


def test_a_failing_claude_leaves_the_line_to_run(box, stand_ins, talk):
    stand_ins.add("claude", "sys.exit('blocked by policy')")
    shown = setup(box, status=2)
    assert "blocked by policy" in shown
    assert "run: claude mcp add --scope user" in shown


def test_broken_settings_or_a_bad_name_stop_it_before_it_begins(box, stand_ins, talk):
    (box.claude / "settings.json").write_text('{"model": }')
    before = every_file(box)
    assert "line 1" in setup(box, "--allow-tools", status=2)
    assert "--name" in setup(box, "--name=--scope", status=2)
    assert every_file(box) == before


def test_the_model_is_fetched_only_when_the_user_agrees(box, talk):
    needs.model()
    env = {"HISTORY_MCP_SEMANTIC": "auto"}
    assert "Not downloaded" in setup(box, env=env)
    assert "Not downloaded" in answered(box, b"n\n", env=env)
    assert not (box.home / "models").exists()
    assert "Downloaded." in answered(box, b"y\n", env=env)
    assert "meaning is on" in box.run("doctor", env=env).stdout


def test_a_failed_download_does_not_stop_the_rest(box, talk):
    env = {"HISTORY_MCP_SEMANTIC": "auto", "HF_HUB_OFFLINE": "1", "HF_HOME": str(box.root / "empty")}
    assert "could not be downloaded" in setup(box, "--yes", env=env)
    assert "history" in servers(box)


def test_without_claude_the_last_line_is_the_command_that_is_left(box, stand_ins):
    box.talk().user("Why does the retry loop spin?")
    said = setup(box, "--allow-tools")
    assert "does not have the server yet. Run: claude mcp add" in said.splitlines()[-1]
    assert "settings.json, to add the permissions for our tools." in said


def test_the_hook_after_a_compaction_is_offered_kept_and_undone(box, talk):
    path = box.claude / "settings.json"
    own = json.dumps({"hooks": {"SessionStart": [{"hooks": [{"type": "command", "command": "date"}]}]}})
    path.write_text(own)
    assert "--compaction-hook" in setup(box) and path.read_text() == own

    def servers_called():
        groups = json.loads(path.read_text())["hooks"]["SessionStart"]
        return [group["hooks"][0]["server"] for group in groups if group.get("matcher") == "compact"]

    assert "the hook after a compaction" in answered(box, b"y\n") and servers_called() == ["history"]
    assert "--compaction-hook" not in setup(box, "--name", "past") and servers_called() == ["past"]
    setup(box, "--undo")
    assert path.read_text() == own


def test_cowork_is_offered_like_any_other_source(box, talk):
    session, held = app_folders()[0] / COWORK_SESSIONS / "a/b/local_1", box.talk("/sessions/calm-otter")
    held.path = session / ".claude/projects/-sessions-calm-otter" / held.path.name
    held.user("Sort the ocelot receipts.")
    said = setup(box, "--other-agents")
    assert "not read: Cowork" in said and "2 conversations indexed" in said
    assert tomllib.loads((box.home / "config.toml").read_text()) == {"sources": ["claude-code", "cowork"]}
