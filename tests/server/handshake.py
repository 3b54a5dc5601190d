"""Records what the server says before any call, for the standby that speaks for it during an install.

After changing a tool, the instructions or the version, run: .venv/test/bin/python -m tests.server.handshake
"""

import json
import os
import subprocess
import sys
import tempfile

from mcp_types.version import HANDSHAKE_PROTOCOL_VERSIONS, MODERN_PROTOCOL_VERSIONS

from history_mcp.server.standby import CAPABILITIES_KEY, VERSION_KEY
from tests.support import REPOSITORY

PATH = REPOSITORY / "history_mcp/server/handshake.json"
OPENING = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
MODERN = {"_meta": {VERSION_KEY: MODERN_PROTOCOL_VERSIONS[-1], CAPABILITIES_KEY: {}}}


def exchange(process, requests):
    """The next line that the server sends after each request. Text is sent as it is, and gets no reply."""
    replies = []
    for number, request in enumerate(requests):
        if isinstance(request, str):
            print(request, file=process.stdin, flush=True)
            continue
        message = {"jsonrpc": "2.0", "id": number, "method": request[0], "params": request[1]}
        print(json.dumps(message), file=process.stdin, flush=True)
        replies.append(json.loads(process.stdout.readline()))
    return replies


def real_replies(requests):
    """From a server with the default settings and an empty home."""
    env = {name: value for name, value in os.environ.items() if not name.startswith("HISTORY_MCP_")}
    with tempfile.TemporaryDirectory() as home:
        env |= dict.fromkeys(("HOME", "CLAUDE_CONFIG_DIR", "HISTORY_MCP_HOME", "HISTORY_MCP_INDEX"), home)
        env["HISTORY_MCP_SOURCE"] = str(REPOSITORY)
        command, pipe = [sys.executable, "-m", "history_mcp", "serve"], subprocess.PIPE
        with subprocess.Popen(command, cwd=REPOSITORY, env=env, stdin=pipe, stdout=pipe, text=True) as process:
            return exchange(process, requests)


def record():
    modern = real_replies([(method, MODERN) for method in ("server/discover", "tools/list", "prompts/list")])
    discover, tools, prompts = (reply["result"] for reply in modern)
    initialize = real_replies([("initialize", OPENING)])[0]["result"]
    return {
        "versions": list(HANDSHAKE_PROTOCOL_VERSIONS),
        "initialize": {key: initialize[key] for key in ("capabilities", "serverInfo")},
        "discover": {key: discover[key] for key in ("capabilities", "supportedVersions")},
        "instructions": initialize["instructions"],
        "tools": tools.pop("tools"),
        "prompts": prompts["prompts"],
        "modernFields": tools,
    }


if __name__ == "__main__":
    PATH.write_text(json.dumps(record(), indent=1) + "\n")
