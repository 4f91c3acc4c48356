"""Our own checks of what the Kit specification asks of a runtime, made through the adapter."""

import json
import os
import subprocess

import pytest

from harness import PATIENCE, ROOT, until, write_files
from oci import TYPES, ask, group, load_kit, script, write_kit
from servers import free_port, http_server

SECRET = "dummy-bound-secret-0123456789"
SENTINEL = "from-the-host"
WORKSPACE = "/home/agent/workspace"
STATUS = "curl -s -o /dev/null -w '%{http_code} '"


class Runtime:
    def __init__(self, home):
        self.home = home
        home.path = home.folder / "adapter/home"
        home.env |= {
            "SBX_ADAPTER_HOME": str(home.path.parent), "SBX_HOME": str(home.path),
            "SBX_LIBRARY": os.environ["SBX_LIBRARY"], "KIT_TCK_BOUND_SECRET": SECRET,
            "KIT_TCK_SKILL_NAME": "seeded", "KIT_TCK_HOST_SENTINEL": SENTINEL,
            **dict.fromkeys(["TERM", "HOSTNAME", "SANDBOX_ID", "WORKSPACE_DIR"], SENTINEL),
        }
        self.plain = self.workload("plain")

    def workload(self, name, *capabilities, files=(), config=()):
        return load_kit(self.home, name, *capabilities, kind="workload", files=files,
                        config={"Cmd": ["true"]} | dict(config))

    def attempt(self, *args):
        return subprocess.run([ROOT / "tests/conformance/adapter.py", *args], env=self.home.env,
                              capture_output=True, text=True, timeout=PATIENCE)

    def __call__(self, *args):
        result = self.attempt(*args)
        assert result.returncode == 0, result.stderr
        return result.stdout.strip()

    def json(self, *args):
        return json.loads(self(*args))

    def refusal(self, *args):
        result = self.attempt(*args)
        assert (result.returncode, result.stdout) == (2, ""), result.stderr
        return result.stderr

    def kit(self, name, *capabilities, **fields):
        return write_kit(self.home, name, *capabilities, **fields)

    def sh(self, name, text, *flags):
        return self("exec", name, *flags, "--", "bash", "-ec", text)

    def restart(self, name):
        self("stop", name)
        self("start", name)


@pytest.fixture
def runtime(stocked):
    return Runtime(stocked)


def hooks(install=None, startup=None, env=(), **config):
    commands = {"install": install, "startup": startup}
    return ask("lifecycle@1", **config, **{
        stage: [{"command": command, "env": list(env)}]
        for stage, command in commands.items() if command})


@pytest.mark.vm
def test_without_a_grant_there_is_nothing(runtime, web, agent):
    web.serve(runtime.home)
    runtime.home.sbx("secret", "set", "github", input=SECRET)
    write_files(runtime.home.folder, {"identity": "[user]\nname = Ada\nemail = ada@example.test"})
    name = runtime("create", runtime.plain, "--ssh-agent", runtime.home.env["SSH_AUTH_SOCK"],
                   "--git-identity-config", runtime.home.folder / "identity")
    assert runtime.sh(name, f"{STATUS} https://one.test/") == "403"
    variables = runtime.sh(name, "env")
    assert not any(word in variables for word in ("SSH_AUTH_SOCK", "GH_TOKEN", SENTINEL))
    assert runtime.sh(name, "git config user.name || ls -A /home/agent") == (
        ".bash_logout\n.bashrc\n.profile\nworkspace")
    assert runtime.sh(name, "ls /dev/vd?; test ! -e /run/docker.sock").count("/dev/vd") == 4
    assert runtime.attempt(
        "exec", name, "--", "sudo", "mount", "-t", "tmpfs", "x", "/mnt"
    ).returncode
    assert runtime.attempt("exec", name, "--", "sh", "-c", "exit 7").returncode == 7
    assert runtime.json("selection", name)["surface"] == {}
    assert runtime.json("volume-paths", name) == [] and "ports" not in runtime.home.json(
        "inspect", name
    )


@pytest.mark.vm
def test_what_is_not_claimed_is_refused_if_required_and_else_skipped(runtime):
    unclaimed = [
        ask("example.com/teleport@1"),
        ask("long-running@2"),
        ask("kvm@1"),
        ask("open-url@1"),
        ask("kit-registry@1"),
        ask("auto-restart@1"),
        ask("clipboard@1", read=[]),
        ask("gpu@1", driver="nvidia.com/gpu"),
        ask("usb-device@1", **{"class": "03"}),
        ask("docker-auth@1", registries=["a.test"]),
        ask("acp@1", agent="a", command=["a"]),
    ]
    claims = runtime("capabilities").split()
    for request in unclaimed:
        assert request["type"] not in claims
        assert request["type"] in runtime.refusal(
            "create", runtime.plain, runtime.kit("k", request)
        )
    manual = (ROOT / "docs/reference/capabilities.md").read_text()
    types = [*claims, *(request["type"] for request in unclaimed[2:])]
    assert [kind for kind in types if f"`{kind.removeprefix(TYPES)}`" not in manual] == []
    assert runtime.attempt("create", "./absent").returncode == 1
    assert runtime.home.leftovers() == []
    name = runtime("create", runtime.kit("k", *(r | {"optional": True} for r in unclaimed)),
                   runtime.plain)
    assert len(runtime.json("selection", name)["selection"]["skipped"]) == len(unclaimed)


@pytest.mark.vm
def test_lifecycle(runtime):
    first = runtime.kit("z-first", hooks(
        "echo install $(id -u) >>/tmp.log; chmod 666 /tmp.log; env >/install.env",
        ["sh", "-c", "echo startup $(id -u) $(cat ~/fixed) >>/tmp.log"], env=["NAMED"],
        files=[{"path": "/home/agent/fixed", "content": "${{ kit.env.NAMED }}", "mode": "0600"},
               {"path": "/opt/new/seed", "content": "seed", "overwrite": False}],
    ), provides=["first"], args={"named": {"default": "exported", "env": "NAMED"}})
    second = runtime.kit("a-second", ask("lifecycle@1", startup=[
        {"command": "sleep 900", "background": True}, {"command": "echo second >>/tmp.log"},
    ]), requires=["first"])
    name = runtime(
        "create", second, runtime.plain, first, "--env", "NAMED=given", "--env", "OTHER=1"
    )
    assert runtime.sh(name, "stat -c '%U %a' ~/fixed /opt/new/seed; pgrep -c sleep") == (
        "agent 600\nagent 644\n1")
    seen = dict(line.split("=", 1) for line in runtime.sh(name, "cat /install.env").splitlines())
    assert seen.pop("NAMED") == "given" and SENTINEL not in str(seen)
    assert set(seen) <= {"PATH", "HOME", "HOSTNAME", "TERM", "PWD", "OLDPWD", "SHLVL", "_"}
    runtime.sh(name, "echo edited | tee ~/fixed /opt/new/seed")
    runtime.restart(name)
    assert runtime.sh(name, "cat /tmp.log /opt/new/seed").splitlines() == [
        "install 0", *["startup 1000 given", "second"] * 2, "edited"]


@pytest.mark.vm
def test_a_failing_hook_is_an_error_and_no_refusal(runtime):
    result = runtime.attempt("create", runtime.plain,
                             runtime.kit("bad", group(hooks("echo its reason; exit 3"))))
    assert result.returncode == 1 and "status 3" in result.stderr and "its reason" in result.stderr
    assert "kits/bad (capabilities[0].group.capabilities[0].config.install[0])" in result.stderr


@pytest.mark.vm
def test_network_rules_and_credentials_hold_for_their_phase_alone(runtime, web):
    def echo(request):
        seen.append((request.headers["Host"], request.headers["X-Key"]))
        request.answer(b"")

    seen = []
    web.serve(runtime.home)
    probe = f"for h in one two; do {STATUS} -H \"X-Key: $KEY\" https://$h.test/echo/; done"
    key = {"name": "KEY", "proxyManaged": True,
           "inject": [{"domain": "one.test", "header": "X-Key", "format": "key %s"}]}
    setup = runtime.kit(
        "setup", ask("network-policy@1", install={"allow": ["one.test"]},
                     runtime={"allow": ["two.test:443", "*.wild.test"], "deny": ["b.wild.test"]}),
        ask("credential@1", service="kit-tck", phase="install", apiKey=key),
        hooks(f"({probe}; echo $KEY) >/install.out", f"({probe}) >~/startup.out", env=["KEY"]))
    api = {
        "hosts": ["api.github.com"],
        "methods": ["GET", "DELETE"],
        "paths": ["/repos/**", "/echo/"],
    }
    calls = runtime.kit(
        "calls", ask("network-policy@2", runtime={
            "allow": [api], "deny": [api | {"methods": ["DELETE"], "paths": ["/repos/kept/**"]}]}),
        ask("credential@1", service="kit-tck", phase="runtime", apiKey={
            "inject": [{"domain": "api.github.com", "header": "X-Key"}]}))
    with http_server(echo, web.echo):
        name = runtime("create", runtime.plain, setup, calls)
        assert (
            runtime.sh(name, "cat /install.out ~/startup.out") == "200 403 proxy-managed\n403 200"
        )
        requests = {
            "https://a.wild.test/": 200, "https://b.wild.test/": 403, "http://two.test/": 403,
            "https://api.github.com/echo/": 200, "https://api.github.com/": 403,
            "-X POST https://api.github.com/repos/a": 403,
            "-X DELETE https://api.github.com/repos/a": 200,
            "-X DELETE https://api.github.com/repos/kept/a": 403,
        }
        answers = runtime.sh(name, ";".join(f"{STATUS} {request}" for request in requests))
    assert dict(zip(requests, map(int, answers.split()))) == requests
    assert seen == [("one.test", f"key {SECRET}"), ("two.test", None), ("api.github.com", SECRET)]
    variables = runtime.sh(name, "env")
    assert SECRET not in variables and "KEY=" not in variables and "KIT_TCK" not in variables
    unbound = ask("credential@1", service="absent", phase="runtime", apiKey={"name": "A"})
    assert "sbx secret set absent" in runtime.refusal(
        "create", runtime.plain, runtime.kit("unbound", unbound))


@pytest.mark.vm
def test_sbx_runs_as_the_images_user_with_a_lasting_identity(runtime):
    workload = runtime.workload("own-user", ask("sbx@1"), files={
        "etc/passwd": "root:x:0:0::/root:/bin/sh\nada:x:1234:1235::/srv/ada:/bin/bash\n",
        "srv/ada": dict(type=b"5", mode=0o755, uid=1234), "etc/loaded": "export LOADED=yes",
        "usr/bin/entry": script("echo $$ $LOADED $PWD $SANDBOX_NAME >~/entry"),
    }, config={"User": "ada", "WorkingDir": "/srv/work", "Entrypoint": ["entry"],
               "Env": ["BASH_ENV=/etc/loaded", "SANDBOX_NAME=image"]})
    name = runtime("create", workload, "--name", "chosen", "--env", "IS_SANDBOX=0")
    pid, *rest = runtime.sh(name, "cat ~/entry").split()
    assert pid != "1" and rest == ["yes", "/srv/work", "chosen"]
    assert runtime.sh(name, "id -u; id -g; echo ~ $IS_SANDBOX $WORKSPACE_DIR; touch /srv/work/new; "
                      "stat -c %u /srv/work/new; pwd", "--cwd", "/tmp", "--env", "WORKSPACE_DIR=/x",
                      ).split() == ["1234", "1235", "/srv/ada", "1", "/srv/work", "1234", "/tmp"]
    assert (runtime.home.path.parent / "notes/chosen/workspace/new").exists()
    identity = runtime.sh(name, "echo $SANDBOX_ID; touch ~/lost")
    runtime("recreate", name)
    assert runtime.sh(name, "echo $SANDBOX_ID; test ! -e ~/lost") == identity != SENTINEL
    runtime("rm", name)
    runtime("create", workload, "--name", name, "--workspace-mode", "none")
    assert runtime.sh(name, "echo $SANDBOX_ID; test ! -v WORKSPACE_DIR") != identity
    assert runtime.refusal("create", workload, "--workspace-mode", "cloned") == (
        "unsupported workspace mode: cloned\n")
    assert "sbx@1" in runtime.refusal(
        "create", runtime.workload("stranger", ask("sbx@1"), config={"User": "4000"}))


@pytest.mark.vm
def test_volumes_belong_to_the_name_and_the_path(runtime):
    def data(size):
        return ask("volume@1", path="/data", size=size, mode="0770")

    workload = runtime.workload("has-data", files={"data/baked": "1"})
    kit = runtime.kit("store", data("64m"), ask("volume@1", path="/scratch", tmpfs=True),
                      hooks("ls -A /data >/data/at-install"))
    name = runtime("create", workload, kit, runtime.kit("same", data("65536k")))
    assert (
        runtime.sh(
            name,
            "cat /data/at-install; stat -c '%U %a' /data; touch /data/a /scratch/a; "
            "! fallocate -l 100M /data/big 2>/dev/null",
        )
        == "at-install\nagent 770"
    )
    runtime.restart(name)
    runtime.sh(name, "test -e /data/a; test ! -e /scratch/a; touch ~/lost")
    larger = runtime.kit("larger", data("1g"))
    assert "another size" in runtime.refusal("recreate", name, workload, larger)
    runtime.sh(name, "test -e ~/lost")
    runtime("recreate", name, workload)
    runtime.sh(name, "test -e /data/baked; test ! -e /data/a; test ! -e ~/lost")
    runtime("rm", name)
    assert runtime.json("volume-storage", name) == ["/data"]
    assert "another size" in runtime.refusal("create", workload, larger, "--name", name)
    runtime("create", runtime.plain, runtime.kit("other", data("64m")), "--name", name)
    runtime.sh(name, "test -e /data/a")
    assert "remove the sandbox first" in runtime.home.refusal("volume", "rm", name)
    runtime("rm", name)
    runtime("volume-rm", name, "/data")
    assert runtime.json("volume-paths", name) == []


@pytest.mark.vm
def test_a_host_mount_is_shared_by_a_kits_versions_and_by_no_other_kit(runtime):
    request = ask("host-mount@1", path="/home/agent/.cache/tool")
    old, new = (runtime.kit(f"host-mount-version-v{n}", request, version=n) for n in "12")
    assert runtime.json("host-mounts", old) == []
    first, second = (runtime("create", runtime.plain, kit) for kit in (old, new))
    runtime.sh(first, "echo shared >~/.cache/tool/note; touch ~/.cache/beside")
    assert runtime.sh(second, "cat ~/.cache/tool/note") == "shared"
    runtime("recreate", second, runtime.plain, runtime.kit("stranger", request))
    assert runtime.sh(second, "ls ~/.cache/tool") == ""
    runtime("rm", first)
    (row,) = runtime.json("host-mounts", new)
    assert runtime("host-mount-read", row["id"], "note") == "shared"
    runtime("host-mount-rm", row["id"])
    assert runtime.json("host-mounts", old) == [] and not os.path.exists(row["hostPath"])


@pytest.mark.vm
def test_a_host_port_is_relayed_before_hooks_unless_the_host_denies_it(runtime):
    with http_server(lambda request: request.answer(b"from the host")) as port:
        kit = runtime.kit("relay", ask("host-port@1", host=port, container=81),
                          hooks("curl -sS 127.0.0.1:81 >/answer"))
        name = runtime("create", runtime.plain, kit)
        assert runtime.sh(name, f"cat /answer; ! curl -s 127.0.0.1:{port}") == "from the host"
        runtime.home.sbx("policy", "deny", "network", f"localhost:{port}")
        runtime.sh(name, "! curl -s 127.0.0.1:81")
        assert "deny that port" in runtime.refusal("create", runtime.plain, kit)
    assert [row["decision"] for row in runtime.home.records(entry="host-port")] == ["allow", "deny"]
    assert "only TCP" in runtime.refusal("create", runtime.plain, runtime.kit(
        "udp", ask("host-port@1", host=free_port(), transport="udp")))


@pytest.mark.vm
def test_the_ssh_agent_is_bounded_and_granted_by_phase(runtime, agent):
    public = (runtime.home.workspace / "key.pub").read_text()
    sign = ("echo '%s' >/tmp/k.pub; for n in git file; do echo | ssh-keygen -Y sign -f /tmp/k.pub "
            "-n $n >/dev/null 2>&1 && echo $n; done; rm /tmp/k.pub" % public.strip())
    kit = runtime.kit(
        "signer", ask("ssh-agent@1", phase="install"),
        ask("ssh-agent@1", phase="runtime", unrestricted=False, sign=["git"]),
        hooks(f"({sign}) >/signed", env=["SSH_AUTH_SOCK"]))
    assert "no SSH agent" in runtime.refusal("create", runtime.plain, kit)
    socket = ("--ssh-agent", runtime.home.env["SSH_AUTH_SOCK"])
    name = runtime("create", runtime.plain, kit, *socket)
    runtime.restart(name)
    assert runtime.sh(name, f"cat /signed; echo; {sign}") == "git\nfile\n\ngit"
    assert agent in runtime.sh(name, "! ssh-add -D 2>/dev/null; ssh-add -l")
    early = runtime.kit("early", ask("ssh-agent@1", phase="install"),
                        hooks("ssh-add -l; echo $SSH_AUTH_SOCK >/socket", env=["SSH_AUTH_SOCK"]))
    name = runtime("create", runtime.plain, early, *socket)
    runtime.sh(name, "test ! -v SSH_AUTH_SOCK; ! SSH_AUTH_SOCK=$(cat /socket) ssh-add -l")


@pytest.mark.vm
def test_git_identity_is_the_name_and_email_alone_and_is_pinned(runtime):
    source = runtime.home.folder / "identity"
    source.write_text('[user]\nname = "Ada \\"A\\" L"\nemail = a@example.test\n[alias]\nx = !x\n')
    kit = runtime.kit("identity", ask("git-identity@1"),
                      hooks(startup="git config user.name >~/at-startup"))
    assert "user.name" in runtime.refusal(
        "create", runtime.plain, kit, "--git-identity-config", "off"
    )
    name = runtime("create", runtime.plain, kit, "--git-identity-config", source)
    assert runtime.sh(name, "cat ~/at-startup; git config --global -l").splitlines() == [
        'Ada "A" L', 'user.name=Ada "A" L', "user.email=a@example.test"]
    runtime.sh(name, "git config --global alias.own log")
    source.write_text("[user]\nname = Other\nemail = other@example.test\n")
    runtime.restart(name)
    assert runtime.sh(name, "git config alias.own; git config user.email") == "log\na@example.test"
    runtime("recreate", name)
    assert runtime.sh(name, "git config user.email") == "a@example.test"


@pytest.mark.vm
@pytest.mark.parametrize("version", "12")
def test_agent_context(runtime, version):
    kind = f"agent-context@{version}"
    workload = runtime.workload(
        "guided", ask("sbx@1"), ask(kind, filename="AGENTS.md", content="The workload's words"),
        files={"home/agent/AGENTS.md": dict(data="Earlier words\n", uid=1000)})
    other = "2" if version == "1" else "1"
    notes = runtime.kit("notes", *(ask(f"agent-context@{v}", optional=True, content="$(A note)")
                                   for v in "12"))
    name = runtime("create", workload, notes)
    runtime.restart(name)
    profile = runtime.sh(name, "test ! -e AGENTS.md; cat ~/AGENTS.md")
    assert profile.count("Earlier words") == profile.count("- notes: ") == 1
    assert ("The workload's words" in profile) == (version == "2") and "A note" not in profile
    assert runtime.sh(name, "cat $(sed -n 's/^- notes: //p' ~/AGENTS.md)") == "$(A note)"
    homes = [
        runtime.kit(n, ask(kind, directory=f"/home/agent/.{n}", filename="A.md")) for n in "xy"
    ]
    runtime("recreate", name, workload, notes, *homes)
    assert runtime.sh(name, "grep -c '^- notes' ~/.x/A.md ~/.y/A.md -h; cat ~/AGENTS.md") == (
        "1\n1\nEarlier words")
    assert "agent-context" in runtime.refusal("create", workload, runtime.kit(
        "mixed", ask(f"agent-context@{other}", content="Other")))


@pytest.mark.vm
@pytest.mark.parametrize("asked, flags, listing, writes", [
    ("readwrite", [], "bundled seeded", True),
    ("readwrite", ["--skills-host-mode", "readonly"], "bundled seeded", False),
    ("off", [], "bundled", False),
    ("readonly", ["--skills-host-store", "missing"], "bundled", False),
])
def test_skills_get_the_lesser_access(runtime, asked, flags, listing, writes):
    bundle = load_kit(runtime.home, "bundle", ask("agent-skill@1", path="/opt/bundled"),
                      files={"opt/bundled/SKILL.md": "Bundled"})
    assert "agent-skills@1" in runtime.refusal("create", runtime.plain, bundle)
    reader = runtime.kit("reader", ask("agent-skills@1", path="/home/agent/.skills", mode=asked))
    name = runtime("create", runtime.plain, reader, bundle, *flags)
    try:
        assert (
            runtime.sh(name, "cd ~/.skills; echo *; cat bundled/SKILL.md") == f"{listing}\nBundled"
        )
        runtime.attempt("exec", name, "--", "sudo", "touch", "/home/agent/.skills/seeded/new")
    finally:
        runtime("rm", name)
    assert (runtime.home.path / "skills/seeded/new").exists() == writes
    assert not (runtime.home.path / "skills/bundled").exists()


@pytest.mark.vm
def test_resources_and_privilege(runtime):
    kit = runtime.kit("large", ask("resources@1", cpu=1.5, memory="768m"), ask("privileged@1"))
    name = runtime("create", runtime.plain, kit)
    cpus, kib = runtime.sh(name, "sudo mount -t tmpfs x /mnt; nproc; "
                           "awk '/MemTotal/ {print $2}' /proc/meminfo").split()
    assert cpus == "2" and 600 << 10 < int(kib) <= 768 << 10
    assert "needs 9999 CPUs" in runtime.refusal(
        "create", runtime.plain, runtime.kit("huge", ask("resources@1", cpu=9999)))


@pytest.mark.vm
def test_only_a_long_running_sandbox_outlasts_its_clients(runtime):
    runtime.home.env["SBX_ADAPTER_IDLE_SECONDS"] = "3"
    lasting = runtime("create", runtime.plain, runtime.kit("lasting", ask("long-running@1")))
    brief = runtime("create", runtime.plain)
    runtime("wait-idle", lasting)
    until(lambda: runtime("status", brief) == "stopped", "the other sandbox stops")
    assert runtime("status", lasting) == "running"
    runtime("stop", lasting)
    assert runtime("status", lasting) == "stopped"


@pytest.mark.vm
def test_a_selection_lasts_until_the_sandbox_is_recreated(runtime):
    def file(name):
        return ask("lifecycle@1", files=[{"path": f"/opt/{name}"}])

    kit = runtime.kit("parts", group(ask("volume@1", path="/cache"), file("cache")),
                      group(file("other")))
    name = runtime("create", runtime.plain, kit, "--reject-capability", TYPES + "volume@1")
    (skipped,) = runtime.json("selection", name)["selection"]["skipped"]
    members = [f"capabilities[0].group.capabilities[{index}]" for index in (0, 1)]
    assert (skipped["members"], skipped["rejected"]) == (members, members[:1])
    assert skipped["source"] == {"kit": kit, "path": "capabilities[0]"}
    assert skipped["memberSources"] == [{"kit": kit, "path": path} for path in members]
    runtime("selection-policy", name)
    runtime.restart(name)
    assert runtime.sh(name, "ls /opt; test ! -e /cache") == "other"
    runtime("recreate", name)
    assert runtime.sh(name, "ls /opt") == "cache\nother"
    assert runtime.json("selection", name)["surface"] == {"storagePaths": ["/cache"]}
    clash = runtime.kit("clash", group(file("other")))
    said = runtime.refusal("create", runtime.plain, kit, clash)
    assert kit in said and clash in said
