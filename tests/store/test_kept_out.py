"""Secrets and excluded projects stay out of the store."""

from hashlib import sha256

import pytest

from tests.agents import writers
from tests.store.files import recall, run_sql
from tests.support import found, texts


def test_a_new_pattern_masks_live_and_archived_text_down_to_the_bytes(box):
    live = box.talk().user("heron uses wren-908172655501").title("About wren-908172655502")
    gone = box.talk().user("stork uses wren-908172655503").title("About wren-908172655504")
    gone.tool("Bash", {"command": "env"}, "wren-908172655505 " + "and more " * 50)
    gone.tool("Bash", {"command": "git commit -a"}, "[main 4e1f9ab] Drop wren-908172655506")
    history = box.history()
    gone.path.unlink()
    history.refresh()
    box.configure(r"secret_patterns = ['wren-\d+']")
    history.refresh()
    assert b"90817265550" not in box.stored_bytes().replace(live.id.encode(), b"").replace(gone.id.encode(), b"")
    assert [message.number for message in history.messages(gone.id)] == [1, 2, 3, 4, 5]
    assert [(each.sha, each.subject[:6]) for each in history.conversation(gone.id).commits] == [("4e1f9ab", "Drop [")]
    assert "90817265550" not in " ".join(texts(history, gone))
    assert (found(history, "heron"), found(history, "stork")) == ([live.id], [gone.id])


@pytest.mark.parametrize("pattern", ["/work/clients/*", "/work/clients", "acme", "clients/ac*", "*ACME*"])
def test_an_excluded_project_is_never_stored(box, pattern):
    box.configure(f"exclude_projects = ['{pattern}']")
    private = box.talk("/work/clients/acme").user("hushword")
    private.subagent().user("look").claude("hushword")
    recall(box, box.talk("/work/clients/acme/api"), "hushword", 90)
    public = box.talk("/work/shop").user("heron")
    history = box.history()
    assert b"hushword" not in box.stored_bytes()
    assert [each.conversation.id for each in history.recent().conversations] == [public.id]

    box.configure("")
    assert len(found(box.history(), "hushword")) == 2


def test_excluding_a_stored_project_hides_it_without_destroying_it(box):
    talk = box.talk().user("heron")
    box.history()
    talk.path.unlink()
    box.configure("exclude_projects = ['shop']")
    assert found(box.history(), "heron") == []
    box.configure("")
    assert found(box.history(), "heron") == [talk.id]


@pytest.mark.parametrize("pattern", ["my.diary", "/work/*"])
def test_an_excluded_project_is_told_by_its_folder_until_a_record_names_it(box, pattern):
    box.configure(f"exclude_projects = ['{pattern}']")
    box.talk("/work/my.diary").append({"type": "summary", "summary": "hushword", "leafUuid": "elsewhere"})
    alike = box.talk("/work-my/diary").title("Heron plans")
    history = box.history()
    alike.user("hello")
    history.refresh()
    assert b"hushword" not in box.stored_bytes()
    assert found(history, "heron") == [alike.id]


def test_a_password_that_looks_like_a_file_is_not_kept_as_one(box):
    talk = box.talk().user("go").tool("Bash", {"command": "sshpass -p Hushword7.x9k scp notes.md host:"}, "ok")
    assert found(box.history(), "", file="notes.md") == [talk.id]
    assert b"hushword" not in box.stored_bytes().lower()


def test_a_new_pattern_masks_an_archived_branch_and_call(box):
    talk = box.talk().user("heron", gitBranch="fix/wren-55501")
    message = {"id": "m1", "model": "claude", "content": "ok", "usage": {"output_tokens": 5}}
    talk.append(talk.record("assistant", message=message, gitBranch="fix/wren-55502"))
    talk.tool("Bash", {"command": "make", "description": "For wren-55503"}, "ok", gitBranch="fix/wren-55504")
    history = box.history()
    talk.path.unlink()
    history.refresh()
    box.configure(r"secret_patterns = ['wren-\d+']")
    history.refresh()
    assert history.conversation(talk.id).branch == "fix/[redacted]" and b"wren-" not in box.stored_bytes().replace(
        (box.home / "config.toml").read_bytes(), b""
    )


@pytest.mark.parametrize("who", ["the person", "a subagent"])
def test_a_conversation_that_goes_into_an_excluded_folder_is_kept_out_from_then_on(box, who):
    box.configure("exclude_projects = ['clients']")
    talk = box.talk("/work").user("heron")
    history = box.history()
    (talk if who == "the person" else talk.subagent()).user("hushword", cwd="/work/clients/acme")
    history.refresh()
    talk.claude("more of the hushword")
    history.refresh()
    assert b"hushword" not in box.stored_bytes() and found(history, "heron") == []
    box.configure("")
    assert found(box.history(), "hushword", include_assistant=True) == [talk.id]


def test_a_later_pattern_hides_an_archived_visit_and_forget_finds_it(box):
    talk = box.talk("/work").user("heron").user("hushword", cwd="/work/clients/acme")
    other = box.talk("/work").user("heron")
    box.history()
    talk.path.unlink()
    box.configure("exclude_projects = ['clients']")
    assert found(box.history(), "heron") == [other.id]
    assert "Forgot 1 conversation" in box.run("forget", "--project", "acme", "--yes").stdout
    assert b"hushword" not in box.stored_bytes()


def test_a_gemini_session_known_only_by_its_hash_waits_while_any_project_is_excluded(box):
    talk = writers.Gemini(box.root, "/work/diary", folder=sha256(b"/work/diary").hexdigest()).user("hushword")
    box.configure("sources = ['gemini']\nexclude_projects = ['diary']")
    assert "Not read: 1 transcript" in " ".join(box.history().status().notices)
    assert b"hushword" not in box.stored_bytes()
    box.configure("sources = ['gemini']")
    assert found(box.history(), "hushword") == [talk.id]
    box.configure("sources = ['gemini']\nexclude_projects = ['diary']")
    assert found(box.history(), "hushword") == []


def test_a_gemini_session_is_read_if_its_hash_is_that_of_a_project_which_is_not_excluded(box):
    box.talk("/work/shop").user("heron")
    box.history()
    talk = writers.Gemini(box.root, "/work/shop", folder=sha256(b"/work/shop").hexdigest()).user("bittern")
    box.configure("sources = ['gemini']\nexclude_projects = ['diary']")
    assert found(box.history(), "bittern") == [talk.id]
    box.configure("sources = ['gemini']\nexclude_projects = ['shop']")
    assert found(box.history(), "bittern") == []


def test_with_the_archive_off_a_deleted_conversation_leaves_no_description_of_a_subagent(box, store_path):
    box.configure("archive = false")
    talk = box.talk().user("heron")
    history = box.history()
    run_sql(store_path, "INSERT INTO threads SELECT key, 'a1', 'Look for the plover' FROM conversations")
    talk.path.unlink()
    history.refresh()
    assert run_sql(store_path, "SELECT * FROM threads") == []
