"""Runs a command beside a stand-in for Anthropic's Messages API, and prints what both did as JSON.

The stand-in is a model of few ideas. Asked when something was discussed, it searches, reads the first hit, and says
what the two tools said. Asked where it is, it reads the current conversation. To anything else it replies with
MODEL_REPLY. With MODEL_TURNS, a JSON list of prompts, the command gets each when it has answered the one before.
With MODEL_CALLS, a JSON list of tools and their arguments, it makes those calls and says what they gave.
"""

import json
import os
import re
import subprocess
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

QUESTION = re.compile(r"(?:when we discussed|__search</command-name>\s*<command-args>) ?([^<\n]+)")
WHERE = "Where are we?"
FILL = "Copy all the rows."  # the reply to it says that the context is full, so the client compacts by itself
MOST_STEPS = 40  # on a busy machine the server is still connecting or indexing during the first few


def blocks_of(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def text_of(message):
    return "\n".join(block.get("text", "") for block in blocks_of(message))


def next_call(messages, calls):
    results = [text_of(block) for each in messages for block in blocks_of(each) if block["type"] == "tool_result"]
    if len(results) == len(calls):
        return {"type": "text", "text": json.dumps(results)}
    name, arguments = calls[len(results)]
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": arguments}


def next_block(request):
    messages = request["messages"]
    if request.get("tools") and (calls := json.loads(os.environ.get("MODEL_CALLS", "[]"))):
        return next_call(messages, calls)
    ends = [n for n, each in enumerate(messages) if each["role"] == "assistant" and text_of(each)]
    turn = messages[ends[-1] + 1 :] if ends else messages
    typed = "\n".join(block["text"] for block in blocks_of(turn[0]) if len(block.get("text", "")) in range(1, 300))
    question = QUESTION.search(typed)
    if not (request.get("tools") and (question or WHERE in typed)):
        return {"type": "text", "text": os.environ["MODEL_REPLY"]}

    blocks = [block for message in turn for block in blocks_of(message)]
    called = {block["id"]: block["name"].rpartition("__")[2] for block in blocks if block["type"] == "tool_use"}
    said = {called[block["tool_use_id"]]: text_of(block) for block in blocks if block["type"] == "tool_result"}
    if is_early := "still being built" in said.get("search_conversations", ""):
        time.sleep(1)
    if not question:
        if "get_conversation" in said:
            return {"type": "text", "text": json.dumps(said)}
        wanted, arguments = "get_conversation", {"sessionId": "current", "outline": True, "maxChars": 500}
    elif is_early or "search_conversations" not in said:
        wanted, arguments = "search_conversations", {"query": question[1]}
    elif "get_conversation" not in said and (hit := re.search(r"(?m)^1\. (\w+)", said["search_conversations"])):
        wanted, arguments = "get_conversation", {"sessionId": hit[1], "around": 1}
    else:
        return {"type": "text", "text": json.dumps(said)}
    if len(called) > MOST_STEPS:
        return {"type": "text", "text": f"{wanted} never came: {said}"}
    name = f"mcp__{os.environ['MODEL_SERVER']}__{wanted}"
    if all(tool["name"] != name for tool in request["tools"]):
        name, arguments = "ToolSearch", {"query": f"select:{name}"}
    return {"type": "tool_use", "id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": arguments}


def events(request):
    block = next_block(request)
    if block["type"] == "text":
        empty, delta, reason = {"text": ""}, {"type": "text_delta", "text": block["text"]}, "end_turn"
    else:
        empty, reason = {"input": {}}, "tool_use"
        delta = {"type": "input_json_delta", "partial_json": json.dumps(block["input"])}
    prompts = [each for each in request["messages"] if each["role"] == "user"]
    is_full = any(each.get("text", "").strip() == FILL for each in blocks_of(prompts[-1]))
    usage = {"input_tokens": 990_000 if is_full else 1, "output_tokens": 1}
    message = {"id": f"msg_{uuid.uuid4().hex}", "type": "message", "role": "assistant", "model": request["model"]}
    yield "message_start", {"message": message | {"content": [], "usage": usage}}
    yield "content_block_start", {"index": 0, "content_block": block | empty}
    yield "content_block_delta", {"index": 0, "delta": delta}
    yield "content_block_stop", {"index": 0}
    yield "message_delta", {"delta": {"stop_reason": reason}, "usage": usage}
    yield "message_stop", {}


class Api(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if "count_tokens" in self.path:
            kind, body = "application/json", '{"input_tokens": 1}'
        else:
            self.server.requests += [request] * bool(request.get("tools"))
            lines = (f"event: {name}\ndata: {json.dumps({'type': name} | data)}\n\n" for name, data in events(request))
            kind, body = "text/event-stream", "".join(lines)
        self.send_response(200)
        self.send_header("Content-Type", kind)
        self.end_headers()
        self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


def converse(command, env, prompts):
    """One process that takes several prompts, as a window does. Its output is a JSON list of each turn's result."""
    command += ["--input-format", "stream-json", "--output-format", "stream-json", "--verbose"]
    results = []
    with subprocess.Popen(command, env=env, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as process:
        for prompt in prompts:
            line = json.dumps({"type": "user", "message": {"role": "user", "content": prompt}})
            print(line, file=process.stdin, flush=True)
            results.append(next(event for event in map(json.loads, process.stdout) if event["type"] == "result"))
        process.communicate(timeout=60)
    return subprocess.CompletedProcess(command, process.returncode, json.dumps(results), "")


if __name__ == "__main__":
    api = ThreadingHTTPServer(("127.0.0.1", 0), Api)
    api.requests = []
    threading.Thread(target=api.serve_forever, daemon=True).start()
    env = os.environ | {"ANTHROPIC_BASE_URL": f"http://127.0.0.1:{api.server_port}", "ANTHROPIC_API_KEY": "unused"}
    if turns := json.loads(os.environ.get("MODEL_TURNS", "[]")):
        done = converse(sys.argv[1:], env, turns)
    else:
        options = {"stdin": subprocess.DEVNULL, "capture_output": True, "text": True, "timeout": 150}
        done = subprocess.run(sys.argv[1:], env=env, **options)
    print(json.dumps({"status": done.returncode, "said": done.stdout, "log": done.stderr, "requests": api.requests}))
