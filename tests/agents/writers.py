"""Invented histories, written as each agent writes them: with its injected context, and with what it repeats."""

import json
import sqlite3
from datetime import UTC, datetime
from hashlib import sha256
from itertools import count

CWD = "/work/shop"
_clock = count(1_780_000_000_000, 1000)


def now():
    return next(_clock)


def iso(time=None):
    return datetime.fromtimestamp((time or now()) / 1000, UTC).isoformat(timespec="milliseconds")[:-6] + "Z"


def new_id():
    """They sort by their time, as version 7 does."""
    time = f"{now():012x}"
    return f"{time[:8]}-{time[8:]}-7000-8000-{sha256(time.encode()).hexdigest()[:12]}"


def patch(path, old, new):
    return f"*** Begin Patch\n*** Update File: {path}\n@@\n-{old}\n+{new}\n*** End Patch\n"


def append(path, record):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a", encoding="utf-8") as file:
        file.write(json.dumps(record, ensure_ascii=False, separators=(",", ":")) + "\n")


class Codex:
    source, numbered = "codex", False

    def __init__(self, home, cwd=CWD, *, suffix="", **meta):
        self.home, self.cwd, self.id, self.lines = home, cwd, meta.pop("id", None) or new_id(), 0
        self.path = home / f".codex/sessions/2026/05/28/rollout-2026-05-28T20-26-40-{self.id}{suffix}.jsonl"
        self.line("session_meta", id=self.id, cwd=cwd, **{"source": "cli", "git": {"branch": "main"}} | meta)

    def line(self, kind, /, **payload):
        ordinal = {"ordinal": self.lines} if self.numbered else {}
        append(self.path, {"timestamp": iso(), **ordinal, "type": kind, "payload": payload})
        self.lines += 1
        return self

    def replay(self, other):
        for record in map(json.loads, other.path.read_text().splitlines()):
            self.line(record["type"], **record["payload"])
        return self

    def fork(self):
        return type(self)(self.home, self.cwd, forked_from_id=self.id).replay(self)

    def item(self, kind, **fields):
        return self.line("response_item", type=kind, **fields)

    def event(self, kind, **fields):
        return self.line("event_msg", type=kind, **fields)

    def said(self, role, text):
        return self.item("message", role=role, content=[{"type": "input_text", "text": text}])

    def user(self, text):
        self.event("task_started", turn_id=new_id()).said("developer", "<permissions>injected</permissions>")
        self.said("user", "<environment_context>injected</environment_context>").said("user", text)
        if self.numbered:
            return self.event("item_completed", item={"type": "UserMessage", "content": [{"text": text}]})
        return self.event("user_message", message=text)

    def reply(self, text):
        if self.numbered:
            self.event("item_completed", item={"type": "AgentMessage", "content": [{"text": text}]})
        else:
            self.event("agent_message", message=text)
        return self.said("assistant", text).event("task_complete", last_agent_message=text)

    def think(self, text):
        return self.event("agent_reasoning", text=text).item("reasoning", summary=[{"text": text}], content=None)

    def tool(self, name, arguments, output, **fields):
        call = new_id()
        self.item("function_call", name=name, arguments=json.dumps(arguments), call_id=call, **fields)
        return self.item("function_call_output", call_id=call, output=output)

    def script(self, source, output, *items, name="exec"):
        call = new_id()
        self.item("custom_tool_call", name=name, input=source, call_id=call)
        for item in items:
            self.event("item_completed", item={"id": f"exec-{new_id()}", **item})
        return self.item("custom_tool_call_output", call_id=call, output=output)

    def run(self, command, output, code=0):
        head = f"Chunk ID: 1f\nWall time: 0.1 seconds\nProcess exited with code {code}\nOutput:\n"
        return self.tool("exec_command", {"cmd": command, "workdir": self.cwd}, head + output)

    def edit(self, path, old, new):
        done = json.dumps({"output": "Done.", "metadata": {"exit_code": 0}})
        return self.script(patch(path, old, new), done, name="apply_patch")

    def shell_escape(self, command, output):
        result = f"<result>\nExit code: 0\nDuration: 0.1 seconds\nOutput:\n{output}\n</result>"
        return self.said("user", f"<user_shell_command>\n<command>\n{command}\n</command>\n{result}")

    def search(self, query, output):
        return self.tool("search_conversations", {"query": query}, output, namespace="mcp__history")

    def declined(self, command):
        return self.tool("exec_command", {"cmd": command}, "exec command rejected by user")

    def ask(self, question, answer):
        answers = json.dumps({"answers": {"q": {"answers": [answer]}}})
        return self.tool("request_user_input", {"questions": [{"question": question}]}, answers)

    def compact(self, summary):
        return self.line("compacted", message=summary, replacement_history=[{"role": "user", "content": "injected"}])

    def title(self, text):
        append(self.home / ".codex/session_index.jsonl", {"id": self.id, "thread_name": text})
        return self

    def delegate(self, task, report):
        source = {"subagent": {"thread_spawn": {"parent_thread_id": self.id, "agent_role": "explorer"}}}
        type(self)(self.home, self.cwd, source=source).user(task).reply(report)
        return self


class ScriptedCodex(Codex):
    """The later layout, whose calls are made from scripts."""

    numbered = True

    def run(self, command, output, code=0):
        item = {"type": "CommandExecution", "command": ["/bin/sh", "-lc", command], "aggregated_output": output}
        script = f"text(await tools.exec_command({{cmd: {json.dumps(command)}}}))"
        shown = [{"text": "Script completed\nWall time 0.1 seconds\nOutput:\n"}, {"text": output}]
        return self.script(script, shown, item | {"status": "failed" if code else "completed"})

    def edit(self, path, old, new):
        changes = {path: {"type": "update", "unified_diff": f"@@\n-{old}\n+{new}"}}
        item = {"type": "FileChange", "changes": changes, "status": "completed", "stdout": "Done."}
        return self.script(
            f"await tools.apply_patch({json.dumps(patch(path, old, new))})", "Script completed\nOutput:\n", item
        )

    def search(self, query, output):
        item = {"type": "McpToolCall", "server": "history", "tool": "search_conversations", "status": "completed"}
        script = f"text(await tools.mcp__history__search_conversations({{query: {json.dumps(query)}}}))"
        return self.script(script, output, item | {"result": {"content": [{"text": output}]}})


class Gemini:
    source, suffix = "gemini", ".jsonl"

    def __init__(self, home, cwd=CWD, *, parent="", folder="shop"):
        self.home, self.cwd, self.id, self.messages = home, cwd, new_id(), []
        chats = home / ".gemini/tmp" / folder / "chats"
        name = f"{parent}/{self.id}" if parent else f"session-2026-05-28T20-26-{self.id[-8:]}"
        self.path = chats / f"{name}{self.suffix}"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        if len(folder) < 64:
            (chats.parent / ".project_root").write_text(cwd)
        self.header = {"sessionId": self.id, "projectHash": sha256(cwd.encode()).hexdigest(), "startTime": iso()}
        self.line(self.header).message("user", [{"text": "<session_context>injected</session_context>"}])

    def line(self, record):
        append(self.path, record)
        return self

    def message(self, kind, content, **fields):
        self.messages.append(message := {"id": new_id(), "timestamp": iso(), "type": kind, "content": content})
        if fields:
            self.line(message)
            message |= fields
        return self.line(message).line({"$set": {"lastUpdated": iso()}})

    def user(self, text):
        return self.message("user", [{"text": text}, {"text": "\n--- Content from referenced files ---\ninjected"}])

    def reply(self, text):
        return self.message("gemini", text)

    def think(self, text):
        return self.message("gemini", "", thoughts=[{"subject": "", "description": text}])

    def tool(self, name, arguments, output, status="success"):
        response = {"output" if status == "success" else "error": output}
        result = [{"functionResponse": {"id": "1", "name": name, "response": response}}]
        call = {"id": "1", "name": name, "args": arguments, "result": result, "status": status}
        return self.message("gemini", "", toolCalls=[call]).message("user", result)

    def run(self, command, output, code=0):
        ending = f"\nExit Code: {code}" * bool(code) + "\nProcess Group PGID: 7"
        wrapped = f"<untrusted_context>\nOutput: {output}{ending}\n</untrusted_context>"
        return self.tool("run_shell_command", {"command": command}, wrapped)

    def edit(self, path, old, new):
        return self.tool("replace", {"file_path": path, "new_string": new, "old_string": old}, "Done.")

    def search(self, query, output):
        return self.tool("mcp_history_search_conversations", {"query": query}, output)

    def declined(self, command):
        refusal = "[Operation Cancelled] Reason: User denied execution."
        return self.tool("run_shell_command", {"command": command}, refusal, "cancelled")

    def ask(self, question, answer):
        return self.tool("ask_user", {"questions": [{"question": question}]}, json.dumps({"answers": {"0": answer}}))

    def shell_escape(self, command, output):
        ran = f"I ran the following shell command:\n```sh\n{command}\n```"
        return self.message("user", f"{ran}\n\nThis produced the following result:\n```\n{output}\n```")

    def copies(self, summary):
        kept = [("user", f"<state_snapshot>{summary}</state_snapshot>"), ("gemini", "Got it. injected")]
        turns = [(kind, [{"text": text}]) for kind, text in kept] + [(m["type"], m["content"]) for m in self.messages]
        return [{"id": new_id(), "timestamp": iso(), "type": kind, "content": content} for kind, content in turns]

    def compact(self, summary):
        for message in self.copies(summary):
            self.line(message)
        return self.line({"$patch": {"removeIds": [message["id"] for message in self.messages]}})

    def title(self, text):
        self.header["summary"] = text
        return self.line({"$set": {"summary": text}})

    def delegate(self, task, report):
        Gemini(self.home, self.cwd, parent=self.id, folder=self.path.parents[1].name).user(task).reply(report)
        return self


class WholeGemini(Gemini):
    """The earlier layout: one object, written anew after each change."""

    suffix = ".json"

    def line(self, record):
        text = json.dumps(self.header | {"messages": self.messages}, indent=2, ensure_ascii=False)
        self.path.write_text(text, encoding="utf-8")
        return self

    def compact(self, summary):
        return self.message("user", [{"text": f"<state_snapshot>{summary}</state_snapshot>"}])


class Copilot:
    source = "copilot"

    def __init__(self, home, cwd=CWD):
        self.id, self.envelope = new_id(), {}
        self.path = home / ".copilot/session-state" / self.id / "events.jsonl"
        self.event("session.start", sessionId=self.id, context={"cwd": cwd, "branch": "main"})

    def event(self, kind, **data):
        record = {"type": kind, "data": data, "id": new_id(), "timestamp": iso(), "parentId": None}
        append(self.path, record | self.envelope)
        return self

    def user(self, text):
        self.event("hook.start", input={"prompt": text}).event("system.message", content="injected")
        self.event("user.message", content=text, transformedContent=f"injected {text}")
        return self.event("user.message", content="injected", source="skill-review")

    def reply(self, text):
        return self.event("assistant.message", content=text)

    def think(self, text):
        return self.event("assistant.reasoning", content=text).event("assistant.message", reasoningText=text)

    def tool(self, name, arguments, output, success=True):
        call = new_id()
        self.event("assistant.message", content="", toolRequests=[{"name": name, "arguments": arguments}])
        self.event("tool.execution_start", toolCallId=call, toolName=name, arguments=arguments)
        result = {"result": {"content": output}} if success else {"error": {"message": output}}
        return self.event("tool.execution_complete", toolCallId=call, success=success, **result)

    def run(self, command, output, code=0):
        return self.tool("bash", {"command": command, "mode": "sync"}, f"{output}\n<exited with exit code {code}>")

    def edit(self, path, old, new):
        return self.tool("edit", {"path": path, "old_str": old, "new_str": new}, "Done.")

    def search(self, query, output):
        return self.tool("history-search_conversations", {"query": query}, output)

    def shell_escape(self, command, output):
        self.event("tool.user_requested", toolCallId="own", arguments={"command": command})
        return self.event("tool.execution_complete", toolCallId="own", success=True, result={"content": output})

    def declined(self, command, reason=""):
        refusal = "The user rejected this tool call." + (reason and f" User feedback: {reason}")
        return self.tool("bash", {"command": command}, refusal, success=False)

    def ask(self, question, answer):
        return self.tool("ask_user", {"question": question}, f"User selected: {answer}")

    def compact(self, summary):
        return self.event("session.compaction_complete", summaryContent=summary)

    def title(self, text):
        self.path.with_name("workspace.yaml").write_text(f"id: {self.id}\nname: |-\n  {text}\nuser_named: false\n")
        return self

    def delegate(self, task, report):
        self.envelope = {"agentId": new_id()}
        self.event("user.message", content=task, source=f"agent-{self.id}").reply(report)
        self.envelope = {}
        return self


_SESSION = "id PRIMARY KEY, parent_id, directory, title, revert, time_created, time_updated"
_ROW = "id PRIMARY KEY, session_id, time_created, time_updated, data"
OPENCODE_SCHEMA = f"""
PRAGMA journal_mode = WAL;
CREATE TABLE IF NOT EXISTS session ({_SESSION});
CREATE TABLE IF NOT EXISTS message ({_ROW});
CREATE TABLE IF NOT EXISTS part ({_ROW}, message_id);
CREATE TABLE IF NOT EXISTS session_v2 ({_SESSION});
CREATE TABLE IF NOT EXISTS session_message ({_ROW}, type, seq);
"""


class OpenCode:
    source, sessions = "opencode", "session"

    def __init__(self, home, cwd=CWD, *, parent=None):
        self.home, self.cwd, self.id = home, cwd, f"ses_{now():x}Ab"
        self.path = home / ".local/share/opencode/opencode.db"
        self.path.parent.mkdir(parents=True, exist_ok=True)
        self.insert(self.sessions, self.id, parent, cwd, f"New session - {iso()}", None, now(), now())

    def sql(self, statement, *values):
        connection = sqlite3.connect(self.path, isolation_level=None)
        try:
            connection.executescript(f"PRAGMA synchronous = OFF; {OPENCODE_SCHEMA}")
            return connection.execute(statement, values).fetchall()
        finally:
            connection.close()

    def insert(self, table, *values):
        self.sql(f"INSERT INTO {table} VALUES ({','.join('?' * len(values))})", *values)

    def message(self, role, *parts, **fields):
        self.last = f"msg_{now():x}"
        self.insert("message", self.last, self.id, now(), now(), json.dumps({"role": role, **fields}))
        for part in parts:
            self.insert("part", f"prt_{now():x}", self.id, now(), now(), json.dumps(part), self.last)
        return self

    def user(self, text):
        injected = {"type": "text", "text": "injected", "synthetic": True}
        return self.message("user", {"type": "text", "text": text}, injected, summary={"diffs": []})

    def reply(self, text):
        return self.message("assistant", {"type": "step-start"}, {"type": "text", "text": text})

    def think(self, text):
        return self.message("assistant", {"type": "reasoning", "text": text})

    def tool(self, name, arguments, output, status="completed", **metadata):
        state = {"status": status, "input": arguments, "error" if status == "error" else "output": output}
        part = {"type": "tool", "tool": name, "callID": f"{name}:0", "state": state | {"metadata": metadata}}
        return self.message("assistant", part)

    def run(self, command, output, code=0):
        return self.tool("bash", {"command": command, "timeout": 5}, output, exit=code)

    def edit(self, path, old, new):
        return self.tool("edit", {"filePath": path, "oldString": old, "newString": new}, "Done.")

    def search(self, query, output):
        return self.tool("history_search_conversations", {"query": query}, output)

    def shell_escape(self, command, output):
        self.message("user", {"type": "text", "text": "The following tool was executed by the user", "synthetic": True})
        return self.run(command, output)

    def declined(self, command, reason=""):
        feedback = reason and f" with the following feedback: {reason}"
        refusal = f"The user rejected permission to use this specific tool call{feedback}"
        return self.tool("bash", {"command": command}, refusal, "error")

    def ask(self, question, answer):
        return self.tool("question", {"questions": [{"question": question}]}, "injected", answers=[[answer]])

    def compact(self, summary):
        self.message("user", {"type": "compaction"})
        return self.message("assistant", {"type": "text", "text": summary}, summary=True)

    def title(self, text):
        self.sql(f"UPDATE {self.sessions} SET title = ? WHERE id = ?", text, self.id)
        return self

    def delegate(self, task, report):
        type(self)(self.home, self.cwd, parent=self.id).user(task).reply(report)
        return self

    def fork(self):
        fork = OpenCode(self.home, self.cwd)
        copy = "INSERT INTO {0} SELECT id || 'f', ?, time_created, time_updated, data{1} FROM {0} WHERE session_id = ?"
        self.sql(copy.format("message", ""), fork.id, self.id)
        self.sql(copy.format("part", ", message_id || 'f'"), fork.id, self.id)
        return fork


class OpenCode2(OpenCode):
    sessions = "session_v2"

    def message(self, kind, *parts, **fields):
        self.last = f"msg_{now():x}"
        data = json.dumps({"content": parts, **fields})
        self.insert("session_message", self.last, self.id, now(), now(), data, kind, now())
        return self

    def user(self, text):
        return self.message("synthetic", text="injected").message("user", text=text)

    def tool(self, name, arguments, output, status="completed", **metadata):
        result = {"error": {"message": output}} if status == "error" else {"content": [{"text": output}]}
        state = {"status": status, "input": arguments, "metadata": metadata, **result}
        return self.message("assistant", {"type": "tool", "name": name, "state": state})

    def shell_escape(self, command, output):
        return self.message("shell", command=command, output=output)

    def compact(self, summary):
        return self.message("compaction", summary=summary)


IN_FILES = [Codex, ScriptedCodex, Gemini, WholeGemini, Copilot]
AGENTS = [*IN_FILES, OpenCode, OpenCode2]


def turn_on(box, *sources):
    box.configure(f"sources = {json.dumps(['claude-code', *sources])}")


def said(history, conversation, agent=""):
    return [(message.role.value, message.text) for message in history.messages(conversation.id, agent)]


def chatgpt(name, *texts, title="A chat"):
    """Prompts and replies by turns."""
    conversation = {"title": title, "create_time": now() / 1000, "mapping": {}, "current_node": None, "id": name}
    add_node(conversation, None)
    for number, text in enumerate(texts):
        add_node(conversation, ("user", "assistant")[number % 2], text)
    return conversation


def add_node(conversation, role, text="", *, parent=None, **fields):
    content = {"content_type": "text", "parts": [text]}
    message = {"author": {"role": role}, "create_time": now() / 1000, "content": content, "recipient": "all"} | fields
    name = f"node-{len(conversation['mapping'])}"
    conversation["mapping"][name] = {
        "id": name,
        "message": role and message,
        "parent": parent or conversation["current_node"],
    }
    conversation["current_node"] = name


def claude_ai(name, *texts, title="A chat"):
    conversation = {"uuid": name, "name": title, "created_at": iso(), "chat_messages": []}
    for number, text in enumerate(texts):
        add_message(conversation, ("human", "assistant")[number % 2], {"type": "text", "text": text})
    return conversation


def add_message(conversation, sender, *blocks, **fields):
    messages = conversation["chat_messages"]
    text = "".join(block.get("text", "injected") for block in blocks)
    message = {"uuid": f"m{len(messages)}", "text": text, "content": [*blocks], "sender": sender, "created_at": iso()}
    messages.append(message | fields)
