import json
import subprocess
import sys

import pytest

from history_mcp.core.errors import InputError
from history_mcp.core.settings import load_settings
from history_mcp.features.memory.mirror import Mirror
from tests.support import wait_until

NOTE = "---\nname: Déploiement\n# ask first\ndescription: When to ship\ntype: CI/CD\n---\nNever on a Friday.\n"
TOKEN = "ghp_" + "a1B2c3D4e5" * 3 + "f6G7h8"


def test_a_note_records_its_project_and_source_and_is_masked(desk):
    (repository := desk.box.root / "shop" / ".git").mkdir(parents=True)
    outcome = desk.remember(f"Deploy with {TOKEN}", project=f"{repository.parent}/src", category="CI CD", source="Ops")
    (memo,) = desk.recall("deploy")
    assert (memo.text, memo.item.category, memo.item.source) == ("Deploy with [redacted]", "ci-cd", "Ops")
    assert memo.item.project == str(repository.parent)
    assert outcome.masked and memo.item.id == outcome.entry.id
    assert TOKEN[4:].lower().encode() not in desk.box.stored_bytes().lower()


def test_a_category_that_is_not_in_use_is_an_empty_answer(desk):
    desk.remember("Ship on Mondays", category="ci-cd")
    recalled = desk.memory.recaller().recall("ship", category="feedback")
    assert not recalled.memos and "use: ci-cd" in recalled.notices[0]


def test_a_duplicate_is_noticed_but_a_near_one_is_kept(desk):
    first = desk.remember("We use C++ for the parser")
    again = desk.remember("we use  c++ for the parser.")
    assert (again.action, again.entry) == ("duplicate", first.entry)
    assert desk.remember("We use C for the parser").entry.id == first.entry.id + "-2"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_notes_read_the_same_however_they_are_saved(desk, encoding, line_end):
    desk.write("a.MD", NOTE.replace("\n", line_end).encode(encoding))
    (memo,) = desk.everything()
    assert (memo.item.title, memo.item.category) == ("Déploiement", "ci-cd")
    assert memo.text == "When to ship\n\nNever on a Friday."


def test_existing_places_open_as_they_are(desk):
    desk.box.configure('[memory]\nnotes = "~/brain"\nfacts = "~/team/known.yaml"\n')
    desk.write(desk.box.root / "brain/references/grafana.md", "Dashboards are under /d/shop")
    desk.write(desk.box.root / "team/known.yaml", "facts:\n- {subject: a, predicate: b, object: c}\n")
    assert [(m.item.title, m.item.category) for m in desk.everything()] == [("a b c", "fact"), ("grafana", "reference")]


def test_replacing_keeps_the_old_file_but_for_one_line(desk):
    path = desk.write("ship.md", NOTE)
    outcome = desk.remember("Fridays are fine now", replaces="note:ship")
    assert [line for line in path.read_text().splitlines() if not line.startswith("retired: ")] == NOTE.splitlines()
    assert desk.texts("friday") == ["Fridays are fine now"]
    assert desk.everything()[0].item.category == "ci-cd"
    assert desk.remember(replaces=outcome.entry.id).action == "retired"
    assert desk.everything() == []


def test_faulty_front_matter_is_reported_and_still_found_but_never_rewritten(desk):
    path = desk.write("ship.md", text := NOTE.replace("When to ship", "When: never"))
    assert "ship.md, line 4: not valid YAML" in desk.notices()[0]
    assert len(desk.recall("friday")) == 1
    with pytest.raises(InputError, match="line 4"):
        desk.remember("Any day", replaces="note:ship")
    assert path.read_text() == text and len(desk.everything()) == 1


@pytest.mark.parametrize("name", ["../../out", "/etc/out", "..\\out", ".", "a\x00b", "~/out", "é" * 1500, "x\ntype: y"])
def test_no_argument_steers_a_write_outside_the_notes(desk, name):
    for field in ("context", "name", "source", "category", "replaces"):
        try:
            outcome = desk.remember(**{"context": f"about {field}", field: name})
        except (InputError, LookupError):
            assert field in ("category", "replaces")
        else:
            assert outcome.path.startswith(f"{desk.notes}/")
    assert all(path.is_relative_to(desk.notes) for path in desk.box.root.rglob("*.md"))
    assert {memo.item.category for memo in desk.everything()} <= {"note", "ab", "x-type-y"}


def test_a_link_out_of_the_notes_is_read_but_not_written_through(desk):
    outside = desk.write(desk.box.root / "outside/theirs.md", "Their words")
    desk.notes.mkdir(parents=True)
    (desk.notes / "team").symlink_to(outside.parent)
    (outside.parent / "loop").symlink_to(desk.notes)
    assert [memo.item.id for memo in desk.everything()] == ["note:team/theirs"]
    for fields in ({"context": "mine", "category": "team"}, {"replaces": "note:team/theirs"}):
        with pytest.raises(InputError, match="out of the notes folder"):
            desk.remember(**fields)
    assert outside.read_text() == "Their words" and len(list(outside.parent.iterdir())) == 2


def test_claude_codes_notes_are_read_never_written_and_can_be_excluded(desk):
    desk.box.talk("/work/shop").user("hello")
    desk.box.talk("/clients/acme").user("hello")
    for folder in ("-work-shop", "-clients-acme", "-clients-gone"):
        text = f"---\nname: pets\nmetadata:\n  type: feedback\n---\nWalrus of {folder}"
        desk.write(desk.box.projects / folder / "memory/pets.md", text)
    assert len(desk.recall("walrus", category="feedback")) == 3
    desk.box.configure('exclude_projects = ["/clients/*"]')
    (memo,) = desk.recall("walrus")
    assert memo.item.project == "/work/shop"
    with pytest.raises(InputError, match="never written"):
        desk.remember(replaces=memo.item.id)


def test_claude_codes_notes_are_followed_to_where_its_settings_move_them(desk):
    box, shop = desk.box, desk.box.root / "shop"
    box.talk(str(shop)).user("hello")
    desk.write(box.root / "shared/pets.md", "Walrus of all")
    desk.write(box.root / "own/pets.md", "Walrus of the shop")
    desk.write(box.claude / "settings.json", '{"autoMemoryDirectory": "shared"}')  # Claude Code takes no relative path
    assert desk.texts("walrus") == [] and "Walrus" not in desk.hook(shop)

    desk.write(box.claude / "settings.json", '{"autoMemoryDirectory": "~/shared/"}')
    assert "Walrus of all" in desk.hook(shop)
    desk.write(shop / ".claude/settings.json", "{not JSON")
    desk.write(shop / ".claude/settings.local.json", json.dumps({"autoMemoryDirectory": str(box.root / "own")}))
    projects = {memo.text: memo.item.project for memo in desk.recall("walrus")}
    assert projects == {"Walrus of all": "", "Walrus of the shop": str(shop)}

    box.configure('exclude_projects = ["/clients/*"]')
    assert desk.texts("walrus") == ["Walrus of the shop"]
    (shop / ".claude/settings.local.json").unlink()
    assert desk.texts("walrus") == []


def test_two_accounts_that_share_a_home_do_not_see_each_others_notes(desk):
    other = desk.box.root / "second"
    for root in (desk.box.claude, other):
        desk.write(root / "projects/-work-shop/memory/a.md", f"Walrus of {root.name}")
    assert desk.texts("walrus") == ["Walrus of claude"]
    dumped = desk.box.run("dump", env={"CLAUDE_CONFIG_DIR": str(other)}).stdout
    assert "Walrus of second" in dumped and "Walrus of claude" not in dumped
    assert desk.texts("walrus") == ["Walrus of claude"] and "second" not in desk.hook()
    assert desk.remember("Walrus of second").action == "saved"


def test_a_deleted_note_leaves_no_bytes(desk):
    desk.remember("The other one stays")
    path = desk.write("quokkazebra.md", "A quokkazebra plan")
    assert desk.recall("quokkazebra")
    path.unlink()
    desk.memory.pipeline.refresh(rebuild=False, timeout=None, on_progress=None)
    assert not desk.recall("quokkazebra")
    assert b"quokkazebra" not in desk.box.stored_bytes()


def test_new_secret_patterns_apply_to_what_was_stored(desk):
    desk.write("a.md", "The gate code is ZX-4471")
    assert desk.texts("gate") == ["The gate code is ZX-4471"]
    desk.box.configure("secret_patterns = ['ZX-\\d+']")
    assert desk.texts("gate") == ["The gate code is [redacted]"]


def test_the_store_is_disposable(desk):
    desk.remember("Penguins survive")
    assert desk.box.run("recall", "penguins").returncode == 0
    desk.memory.close()
    for damage in (b"", b"garbage" * 1000):
        (desk.box.home / "memory.sqlite3").write_bytes(damage)
        assert "Penguins survive" in desk.box.run("recall", "penguins").stdout


def test_a_watching_process_sees_what_another_remembers_at_once(desk):
    for number in range(320):  # too many to check before each answer
        desk.write(f"bulk/{number}.md", f"filler {number}")
    desk.memory.watch()
    assert desk.recall("filler")
    assert desk.box.run("remember", "Narwhals are new").returncode == 0
    assert desk.texts("narwhals") == ["Narwhals are new"]
    desk.remember("Ocelots are newer")
    assert "Ocelots are newer" in desk.box.run("recall", "ocelots").stdout
    desk.write("bulk/7.md", "edited to pelican")
    wait_until(lambda: desk.recall("pelican"))


WRITER = """
import sys
from history_mcp.core.settings import load_settings
from history_mcp.features.memory.mirror import Mirror
from history_mcp.features.memory.drafts import Draft
from history_mcp.features.memory.writing import remember_all

mirror = Mirror(load_settings())
sys.stdin.read()
for turn in range(5):
    mark = f"{sys.argv[1]}-{turn}"
    remember_all(mirror, [Draft(f"note {mark}", name="one name")], "")
    remember_all(mirror, [Draft(subject="team", predicate="has", object=mark)], "")
    remember_all(mirror, [Draft("said by all")], "")
"""


def test_eight_processes_lose_nothing(desk):
    desk.write("facts.yaml", "# ours\nfacts: []\n")
    writers = [subprocess.Popen([sys.executable, "-c", WRITER, str(n)], stdin=subprocess.PIPE) for n in range(8)]
    for writer in writers:
        writer.stdin.close()
    assert [writer.wait(120) for writer in writers] == [0] * 8
    marks = [f"{n}-{turn}" for n in range(8) for turn in range(5)]
    expected = ["said by all", *(f"note {mark}" for mark in marks), *(f"team has {mark}" for mark in marks)]
    assert sorted(memo.text for memo in desk.everything()) == sorted(expected)
    assert desk.facts.read_text().startswith("# ours\n")


def test_faulty_front_matter_is_reported_and_still_gives_its_keys(desk):
    desk.write(
        "a.md", "---\nname: No mocks\ndescription: Testing: a real one\ntype: feedback\nodd\n---\nWalrus rule.\n"
    )
    desk.write("b.md", "---\nname: [\nretired: 2026-01-01\n---\nWalrus, withdrawn.\n")
    (memo,) = desk.recall("walrus")
    assert (memo.item.title, memo.item.category) == ("No mocks", "feedback")
    assert memo.text.split() == ["Testing:", "a", "real", "one", "odd", "Walrus", "rule."]
    assert "a.md, line 3" in desk.notices()[0]


def test_a_link_is_read_only_if_it_leads_to_markdown(desk):
    desk.notes.mkdir(parents=True)
    for name in ("keys.ini", "shared.md"):
        (desk.notes / f"to-{name}.md").symlink_to(desk.write(desk.box.root / name, f"zebrafish in {name}"))
    assert desk.texts("zebrafish") == ["zebrafish in shared.md"]
    assert "not Markdown" in desk.notices()[0]


def test_a_note_leaves_the_folder_of_the_facts_alone(desk):
    facts = desk.write(desk.box.root / "team/facts.yaml", "facts: []\n")
    desk.box.configure(f'[memory]\nfacts = "{facts}"')
    assert desk.remember("Carts live in Redis").action == "saved"
    assert list(facts.parent.iterdir()) == [facts]


def test_a_note_remembered_during_a_scan_stays(desk, monkeypatch):
    mirror = Mirror(load_settings())
    desk.box.opened.append(mirror.store)
    found = mirror.parser.scan_own()
    monkeypatch.setattr(mirror.parser, "scan_own", lambda: desk.remember("Carts live in Redis") and found)
    list(mirror.sync_own())
    assert len(mirror.store.storage.conversations()) == 1
