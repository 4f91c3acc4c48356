"""HTTP rules, and what passes through an opened connection."""

import hashlib
import itertools
import json
import os
import random
import shlex
import shutil
import socket
import ssl
import struct
from concurrent.futures import ThreadPoolExecutor, wait
from contextlib import suppress
from pathlib import Path

import pytest

import libsandbox
from harness import BUILD, PATIENCE, STORE, until
from servers import HERE, tcp_server

# A deny that matches nothing else, so that all TLS is opened.
OPENED = ("--preset", "open", "--deny-network", "DELETE ** /never")
GITHUB = ("--preset", "locked-down", "--allow-network", "api.github.com",
          "--deny-network", "DELETE api.github.com /repos/**")
SPELLINGS = [
    "/repos/a/b", "/repos", "/repos/", "//repos//a", "/./repos/a", "/x/../repos/a", "/../repos/a",
    "/%72epos/a", "/%72%65%70%6F%73/a", "/x/%2e%2e/repos/a", "/x/.%2E/repos/a", "/REPOS/a",
    "/repos%2fa", "/x%2F..%2Frepos/a", "/%2572epos/a", "/repos;v=1/a", "/x/..;/repos/a",
    "/repos\\a", "/repos%5ca", "/repos%00/a", "/repos%20/a", "/repos/a?x=/../../y", "/repos%3f",
    "/%c0%afrepos/a", "/repos%/a", "/x//../repos/a",
]
VERSIONS = ["--http1.1", "--http2"]
VISITS = 400


@pytest.fixture(scope="module")
def site(module_home, web):
    web.serve(module_home)
    shutil.copy(HERE / "client.js", module_home.workspace)
    return module_home


@pytest.fixture(scope="module")
def proxy(site):
    with site.proxy(*OPENED) as proxy:
        yield proxy


@pytest.mark.parametrize("isolation", ["vm", "process"])
def test_delete_is_refused_in_every_spelling_and_the_server_sees_nothing(site, web, isolation):
    box = site.create(f"github-{isolation}", ".", "--isolation", isolation, *GITHUB)
    urls = " ".join(f"-o /dev/null {shlex.quote('https://api.github.com' + s)}" for s in SPELLINGS)
    for version, route in itertools.product(VERSIONS, ["", "--noproxy '*'"]):
        curl = f"curl -sS {version} {route} --path-as-is -w '%{{http_code}}/%{{http_version}} '"
        number = version.removeprefix("--http")
        web.seen()
        assert box.sh(f"{curl} -X DELETE {urls}").split() == [f"403/{number}"] * len(SPELLINGS)
        assert web.seen() == []
        allowed = f"{curl} https://api.github.com/repos/a; {curl} -X DELETE https://api.github.com/"
        assert box.sh(allowed) == f"GET /repos/a200/{number} hello from api.github.com200/{number} "
        assert len(web.seen()) == 2
    assert all(row["result"] != "failed" for row in site.json("verify", box.name))

    advice = box.sh("curl -sS -X DELETE https://api.github.com/repos/a").split("on the host: sbx ")
    site.sbx(*shlex.split(advice[1]))
    assert box.sh("curl -sS -X DELETE https://api.github.com/repos/a") == "DELETE /repos/a"


def test_check_agrees_on_each_spelling(site):
    site.sbx(
        "create", "--name", "checked", "--no-start", "--isolation", "process", *GITHUB, "shell"
    )
    for path, method in itertools.product(SPELLINGS, ["DELETE", "GET"]):
        result = site.attempt("policy", "check", "http", "--sandbox", "checked", "--method", method,
                              f"https://api.github.com{path}")
        assert result.returncode == (method == "DELETE"), path
        assert ("'DELETE api.github.com /repos/**' (sandbox)" in result.stdout) == result.returncode


def test_nghttp_is_held_to_the_same_rules(site, web):
    web.seen()
    script = "nghttp -H ':method: {}' -H ':path: /x/%2e%2e//repos/a' https://api.github.com/"
    assert "deny rule 'DELETE api.github.com" in site.wrapped(script.format("DELETE"), *GITHUB)
    assert web.seen() == []
    assert site.wrapped(script.format("GET"), *GITHUB) == "GET /repos/a"


def test_no_other_way_of_saying_delete_gets_through(site, web):
    with site.proxy(*GITHUB) as proxy:
        web.seen()
        for arguments in (
            ["-X", "delete"],
            ["-X", "POST", "-H", "X-HTTP-Method-Override: DELETE"],
            ["--http1.1", "-X", "DELETE", "--request-target", "https://api.github.com/repos/a"],
        ):
            assert proxy.fetch(*arguments, "https://api.github.com/repos/a")[0] == 403
        assert proxy.fetch("-X", "DELETE", "http://API.github.com./repos/a")[0] == 403
        assert web.seen() == []


def test_an_http_allow_opens_only_its_requests_and_the_server_gets_the_clean_path(site, web):
    with site.proxy("--preset", "locked-down", "--allow-network", "GET one.test /repos/*") as proxy:
        web.seen()
        assert proxy.fetch("--path-as-is", "https://one.test/x/..//repos/a?q")[0] == 200
        assert proxy.fetch("--path-as-is", "https://one.test/repos/..")[0] == 403
        status, body = proxy.fetch("-d", "", "https://one.test/repos/it's")
        assert status == 403 and web.seen() == ["one.test GET /repos/a?q HTTP/2.0"]
        site.sbx(*shlex.split(body.split("on the host: sbx ")[1]))
        assert proxy.fetch("-d", "", "https://one.test/repos/it's") == (200, "POST /repos/it's")


@pytest.mark.parametrize("opens", [False, True])
def test_the_destination_the_tls_name_and_the_host_must_agree(site, web, opens):
    with site.proxy(*(OPENED if opens else OPENED[:2])) as proxy:
        web.seen()
        status, body = proxy.fetch("--connect-to", "two.test:443:one.test:443", "https://two.test/")
        assert status == 403 and "names another host, two.test" in body
        for flags in [["-p", "http://one.test/"]] + opens * [
            [v, "https://one.test/"] for v in VERSIONS
        ]:
            status, body = proxy.fetch("-H", "Host: two.test", *flags)
            assert status == 403 and "Host field names another host" in body
        assert web.seen() == []
        assert proxy.fetch("-H", "Host: ONE.test.:443", "https://one.test/")[0] == 200


@pytest.mark.parametrize("version", VERSIONS)
@pytest.mark.parametrize("host, spoken", [("one.test", "HTTP/2.0"), ("old.test", "HTTP/1.1")])
def test_each_version_meets_each_and_connections_are_kept(proxy, web, version, host, spoken):
    lines = proxy.run("curl", "-sS", version, "-w", " %{http_version} %{num_connects}\n",
                      *[f"https://{host}/version"] * 3).splitlines()
    protocols, _, connections, versions, connects = zip(*map(str.split, lines))
    assert set(protocols) == {spoken} and len(set(connections)) == 1
    assert set(versions) == {version.removeprefix("--http")} and connects == ("1", "0", "0")

    data = random.Random(4).randbytes(5_000_000)
    (web.root / "data").write_bytes(data)
    assert proxy.run("curl", "-sS", version, f"https://{host}/data", text=False) == data
    assert (
        "content-length: 5000000"
        in proxy.run("curl", "-sSI", version, f"https://{host}/data").lower()
    )
    for body in (["-T", "-"], ["--data-binary", "@-"]):
        sent = proxy.run(
            "curl", "-sS", version, *body, f"https://{host}/app/digest", input=data, text=False
        )
        assert sent.decode() == hashlib.sha256(data).hexdigest()


@pytest.mark.parametrize("host", ["one.test", "old.test"])
def test_many_streams_share_a_connection(site, web, host):
    (web.root / "page").write_bytes(bytes(100_000))
    output = site.wrapped(f"h2load -n 600 -c 2 -m 100 https://{host}/page", *OPENED)
    assert "600 succeeded" in output and "(60000000) data" in output


@pytest.mark.parametrize("flags", [OPENED, OPENED[:2]], ids=["opened", "spliced"])
@pytest.mark.parametrize("url", ["https://one.test", "https://old.test", "http://app.test"])
def test_events_and_websocket_frames_pass_as_they_arrive(site, flags, url):
    script = f"node client.js events {url}; node client.js websocket {url}/app/socket"
    assert list(map(json.loads, site.wrapped(script, *flags).splitlines())) == [
        ["data: first", "data: last"], ["hi", "one", "two"],
    ]


@pytest.mark.parametrize("url", ["https://one.test", "http://grpc.test"])
def test_grpc_streams_both_ways_and_its_trailers_pass(site, url):
    output = site.wrapped(f"node client.js grpc {url}", *OPENED)
    assert json.loads(output) == ["one", "two", "0", "trailers", "12", True]


def test_trailers_pass_both_ways_in_chunks(site):
    output = site.wrapped("node client.js trailers http://app.test/app/digest", *OPENED)
    assert json.loads(output) == {"x-echo": "at last"}


def test_the_server_decides_on_100_continue(proxy):
    upload = [
        "curl",
        "-sSi",
        "-H",
        "Expect: 100-continue",
        "--expect100-timeout",
        str(2 * PATIENCE),
        "--http1.1",
        "-d",
        "body",
        "-w",
        " %{size_upload}",
    ]
    for url in (
        "http://app.test/app/digest",
        "https://old.test/app/digest",
        "https://one.test/app/digest",
    ):
        output = proxy.run(*upload, url)
        assert output.count("HTTP/1.1 100") == 1
        assert hashlib.sha256(b"body").hexdigest() in output
    assert proxy.run(*upload, "http://app.test/app/digest?refuse").endswith("too large 0")


@pytest.mark.parametrize("arguments", [
    ["http://app.test"], ["--http1.1", "https://one.test"], ["--http2", "https://old.test"],
    ["--http2", "https://one.test"],
], ids=" ".join)
def test_a_large_upload_to_a_slow_server_arrives_whole_in_flat_memory(site, arguments):
    size = 200_000_000
    with open(site.workspace / "zeros", "wb") as file:
        file.truncate(size)
    with site.proxy(*OPENED) as proxy:
        *flags, url = arguments
        proxy.fetch("-d", "warm", *flags, f"{url}/app/digest")
        before = proxy.peak_memory()
        answer = proxy.fetch("-T", "zeros", *flags, f"{url}/app/digest?slowly")
        assert answer == (200, hashlib.sha256(bytes(size)).hexdigest())
        # The sanitizer holds on to what is freed.
        assert proxy.peak_memory() - before < size / 10 or BUILD.name == "build-sanitized"


def test_fields_for_one_hop_stay_behind(proxy):
    headers = ["Connection: x-hop", "X-Hop: 1", "Proxy-Authorization: Basic ZHVtbXk=", "X-Kept: é"]
    _, body = proxy.fetch(*(f"-H{line}" for line in headers), "http://app.test/app/headers")
    assert set(json.loads(body)) == {"host", "user-agent", "accept", "x-kept"}
    _, body = proxy.fetch("-HCookie: a=1", "-HCookie: b=2", "https://old.test/app/headers")
    assert json.loads(body)["cookie"] == "a=1; b=2"


@pytest.mark.parametrize("rest, status", [
    (b"Content-Length: 1\r\nTransfer-Encoding: chunked\r\n\r\n0\r\n\r\n", 400),
    (b"Content-Length: 1\r\nContent-Length: 2\r\n\r\nab", 400),
    (b"Content-Length: +1\r\n\r\na", 400),
    (b"Content-Length: 99999999999999999999\r\n\r\n", 400),
    (b"Transfer-Encoding: gzip, chunked\r\n\r\n", 400),
    (b"Transfer-Encoding : chunked\r\n\r\n", 400),
    (b"Transfer-Encoding: chunked\r\n\r\n0x1\r\na\r\n0\r\n\r\n", 400),
    (b"Transfer-Encoding: chunked\r\n\r\n1\r\nab\r\n0\r\n\r\n", 400),
    (b"Transfer-Encoding: chunked\r\n\r\n1\na\n0\n\n", 400),
    (b"A: b\r\n folded\r\n\r\n", 400),
    (b"A: b\nContent-Length: 0\r\n\r\n", 400),
    (b"A: b\rContent-Length: 0\r\n\r\n", 400),
    (b"A: \0\r\n\r\n", 400),
    (b"Host: two.test\r\n\r\n", 400),
    (b"A: " + b"a" * 70000 + b"\r\n\r\n", 431),
    (b"A: b\r\n" * 300 + b"\r\n", 431),
], ids=lambda value: repr(value)[:50])
def test_ambiguous_framing_and_large_headers_are_refused(proxy, web, rest, status):
    web.seen()
    answer = proxy.send(b"POST http://one.test/ HTTP/1.1\r\nHost: one.test\r\n" + rest)
    assert answer.startswith(b"HTTP/1.1 %d" % status) and b"The proxy refuses" in answer
    assert web.seen() == []


def test_the_header_limit_is_the_same_in_both_versions(proxy):
    cases = [(2, 30000, 200), (250, 1, 200), (260, 1, 431)]
    for version, (count, size, status) in itertools.product(VERSIONS, cases):
        fields = [f"-HX-{number}: {'a' * size}" for number in range(count)]
        assert proxy.fetch(version, *fields, "https://old.test/")[0] == status


def test_pipelined_requests_are_each_checked(proxy, web):
    web.seen()
    request = b"%s http://one.test/%s HTTP/1.1\r\nHost: one.test\r\n%s\r\n"
    answer = proxy.send(
        request % (b"GET", b"", b"") + request % (b"DELETE", b"never", b"")
        + request % (b"GET", b"repos", b"Connection: close\r\n")
    )
    assert [part[:3] for part in answer.split(b"HTTP/1.1 ")[1:]] == [b"200", b"403", b"200"]
    assert len(web.seen()) == 2


@pytest.mark.parametrize("answer, status, body", [
    (b"HTTP/1.0 200 OK\n\nup to the end", 200, "up to the end"),
    (b"HTTP/1.1 200 OK\r\nContent-Length: 1\r\nContent-Length: 2\r\n\r\nab", 502, "Content-Length"),
    (b"HTTP/1.1 101 Go\r\nConnection: upgrade\r\nUpgrade: x\r\n\r\n", 502, "unasked"),
    (b"", 502, "closed the connection"),
    (b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\ncut", None, None),
    (b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n3\r\ncut\r\n", None, None),
])
def test_a_servers_bad_answer_is_never_taken_for_a_whole_one(home, answer, status, body):
    def serve(client):
        client.recv(65536)
        client.sendall(answer)
        client.shutdown(socket.SHUT_WR)

    with tcp_server(serve) as port, home.proxy("--allow-network", f"localhost:{port}") as proxy:
        url = f"http://host.sbx.internal:{port}/"
        if status:
            assert (fetched := proxy.fetch(url))[0] == status and body in fetched[1]
        else:
            assert proxy.attempt("curl", "-sS", url).returncode in (18, 56)


def test_the_servers_certificate_is_always_verified(routed, web):
    web.serve(routed, f"wrong.test:443=127.0.0.1:{web.https}")
    with routed.proxy(*OPENED) as proxy:
        assert proxy.fetch("https://one.test/")[0] == 200
        web.seen()
        status, body = proxy.fetch("-k", "https://wrong.test/")
        assert status == 502 and "name in the certificate does not match" in body
        routed.sbx("settings", "unset", "network.ca_file")
        status, body = proxy.fetch("-k", "https://one.test/")
        assert status == 502 and "NOT trusted" in body and web.seen() == []


def abandon(proxy, chance):
    """Sends part of a conversation, maybe damaged, and leaves at some point of the answer."""
    host = chance.choice([b"one.test", b"old.test", b"denied.test", b"asked.example"])
    protocol = chance.choice([None, "http/1.1", "h2"])
    path = chance.choice([b"/", b"/data", b"/app/events", b"/app/digest", b"/grpc/echo"])
    if protocol == "h2":
        fields = b"\x83\x87\4%c%s\1%c%s" % (len(path), path, len(host), host)
        frames = [
            (4, 0, 0, b""),
            (1, 4, 1, fields),
            (0, 0, 1, bytes(9000)),
            (1, 5, 3, b"\x82" + fields[1:]),
            (3, 0, 1, bytes(4)),
            (8, 0, 0, b"\0\7\0\0"),
        ]
        text = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + b"".join(
            len(body).to_bytes(3) + bytes([kind, flags]) + stream.to_bytes(4) + body
            for kind, flags, stream, body in frames
        )
    else:
        rest = chance.choice(
            [
                b"\r\n",
                b"Transfer-Encoding: chunked\r\nExpect: 100-continue\r\n\r\n"
                b"1\r\na\r\n0\r\nA: b\r\n\r\n",
                b"Connection: upgrade\r\nUpgrade: websocket\r\nSec-WebSocket-Key: a\r\n\r\n",
            ]
        )
        text = b"GET %s HTTP/1.1\r\nHost: %s\r\n%s" % (path, host, rest) * 2
    text = bytearray(text[:chance.choice([None, None, chance.randrange(1, len(text))])])
    if chance.random() < 0.3:
        text[chance.randrange(min(len(text), 120))] = chance.randrange(256)
    context = ssl._create_unverified_context()
    context.set_alpn_protocols([protocol or "none"])
    with suppress(OSError), proxy.connect() as plain:
        plain.sendall(b"CONNECT %s:%d HTTP/1.1\r\n\r\n" % (host, 443 if protocol else 80))
        plain.settimeout(chance.choice([0.002, 0.05, 0.2]))
        plain.setsockopt(
            socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", chance.getrandbits(1), 0)
        )
        plain.recv(100)
        with context.wrap_socket(plain, server_hostname=host) if protocol else plain as client:
            client.sendall(text)
            for _ in range(chance.choice([0, 1, 20])):
                client.recv(50000)


def test_clients_that_leave_while_rules_change_leave_nothing_behind(routed, web):
    (web.root / "data").write_bytes(bytes(5_000_000))
    flags = ("--allow-network", "*.test", "--deny-network", "denied.test", "--network-mode", "ask")
    network = libsandbox.Client(routed.path, STORE).network
    with routed.proxy(*flags, env={"SBX_TIMEOUT_APPROVAL": "100ms"}) as proxy:
        def count_sockets():
            return sum("socket" in os.path.realpath(fd) for fd in descriptors.iterdir())

        descriptors = Path(f"/proc/{routed.json('inspect', proxy.name)['pid']}/fd")
        before = count_sockets()
        with ThreadPoolExecutor(8) as pool:
            visits = [pool.submit(abandon, proxy, random.Random(seed)) for seed in range(VISITS)]
            for rule in itertools.cycle(["PUT ** /x", "one.test", "GET old.test /**"]):
                network.deny(rule)
                finished = not wait(visits, 0.1).not_done
                network.remove(rule)
                if finished:
                    break
        assert [visit.result() for visit in visits] == [None] * VISITS
        assert len(routed.records(type="request", decision="allow")) > VISITS / 20
        proxy.fetch("https://one.test/app/release")
        until(lambda: count_sockets() <= before, "all connections are closed")
    assert routed.json("audit", "verify")[0]["ok"]


@pytest.mark.parametrize("size", [3, 5_000_000])
def test_an_early_answer_reaches_a_client_that_is_still_sending(routed, size):
    (routed.workspace / "body").write_bytes(bytes(size))
    with routed.proxy("--allow-network", "one.test", "--deny-network", "POST ** /repos") as proxy:
        for url in ["https://one.test/repos", "https://two.test/"] * 10:
            assert proxy.fetch("--http2", "--data-binary", "@body", url)[0] == 403
