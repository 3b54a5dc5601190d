"""Which model the settings ask for, where it lives, and fetching it: the only code here that opens a connection."""

import logging
import os
import shutil
import tempfile
import threading
from pathlib import Path
from weakref import WeakValueDictionary

from history_mcp.core.errors import SettingsError
from history_mcp.core.extras import install_command, is_installed, require
from history_mcp.core.settings import Settings, make_private_folder
from history_mcp.core.shell import our_command, under_run_sh
from history_mcp.vectors.embedder import Embedder, MeaningError, Service
from history_mcp.vectors.local import POOLING, PROMPTS, TOKENIZER, WEIGHTS, LocalModel, find_weights

_EXTRA = "semantic"

# The default model is pinned, so that everyone gets the weights that were measured.
_DEFAULT_REVISION = "751bff37182d3f1213fa05d7196b954e230abad9"
_DEFAULT_MEGABYTES = 24
_INSTALL = f"in a clone of history-mcp, run {install_command(_EXTRA)}"

# Stores in one process share one copy of a model.
_models: WeakValueDictionary[Path, LocalModel] = WeakValueDictionary()
_models_lock = threading.Lock()


def open_embedder(settings: Settings, service: Service | None = None) -> Embedder | None:
    """None when search by meaning is off; a MeaningError when it was asked for and cannot work. Loads nothing."""
    if settings.semantic == "off":
        return None
    if service:
        try:
            return service()
        except SettingsError as error:
            raise MeaningError(str(error)) from error
    folder = settings.model_folder
    weights = find_weights(folder)
    if weights is None and not settings.is_hub_model:
        raise MeaningError(
            f"{folder} holds no model; set `model` to a folder with {TOKENIZER} and model.onnx, or to a hub name."
        )
    if weights is None or not is_installed(_EXTRA):
        if settings.semantic == "auto":
            return None
        if not is_installed(_EXTRA) and not under_run_sh():
            raise MeaningError(f"The model's packages are missing; {_INSTALL}.")
        raise MeaningError(f"The model is not downloaded yet; a running server or `{our_command('index')}` fetches it.")
    with _models_lock:
        if (model := _models.get(folder)) is None:
            model = _models[folder] = LocalModel(Path(settings.model).name, folder, weights)
        return model


def describe_off(settings: Settings) -> str:
    """Why `open_embedder` gave None, and the next step."""
    if settings.semantic == "off":
        return "off (semantic = off); set HISTORY_MCP_SEMANTIC=on to search by meaning too"
    step = f"run `{our_command('setup')}` or set HISTORY_MCP_SEMANTIC=on"
    download = describe_download(settings)
    if may_fetch_unasked(settings):
        return f"off until a running server or `{our_command('index')}` has installed {download}"
    if is_installed(_EXTRA) or under_run_sh():
        return f"off; to add it, {step}, which downloads {download}"
    return f"off; to add it, {_INSTALL}" + (f", then {step}" if find_weights(settings.model_folder) is None else "")


def describe_download(settings: Settings) -> str | None:
    """What `fetch_model` would download, as a phrase; None if there is nothing to fetch. Opens no connection."""
    packages = None if is_installed(_EXTRA) else "onnxruntime, tokenizers and huggingface-hub from the package index"
    if not _lacks_model(settings):
        return packages
    size = f" ({_DEFAULT_MEGABYTES} MB)" if settings.model == Settings.model else ""
    source = "the hub that HF_ENDPOINT names" if os.environ.get("HF_ENDPOINT") else "huggingface.co"
    return f"{settings.model}{size} from {source} into {settings.model_folder}" + (
        f", and {packages}" if packages else ""
    )


def may_fetch_unasked(settings: Settings) -> bool:
    """`auto` never fetches a model, but one that is on disk is there to be used, so run.sh adds its packages."""
    if settings.semantic == "auto":
        return under_run_sh() and find_weights(settings.model_folder) is not None
    return settings.semantic == "on"


def fetch_model(settings: Settings) -> None:
    """Download what `describe_download` says. The folder appears whole or not at all. Raises HistoryError."""
    require(_EXTRA)
    if not _lacks_model(settings):
        return
    folder = settings.model_folder
    try:
        files = _download(settings.model)
        make_private_folder(folder.parent)
        with tempfile.TemporaryDirectory(prefix=".partial-", dir=folder.parent) as scratch:
            for name, cached in files.items():
                make_private_folder((target := Path(scratch, "model", name)).parent)
                shutil.copyfile(cached, target)
            _move_into_place(Path(scratch, "model"), folder)
    except OSError as error:
        raise MeaningError(f"The model cannot be saved in {folder} ({error.strerror}); check that disk.") from error


def _lacks_model(settings: Settings) -> bool:
    return settings.is_hub_model and find_weights(settings.model_folder) is None


def _move_into_place(made: Path, folder: Path) -> None:
    try:
        made.rename(folder)
    except OSError:
        if not find_weights(folder):  # otherwise another process got there first
            shutil.rmtree(folder)
            made.rename(folder)


def _download(model: str) -> dict[str, str]:
    """The model's files in the Hugging Face cache, by their names."""
    os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
    os.environ.setdefault("HF_HUB_DISABLE_PROGRESS_BARS", "1")
    from huggingface_hub import hf_hub_download
    from huggingface_hub.errors import RemoteEntryNotFoundError

    if "HF_HUB_VERBOSITY" not in os.environ:
        logging.getLogger("huggingface_hub").setLevel(logging.ERROR)
    is_default = model == Settings.model
    files: dict[str, str] = {}

    def take(name: str) -> bool:
        try:
            files[name] = hf_hub_download(model, name, revision=_DEFAULT_REVISION if is_default else None)
        except RemoteEntryNotFoundError:
            return False
        except Exception as error:  # the client passes on its transport's errors, which share no root
            cause = getattr(error, "strerror", None) or type(error).__name__
            raise MeaningError(
                f"{model} could not be downloaded ({cause}); check the connection and the name, "
                "or set `model` to a folder that holds it."
            ) from error
        return True

    if not (take(TOKENIZER) and any(map(take, WEIGHTS))):
        raise MeaningError(f"{model} has no {TOKENIZER} with ONNX weights; set `model` to one that has.")
    if not is_default:
        take(POOLING)
        take(PROMPTS)
    return files
