import os
import time
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support import Box

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, max_examples=60)
settings.load_profile("seeded")

# Downloads are cached in the real home, which tests otherwise never see.
os.environ.setdefault("HF_HOME", str(Path.home() / ".cache" / "huggingface"))


@pytest.fixture(autouse=True)
def box(tmp_path_factory, monkeypatch):
    """Every test runs in a throw-away home, whether or not it asks for one."""
    box = Box(tmp_path_factory.mktemp("box"))
    for name in list(os.environ):
        if name.startswith(("CLAUDE", "CODEX_", "COPILOT_", "GEMINI_", "OPENCODE_", "XDG_", "HISTORY_MCP_")):
            monkeypatch.delenv(name)
    for name, value in box.env.items():
        monkeypatch.setenv(name, value)
    if hasattr(time, "tzset"):
        time.tzset()
    yield box
    for history in box.opened:
        history.close()
