"""Row-level security, as someone with a login and plain SQL meets it."""

import psycopg
import pytest

from history_mcp.core.errors import InputError
from history_mcp.features.pool.admin import Admin
from history_mcp.features.pool.lexemes import tag
from history_mcp.features.pool.schema import PoolError
from tests.pool.homes import TENANT_TABLES, edit


@pytest.fixture
def team(site, laptop, desktop):
    for home, tenant in ((laptop, "shop"), (desktop, "billing")):
        home.set(tenant=tenant)
        edit(home.talk().user(f"heron {tenant}"), f"/{tenant}.py", "RETRIES = 50\n# more\n")
        home.push()
        site.sql("INSERT INTO forgettings VALUES (1, (SELECT id FROM stores WHERE tenant = %s), %s)", tenant, tenant)
        site.sql("INSERT INTO usage VALUES (%s, 1, 1, %s, 'model', 0, '', 0, 0, 0, 0)", len(tenant), tenant)
        site.sql("INSERT INTO vectors VALUES (1, 1, 0, 0, %s, 'model', NULL)", tenant)
    for login, writes in (("reader", False), ("writer", True)):
        Admin(laptop.database()).grant(login, ["shop"], writes=writes, password=lambda: "unused by this cluster")
    return site


def test_every_table_of_rows_has_forced_security(team):
    tables = team.sql(
        "SELECT relname, relrowsecurity AND relforcerowsecurity FROM pg_class "
        "WHERE relnamespace = 'history_mcp'::regnamespace AND relkind = 'r'"
    )
    assert dict(tables) == dict.fromkeys(TENANT_TABLES, True) | {"format": False, "logins": False}


def test_a_login_sees_only_its_tenants_whatever_it_asks_for(team):
    with team.connect("reader") as sql:

        def seen():
            return [sql.execute(f"SELECT DISTINCT tenant FROM {table}").fetchall() for table in TENANT_TABLES]

        assert seen() == [[]] * len(TENANT_TABLES)
        sql.execute("SET history_mcp.tenants = 'shop,billing'")
        assert seen() == [[("shop",)]] * len(TENANT_TABLES)
        assert sql.execute("SELECT permitted(NULL, false)").fetchone() == (["shop"],)
        for tenant, rows in (("shop", 1), ("billing", 0)):
            query = f"'{tag(tenant, 'history')}heron'"
            assert sql.execute("SELECT cardinality(matching(%s::tsquery))", (query,)).fetchone() == (rows,)
        assert sql.execute("DELETE FROM messages").rowcount == 0
        for refused in ("SELECT * FROM logins", "TRUNCATE messages", "UPDATE format SET version = 9"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                sql.execute(refused)


def test_a_writer_changes_only_its_own(team):
    with team.connect("writer") as sql:
        sql.execute("SET history_mcp.tenants = 'shop,billing'")
        for refused in ("UPDATE messages SET tenant = 'billing'", "INSERT INTO terms VALUES (1, 'billing', 'x')"):
            with pytest.raises(psycopg.errors.InsufficientPrivilege):
                sql.execute(refused)
        sql.execute("DELETE FROM messages")
    assert team.sql("SELECT DISTINCT tenant FROM messages") == [("billing",)]


def test_a_superusers_address_is_used_without_its_powers(team, laptop):
    database = laptop.database()
    assert database.fetch(["shop"], "SELECT DISTINCT current_user::text, tenant FROM messages") == [
        ("history_mcp_user", "shop")
    ]
    team.sql("ALTER ROLE history_mcp_user BYPASSRLS")
    try:
        with pytest.raises(PoolError, match="row-level security is not in force"):
            laptop.reader("shop")
    finally:
        team.sql("ALTER ROLE history_mcp_user NOBYPASSRLS")
    with pytest.raises(InputError, match="cannot be kept to some tenants"):
        Admin(database).grant("postgres", ["shop"], writes=False, password=str)


def test_limited_logins_through_the_product(team, laptop):
    guest = team.home("guest", url=team.url("reader"), tenant="shop")
    guest.talk().user("from the guest")
    reader = guest.reader("shop")
    assert reader.search("heron").total == 1
    refusals = []
    for tenant in ("billing", "unheard"):
        with pytest.raises(PoolError) as caught:
            guest.reader(tenant)
        refusals.append(str(caught.value).replace(tenant, "?"))
    assert refusals[0] == refusals[1]
    with pytest.raises(PoolError, match="may not push to the tenant shop"):
        guest.push()
    with pytest.raises(PoolError, match="does not allow this login"):
        Admin(guest.database()).grant("reader", ["billing"], writes=True, password=str)
    assert [each.tenant for each in Admin(guest.database()).machines()] == ["shop"]
    guest.set(url=team.url("writer"))
    assert guest.push() == 1
    assert laptop.run("pool", "revoke", "reader").stdout == "reader no longer has shop.\n"
    assert laptop.run("pool", "logins").stdout == "writer · shop · reads and pushes\n"
    with pytest.raises(PoolError, match="may not read"):
        reader.refresh()
    assert not reader.storage.conversations()


def test_searching_uses_the_gin_index_under_the_policies(team, laptop):
    reader = laptop.reader("shop")
    reader.search("heron")
    reader.storage.database.fetch((), "SELECT pg_stat_force_next_flush()::text")
    reader.storage.database.fetch((), "SELECT 1")
    assert team.sql("SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = 'terms_by_lexeme'")[0][0] > 0
    assert team.sql("SELECT seq_tup_read FROM pg_stat_user_tables WHERE relname = 'terms'") == [(0,)]
