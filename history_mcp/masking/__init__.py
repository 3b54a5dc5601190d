"""Masks credentials in text before it is stored. Best effort: docs/privacy.md says what is covered.

The rules and their engine load on first use, so a process that only compares `version` does not compile them.
"""

from collections.abc import Callable, Iterable
from functools import cache

from history_mcp.core.model import stable_hash

MARK = "[redacted]"

# Raise this when the rules change. Live transcripts are then read again, and archived text is masked again.
_RULES_VERSION = 2

# A mark changes what its neighbours look like, so masking repeats until nothing changes. The cap keeps it linear.
_MAX_PASSES = 8


class Redactor:
    """Replaces each secret in a text by `MARK`. Masking a masked text changes nothing.

    `patterns` are the user's own regular expressions; one that cannot be used raises `SettingsError`.
    """

    def __init__(self, patterns: Iterable[str] = ()) -> None:
        self._patterns = tuple(sorted(set(patterns)))
        self.version = stable_hash(ascii((_RULES_VERSION, self._patterns)))
        self._custom: Callable[[str], str] | None = None
        if self._patterns:
            from history_mcp.masking.custom import CustomPatterns

            self._custom = CustomPatterns(self._patterns).mask

    def __call__(self, text: str) -> str:
        for _ in range(_MAX_PASSES):
            masked = _built_in_rules()(text)
            if self._custom:
                masked = self._custom(masked)
            if masked == text:
                break
            text = masked
        return text

    def __reduce__(self) -> tuple[type["Redactor"], tuple[tuple[str, ...]]]:
        return Redactor, (self._patterns,)


@cache
def _built_in_rules() -> Callable[[str], str]:
    from history_mcp.masking import assignments, commands, private_keys, prose, vendors, web
    from history_mcp.masking.scanner import Scanner

    families = (vendors, private_keys, web, assignments, commands, prose)
    return Scanner([rule for family in families for rule in family.RULES]).mask
