import os

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from history_mcp import SettingsError, sources
from history_mcp.app import read_settings
from history_mcp.core.exclusion import is_excluded

CONFIG = "# café\nwatcher = 'poll'\nexclude_projects = ['résumé']\n"


def test_flags_beat_the_environment_which_beats_the_file(box, monkeypatch):
    box.configure("recency_weight = 1\nmeaning_weight = 1\nkeyword_weight = 4")
    monkeypatch.setenv("HISTORY_MCP_RECENCY_WEIGHT", "2")
    monkeypatch.setenv("HISTORY_MCP_MEANING_WEIGHT", "2")
    loaded = read_settings(recency_weight=3)
    assert (loaded.recency_weight, loaded.meaning_weight, loaded.keyword_weight) == (3, 2, 4)


def test_default_roots(box, monkeypatch):
    assert tuple(sources.roots(read_settings())) == (box.projects,)
    monkeypatch.delenv("CLAUDE_CONFIG_DIR")
    assert tuple(sources.roots(read_settings())) == (
        box.root / ".claude/projects",
        box.root / ".config/claude/projects",
    )


def test_several_roots_however_they_are_named(box, monkeypatch):
    (box.root / "work/projects").mkdir(parents=True)
    box.configure("roots = ['~/work', 'beside']")
    assert tuple(sources.roots(read_settings())) == (box.root / "work/projects", box.home / "beside")
    monkeypatch.setenv("HISTORY_MCP_ROOTS", os.pathsep.join(["/a", "/b", "/a"]))
    assert [str(root) for root in sources.roots(read_settings())] == ["/a", "/b"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_the_file_reads_the_same_however_it_was_saved(box, encoding, line_end):
    box.home.mkdir()
    (box.home / "config.toml").write_bytes(CONFIG.replace("\n", line_end).encode(encoding))
    loaded = read_settings()
    assert (loaded.watcher, loaded.exclude_projects) == ("poll", ("résumé",))


@pytest.mark.parametrize(
    ("toml", "advice"),
    [
        ("wacher = 'poll'", "did you mean watcher"),
        ("watcher = 'often'", "'auto' or 'poll'"),
        ("engine = 'whoosh'", "no setting 'engine'; delete it"),
        ('exclude_projects = ["C:\\temp\\new"]', "single quotes"),
        ("archive = 'perhaps'", "archive"),
        ("\nwatcher = poll", "line 2"),
        ("recency_weight = -1", "0 to 100"),
        ("recency_weight = nan", "0 to 100"),
        ("roots = 7", "list"),
        ("memory = true", "[memory]"),
        ("roots = [7]", "a path in quotes"),
        ('roots = "a\\u0000"', "NUL"),
        ("[remote]\nport = 9000\nexclude_projects = ['private']", "move it above the first table"),
    ],
)
def test_a_bad_entry_gets_one_line_with_its_place_and_fix(box, toml, advice):
    box.configure(toml)
    with pytest.raises(SettingsError) as caught:
        read_settings()
    assert "config.toml" in str(caught.value) and advice in str(caught.value) and "\n" not in str(caught.value)


def test_values_as_people_type_them(box, monkeypatch):
    monkeypatch.delenv("HISTORY_MCP_INDEX")
    default = read_settings().index
    box.configure("\xa0archive\xa0=\xa0'No '\nwatcher = 'Poll'\nindex = ''\nroots = ['/a\xa0b']\n[chat]\nmodel = 'm'")
    loaded = read_settings()
    assert (loaded.archive, loaded.watcher, loaded.index) == (False, "poll", default)
    assert (str(loaded.roots[0]), loaded.tables) == ("/a\xa0b", {"chat": {"model": "m"}})


def test_a_bad_variable_is_named(monkeypatch):
    monkeypatch.setenv("HISTORY_MCP_SEMANTIC", "sometimes")
    with pytest.raises(SettingsError, match="HISTORY_MCP_SEMANTIC"):
        read_settings()


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.sampled_from(["watcher", "semantic", "roots", "archive", "model", "secret_patterns", "keyword_weight"]),
    st.sampled_from(["1", "[]", "[1]", "{}", "true", "''", "[['a']]", "2026-01-01", '"\\u0000"']) | st.text(max_size=9),
)
def test_any_value_loads_or_is_refused(box, name, value):
    box.configure(f"{name} = {value}")
    try:
        assert read_settings().home == box.home
    except SettingsError as error:
        assert "config.toml" in str(error)


@pytest.mark.parametrize("start", ["~", "$HOME", "${HOME}", "%USERPROFILE%", "$env:USERPROFILE"])
def test_a_path_may_begin_with_the_home_folder_in_any_spelling(box, start):
    box.configure(f"roots = '{start}/work'\nexclude_projects = ['{start}/private']")
    assert (loaded := read_settings()).roots == (box.root / "work",)
    assert is_excluded(str(box.root / "private/diary"), loaded.exclude_projects)
