"""The host's SSH agent, lent for signing alone."""

import socket
from contextlib import ExitStack

import pytest

import libsandbox
from harness import git, on_host
from servers import sshd

ALLOW = ("--allow-network", "one.test:22,two.test:22")
SSH = "ssh -F none -o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o BatchMode=yes"
SIGN = "echo | ssh-keygen -Y sign -f key.pub -n"


@pytest.fixture
def start_servers(home, agent):
    """one.test and two.test accept the key. The host knows both, and one.test at port 443 too."""
    with ExitStack() as stack:
        def start(host_key_type="ed25519"):
            routes, known = [], ""
            for name in ("two.test", "one.test"):
                folder = home.folder / name
                folder.mkdir()
                port = stack.enter_context(sshd(folder, home.workspace / "key", host_key_type))
                routes += [f"{name}:{given}=127.0.0.1:{port}" for given in (22, 443)]
                known += f"{name} {(folder / 'host_key.pub').read_text()}"
            (home.user / ".ssh").mkdir(parents=True)
            (home.user / ".ssh/known_hosts").write_text(known)
            home.sbx("settings", "set", "network.connect_to", ",".join(routes))

        yield start


def works(run, script):
    return run(f"{script} >/dev/null 2>&1 && echo yes || true") == "yes\n"


@pytest.mark.parametrize("kind", ["vm", "process", "wrap"])
def test_git_pushes_a_signed_commit(home, agent, start_servers, kind):
    start_servers()
    bare = home.folder / "remote.git"
    git(home.folder, "init", "-q", "--bare", bare)
    git(home.workspace, "init", "-qb", "main")
    with home.shell(kind, *ALLOW, *["--ssh-agent"] * (kind == "wrap")) as run:
        run("git -c user.name=Test -c user.email=test@example.invalid -c gpg.format=ssh "
            "-c user.signingKey=key.pub commit -S --allow-empty -m signed; "
            f"git -c core.sshCommand='{SSH}' push tester@one.test:{bare} main")
    signers = home.folder / "signers"
    signers.write_text("test@example.invalid " + (home.workspace / "key.pub").read_text())
    trust = f"gpg.ssh.allowedSignersFile={signers}"
    assert git(bare, "-c", trust, "log", "--format=%G? %s", "main") == "G signed\n"
    signed, login = home.records("wrap" if kind == "wrap" else f"in-{kind}", type="ssh", key=agent)
    assert (signed["namespace"], login["user"], login["decision"]) == ("git", "tester", "allow")
    host_key = home.folder / "one.test/host_key"
    assert login["host_key"] in on_host(home, "ssh-keygen", "-lf", host_key)


@pytest.mark.parametrize("kind", ["vm", "process", "proxy"])
def test_only_listing_and_signing_pass(home, agent, kind):
    with home.shell(kind, "--ssh-agent") as run:
        assert run("echo $SSH_AUTH_SOCK") != home.env["SSH_AUTH_SOCK"] + "\n"
        run("ssh-keygen -q -t ed25519 -N '' -f new")
        for change in ("new", "-D", "-d key.pub"):
            assert not works(run, f"ssh-add {change}")
        assert works(run, f"{SIGN} git")
        many = "for i in $(seq 20); do ssh-add -l & done; wait"
        assert run(many) == on_host(home, "ssh-add", "-l") * 20
    assert on_host(home, "ssh-add", "-l").split()[1::4] == [agent]


@pytest.mark.parametrize("flags, setting, is_forwarded", [
    ([], "true", True),
    (["--no-ssh-agent"], "true", False),
    (["--preset", "locked-down"], "true", False),
    (["--preset", "locked-down", "--ssh-agent"], "true", True),
    ([], "false", False),
])
def test_forwarding_is_the_default_and_announced(home, agent, flags, setting, is_forwarded):
    home.sbx("settings", "set", "ssh.agentForwardingEnabled", setting)
    result = home.attempt("run", "--rm", "--isolation", "process", *flags, "shell", "--",
                          "ssh-add", "-l")
    assert (agent in result.stdout) == ("SSH agent is forwarded" in result.stderr) == is_forwarded


def test_a_wrap_gets_no_agent_unless_it_asks(home, agent):
    direct = f"SSH_AUTH_SOCK={home.env['SSH_AUTH_SOCK']} ssh-add -l"
    assert not works(home.wrapped, "ssh-add -l")
    assert "use: --ssh-agent" in home.wrap(direct).stderr
    assert "no SSH agent" in home.wrap("true", "--ssh-agent", env={"SSH_AUTH_SOCK": ""}).stderr


def test_turning_it_off_reaches_a_running_sandbox(home, agent):
    run = home.create("box", "--isolation", "process").sh
    ask = f"SSH_AUTH_SOCK={run('echo $SSH_AUTH_SOCK').strip()} ssh-add -l"
    assert works(run, ask)
    home.sbx("settings", "set", "ssh.agentForwardingEnabled", "false")
    assert not works(run, ask)


@pytest.mark.parametrize("host_key_type", ["ed25519", "ecdsa", "rsa"])
def test_logins_can_be_bounded_to_hosts(home, agent, start_servers, host_key_type):
    start_servers(host_key_type)
    if host_key_type == "rsa":
        on_host(home, "ssh-keygen", "-Hf", home.user / ".ssh/known_hosts")

    def logs_in(bound, host):
        run = home.wrap(f"{SSH} tester@{host} true", *ALLOW, "--ssh-host", bound)
        assert run.returncode == 0 or "refused a request to your SSH agent" in run.stderr
        return run.returncode == 0

    assert logs_in("One.Test", "one.test") and logs_in("tester@two.test", "two.test")
    assert not logs_in("one.test", "two.test") and not logs_in("git@one.test", "one.test")
    rows = home.records("wrap", type="ssh", request="login")
    assert [(row["decision"], row.get("host")) for row in rows] == [
        ("allow", "one.test"), ("allow", "two.test"), ("deny", None), ("deny", "one.test")]


@pytest.mark.parametrize("is_hashed", [False, True])
def test_by_default_it_signs_for_git_and_known_allowed_hosts_alone(home, agent, start_servers,
                                                                   is_hashed):
    start_servers()
    known = home.user / ".ssh/known_hosts"
    known.write_text(known.read_text().splitlines(keepends=True)[1])
    if is_hashed:
        on_host(home, "ssh-keygen", "-Hf", known)
    run = home.create("box", ".", "--isolation", "process", "--allow-network", "*.test:22").sh
    port = home.sbx("settings", "get", "network.connect_to").strip().rsplit(":", 1)[1]
    tries = [f"{SIGN} git", f"{SSH} tester@one.test true", f"{SIGN} file",
             f"{SSH} tester@two.test true"]
    assert [works(run, script) for script in tries] == [True, True, False, False]
    # Beside a proxy, ssh can reach a known host that no rule allows.
    direct = f"{SSH} -p {port} tester@127.0.0.1 true"
    for rule, passes in (("two.test:22", False), ("one.test:22", True)):
        with home.shell("proxy", "--ssh-agent", "--allow-network", rule) as beside:
            assert works(beside, direct) == passes
    home.sbx("settings", "set", "ssh.unrestricted", "true")
    assert all(works(run, script) for script in tries)


def test_signatures_can_be_bounded_to_namespaces(home, agent, start_servers):
    start_servers()
    for bound, passes in (("--ssh-namespace=git", [True, False, False]),
                          ("--ssh-host=one.test", [False, False, True])):
        with home.shell("wrap", bound, *ALLOW) as run:
            tries = [f"{SIGN} git", f"{SIGN} file", f"{SSH} tester@one.test true"]
            assert [works(run, script) for script in tries] == passes


def test_allowing_https_does_not_allow_a_login_at_its_port(home, agent, start_servers):
    start_servers()
    login = f"{SSH} -p 443 tester@one.test true"
    result = home.wrap(login, "--ssh-agent", "--allow-network", "one.test:443")
    assert result.returncode != 0 and "neither HTTP nor TLS" in result.stderr
    assert home.records("wrap", type="ssh") == []
    assert home.wrap(login, "--ssh-agent", "--allow-network", "one.test").returncode == 0


@pytest.mark.parametrize("message, answer", [
    (b"\0\0\0\1\x0d", b"\0\0\0\1\5"),
    (b"\0\0\0\0", b"\0\0\0\1\5"),
    (b"\0\0\0\x0a\x1b\0\0\0\5query", b"\0\0\0\1\5"),
    (b"\xff\xff\xff\xff", b""),
])
def test_a_malformed_request_reaches_no_agent(home, agent, message, answer):
    with home.proxy("--ssh-agent") as proxy, socket.socket(socket.AF_UNIX) as client:
        client.connect(proxy.env["SSH_AUTH_SOCK"])
        client.sendall(message)
        assert client.recv(100) == answer and agent in proxy.run("ssh-add", "-l")


def test_python_bounds_the_agent(home, agent, home_client):
    for_git = libsandbox.SshAgent(namespaces="git")
    with home_client.wrap(home.workspace, ssh_agent=for_git) as sandbox:
        statuses = [sandbox.run(["sh", "-c", f"{SIGN} {name}"]).returncode for name in ("git", "a")]
    assert statuses == [0, 255]
    for bounds in ({}, {"hosts": "a b"}, {"hosts": "@a"}):
        with pytest.raises(libsandbox.InvalidError):
            home_client.wrap(home.workspace, ssh_agent=libsandbox.SshAgent(**bounds))
