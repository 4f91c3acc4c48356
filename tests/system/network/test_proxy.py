"""The ways into and out of the proxy, its limits, and the proxy without a sandbox."""

import os
import select
import signal
import socket
import subprocess
import sys
import time
from contextlib import ExitStack, suppress
from functools import partial

import pytest

import libsandbox
from harness import PATIENCE, ROOT, STORE, cpu_seconds, git, until
from isolation import as_root, needs_real_root
from servers import accepts, free_port, free_ports, serving, sshd, tcp_server

ONE = ("--preset", "locked-down", "--allow-network", "one.test")


@pytest.mark.parametrize("entry, flags, scheme", [
    ("http", ["-x", "{}"], "http"),
    ("connect", ["-px", "{}"], "http"),
    ("connect", ["-x", "{}"], "https"),
    ("socks5", ["-x", "socks5h://{}"], "http"),
    ("socks5", ["-x", "socks5h://{}"], "https"),
])
def test_each_way_in_passes_refuses_and_is_recorded(routed, entry, flags, scheme):
    with routed.proxy(*ONE) as proxy:
        flags = [flag.format(proxy.address) for flag in flags]
        assert proxy.fetch(*flags, f"{scheme}://one.test/") == (200, "hello from one.test")
        refused = proxy.attempt("curl", "-sS", *flags, f"{scheme}://two.test/")
        assert (
            "two.test:" in refused.stdout or "SOCKS5 connection to two.test. (2)" in refused.stderr
        )
    decisions = {(row["host"][:3], row["decision"]) for row in routed.records("proxy", entry=entry)}
    assert decisions == {("one", "allow"), ("two", "deny")}


@pytest.mark.parametrize("isolation", ["vm", "process"])
def test_git_and_ssh_reach_allowed_hosts_by_name_and_every_refusal_is_quick_and_logged(
    routed, web, isolation
):
    source = web.root / f"{isolation}.git"
    git(web.root, "init", "-q", source)
    git(source, "commit", "-q", "--allow-empty", "-m", "first")
    git(source, "update-server-info")
    with sshd(routed.folder, routed.workspace / "key") as port:
        web.serve(routed, f"shell.test:22=127.0.0.1:{port}", f"gitlab.com:443=127.0.0.1:{port}")
        box = routed.create("box", ".", "--isolation", isolation, "--deny-network", "two.test",
                            "--allow-network", "one.test:443,shell.test:22", "--no-ssh-agent")
        ssh = (f"ssh -F none -i {box.workspace}/key -o StrictHostKeyChecking=no "
               "-o UserKnownHostsFile=/dev/null")
        clones = box.sh(f"""
            cd $(mktemp -d); export GIT_SSH_COMMAND='{ssh}'
            git clone -q https://one.test/{source.name}/.git a
            git clone -q tester@shell.test:{source} b
            git -C a log --format=%s; git -C b log --format=%s""")
        assert clones == "first\nfirst\n"

        # Balanced has that port for the web alone.
        result = box.attempt(f"{ssh} -p 443 tester@gitlab.com echo in")
        assert result.returncode == 255 and "neither HTTP nor TLS" in result.stderr
        routed.sbx("policy", "allow", "network", "--sandbox", "box", "gitlab.com:443")
        assert box.sh(f"{ssh} -p 443 tester@gitlab.com echo in") == "in\n"

    for entry, script in (
        ("connect", "curl -fsS https://two.test/"), ("http", "curl -fsS http://two.test/"),
        ("transparent", "curl -fsS --noproxy '*' https://two.test:8443/"),
        ("transparent", f"{ssh} two.test"),
    ):
        before = len(routed.records("box", entry=entry, rule="two.test", decision="deny"))
        result = box.attempt(script)
        assert result.returncode and ("403" in result.stderr or "reset" in result.stderr)
        assert "the deny rule 'two.test' (sandbox)" in result.stderr
        assert (
            len(routed.records("box", entry=entry, rule="two.test", decision="deny")) == before + 1
        )


def test_nodes_fetch_ignores_the_variables_and_still_gets_through(routed):
    script = """node -e 'for (const host of ["one", "two"])
        fetch(`https://${host}.test/`).then((answer) => console.log(host, answer.status))' | sort"""
    assert routed.wrapped(script, *ONE) == "one 200\ntwo 403\n"
    assert {row["entry"] for row in routed.records("wrap", type="connection")} == {"transparent"}


@pytest.mark.parametrize("isolation", ["vm", "process"])
def test_one_allowed_host_port_is_reachable_and_its_neighbour_is_not(home, web, isolation):
    box = home.create("box", "--isolation", isolation, "--preset", "open",
                      "--allow-network", f"localhost:{web.http}")
    for alias in ("host.docker.internal", "host.sbx.internal"):
        for flags in ("", "--noproxy '*'"):
            assert box.sh(f"curl -sS {flags} http://{alias}:{web.http}/") == f"hello from {alias}"
            assert f"'localhost:{web.app}'" in box.sh(f"curl -sS {flags} http://{alias}:{web.app}/")
    assert box.attempt(f"curl -sS http://localhost:{web.http}/").returncode == 7


def test_a_denied_name_is_never_looked_up(home, own_etc):
    with socket.socket(type=socket.SOCK_DGRAM) as dns:
        dns.bind(("127.0.0.1", 53))
        with home.proxy("--allow-network", "*.test", "--deny-network", "denied.test") as proxy:
            for host in ("denied.test", "unlisted.example"):
                assert (
                    proxy.fetch(f"https://{host}/")[0] == proxy.fetch(f"http://{host}/")[0] == 403
                )
                assert (
                    home.attempt(
                        "policy", "check", "network", host, "--sandbox", proxy.name
                    ).returncode
                    == 1
                )
            assert not select.select([dns], [], [], 0)[0]
            with proxy.connect() as client:
                client.sendall(b"CONNECT allowed.test:22 HTTP/1.1\r\n\r\n")
                dns.settimeout(PATIENCE)
                assert b"\7allowed\4test" in dns.recv(512)


@pytest.fixture
def parents(home, web):
    """Upstream proxies that want a sign-in, by scheme."""
    ports = dict(zip(("http", "https", "socks5"), free_ports(3)))
    (home.folder / "tinyproxy.conf").write_text(
        f"Port {ports['http']}\nListen 127.0.0.1\nBasicAuth user dummy-word\n"
    )
    listen = f"openssl-listen:{ports['https']},bind=127.0.0.1,fork,verify=0"
    commands = {
        "http": ["tinyproxy", "-d", "-c", home.folder / "tinyproxy.conf"],
        "https": [
            "socat",
            "-lf/dev/null",
            f"{listen},cert={web.certificate},key={web.key}",
            f"tcp:127.0.0.1:{ports['http']}",
        ],
        "socks5": [
            "microsocks",
            "-i",
            "127.0.0.1",
            "-p",
            str(ports["socks5"]),
            "-u",
            "user",
            "-P",
            "dummy-word",
        ],
    }
    with ExitStack() as stack:
        for scheme, command in commands.items():
            stack.enter_context(serving(command, ports[scheme]))
        yield ports | {"socks5h": ports["socks5"]}


@pytest.mark.parametrize("scheme", ["http", "https", "socks5", "socks5h"])
def test_an_upstream_proxy_carries_all_but_no_proxy(routed, web, parents, scheme):
    plain, secure = f"http://inner.test:{web.http}/", f"https://inner.test:{web.https}/"
    url = f"{scheme}://user:%s@localhost:{parents[scheme]}"
    routed.sbx("settings", "set", "proxy", url % "dummy%2Dword")
    with routed.proxy("--allow-network", "inner.test,127.0.0.1") as proxy:
        for rules in (0, 1):
            assert proxy.fetch(plain) == proxy.fetch(secure) == (200, "hello from inner.test")
            routed.sbx("policy", "deny", "network", "inner.test", "--method", "DELETE")
        routed.sbx("settings", "set", "proxy", url % "wrong-word")
        assert proxy.fetch(secure)[0] == 502 and "upstream proxy" in proxy.fetch(secure)[1]
        assert proxy.fetch(plain)[0] in (401, 502)
        routed.sbx("settings", "set", "no_proxy", "other.test,.inner.test")
        assert proxy.fetch(plain)[0] == proxy.fetch(secure)[0] == 200
    shown = (
        routed.sbx("settings", "ls") + routed.sbx("settings", "get", "proxy") + routed.sbx("audit")
    )
    assert "***@localhost" in shown and "-word" not in shown


def test_the_callers_proxy_variables_are_obeyed_and_stay_outside(routed, web, parents):
    script = f"curl -sS https://inner.test:{web.https}/; env | grep -ci dummy || true"
    flags = ("--allow-network", "inner.test")
    assert "private" in routed.wrapped(script, *flags)
    variables = {"HTTPS_PROXY": f"http://user:dummy-word@127.0.0.1:{parents['http']}"}
    assert routed.wrapped(script, *flags, env=variables) == "hello from inner.test0\n"
    assert "private" in routed.wrapped(script, *flags, env=variables | {"SBX_PROXY": "direct"})


def echo(client):
    with suppress(ConnectionError):
        while data := client.recv(100):
            client.sendall(data)


def open_tunnel(stack, proxy, port):
    client = stack.enter_context(proxy.connect())
    client.sendall(b"CONNECT localhost:%d HTTP/1.1\r\n\r\n" % port)
    return client, client.recv(1000)


def test_past_the_limit_on_connections_comes_a_clear_refusal(routed):
    with tcp_server(echo) as port, ExitStack() as stack:
        proxy = stack.enter_context(routed.proxy(
            *ONE, "--allow-network", f"localhost:{port}", env={"SBX_NETWORK_MAX_CONNECTIONS": "3"}
        ))
        held = [open_tunnel(stack, proxy, port) for _ in range(3)]
        assert all(b" 200 " in answer for _, answer in held)
        status, body = proxy.fetch("http://one.test/")
        assert status == 503 and "network.max_connections" in body
        assert b" 503 " in open_tunnel(stack, proxy, port)[1]
        for client, _ in held:
            client.close()
        until(lambda: proxy.fetch("http://one.test/")[0] == 200, "there is room")


def test_idle_and_slow_clients_are_let_go(routed):
    limits = {"SBX_TIMEOUT_IDLE": "1s", "SBX_TIMEOUT_REQUEST": "5s"}
    with tcp_server(echo) as port, tcp_server(lambda client: client.makefile("rb").read()) as mute:
        with (
            routed.proxy("--allow-network", "localhost", env=limits) as proxy,
            ExitStack() as stack,
        ):
            client, _ = open_tunnel(stack, proxy, port)
            client.sendall(b"\1")
            assert client.recv(1) == b"\1"
            with pytest.raises(ConnectionResetError):
                client.recv(1)
            status, body = proxy.fetch(f"http://host.sbx.internal:{mute}/")
            assert status == 504 and "timeout.idle" in body
            assert proxy.send(b"GET http://localhost/ HTTP/1.1\r\nHost").startswith(b"HTTP/1.1 408")
    assert "timeout.idle" in routed.records(type="cut")[0]["reason"]


@pytest.mark.parametrize("request_bytes, answer", [
    (b"CONNECT ::1:443 HTTP/1.1\r\n\r\n", b"HTTP/1.1 400"),
    (b"CONNECT one.test HTTP/1.1\r\n\r\n", b"HTTP/1.1 400"),
    (b"CONNECT [::1]:22 HTTP/1.1\r\n\r\n", b"HTTP/1.1 403"),
    (b"GET / HTTP/1.0\r\nHost: one.test\r\n\r\n", b"HTTP/1.1 400"),
    (b"GET ftp://one.test/ HTTP/1.0\r\n\r\n", b"HTTP/1.1 400"),
    (b"\5\1\1", b"\5\xff"),
    (b"\5\1\0\5\2\0\3\x08one.test\0\x50", b"\5\0\5\7"),
    (b"\5\1\0\5\1\0\3\3a b\0\x50", b"\5\0\5\1"),
])
def test_a_bad_request_to_the_proxy_is_answered(home, request_bytes, answer):
    with home.proxy(*ONE) as proxy:
        assert proxy.send(request_bytes).startswith(answer)


def test_half_closed_connections_cost_no_cpu(home):
    def serve(client):
        client.sendall(b"hello")
        client.shutdown(socket.SHUT_WR)
        client.recv(1)

    with tcp_server(serve) as port, ExitStack() as stack:
        proxy = stack.enter_context(home.proxy("--allow-network", f"127.0.0.1:{port}"))
        for request, end in ((f"CONNECT 127.0.0.1:{port} HTTP/1.1", b"hello"), ("BAD", b"\n")):
            client = stack.enter_context(proxy.connect())
            client.sendall(f"{request}\r\n\r\n".encode())
            assert client.makefile("rb").read().endswith(end)
        pids = [home.json("inspect", proxy.name)["pid"]]
        used = cpu_seconds(pids)
        time.sleep(1)
        assert cpu_seconds(pids) - used < 0.1


@pytest.mark.parametrize("start, heard", [
    ("OPTIONS http://raw.test HTTP/1.1", b"OPTIONS * HTTP/1.1"),
    ("GET http://raw.test HTTP/1.0", b"GET / HTTP/1.1"),
])
def test_the_corners_of_http1_are_passed_on_as_specified(home, start, heard):
    def serve(client):
        seen.append(client.recv(4096))
        client.sendall(b"HTTP/1.1 204 \r\nSpaced : 1\r\n\r\n")

    seen = []
    with tcp_server(serve) as port:
        home.sbx("settings", "set", "network.connect_to", f"raw.test:80=127.0.0.1:{port}")
        with home.proxy("--allow-network", "raw.test") as proxy:
            more = "Upgrade: websocket\r\n" * start.endswith("1.0")
            request = f"{start}\r\nHost: a\r\nConnection: close, upgrade\r\n{more}\r\n"
            assert b"\r\nSpaced: 1\r\n" in proxy.send(request.encode())
            tunnel = b"CONNECT raw.test:80 HTTP/1.1\r\n\r\n"
            assert b" 400 " in proxy.send(tunnel + b"GET * HTTP/1.0\r\n\r\n")
    assert seen[0].startswith(heard) and b"Upgrade" not in seen[0]


def test_proxy_env_and_ca_serve_a_shell(routed):
    with routed.proxy("--allow-network", "GET one.test /") as proxy:
        script = f'set -a; eval "$({routed.program[0]} proxy env)"; curl -sS https://one.test/'
        assert (
            subprocess.check_output(["bash", "-c", script], env=routed.env)
            == b"hello from one.test"
        )
        (routed.workspace / "ca.crt").write_text(routed.sbx("proxy", "ca"))
        assert proxy.fetch("--cacert", "ca.crt", "https://one.test/")[0] == 200
        (row,) = routed.json("ls")
        assert (row["isolation"], row["listen"]) == ("proxy", proxy.address)
        assert "runs no commands" in routed.attempt("exec", proxy.name, "true").stderr
        assert "already in use" in routed.attempt("proxy", "--listen", proxy.address).stderr
    assert routed.leftovers() == []


def test_a_proxy_that_cannot_work_does_not_start(home):
    address = f"127.0.0.1:{free_port()}"
    assert (
        "itself" in home.attempt("proxy", "--listen", address, env={"https_proxy": address}).stderr
    )
    for bad in ("3128", "one.test:3128", "127.0.0.1", "127.0.0.1:1:0", ""):
        assert home.attempt("proxy", "--listen", bad).returncode == 2, bad


def test_the_proxy_from_python_ends_with_its_program(routed):
    with libsandbox.Client(routed.path, STORE).proxy(allow_network="one.test") as proxy:
        curl = ["curl", "-sS", "https://one.test/"]
        env = proxy.env() | {"PATH": os.defpath}
        assert subprocess.check_output(curl, env=env) == b"hello from one.test"
        proxy.network.deny("one.test", methods=["GET", "HEAD"], path="/")
        assert subprocess.check_output(curl, env=env).startswith(b"Blocked")
        assert proxy.ca() == routed.sbx("proxy", "ca")
        routed.sbx("stop", proxy.name)
        with pytest.raises(libsandbox.StoppedError):
            proxy.wait(timeout=PATIENCE)

    program = (
        "import libsandbox; proxy = libsandbox.Client().proxy(); print(proxy.address); input()"
    )
    env = routed.env | {"PYTHONPATH": str(ROOT / "bindings/python")}
    with subprocess.Popen([sys.executable, "-uc", program], env=env, stdin=-1, stdout=-1) as owner:
        port = int(owner.stdout.readline().split(b":")[1])
        assert accepts(port)
        owner.send_signal(signal.SIGKILL)
    until(lambda: not accepts(port) and not routed.leftovers(), "the proxy has gone")


@needs_real_root("a second user")
@pytest.mark.parametrize("proxy_url, url", [
    ("http://{}", "http://one.test/"), ("http://{}", "https://one.test/"),
    ("socks5h://{}", "http://one.test/")])
def test_another_user_is_served_only_with_the_token(routed, proxy_url, url):
    def fetch(*become, password=""):
        through = proxy_url.format(f"any:{password}@" * bool(password) + proxy.address)
        command = [*become, "curl", "-sSk", "--cacert", "/dev/null", "-x", through, url]
        run = partial(as_root, subprocess.run) if become else subprocess.run
        return run(command, env=proxy.env, cwd="/", capture_output=True, text=True).stdout

    stranger = ("setpriv", "--reuid=4321", "--regid=4321", "--clear-groups")
    with routed.proxy(*ONE) as proxy:
        assert fetch() == "hello from one.test" and "hello" not in fetch(*stranger)
        token = routed.sbx("proxy", "token").strip()
        assert "hello" not in fetch(*stranger, password=token[:-1])
        assert fetch(*stranger, password=token) == "hello from one.test"
        until(lambda: len(routed.records(proxy.name, type="failure")) == 2, "both are on record")
    assert "no proxy runs" in routed.refusal("proxy", "token")


@pytest.mark.parametrize("address", ["0.0.0.0:0", "[::]:0"])
def test_a_proxy_for_other_machines_has_its_token_in_its_variables(routed, home_client, address):
    with home_client.proxy(address, allow_network=["one.test"]) as proxy:
        port = proxy.address.rsplit(":", 1)[1]
        assert proxy.env()["HTTPS_PROXY"] == f"http://sbx:{proxy.token()}@127.0.0.1:{port}"
        fetch = ["curl", "-sS", "-x", f"127.0.0.1:{port}", "http://one.test/"]
        assert subprocess.check_output(fetch, text=True) == "hello from one.test"
