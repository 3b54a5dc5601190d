"""After any mix of changes to files, every message ever stored is there once, unless it was forgotten or scrubbed."""

import itertools
import json
import random
import shutil

import pytest

from history_mcp.app import Application, read_settings
from history_mcp.indexer import ingest
from history_mcp.sources import lines
from history_mcp.sources.claude_code import records as claude_reader
from tests.store.files import lines_of, run_sql

CHANGES = [*["say"] * 8, *["older copy", "drop lines"] * 2, "cut", "cut head", "move", "twin", "delete", "scrub"]
EVENTS = [*["nothing"] * 4, "restart", "backup", "backup", "restore", "read again", "forget"]


class World:
    """Changes files at random, and knows what the store must then hold. Each text has a serial number of its own."""

    def __init__(self, box, seed):
        self.box, self.dice, self.serials = box, random.Random(seed), itertools.count(1000)
        self.talks = [box.talk(days_ago=9 - n) for n in range(3)]
        self.copies = {talk.id: [b""] for talk in self.talks}  # each file as it has ever been
        self.expected = {talk.id: {} for talk in self.talks}  # texts by serial number
        self.forgotten, self.backups = set(), []
        self.open()

    def open(self):
        self.history = Application(read_settings()).history

    def files_of(self, talk):
        return list(self.box.projects.glob(f"*/{talk.id}*.jsonl"))

    def change_a_file(self):
        dice, talk = self.dice, self.dice.choice(self.talks)
        held = lines_of(talk) if talk.path.exists() else []
        data = b"".join(held)
        match dice.choice(CHANGES):
            case "say":
                if data and not data.endswith(b"\n"):
                    talk.append(b"\n")
                first, second = (f"secret text {next(self.serials)}." for _ in range(2))
                dice.choice([talk.user, talk.claude, lambda text: talk.tool("Bash", {"command": text}, second)])(first)
                self.copies[talk.id].append(talk.path.read_bytes())
            case "older copy" if held:
                talk.path.write_bytes(dice.choice(self.copies[talk.id]))
            case "cut" if held:  # a crash may tear a line
                talk.path.write_bytes(data[: data.find(b"{", dice.randrange(len(data))) + 1])
            case "cut head" if held:
                talk.path.write_bytes(b"".join(held[dice.randrange(len(held)) :]))
            case "drop lines" if held:
                talk.path.write_bytes(b"".join(line for line in held if dice.random() < 0.7))
            case "move" if held:
                (folder := self.box.projects / f"folder-{dice.randrange(3)}").mkdir(exist_ok=True)
                talk.path = talk.path.replace(folder / talk.path.name)
            case "twin" if held:
                shutil.copy(talk.path, talk.path.with_suffix(f".sync-conflict-{dice.randrange(2)}.jsonl"))
            case "delete":
                for path in dice.choice([self.files_of(talk), self.files_of(talk)[:1]]):
                    path.unlink()
            case "scrub" if serials := list(self.texts_in(held)):
                self.scrub(talk, dice.choice(serials))

    def scrub(self, talk, serial):
        """As a scrubber does, in every copy. The store looks at once, since it cannot learn of what it never sees."""
        old, new = f"secret text {serial}.", f"clean text {serial}."
        self.copies[talk.id] = [data.replace(old.encode(), new.encode()) for data in self.copies[talk.id]]
        for path in self.files_of(talk):
            path.write_bytes(path.read_bytes().replace(old.encode(), new.encode()))
        self.look()

    def texts_in(self, held):
        found = {}
        for line in held:
            try:
                content = json.loads(line)["message"]["content"]
            except ValueError:
                continue
            block = {"text": content} if isinstance(content, str) else content[0]
            text = block.get("text") or block.get("content") or block["input"]["command"]
            found[int(text[-5:-1])] = text
        return found

    def look(self):
        self.history.refresh()
        for talk in self.talks:
            for path in self.files_of(talk):
                self.expected[talk.id] |= self.texts_in(path.read_bytes().splitlines())

    def something_else_happens(self):
        match self.dice.choice(EVENTS):
            case "restart":
                self.history.close()
                self.open()
            case "backup":
                self.backups.append(self.history.backup(None))
            case "restore" if self.backups:
                self.history.restore(self.dice.choice(self.backups))
            case "read again":  # as after an upgrade
                run_sql(self.box.home / "history.sqlite3", "UPDATE readings SET parser = 0, stamp = ''")
                self.history.refresh()
            case "forget" if self.dice.random() < 0.2:
                self.forgotten.add(name := self.dice.choice(self.talks).id)
                self.history.forget([name])

    def check(self):
        shown = self.history.conversation_ids()
        for name, texts in self.expected.items():
            if name in self.forgotten or not texts:
                assert name not in shown
                continue
            stored = list(self.history.messages(name))
            assert [message.text for message in stored] == [texts[serial] for serial in sorted(texts)]
            assert [message.number for message in stored] == list(range(1, len(stored) + 1))
            assert [message.id for message in stored] == sorted(message.id for message in stored)
            assert self.history.conversation(name).message_count == len(stored)
            hits = self.history.search("text", include_assistant=True, include_tools=True).hits
            assert [hit.matches for hit in hits if hit.conversation.id == name] == [len(stored)]


@pytest.mark.parametrize("seed", range(6))
def test_every_message_ever_stored_is_there_once(box, monkeypatch, seed):
    if seed % 2:  # a record or two in each transaction and in each turn, as with a very large file
        monkeypatch.setattr(lines, "BLOCK_BYTES", 600)
        monkeypatch.setattr(claude_reader, "BATCH_BYTES", 1)
        monkeypatch.setattr(ingest, "BYTES_PER_TURN", 2000)
    world = World(box, seed)
    try:
        for _ in range(20):
            for _ in range(world.dice.randint(1, 6)):
                world.change_a_file()
            world.look()
            world.something_else_happens()
            world.check()
    finally:
        world.history.close()
