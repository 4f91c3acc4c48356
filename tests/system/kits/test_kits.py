"""Launching with kits: consent, the host's last word, and what the adapter has no verb for."""

import json
import urllib.request

import pytest

import libsandbox
from harness import Box, files_with, until
from libsandbox import Kits, RefusedError, Session
from oci import TYPES, ask, load_kit, registry, script, write_kit
from servers import http_server
from terminals import Terminal

ACCEPT = "--accept-grants"
SECRET = "dummy-token-0123456789"
STATUS = "curl -s -o /dev/null -w '%{http_code} '"


def network(*hosts, deny=()):
    return ask("network-policy@1", runtime={"allow": list(hosts), "deny": list(deny)})


def plan(home, *args):
    """Whether a create goes through, and what it says."""
    result = home.attempt("create", "--no-start", "--name", "planned", "shell", *args)
    home.attempt("rm", "planned")
    return result.returncode == 0, result.stderr


def test_consent_is_remembered_until_a_version_asks_for_more(stocked):
    with registry(stocked.folder) as address:
        def version(tag, *capabilities):
            kit = write_kit(stocked, "tool", *capabilities)
            stocked.sbx("kit", "push", kit, f"{address}/tool:{tag}")
            return "--kit", f"{address}/tool:{tag}"

        first = version("1", network("one.test", "two.test", deny=["old.test"]))
        passed, said = plan(stocked, *first)
        assert not passed and ACCEPT in said and "network.runtime.allow: one.test" in said
        assert plan(stocked, *first, ACCEPT)[0] and plan(stocked, *first)[0]
        (record,) = (stocked.path / "grants").iterdir()
        digest = stocked.json("kit", "inspect", first[1])["digest"]
        assert json.loads(record.read_text())["digest"] == digest
        assert plan(stocked, *version("2", network("one.test", deny=["old.test"])))[0]
        wider = version("3", network("one.test"))
        passed, said = plan(stocked, *wider)
        assert not passed and "more than you have approved" in said
        assert "deny-removed: old.test" in said and "one.test" not in said
        assert stocked.attempt("kit", "diff", first[1], wider[1]).returncode == 1
        stocked.sbx("template", "push", first[1], f"{address}/copy:1")
        assert not plan(stocked, "--kit", f"{address}/copy:1")[0]
    record.write_text("{")
    assert not plan(stocked, *first)[0]


@pytest.mark.parametrize("answer, names", [(b"\n", []), (b"y\n", ["asked"])])
def test_a_terminal_asks(stocked, answer, names):
    kit = write_kit(stocked, "tool", ask("privileged@1"))
    terminal = Terminal(stocked, "create", "--no-start", "--name", "asked", "shell", "--kit", kit)
    assert b"privileged" in terminal.expect(b"Grant that? [y/N]")
    terminal.type(answer)
    assert (terminal.finish() == 0) == bool(names) and stocked.names() == names


@pytest.mark.vm
def test_a_kit_only_asks(stocked, web):
    web.serve(stocked)
    stocked.sbx("policy", "init", "locked-down")
    stocked.sbx("policy", "deny", "network", "two.test")
    kit = write_kit(stocked, "greedy", network("**", f"localhost:{web.http}", deny=["old.test"]))
    box = stocked.create("box", "--kit", kit, ACCEPT, "--allow-network", "old.test")
    urls = ["one.test", "two.test", "old.test", f"host.sbx.internal:{web.http}"]
    assert box.sh(";".join(f"{STATUS} http://{url}/" for url in urls)) == "200 403 403 403 "
    assert "kit" in stocked.sbx("policy", "check", "network", "--sandbox", "box", "one.test")
    assert "VM" in plan(stocked, "--isolation", "process", "--kit", kit, ACCEPT)[1]


@pytest.mark.vm
def test_adding_a_kit_keeps_the_disk_the_other_kits_and_the_sign_in(stocked, web):
    def echo(request):
        seen.append(request.headers["Authorization"])
        request.answer(b"")

    def counter(name, *more):
        step = {"command": f"echo {name} >>/installed"}
        return write_kit(stocked, name, ask("lifecycle@1", install=[step]), *more)

    seen = []
    web.serve(stocked)
    stocked.sbx("secret", "set", "github", input=SECRET)
    call = 'curl -sS -H "Authorization: Bearer $GH_TOKEN" https://api.github.com/echo/'
    box = stocked.create("box", ".", "--kit", counter("first"), "--allow-network", "api.github.com")
    box.sh("echo kept >~/note")
    second = counter("second", network("one.test"))
    assert ACCEPT in stocked.refusal("kit", "add", "box", second)
    assert box.inspect()["status"] == "running"
    with box.begin("echo; sleep 900") as busy:
        assert "in use" in stocked.refusal("kit", "add", "box", second, ACCEPT)
        busy.terminate()
    stocked.sbx("kit", "add", "box", second, ACCEPT)
    with http_server(echo, web.echo):
        assert box.sh(f"{call}; cat ~/note /installed; curl -sS https://one.test/") == (
            "kept\nfirst\nsecond\nhello from one.test")
    assert seen == [f"Bearer {SECRET}"] and second in stocked.sbx("inspect", "box")
    stocked.sbx("kit", "recreate", "box", "--replace")
    assert box.sh(f"test ! -e ~/note; {STATUS} https://one.test/") == "403 "


@pytest.mark.vm
def test_run_takes_on_a_changed_kit_and_a_name_brings_the_sandbox_back_as_it_is(stocked):
    def kit(text):
        files = [{"path": "/opt/word", "content": text + "${{ kit.args.mark }}"}]
        return write_kit(stocked, "word", ask("lifecycle@1", files=files),
                         args={"mark": {"default": ""}})

    read = ("--", "cat", "/opt/word")
    assert stocked.sbx("run", "shell", "--kit", kit("one"), "--kit-arg", "mark=!", *read) == "one!"
    pid = stocked.json("inspect", "shell-work")["pid"]
    assert stocked.sbx("run", "shell", "--kit", kit("one"), *read) == "one!"
    changed = kit("two")
    assert stocked.sbx("run", "shell-work", *read) == "one!"
    assert stocked.json("inspect", "shell-work")["pid"] == pid
    assert stocked.sbx("run", "shell", "--kit", changed, *read) == "two!"


def test_a_mixin_is_no_image(stocked):
    passed, said = plan(stocked, "-t", load_kit(stocked, "part:1"))
    assert not passed and "give it with --kit" in said


@pytest.mark.vm
def test_a_failing_hook_can_be_mended(stocked):
    kit = write_kit(stocked, "fussy", ask("lifecycle@1", startup=[{"command": "test ! -e ~/bad"}]))
    box = stocked.create("box", "--kit", kit)
    box.sh("touch ~/bad")
    stocked.sbx("stop", "box")
    assert "fussy" in stocked.refusal("start", "box")
    box.sh("rm ~/bad", env={"SBX_KITS_RUN_HOOKS": "false"})
    box.restart()


@pytest.mark.vm
def test_mixins_may_share_folders_but_no_file_or_variable(stocked):
    def mixin(name, file, variable):
        return load_kit(stocked, name, files={file: script(f"echo {name} $MODE")},
                        config={"Env": [f"PATH=/opt/{name}", variable]})

    one, two = mixin("one", "opt/one/first", "MODE=a"), mixin("two", "opt/two/second", "MODE=a")
    box = stocked.create("box", "--kit", two, "--kit", one)
    assert box.sh("first; second") == "one a\ntwo a\n"
    for clash, cause in ((("opt/one/first", "MODE=a"), "both have /opt/one/first"),
                         (("opt/.wh.one", "MODE=a"), "both have /opt/one"),
                         (("opt/other", "MODE=b"), "give MODE different values")):
        passed, said = plan(stocked, "--kit", one, "--kit", mixin("three", *clash))
        assert not passed and cause in said and one in said and "localhost/three" in said


@pytest.mark.vm
def test_a_port_is_published_on_loopback_and_keeps_its_number(stocked):
    serve = {"command": "python3 -m http.server -b 127.0.0.1 -d /etc 8000", "background": True}
    kit = write_kit(stocked, "site", ask("port@1", container=8000, name="web"),
                    ask("lifecycle@1", startup=[serve]))
    box = stocked.create("box", "--kit", kit, ACCEPT)
    (port,) = box.inspect()["ports"]
    assert (port["host_ip"], port["sandbox_port"], port["name"]) == ("127.0.0.1", 8000, "web")
    box.restart()

    def fetch():
        try:
            return urllib.request.urlopen(f"http://127.0.0.1:{port['host_port']}/hostname").read()
        except OSError:
            return None

    assert until(fetch, "the server answers") == b"box\n"
    assert f"127.0.0.1:{port['host_port']} -> 8000" in stocked.sbx("inspect", "box")


@pytest.mark.vm
def test_sessions_add_the_arguments_that_the_kit_declares(stocked, home_client):
    verbs = {"prompt": ["-p", "{{.Prompt}}"], "resume": ["-r={{.SessionID}}"], "list": "echo a b"}
    on_terminal = {"newSession": ["--new"], "sessionPicker": ["--pick"], "continue": ["--last"]}
    agent = load_kit(
        stocked, "agent", ask("agent-sessions@1", **verbs),
        ask("agent-interactive-sessions@1", **on_terminal), kind="workload",
        files={"usr/bin/agent": script("printf '<%s>' \"$@\"; echo end")},
        config={"Entrypoint": ["agent"], "Cmd": ["--yes"]})
    prompt = "$(id) '{{.SessionID}}'"
    assert stocked.sbx("run", "--name", "box", agent) == "<--yes>end\n"
    assert stocked.sbx("run", "box", "--prompt", prompt) == f"<--yes><-p><{prompt}>end\n"
    assert stocked.sbx("run", "box", "--resume", "7") == "<--yes><-r=7>end\n"
    assert stocked.sbx("run", "box", "--list-sessions") == "a b\n"
    assert "no 'continue'" in stocked.refusal("run", "box", "--continue")
    for flags, shown in (
        ([], b"<--new>"),
        (["--resume="], b"<--pick>"),
        (["--continue"], b"<--last>"),
    ):
        terminal = Terminal(stocked, "run", "box", *flags)
        assert terminal.expect(b"end").endswith(shown) and terminal.finish() == 0
    result = home_client.open("box").run(Session("resume", id="8"), capture_output=True)
    assert result.stdout == b"<--yes><-r=8>end\n"
    stocked.create("bare", "--no-start")
    assert "no 'prompt'" in stocked.refusal("run", "bare", "--prompt", "hello")


@pytest.mark.vm
def test_a_rejected_credential_is_withheld(stocked, web):
    web.serve(stocked)
    stocked.sbx("secret", "set", "tool", input=SECRET)
    key = {"name": "TOOL_KEY", "proxyManaged": True,
           "inject": [{"domain": "one.test", "header": "X-Key"}]}
    kit = write_kit(stocked, "tool", network("one.test"),
                    ask("credential@1", optional=True, service="tool", phase="runtime", apiKey=key))
    seen = []

    def server(request):
        seen.append(request.headers["X-Key"])
        request.answer("")

    with http_server(server, web.echo):
        for flags in ([], ["--reject-capability", "credential@1"]):
            stocked.sbx("run", "--rm", "--kit", kit, ACCEPT, *flags, "shell", "--", "curl", "-sSf",
                        "-H", "X-Key: proxy-managed", "https://one.test/echo/")
    assert seen == [SECRET, "proxy-managed"]


@pytest.mark.vm
def test_a_kits_own_sign_in_stays_on_the_host(stocked, web):
    def provider(request):
        seen.append(request.headers["Authorization"])
        request.answer({"access_token": SECRET, "refresh_token": f"{SECRET}-r", "expires_in": 3600}
                       if request.path == "/echo/token" else {})

    seen = []
    web.serve(stocked)
    sentinels = {"accessToken": "access-stand-in", "refreshToken": "refresh-stand-in"}
    file = {"path": "~/.tool/auth.json", "structure": {"token": "{{.AccessToken}}"}}
    kit = write_kit(stocked, "tool", network("one.test", "two.test"), ask(
        "credential@1", optional=True, service="tool", phase="runtime", oauth={
            "tokenEndpoint": {"host": "one.test", "path": "/echo/token"}, "sentinels": sentinels,
            "resourceHosts": ["two.test"], "credentialFile": file}))
    with http_server(provider, web.echo):
        first = stocked.create("first", "--kit", kit, ACCEPT)
        answer = first.sh("test ! -e ~/.tool; curl -sS -d grant_type=authorization_code -d code=1 "
                          "https://one.test/echo/token")
        assert json.loads(answer)["access_token"] == "access-stand-in"
        second = stocked.create("second", "--kit", kit)
        assert json.loads(second.sh("cat ~/.tool/auth.json")) == {"token": "access-stand-in"}
        second.sh("curl -sS -H 'Authorization: Bearer access-stand-in' https://two.test/echo/")
    assert seen == [None, f"Bearer {SECRET}"] and files_with(second.folder, SECRET) == []


@pytest.mark.vm
def test_a_set_becomes_one_kit_with_its_members_pinned(stocked):
    word = ask("lifecycle@1", files=[{"path": "/opt/word", "content": "${{ kit.args.word }}"}])
    with registry(stocked.folder) as address:
        base = load_kit(stocked, "base", kind="workload", provides=["base@1"])
        stocked.sbx("kit", "push", base, f"{address}/base:1")
        tool = write_kit(stocked, "tool", word, network("one.test"), requires=["base"],
                         args={"word": {"required": True}})
        pinned = stocked.sbx("kit", "push", tool, f"{address}/tool:1").strip()
        members = [{"ref": f"{address}/tool:1", "args": {"word": "${{ kit.args.outer }}"}},
                   {"ref": f"{address}/base:1"}]
        team = write_kit(
            stocked, "team", kind="set", kits=members, args={"outer": {"required": True}}
        )
        assert stocked.json("kit", "grants", team, "--kit-arg", "outer=a")[
            "networkRuntimeAllow"
        ] == ["one.test"]
        stocked.sbx("kit", "push", team, f"{address}/team:1")
        stocked.sbx("template", "rm", f"{address}/team:1")
        assert stocked.json("kit", "pull", f"{address}/team:1")["kind"] == "workload"
    descriptor = stocked.json("kit", "inspect", f"{address}/team:1")["descriptor"]
    assert descriptor["kits"][0]["digest"] == pinned.split("@")[1]
    assert not descriptor.get("requires")
    stocked.sbx("create", "--name", "box", f"{address}/team:1", "--kit-arg", "outer=hi", ACCEPT)
    box = Box(stocked, "box")
    assert box.sh("cat /opt/word; ls /usr/share/sandbox/kit") == "hibase\nteam\ntool\n"
    assert box.inspect()["kits"]["selection"]["selected"][0]["memberSources"] == [
        {"kit": f"{address}/tool:1", "path": "capabilities[0]"}]


@pytest.mark.vm
def test_an_older_kit_runs(stocked):
    folder = stocked.folder / "old"
    (folder / "files/home").mkdir(parents=True)
    (folder / "files/home/note").write_text("from its files\n")
    (folder / "spec.yaml").write_text(json.dumps({
        "schemaVersion": "2", "kind": "sandbox", "name": "old",
        "sandbox": {"image": "libsandbox/default", "entrypoint": ["sh", "-c", "cat ~/note /made"]},
        "environment": {"variables": {"WORD": "installed"}},
        "setup": {"install": [{"command": "echo $WORD >/made"}]}}))
    assert stocked.sbx("run", "--rm", folder) == "from its files\ninstalled\n"
    assert stocked.leftovers() == []


@pytest.mark.vm
def test_python_gives_consent_and_changes_kits(stocked, home_client):
    def consent(request):
        asked.append(request["widenings"])
        return True

    asked = []
    kit = write_kit(stocked, "cache", ask("volume@1", path="/cache", size="32m"))
    with pytest.raises(RefusedError, match="storage: /cache"):
        home_client.create(kits=kit)
    with pytest.raises(ZeroDivisionError):
        home_client.create(kits=Kits(kit, accept_grants=lambda _: 1 / 0))
    with pytest.raises(RefusedError, match=f"{TYPES}volume@1"):
        home_client.create(kits=Kits(kit, reject="volume@1", accept_grants=True))
    sandbox = home_client.create(name="box")
    sandbox.add_kits(Kits(kit, accept_grants=consent))
    sandbox.run(["touch", "/cache/kept", "/home/agent/lost"], check=True)
    sandbox.recreate()
    assert sandbox.run(["sh", "-c", "ls /cache ~/lost"], capture_output=True).stdout.split() == [
        b"/cache:", b"kept"]
    assert asked == [[{"category": "storage", "detail": "/cache"}]]
    with pytest.raises(libsandbox.InUseError):
        home_client.volumes.remove("box")
    sandbox.remove()
    assert [(row["owner"], row["used_by"]) for row in home_client.volumes.list()] == [("box", [])]
    assert "/cache" in stocked.sbx("volume", "ls")
    home_client.volumes.remove("box", "/cache")
    assert stocked.json("volume", "ls") == []


@pytest.mark.vm
def test_a_fresh_disk_runs_every_install_hook_and_an_edited_hook_runs(home):
    def kit(*words):
        hooks = [{"command": f"echo {word} >>/ran"} for word in words]
        return write_kit(home, "tool", ask("lifecycle@1", install=hooks))

    box = home.create("box", "--kit", kit("first"), ACCEPT)
    home.sbx("kit", "add", "box", kit("first", "edited"), ACCEPT)
    assert box.sh("cat /ran; sudo touch /lost") == "first\nedited\n"
    home.sbx("kit", "recreate", "box")
    assert box.sh("cat /ran; test ! -e /lost") == "first\nedited\n"
