"""`exclude_projects` holds however a project's path is written."""

import json
import re
import sys
import time
import unicodedata
from itertools import product

import pytest

from history_mcp.core.exclusion import is_excluded, may_be_excluded
from tests.support import found

FORMS = ["NFC", "NFD"]


def link(box, name, target):
    (box.root / target).mkdir(parents=True, exist_ok=True)
    (box.root / name).parent.mkdir(parents=True, exist_ok=True)
    (box.root / name).symlink_to(box.root / target)


def assert_kept_out(box, pattern, project):
    box.configure(f"exclude_projects = ['{pattern}']")
    box.talk(project).user("hushword")
    public = box.talk(f"{box.root}/disk/shop").user("heron")
    assert found(box.history(), "heron") == [public.id]
    assert b"hushword" not in box.stored_bytes()


@pytest.mark.parametrize(
    ("name", "target", "pattern", "project"),
    [
        ("clients", "disk/work", "~/clients/*", "disk/work/acme"),
        ("clients", "disk/work", "~/Clients/ac*/api", "disk/work/acme/api"),
        ("clients", "disk/work", "clients", "disk/work/acme"),
        ("clients/acme", "disk/a1", "~/clients/*", "disk/a1/api"),
        ("clients/acme", "disk/a1", "~/clients", "disk/a1"),
        ("clients/acme", "disk/a[1]", "~/*/acme", "disk/a[1]"),
        ("short", "disk/work/acme", "~/disk/work", "short/api"),
        (unicodedata.normalize("NFD", "résumé"), "disk/cv", "~/résumé", "disk/cv"),
    ],
)
def test_either_side_may_go_through_a_link(box, name, target, pattern, project):
    link(box, name, target)
    assert_kept_out(box, pattern, f"{box.root}/{project}")


def test_a_link_to_a_disk_that_is_away_still_counts(box):
    link(box, "clients", "disk/work")
    (box.root / "disk/work").rmdir()
    assert_kept_out(box, "~/clients/*", f"{box.root}/disk/work/acme")


def test_links_that_lead_back_up_or_in_circles_exclude_nothing_more(box):
    link(box, "clients/home", ".")
    (box.root / "clients/loop").symlink_to("loop")
    assert_kept_out(box, "~/clients/*", f"{box.root}/clients/acme")


def test_a_link_made_under_a_running_server_counts(box):
    box.configure("exclude_projects = ['~/clients']")
    talk = box.talk(f"{box.root}/disk/a1").user("heron")
    history = box.history()
    assert found(history, "heron") == [talk.id]
    link(box, "clients/acme", "disk/a1")
    time.sleep(1)  # links are looked at once a second
    box.talk(f"{box.root}/disk/a1").user("hushword")
    history.refresh()
    assert b"hushword" not in box.stored_bytes()


@pytest.mark.parametrize("written", FORMS)
@pytest.mark.parametrize("stored", FORMS)
def test_the_unicode_form_does_not_matter(box, written, stored):
    assert_kept_out(box, unicodedata.normalize(written, "RÉSUMÉ?"), unicodedata.normalize(stored, "/Users/ann/résumés"))


@pytest.mark.parametrize("stored", FORMS)
def test_a_folder_alone_tells_an_excluded_project_in_either_form_and_behind_a_link(box, stored):
    link(box, "jobs", "disk/cv")
    box.configure("exclude_projects = ['résumé 🙂 2', '~/jobs']")
    for project in (unicodedata.normalize(stored, "/Users/ann/résumé 🙂 2"), f"{box.root}/disk/cv"):
        folder = re.sub(r"[^A-Za-z0-9]", "-", project.replace("🙂", "--"))
        box.talk(project, folder=folder).append({"type": "summary", "summary": "hushword", "leafUuid": "elsewhere"})
    box.history()
    assert b"hushword" not in box.stored_bytes()


@pytest.mark.parametrize(
    "spellings",
    [
        [r"C:\Work\Private", r"c:\\work\\private", "/mnt/c/work/private", r"\\?\C:\Work\Private", "/c/Work/Private"],
        ["/home/ann/private", r"\\wsl$\Ubuntu\home\ann\private", r"\\?\UNC\wsl.localhost\Ubuntu\home\ann\private"],
        [r"\\nas\share\private", r"\\?\UNC\nas\share\private", "//NAS/share/private", r"\\\\nas\\share\\private"],
    ],
)
def test_windows_and_wsl_name_the_same_folder(spellings):
    for project, pattern in product(spellings, repeat=2):
        assert is_excluded(f"{project}/diary", [pattern]) and not is_excluded(f"{project}2", [pattern])
    assert not is_excluded(r"D:\Work\Private", spellings)


def test_they_do_so_through_a_wildcard_a_variable_and_a_folders_name(monkeypatch):
    monkeypatch.setenv("WORK", "/mnt/c/Work")
    assert is_excluded(r"C:\Work\Private", ["/mnt/*/work/private"]) and is_excluded(r"C:\Work\a", ["$WORK/a"])
    assert may_be_excluded("--wsl-localhost-Ubuntu-22-04-home-ann-private", ["/home/ann/private"])


@pytest.mark.skipif(sys.platform == "win32", reason="the link is one in WSL")
def test_a_link_in_wsl_may_lead_to_an_excluded_windows_folder(box):
    (box.root / "work").symlink_to("/mnt/c/Work")
    assert is_excluded(f"{box.root}/work/private", [r"C:\Work\Private"])


@pytest.mark.parametrize("pattern", ["/src/Acme", "~/clients/*", "clients", "~/*/ac*"])
@pytest.mark.parametrize("worktree", ["/home/ann/.codex/worktrees/4c1e/{}", "/home/ann/conductor/workspaces/{}/oslo"])
def test_a_removed_worktree_of_an_excluded_project_is_kept_out(box, pattern, worktree):
    (box.root / "clients/acme").mkdir(parents=True)
    public = box.talk(worktree.format("shop")).user("ibis")
    (box.claude / "history.jsonl").write_text(json.dumps({"display": "hushword", "project": worktree.format("acme")}))
    assert_kept_out(box, pattern, worktree.format("acme"))
    assert found(box.history(), "ibis") == [public.id]
