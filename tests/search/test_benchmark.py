import json
import subprocess
import sys

from tests.support import REPOSITORY


def score(box, script="ranking.py"):
    command = [sys.executable, REPOSITORY / "benchmarks" / script, box.claude]
    return subprocess.run(command, capture_output=True, text=True, timeout=600)


def test_scores_overall_and_by_kind(box):
    old = box.talk(days_ago=50).user("A heron.")
    new = box.talk().user("A heron.")
    questions = [
        {"query": "heron", "kind": "first", "sessions": [new.id, old.id]},
        {"query": "heron", "kind": "second", "sessions": [old.id, "absent"]},
        {"query": "heron", "kind": "refused", "sessions": [new.id], "project": "nowhere"},
    ]
    (box.claude / "questions.jsonl").write_text("\r\n".join(map(json.dumps, questions)) + "\r\n\r\n", "utf-8-sig")
    assert [line.split()[:5] for line in score(box).stdout.splitlines()[1:]] == [
        ["first", "1", "1.000", "1.000", "1.000"],
        ["refused", "1", "0.000", "0.000", "0.000"],
        ["second", "1", "0.000", "0.000", "0.500"],
        ["overall", "3", "0.333", "0.333", "0.500"],
    ]


def test_a_bad_question_is_named_by_its_line(box):
    box.talk().user("A heron.")
    (box.claude / "questions.jsonl").write_text('\n{"query": "heron"}')
    assert "line 2: write it like" in score(box).stderr


def test_questions_from_memory_are_scored_as_typed_and_rephrased(box):
    talk = box.talk().user("Fix the truncation.").claude("It now cuts by runes, not by bytes.")
    box.talk().user("The chopping board page has text.")
    questions = [
        {"query": "chopping text", "searches": ["truncation runes bytes"] * 2 + ["truncation by runes", "cuts bytes"],
         "sessions": [talk.id], "evidence": ["by runes not by bytes"]},
        {"query": "helm chart page", "searches": [], "sessions": [], "evidence": []},
    ]  # fmt: skip
    (box.claude / "questions.jsonl").write_text("\n".join(map(json.dumps, questions)))
    rows = {line[:22].strip(): line[22:].split()[:8] for line in score(box, "from_memory.py").stdout.splitlines()}
    assert rows["as typed"] == ["0.000", "0.000", "0.000", "0.000", "0.000", "-", "1.000", "0.000"]
    assert rows["rephrased"][1:4] == ["1.000", "1.000", "1.000"]


def test_fitting_learns_a_weight_from_the_questions_and_keeps_those_set_by_rule(box):
    questions = []
    for bird in ("heron", "egret", "avocet", "godwit", "dunlin", "plover", "curlew", "snipe"):
        box.talk().user(f"The {bird} cache is cold.")
        long = box.talk().user(f"The {bird} cache is cold.").claude("Other words stand here. " * 900)
        questions.append({"query": f"{bird} cache cold", "sessions": [long.id]})
    (box.claude / "questions.jsonl").write_text("\n".join(map(json.dumps, questions)))
    command = [
        sys.executable,
        REPOSITORY / "benchmarks" / "fit.py",
        "--set",
        box.claude,
        box.claude / "questions.jsonl",
    ]
    weights, held_out = subprocess.run(command, capture_output=True, text=True, check=True).stdout.splitlines()
    assert float(weights.partition("size ")[2].partition(",")[0]) > 0 and "symbols 12.0" in weights
    assert held_out.endswith("as typed: 1.000")
