import json

import pytest

from history_mcp.app import Application, read_settings
from history_mcp.features.memory.drafts import Draft
from history_mcp.features.memory.memory import Memory


class Desk:
    """A box with its memory open."""

    def __init__(self, box):
        self.box, self.notes = box, box.home / "notes"
        self.facts = self.notes / "facts.yaml"
        self._memory = None

    @property
    def memory(self):
        if self._memory is None:
            self._memory = Memory(Application(read_settings()))
            self.box.opened.append(self._memory)
        return self._memory

    def write(self, path, content):
        """A path within the notes folder, unless it is absolute."""
        path = self.notes / path
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    def remember(self, context="", project="/work/shop", **fields):
        return self.memory.remember([Draft(context, **fields)], project)[0]

    def fact(self, statement, **fields):
        subject, predicate, value = statement.split(" ", 2)
        return self.remember(subject=subject, predicate=predicate, object=value, **fields)

    def recall(self, query, **options):
        return self.memory.recaller().recall(query, **options).memos

    def texts(self, query, **options):
        return [memo.text for memo in self.recall(query, **options)]

    def everything(self, **options):
        return list(self.memory.recaller().everything(**options)[1])

    def notices(self):
        return self.memory.recaller().notices()

    def hook(self, cwd="/work/shop", **event):
        event = {"hook_event_name": "SessionStart", "source": "startup", "session_id": "now", "cwd": str(cwd)} | event
        done = self.box.run("hook", input=json.dumps(event))
        assert (done.returncode, done.stderr) == (0, "")
        return done.stdout


@pytest.fixture
def desk(box):
    return Desk(box)
