"""Whether appending to a conversation, and reading in it, cost more when it and the history are large."""

import os
import random
import time
import uuid
from pathlib import Path
from statistics import median
from typing import NamedTuple

import orjson
from client import Home
from speed_build import cpu_seconds, manifest_of
from speed_floors import timed
from speed_serving import settle

SMALL_BYTES = 400_000

_APPENDS = 40
_READS = 30
_APPEND_DEADLINE_SECONDS = 60
_WORDS = "the retry loop waits until gateway sends its reply then parser reads each field and cache keeps result"


class Costs(NamedTuple):
    append_cpu_seconds: float
    read_seconds: float


class Conversation:
    """An invented transcript of like exchanges, in which most bytes are bulk that is not text, as in real ones."""

    def __init__(self, root: Path, size: int) -> None:
        self.id = str(uuid.uuid4())
        self.messages = 0
        self._path = root / "-work-growth" / f"{self.id}.jsonl"
        self._path.parent.mkdir(parents=True, exist_ok=True)
        self._chance, self._last = random.Random(0), None
        with self._path.open("wb") as file:
            while file.tell() < size:
                call = f"toolu_{self.messages}"
                use = {"type": "tool_use", "id": call, "name": "Bash", "input": {"command": self._text(8)}}
                result = {"type": "tool_result", "tool_use_id": call, "content": self._text(300)}
                file.write(self._line("user", self._text(30)))
                file.write(self._line("assistant", [use]))
                file.write(self._line("user", [result], toolUseResult={"originalFile": "bulk " * 7_000}))
                file.write(self._line("assistant", [{"type": "text", "text": self._text(80)}]))

    def append(self) -> None:
        with self._path.open("ab") as file:
            file.write(self._line("user", self._text(30)))

    def _text(self, words: int) -> str:
        return " ".join([*self._chance.choices(_WORDS.split(), k=words), f"step{self.messages}"])

    def _line(self, role: str, content: object, **fields: object) -> bytes:
        self.messages += 1
        parent, self._last = self._last, str(uuid.uuid4())
        record = {"type": role, "uuid": self._last, "parentUuid": parent, "sessionId": self.id, "cwd": "/work/growth"}
        record["timestamp"] = time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(1_750_000_000 + self.messages))
        return orjson.dumps(record | {"message": {"role": role, "content": content}} | fields) + b"\n"


def costs(home: Home, root: Path, size: int) -> Costs:
    """Adds a conversation of this size to the home's history, in a further root, and works on it."""
    talk = Conversation(root, size)
    home.env["HISTORY_MCP_ROOTS"] = os.pathsep.join([home.env["CLAUDE_CONFIG_DIR"], str(root)])
    home.run("index")
    with home.serve() as server:
        settle(server)
        places = random.Random(0).choices(range(10, talk.messages - 10), k=_READS)
        reads = [timed(lambda at=at: server.call("get_conversation", sessionId=talk.id, around=at)) for at in places]

        before = cpu_seconds(server)
        for _ in range(_APPENDS):
            followed, deadline = manifest_of(home).followed, time.monotonic() + _APPEND_DEADLINE_SECONDS
            talk.append()
            while manifest_of(home).followed == followed:
                if time.monotonic() > deadline:
                    raise TimeoutError("an append was not indexed")
                time.sleep(0.02)
        return Costs((cpu_seconds(server) - before) / _APPENDS, median(reads))
