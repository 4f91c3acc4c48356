"""Values go to their own hosts alone, and never come back."""

import base64
import gzip
import json
import signal
import threading
import time
import urllib.parse
import zlib

import pytest

from harness import BUILD, PATIENCE, files_with, git, memory_holds, until
from isolation import needs_real_root, run_as_root
from servers import HERE, http_server, serving

CANARY = 'canary/5f1c+0de9"a7b34e62=&z'
TOKEN = "ghp_canary0123456789abcdef"
ALLOW = ("--allow-network", "*.test,api.github.com,github.com")
KINDS = ["vm", "process", "wrap", "proxy"]
VERSIONS = ["--http1.1", "--http2"]
# One speaks HTTP/1.1 itself, and the other stands behind nginx and its HTTP/2.
SITES = ["https://echo.test/echo", "https://one.test/echo"]


def slowly(data):
    for byte in data:
        yield bytes([byte])
        time.sleep(0.002)


def deflate_raw(data):
    return zlib.compress(data, wbits=-15)


class Echo:
    """Keeps each request, and gives its Authorization back in the way that the path names."""

    def __init__(self):
        self.requests = []
        self.go_on = threading.Event()

    def __call__(self, request):
        self.requests.append((request.path, request.headers, request.body))
        said = request.headers.get("Authorization", "").encode()
        way = request.path.split("?")[0].split("/")[2]
        packers = {"gzip": gzip.compress, "deflate": zlib.compress, "raw": deflate_raw,
                   "members": lambda data: gzip.compress(data[:9]) + gzip.compress(data[9:])}
        if way in packers:
            encoding = "gzip" if way in ("gzip", "members") else "deflate"
            request.answer(slowly(packers[way](said)), headers={"Content-Encoding": encoding})
        else:
            request.answer(*getattr(self, way or "plain")(said))

    def plain(self, said):
        return (said,)

    def split(self, said):
        return (slowly(said),)

    def large(self, said):
        return (b"." * (2 << 20) + said,)

    def header(self, said):
        return b"", 200, {"X-Said": said.decode()}

    def url(self, said):
        return (urllib.parse.quote(said, safe="").encode(),)

    def json(self, said):
        return ([said.decode()],)

    def base64(self, said):
        return (b" ".join(base64.b64encode(b"xx"[:shift] + said) for shift in range(3)),)

    def earlier(self, said):
        return (self.requests[-2][1]["Authorization"].encode(),)

    def brotli(self, said):
        return said, 200, {"Content-Encoding": "br"}

    def damaged(self, said):
        return said, 200, {"Content-Encoding": "gzip"}

    def bomb(self, said):
        packer = zlib.compressobj(wbits=31)
        parts = [packer.compress(bytes(1 << 20)) for _ in range(200)]
        return b"".join(parts) + packer.flush(), 200, {"Content-Encoding": "gzip"}

    def pause(self, said):
        def parts():
            yield b"up to a c"
            self.go_on.wait(PATIENCE)
            yield said[1:]

        return (parts(),)

    def redirect(self, said):
        return b"", 302, {"Location": "https://two.test/echo/"}

    def refuse(self, said):
        return b"", 401

    @property
    def last(self):
        return self.requests[-1]


@pytest.fixture
def echo(home, web):
    server = Echo()
    with http_server(server, web.echo), http_server(server, tls=web) as port:
        web.serve(home, f"echo.test:443=127.0.0.1:{port}")
        yield server


def store(home, *flags, value=CANARY):
    custom = ("secret", "set-custom", "--env", "KEY", "--host", "one.test,echo.test")
    return home.json(*custom, *flags, input=value)["stand_in"]


@pytest.fixture(scope="module")
def git_server(web):
    web.passwords.write_text(f"x-access-token:{{PLAIN}}{TOKEN}\n")
    with serving(["/usr/sbin/fcgiwrap", "-s", f"tcp:127.0.0.1:{web.cgi}"], web.cgi):
        yield


@pytest.mark.parametrize("kind", KINDS)
def test_a_stand_in_works_at_its_own_hosts_alone(home, web, echo, git_server, kind):
    stand_in = store(home)
    home.sbx("secret", "set", "github", input=TOKEN)
    bare = web.root / "git" / f"{kind}.git"
    git(web.root, "init", "-q", "--bare", bare)
    git(home.workspace, "init", "-qb", "a")
    git(home.workspace, "commit", "-q", "--allow-empty", "-m", "pushed")
    with home.shell(kind, *ALLOW) as run:
        def arrives(value, url, header="Authorization", flags=""):
            run(f'curl -fsS {flags} -H "{header}: {value}" {url}')
            return echo.last[1][header]

        assert run("echo $KEY $GH_TOKEN") == f"{stand_in} proxy-managed\n"
        for flags in [*VERSIONS, *["--noproxy '*'"] * (kind != "proxy")]:
            for site in SITES:
                assert arrives("a $KEY b", f"{site}/", "X-Any", flags) == f"a {CANARY} b"
        for host in ("github.com", "api.github.com"):
            assert arrives("token $GH_TOKEN", f"https://{host}/echo/") == f"token {TOKEN}"

        assert arrives("$KEY", "https://two.test/echo/") == stand_in
        assert arrives("$KEY", "http://one.test/echo/") == stand_in
        assert arrives("$GH_TOKEN", "https://one.test/echo/") == "proxy-managed"
        assert arrives("$GH_TOKEN", "https://github.com/echo/", "User-Agent") == "proxy-managed"
        assert arrives("$KEY", f"{SITES[1]}/", "X-HTTP-Method-Override") == stand_in
        for own in ("Bearer my-own", "Bearer not-proxy-managed", "Basic !!", "Basic YTpi"):
            assert arrives(own, "https://github.com/echo/") == own
        assert arrives("$KEY", f"{SITES[1]}/redirect", flags="--location-trusted") == stand_in
        assert (echo.requests[-2][1]["Authorization"], echo.last[1]["Host"]) == (CANARY, "two.test")

        run(f"git push -q https://github.com/git/{kind}.git a")
        run(f"git push -q https://x-access-token:$GH_TOKEN@github.com/git/{kind}.git a:b")
        assert git(bare, "log", "--format=%s", "a", "b") == "pushed\n"


def test_a_server_with_a_bad_certificate_gets_nothing(home, echo):
    store(home)
    home.sbx("settings", "unset", "network.ca_file")
    told = home.wrapped(f'curl -sSk -H "A: $KEY" {SITES[0]}/', *ALLOW)
    assert "NOT trusted" in told and echo.requests == []


@pytest.mark.parametrize("version", VERSIONS)
def test_the_query_and_the_body_are_opt_in(home, echo, version):
    def send(proxy, kind, padding=0, *flags):
        (home.workspace / "body").write_text(f"{'.' * padding}{stand_in}!")
        url = f"{SITES[0]}/?k={stand_in}"
        assert proxy.fetch(version, "-H", f"Content-Type: {kind}", "-d@body", *flags, url)[0] == 200
        path, headers, body = echo.last
        return path.split("=", 1)[1], body.decode()[padding:-1], headers["Content-Length"]

    stand_in = store(home)
    in_url = urllib.parse.quote(CANARY, safe="")
    with home.proxy(*ALLOW) as proxy:
        assert send(proxy, "text/plain")[:2] == (stand_in, stand_in)
        store(home, "--query")
        assert send(proxy, "text/plain")[:2] == (in_url, stand_in)
        store(home, "--body")
        assert send(proxy, "text/plain") == (stand_in, CANARY, str(len(CANARY) + 1))
        assert send(proxy, "text/plain", 500_000, "-HExpect: 100-continue")[1] == CANARY
        assert send(proxy, "text/plain", 5_000_000) == (stand_in, CANARY, None)
        assert send(proxy, "application/json")[1] == json.dumps(CANARY)[1:-1]
        assert send(proxy, "application/x-www-form-urlencoded")[1] == in_url
    places = {row["place"] for row in home.records("proxy", type="secret")}
    assert places == {"query", "body"}


def test_a_secret_can_be_kept_to_one_header(home, echo):
    stand_in = store(home, "--header", "X-Key")
    home.wrapped(f'curl -sS -H "x-key: $KEY" -H "X-Other: $KEY" {SITES[0]}/', *ALLOW)
    assert (echo.last[1]["X-Key"], echo.last[1]["X-Other"]) == (CANARY, stand_in)


@pytest.mark.parametrize("site", SITES)
@pytest.mark.parametrize("version", VERSIONS)
def test_an_echo_comes_back_as_the_stand_in(home, echo, version, site):
    stand_in = store(home)
    basic = "Basic " + base64.b64encode(f"me:{stand_in}".encode()).decode()
    with home.proxy(*ALLOW) as proxy:
        def ask(way, said=stand_in, *flags):
            header = f"Authorization: {said}"
            return proxy.fetch(version, "--compressed", "-H", header, *flags, f"{site}/{way}")

        for said in (stand_in, basic):
            for way in ("plain", "split", "gzip", "deflate", "raw", "members"):
                assert ask(way, said) == (200, said), way
                assert echo.last[1]["Authorization"] != said
            assert ask("large", said)[1].lstrip(".") == said
            assert ask("header", said, "-w", "%header{x-said} 0")[1] == said
        assert echo.last[1]["Accept-Encoding"] == "deflate, gzip"
        assert ask("url")[1] == stand_in and json.loads(ask("json")[1]) == [stand_in]
        for part in ask("base64")[1].split():
            assert stand_in[2:20].encode() in base64.b64decode(part)
        assert ask("earlier", "none")[1] == stand_in
        assert ask("plain", stand_in, "-I", "-o/dev/null") == (200, "")
        status, told = ask("brotli")
        assert status == 502 and "cannot be searched" in told
        damaged = proxy.attempt("curl", version, f"-HAuthorization: {stand_in}", f"{site}/damaged")
        assert damaged.returncode != 0 and damaged.stdout == ""


def test_a_body_that_inflates_takes_no_memory(home, echo):
    store(home)
    with home.proxy(*ALLOW) as proxy:
        for site in SITES:
            size = proxy.run("curl", "-o/dev/null", "-w%{size_download}", f"{site}/bomb")
            assert int(size) == 200 << 20
        assert "sanitized" in BUILD.name or proxy.peak_memory() < 40e6


def test_a_paused_stream_is_not_held_up_and_still_scrubbed(home, echo):
    stand_in = store(home)
    script = f'echo; curl -sSN -H "Authorization: $KEY" {SITES[0]}/pause'
    with home.begin_wrap(script, *ALLOW) as process:
        assert process.stdout.read(9) == "up to a c"
        echo.go_on.set()
        assert process.stdout.read() == stand_in


def test_streams_and_http2_work_with_a_credential(home, web, echo):
    stand_in = store(home)
    with home.proxy(*ALLOW) as proxy:
        assert proxy.fetch("--http2", "https://one.test/version")[1].startswith("HTTP/2")
        (home.workspace / "message").write_bytes(b"\0\0\0\0%c%s" % (len(CANARY), CANARY.encode()))
        answer = proxy.run("curl", "-sSi", "--http2", "-HContent-Type: application/grpc",
                           "-HTE: trailers", "--data-binary", "@message", "https://one.test/grpc/a")
        assert stand_in[:len(CANARY)] + "grpc-status: 0" in answer

    with home.begin_wrap("curl -sSN https://one.test/app/events", *ALLOW) as process:
        home.wrapped("curl https://one.test/app/release", *ALLOW)
        assert process.stdout.read() == "\ndata: last\n\n"
    script = f"python3 {HERE}/websocket.py 'ends in c' '{CANARY}'"
    assert home.wrapped(script, *ALLOW).splitlines() == ["hi", "ends in c", stand_in]


def test_a_new_secret_cuts_the_connections_that_could_not_carry_it(home, echo):
    with home.begin_wrap("curl -sSN https://one.test/app/events", *ALLOW) as process:
        store(home)
        assert process.wait(PATIENCE) != 0
    assert home.records("wrap", type="cut")[0]["reason"] == "a secret was added for its host"


def test_a_401_names_the_secret_and_the_host(home, echo):
    store(home)
    box = home.create("box", "--isolation", "process", *ALLOW)
    told = box.attempt(f'curl -H "Authorization: $KEY" {SITES[0]}/refuse').stderr
    line = "echo.test:443 answered 401 to the global secret 'KEY', sent in: authorization"
    assert line in told and line in (box.folder / "logs/supervisor.log").read_text()
    rows = home.records("box", type="secret", secret="KEY", host="echo.test:443")
    assert [row["state"] for row in rows] == ["sent", "rejected"]
    assert "secret rejected echo.test:443 KEY" in home.sbx("audit", "box")


@pytest.mark.parametrize("kind", ["vm", "process"])
@needs_real_root("looking into a sandbox's init")
def test_a_canary_is_nowhere_to_be_found(home, echo, kind):
    canary, masked, control = "canary0a1b2c3d4e5f6a7b", "masked0a1b2c3d4e5f6a7b", "control0a1b2c3d"
    store(home, "--query", "--body", value=canary)
    env = {"MASKED": masked}
    box = home.create("box", "--isolation", kind, "--mask-env", "MASKED", *ALLOW, env=env)
    uses = box.begin(f"""cd
        for way in plain split gzip header url json large refuse; do for key in $KEY $MASKED; do
            curl -sSi --compressed -H "Authorization: $key" -d $key "{SITES[0]}/$way?k=$key"
            curl -sSi -u "me:$key" {SITES[1]}/$way
        done; done >answers
        curl -s {SITES[0]}/plain/$CONTROL https://$CONTROL.example >/dev/null
        env >environment; sync; echo; exec sleep 600""", "-e", f"CONTROL={control}", env=env)
    sent = [headers["Authorization"] for _, headers, _ in echo.requests]
    assert sent.count(canary) == sent.count(masked) == 8
    texts = (canary, masked, control)
    supervisor = box.inspect()["pid"]
    inside = set(box.processes()) - {supervisor}
    assert set().union(*(memory_holds(pid, *texts) for pid in inside)) == {control}
    for pid in box.processes():
        shown = run_as_root("cat", f"/proc/{pid}/cmdline", f"/proc/{pid}/environ")
        assert canary not in shown and masked not in shown
    assert [text for text in texts if text in box.sh("cat ~/environment ~/answers")] == [control]

    if "sanitized" not in BUILD.name:
        assert memory_holds(supervisor, canary)
        home.sbx("secret", "rm", "KEY")
        until(lambda: not memory_holds(supervisor, canary), "the supervisor has wiped it", 10)
    home.attempt("secret", "rm", "KEY")
    uses.send_signal(signal.SIGTERM)
    uses.communicate(timeout=PATIENCE)
    home.sbx("stop", "box")
    assert files_with(home.folder, canary) == files_with(home.folder, masked) == []
    disk = "disk.qcow2" if kind == "vm" else "environment"
    assert files_with(home.folder, control) == ["000000000001.jsonl", disk, "supervisor.log"]
