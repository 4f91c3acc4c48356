"""The built-in agents, from their makers' packages, against model servers on loopback."""

import gzip
import json
import subprocess
from contextlib import contextmanager

import pytest

from harness import ROOT, Box, git, until, write_files
from isolation import IS_PC
from oci import script, tar
from servers import http_server
from terminals import Terminal

KEY = "dummy-real-key-0123456789"
SLOW = {"patience": 900}
PROCESS = ("--isolation", "process")
MODEL_HOSTS = ["api.anthropic.com", "api.openai.com", "generativelanguage.googleapis.com",
               "api.github.com", "api.githubcopilot.com", "cursor.com", "downloads.cursor.com"]


@pytest.fixture
def equipped(home, agents):
    home.env["SBX_SANDBOX_MEMORY"] = "2g"
    return home.own_store(ROOT / "build/agent-store")


@contextmanager
def makers(home, web, serve):
    with http_server(serve, tls=web) as port:
        routes = ",".join(f"{host}:443=127.0.0.1:{port}" for host in MODEL_HOSTS)
        home.sbx("settings", "set", "network.connect_to", routes)
        home.sbx("settings", "set", "network.ca_file", web.certificate)
        yield


def stream(block, delta, reason):
    usage = {"input_tokens": 1, "output_tokens": 1}
    message = {"id": "msg_1", "type": "message", "role": "assistant", "model": "m", "content": [],
               "usage": usage}
    for kind, fields in (
        ("message_start", {"message": message}),
        ("content_block_start", {"index": 0, "content_block": block}),
        ("content_block_delta", {"index": 0, "delta": delta}), ("content_block_stop", {"index": 0}),
        ("message_delta", {"delta": {"stop_reason": reason}, "usage": usage}), ("message_stop", {}),
    ):
        yield f"event: {kind}\ndata: {json.dumps({'type': kind} | fields)}\n\n".encode()


class Model:
    """Asks for one shell command, and then says that it is done."""

    def __init__(self, command):
        self.command, self.keys, self.bodies = command, set(), []

    def __call__(self, request):
        if request.path.split("?")[0] != "/v1/messages":
            return request.answer({}, 404)
        is_packed = request.headers["Content-Encoding"]
        body = gzip.decompress(request.body) if is_packed else request.body
        self.keys.add(request.headers["x-api-key"])
        self.bodies.append(body.decode())
        if b'"Bash"' in body and b'"tool_result"' not in body:
            events = stream({"type": "tool_use", "id": "toolu_1", "name": "Bash", "input": {}}, {
                "type": "input_json_delta", "partial_json": json.dumps({"command": self.command})},
                "tool_use")
        else:
            events = stream({"type": "text", "text": ""},
                            {"type": "text_delta", "text": "all done"}, "end_turn")
        request.answer(events, headers={"Content-Type": "text/event-stream"})


@pytest.mark.vm
def test_claude_code_works_headless_in_a_vm_with_a_key_that_it_never_sees(equipped, web):
    home = equipped
    model = Model("env >seen; docker --version >>seen; sudo id -u >>seen")
    home.sbx("secret", "set", "anthropic", input=KEY)
    home.sbx("secret", "set", "openai", input=KEY + "-other")
    write_files(home.user, {
        ".claude/CLAUDE.md": "Host instructions.",
        ".claude/skills/tidy/SKILL.md": "---\nname: tidy\ndescription: Tidies the attic.\n---\n"})
    home.sbx("skills", "import")
    with makers(home, web, model):
        said = home.sbx("run", "claude", "--preset", "locked-down", "--prompt", "Go", **SLOW)
    seen = (home.workspace / "seen").read_text()
    assert said == "all done\n" and model.keys == {KEY}
    assert "ANTHROPIC_API_KEY=proxy-managed\n" in seen and KEY not in seen
    assert "OPENAI_API_KEY" not in seen and "Docker version" in seen and seen.endswith("\n0\n")
    assert "Tidies the attic" in "".join(model.bodies)
    assert "Host instructions" not in "".join(model.bodies)
    box = Box(home, "claude-work")
    assert "Read-only" in box.attempt("sudo touch ~/.claude/skills/new").stderr
    assert "Connected" in box.sh("claude mcp list", **SLOW)

    # A template's settings stay, ours are added, and its copy of the agent serves.
    box.sh("""echo '{"model": "baked"}' >~/.claude/settings.json""")
    home.sbx("template", "save", box.name, "baked", **SLOW)
    home.sbx("rm", box.name)
    home.sbx("template", "rm", "localhost/libsandbox/claude")
    settings = home.sbx("run", "claude", "-t", "baked", "--pull", "never", "--", "sh", "-c",
                        "test -x $(which claude) && cat ~/.claude/settings.json", **SLOW)
    assert json.loads(settings) == {"model": "baked", "skipDangerousModePermissionPrompt": True}


@pytest.fixture(scope="module")
def host_claude(scratch, agents):
    """A folder with the host's own copy."""
    store = ROOT / "build/agent-store"
    names = json.loads((store / "index.json").read_text())["manifests"]
    digest = next(row["digest"] for row in names if "libsandbox/claude" in str(row))
    layer = json.loads((store / "blobs/sha256" / digest[7:]).read_text())["layers"][0]["digest"]
    subprocess.run(["tar", "-C", scratch, "-xf", store / "blobs/sha256" / layer[7:]], check=True)
    return scratch / "opt/libsandbox/bin"


def test_the_hosts_claude_code_runs_in_a_process_sandbox_and_asks_nothing(home, web, host_claude):
    assert "host's own claude" in home.attempt("run", "--rm", "claude", *PROCESS).stderr
    home.env["PATH"] += f":{host_claude}"
    run = ("run", "claude", ".", f"{host_claude.parent}:ro", *PROCESS, "--preset", "locked-down")
    assert "sbx secret set anthropic" in home.attempt(*run, "--", "--version").stderr
    home.sbx("secret", "set", "anthropic", input=KEY)
    write_files(home.user, {
        ".claude/CLAUDE.md": "Host instructions.", ".claude/commands/a/b.md": "A command.",
        ".claude/commands/leaky.md": "Use sk-ant-" + "x" * 30, ".claude/.credentials.json": KEY,
        ".claude/settings.json": "\ufeff" + json.dumps({
            "cleanupPeriodDays": 9, "env": {"A": KEY}, "apiKeyHelper": f"echo {KEY}"})})
    (home.user / ".claude/commands/link.md").symlink_to("../.credentials.json")
    model = Model(f"curl -s https://one.test/ >seen; touch {home.user}/x; "
                  "ls -R ~/.claude/c* >>seen")
    with makers(home, web, model):
        result = home.attempt(*run, "--import-config", "--prompt", "Go")
        assert result.stdout == "all done\n" and "blocked one.test" in result.stderr
        assert "Host instructions" in "".join(model.bodies) and model.keys == {KEY}
        terminal = Terminal(home, *run)
        shown = terminal.expect(b"bypass")
        terminal.type(b"\x1d")
        assert terminal.finish() == 0 and b"trust" not in shown
    inside = Box(home, "claude-work").folder / "home/.claude"
    assert [path.name for path in (inside / "commands").rglob("*.md")] == ["b.md"]
    assert json.loads((inside / "settings.json").read_text()) == {
        "cleanupPeriodDays": 9, "skipDangerousModePermissionPrompt": True}
    assert not (home.user / "x").exists() and not (inside / ".credentials.json").exists()


@pytest.mark.other_agents
@pytest.mark.parametrize("agent, service, key", [
    ("codex", "openai", KEY), ("copilot", "github", "github_pat_" + "d" * 40),
    ("gemini", "google", KEY), ("opencode", "anthropic", KEY),
])
def test_each_other_agent_sends_its_key(equipped, web, agent, service, key):
    seen = []

    def serve(request):
        seen.append(str(request.headers))
        request.answer({"error": {"message": "this is a mock"}}, 400)

    equipped.sbx("secret", "set", service, input=key)
    with makers(equipped, web, serve):
        equipped.sbx("run", "-d", "--name", "box", agent, "--preset", "locked-down", "--prompt",
                     "Go", **SLOW)
        until(lambda: key in "".join(seen) or equipped.json("jobs", "box")[0]["ended_at"],
              "it has sent a request", 600)
        assert key in "".join(seen), equipped.sbx("logs", "box")
        assert key not in Box(equipped, "box").sh("env")
        equipped.sbx("rm", "-f", "box")


@pytest.mark.vm
def test_a_package_is_fetched_once_and_again_when_asked(stocked, web, docker_image):
    fetched, latest = [], "2026.01.01-abc"

    def serve(request):
        fetched.append(request.path)
        package = tar({"dist/cursor-agent": script(f"echo {latest} $*")})
        page = f"URL=https://downloads.cursor.com/lab/{latest}/$OS".encode()
        request.answer(page if request.path == "/install" else gzip.compress(package))

    with makers(stocked, web, serve):
        assert "sbx prepare cursor" in stocked.refusal("create", "cursor", "--pull", "never")
        for _ in range(2):
            assert stocked.sbx("run", "--rm", "cursor", "--", "-v") == f"{latest} --yolo -v\n"
        processor = "x64" if IS_PC else "arm64"
        assert fetched == ["/install", f"/lab/{latest}/linux/{processor}/agent-cli-package.tar.gz"]
        latest = "2026.02.02-def"
        stocked.sbx("prepare", "cursor")
    assert {row["name"]: row["version"] for row in stocked.json("agents")}["cursor"] == latest
    assert "is no version" in stocked.refusal("prepare", "claude@../x")


@pytest.mark.parametrize("isolation", ["vm", "process"])
def test_skills_are_shared_and_read_only_unless_asked(home, isolation):
    write_files(home.user, {".claude/skills/a/SKILL.md": "first", ".agents/skills/a/SKILL.md": "2"})
    source = home.folder / "source"
    write_files(source, {"skills/b/SKILL.md": "\ufeff---\r\ndescription: Bee\r\n---\r\n",
                         "skills/c/SKILL.md": ""})
    for args in (("init", "-q"), ("add", "."), ("commit", "-qm", "skills")):
        git(source, *args)
    assert home.json("skills", "import", "--dry-run")[0]["result"] == "found"
    assert [home.json("skills", "import")[0]["result"] for _ in range(2)] == ["added", "exists"]
    home.sbx("skills", "add", f"file://{source}", "--skill", "b")
    assert [(row["name"], row["description"]) for row in home.json("skills", "ls")] == [
        ("a", ""), ("b", "Bee")]
    for mode, wanted in (("off", ""), ("readonly", "first"), ("readwrite", "firstwrote\n")):
        box = home.create(mode, "--isolation", isolation, "--skills", mode)
        script = "cd ~/.agents/skills && cat a/SKILL.md && mkdir new && echo wrote"
        assert box.attempt(script).stdout == wanted
    box.sh(f"ln -s {source} ~/.agents/skills/link")
    home.sbx("skills", "rm", "a", "link")
    assert box.sh("ls ~/.agents/skills/").split() == ["b", "new"] and (source / "skills").exists()
    assert "no skill" in home.refusal("skills", "rm", "..")


def test_python_has_agents_and_skills(home, home_client):
    write_files(home.user, {".codex/AGENTS.md": "Mine", ".agents/skills/a/SKILL.md": "",
                            ".codex/config.toml": 'model = "m"\napi_key = "k"\n[t]\nb = "k"\n'})
    assert [row["name"] for row in home_client.skills.add()] == ["a"]
    sandbox = home_client.create("codex", isolation="process", skills="readonly")
    assert {row["result"] for row in sandbox.import_config()} == {"copied"}
    shown = sandbox.run(["sh", "-c", "cat .codex/*; ls .agents/skills/"], capture_output=True)
    assert shown.stdout == b'Minemodel = "m"\na\n'
    home_client.skills.remove("a")
    assert home_client.skills.list() == [] and len(home_client.agents.list()) == 7


def test_merging_into_an_agents_settings_leaves_the_rest_as_it_was(home):
    own = ('{\r\n\t"timeout": 5000, // in ms\r\n\t"large": 9007199254740993,\r\n'
           '\t"odd": [0.1, 1e3, "\\u00e9"],\r\n}')
    home.sbx("create", "--name", "box", "claude", *PROCESS)
    box = Box(home, "box")
    path = box.folder / "home/.claude/settings.json"
    path.write_bytes(own.encode())
    box.restart()
    added = '\r\n\t"skipDangerousModePermissionPrompt": true,'
    assert path.read_bytes().decode() == "{" + added + own[1:]
    write_files(home.user, {".claude/settings.json": own})
    home.sbx("create", "--name", "copy", "claude", *PROCESS, "--import-config")
    copied = (Box(home, "copy").folder / "home/.claude/settings.json").read_text()
    assert all(text in copied for text in ("5000,", "9007199254740993", "[0.1, 1e3,"))
