"""What `status` and `forget` say of the pool."""

from contextlib import closing

from history_mcp.core.errors import HistoryError
from history_mcp.core.text import counted
from history_mcp.features.memory.scan import STORE_NAME
from history_mcp.features.pool.database import PoolDatabase
from history_mcp.features.pool.pusher import Pusher
from history_mcp.features.pool.settings import PoolSettings, StoreKind
from history_mcp.library.pipeline import Pipeline
from history_mcp.store import Store

_PATIENCE_SECONDS = 5


def describe(pipeline: Pipeline) -> str:
    """What goes where, and how far it is. Raises SettingsError."""
    options = PoolSettings.load(pipeline.settings)
    options = options.model_copy(update={"timeout_seconds": min(options.timeout_seconds, _PATIENCE_SECONDS)})
    with closing(PoolDatabase(options)) as database:
        what = "conversations, notes, documents" if options.push_memory else "conversations"
        when = "while `serve` or `watch` runs" if options.push else "only by `push`"
        said = [f"masked {what} and their vectors go to {database.label} as {options.machine}, {when}."]
        if options.serve:
            said.append("Servers answer from the pool.")
        pusher = Pusher(database, options, pipeline.store, StoreKind.HISTORY)
        try:
            permitted = database.permitted(options.destinations, writing=True)
            for tenant in options.destinations:
                state = _progress(*pusher.unsent(tenant)) if tenant in permitted else "this login may not push to it"
                if tenant in permitted and (sections := _unsent_notes(database, options, pipeline, tenant)):
                    state += f"; {counted(sections, 'section')} of notes and documents not yet pushed"
                said.append(f"Tenant {tenant}: {state}.")
        except HistoryError as error:
            said.append(str(error))
    return " ".join(said)


def carry_forgetting(pipeline: Pipeline) -> str:
    """Send what was just forgotten, ahead of anything else that waits. Raises HistoryError."""
    options = PoolSettings.load(pipeline.settings)
    with closing(PoolDatabase(options)) as database:
        for _ in Pusher(database, options, pipeline.store, StoreKind.HISTORY).push(removals_only=True):
            pass
        return f"It is also out of the pool at {database.label} (tenant {', '.join(options.destinations)})."


def _unsent_notes(database: PoolDatabase, options: PoolSettings, pipeline: Pipeline, tenant: str) -> int:
    if not (path := pipeline.settings.home / STORE_NAME).exists():
        return 0
    with closing(Store(path)) as store:
        return Pusher(database, options, store, StoreKind.MEMORY).unsent(tenant)[0]


def _progress(messages: int, has_changes: bool) -> str:
    if messages:
        return f"{counted(messages, 'message')} not yet pushed"
    return "changes not yet pushed" if has_changes else "up to date"
