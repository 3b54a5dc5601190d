"""These run only on Windows, which `.ci/windows` provides."""

import sys

collect_ignore_glob = [] if sys.platform == "win32" else ["test_*.py"]
