"""The table `stores`: which row stands for this machine's store, and how far that store has been pushed."""

import secrets

from history_mcp.features.pool.database import integers
from history_mcp.features.pool.outbox import Outbox, PushPosition
from history_mcp.features.pool.settings import StoreKind
from history_mcp.features.pool.writer import TenantWriter


class StoreRow:
    """Lives for one transaction. `position` is how far the store had been pushed before that.

    `routing` is a hash of the settings that decide which conversations go to which tenant.
    """

    def __init__(self, writer: TenantWriter, outbox: Outbox, machine: str, routing: int) -> None:
        self._writer, self._sql, self._outbox, self._routing = writer, writer.sql, outbox, routing
        self.machine = machine
        self.id, self.position = self._find() or self._add()
        earlier = self._sql.execute(
            "SELECT old.id FROM stores old, stores new WHERE new.id = %s AND old.began < new.began "
            "AND old.kind = new.kind AND ((old.machine, old.home) = (new.machine, new.home) "
            "OR old.local_id = new.local_id)",
            (self.id,),
        )
        self.earlier_ids = [id for (id,) in earlier]  # of the stores that this one replaced, as after a restore

    def save(self, position: PushPosition) -> None:
        self._sql.execute(
            "UPDATE stores SET (message, removal, revision, anchor, routing, home, pushed, outdated) = "
            "(%s, %s, %s, %s, %s, %s, now(), false) WHERE id = %s",
            (*position, self._outbox.identity(position.message) or 0, self._routing, self._outbox.home, self.id),
        )

    def _find(self) -> tuple[int, PushPosition] | None:
        found = self._sql.execute(
            "SELECT id, home, anchor, routing, outdated, message, removal, revision FROM stores "
            "WHERE machine = %s AND local_id = %s",
            (self.machine, self._outbox.store.id),
        ).fetchone()
        if found is None:
            return None
        id, home, anchor, routing, is_outdated, *counters = found
        if home == self._outbox.path_hash:  # format 1 knew a home by its path, in this row and in earlier ones
            self._sql.execute(
                "UPDATE stores SET home = %s WHERE (machine, home) = (%s, %s) "
                "AND began <= (SELECT began FROM stores WHERE id = %s)",
                (self._outbox.home, self.machine, home, id),
            )
        position = PushPosition(*counters)
        is_ahead = any(pushed > stored for pushed, stored in zip(position, self._outbox.head(), strict=True))
        if is_ahead or self._outbox.identity(position.message) not in (None, anchor):
            # An older copy of the store's file was put back, so its ids now mean other messages. It gets a new row.
            self._sql.execute("UPDATE stores SET local_id = local_id || '-' || id WHERE id = %s", (id,))
            return None
        if is_outdated:
            return id, position._replace(message=0, revision=-1)
        return id, position if routing == self._routing else position._replace(revision=-1)

    def _add(self) -> tuple[int, PushPosition]:
        id, kind, home, local_id = secrets.randbits(63), self._writer.kind, self._outbox.home, self._outbox.store.id
        if kind is StoreKind.MEMORY:  # that store is a copy of files, so an earlier one has nothing worth keeping
            earlier = self._sql.execute(
                "DELETE FROM stores WHERE kind = %s AND ((machine = %s AND home = %s) OR local_id = %s) RETURNING id",
                (kind.value, self.machine, home, local_id),
            )
            self._writer.delete_claims("store = ANY (%s::bigint[])", (integers([each for (each,) in earlier]),))
        self._sql.execute(
            "INSERT INTO stores (id, tenant, kind, machine, local_id, home) VALUES (%s, %s, %s, %s, %s, %s)",
            (id, self._writer.tenant, kind.value, self.machine, local_id, home),
        )
        return id, PushPosition(0, self._outbox.head().removal, -1)
