"""When the model is fetched, and when nothing is. The hub is a loopback server that holds the real files."""

import json
import os
import subprocess
import sys
import threading
from hashlib import sha256
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from history_mcp.core import extras
from history_mcp.vectors import MeaningError, describe_download
from tests import needs
from tests.vectors.embedded import GARDEN, Embedded, install_model

# The hub's client reads its variables once, on import, so each use is a process of its own.
USE = """
import json, os, pathlib, sys, types
sockets = []
sys.addaudithook(lambda event, _: event in ("socket.connect", "socket.getaddrinfo") and sockets.append(event))
sys.modules.update(dict.fromkeys(sys.argv[2:]))
from history_mcp.core.errors import HistoryError
from tests.vectors.embedded import Embedded
home = pathlib.Path(os.environ["HISTORY_MCP_HOME"])
embedded = Embedded(types.SimpleNamespace(home=home, opened=[]), semantic=sys.argv[1])
before, error = embedded.similar("plants"), ""
searched_offline = not sockets
try:
    embedded.fill()
except HistoryError as failure:
    error = str(failure)
after = embedded.similar("plants")
heavy = {"onnxruntime", "tokenizers", "huggingface_hub", "history_mcp.features.models.embeddings", "pydantic"}
print(json.dumps(dict(
    notice=before and before.notice, searched_offline=searched_offline, error=error, rows=after and len(after.rows),
    line=embedded.vectors.describe(), sockets=sockets, loaded=sorted(filter(sys.modules.get, heavy)),
    telemetry_off=os.environ.get("ORT_DISABLE_TELEMETRY"),
)))
"""


class Hub(BaseHTTPRequestHandler):
    def do_HEAD(self):
        self.server.agents.append(self.headers["User-Agent"])
        data = self.server.files.get(self.path.split("/", 5)[-1]) if "/resolve/" in self.path else None
        self.send_response(404 if data is None else 200)
        revision = self.path.split("/")[4] if "/resolve/" in self.path else ""
        self.send_header("X-Repo-Commit", revision if len(revision) == 40 else "a" * 40)
        self.send_header("Content-Length", str(len(data or b"")))
        self.send_header(*("X-Error-Code", self.server.miss) if data is None else ("ETag", sha256(data).hexdigest()))
        self.end_headers()
        return data

    def do_GET(self):
        self.wfile.write(self.do_HEAD() or b"")

    def log_message(self, *arguments):
        pass


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), Hub) as server:
        names = ("tokenizer.json", "onnx/model_quantized.onnx")
        server.files = {name: (needs.model() / name).read_bytes() for name in names}
        server.agents, server.miss = [], "EntryNotFound"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


@pytest.fixture
def use(box, hub):
    Embedded(box).put("a", GARDEN)

    def use(semantic, *, without=(), model=""):
        env = {name: value for name, value in os.environ.items() if not name.startswith(("HF_", "ORT_"))}
        env |= {"HF_ENDPOINT": f"http://127.0.0.1:{hub.server_port}", "HF_HOME": str(box.root / "hub")}
        env |= {"HISTORY_MCP_MODEL": model, "no_proxy": "127.0.0.1"}
        done = subprocess.run([sys.executable, "-c", USE, semantic, *without], env=env, capture_output=True, text=True)
        assert (done.returncode, done.stderr) == (0, "")
        return json.loads(done.stdout)

    return use


def test_by_default_nothing_is_fetched_or_loaded(use, box):
    seen = use("auto")
    assert (seen["sockets"], seen["loaded"], seen["rows"], seen["error"]) == ([], [], None, "")
    assert " setup`" in seen["line"]
    assert not (box.home / "vectors").exists()


def test_on_fetches_once_and_then_auto_works_offline(use, box, hub):
    settings = Embedded(box).settings
    assert "Xenova/all-MiniLM-L6-v2 (24 MB)" in describe_download(settings)
    seen = use("on")
    assert seen["searched_offline"]
    assert "not downloaded yet" in seen["notice"]
    assert seen["rows"] == 1
    assert not any("torch" in agent or "agent/" in agent for agent in hub.agents)
    assert describe_download(settings) is None
    assert [path.name for path in (box.home / "models").iterdir()] == ["Xenova--all-MiniLM-L6-v2"]
    for mode in ("auto", "on"):
        seen = use(mode)
        assert (seen["sockets"], seen["rows"], seen["telemetry_off"]) == ([], 1, "1")
        assert "huggingface_hub" not in seen["loaded"]


def test_another_hub_model_with_other_file_names(use, hub):
    hub.files["model.onnx"] = hub.files.pop("onnx/model_quantized.onnx")
    seen = use("on", model="someone/other-model")
    assert (seen["rows"], seen["line"]) == (1, "on: other-model, run on this machine; 1 text embedded")


@pytest.mark.parametrize(("miss", "words"), [("EntryNotFound", "ONNX weights"), ("RepoNotFound", "and the name")])
def test_a_failed_download_is_explained_and_leaves_nothing(use, box, hub, miss, words):
    del hub.files["onnx/model_quantized.onnx"]
    hub.miss = miss
    seen = use("on", model="someone/other-model")
    assert words in seen["error"]
    assert words in seen["line"]
    assert not list(box.home.glob("models/*"))


@pytest.mark.parametrize(("mode", "rows"), [("auto", None), ("on", 0)])
def test_missing_packages_are_explained(use, box, mode, rows):
    install_model(box)
    seen = use(mode, without=["onnxruntime"])
    assert "pip install '.[semantic]'" in seen["line"]
    assert (seen["rows"], seen["sockets"]) == (rows, [])


def test_run_sh_installs_the_packages_once_the_model_is_on_disk(box, monkeypatch):
    prefix = box.root / "server-1"
    prefix.mkdir()
    (prefix / "ready").touch()

    def install(prefix, name):
        (prefix / "extras" / name / "model_runtime").mkdir(parents=True)

    monkeypatch.setattr(sys, "prefix", str(prefix))
    monkeypatch.setattr(sys, "path", [*sys.path])
    monkeypatch.setattr(extras, "add_extra", install)
    monkeypatch.setitem(extras.MODULES, "semantic", ("model_runtime",))
    embedded = Embedded(box, semantic="auto").put("a", GARDEN)
    embedded.fill()
    assert " setup`" in embedded.vectors.describe()
    install_model(box)
    assert embedded.similar("plants") is None
    assert "has installed onnxruntime" in embedded.vectors.describe()
    assert not (prefix / "extras").exists()
    embedded.fill()
    assert embedded.ranked("plants") == [GARDEN]


def test_off_ignores_a_model_on_disk(use, box):
    install_model(box)
    seen = use("off")
    assert (seen["rows"], seen["loaded"]) == (None, [])


def test_a_model_that_arrives_later_is_picked_up(box):
    embedded = Embedded(box).put("a", GARDEN)
    assert embedded.similar("plants") is None
    install_model(box)
    embedded.fill()
    assert embedded.ranked("plants") == [GARDEN]


@pytest.mark.parametrize("folder", ["~/no/such", "./no-such", "no-such"])
def test_a_missing_folder_is_never_taken_for_a_hub_name(box, folder):
    embedded = Embedded(box, model=folder).put("a", GARDEN)
    assert describe_download(embedded.settings) is None
    assert "holds no model" in embedded.similar("plants").notice


@pytest.mark.parametrize("name", ["tokenizer.json", "onnx/model_quantized.onnx"])
def test_a_damaged_model_is_explained(box, name, capfd):
    os.truncate(install_model(box) / name, 1000)
    embedded = Embedded(box).put("a", GARDEN)
    with pytest.raises(MeaningError, match="cannot be run"):
        embedded.fill()
    assert "cannot be run" in embedded.similar("plants").notice
    assert capfd.readouterr() == ("", "")


def test_a_model_replaced_before_it_is_loaded_does_not_take_the_old_name(box):
    folder = install_model(box)
    embedded = Embedded(box).put("a", GARDEN)
    embedded.vectors.describe()
    with (folder / "tokenizer.json").open("a") as file:
        file.write("\n")
    with pytest.raises(MeaningError, match="has been replaced"):
        embedded.fill()
