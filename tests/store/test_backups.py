"""Backups, the way back from one, and a home that can only be read."""

import os
import shutil
import subprocess

import pytest

from tests.store.files import archived_talks, recall, run_sql
from tests.support import REPOSITORY, found, texts, wait_until


@pytest.fixture
def backup(box):
    def write(name="my copy?.db"):
        done = box.run("backup", name)
        assert done.returncode == 0 and f"history-mcp restore '{box.root / name}'" in done.stdout, done.stderr
        return box.root / name

    return write


def restore(box, path):
    done = box.run("restore", path)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_a_backup_made_beside_a_watcher_can_take_the_stores_place(box, store_path, backup):
    (gone,) = archived_talks(box)
    live = box.talk().user("stork")
    with box.history() as history:
        history.watch()
        copy = backup()
        assert "exists" in box.run("backup", copy).stderr
        live.user("crane")
        history.refresh()
    assert copy.stat().st_mode & 0o077 == 0
    shutil.copy(copy, store_path)
    history = box.history()
    assert (found(history, "heron0"), texts(history, live)) == ([gone.id], ["stork", "crane"])


def test_a_lost_home_comes_back_with_its_notes_under_a_running_server(box, backup):
    talk = box.talk().user("heron").title("On herons")
    talk.tool("Edit", {"file_path": "/work/shop/retry.py"}, "ok").subagent().user("look at the avocet")
    talk.append({"type": "pr-link", "sessionId": talk.id, "prNumber": 7, "prUrl": "https://github.com/a/b/pull/7"})
    box.run("remember", "Deploys go through the marlin pipeline.")
    box.run("remember", "--fact", "shop", "runs_on", "tarpon")
    with box.history() as history:
        said = [(each.number, each.text, each.outcome) for each in history.messages(talk.id)]
    shutil.rmtree(box.projects)
    before = (copy := backup()).read_bytes()
    shutil.rmtree(box.home)
    later = box.talk().user("stork")
    history = box.history()
    history.watch()
    later.path.unlink()

    assert "Put back 4 messages of 1 conversation.\nPut back 2 files" in restore(box, copy)
    assert wait_until(lambda: found(history, "heron")) == [talk.id] and found(history, "stork") == [later.id]
    assert [(each.number, each.text, each.outcome) for each in history.messages(talk.id)] == said
    back = history.conversation(talk.id)
    assert (back.title, back.project, back.archived, back.pull_requests[0].number) == ("On herons", talk.cwd, True, 7)
    assert history.files_edited(talk.id) == ["/work/shop/retry.py"]
    assert texts(history, talk, "a7c41e9") == ["look at the avocet"]
    assert "marlin" in box.run("recall", "deploy pipeline").stdout and "tarpon" in box.run("recall", "shop").stdout
    assert restore(box, copy) == "No message of the backup was missing.\n"
    assert copy.read_bytes() == before and not (box.home / ".restoring").exists()


def test_a_note_that_has_changed_since_is_kept(box, backup):
    box.run("remember", "Deploys go through the marlin pipeline.")
    copy = backup()
    (note,) = (box.home / "notes").rglob("*.md")
    note.write_text("Deploys are by hand now.\n")
    assert "has changed since" in restore(box, copy)
    assert "by hand" in note.read_text() and "marlin" in note.with_name(f"{note.name}.from-backup").read_text()


def test_earlier_turns_go_before_later_ones_and_replace_bare_prompts(box, backup):
    resumed, bare = box.talk().user("heron").claude("noted"), box.talk().user("egret").claude("seen")
    recall(box, bare, "egret", days_ago=2)
    copy = backup()
    shutil.rmtree(box.projects), shutil.rmtree(box.home)
    resumed.user("stork")
    assert box.history().conversation(bare.id).prompts_only
    restore(box, copy)
    resumed.user("crane")
    history = box.history()
    assert [(each.number, each.text) for each in history.messages(resumed.id)] == [
        *enumerate(["heron", "noted", "stork", "crane"], 1)
    ]
    assert texts(history, bare) == ["egret", "seen"] and not history.conversation(bare.id).prompts_only
    assert not history.conversation(resumed.id).archived


def test_a_backup_brings_back_what_a_live_transcript_has_lost_but_not_what_was_scrubbed(box, backup):
    talk = box.talk().user("heron").user("door code plover").user("gate code egret")
    older = talk.path.read_bytes()
    talk.user("stork")
    copy = backup()
    shutil.rmtree(box.home)
    talk.path.write_bytes(older.replace(b"plover", b"[gone]").replace(b"gate code egret", b""))
    assert "Put back 1 message of" in restore(box, copy)
    assert texts(box.history(), talk) == ["heron", "door code [gone]", "stork"]
    assert restore(box, copy) == "No message of the backup was missing.\n"


def test_what_was_forgotten_or_is_masked_now_stays_out(box, backup):
    earlier, later, kept = (box.talk().user(word) for word in ("xenopus", "zorilla", "heron axolotl"))
    box.run("forget", earlier.id, "--yes")
    copy = backup().rename(box.root / "out of reach")
    later.path.unlink(), kept.path.unlink(), shutil.rmtree(box.home)
    box.configure("secret_patterns = ['axolot[l]']")
    (box.home / "history.forgotten").write_text(f"{later.id}\n")
    assert "1 conversation forgotten" in restore(box, copy)
    assert [each.conversation.id for each in box.history().recent().conversations] == [kept.id]
    assert not any(word in box.stored_bytes() for word in (b"xenopus", b"zorilla", b"axolotl"))


def test_the_holes_of_a_rescue_are_filled(box, store_path, backup):
    talk = box.talk()
    for number in range(40):
        talk.user(f"heron{number} " + "and so on " * 300)
    said = texts(history := box.history(), talk)
    history.close(), talk.path.unlink()
    copy = backup()
    [(root,)] = run_sql(store_path, "SELECT rootpage FROM sqlite_master WHERE name = 'conversations'")
    data = bytearray(store_path.read_bytes())
    for page in (0, root - 1, data.index(b"heron20 and so on and so on" + b" and so on" * 30) // 4096):
        data[page * 4096 : (page + 1) * 4096] = bytes(4096)
    store_path.write_bytes(data)
    assert "restore" in " ".join(box.history().notices())
    restore(box, copy)
    history = box.history()
    assert texts(history, talk) == said and history.recent().total == 1


def test_a_backup_of_the_first_format_and_a_damaged_one(box):
    copy = shutil.copy(REPOSITORY / "fixtures/stores/format-1.sqlite3", box.root / "old.sqlite3")
    [(stored,)] = run_sql(copy, "SELECT count(*) FROM messages WHERE number")
    assert f"Put back {stored} messages" in restore(box, copy)
    shutil.rmtree(box.home)
    copy.write_bytes(bytes(100) + copy.read_bytes()[100:])
    assert f"damaged; what can be read of it was used.\nPut back {stored} messages" in restore(box, copy)


@pytest.mark.parametrize("what", ["missing", "a folder", "empty", "text", "foreign", "newer", "the store"])
def test_what_is_no_backup_is_refused(box, store_path, backup, what):
    (talk,) = archived_talks(box)
    path = store_path if what == "the store" else backup("a b") if what == "newer" else box.root / "given"
    if what == "a folder":
        path.mkdir()
    elif what in ("empty", "text"):
        path.write_text("heron\n" * 900 * (what == "text"))
    elif what in ("foreign", "newer"):
        run_sql(path, "PRAGMA user_version = 99")
    done = box.run("restore", path)
    assert (done.returncode, done.stderr.count("\n")) == (2, 1) and str(path) in done.stderr
    assert found(box.history(), "heron0") == [talk.id]


@pytest.mark.parametrize("version", [1, 2, 3])
def test_a_read_only_home_is_searched_and_left_as_it_is(box, store_path, version):
    if not os.geteuid():  # root may write anywhere, unless it gives that up
        box.command[:0] = limit = ["setpriv", "--bounding-set=-dac_override"]
        if not shutil.which("setpriv") or subprocess.run([*limit, "true"]).returncode:
            pytest.skip("root cannot be kept from writing here")
    shutil.copy(REPOSITORY / f"fixtures/stores/format-{version}.sqlite3", store_path)
    query = "SELECT id, title FROM conversations WHERE started AND NOT prompts_only"
    name, title = run_sql(store_path, query)[0]
    before, env = box.stored_bytes(), {"TMPDIR": str(scratch := box.root / "tmp")}
    (scratch / "history-mcp-read-only-killed").mkdir(parents=True)
    (scratch / "history-mcp-read-only-killed" / "lock").write_text("in use")
    store_path.chmod(0o400), box.home.chmod(0o500)
    try:
        assert name[:8] in box.run("search", title, env=env).stdout
        assert "read-only" in box.run("status", env=env).stdout
        for change in (["forget", name, "--yes"], ["restore", store_path], ["backup"]):
            done = box.run(*change, env=env)
            assert done.returncode == 2 and "read-only" in done.stderr
    finally:
        box.home.chmod(0o700)
    assert box.stored_bytes() == before and not list(scratch.iterdir())
