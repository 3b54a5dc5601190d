import numpy as np
import pytest

from history_mcp.features.pool import meaning
from history_mcp.library import forgetting
from tests.support import found
from tests.vectors.embedded import GARDEN, LOGIN, RETRY, install_model

QUESTION = "users get signed off constantly"


@pytest.fixture
def talks(laptop):
    install_model(laptop)
    laptop.semantic = "auto"
    talks = {text: laptop.talk(f"/work/p{n}").user(text) for n, text in enumerate((RETRY, GARDEN, LOGIN))}
    talks[GARDEN].claude("Sunlight matters. " * 80)
    laptop.push()
    return talks


def test_meaning_scores_as_it_does_locally(laptop, talks):
    local, pooled = laptop.open().search(QUESTION), laptop.reader().search(QUESTION)
    assert pooled.hits[0].conversation.id == talks[LOGIN].id and not pooled.notices
    assert [hit.score.total for hit in pooled.hits] == pytest.approx([hit.score.total for hit in local.hits], abs=0.005)


def test_the_index_finds_the_nearest_that_pass_the_filter(site, laptop, talks, monkeypatch):
    monkeypatch.setattr(meaning, "EXACT_TEXTS", 0)
    monkeypatch.setattr(meaning, "NEAREST_CHUNKS", 1)
    reader = laptop.reader()
    assert found(reader, QUESTION) == [talks[LOGIN].id]
    meanings = {hit.conversation.id: hit.score.meaning for hit in reader.search(f"{QUESTION} tomato").hits}
    assert meanings[talks[GARDEN].id] < 0.8 * meanings[talks[LOGIN].id]  # passed over, and not just without vectors
    snapshot = reader.storage.snapshot()
    allowed = snapshot.table.conversation == reader.conversation(talks[RETRY].id).key
    assert reader._meaning.similar(QUESTION, snapshot, allowed).rows.tolist() == np.flatnonzero(allowed).tolist()
    reader.storage.database.fetch((), "SELECT pg_stat_force_next_flush()::text")
    reader.storage.database.fetch((), "SELECT 1")
    assert site.sql("SELECT idx_scan FROM pg_stat_user_indexes WHERE indexrelname = 'vectors_near_384'") == [(3,)]


def test_another_models_vectors_are_not_used(site, laptop, talks):
    site.sql("UPDATE vectors SET model = 'another'")
    result = laptop.reader().search(QUESTION)
    assert not result.hits and "covers 0%" in result.notices[0]
    laptop.push()
    assert found(laptop.reader(), QUESTION)[0] == talks[LOGIN].id


def test_vectors_leave_with_their_text(site, laptop, talks):
    with laptop.open() as history:
        forgetting.forget(history._pipeline, [talks[GARDEN].id, talks[RETRY].id])
    laptop.push()
    assert site.sql("SELECT text_hash FROM vectors") == site.sql("SELECT text_hash FROM messages")
