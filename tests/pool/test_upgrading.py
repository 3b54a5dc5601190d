"""A pool that an earlier release filled, and one that was dumped and loaded again."""

import os
import shutil
import subprocess

import pytest

from history_mcp.features.pool.schema import PoolError
from tests.support import REPOSITORY, found

STORES = REPOSITORY / "fixtures/stores"
LOST = "10570000-0000-4000-8000-000000000001"  # only a machine that never comes back has it
SAID = "SELECT conversation, agent, number, body FROM messages WHERE number > 0 ORDER BY 1, 2, 3"


@pytest.fixture
def hosted(site, laptop):
    """The URL of an owner who is no superuser, and so is bound by the row policies."""
    laptop.reader()
    site.sql("DROP SCHEMA history_mcp CASCADE")
    if not site.sql("SELECT 1 FROM pg_roles WHERE rolname = 'keeper'"):
        site.sql("CREATE ROLE keeper LOGIN CREATEROLE; GRANT history_mcp_user TO keeper WITH ADMIN OPTION")
    site.sql(f"ALTER DATABASE {site.name} OWNER TO keeper")
    laptop.set(url=site.url("keeper"))
    return site.url("keeper")


def load_release(site, laptop, version):
    """A pool and the laptop's store, as that release left them. Returns the pool's messages."""
    with site.connect("keeper") as sql:
        for step in range(1, version + 1):
            sql.execute((REPOSITORY / f"history_mcp/features/pool/format-{step}.sql").read_bytes())
        sql.execute("UPDATE format SET version = %s", (version,))
    site.sql((STORES / f"pool-{version}.sql").read_bytes())
    shutil.copy(STORES / f"format-{version}.sqlite3", laptop.home / "history.sqlite3")
    return site.sql(SAID)


@pytest.fixture
def released(site, laptop, hosted):
    return load_release(site, laptop, 1)


def test_a_pool_of_format_2_keeps_everything_and_gains_the_new_data(site, laptop, hosted):
    lost, marks = LOST[:-1] + "2", "SELECT id, call, outcome, undone FROM messages WHERE tool = 'Bash' OR undone"
    said, marked = load_release(site, laptop, 2), set(site.sql(marks))
    shutil.copytree(REPOSITORY / "fixtures/demo", laptop.claude)
    reader = laptop.reader()
    assert site.sql(SAID) == said and found(reader, "xenopus", branch="cap-retries") == [lost]
    assert "marlin" in next(reader.recaller().everything()[1]).item.title

    assert laptop.push() == 0
    assert site.sql(SAID) == said and marked <= set(site.sql(marks))
    reader.refresh()
    local, new = laptop.open(), []
    for each in local.recent(limit=50).conversations:
        new += [(m.number, m.parts, m.compacted) for m in local.messages(each.conversation.id)]
        pooled = [(m.number, m.parts, m.compacted) for m in reader.messages(each.conversation.id)]
        assert pooled == new[-len(pooled) :]
    assert any(parts.edits for _, parts, _ in new)
    assert [commit.sha for commit in reader.conversation(lost).commits] == ["4e1f9ab"]
    assert [m.text for m in reader.messages(lost) if m.undone] == ["Use the egret broker."]
    edit, test, _ = (m.parts for m in reader.messages(lost) if m.role == "call")
    assert (edit.edits[0].new, test.command) == ("RETRIES = 5", "pytest -q")


def test_it_opens_whole_before_any_push(site, laptop, released):
    reader = laptop.reader()
    assert site.sql(SAID) == released
    assert found(reader, "xenopus", branch="cap-retries") == [LOST]
    assert "marlin" in next(reader.recaller().everything()[1]).item.title


def test_a_push_brings_all_of_it_up_to_date_and_never_empties_it(site, laptop, released):
    pusher = laptop.pusher(local := laptop.open())
    for _ in pusher.push():
        assert len(site.sql(SAID)) > 0.95 * len(released)
    assert site.sql(SAID) == released and laptop.push() == 0
    reader = laptop.reader()

    def marks(history, name):
        return [(m.number, m.role, m.action, m.call, m.outcome) for m in history.messages(name)]

    for each in local.recent(limit=50).conversations:
        assert marks(reader, each.conversation.id) == marks(local, each.conversation.id)
    lost = reader.conversation(LOST)
    assert ([commit.sha for commit in lost.commits], lost.ended.year) == (["4e1f9ab"], 2026)
    assert [m.outcome for m in reader.messages(LOST) if m.action == "command" and m.role == "call"] == ["failed", "ok"]
    assert [m.role for m in reader.messages(LOST) if "kestrel" in m.text] == ["recap"]
    assert found(reader, "xenopus", branch="cap-retries") == [LOST]


def test_a_machines_login_cannot_migrate_it_and_is_told_who_can(site, laptop, released):
    site.sql("CREATE ROLE member LOGIN IN ROLE history_mcp_user")
    laptop.set(url=site.url("member"))
    with pytest.raises(PoolError, match=r"older format.*administrator"):
        laptop.push()
    assert site.sql("SELECT version FROM format") == [(1,)]


def test_an_owner_who_is_no_superuser_dumps_it_as_the_manual_says(site, laptop, hosted):
    laptop.set(tenant_projects={"shop": ["shop"]})
    talks = laptop.talk("/work/shop").user("heron"), laptop.talk("/work/blog").user("heron again")
    laptop.push()
    dump = subprocess.run(
        [site.cluster.programs / "pg_dump", "--enable-row-security", "--schema=history_mcp", hosted],
        env=os.environ | {"PGOPTIONS": "-c history_mcp.tenants=default,shop"},
        capture_output=True,
        check=True,
    ).stdout
    site.sql("DROP SCHEMA history_mcp CASCADE")
    subprocess.run([site.cluster.programs / "psql", "-Xq", "-v", "ON_ERROR_STOP=1", hosted], input=dump, check=True)
    assert set(found(laptop.reader("default", "shop"), "heron")) == {talk.id for talk in talks}
    assert laptop.push() == 0
