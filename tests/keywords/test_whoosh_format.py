"""The bulk writer's files are what Whoosh itself reads."""

import subprocess
import sys

import pytest
from whoosh.index import open_dir
from whoosh.qparser import QueryParser
from whoosh.query import Prefix, Term

from history_mcp.keywords.analysis import analyze
from tests.support import put

pytestmark = pytest.mark.filterwarnings("ignore::SyntaxWarning", "ignore::DeprecationWarning")


def test_stock_whoosh_finds_the_same_postings(rig):
    # Inlined postings, and blocks with narrow and wide steps.
    rig.put(*("heron " * (1 + number % 3) + ("egret" if number > 300 else f"only{number}x") for number in range(400)))
    gone = rig.put("heron ibis")
    rig.follow()
    rig.add("heron heron ibis 数据")
    put(rig.store, gone)
    rig.follow()

    with open_dir(rig.folder).searcher() as searcher:
        assert searcher.doc_count() == 401
        messages = searcher.reader().column_reader("message")
        terms = [term.decode() for term in searcher.lexicon("text")]
        assert set(terms) == {term for first in "heio数据" for term in rig.index.snapshot().terms(first)}
        for term in terms:
            matcher, found = searcher.postings("text", term), {}
            while matcher.is_active():
                found[messages[matcher.id()]] = matcher.weight()
                matcher.next()
            assert found == rig.counts(term)
        assert [hit["message"] for hit in searcher.search(Term("text", "ibi"))] == [402]
        assert len(searcher.search(Prefix("text", "egr"), limit=None)) == 99
        best = searcher.search(Term("text", "heron"), limit=1)[0]
        assert rig.counts("heron")[best["message"]] == 3


@pytest.mark.parametrize(
    ("query", "messages"),
    [("retry", {1, 2}), ("Retries AND gateway", {1}), ("fetchUserProfile", {3}), ("数据库", {4}), ("heron", set())],
)
def test_whooshs_own_query_parser_finds_a_words_messages(rig, query, messages):
    rig.add("Retrying the gateway", "the retry_policy", "call fetch_user_profile", "我们的数据库很慢")
    index = open_dir(rig.folder)
    with index.searcher() as searcher:
        hits = searcher.search(QueryParser("text", index.schema).parse(query))
        assert {hit["message"] for hit in hits} == messages


def test_the_schemas_analyzer_gives_the_terms_that_the_bulk_writer_does(rig):
    rig.add(text := "Retrying self.fetchUserProfile in Python 3.12.1, café 数据库")
    assert sorted(token.text for token in open_dir(rig.folder).schema["text"].analyzer(text)) == sorted(analyze(text))


def test_compiling_whoosh_prints_no_warning(rig):
    script = f"""
import sys
sys.pycache_prefix, sys.dont_write_bytecode = {str(rig.root / "uncompiled")!r}, True
import history_mcp.keywords.local
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=False)
    assert (result.returncode, result.stderr) == (0, "")


def test_a_commit_replaces_no_file(rig):
    rig.add("heron")
    before = {path: path.read_bytes() for path in rig.files()}
    rig.add("egret")
    assert all(path.read_bytes() == data for path, data in before.items() if path.exists())
