"""The gateway and the proxy. Every server is on the test's own loopback."""

import hashlib
import random
import select
import shlex
import shutil
import socket
import subprocess
import time

import pytest

from harness import PATIENCE
from servers import Nginx, free_port, tcp_server

TRUSTING = "curl -sS --cacert server.crt"


@pytest.fixture(scope="module")
def nginx(module_home):
    server = Nginx(module_home.folder / "nginx")
    shutil.copy(server.certificate, module_home.workspace)
    module_home.sbx("settings", "set", "network.connect_to", ",".join(server.routes()))
    yield server
    server.stop()


@pytest.fixture(scope="module")
def locked(module_home, nginx):
    return module_home.create(
        "locked", ".", "--preset", "locked-down",
        "--allow-network", "One.Test:443,*.wild.test,raw.test", "--deny-network", "b.wild.test",
    )


@pytest.fixture(scope="module")
def wide(module_home, nginx):
    return module_home.create("wide", ".", "--preset", "open", "--deny-network", "one.test")


@pytest.fixture
def route(module_home, nginx):
    def add(name, port):
        routes = [*nginx.routes(), f"{name}=127.0.0.1:{port}"]
        module_home.sbx("settings", "set", "network.connect_to", ",".join(routes))

    return add


def fetch(box, url):
    """The status and the body, trusting only the sandbox's own roots."""
    body, status = box.sh(f"curl -sS -w ' %{{http_code}}' {url}").rsplit(" ", 1)
    return int(status), body


@pytest.mark.vm
def test_an_allowed_https_server_answers_and_a_second_is_refused(locked, nginx):
    assert locked.sh(f"{TRUSTING} https://one.test/") == "hello from one.test"
    status, body = fetch(locked, "https://two.test/")
    assert status == 403 and "two.test:443: no rule allows it" in body
    assert "two.test" not in nginx.log.read_text()

    _, *advice = shlex.split(body.split("run on the host: ")[1])
    locked.home.sbx(*advice)
    assert locked.sh(f"{TRUSTING} https://two.test/") == "hello from two.test"
    locked.home.sbx("policy", "rm", "network", "--sandbox", "locked", "two.test:443")
    assert fetch(locked, "https://two.test/")[0] == 403


@pytest.mark.vm
def test_a_rule_with_a_port_opens_only_that_port(locked):
    status, body = fetch(locked, "http://one.test/")
    assert status == 403 and "one.test:80" in body


@pytest.mark.vm
def test_a_deny_beats_an_allow_and_is_named(locked):
    assert fetch(locked, "http://A.Wild.Test./") == (200, "hello from a.wild.test")
    for url in ("http://b.wild.test/", "https://B.WILD.test./", "-T /bin/bash https://b.wild.test"):
        status, body = fetch(locked, url)
        assert status == 403 and "the deny rule 'b.wild.test'" in body


@pytest.mark.vm
def test_a_strict_tls_client_reads_the_refusal(locked):
    output = locked.python("""
import urllib.error, urllib.request
try:
    urllib.request.urlopen("https://two.test/")
except urllib.error.HTTPError as error:
    print(error.code, error.read().decode())
""")
    assert output.startswith("403 Blocked by network policy: two.test:443")


@pytest.mark.vm
def test_an_open_and_a_locked_sandbox_run_side_by_side(locked, wide):
    assert fetch(wide, "http://two.test/") == (200, "hello from two.test")
    assert fetch(wide, "http://one.test/")[0] == 403
    assert fetch(locked, "http://two.test/")[0] == 403


def test_the_default_preset_passes_only_its_own_hosts(box):
    assert fetch(box, "http://one.test/")[0] == 403
    assert box.home.json("policy", "ls", box.name)["preset"] == "balanced"


@pytest.mark.vm
def test_open_does_not_reach_the_hosts_own_services_until_a_rule_names_them(wide, nginx):
    status, body = fetch(wide, f"http://inner.test:{nginx.http}/")
    assert status == 403 and f"'127.0.0.1:{nginx.http}'" in body
    wide.home.sbx("policy", "allow", "network", "--sandbox", "wide", f"127.0.0.1:{nginx.http}")
    assert fetch(wide, f"http://inner.test:{nginx.http}/") == (200, "hello from inner.test")
    assert fetch(wide, f"http://inner.test:{nginx.https}/")[0] == 403


@pytest.mark.vm
def test_the_gateway_itself_is_no_way_out(wide, nginx):
    gateway = wide.sh("ip route show default").split()[2]
    for url in (f"http://{gateway}:{nginx.http}/", f"https://{gateway}:3129/"):
        assert fetch(wide, url)[0] == 403


@pytest.mark.vm
def test_an_allowed_server_that_is_down_is_not_called_blocked(locked, route):
    route("raw.test:80", free_port())
    status, body = fetch(locked, "http://raw.test/")
    assert status == 502 and "Connection refused" in body


@pytest.mark.vm
def test_a_raw_refusal_is_a_reset_and_is_explained_outside(locked):
    for script in ("ssh -o BatchMode=yes two.test", "cat < /dev/tcp/two.test/22"):
        result = locked.attempt(script)
        assert result.returncode != 0 and "reset" in result.stderr
        assert "sbx: blocked two.test:22: no rule allows it" in result.stderr
    assert "blocked two.test:22" in (locked.folder / "logs/supervisor.log").read_text()


@pytest.mark.vm
def test_raw_tcp_with_a_server_that_speaks_first_a_slow_reader_and_half_close(locked, route):
    def serve(client):
        client.sendall(b"220 ready\n")
        time.sleep(1)
        digest = hashlib.sha256()
        while data := client.recv(65536):
            digest.update(data)
        client.sendall(digest.hexdigest().encode())

    with tcp_server(serve) as port:
        route("raw.test:25", port)
        output = locked.python("""
import socket
server = socket.create_connection(("raw.test", 25))
print(server.recv(100).decode(), end="")
server.sendall(bytes(range(256)) * 120000)
server.shutdown(socket.SHUT_WR)
print(server.makefile().read())
""")
    assert output == f"220 ready\n{hashlib.sha256(bytes(range(256)) * 120000).hexdigest()}\n"


@pytest.mark.vm
def test_a_large_download_arrives_whole(locked, nginx):
    data = random.Random(2).randbytes(30_000_000)
    (nginx.root / "large").write_bytes(data)
    output = locked.sh("curl -sS http://a.wild.test/large | md5sum")
    assert output.split()[0] == hashlib.md5(data).hexdigest()


@pytest.mark.vm
def test_a_new_deny_cuts_a_live_connection(wide, route):
    def serve(client):
        client.sendall(b"open\n")
        select.select([client], [], [], PATIENCE)

    with tcp_server(serve) as port:
        route("live.test:7", port)
        with wide.begin("cat < /dev/tcp/live.test/7") as process:
            wide.home.sbx("policy", "deny", "network", "--sandbox", "wide", "live.test")
            assert process.wait(PATIENCE) == 1 and "reset" in process.stderr.read()


@pytest.mark.vm
def test_dns_is_answered_at_the_gateway_whatever_server_is_asked(locked):
    output = locked.python(r"""
import socket
expected = socket.gethostbyname("never.test")
assert expected != socket.gethostbyname("other.test")
elsewhere = (socket.gethostbyname("resolver.test"), 53)
query = b"id\1\0\0\1\0\0\0\0\0\0\5NEVER\4test\0\0\1\0\1"
for kind, prefix in ((socket.SOCK_DGRAM, b""), (socket.SOCK_STREAM, bytes([0, len(query)]))):
    with socket.socket(type=kind) as server:
        server.connect(elsewhere)
        server.send(prefix + query)
        assert socket.inet_ntoa(server.recv(512)[-4:]) == expected
print(expected)
""")
    assert output.startswith("198.19.")


@pytest.mark.vm
def test_udp_and_icmp_go_nowhere_and_fail_at_once(wide, route):
    with socket.socket(type=socket.SOCK_DGRAM) as server:
        server.bind(("127.0.0.1", 0))
        route("udp.test:9", server.getsockname()[1])
        output = wide.python(r"""
import socket
address = socket.gethostbyname("udp.test")
with socket.socket(type=socket.SOCK_DGRAM) as udp:
    udp.settimeout(30); udp.connect((address, 9)); udp.send(b"out")
    try:
        udp.recv(10)
    except OSError as error:
        print(error.strerror)
with socket.socket(type=socket.SOCK_RAW, proto=socket.IPPROTO_ICMP) as icmp:
    icmp.settimeout(30); icmp.sendto(b"\x08\0\xf7\xff\0\0\0\0", (address, 0))
    print(*icmp.recv(200)[20:22])
""", "-u", "root")
        assert output == "No route to host\n3 13\n"
        assert select.select([server], [], [], 0)[0] == []


def make_repository(folder):
    package = folder / "source"
    (package / "DEBIAN").mkdir(parents=True)
    (package / "usr/bin").mkdir(parents=True)
    (package / "DEBIAN/control").write_text(
        "Package: greeter\nVersion: 1\nArchitecture: all\nDescription: test package\n"
        "Maintainer: Test <test@example.invalid>\n"
    )
    (package / "usr/bin/greeter").write_text("#!/bin/sh\necho greetings\n")
    (package / "usr/bin/greeter").chmod(0o755)
    script = "dpkg-deb --root-owner-group -b source greeter.deb && dpkg-scanpackages . > Packages"
    subprocess.run(script, shell=True, cwd=folder, check=True, capture_output=True)


@pytest.mark.vm
def test_an_apt_package_and_the_rules_survive_stop_and_start(locked, nginx):
    make_repository(nginx.root / "debian")
    assert locked.attempt("greeter").returncode == 127
    locked.sh("""
        echo 'deb [trusted=yes] http://a.wild.test/debian ./' > /etc/apt/sources.list
        apt-get update; apt-get install -y greeter; echo kept > /tmp/file""", "-u", "root")
    boot = locked.sh("cat /proc/sys/kernel/random/boot_id")
    locked.restart()
    assert locked.sh("cat /proc/sys/kernel/random/boot_id") != boot
    assert locked.sh("greeter; cat /tmp/file") == "greetings\nkept\n"
    assert [fetch(locked, f"http://{name}.wild.test/")[0] for name in "ab"] == [200, 403]


@pytest.mark.vm
def test_two_sandboxes_see_nothing_of_each_other(home):
    (home.folder / "second").mkdir()
    first = home.create("first", ".", "--preset", "open")
    second = home.create("second", "../second", "--preset", "open")
    first.sh("echo mine | tee file /tmp/file ~/file")
    look = (f"cat {home.workspace}/file /tmp/file ~/file 2>/dev/null; pgrep -cf 'http[.]server'; "
            "for host in localhost $(hostname -I) first; do curl -fs http://$host:8000/file; done")
    with first.begin("exec python3 -um http.server 8000") as server:
        assert first.attempt(look).stdout.split() == ["mine"] * 3 + ["1"] + ["mine"] * 3
        assert second.attempt(look).stdout == "0\n"
        server.terminate()
    authority = "cat /usr/local/share/ca-certificates/proxy-ca.crt"
    assert first.sh(authority) != second.sh(authority)
