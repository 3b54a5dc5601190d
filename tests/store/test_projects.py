"""One project is shown as one, in whichever spelling or worktree its conversations were held."""

import pytest

from history_mcp.core.exclusion import is_excluded, may_be_excluded
from history_mcp.core.paths import folder_name
from tests.agents.writers import Codex, turn_on


@pytest.mark.parametrize(
    "spellings",
    [
        ["/mnt/d/Work/Atlas", "/mnt/d/work/atlas", "D:\\Work\\Atlas", "\\\\?\\d:\\work\\atlas"],
        ["D:/Work/Atlas", "/d/Work/Atlas", "/d:/Work/Atlas", "/cygdrive/d/Work/Atlas"],
        ["/home/ann/Atlas", "\\\\wsl$\\Ubuntu\\home\\ann\\Atlas", "//wsl.localhost/Ubuntu/home/ann/Atlas"],
    ],
)
def test_a_windows_or_wsl_folder_is_one_project(box, spellings):
    talks = {box.talk(path).user("the legend").id for path in spellings}
    box.talk("/home/ann/other").user("the legend")
    history = box.history()
    assert sorted(project.conversations for project in history.projects()) == [1, len(talks)]
    for name in [*spellings, "Atlas"]:
        assert {hit.conversation.id for hit in history.search("legend", project=name).hits} == talks


def test_case_still_matters_on_linux(box):
    for path in ("/home/ann/Atlas", "/home/ann/atlas"):
        box.talk(path).user("the legend")
    assert len(box.history().projects()) == 2


def projects(box):
    return {project.path: project.conversations for project in box.history().projects()}


@pytest.mark.parametrize(
    "worktree",
    [
        "/data/ann/.codex/worktrees/{}/shop",
        "/data/codex-work/worktrees/{}/shop",
        "C:\\Users\\ann\\.codex\\worktrees\\{}\\Shop",
        "/Users/ann/conductor/workspaces/shop/{}",
        "/home/ann/.claude-worktrees/shop/{}",
        "/home/ann/.cursor/worktrees/shop/{}",
    ],
)
def test_removed_worktrees_are_one_project_and_join_the_only_one_of_their_name(box, worktree):
    for name in ("oslo", "lima"):
        box.talk(worktree.format(name)).user("Fix it.")
    assert list(projects(box).values()) == [2]
    box.talk("/src/shop").user("List the bugs.")
    assert projects(box) == {"/src/shop": 3}


def test_the_remote_decides_between_projects_of_one_name(box):
    turn_on(box, "codex")
    for folder, remote in (
        ("/src/ann/shop", "https://git.example/ann/shop.git"),
        ("/src/bob/shop", "https://git.example/bob/shop"),
        ("/home/ann/.codex/worktrees/1/shop", "git@git.example:bob/shop.git"),
        ("/home/ann/.codex/worktrees/2/shop", "git@git.example:eve/shop.git"),
        ("/home/ann/conductor/workspaces/renamed/oslo", "git@git.example:ann/shop.git"),
    ):
        Codex(box.root, folder, git={"repository_url": remote}).user("Fix it.")
    assert projects(box) == {"/src/ann/shop": 2, "/src/bob/shop": 2, "/home/ann/.codex/worktrees/shop": 1}


@pytest.mark.parametrize("pattern", ["D:\\Work\\Atlas", "/mnt/d/work/atlas", "d:/work/*"])
@pytest.mark.parametrize("project", ["D:\\Work\\Atlas\\web", "/mnt/d/Work/Atlas"])
def test_an_exclusion_covers_every_spelling(pattern, project):
    assert is_excluded(project, [pattern]) and may_be_excluded(folder_name(project), [pattern])
    other = project.replace("Work", "Play")
    assert not is_excluded(other, [pattern]) and not may_be_excluded(folder_name(other), [pattern])
