"""Before 3.11.5, and so on Debian 12, `re` can end a possessive or atomic group at the wrong place, silently.

A single character or class may be possessive, as in `\\w++`: that is other code in `re`, and right.
"""

import ast
import re
from importlib import import_module

import pytest

from tests.support import REPOSITORY

MODULES = sorted(path.relative_to(REPOSITORY) for path in (REPOSITORY / "history_mcp").rglob("*.py"))
MODULES = [path for path in MODULES if path.name != "windows.py"]  # it imports only on Windows
ESCAPE_OR_CLASS = re.compile(r"\\.|\[\^?\]?(?:\\.|[^\]\\])*\]", re.DOTALL)
UNSAFE = re.compile(r"\(\?>|(?<!\()\)(?:[*+?]|\{[\d,]*\})\+")  # a table of characters holds "()*+"


def is_unsafe(pattern):
    text = pattern.decode("latin-1") if isinstance(pattern, bytes) else pattern
    return bool(UNSAFE.search(ESCAPE_OR_CLASS.sub("x", text)))


def patterns_of(path):
    """Its literals, which some compile only when needed, and what it has put together from pieces when imported."""
    nodes = ast.walk(ast.parse((REPOSITORY / path).read_bytes()))
    values = [node.value for node in nodes if isinstance(node, ast.Constant)]
    values += vars(import_module(".".join(path.with_suffix("").parts).removesuffix(".__init__"))).values()
    patterns = (value.pattern if isinstance(value, re.Pattern) else value for value in values)
    return [pattern for pattern in patterns if isinstance(pattern, str | bytes)]


@pytest.mark.parametrize("pattern", [r"(?:ab)*+", r"(a|b)++", r"(ab)?+", r"(?:ab){1,9}+", rb"(?>a+)", r"\\(a\\)++"])
def test_every_form_is_noticed(pattern):
    assert is_unsafe(pattern)


def test_plain_groups_and_possessive_characters_pass():
    assert not is_unsafe(r"(?:\w++\.)*[()*+]++\)++")


def test_no_pattern_has_a_possessive_or_atomic_group():
    assert [(str(path), pattern) for path in MODULES for pattern in patterns_of(path) if is_unsafe(pattern)] == []
