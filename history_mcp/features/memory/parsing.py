"""Finding and reading memory's files. A FileParser keeps the settings that it was made with."""

import os
from collections.abc import Sequence
from dataclasses import replace
from functools import cached_property
from pathlib import Path

from history_mcp import sources
from history_mcp.core.exclusion import is_excluded, may_be_excluded
from history_mcp.core.model import stable_hash
from history_mcp.core.settings import Settings, load_settings
from history_mcp.features.memory import facts, notes, scan
from history_mcp.features.memory.documents import read_document
from history_mcp.features.memory.files import read_bytes, text_of
from history_mcp.features.memory.items import FileFault, Item, ParsedFile
from history_mcp.features.memory.options import IngestedPath, collections_path, load_options, read_collections
from history_mcp.indexer.repositories import repository_of
from history_mcp.masking import Redactor
from history_mcp.sources.claude_code.notes import find_note_folders, project_in
from history_mcp.store import printable

_PARSER_VERSION = 2  # raise it when a file comes to be read differently


class FileParser:
    def __init__(self, settings: Settings) -> None:
        self.settings, self.options = settings, load_options(settings)
        self.redact = Redactor(settings.secret_patterns)
        self.roots = list(sources.roots(settings, ["claude-code"]))
        self._stamps = self._stamps_now()
        self.claudes_folders, inputs = find_note_folders(self.roots)
        self.claudes_inputs = {path: scan.stamp(path) for path in inputs}

    @cached_property
    def collections(self) -> dict[str, list[IngestedPath]]:
        """What was ingested, by collection. Raises SettingsError."""
        return read_collections(self.settings.home)

    def reloaded(self) -> "FileParser":
        """The same parser, unless config.toml, the list of collections or Claude Code's note folders have changed."""
        if self._stamps_now() == self._stamps and not self._claudes_folders_moved():
            return self
        fresh = load_settings(self.settings.known_tables, home=self.settings.home)
        changes = {name: getattr(fresh, name) for name in ("exclude_projects", "secret_patterns", "tables")}
        return FileParser(replace(self.settings, **changes))

    def scan_own(self) -> dict[str, dict[str, str]]:
        """The stamp of each file of notes or facts, by group and path."""
        return {
            scan.FACTS: scan.scan_file(str(self.options.facts)),
            scan.NOTES: scan.scan_notes(str(self.options.notes)),
            scan.CLAUDES: scan.scan_claudes(self.claudes_folders),
        }

    def rules(self, group: str) -> int:
        """A hash of everything, apart from a file itself, that decides what is read from it."""
        moved = {folder: owner for folder, owner in self.claudes_folders.items() if owner != Path(folder).parent}
        own = {
            scan.NOTES: self.options.notes,
            scan.CLAUDES: (self.options.notes, self.settings.exclude_projects, moved),
        }
        return stable_hash(ascii((_PARSER_VERSION, self.redact.version, own.get(group), self._trees(group))))

    def read(self, group: str, path: Path) -> ParsedFile:
        """The items of one file, masked. Raises FileFault, or FileNotFoundError."""
        if group == scan.FACTS:
            return facts.read_facts(text_of(read_bytes(path, facts.MAX_FACTS_BYTES)), self._masked(path), self.redact)
        if group in (scan.NOTES, scan.CLAUDES):
            known = self._own_note(path) if group == scan.NOTES else self._claudes_note(path)
            if known is None:
                return ParsedFile()
            # A link in a shared folder must not put a key file into each conversation.
            if path.is_symlink() and not os.path.realpath(path).lower().endswith(scan.NOTE_ENDINGS):
                raise FileFault(0, "it is a link to a file that is not Markdown; copy the text into a note")
            return notes.read_note(text_of(read_bytes(path, notes.MAX_NOTE_BYTES)), known, self.redact)
        trees = [tree for tree in self._trees(group) if path.is_relative_to(tree.path)]
        if not trees:
            return ParsedFile()
        tree = max(trees, key=lambda tree: len(tree.path))
        title = self._masked(path.name if str(path) == tree.path else path.relative_to(tree.path).as_posix())
        name = f"doc:{stable_hash(ascii((group, path))) % 16**16:016x}"
        item = Item(name, "document", title, tree.category, self._masked(path), collection=group)
        return read_document(str(path), item, self.redact)

    def note_id(self, path: Path) -> str:
        relative = path.relative_to(self.options.notes).as_posix()
        return self._id("note", relative.removesuffix(".md"))

    def _claudes_folders_moved(self) -> bool:
        before, self.claudes_inputs = self.claudes_inputs, {path: scan.stamp(path) for path in self.claudes_inputs}
        if self.claudes_inputs == before:
            return False
        return find_note_folders(self.roots) != (self.claudes_folders, list(self.claudes_inputs))

    def _own_note(self, path: Path) -> Item | None:
        if not path.is_relative_to(self.options.notes):
            return None
        category = notes.category_of_folder(path.relative_to(self.options.notes))
        return Item(self.note_id(path), "note", self._masked(path.stem), category, self._masked(path))

    def _claudes_note(self, path: Path) -> Item | None:
        if path.is_relative_to(self.options.notes):  # it is read as one of ours
            return None
        owner = self.claudes_folders.get(str(path.parent))
        project = project_in(owner) if owner else ""
        if _is_excluded_folder(owner, project, self.settings.exclude_projects):
            return None
        folder = owner if owner == path.parent.parent else path.parent
        name = self._id("claude", f"{stable_hash(ascii(str(folder))) % 16**6:06x}/{path.name.removesuffix('.md')}")
        title, shown = self._masked(path.stem), self._masked(path)
        return Item(name, "note", title, notes.DEFAULT_CATEGORY, shown, project=self._masked(project))

    def _id(self, kind: str, name: str) -> str:
        """A name that would be masked, or cannot be printed, is replaced by its hash."""
        is_plain = self._masked(name) == name and name.isprintable()
        return f"{kind}:{name}" if is_plain else f"{kind}:{stable_hash(ascii(name)) % 16**10:010x}"

    def _trees(self, group: str) -> list[IngestedPath]:
        return [] if group.startswith(":") else self.collections.get(group, [])

    def _masked(self, path: object) -> str:
        return self.redact(printable(str(path)))

    def _stamps_now(self) -> tuple[str, str]:
        return scan.stamp(self.settings.config_path), scan.stamp(collections_path(self.settings.home))


def _is_excluded_folder(folder: Path | None, project: str, patterns: Sequence[str]) -> bool:
    """In doubt, notes are excluded: a folder's encoded name is ambiguous, and shared notes name no project."""
    if folder is None:
        return bool(patterns)
    if project != folder.name:
        return is_excluded(project, patterns) or is_excluded(repository_of(project), patterns)
    return may_be_excluded(folder.name, patterns)
