"""The real model over a real store."""

import json
import os
import sqlite3
import subprocess
import sys
import threading
from contextlib import closing

import numpy as np
import pytest

from history_mcp.core.model import Role, stable_hash
from history_mcp.vectors import MeaningError, open_embedder
from history_mcp.vectors.file import pack
from tests.support import put, wait_until
from tests.vectors.embedded import GARDEN, LOGIN, RETRY, Embedded, install_model


@pytest.fixture
def embedded(box):
    install_model(box)
    return Embedded(box).put("a", RETRY).put("b", GARDEN).put("c", LOGIN)


def vector_bytes(embedded, text):
    return embedded.vectors.stored([stable_hash(text)])[stable_hash(text)]["vector"].tobytes()


@pytest.mark.parametrize(
    ("query", "text"),
    [("backoff for failed card charges", RETRY), ("growing vegetables", GARDEN), ("users get logged off", LOGIN)],
)
def test_finds_a_paraphrase(embedded, query, text):
    embedded.fill()
    assert embedded.ranked(query)[0] == text
    assert embedded.similar(query).notice == ""


def test_scores_are_cosines_of_the_full_vectors(embedded):
    embedded.fill()
    model = open_embedder(embedded.settings)
    query, texts = model.embed_query("plants"), model.embed([RETRY, GARDEN, LOGIN])
    exact = texts @ query / np.linalg.norm(texts, axis=1) / np.linalg.norm(query)
    assert embedded.similar("plants").scores == pytest.approx(exact, abs=0.005)


def test_only_allowed_prose_is_scored_and_copies_score_alike(embedded):
    embedded.put("d", GARDEN).put("e", "tomato seedlings", role=Role.OUTPUT).fill()
    assert embedded.ranked("plants", allow=lambda text: text != RETRY) == [GARDEN, GARDEN, LOGIN]
    assert embedded.ranked("plants", allow=lambda text: False) == []
    assert "3 texts embedded" in embedded.vectors.describe()


def test_the_offset_is_that_of_the_best_chunk(embedded):
    text = "\n\n".join([RETRY * 6, GARDEN * 7, LOGIN * 6])
    embedded.put("long", text).fill()
    assert embedded.similar("plants", allow=text.__eq__).offsets.tolist() == [text.index(GARDEN)]


def test_the_middle_of_a_long_reply_is_found(embedded):
    text = "\n\n".join([*[RETRY * 6] * 15, GARDEN * 7, *[LOGIN * 6] * 15])
    embedded.put("long", text, role=Role.ASSISTANT).fill()
    assert embedded.similar("plants", allow=text.__eq__).offsets.tolist() == [text.index(GARDEN)]


@pytest.mark.parametrize("first", ["fill", "purge"])
def test_the_released_vectors_are_kept_unless_they_were_cut_short(embedded, first):
    long = "\n\n".join([RETRY * 6, RETRY * 6, GARDEN * 7, LOGIN * 6])
    embedded.put("long", long, role=Role.ASSISTANT).fill()
    embedded.vectors.close()
    marked = pack([0], np.ones((1, 384), np.float32)).tobytes()
    (path,) = embedded.files()
    with closing(sqlite3.connect(path.rename(str(path).replace("-v2.", "-v1.")))) as db, db:
        db.execute("UPDATE texts SET chunks = iif(digest = ?, ?, ?)", (stable_hash(long), marked * 3, marked))
        db.execute("INSERT INTO texts (digest, chunks) VALUES (?, ?)", (stable_hash("forgotten"), marked))
        db.execute("ALTER TABLE texts RENAME chunks TO stretches")
        db.execute("PRAGMA user_version = 1")
    if first == "purge":
        embedded.vectors.purge()
    embedded.fill()
    stored = embedded.vectors.stored([stable_hash(text) for text in (GARDEN, long, "forgotten")])
    assert (stored.pop(stable_hash(GARDEN)).tobytes(), len(stored.pop(stable_hash(long))), stored) == (marked, 4, {})
    assert embedded.files() == [path]


def test_odd_texts_and_queries_do_no_harm(embedded):
    embedded.put("odd", " \n ", "\x00", "漢字" * 3000, "[SEP] 🙂").fill()
    assert embedded.fill() == []
    for query in ("\ud800 plants", "x" * 1_000_000, "\x00"):
        assert np.isfinite(embedded.similar(query).scores).sum() == 6
    assert embedded.ranked("  ") == []


def test_says_how_partial_it_is_and_picks_up_new_vectors(embedded, box):
    assert "covers 0%" in embedded.similar("plants").notice
    embedded.fill()
    embedded.put("d", "My cat keeps scratching the sofa.")
    assert "covers 75%" in embedded.similar("pets").notice
    assert len(embedded.ranked("pets")) == 3
    Embedded(box).fill()
    assert embedded.ranked("pets")[0] == "My cat keeps scratching the sofa."


def test_the_newest_text_comes_first(embedded):
    embedded.put("reply", "newest reply", role=Role.ASSISTANT, day=9).put("old", "old prompt", day=1)
    embedded.put("new", "new prompt", day=5).put("reply2", "older reply", role=Role.ASSISTANT, day=2).fill()
    with closing(sqlite3.connect(embedded.files()[0])) as db:
        order = [key for (key,) in db.execute("SELECT digest FROM texts ORDER BY id")]
    texts = ["newest reply", "new prompt", "older reply", "old prompt", LOGIN, GARDEN, RETRY]
    assert order == [stable_hash(text) for text in texts]


def test_an_abandoned_fill_resumes_and_a_new_store_redoes_nothing(embedded, box):
    texts = [f"note {n}" for n in range(110)]
    steps = embedded.put("many", *texts).vectors.fill(embedded.snapshot())
    assert next(step for step in steps if step.done).done == 48
    last = embedded.fill()[-1]
    assert (last.stage, last.done, last.total) == ("embedding", 113, 113)
    embedded.store.close()
    embedded.store.path.unlink()
    assert Embedded(box).put("again", *texts).fill() == []


def test_purge_leaves_no_byte_under_any_model_and_spares_other_stores(embedded, box):
    notes = Embedded(box, "memory/history.sqlite3").put("note", "a note on kittens")
    other = Embedded(box, model=str(install_other(box)))
    for each in (embedded, notes, other):
        each.fill()
    assert len(embedded.files()) == 3
    secret, kept = vector_bytes(embedded, GARDEN), vector_bytes(embedded, RETRY)
    stale = embedded.snapshot()
    embedded.similar("plants")
    assert secret in box.stored_bytes()

    put(embedded.store, "b")
    Embedded(box, semantic="off").vectors.purge()

    assert secret not in box.stored_bytes()
    assert kept in box.stored_bytes()
    assert len(embedded.vectors.similar("plants", stale, np.ones(3, np.bool_)).rows) == 2
    list(embedded.vectors.fill(stale))
    assert secret not in box.stored_bytes()
    assert notes.ranked("cats") == ["a note on kittens"]


def install_other(box):
    (folder := box.root / "other").mkdir()
    for name, source in (("model.onnx", "model_quantized.onnx"), ("tokenizer.json", "tokenizer.json")):
        (folder / name).symlink_to(next(box.home.rglob(source)))
    return folder


def test_stores_share_one_loaded_model(embedded, box):
    assert open_embedder(embedded.settings) is open_embedder(Embedded(box, "memory.sqlite3").settings)


def test_a_models_pooling_is_read_in_both_spellings_and_makes_it_another_model(embedded, box):
    def pooled(config):
        (folder / "1_Pooling/config.json").write_text(json.dumps(config))
        model = open_embedder(Embedded(box, model=str(folder)).settings)
        return model.name, model.embed([GARDEN])[0].tolist()

    ((folder := install_other(box)) / "1_Pooling").mkdir()
    flags = {"mean": "mean_tokens", "cls": "cls_token", "max": "max_tokens", "lasttoken": "lasttoken"}
    made = {mode: pooled({"pooling_mode": mode}) for mode in flags}
    assert made == {mode: pooled({f"pooling_mode_{flag}": True}) for mode, flag in flags.items()}
    assert len({name for name, _ in made.values()}) == len({tuple(vector) for _, vector in made.values()}) == 4
    assert pooled({}) == made["mean"]
    assert pooled({"pooling_mode": ["cls", "mean"]})[1] == made["cls"][1] + made["mean"][1]
    with pytest.raises(MeaningError, match="pooling_mode in"):
        pooled({"pooling_mode": "median"})


def test_the_default_model_keeps_the_name_that_its_vectors_are_stored_under(embedded):
    assert embedded.vectors.model_name() == "all-MiniLM-L6-v2@0c6b9a84e190"


def run_sql(statement):
    def damage(path):
        with closing(sqlite3.connect(path)) as db, db:
            db.execute(statement)

    return damage


DAMAGE = {
    "garbage": lambda path: path.write_bytes(b"not a database" * 5000),
    "cut": lambda path: os.truncate(path, 20_000),
    "emptied": lambda path: path.write_bytes(b""),
    "deleted": lambda path: path.unlink(),
    "short row": run_sql("UPDATE texts SET chunks = x'00'"),
    "no table": run_sql("DROP TABLE texts"),
    "other version": run_sql("PRAGMA user_version = 99"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_file_is_made_again(embedded, damage):
    embedded.fill()
    embedded.vectors.close()
    DAMAGE[damage](embedded.files()[0])
    assert embedded.similar("plants").notice
    embedded.fill()
    assert embedded.ranked("plants")[0] == GARDEN


def test_the_folder_may_be_deleted_under_a_running_server(embedded):
    embedded.fill()
    embedded.similar("plants")
    for path in embedded.files()[0].parent.iterdir():
        path.unlink()
    assert embedded.ranked("plants") == []
    embedded.fill()
    assert embedded.ranked("plants")[0] == GARDEN


def test_a_file_in_the_way_is_reported_until_it_is_moved(embedded, box):
    (box.home / "vectors").write_text("")
    with pytest.raises(MeaningError, match="check its disk and permissions"):
        embedded.fill()
    assert "keywords only" in embedded.similar("plants").notice
    (box.home / "vectors").unlink()

    def fills():
        try:
            return embedded.fill()
        except MeaningError:
            return None

    wait_until(fills)
    assert embedded.vectors.describe().endswith("3 texts embedded")


def test_processes_fill_one_file_while_this_one_searches(embedded, box):
    embedded.put("many", *(f"note {n}" for n in range(150)))
    code = (
        "import sys, pathlib, types; from tests.vectors.embedded import Embedded;"
        "Embedded(types.SimpleNamespace(home=pathlib.Path(sys.argv[1]), opened=[])).fill()"
    )
    children = [subprocess.Popen([sys.executable, "-c", code, box.home]) for _ in range(3)]

    def all_done():
        assert "keywords only" not in embedded.similar("plants").notice
        return all(child.poll() is not None for child in children)

    wait_until(all_done, 120)
    assert [child.returncode for child in children] == [0, 0, 0]
    assert len(embedded.ranked("plants")) == 153


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux has a priority for each thread")
def test_only_the_embedding_threads_lose_priority(embedded):
    before = os.getpriority(os.PRIO_PROCESS, threading.get_native_id())
    embedded.fill()
    workers = [thread for thread in threading.enumerate() if thread.name.startswith("embedding")]
    assert {os.getpriority(os.PRIO_PROCESS, thread.native_id) for thread in workers} == {max(before, 10)}
    assert os.getpriority(os.PRIO_PROCESS, threading.get_native_id()) == before
