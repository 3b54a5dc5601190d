"""The owner's passphrase, which approves OAuth clients."""

import os
import time
import unicodedata

from cryptography.exceptions import InvalidKey
from cryptography.hazmat.primitives.kdf.argon2 import Argon2id

from history_mcp.core.errors import HistoryError, InputError
from history_mcp.http.access_file import AccessFile, write_meta

MIN_CHARS = 12
MAX_CHARS = 1024
FREE_ATTEMPTS = 5
FIRST_WAIT_SECONDS = 30
LONGEST_WAIT_SECONDS = 15 * 60


class ThrottledError(HistoryError):
    """Too many wrong passphrases were tried."""

    def __init__(self, seconds: int) -> None:
        wait = f"{seconds} seconds" if seconds < 120 else f"{-(-seconds // 60)} minutes"
        super().__init__(f"Too many wrong attempts. Try again in {wait}.")
        self.seconds = seconds


class Passphrase:
    """Attempts are counted for the whole server, because a guesser can have any number of addresses."""

    def __init__(self, file: AccessFile) -> None:
        self._file = file

    def is_set(self) -> bool:
        return "passphrase" in self._file.meta()

    def set(self, passphrase: str) -> None:
        """Also ends the wait that wrong attempts have caused. Raises InputError."""
        if not MIN_CHARS <= len(passphrase.strip()) <= MAX_CHARS:
            raise InputError(f"A passphrase has {MIN_CHARS} to {MAX_CHARS} characters; try four or five random words.")
        if any(unicodedata.category(char) in ("Cc", "Cs") for char in passphrase.strip()):
            raise InputError("A passphrase is one line of text that can be typed in a browser; choose another.")
        # RFC 9106's choice for machines without gigabytes to spare.
        argon2 = Argon2id(salt=os.urandom(16), length=32, iterations=3, lanes=4, memory_cost=64 * 1024)
        self._file.set_meta(passphrase=argon2.derive_phc_encoded(_encoded(passphrase)), attempts=0, wait_until=0)

    def check(self, attempt: str) -> bool:
        """Slow on purpose. Raises ThrottledError."""
        stored = self._count_attempt()
        try:
            Argon2id.verify_phc_encoded(_encoded(attempt), stored)
        except InvalidKey:
            return False
        self._file.set_meta(attempts=0, wait_until=0)
        return True

    def _count_attempt(self) -> str:
        # An attempt is counted before it is checked, so that parallel attempts cannot get past the limit.
        with self._file.writing() as database:
            meta, now = dict(database.execute("SELECT name, value FROM meta")), int(time.time())
            if (left := int(meta["wait_until"]) - now) > 0:
                raise ThrottledError(left)
            attempts = int(meta["attempts"]) + 1
            doublings = min(attempts - FREE_ATTEMPTS, 16)
            wait_until = now + min(FIRST_WAIT_SECONDS << doublings, LONGEST_WAIT_SECONDS) if doublings >= 0 else 0
            write_meta(database, attempts=attempts, wait_until=wait_until)
            return str(meta["passphrase"])


def _encoded(passphrase: str) -> bytes:
    # Keyboards compose accents differently, and phones add a space after a word.
    return unicodedata.normalize("NFKC", passphrase.strip()).encode(errors="replace")
