"""What the pool keeps of files: which message used which path, and contents. Each content is stored once a tenant."""

from collections.abc import Collection, Mapping, Sequence

from history_mcp.core.model import FileUse, stable_hash
from history_mcp.features.pool.database import insert, integers
from history_mcp.features.pool.outbox import Outbox
from history_mcp.features.pool.schema import Session
from history_mcp.store.messages import file_name

_CONTENTS_A_STATEMENT = 50


def file_key(path: str) -> int:
    return stable_hash(file_name(path))


class FileTables:
    """For one transaction. Message ids are the pool's."""

    def __init__(self, sql: Session, tenant: str) -> None:
        self._sql, self._tenant = sql, tenant
        self._maybe_unused: set[int] = set()

    def put_uses(self, uses: Mapping[int, Sequence[FileUse]]) -> None:
        if uses:
            self._sql.execute("DELETE FROM file_uses WHERE message = ANY (%s::bigint[])", (integers(uses),))
            rows = [(id, file_key(use.path), *use) for id, some in uses.items() for use in some]
            insert(self._sql, self._tenant, "file_uses", "message int8, name int8, path text, edited bool", rows)

    def put_evidence(self, evidence: Mapping[int, Sequence[tuple[str, int]]], outbox: Outbox) -> None:
        """Takes each message's file names and content hashes, and sends the contents that the tenant lacks."""
        if not evidence:
            return
        self._delete_evidence(evidence)
        rows = [(id, stable_hash(name), content) for id, some in evidence.items() for name, content in some]
        insert(self._sql, self._tenant, "file_evidence", "message int8, name int8, content int8", rows)
        needed = {content for _, _, content in rows if content}
        present = self._sql.execute(
            "SELECT hash FROM file_contents WHERE hash = ANY (%s::bigint[])", (integers(needed),)
        )
        missing = list(needed.difference(content for (content,) in present))
        for start in range(0, len(missing), _CONTENTS_A_STATEMENT):
            contents = outbox.contents(missing[start : start + _CONTENTS_A_STATEMENT])
            insert(self._sql, self._tenant, "file_contents", "hash int8, body bytea", contents)

    def with_evidence(self, messages: Collection[int]) -> set[int]:
        query = "SELECT message FROM file_evidence WHERE message = ANY (%s::bigint[])"
        return {message for (message,) in self._sql.execute(query, (integers(messages),))}

    def delete(self, messages: Collection[int]) -> None:
        self._sql.execute("DELETE FROM file_uses WHERE message = ANY (%s::bigint[])", (integers(messages),))
        self._delete_evidence(messages)

    def delete_unused_contents(self) -> None:
        if self._maybe_unused:
            self._sql.execute(
                "DELETE FROM file_contents WHERE hash = ANY (%s::bigint[]) "
                "AND NOT EXISTS (SELECT FROM file_evidence WHERE content = hash AND content != 0 OFFSET 0)",
                (integers(self._maybe_unused),),
            )

    def _delete_evidence(self, messages: Collection[int]) -> None:
        query = "DELETE FROM file_evidence WHERE message = ANY (%s::bigint[]) RETURNING content"
        self._maybe_unused.update(content for (content,) in self._sql.execute(query, (integers(messages),)))
