"""One project is shown as one, in whichever spelling or worktree its conversations were held."""

import pytest


@pytest.mark.parametrize(
    "spellings",
    [
        ["/mnt/d/Work/Atlas", "/mnt/d/work/atlas", "D:\\Work\\Atlas", "\\\\?\\d:\\work\\atlas"],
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
