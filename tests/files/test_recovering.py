"""Which text `recover` gives, and how sure it says that it is."""

import shutil
from datetime import timedelta

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from history_mcp import InputError, NotFoundError, SeveralFilesError
from tests.files.editing import PATH, SECRET, START, Disk, module

LONG = module(40)


def told(found):
    return found.text, found.version.basis


def test_every_version_outlasts_the_transcript(box):
    talk = box.talk().user("Raise both.")
    disk = Disk(talk).edit("= 3", "= 5", everywhere=True).edit("import time", "import random")
    history = box.history()
    talk.path.unlink()
    history.refresh()
    assert told(history.recover("shop/retry.py")) == (disk.text, "recorded")
    assert told(history.recover("retry.py", before=talk.id)) == (START, "recorded")
    assert history.recover(PATH, at=f"{talk.id}#1").text == START
    assert history.recover(PATH, at=f"{talk.id}#2").text == START.replace("= 3", "= 5")
    versions = history.file_versions(PATH)
    assert [(each.kind, each.number, each.exact) for each in versions] == [
        ("found", 1, True),
        ("edit", 2, True),
        ("edit", 4, True),
    ]
    assert versions[1].reason.request.text == "Raise both."
    assert history.recover(PATH, version=1).text == START


def test_a_change_that_no_edit_made_is_a_version_of_its_own(box):
    disk = Disk(box.talk()).edit("RETRIES = 3", "RETRIES = 4")
    disk.text = formatted = disk.text.replace("time\n", "time\n\n")
    disk.edit("DELAY = 3", "DELAY = 4")
    history = box.history()
    assert [each.kind for each in history.file_versions(PATH)] == ["found", "edit", "found", "edit"]
    assert (history.recover(PATH, version=3).text, history.recover(PATH).text) == (formatted, disk.text)


def test_conversations_that_take_turns_each_keep_their_text(box):
    one, other = box.talk(), box.talk()
    first = Disk(one).edit("RETRIES = 3", "RETRIES = 4")
    other.now = one.now
    second = Disk(other, first.text).edit("DELAY = 3", "DELAY = 9")
    one.now = other.now + timedelta(minutes=1)
    first.edit("import time", "import os")  # the other's change was undone by hand
    history = box.history()
    assert told(history.recover(PATH, at=one.id)) == (first.text, "recorded")
    assert told(history.recover(PATH, at=other.id)) == (second.text, "recorded")


def test_without_the_original_edits_are_replayed_until_a_read_confirms_them(box):
    talk = box.talk()
    disk = Disk(talk, LONG, original=False).read().edit("* 7\n", "* 70\n")
    history = box.history()
    assert told(history.recover(PATH)) == (disk.text, "replayed")
    assert told(history.recover(PATH, before=talk.id)) == (LONG, "recorded")
    disk.read()
    history.refresh()
    assert told(history.recover(PATH)) == (disk.text, "recorded")


@pytest.mark.parametrize("shown_by", ["context", "position", "later lines", "later whole", "command"])
def test_a_replay_that_a_record_contradicts_is_not_given(box, shown_by):
    talk = box.talk()
    disk = Disk(talk, LONG, original=False).read()
    changed = {"context": ("* 19\n", "* 0\n"), "position": ("* 2\n", "* 2\n\n")}.get(shown_by, ("* 2\n", "* 0\n"))
    disk.text = disk.text.replace(*changed)
    if shown_by == "command":
        talk.tool("Bash", {"command": "sed -i 's/2$/0/' retry.py"}, "")
    disk.edit("* 20\n", "* 200\n")
    if shown_by.startswith("later"):
        disk.read(count=5 if shown_by == "later lines" else None)
    found = box.history().recover(PATH, at=talk.id)
    assert told(found) == (None, "unknown")
    assert (found.nearest.version, found.since[-1].kind) == (1, "edit")
    assert bool(found.next_known) == (shown_by == "later whole")


def test_what_an_earlier_conversation_left_is_not_passed_off_as_what_a_later_one_found(box):
    Disk(box.talk(days_ago=9), None).write(LONG)
    later = box.talk()
    Disk(later, LONG.replace("* 2\n", "* 0\n"), original=False).edit("* 30\n", "* 300\n")
    history = box.history()
    assert not history.recover(PATH, before=later.id).version.exact
    assert not history.recover(PATH, at=later.id).version.exact


def test_reads_of_parts_and_numbered_output_are_bases_too(box):
    joined = Disk(box.talk(), LONG, original=False).read(1, 25).read(20, 30).edit("* 7\n", "* 70\n")
    helper = box.talk().user("Delegate.").subagent()
    listed = Disk(helper, LONG, "/work/shop/cart.py", original=False).read(details=False).edit("* 8\n", "* 80\n")
    history = box.history()
    assert told(history.recover(PATH)) == (joined.text, "replayed")
    assert told(history.recover("cart.py")) == (listed.text, "replayed")
    assert history.recover("cart.py", at=f"{helper.id}/a7c#2").text == LONG


def test_a_whole_read_is_not_the_exact_start_if_a_part_was_read_again(box):
    talk = box.talk()
    disk = Disk(talk, LONG, original=False).read()
    talk.tool("Bash", {"command": "make format"}, "")
    disk.text = LONG.replace("* 2\n", "*2\n")
    disk.read(18, 5).edit("* 20\n", "* 200\n")
    assert told(box.history().recover(PATH, before=talk.id)) == (LONG, "replayed")


@pytest.mark.parametrize("noted_by", ["staleRecovered", "contentNotInModelContext", "attachment"])
def test_a_whole_read_is_not_the_exact_start_if_claude_code_noted_a_change(box, noted_by):
    disk = Disk(box.talk(), LONG, original=False).read()
    disk.text = LONG.replace("* 2\n", "*2\n")
    if noted_by == "attachment":
        disk.attach("edited_text_file")
    disk.edit("* 20\n", "* 200\n", **{noted_by: True})
    assert told(box.history().recover(PATH, before=disk.talk.id)) == (LONG, "replayed")


def test_a_large_file_that_the_person_attached_is_a_base(box):
    text, history = f"{module(300)}TOKEN = '{SECRET}'\n", box.history()
    disk = Disk(box.talk().user("Tune @retry.py and @small.py"), text, original=False).attach("file")
    Disk(disk.talk, path="/work/shop/small.py").attach("file")
    history.refresh()
    disk.edit("* 7\n", "* 70\n")
    history.refresh()
    assert told(history.recover(PATH)) == (disk.text.replace(SECRET, "[redacted]"), "replayed")
    assert told(history.recover(PATH, before=disk.talk.id)) == (text.replace(SECRET, "[redacted]"), "recorded")
    with pytest.raises(NotFoundError):
        history.recover("small.py")


def edited_in_part(talk, text, path=PATH):
    disk = Disk(talk, text, path, original=False).read(5, 6).edit("* 7\n", "* 70\n# more\n")
    return disk.read(30, 4).edit("* 30\n", "* 300\n")


def test_a_file_that_was_read_only_in_part_is_borrowed_from_the_next_whole_read(box):
    disk = edited_in_part(box.talk(days_ago=3.5), LONG)
    reader = Disk(box.talk(days_ago=2), disk.text).read().talk
    history = box.history()
    found = history.recover(PATH, at=disk.talk.id)
    assert (told(found), "borrowed" in found.version.origin) == ((disk.text, "replayed"), True)
    assert told(history.recover(PATH, before=disk.talk.id)) == (LONG, "replayed")
    assert told(history.recover(PATH, at=reader.id)) == (disk.text, "recorded")
    assert [each.basis for each in history.file_versions(PATH)] == ["replayed"] * 3 + ["recorded"]


@pytest.mark.parametrize(
    ("text", "name", "days_ago", "is_borrowed"),
    [
        (LONG, "retry.py", 1.5, True),
        (LONG, "retry.py", 2.5, False),
        (LONG, "old/retry.py", 1.5, False),
        (f"{LONG}# one more line\n", "retry.py", 1.5, False),
        (LONG.replace("* 31\n", "* 0\n"), "retry.py", 1.5, False),
    ],
    ids=["fits", "over a day ago", "another file", "another length", "another line"],
)
def test_a_text_is_borrowed_from_another_worktree_only_if_it_is_near_and_fits(box, text, name, days_ago, is_borrowed):
    tree = box.talk("/work/shop/.claude/worktrees/fix", days_ago=days_ago)
    Disk(tree, text, f"{tree.cwd}/{name}").read()
    disk = edited_in_part(box.talk(days_ago=1), LONG)
    assert told(box.history().recover(PATH)) == ((disk.text, "replayed") if is_borrowed else (None, "unknown"))


def test_a_later_text_that_only_has_the_edited_lines_is_not_borrowed(box):
    disk = Disk(box.talk(days_ago=3), LONG, original=False).edit("* 7\n", "* 70\n")
    Disk(box.talk(days_ago=2), f"{disk.text}# by hand\n").read()
    assert told(box.history().recover(PATH, at=disk.talk.id)) == (None, "unknown")


def test_a_borrowed_text_goes_with_the_conversation_that_had_it(box):
    reader = Disk(box.talk("/work/clone", days_ago=1.5), LONG, "/work/clone/retry.py").read().talk
    disk = edited_in_part(box.talk(days_ago=1), LONG)
    assert box.run("recover", PATH).stdout == disk.text
    box.configure('exclude_projects = ["/work/clone"]')
    assert box.run("recover", PATH).returncode == 1
    box.configure("")
    assert box.run("forget", reader.id, "--yes").returncode == 0
    assert box.run("recover", PATH).returncode == 1


def test_a_file_keeps_its_crlf_after_a_change_that_no_edit_made(box):
    disk = Disk(box.talk(), None).write(START.replace("\n", "\r\n"))
    disk.text = f"# By hand.\n{START}"  # records have plain line ends
    disk.edit("RETRIES = 3", "RETRIES = 4").edit("DELAY = 3", "DELAY = 4")
    found = box.history().recover(PATH)
    assert (told(found), found.version.line_ends_known) == ((disk.text.replace("\n", "\r\n"), "recorded"), False)


def test_a_later_backup_with_other_line_ends_does_not_alter_what_was_written(box):
    writer, later = Disk(box.talk(days_ago=2), None).write(START).talk, box.talk(days_ago=1).user("Tune it.")
    (folder := box.claude / "file-history" / later.id).mkdir(parents=True)
    (folder / "a0f8@v1").write_bytes(START.replace("\n", "\r\n").encode())
    later.append({"type": "file-history-delta", "trackingPath": "retry.py", "backup": {"backupFileName": "a0f8@v1"}})
    disk = Disk(later).edit("DELAY = 3", "DELAY = 4")
    history = box.history()
    assert told(history.recover(PATH, at=writer.id)) == (START, "recorded")
    assert told(history.recover(PATH)) == (disk.text.replace("\n", "\r\n"), "recorded")


def test_line_ends_are_known_only_in_the_conversation_that_wrote_the_file(box):
    written = Disk(box.talk(days_ago=2), None).write(START).edit("DELAY = 3", "DELAY = 4")
    Disk(box.talk(days_ago=1), written.text).edit("RETRIES = 3", "RETRIES = 4")  # a checkout may have converted them
    assert [each.line_ends_known for each in box.history().file_versions(PATH)] == [False, True, True, False]
    assert "line ends" not in box.run("recover", PATH, "--at", written.talk.id).stderr
    assert "line ends or encoding; this is UTF-8 with LF." in box.run("recover", PATH).stderr


@pytest.mark.parametrize("is_restored", [True, False])
@pytest.mark.parametrize("shown_by", ["nothing", "patch", "read"])
def test_an_edit_after_a_rewind_is_replayed_only_if_a_record_tells_what_was_restored(box, is_restored, shown_by):
    talk = box.talk().user("Look.")
    disk = Disk(talk, LONG, original=False).read()
    fork_point = talk.claude("Seen.").last_uuid
    talk.user("Change one.")
    disk.edit("* 2\n", "* 0\n" if shown_by != "patch" else "* 0\n\n")
    talk.last_uuid = fork_point
    talk.user("No, change another.")
    disk.text = LONG if is_restored else disk.text
    if shown_by == "read":
        disk.read()
    disk.edit("* 20\n", "* 200\n")
    expected = (None, "unknown") if shown_by == "nothing" else (disk.text, "replayed")
    assert told(box.history().recover(PATH)) == expected


@pytest.mark.parametrize("length", [1999, 2000])
@pytest.mark.parametrize("layout", ["{long}\n{start}", "{start}{long}"])
def test_a_read_whose_long_line_was_cut_is_no_base(box, length, layout):
    text = layout.format(long="x" * length, start=START)
    disk = Disk(box.talk(), text, original=False).read().edit("RETRIES = 3", "RETRIES = 4")
    assert box.history().recover(PATH).text == (None if length == 2000 else disk.text)


@pytest.mark.parametrize("record", ["delta", "snapshot"])
def test_claude_codes_own_backup_is_a_base_and_keeps_line_ends(box, record):
    talk = box.talk().user("Tune it.")
    (folder := box.claude / "file-history" / talk.id).mkdir(parents=True)
    (folder / "a0f8@v1").write_bytes(LONG.replace("\n", "\r\n").encode())
    backup = {"backupFileName": "a0f8@v1", "backupTime": talk.now.isoformat()}
    escaping = {"backupFileName": f"../../projects/{talk.path.parent.name}/{talk.path.name}"}
    if record == "delta":
        talk.append({"type": "file-history-delta", "trackingPath": "retry.py", "backup": backup})
    tracked = {"retry.py": backup, "other.py": escaping}
    talk.append({"type": "file-history-snapshot", "snapshot": {"trackedFileBackups": tracked}})
    disk = Disk(talk, LONG, original=False).edit("* 7\n", "* 70\n# more\n")
    history = box.history()
    shutil.rmtree(folder)
    assert told(history.recover(PATH)) == (disk.text.replace("\n", "\r\n"), "replayed")
    assert told(history.recover(PATH, before=talk.id)) == (LONG.replace("\n", "\r\n"), "recorded")
    assert history.recover(PATH).version.line_ends_known
    with pytest.raises(NotFoundError):
        history.recover("other.py")


def test_a_failed_or_declined_edit_changed_nothing_and_a_deletion_leaves_the_last_text(box):
    talk = box.talk()
    Disk(talk, None).write(START)
    arguments = {"file_path": PATH, "old_string": "DELAY = 3", "new_string": "DELAY = 9"}
    talk.tool("Edit", arguments, "File has been modified since read.", failed=True)
    talk.tool("Edit", arguments, "The user doesn't want to proceed with this tool use.", failed=True)
    talk.tool("Bash", {"command": "rm retry.py"}, "")
    history = box.history()
    found = history.recover(PATH)
    assert (told(found), [each.kind for each in found.later]) == ((START, "recorded"), ["command"])
    assert told(history.recover(PATH, before=talk.id)) == (None, "absent")


@pytest.mark.parametrize(("original", "basis"), [(START, "recorded"), (None, "replayed")])
def test_what_the_person_changed_in_an_edit_is_what_counts(box, original, basis):
    result = {"filePath": PATH, "oldString": "DELAY = 3", "newString": "DELAY = 7", "originalFile": original}
    arguments = {"file_path": PATH, "old_string": "DELAY = 3", "new_string": "DELAY = 9"}
    Disk(box.talk()).read().talk.tool("Edit", arguments, "Updated.", toolUseResult=result | {"userModified": True})
    assert told(box.history().recover(PATH)) == (START.replace("DELAY = 3", "DELAY = 7"), basis)


def test_a_byte_order_mark_that_a_read_leaves_out_is_kept(box):
    disk = Disk(box.talk()).read()
    disk.text = f"\ufeff{START}"
    edited = disk.edit("import time", "import os").text
    disk.text = edited[1:]
    disk.read()
    history = box.history()
    assert (told(history.recover(PATH)), len(history.file_versions(PATH))) == ((edited, "recorded"), 2)


def test_another_servers_tool_is_not_taken_to_have_written_the_whole_file(box):
    talk = box.talk()
    Disk(talk, None).write(START)
    talk.tool("mcp__editor__insert_at_line", {"path": PATH, "content": "LIMIT = 1\n"}, "Done.")
    assert box.history().recover(PATH).text is None


def test_a_large_or_binary_file_is_named_as_not_kept(box):
    talk = box.talk()
    Disk(talk, "x" * 1_000_000 + "\nlast\n").edit("last", "final")
    Disk(talk, "\0\1 last\n", "/work/shop/logo.ico").edit("last", "final")
    history = box.history()
    assert "over 1,000,000 characters" in history.recover(PATH).version.origin
    assert "binary" in history.recover("logo.ico").version.origin


def test_a_fork_repeats_no_change(box):
    talk = box.talk()
    disk = Disk(talk, LONG, original=False).read().edit("* 7\n", "* 7\n# more\n")
    left, disk.talk = disk.text, box.talk(days_ago=1)
    disk.talk.append(talk.path.read_bytes().replace(talk.id.encode(), disk.talk.id.encode()))
    disk.edit("* 30\n", "* 300\n")
    history = box.history()
    assert [each.conversation.id for each in history.file_versions(PATH)] == [talk.id, talk.id, disk.talk.id]
    assert (history.recover(PATH, at=talk.id).text, history.recover(PATH).text) == (left, disk.text)
    assert history.recover(PATH, before=disk.talk.id).text == LONG


def test_a_fork_and_its_parent_each_go_on_from_what_they_shared(box):
    parent = Disk(box.talk(), LONG).edit("* 7\n", "* 70\n")
    fork = Disk(box.talk(days_ago=1), parent.text)
    fork.talk.append(parent.talk.path.read_bytes().replace(parent.talk.id.encode(), fork.talk.id.encode()))
    parent.edit("* 20\n", "* 200\n")
    fork.edit("* 30\n", "* 300\n")
    history = box.history()
    for disk in (parent, fork):
        assert told(history.recover(PATH, at=disk.talk.id)) == (disk.text, "recorded")


def test_a_name_with_decomposed_accents_is_found(box):
    disk = Disk(box.talk(), path="/work/shop/cafe\u0301.py").edit("DELAY = 3", "DELAY = 4")
    assert box.history().recover("caf\u00e9.py").text == disk.text


def test_a_path_must_fit_one_file_whose_history_spans_its_worktrees(box):
    main, tree = box.talk(days_ago=3), box.talk("/work/shop/.claude/worktrees/fix")
    Disk(main).edit("DELAY = 3", "DELAY = 4")
    Disk(tree, path=f"{tree.cwd}/retry.py").edit("DELAY = 3", "DELAY = 5")
    Disk(box.talk("/work/blog"), path="/work/blog/retry.py").read()
    history = box.history()
    with pytest.raises(SeveralFilesError) as raised:
        history.recover("retry.py")
    assert raised.value.paths == [f"{tree.cwd}/retry.py", PATH]
    assert "DELAY = 5" in history.recover("retry.py", at=tree.id).text
    assert [each.conversation.id for each in history.file_versions("retry.py")] == [main.id] * 2 + [tree.id] * 2


def test_windows_paths_are_one_file_however_they_are_spelt(box):
    talk = box.talk("C:\\Users\\Zoë\\shop")
    disk = Disk(talk, path="C:\\Users\\Zoë\\shop\\src\\Retry.py", original=False).read()
    disk.path = "c:/users/zoë/shop/src/retry.py"
    disk.edit("DELAY = 3", "DELAY = 4")
    history = box.history()
    for typed in ("src\\retry.py", "C:\\Users\\Zoë\\shop\\src\\RETRY.PY", "shop/src/retry.py"):
        assert history.recover(typed).text == disk.text


def test_a_time_chooses_the_version_that_stood_then(box):
    first = Disk(box.talk(days_ago=9), None).write(START)
    Disk(box.talk(days_ago=1)).edit("DELAY = 3", "DELAY = 4")
    history = box.history()
    assert history.recover(PATH, at=f"{first.talk.now + timedelta(days=1):%Y-%m-%d}").text == START
    assert history.recover(PATH, at="5d").text == START
    with pytest.raises(NotFoundError, match="give a later time"):
        history.recover(PATH, at="30d")
    with pytest.raises(NotFoundError, match="Nor is"):
        history.recover(PATH, at="whenever it was")


@pytest.mark.parametrize("arguments", [{"path": ""}, {"path": "src/"}, {"path": 7}, {"at": "1d", "version": 1}])
def test_bad_arguments(box, arguments):
    with pytest.raises(InputError):
        box.history().recover(**{"path": PATH} | arguments)


def test_a_secret_is_masked_even_where_only_the_file_around_an_edit_gives_it_away(box):
    Disk(box.talk(), f'{START}TOKEN = "{SECRET}"\nhost = ""\n').edit("DELAY = 3", "DELAY = 4")
    Disk(box.talk(), 'DB_PASSWORD = ""  # fill in\n', "/work/shop/db.py").edit('""', '"Xk39vLq82mPz"')
    history = box.history()
    found = history.recover(PATH)
    assert (SECRET in found.text, found.version.masked_lines, found.version.exact) == (False, (6,), False)
    assert history.recover("db.py").text == 'DB_PASSWORD = "[redacted]"  # fill in\n'


lines = st.sampled_from(["a = 1", "b = 2", "\treturn a", "", "}", "é = '→'", "  call(a, b)  "])
actions = st.tuples(
    st.sampled_from(["edit"] * 4 + ["everywhere", "write", "read", "part", "outside", "new conversation", "index"]),
    st.integers(0, 400),
    st.integers(1, 30),
    st.lists(lines, max_size=4).map("\n".join),
    st.booleans(),
)


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture], max_examples=40)
@given(steps=st.lists(actions, min_size=4, max_size=14), paths=st.uuids())
def test_random_edits_are_replayed_and_never_wrongly_called_exact(box, steps, paths):
    history = box.opened[0] if box.opened else box.history()
    disk = Disk(box.talk(), module(6), f"/work/shop/{paths}-{len(list(box.projects.glob('*/*')))}.py").read()
    truths, is_disturbed = [], False
    for action, start, length, text, disk.original in steps:
        old = disk.text[start % (len(disk.text) + 1) :][:length]
        if action == "write" or (action == "edit" and disk.text.count(old) == 1) or (action == "everywhere" and old):
            if text != old:
                disk.write(text) if action == "write" else disk.edit(old, text, everywhere=action == "everywhere")
                truths.append((disk.text, is_disturbed, disk.original and bool(disk.text)))
        elif action in ("read", "part"):
            disk.read(*(() if action == "read" else (1 + start % (disk.text.count("\n") + 1), length)))
        elif action == "outside":
            disk.text, is_disturbed = disk.text.replace(old, text, 1), True
        elif action == "new conversation":
            now, disk.talk = disk.talk.now, box.talk()
            disk.talk.now = now
        elif action == "index":
            history.refresh()
    history.refresh()
    changes = [each for each in history.file_versions(disk.path) if each.kind != "found"]
    assert len(changes) == len(truths)
    for version, (truth, was_disturbed, has_original) in zip(changes, truths, strict=True):
        text = history.recover(disk.path, version=version.version).text
        if version.exact or has_original or not is_disturbed:
            assert text == truth
        elif not was_disturbed:
            assert text in (truth, None)
