import asyncio
import json
import os
import re
import sys
from pathlib import Path
from string import Template

from mcp import Client, StdioServerParameters

from history_mcp import __version__
from history_mcp.core.settings import APP_NAME
from history_mcp.install.claude import READING_TOOLS
from history_mcp.server.compaction import hook_group
from tests.support import REPOSITORY

PLUGIN = REPOSITORY / "plugin"


def read(name):
    return json.loads((REPOSITORY / name).read_text())


def test_the_marketplace_offers_this_repository():
    (entry,) = read(".claude-plugin/marketplace.json")["plugins"]
    manifest = read("plugin/.claude-plugin/plugin.json")
    assert manifest["version"] == __version__  # Claude Code updates a plugin only when this changes
    assert entry["name"] == manifest["name"] == APP_NAME
    assert (REPOSITORY / entry["source"]).samefile(PLUGIN)


def test_its_hook_is_the_one_that_setup_adds():
    (server,) = read("plugin/.mcp.json")["mcpServers"]
    assert read("plugin/hooks/hooks.json") == {"hooks": {"SessionStart": [hook_group(f"plugin:{APP_NAME}:{server}")]}}


def test_the_entry_serves_from_its_data_folder_the_tools_that_the_skill_names(box):
    talk = box.talk().user("Is the walrus cache worth keeping?")
    # The data folder borrows the clone's environment, which saves installing a second one.
    (data := box.root / "plugin data").mkdir()
    (data / ".venv").symlink_to(Path(sys.prefix).parent)
    places = {"CLAUDE_PLUGIN_ROOT": PLUGIN, "CLAUDE_PLUGIN_DATA": data}
    (entry,) = read("plugin/.mcp.json")["mcpServers"].values()
    env = {name: value for name, value in os.environ.items() if name not in ("HISTORY_MCP_INDEX", "PYTHONPATH")}
    env |= {name: Template(value).substitute(places) for name, value in entry["env"].items()}
    server = StdioServerParameters(command=Template(entry["command"]).substitute(places), args=entry["args"], env=env)

    async def use():
        async with Client(server) as client, asyncio.timeout(120):
            while talk.id[:8] not in str(await client.call_tool("search_conversations", {"query": "walrus"})):
                await asyncio.sleep(0.1)
            return (await client.list_tools()).tools

    tools = asyncio.run(use())
    assert any((data / "index").iterdir())
    assert (box.home / "history.sqlite3").exists()
    assert not list((data / "index").rglob("history.sqlite3"))

    assert {tool.name for tool in tools} == set(READING_TOOLS)
    known = {*READING_TOOLS, *re.findall(r"\w+", json.dumps([tool.input_schema for tool in tools]))}
    skill = (PLUGIN / "skills/search-history/SKILL.md").read_text()
    assert set(READING_TOOLS) <= set(re.findall(r"`(\w+)`", skill)) <= known
