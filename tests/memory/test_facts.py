import codecs
from datetime import date

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from history_mcp.core.errors import InputError, NotFoundError
from history_mcp.features.memory.drafts import Draft
from history_mcp.features.memory.facts import Fact, FactsFile
from history_mcp.features.memory.items import FileFault

TODAY = date.today().isoformat()
BY_HAND = """\
# Kept by the café team
facts:
    # infrastructure
    -   subject: staging   # not prod
        predicate: runs_on
        object: 'Postgres 15'
        valid_from: 3 March 2025
        valid_to:          # open
        confidence: high

    -   {subject: shop, predicate: uses, object: 3.10}
owner: platform  # last line
"""


def test_superseding_changes_only_the_lines_it_must(desk):
    desk.write("facts.yaml", BY_HAND)
    outcome = desk.fact("Staging runs-on Postgres 16", supersede=True)
    added = f"    - subject: Staging\n      predicate: runs-on\n      object: Postgres 16\n      valid_from: {TODAY}\n"
    expected = BY_HAND.replace("valid_to:", f"valid_to: {TODAY}")
    assert desk.facts.read_text() == expected.replace("owner:", f"{added}      project: /work/shop\nowner:")
    assert [entry.title for entry in outcome.retired] == ["staging runs_on Postgres 15"]
    assert desk.texts("3.10") == ["shop uses 3.10"]


def test_current_facts_come_before_expired_ones_even_for_the_old_words(desk):
    desk.fact("billing hosted_by Hetzner", valid_from="2020-01-01")
    desk.fact("billing hosted_by Scaleway", supersede=True)
    for query in ("Hetzner", "billing hosted by Hetzner", "billing"):
        found = [(memo.text.split()[-1], memo.is_current) for memo in desk.recall(query)]
        assert found == [("Scaleway", True), ("Hetzner", False)]


def test_many_expired_values_do_not_crowd_out_the_current_one(desk):
    drafts = [Draft(subject="api", predicate="version", object=f"v{n}", supersede=True) for n in range(30)]
    desk.memory.remember(drafts)
    assert desk.texts("api version", limit=1) == ["api version v29"]
    assert [memo.is_current for memo in desk.recall("api version", limit=3)] == [True, False, False]


def test_a_predicate_holds_several_values_until_one_is_named(desk):
    redis = desk.fact("shop uses Redis")
    assert desk.fact("shop uses Kafka").also_current == (redis.entry,)
    assert desk.fact("shop uses  redis.").action == "duplicate"
    desk.fact("shop uses Valkey", replaces=redis.entry.id)
    assert {memo.text for memo in desk.everything() if memo.is_current} == {"shop uses Kafka", "shop uses Valkey"}
    with pytest.raises(NotFoundError):
        desk.remember(replaces=redis.entry.id)


def test_a_fact_can_come_back_on_the_day_it_was_closed(desk):
    desk.remember(replaces=desk.fact("deploys are frozen").entry.id)
    assert [memo.is_current for memo in desk.everything()] == [False]
    assert desk.fact("deploys are frozen").action == "saved"
    assert [memo.is_current for memo in desk.everything()] == [True]


def test_replacing_a_fact_by_itself_with_other_details_keeps_it_current(desk):
    first = desk.fact("shop uses Redis", confidence="low")
    desk.fact("shop uses Redis", confidence="90%", replaces=first.entry.id)
    assert [(memo.is_current, memo.item.confidence) for memo in desk.everything()] == [(True, "0.9")]


def test_a_future_value_leaves_the_present_one_current(desk):
    desk.fact("office is Lisbon")
    desk.fact("office is Porto", valid_from="2090-01-01", supersede=True)
    assert [(memo.text, memo.is_current) for memo in desk.everything()] == [
        ("office is Lisbon", True),
        ("office is Porto", False),
    ]


@pytest.mark.parametrize(
    "text",
    [
        "",
        "# only a comment",
        "facts:",
        "facts:   # none yet\n",
        "facts: []  # none yet\n",
        "facts: null\n",
        "---\nfacts:\n- subject: a\n  predicate: b\n  object: c\n...\n",
        "- subject: a\n  predicate: b\n  object: |\n    c\n\n# end\n",
        "facts:\n  -\n    Subject: a\n    Predicate: b\n    Object: c\n    Valid To: present\n    # why\n",
        '{"facts": [{"subject": "a", "predicate": "b", "object": "c", "validTo": null}]}',
        '{"facts": []}',
        "base: &base {subject: a, predicate: b}\nfacts:\n  - <<: *base\n    object: c\n",
        "facts:\n  - subject: a\n    predicate: b\n    object: [c, e]\n",
    ],
)
def test_any_layout_can_be_added_to_and_closed_in(desk, text):
    desk.write("facts.yaml", text)
    desk.fact("a b d: #1, [x]", supersede=True)
    assert [memo.text for memo in desk.everything() if memo.is_current] == ["a b d: #1, [x]"]
    assert all(line.partition("#")[2] in desk.facts.read_text() for line in text.split("\n"))
    assert yaml.safe_load(desk.facts.read_text())


@pytest.mark.parametrize(
    ("mark", "encoding", "line_end"),
    [(codecs.BOM_UTF8, "utf-8", "\r\n"), (codecs.BOM_UTF16_BE, "utf-16-be", "\n"), (b"", "cp1252", "\r")],
)
def test_a_file_keeps_its_encoding_line_ends_mode_and_link(desk, mark, encoding, line_end):
    real = desk.write(desk.box.root / "shared.yaml", mark + BY_HAND.replace("\n", line_end).encode(encoding))
    real.chmod(0o664)
    desk.notes.mkdir(parents=True)
    desk.facts.symlink_to(real)
    desk.fact("café serves crème")
    assert desk.facts.is_symlink() and real.stat().st_mode & 0o777 == 0o664
    assert real.read_bytes().startswith(mark + f"# Kept by the café team{line_end}".encode(encoding))
    assert f"object: crème{line_end}".encode(encoding) in real.read_bytes()


@pytest.mark.parametrize(
    "written", ["2025-03-14", "2025/3/14", "14.03.2025", "03/14/2025", "March 14, 2025", "2025-03-14T23:30:00-08:00"]
)
def test_date_spellings(written):
    (fact,) = FactsFile(f"- subject: a\n  predicate: b\n  object: c\n  valid_from: {written}").facts
    assert fact.valid_from == date(2025, 3, 14)


ENTRY = "facts:\n  - subject: a\n    predicate: b\n    object: c\n"


@pytest.mark.parametrize(
    ("text", "line", "cause"),
    [
        (ENTRY + "    valid_from: 01/02/2025\n", 5, "2025-01-02 or 2025-02-01"),
        (ENTRY + "    valid_to: yesterday\n", 5, "not a date"),
        (ENTRY + "    source: see: this\n", 5, "not valid YAML"),
        (ENTRY + '    source: "open\n    confidence: 1\n', 5, "not valid YAML"),
        (ENTRY + "\t- subject: b\n", 5, "not tabs"),
        (f"```yaml\n{ENTRY}```", 1, "code fence"),
        (ENTRY + "    subject: again\n", 5, "twice"),
        (ENTRY + "<<<<<<< HEAD\n  - subject: x\n", 5, "not valid YAML"),
        (ENTRY + "  - subject: lonely\n", 5, "needs its predicate"),
        (ENTRY + "---\nfacts: []\n", 6, "second"),
        ("version: 1\nfact: []\n", 1, "facts:"),
        pytest.param("facts: " + "[" * 100_000, 1, "nest", id="deep"),
        ("facts: " + "[" * 30 + "]" * 30, 1, "nested more than 20"),
    ],
)
def test_a_faulty_file_is_reported_with_its_line_and_never_overwritten(desk, text, line, cause):
    before = desk.write("facts.yaml", text).read_bytes()
    with pytest.raises(InputError, match=f"facts.yaml, line {line}: .*{cause}"):
        desk.fact("x y z")
    assert desk.facts.read_bytes() == before
    assert f"facts.yaml, line {line}: " in desk.notices()[0]
    assert desk.remember("Notes go on working").action == "saved"


def test_aliases_are_never_expanded():
    levels = "".join(f"l{n}: &l{n} [{', '.join([f'*l{n - 1}'] * 9)}]\n" for n in range(1, 40))
    assert FactsFile(f"l0: &l0 [x]\n{levels}facts: [*l39]\n").facts == []
    with pytest.raises(FileFault, match="20 MB"):
        FactsFile(f"a: &a {{subject: s, predicate: p, object: [{'x,' * 1000}]}}\nfacts: [{'*a,' * 1000}]")


def test_an_object_is_masked_as_the_value_of_its_predicate(desk):
    assert desk.fact("database password Tr0ub4dor&3x").masked
    desk.write(
        "facts.yaml", desk.facts.read_text() + "  - {subject: ci, predicate: api key, object: q8Zk3Lm0Pw7Xv2Rt9Yb4}"
    )
    assert {memo.text for memo in desk.everything()} == {"database password [redacted]", "ci api key [redacted]"}
    assert b"Tr0ub4dor" not in desk.box.stored_bytes()


def test_a_batch_is_saved_whole_or_not_at_all(desk):
    with pytest.raises(NotFoundError):
        desk.memory.remember([Draft("kept?"), Draft(subject="a", predicate="b", object="c", replaces="fact:0")])
    assert desk.everything() == []


words = st.text(st.characters(exclude_categories=["Cs", "Cc", "Zl", "Zp", "Zs"]) | st.sampled_from(" :#-'\"[{&*"))
parts = words.map(str.strip).filter(bool) | st.sampled_from(["null", "no", "1.10", "2025-01-01", "~"])


@given(parts, parts, words)
def test_any_text_reads_back_as_it_was_given(subject, value, context):
    file = FactsFile(BY_HAND)
    file.facts.append(fact := Fact(subject, "is", value, context=f"a\n{context}b"))
    assert FactsFile(file.edited()).facts[-1] == fact
    assert yaml.safe_load(file.edited())["facts"][-1]["object"] == value


@given(st.integers(0, len(BY_HAND)), st.integers(0, 30), st.text(" \n\t:-#[]{}&*!|>'\"?,a", max_size=6))
def test_damage_gives_a_fault_or_an_edit_that_reads_back(at, cut, put):
    try:
        file = FactsFile(BY_HAND[:at] + put + BY_HAND[at + cut :])
        file.facts.append(Fact("x", "y", "z"))
        file.close(0, date(2030, 1, 1))
        assert FactsFile(file.edited()).facts[0].valid_to == date(2030, 1, 1)
    except FileFault as fault:
        assert fault.line


@pytest.mark.parametrize("statement", ["db has_password", "db password", "admin_password is", "ci uses-token"])
def test_a_secret_value_is_masked_in_the_reason_too(desk, statement):
    assert desk.fact(f"{statement} Xk29fjq8LmQ7w", context="Log in with Xk29fjq8LmQ7w.").masked
    assert "Xk29" not in desk.facts.read_text() and "Log in with [redacted]." in desk.facts.read_text()


@pytest.mark.parametrize("statement", ["db has_password true", "api uses_token OAuth2", "db uses Postgres16"])
def test_a_value_that_is_no_secret_stays(desk, statement):
    assert desk.fact(statement).entry.title == statement
