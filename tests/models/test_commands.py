"""The allow-list, and running a stand-in `gcloud`."""

import shlex
import subprocess
import sys

import psutil
import pytest
from hypothesis import given
from hypothesis import strategies as st

from history_mcp.core.errors import InputError, SettingsError
from history_mcp.core.settings import load_settings
from history_mcp.features.models.settings import AskOptions
from history_mcp.features.models.shell.gcloud import RULES
from history_mcp.features.models.shell.rules import allow, parse_rule
from history_mcp.features.models.shell.running import MAX_OUTPUT_BYTES, run
from history_mcp.masking import Redactor
from tests.models.service import SECRET
from tests.support import wait_until

LIST = "gcloud container clusters list"
DESCRIBE = "gcloud container clusters describe"
KUBECTL = [parse_rule("kubectl get KIND [NAME] [-n=VALUE] [--all-namespaces] --output=wide|name")]
LEAVES_A_CHILD = """
import subprocess, time
child = subprocess.Popen([sys.executable, "-IS", "-c", "import time; time.sleep(300)"])
print("started", flush=True)
with open(here + "/pids", "w") as file:
    print(os.getpid(), child.pid, file=file)
"""


def run_list(seconds=40, pass_env=()):
    return run(allow(RULES, LIST), seconds, pass_env, Redactor())


def started_by(gcloud):
    path = gcloud.folder / "pids"
    return [int(pid) for pid in wait_until(lambda: path.exists() and path.read_text().split())]


def is_gone(pid):
    try:
        return psutil.Process(pid).status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize(
    ("command", "line"),
    [
        (f"{LIST}  --project prod-1", f"{LIST} --project=prod-1"),
        (f"{LIST} --filter 'status=RUNNING AND name:prod*'", f"{LIST} '--filter=status=RUNNING AND name:prod*'"),
        (f"{DESCRIBE} --zone europe-west1-b shop", f"{DESCRIBE} shop --zone=europe-west1-b"),
        (f"{LIST} --format json --quiet", LIST),
        (f"{DESCRIBE} delete", f"{DESCRIBE} delete"),
        ("gcloud run services describe auth", "gcloud run services describe auth"),
        ("gcloud storage buckets describe gs://shop-logs", "gcloud storage buckets describe gs://shop-logs"),
    ],
)
def test_the_preset_lists_and_describes(command, line):
    assert allow(RULES, command).line == line


@pytest.mark.parametrize(
    "command",
    [
        *("", "gcloud", "gcloud container clusters", "./gcloud projects list", "/tmp/gcloud projects list"),
        *("gcloud auth list", "gcloud auth print-access-token", "gcloud auth describe me", "gcloud config list"),
        *("gcloud secrets versions access latest --secret=db", "gcloud secrets versions access list"),
        *("gcloud container clusters get-credentials list", "gcloud container clusters delete describe"),
        *("gcloud compute instances delete list", "gcloud compute ssh list", "gcloud iam service-accounts keys list"),
        *("gcloud alpha projects list", "gcloud --log-http projects list", "CLOUDSDK_X=1 gcloud projects list"),
        *("gcloud --project list compute instances delete x", "gcloud services api-keys get-key-string list"),
        *(f"{LIST} {flag}" for flag in ("--log-http", "--log-h", "--flags-file=f", "--flags-file f", "--flags f")),
        *(f"{LIST} {flag}=x" for flag in ("--impersonate-service-account", "--access-token-file", "--account")),
        *(f"{LIST} {flag}=x" for flag in ("--proj", "--Project", "-project", "--verbosity", "--configuration")),
        *(f"{LIST} {flag}=masterAuth.clientKey" for flag in ("--flatten", "--sort-by", "--filter")),
        *(
            f"{LIST} {flags}"
            for flags in ("'--format=value(masterAuth.password)'", "--format=json(masterAuth)", "-- --log-http")
        ),
        *(f"{LIST} '--filter={test}'" for test in ("masterAuth.password:a*", "name:a OR masterAuth.password:a")),
        *(f"{LIST} --project{value}" for value in ("", "=", " --log-http", "=-x", "=a --project=b", "='a --log-http'")),
        *(f"{LIST} {rest}" for rest in ("delete", "; id", "| sh", "&& id", "> f", "\nid", "'", "--limit=0", "# x")),
        *(f"{DESCRIBE} {name}" for name in ("", "a b", "$(id)", "`id`", "@f", "/etc/x", "../x", "a/../b", "~", "-")),
        *(f"{DESCRIBE} {name}" for name in ("https://llm.example/x", "'a\n'", "a\x00", "–-log-http", "a" * 3000)),
        "gcloud storage buckets describe file://x",
    ],
    ids=lambda command: ascii(command[-40:]),
)
def test_nothing_else_slips_through_the_preset(command):
    with pytest.raises(InputError, match="Not run"):
        allow(RULES, command)


PARTS = ["--project", "--zone", "--filter", "--log-http", "--format", "--", "-", "=", " ", " ", "'", "a", "name:", "\\"]


@given(st.sampled_from([LIST, DESCRIBE]), st.lists(st.sampled_from(PARTS), max_size=8))
def test_whatever_is_allowed_is_spelled_one_way(start, parts):
    try:
        allowed = allow(RULES, f"{start} {''.join(parts)}")
    except InputError:
        return
    flags = [part.partition("=")[0] for part in allowed.arguments if part.startswith("-")]
    assert set(flags) <= {"--project", "--zone", "--filter"} and allow(RULES, allowed.line) == allowed
    assert len(allowed.arguments) - len(flags) == 4 + (start == DESCRIBE)


def test_the_preset_asks_for_no_field_that_holds_a_secret():
    for rule in RULES:
        (chosen,) = rule.appended
        fields = chosen.removeprefix("--format=yaml(").removesuffix(")").lower()
        assert not any(word in fields for word in ("auth", "env", "password", "metadata.items", "annotations"))
        assert not {"metadata", "config", "spec", "settings", "nodepools", "serviceconfig"} & set(fields.split(","))


def test_a_rule_of_the_users_own():
    assert (
        allow(KUBECTL, "kubectl get pods -n=shop web --output wide").line
        == "kubectl get pods web -n shop --output=wide"
    )
    for rest in ("pods", "pods --output=yaml", "pods -nshop --output=wide", "pods --output=wide --all-namespaces=1"):
        with pytest.raises(InputError, match="Usage: kubectl get KIND"):
            allow(KUBECTL, f"kubectl get {rest}")
    for kind in ("secrets", "pods,Secret", "secret/db", "secrets.v1"):
        with pytest.raises(InputError, match="is not allowed"):
            allow(KUBECTL, f"kubectl get {kind} --output=wide")


@pytest.mark.parametrize(
    "usage",
    [
        *("", "gcloud *", "gcloud NAME list", "git log | head", "bash NAME", "/usr/bin/env NAME", "python3.12 NAME"),
        *("gcloud auth print-access-token", "gcloud secrets versions access NAME", "aws ecr get-login-password"),
        *(f"{LIST} [--log-http]", f"{LIST} [--flags-f=VALUE]", "kubectl config view --raw", "bin/tool", "a 'b"),
        *("kubectl config view --flatten", "aws configure get NAME", "tool show db_password"),
    ],
)
def test_a_rule_that_is_unclear_or_reaches_credentials_is_refused(box, usage):
    box.configure(f'[ask]\ncommands = ["{usage}"]')
    with pytest.raises(SettingsError, match=r"\[ask\] commands cannot be used"):
        load_settings().section("ask", AskOptions)


def test_a_command_gets_no_input_no_files_and_few_variables(gcloud, monkeypatch):
    for name in ("CLOUDSDK_CORE_LOG_HTTP", "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", "CLOUDSDK_CONFIG", "PYTHONSTARTUP"):
        monkeypatch.setenv(name, "true")
    monkeypatch.setenv("PASSED", "some long plain words")
    gcloud.does(f"print('a {SECRET[:9]}\\x1b[0m{SECRET[9:]}', flush=True); sys.exit(os.environ['PASSED'])")
    ran = run_list(pass_env=["PASSED", "UNSET"])
    assert (ran.line, ran.outcome, ran.output) == (LIST, "exit 1", "a [redacted]\n[redacted]\n")
    (call,) = gcloud.calls()
    assert call["arguments"][:3] == shlex.split(LIST)[1:] and call["arguments"][3].startswith("--format=yaml(name,")
    assert (call["input"], call["files"]) == ("", [])
    assert (call["env"]["CLOUDSDK_CORE_LOG_HTTP"], call["env"]["CLOUDSDK_CONFIG"]) == ("false", "true")
    assert not {"TEST_KEY", "CLOUDSDK_AUTH_ACCESS_TOKEN_FILE", "PYTHONSTARTUP", "PYTHONPATH"} & call["env"].keys()


def test_the_users_own_gcloud_rule_gets_the_same_environment(gcloud):
    rules = AskOptions(commands="gcloud redis instances list --region=VALUE").rules()
    run(allow(rules, "gcloud redis instances list --region europe-west1"), 40, (), str)
    (call,) = gcloud.calls()
    assert call["arguments"] == ["redis", "instances", "list", "--region=europe-west1"]
    assert call["env"]["CLOUDSDK_CORE_SHOULD_PROMPT_TO_ENABLE_API"] == "false"


def test_a_program_in_the_current_folder_is_not_found(gcloud, monkeypatch):
    monkeypatch.chdir(gcloud.folder)
    monkeypatch.setenv("PATH", ".::../bin")
    with pytest.raises(InputError, match="gcloud is not on PATH"):
        run_list()


@pytest.mark.parametrize(
    ("rest", "seconds", "outcome"),
    [
        ("", 40, "exit 0"),
        ("while True: print('x' * 999)", 40, "stopped at 256 kB of output"),
        (f"print('{SECRET[:20]}', end='', flush=True); time.sleep(300)", 3, "stopped after 3 s"),
    ],
)
def test_all_that_a_command_started_is_ended(gcloud, rest, seconds, outcome):
    gcloud.does(LEAVES_A_CHILD + rest)
    ran = run_list(seconds)
    assert ran.outcome == outcome and ran.output.startswith("started\n")
    assert len(ran.output) <= MAX_OUTPUT_BYTES and SECRET[:20] not in ran.output
    wait_until(lambda: all(map(is_gone, started_by(gcloud))))


def test_a_command_does_not_outlive_a_killed_server(box, gcloud):
    gcloud.does(LEAVES_A_CHILD + "time.sleep(300)")
    script = (
        "from history_mcp.features.models.shell import gcloud, rules, running\n"
        f"running.run(rules.allow(gcloud.RULES, {LIST!r}), 300, (), str)"
    )
    with subprocess.Popen([sys.executable, "-c", script]) as server:
        try:
            pids = started_by(gcloud)
            wait_until(lambda: len(psutil.Process(server.pid).children()) == 2)
        finally:
            server.kill()
    wait_until(lambda: all(map(is_gone, pids)))
