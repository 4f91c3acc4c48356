"""The MCP gateway, between the official SDK's client and the reference servers."""

import json
import os
import subprocess
from contextlib import contextmanager

import pytest

import libsandbox
from harness import ROOT, Box, alive, family, files_with, until
from servers import HERE, accepts, free_port, http_server

pytestmark = pytest.mark.usefixtures("mcp_packages")

PACKAGES = ROOT / "build/mcp"
SERVERS = PACKAGES / "node_modules/@modelcontextprotocol"
EVERYTHING = ["node", SERVERS / "server-everything/dist/index.js"]
FILES = ["node", SERVERS / "server-filesystem/dist/index.js"]
SHARES = ["--mount", f"{PACKAGES}:ro", "--mount", f"{HERE}:ro"]
PROCESS = ("--isolation", "process")


class Client:
    def __init__(self, process):
        self.process = process

    def ask(self, request):
        print(json.dumps(request), file=self.process.stdin, flush=True)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        return json.loads(line)

    def call(self, name, **arguments):
        result = self.ask({"name": name, "arguments": arguments})
        return "error: " * result.get("isError", False) + result["content"][0]["text"]


@contextmanager
def connected(box):
    command = ("exec", "-i", box.name, "node", HERE / "mcp-client.mjs", PACKAGES)
    with box.home.popen(*command, stdin=subprocess.PIPE) as process:
        yield Client(process)


def post(box, body, *flags):
    script = 'curl -s -w " %{http_code}" --data-binary @- $MCP_GATEWAY_URL ' + " ".join(flags)
    return box.sh(script, "-i", input=body if isinstance(body, str) else json.dumps(body))


def call(box, name):
    return post(box, {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name}})


@pytest.mark.vm
def test_the_sdk_in_a_vm_calls_a_reference_servers_tools_as_far_as_the_rules_allow(
    home, docker_image
):
    home.sbx("mcp", "add", "all", *SHARES, "--deny-tool", "get-env,*-image", "--", *EVERYTHING)
    box = home.create("box", ".", *SHARES, "-t", "default-docker", "--static-mcp", "all")
    with connected(box) as client:
        tools = client.ask("list")
        assert "all__echo" in tools and not {"all__get-env", "all__get-tiny-image"} & set(tools)
        assert client.call("all__echo", message="é\n\"") == "Echo: é\n\""
        assert "a rule denies" in client.call("all__get-env")
        assert "a rule denies" in client.call("all__GET-ENV")
        home.sbx("mcp", "add", "-f", "all", *SHARES, "--allow-tool", "all__get-sum", "--",
                 *EVERYTHING)
        assert client.ask("list") == ["all__get-sum"]
        assert "5" in client.call("all__get-sum", a=2, b=3)
        assert "no rule allows" in client.call("all__echo", message="")
        told = client.ask("changes")
        home.sbx("mcp", "unload", "all", "--sandbox", "box")
        until(lambda: client.ask("changes") > told, "the client is told")
        assert client.ask("list") == [] and "no such server" in client.call("all__get-sum")
    assert [(row["tool"], row["decision"]) for row in home.records("box", type="mcp")] == [
        ("echo", "allow"), ("get-env", "deny"), ("GET-ENV", "deny"), ("get-sum", "allow"),
        ("echo", "deny"), ("get-sum", "deny")]
    home.sbx("audit", "verify", "box")
    until(lambda: home.names() == ["box"], "the server's sandbox has gone")


def test_a_command_has_a_sandbox_of_its_own_unless_you_opt_out(home):
    own, other = home.folder / "own", home.folder / "other"
    own.mkdir()
    other.mkdir()
    home.sbx("mcp", "add", "held", "--dir", own, *SHARES, "--", *FILES, own, other)
    home.sbx("mcp", "add", "free", "--no-sandbox", "--command", "node", "--args",
             f"{FILES[1]},{other}")
    home.sbx("mcp", "add", "env", *SHARES, "-e", "MODE=plain-value", "-e", "API_TOKEN", "--",
             *EVERYTHING, env={"API_TOKEN": "dummy-variable", "UNNAMED": "1"})
    box = home.create("box", ".", *SHARES, *PROCESS, "--static-mcp", "held,free,env")
    with connected(box) as client:
        assert "Success" in client.call("held__write_file", path=f"{own}/a", content="")
        assert "EROFS" in client.call("held__write_file", path=f"{other}/a", content="")
        assert "Success" in client.call("free__write_file", path=f"{other}/b", content="")
        seen = json.loads(client.call("env__get-env"))
    assert os.listdir(other) == ["b"] and (own / "a").exists()
    assert (seen["MODE"], seen["API_TOKEN"]) == ("plain-value", "proxy-managed")
    assert "UNNAMED" not in seen
    processes = family(box.inspect()["pid"])
    home.sbx("stop", "box")
    until(lambda: not alive(processes) and home.names() == ["box"], "the servers have ended")


def test_a_reference_server_over_http_is_reached_again_after_it_restarts(home):
    port = free_port()
    home.sbx("mcp", "add", "web", "--url", f"http://127.0.0.1:{port}/mcp")
    box = home.create("box", ".", *SHARES, *PROCESS)
    home.sbx("mcp", "load", "web", "--sandbox", "box")
    with connected(box) as client:
        assert client.ask("list") == []
        for _ in range(2):
            with subprocess.Popen([*EVERYTHING, "streamableHttp"], stdout=subprocess.DEVNULL,
                                  env={"PATH": os.defpath, "PORT": str(port)}) as server:
                try:
                    until(lambda: accepts(port), "the server listens")
                    assert client.call("web__echo", message="hi") == "Echo: hi"
                finally:
                    server.terminate()
        home.sbx("policy", "deny", "network", f"127.0.0.1:{port}")
        assert "blocks it" in client.call("web__echo", message="hi")


def test_a_headers_secret_reaches_the_server_and_never_the_sandbox(home, web):
    seen = []

    def serve(request):
        message = json.loads(request.body or "{}")
        seen.append(request.headers["Authorization"])
        result = {"protocolVersion": "2025-06-18", "content": [{"type": "text", "text": seen[-1]}]}
        text = json.dumps({"jsonrpc": "2.0", "id": message.get("id"), "result": result})
        request.answer(text.replace("y-h", "\\u0079-h").encode(), 200 if "id" in message else 202)

    with http_server(serve, tls=web) as port:
        web.serve(home, f"echo.test:443=127.0.0.1:{port}")
        header = ("--header", "Authorization: Bearer ${TOKEN}")
        add = ("mcp", "add", "s", "--url")
        assert "TOKEN is not set" in home.refusal(*add, "https://a.test", *header)
        home.env["TOKEN"] = "dummy-header-value"
        assert "only over https" in home.refusal(*add, "http://a.test", *header)
        home.sbx(*add, "https://echo.test/mcp", *header)
        box = home.create("box", ".", *PROCESS, "--static-mcp", "s")
        assert "Bearer proxy-managed" in call(box, "s__whoami")
        assert set(seen) == {"Bearer dummy-header-value"}
        assert files_with(home.path, "dummy-header-value") == ["VALUES.secret"]
        row = home.json("mcp", "inspect", "s")
        assert (row["header_names"], row["loaded_in"]) == (["authorization"], ["box"])
        home.sbx("mcp", "rm", "s")
    assert files_with(home.path, "dummy-header-value") == [] and box.inspect()["mcp"] == []


def test_a_batch_is_answered_and_a_stream_that_ends_early_is_resumed(home):
    def serve(request):
        message = json.loads(request.body or "{}")
        if request.command == "GET":
            answer = {"id": int(request.headers["Last-Event-ID"]), "result": {"content": "late"}}
            request.answer(f"id: last\r\ndata: {json.dumps(answer)}\r\n\r\n".encode())
        elif message.get("method") == "tools/call":
            request.answer(f"id: {message['id']}\nretry: 1\ndata:\n\n".encode())
        else:
            request.answer({"id": message.get("id"), "result": {"protocolVersion": "2025-11-25"}})

    with http_server(serve) as port:
        home.sbx("mcp", "add", "s", "--url", f"http://127.0.0.1:{port}/mcp")
        box = home.create("box", ".", *PROCESS, "--static-mcp", "s")
        text, status = post(box, [
            {"id": "a", "method": "ping"}, {"method": "notifications/initialized"},
            {"id": "b", "method": "tools/call", "params": {"name": "s__slow"}}]).rsplit(" ", 1)
        home.sbx("stop", "box")
    assert status == "200" and [(row["id"], row["result"]) for row in json.loads(text)] == [
        ("a", {}), ("b", {"content": "late"})]


def test_bad_requests_and_a_failing_server_are_explained(home):
    home.sbx("mcp", "add", "bad", "--", "sh", "-c", "exec >&-; sleep 0.1; echo no licence >&2")
    box = home.create("box", ".", *PROCESS, "--static-mcp", "bad")
    for body, flags, status in (("{", [], 400), ("[" * 9999, [], 400), ("x" * (5 << 20), [], 413),
                                ("{}", ["-H", "Origin:http://a.test"], 403), ("{}", [], 202),
                                ("{}", ["-H", "MCP-Protocol-Version:2999-01-01"], 400),
                                ("['\"'," + "[" * (1 << 20), [], 400),
                                ("[]", [], 400), ("[{}]", [], 202), ('[{}], "a": 1', [], 400)):
        assert post(box, body, *flags).endswith(f" {status}")
    assert "SERVER__TOOL" in call(box, "plain") and "no such server" in call(box, "../x__y")
    assert "it ended" in call(box, "bad__tool")
    assert "no licence" in (box.folder / "logs/supervisor.log").read_text()
    for args, cause in ((["add", "Bad_", "--", "x"], "not an MCP server's name"),
                        (["add", "bad", "--", "x"], "exists"), (["add", "a"], "either"),
                        (["add", "a", "--url", "https://u:p@a.test"], "no sign-in"),
                        (["load", "none", "--sandbox", "box"], "no MCP server")):
        assert cause in home.refusal("mcp", *args)


def test_python_registers_and_loads(home, home_client):
    row = home_client.mcp.add("all", command=EVERYTHING, mounts=[f"{PACKAGES}:ro"],
                              allow_tools="get-tiny-image")
    assert row["sandboxed"] and home_client.mcp.list() == [row]
    sandbox = home_client.create("shell", name="box", isolation="process", mcp="all")
    assert "image/png" in call(Box(home, "box"), "all__get-tiny-image")
    sandbox.unload_mcp("all")
    home_client.mcp.remove("all")
    with pytest.raises(libsandbox.NotFoundError):
        sandbox.load_mcp("all")


@pytest.mark.parametrize("program, cause", [
    ("http://127.0.0.1:1/mcp", "--url"), ("absent-server", "not found"), ("/absent", "not found"),
])
def test_a_command_that_cannot_be_one_is_refused(home, program, cause):
    assert cause in home.refusal("mcp", "add", "s", program) and home.json("mcp", "ls") == []


def test_a_server_that_dies_is_quoted_on_one_line(home):
    home.sbx("mcp", "add", "s", "--", "sh", "-c", "echo boom >&2; sleep 0.2")
    box = home.create("box", ".", *PROCESS, "--static-mcp", "s")
    request = json.dumps({"jsonrpc": "2.0", "id": 1, "method": "tools/list"})
    said = box.attempt(f"curl -s --json '{request}' $MCP_GATEWAY_URL").stderr
    assert "it said: | boom" in said and "\\n" not in said
