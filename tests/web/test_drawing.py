"""Diffs and charts, on any input."""

from datetime import date
from itertools import pairwise

import pytest
from hypothesis import given
from hypothesis import strategies as st

from history_mcp.core.parts import Edit
from history_mcp.views.diffs import edit_diff, file_diff
from history_mcp.web import charts

SIGNS = {"added": "+", "removed": "-", "same": "=", "note": "#"}
LINES = st.lists(st.sampled_from(["a", "b", "  c", "+d", "--- e", "@@", "content: f", "é"]), min_size=1, max_size=12)


@pytest.mark.parametrize(
    ("edit", "drawn"),
    [
        (Edit("a.py", old="x\ny", new="x\nz"), "=x -y +z"),
        (Edit("a.py", old="x\r\ny\f\r\n", new="x\r\n"), "=x -y"),
        (Edit("a.py", "write", new="x\nold_string: y"), "+x +old_string: y"),
        (Edit("a.sql", "patch", new="--- a/a.sql\n+++ b/a.sql\n@@ -1 +1 @@\n--- why\n+x"), "#@@ -1 +1 @@ --- why +x"),
        (Edit("a.py", "delete"), ""),
    ],
)
def test_each_form_of_an_edit_is_drawn(edit, drawn):
    assert " ".join(SIGNS[line.kind] + line.text for line in edit_diff(edit)) == drawn


@given(LINES, LINES)
def test_a_diff_holds_both_sides_whole(old, new):
    lines = edit_diff(Edit("a.py", old="\n".join(old), new="\n".join(new)))
    assert [line.text for line in lines if line.kind != "added"] == old
    assert [line.text for line in lines if line.kind != "removed"] == new


@given(LINES, LINES)
def test_a_diff_of_files_turns_one_into_the_other(old, new):
    made, place = list(old), 0
    for line in file_diff("\n".join(old), "\n".join(new)):
        if line.kind == "note":
            place = int(line.text.removeprefix("Line ")) - 1
        elif line.kind == "removed":
            assert made.pop(place) == line.text
        else:
            made[place:place] = [line.text] * (line.kind == "added")
            place += 1
    assert made == new


@given(st.lists(st.dates(date(2015, 1, 1), date(2026, 1, 1)), min_size=1), st.sampled_from([1, 10, 100]))
def test_the_bars_count_each_date_once(dates, squeeze):
    dates = [min(dates) + (day - min(dates)) // squeeze for day in dates]
    bars = charts.mention_bars([day, day] for day in dates)
    assert len(bars) < 70 and sum(bar.value for bar in bars) == len(dates)
    assert all((after.first - before.last).days == 1 for before, after in pairwise(bars))
