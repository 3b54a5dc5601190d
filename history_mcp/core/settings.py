"""Settings. Flags override the environment, which overrides `config.toml`."""

import difflib
import os
import re
import tomllib
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, TypeVar

import platformdirs

from history_mcp.core.encoding import decode_text
from history_mcp.core.errors import SettingsError
from history_mcp.core.setting_values import READERS, SemanticMode, WatcherMode
from history_mcp.core.system import expand_typed_path, in_true_case, make_private

APP_NAME = "history-mcp"
ENV_PREFIX = "HISTORY_MCP_"
MAX_CONFIG_BYTES = 1_000_000

# The tables that config.toml may have, each with those of its keys that are also the name of a plain setting.
KnownTables = Mapping[str, tuple[str, ...]]
T = TypeVar("T")

# Set by the server for one call, where that tells which conversation made it. It then overrules `current_session`.
calling_session = ContextVar("calling_session", default="")


@dataclass(frozen=True)
class Settings:
    """Each field up to `recency_weight` is a variable, such as HISTORY_MCP_ARCHIVE, and all but `home` a TOML key."""

    home: Path
    index: Path
    roots: tuple[Path, ...]
    sources: tuple[str, ...] = ("claude-code",)
    semantic: SemanticMode = "auto"
    model: str = "Xenova/all-MiniLM-L6-v2"
    archive: bool = True
    exclude_projects: tuple[str, ...] = ()
    secret_patterns: tuple[str, ...] = ()
    watcher: WatcherMode = "auto"
    keyword_weight: float = 1.0
    meaning_weight: float = 0.7
    recency_weight: float = 0.03

    current_session: str = ""
    current_project: str = ""
    scratch: Path | None = None  # a temporary folder that stands in for a read-only home
    tables: Mapping[str, Any] = field(default_factory=dict)
    known_tables: KnownTables | None = None

    @property
    def config_path(self) -> Path:
        return self.home / "config.toml"

    @property
    def data(self) -> Path:
        """The folder of the stores and their vectors."""
        return self.scratch or self.home

    @property
    def store_path(self) -> Path:
        return self.data / "history.sqlite3"

    @property
    def is_hub_model(self) -> bool:
        """`model` is a folder unless it reads as owner/name and the home folder has nothing of that name."""
        is_name = re.fullmatch(r"\w[\w.-]{0,95}/\w[\w.-]{0,95}", self.model, re.ASCII)
        return bool(is_name) and not os.path.isdir(self.home / self.model)  # noqa: PTH112

    @property
    def model_folder(self) -> Path:
        if self.is_hub_model:
            return self.home / "models" / self.model.replace("/", "--")
        return self.home / os.path.expanduser(self.model)  # noqa: PTH111 - Path's raises on an unknown user

    def refuse_read_only(self) -> None:
        """For a change that would be lost with the temporary copy."""
        if self.scratch:
            raise SettingsError(
                f"{self.home} is read-only, so it can only be searched and read; make it writable, or set "
                f"{ENV_PREFIX}HOME to another folder."
            )

    def given(self, table: str, key: str) -> str:
        """One key of a table, unchecked and as text, for a switch that must work while the table is faulty."""
        return os.environ.get(_variable(table, key), "").strip() or str(self.tables.get(table, {}).get(key, ""))

    def has_table(self, table: str, *keys: str) -> bool:
        """Whether config.toml has the table, or a variable gives one of these keys."""
        return bool(self.tables.get(table)) or any(self.given(table, key) for key in keys)

    def section(self, name: str, shape: type[T]) -> T:
        """One table of config.toml as a pydantic model. HISTORY_MCP_<NAME>_<KEY> overrides its keys."""
        values = dict(self.tables.get(name, {}))
        places = {key: f"{self.config_path}: [{name}] {key}" for key in values}
        known = list(getattr(shape, "model_fields", ()))
        _refuse_unknown(values, known, f"{self.config_path}: [{name}]")
        for key in known:
            if raw := os.environ.get(variable := _variable(name, key), "").strip():
                values[key], places[key] = _from_variable(variable, raw), variable

        from pydantic import TypeAdapter, ValidationError  # heavy, and only opt-in features have tables

        try:
            return TypeAdapter(shape).validate_python(values)
        except ValidationError as error:
            fault = error.errors()[0]
            key = str(fault["loc"][0]) if fault["loc"] else ""
            place = places.get(key, f"{self.config_path}: [{name}] {key}".strip())
            advice = fault["msg"].replace("Input should", "it should").replace("valid tuple", "list")
            advice = "it should be a path in quotes" if fault["type"] == "path_type" else advice
            raise SettingsError(f"{place} cannot be used: {advice}.") from error


SETTING_NAMES = ("home", *READERS)
_BEFORE_VALUE = re.compile(r"^[^\n=\"']*=[^\S\n]*", re.MULTILINE)


def load_settings(known_tables: KnownTables | None = None, /, **flags: Any) -> Settings:
    """The settings in force. A flag that is None was not given. Raises SettingsError.

    Whoever owns a table checks its keys, through `Settings.section`. Without `known_tables`, any table passes.
    """
    flags = {name: value for name, value in flags.items() if value is not None}
    _refuse_unknown(flags, list(SETTING_NAMES), "the arguments")
    usual_home = platformdirs.user_data_dir(APP_NAME, appauthor=False)
    home = _path(flags.pop("home", None) or os.environ.get(f"{ENV_PREFIX}HOME") or usual_home)
    config_path = home / "config.toml"
    in_file = _read_config(config_path)
    tables = _take_tables(in_file, known_tables, config_path)

    values: dict[str, Any] = {}
    for name, read in READERS.items():
        base = None  # of relative paths: the working folder, or for those in config.toml the file's folder
        if name in flags:
            given, place = flags[name], f"the {name} option"
        elif raw := os.environ.get(place := ENV_PREFIX + name.upper(), "").strip():
            given = raw.split(os.pathsep) if name == "roots" else _from_variable(place, raw)
        elif (given := in_file.get(name, "")) != "":
            place, base = f"{config_path}: {name}", home
        else:
            continue
        try:
            values[name] = read(given)
        except ValueError as error:
            raise SettingsError(f"{place} cannot be used: {error}.") from None
        if name == "index":
            values[name] = _path(values[name], base)
        elif name == "roots":
            values[name] = tuple(dict.fromkeys(_path(root, base) for root in values[name] if root))

    # run.sh names its own folder in a variable of its own, so that `index` in config.toml still overrides it.
    usual_index = os.environ.get(f"{ENV_PREFIX}DEFAULT_INDEX") or platformdirs.user_cache_dir(APP_NAME, appauthor=False)
    return Settings(
        home=home,
        index=values.pop("index", _path(usual_index)),
        roots=values.pop("roots", ()),
        current_session=os.environ.get("CLAUDE_CODE_SESSION_ID", ""),
        current_project=os.environ.get("CLAUDE_PROJECT_DIR") or _working_folder(),
        tables=tables,
        known_tables=known_tables,
        **values,
    )


def make_private_folder(path: Path) -> None:
    """Make a folder, and any missing parents, that only its owner can read."""
    for folder in reversed([path, *path.parents]):
        if not folder.is_dir():
            folder.mkdir(mode=0o700, exist_ok=True)
            make_private(folder)


def make_folder_for_store(path: Path) -> None:
    """On Windows, new files get their folder's permissions. So a folder made just for us becomes private too."""
    make_private_folder(path)
    if all(entry.name == "config.toml" for entry in path.iterdir()):
        make_private(path)


def _read_config(path: Path) -> dict[str, Any]:
    try:
        if path.exists() and (not path.is_file() or path.stat().st_size > MAX_CONFIG_BYTES):
            raise SettingsError(f"{path} is not a text file of at most 1 MB; move it away or shorten it.")
        data = path.read_bytes()
    except (FileNotFoundError, NotADirectoryError):
        return {}
    except OSError as error:
        raise SettingsError(f"{path} cannot be read ({error.strerror}); check its permissions.") from error

    # Lines copied from a web page have no-break spaces.
    text = _BEFORE_VALUE.sub(lambda start: start[0].replace("\xa0", " "), decode_text(data))
    try:
        values = tomllib.loads(text)
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        hint = "text needs straight quotes, and single ones if it has backslashes"
        raise SettingsError(f"{path}: {error}; mend that line ({hint}).") from error
    return {key.replace("-", "_"): value for key, value in values.items()}


def _take_tables(values: dict[str, Any], known: KnownTables | None, path: Path) -> dict[str, Any]:
    if known is None:
        known = {
            name: tuple(value)
            for name, value in values.items()
            if isinstance(value, dict) and name not in SETTING_NAMES
        }
    _refuse_unknown(values, [*READERS, *known], str(path))
    for name in known:
        if not isinstance(values.get(name, {}), dict):
            raise SettingsError(f"{path}: {name} is a table; write [{name}] on its own line, with its keys below.")
        # A line added at the file's end joins the last table, which may never be read.
        for key in values.get(name, {}):
            if key.replace("-", "_") in SETTING_NAMES and key not in known[name]:
                raise SettingsError(f"{path}: {key} stands under [{name}]; move it above the first table.")
    return {name: values.pop(name) for name in known if name in values}


def _variable(table: str, key: str) -> str:
    return f"{ENV_PREFIX}{table}_{key}".upper()


def _from_variable(variable: str, raw: str) -> Any:
    """A variable holds one value, or a list written as in TOML."""
    if not raw.startswith(('["', "['", "[]")):
        return raw
    try:
        return tomllib.loads(f"value = {raw}")["value"]
    except tomllib.TOMLDecodeError as error:
        raise SettingsError(f"{variable} is not a list; write it as ['one', 'two'].") from error


def _refuse_unknown(values: Mapping[str, Any], known: list[str], place: str) -> None:
    for name in values:
        if name not in known:
            near = difflib.get_close_matches(name.lower(), known, n=1, cutoff=0.7)
            advice = f"did you mean {near[0]}?" if near else f"delete it. The settings are {', '.join(known)}."
            raise SettingsError(f"{place}: there is no setting {name!r}; {advice}")


def _path(path: str | Path, base: Path | None = None) -> Path:
    expanded = Path(expand_typed_path(str(path)))
    return in_true_case((base / expanded if base else expanded).absolute())


def _working_folder() -> str:
    try:
        return str(Path.cwd())
    except OSError:
        return ""


def caller_id(settings: Settings) -> str:
    """The id of the conversation that is calling; empty if that is not known."""
    return calling_session.get() or settings.current_session
