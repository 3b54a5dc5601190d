"""What a conversation did, and who spoke, through the pool."""

import re
import shutil
from dataclasses import replace

import pytest

from history_mcp.features.pool.admin import Admin
from history_mcp.store.storage import KINDS
from history_mcp.tools.catalogue import HISTORY_TOOLS
from tests.pool.homes import edit
from tests.support import REPOSITORY, found

DECLINED = (
    "The user doesn't want to proceed with this tool use. The tool use was rejected. To tell you how to proceed, "
    "the user said:\n"
)


def call(talk, name, **arguments):
    talk.claude([{"type": "tool_use", "id": f"toolu_{name}", "name": name, "input": arguments}])


def result(talk, name, text, *, failed=False):
    talk.user([{"type": "tool_result", "tool_use_id": f"toolu_{name}", "content": text, "is_error": failed}])


def reply_with_tokens(talk, output):
    usage = {"input_tokens": 3, "output_tokens": output, "cache_read_input_tokens": 100}
    content = [{"type": "text", "text": f"Reply {output}."}]
    return talk.record("assistant", message={"id": "msg_1", "model": "claude", "content": content, "usage": usage})


def everything(history):
    """All that it says of its conversations, but for what is private to one store."""
    told = {}
    for each in history.recent(limit=50, detail=True).conversations:
        name = each.conversation.id
        messages = [replace(message, id=0, conversation=0) for message in history.messages(name)]
        told[name] = replace(each.conversation, key=0, machine=""), each.digest, messages, history.files_edited(name)
    return told


def test_the_pool_says_what_the_store_says_as_a_conversation_grows(laptop):
    local, pooled = laptop.open(), laptop.reader()

    def agree():
        laptop.push(), pooled.refresh()
        assert everything(pooled) == everything(local)
        for kind in KINDS:
            libraries = (pooled.storage, local._storage)
            kinds = [{one.messages([id])[id].text: end for id, end in one.of_kind(kind).items()} for one in libraries]
            assert kinds[0] == kinds[1]

    talk = laptop.talk().user("Cap the retries.")
    talk.tool("ExitPlanMode", {"plan": "# Cap them\nAt five."}, "User has approved your plan.")
    talk.tool("Bash", {"command": "git push --force"}, DECLINED + "never force it", failed=True)
    call(talk, "Edit", file_path="/work/shop/Süd/retry.py")
    agree()
    assert pooled.files_edited(talk.id) == ["/work/shop/Süd/retry.py"]
    assert len(pooled.storage.folder_touches("SÜD")) == len(pooled.storage.folder_touches("SHOP")) == 1
    result(talk, "Edit", "No such text.", failed=True)
    call(talk, "Bash", command="git commit -am 'Cap the retries'")
    agree()
    result(talk, "Bash", "[main 4e1f9ab] Cap the retries\n 1 file changed")
    talk.append({"type": "pr-link", "sessionId": talk.id, "prNumber": 362, "prUrl": "https://github.com/a/b/pull/362"})
    fork = talk.claude("Done.").last_uuid
    talk.user("Use the egret broker.").claude("Egret is set up.")
    agree()
    talk.last_uuid = fork
    talk.user("Add a health check.").claude("Added.")
    talk.append(talk.record("system", subtype="compact_boundary")).user("And the docs.")
    later = laptop.talk(days_ago=1)
    later.last_uuid = talk.last_uuid
    later.user("Carry on.")
    job = laptop.talk().user("Grade this.", entrypoint="sdk-cli").claude("Good.", entrypoint="sdk-cli")
    agree()

    shown = pooled.conversation(talk.id)
    assert ([c.sha for c in shown.commits], [p.number for p in shown.pull_requests]) == (["4e1f9ab"], [362])
    assert (shown.continued_in, pooled.conversation(job.id).automated) == ((later.id,), True)
    assert [m.text for m in pooled.messages(talk.id) if m.undone] == ["Use the egret broker.", "Egret is set up."]
    assert [m.outcome for m in pooled.messages(talk.id) if m.role == "call"] == ["declined", "failed", "ok"]
    assert pooled.files_edited(talk.id) == []
    assert [m.text for m in pooled.messages(talk.id) if m.compacted] == ["And the docs."]
    assert next(m.parts.command for m in pooled.messages(talk.id) if m.role == "call") == "git push --force"


def test_tokens_follow_a_reply_as_it_grows_and_count_once_for_two_machines(laptop, desktop):
    talk = laptop.talk().user("heron")
    for output in (7, 90):
        talk.append(reply_with_tokens(talk, output))
        laptop.push()
    desktop.copy(talk)
    desktop.push()
    storage = laptop.reader().storage
    keys = list(storage.conversations())
    assert [(each.model, each.tokens) for each in storage.token_sums(keys, 0, 1 << 62)] == [("claude", (3, 90, 0, 100))]
    assert [each.branch for each in storage.prompt_stamps(keys)] == ["main"]


def test_a_files_content_is_sent_once_masked_again_and_leaves_with_its_last_message(site, laptop):
    before = "RETRIES = 50\n# ask xenopusqq\n"
    talks = [edit(laptop.talk().user("Cap it."), "/work/shop/retry.py", before) for _ in range(2)]

    def contents():
        laptop.push()
        storage = laptop.reader().storage
        messages = storage.messages(storage.file_evidence("Retry.py")).values()
        texts = storage.file_contents({each.hash for message in messages for each in message.parts.evidence})
        assert site.sql("SELECT count(*) FROM file_contents") == [(len(texts),)]
        return list(texts.values())

    assert contents() == [before]
    laptop.set("secret_patterns = ['xenopusqq']")
    for talk, left in zip(talks, (["RETRIES = 50\n# ask [redacted]\n"], []), strict=True):
        assert laptop.run("index").returncode == laptop.run("forget", talk.id, "--yes").returncode == 0
        assert contents() == left


def test_a_machine_that_is_behind_takes_no_outcome_back(laptop, desktop):
    call(talk := laptop.talk().user("heron"), "Bash", command="make")
    desktop.copy(talk)
    result(talk, "Bash", "Exit code 2", failed=True)
    laptop.push(), desktop.push()
    assert [m.outcome for m in laptop.reader().messages(talk.id) if m.role == "call"] == ["failed"]


@pytest.mark.parametrize("how", ["forgotten", "excluded", "removed"])
def test_branches_and_commits_leave_with_their_messages(site, laptop, desktop, how):
    talk = desktop.talk().user("heron")
    desktop.push()
    twin = laptop.copy(talk)
    twin.envelope["gitBranch"] = "xenopus-ledger"
    twin.append(reply_with_tokens(twin, 7))
    twin.user("go on").tool("Bash", {"command": "git commit -a"}, "[xenopus-ledger 4e1f9ab] Buy xenopus")
    laptop.push()
    assert found(desktop.reader(), "heron", branch="xenopus-ledger") == [talk.id]
    if how == "forgotten":
        assert laptop.run("forget", talk.id, "--yes").returncode == 0
    elif how == "excluded":
        laptop.set(exclude_projects="shop"), laptop.push()
    else:
        Admin(laptop.database()).remove_machine("laptop", "default")
    assert "xenopus" not in site.dump()


def test_two_machines_with_one_name_and_one_path_overwrite_nothing(site, laptop):
    """Two homes take turns in one place."""
    talk = laptop.talk().user("shared")
    shared = talk.path.read_bytes()
    for word in ("marlin", "tarpon"):
        talk.path.write_bytes(shared)
        talk.now = talk.now.replace(second=0)
        talk.user(f"the {word} turn")  # with the same number and time on both
        talk.now = talk.now.replace(second=0)
        laptop.run("remember", f"The {word} note.")
        assert laptop.run("push").returncode == 0
        shutil.rmtree(laptop.home), laptop.set()
    assert {"the marlin turn", "the tarpon turn", "The marlin note.", "The tarpon note."} <= set(site.bodies())


def test_hand_offs_stats_files_and_listed_messages_are_the_local_ones(laptop):
    shutil.copytree(REPOSITORY / "fixtures/demo", laptop.claude)
    talk = edit(laptop.talk().user("Cap the retries."), "/work/shop/cap.py", "RETRIES = 50\n# more\n")
    talk.append(reply_with_tokens(talk, 7))
    laptop.push()

    def answers(history):
        ids = [each.conversation.id for each in history.recent(limit=50).conversations]
        calls = [("get_conversation", {"sessionId": id, page: True}) for id in ids for page in ("handoff", "outline")]
        calls.append(("get_conversation", {"sessionId": talk.id, "file": "cap.py"}))
        calls.append(("search_conversations", {"query": "retry", "group": "message"}))
        calls.append(("list_recent", {"detail": True, "branch": "main"}))
        tools = {tool.name: tool for tool in HISTORY_TOOLS}
        said = [re.sub(r"\W+|on laptop", "", tools[name].call(lambda: history, given)) for name, given in calls]
        return said, history.stats(by="model").rows, history.recover("cap.py").text

    local = answers(laptop.open())
    assert answers(laptop.reader()) == local and local[2] == "RETRIES = 5\n# more\n"


def test_every_source_is_pushed(laptop, desktop):
    agents = REPOSITORY / "fixtures/agents"
    env = {"HISTORY_MCP_SOURCES": "codex", "CODEX_HOME": str(agents / ".codex")}
    for command in (["import", agents / "exports/chatgpt.json"], ["push"]):
        assert laptop.run(*command, env=env).returncode == 0
    pooled = desktop.reader()
    for source in ("codex", "chatgpt"):
        assert {each.conversation.source for each in pooled.recent(source=source).conversations} == {source}
