"""Which files of a tree are documents, and reading one."""

import os
import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import re2
from pathspec import GitIgnoreSpec

from history_mcp.core.text import clean
from history_mcp.features.memory import scan
from history_mcp.features.memory.files import read_bytes, text_of
from history_mcp.features.memory.items import FileFault, Item, ParsedFile, ParsedItem
from history_mcp.features.memory.sections import split_sections

MAX_DOCUMENT_BYTES = 2_000_000
MAX_TREE_FILES = 50_000
_MAX_IGNORE_BYTES = 200_000
_PATTERNS_A_SET = 500  # RE2 matches in linear time, but bounds the size of one set

IGNORED, DEPENDENCY, GENERATED, BINARY = "ignored by git", "dependency", "generated", "binary"
CREDENTIALS, LINK, HOUSEKEEPING, EMPTY = "credentials", "link", "tool data", "empty"


def _each(cause: str, names: str) -> dict[str, str]:
    return dict.fromkeys(names.split(), cause)


SKIPPED_FOLDERS = (
    _each(DEPENDENCY, "node_modules bower_components jspm_packages vendor third_party site-packages venv .venv .tox")
    | _each(DEPENDENCY, ".nox .yarn .pnpm-store .bundle .terraform pods .gradle .m2 .cargo")
    | _each(GENERATED, "dist build target __pycache__ .next .nuxt .svelte-kit _build htmlcov .cache __generated__")
    | _each(GENERATED, ".mypy_cache .pytest_cache .ruff_cache .ipynb_checkpoints")
    | _each(HOUSEKEEPING, ".git .hg .svn .idea .obsidian .trash .history-mcp __macosx")
    | _each(CREDENTIALS, ".ssh .aws .azure .gnupg .kube .docker .password-store .secrets")
)
_SKIPPED_NAMES = (
    _each(CREDENTIALS, ".netrc _netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd .git-credentials .envrc .dockercfg")
    | _each(CREDENTIALS, ".s3cfg .boto .vault-token .dev.vars .claude.json kubeconfig shadow auth.json token.json")
    | _each(GENERATED, "package-lock.json npm-shrinkwrap.json pnpm-lock.yaml go.sum")
    | _each(HOUSEKEEPING, ".git .gitignore .gitattributes .gitkeep .ds_store thumbs.db desktop.ini")
)
_SKIPPED_ENDINGS = (
    _each(CREDENTIALS, ".pem .key .p8 .p12 .pfx .jks .keystore .kdbx .ppk .gpg .ovpn .env .tfvars .tfstate")
    | _each(CREDENTIALS, ".tfstate.backup .tfvars.json .kubeconfig _history")
    | _each(GENERATED, ".lock .min.js .min.css .map .pb.go _pb2.py _pb2_grpc.py .g.dart .log .svg .swp ~")
    | _each(BINARY, ".png .jpg .jpeg .gif .webp .ico .pdf .docx .xlsx .pptx .zip .gz .tar .jar .so .dll .exe .pyc")
    | _each(BINARY, ".woff .woff2 .ttf .mp3 .mp4 .sqlite .sqlite3")
)
_ENDINGS = tuple(_SKIPPED_ENDINGS)
# Code and prose that are merely about credentials, such as secrets.md, are read, and masked.
_CREDENTIAL_NAME = re.compile(
    r"\.env[._-].*|id_(?:rsa|dsa|ecdsa|ed25519).*"
    r"|(?:.*[._-])?(?:credentials?|secrets?|passwords?|service[_-]?account)(?:[._-].*)?\.(?:json|ya?ml|toml|ini|txt|csv)"
    r"|\.?(?:credentials|secrets?)"
)
_GENERATED_MARK = re.compile(
    r"^\W{1,8}(?:@generated\b|code generated .{0,100}do not edit|(?:this (?:file|code) (?:is|was) )?"
    r"(?:auto-?|automatically )generated(?: by\b| from\b| file\b|\W*+$|.{0,100}do not edit)"
    r"|(?:this (?:file|code) (?:is|was) )?generated .{0,100}do not edit)",
    re.IGNORECASE | re.MULTILINE,
)
_CONTROL = re.compile("[\x00-\x08\x0e-\x1a\ufffd]")
_KEY_FILE = re.compile(r'\A\s*+-----BEGIN [A-Z ]{0,30}PRIVATE KEY|\A\s*+\{\s*+"type": ?"service_account"')

_Rules = tuple[tuple[int, GitIgnoreSpec], ...]  # .gitignore files, innermost first, with their folders' lengths


class Listing(NamedTuple):
    stamps: dict[str, str]  # by path
    skipped: dict[str, str]  # the cause, by path; a folder's ends in a slash
    is_cut: bool  # it has more than MAX_TREE_FILES


def list_tree(root: str, private: Sequence[Path]) -> Listing:
    """The files to read at a real path. No link is followed, and no folder in `private` entered."""
    path = Path(root)
    if os.path.realpath(root) != root:
        return Listing({}, {root: LINK}, False)
    if ".git" in path.parts or any(path.is_relative_to(folder) for folder in private):
        return Listing({}, {root: HOUSEKEEPING}, False)
    if any(SKIPPED_FOLDERS.get(part.lower()) == CREDENTIALS for part in path.parts):
        return Listing({}, {root: CREDENTIALS}, False)
    if not os.path.isdir(root):  # noqa: PTH112 - never raises
        cause = _by_name(path.name.lower())
        return Listing({}, {root: cause}, False) if cause else Listing(scan.scan_file(root), {}, False)
    stamps, skipped = {}, {}
    for found, cause in _walk(root, set(map(str, private))):
        if cause:
            skipped[found] = cause
        elif stamp := scan.stamp(found):
            stamps[found] = stamp
        if len(stamps) > MAX_TREE_FILES:
            return Listing(stamps, skipped, True)
    return Listing(stamps, skipped, False)


def read_document(path: str, item: Item, redact: Callable[[str], str]) -> ParsedFile:
    """Raises FileFault with the cause for skipping it, or FileNotFoundError."""
    if os.path.realpath(path) != path:
        raise FileFault(0, LINK)
    data = read_bytes(path, MAX_DOCUMENT_BYTES)
    text, suffix = text_of(data), Path(path).suffix.lower()
    start = text[:8000]
    if start.count("\x00") > 2 or len(_CONTROL.findall(start)) > len(start) // 20 + 2:
        raise FileFault(0, BINARY)
    if _KEY_FILE.match(start):
        raise FileFault(0, CREDENTIALS)
    is_minified = suffix in (".js", ".mjs", ".css") and len(text) > 1000 * (text.count("\n") + 1)
    if is_minified or _GENERATED_MARK.search("\n".join(start[:1000].split("\n")[:5])):
        raise FileFault(0, GENERATED)
    if not (sections := split_sections(redact(clean(text.replace("\f", " "))), suffix)):
        raise FileFault(0, EMPTY)
    return ParsedFile([ParsedItem(item, sections)])


def _walk(root: str, private: set[str]) -> Iterator[tuple[str, str]]:
    """Each file and each skipped folder, with the cause for skipping it. The cause is empty for a file to read."""
    waiting: list[tuple[str, _Rules]] = [(root, ())]
    while waiting:
        folder, rules = waiting.pop()
        try:
            with os.scandir(folder) as found:
                entries = sorted(found, key=lambda entry: entry.name)
            names = {entry.name for entry in entries}
            if folder == root:
                rules = _inherited_rules(Path(root))
            if ".gitignore" in names:
                rules = _rules_in(Path(folder), ".gitignore") + rules
        except FileFault as fault:
            yield folder + os.sep, fault.cause
            continue
        except OSError as error:
            yield folder + os.sep, f"cannot be read ({error.strerror})"
            continue
        if folder != root and not names.isdisjoint(("pyvenv.cfg", "conda-meta")):
            yield folder + os.sep, DEPENDENCY
            continue
        for entry in entries:
            if entry.is_symlink():
                yield entry.path, LINK
            elif not entry.is_dir():
                yield entry.path, _by_name(entry.name.lower()) or (IGNORED if _is_ignored(entry.path, rules) else "")
            elif cause := SKIPPED_FOLDERS.get(entry.name.lower()):
                yield entry.path + os.sep, cause
            elif entry.path in private:
                yield entry.path + os.sep, HOUSEKEEPING
            elif _is_ignored(entry.path + os.sep, rules):
                yield entry.path + os.sep, IGNORED
            else:
                waiting.append((entry.path, rules))


def _by_name(name: str) -> str:
    if _CREDENTIAL_NAME.fullmatch(name):
        return CREDENTIALS
    if name.startswith(("._", "~$", ".#")):
        return HOUSEKEEPING
    if name.endswith(_ENDINGS):
        return next(cause for ending, cause in _SKIPPED_ENDINGS.items() if name.endswith(ending))
    return _SKIPPED_NAMES.get(name, "")


def _is_ignored(path: str, rules: _Rules) -> bool:
    for length, spec in rules:
        if (verdict := spec.check_file(path[length:].encode(errors="replace").decode()).include) is not None:
            return verdict
    return False


def _inherited_rules(root: Path) -> _Rules:
    """The ignore rules of the repository around a folder. None if they ignore the folder, which the user named."""
    rules: _Rules = ()
    for folder in (root, *root.parents):
        if folder != root:
            rules += _rules_in(folder, ".gitignore")
        if os.path.lexists(folder / ".git"):
            rules += _rules_in(folder, ".git/info/exclude")
            return () if folder != root and _is_ignored(f"{root}{os.sep}", rules) else rules
    return ()


def _rules_in(folder: Path, name: str) -> _Rules:
    """The rules of one ignore file. Raises FileFault, since without them a private file might be read."""
    try:
        text = text_of(read_bytes(folder / name, _MAX_IGNORE_BYTES)) if scan.stamp(folder / name) else ""
        patterns: list[Any] = []
        for line in text.split("\n"):
            # pathspec takes "a/**" to match the folder a itself, which git does not.
            line = line + "/*" if line.endswith("/**") else line
            with suppress(ValueError, re.error):  # git passes over a malformed pattern
                patterns += GitIgnoreSpec.from_lines([line], backend="simple").patterns
        patterns = [pattern for pattern in patterns if pattern.include is not None]
        starts = reversed(range(0, len(patterns), _PATTERNS_A_SET))
        specs = [GitIgnoreSpec(patterns[start : start + _PATTERNS_A_SET], backend="re2") for start in starts]
    except (FileFault, FileNotFoundError, re2.error) as error:
        raise FileFault(0, f"its {name} cannot be read, or is too large") from error
    return tuple((len(str(folder).rstrip(os.sep)) + 1, spec) for spec in specs)
