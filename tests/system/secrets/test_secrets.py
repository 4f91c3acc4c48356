"""Storing secrets: sources, scopes, the keyring, and what goes wrong."""

import json
import subprocess
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pytest

import libsandbox
from harness import files_with, until
from servers import http_server
from terminals import Terminal

CANARY = "canary-5f1c0de9a7b34e62"
CUSTOM = ("secret", "set-custom", "--env", "KEY", "--host", "one.test")
ALLOW = ("--allow-network", "*.test,api.github.com")


@pytest.fixture
def sent(routed, web):
    """What the server gets for a variable's stand-in, read backwards so that it is not scrubbed."""
    def serve(request):
        request.answer(request.headers["Authorization"][::-1].encode())

    def ask(run, variable="KEY", host="one.test"):
        return run(f'curl -sS -H "Authorization: ${variable}" https://{host}/echo/')[::-1]

    with http_server(serve, web.echo):
        yield ask


def in_wrap(home, **options):
    return lambda script: home.wrapped(script, *ALLOW, **options)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_piped_value_is_in_one_private_file_and_never_shown(routed, sent, encoding):
    result = routed.attempt(*CUSTOM, input=f"{CANARY}\r\n".encode(encoding), text=False)
    assert result.returncode == 0 and CANARY.encode() not in result.stdout + result.stderr
    assert sent(in_wrap(routed)) == CANARY
    assert files_with(routed.path, CANARY) == ["KEY.secret"]
    assert (routed.path / "secrets/KEY.secret").stat().st_mode & 0o777 == 0o600
    assert CANARY not in routed.sbx("secret", "ls") + routed.sbx("secret", "ls", "--json")
    (row,) = routed.json("secret", "ls")
    assert (row["name"], row["source"], row["hosts"]) == ("KEY", "file", ["one.test"])
    assert routed.wrapped("echo $KEY", env={"KEY": CANARY}) == row["stand_in"] + "\n"


def test_the_prompt_hides_a_long_value(routed, sent):
    value = CANARY * 250
    terminal = Terminal(routed, *CUSTOM)
    terminal.expect(b"not shown")
    terminal.type(f"wrong\x15{value}é\x7f\r".encode())
    assert CANARY.encode() not in terminal.expect(b"stored 'KEY'") and terminal.finish() == 0
    assert sent(in_wrap(routed)) == value


def test_a_sandboxs_own_beats_the_global_one_and_changes_arrive_at_once(routed, sent):
    flags = ("--isolation", "process", *ALLOW)
    box, other = routed.create("box", *flags), routed.create("other", *flags)
    assert box.sh("echo ${GH_TOKEN-unset}") == "unset\n"
    ask = ("GH_TOKEN", "api.github.com")
    routed.sbx("secret", "set", "GitHub", input="global-value")
    assert box.sh("echo $GH_TOKEN $GITHUB_TOKEN") == "proxy-managed proxy-managed\n"
    routed.sbx("secret", "set", "github", "--sandbox", "box", input="own-value")
    assert (sent(box.sh, *ask), sent(other.sh, *ask)) == ("own-value", "global-value")
    routed.sbx("secret", "rm", "github", "--sandbox", "box")
    routed.sbx("secret", "set", "github", input="second-value")
    assert sent(box.sh, *ask) == "second-value"
    routed.sbx("secret", "rm", "github")
    assert sent(lambda script: box.sh(f"GH_TOKEN=proxy-managed; {script}"), *ask) == "proxy-managed"


def test_a_new_value_keeps_the_stand_in_unless_one_is_given(home):
    first, second = (home.json(*CUSTOM, input=value)["stand_in"] for value in ("one", "two"))
    assert first == second and first.startswith("sbx-cs-")
    third = home.json(*CUSTOM, "--placeholder", "sk-{rand}", input="three")["stand_in"]
    assert third.startswith("sk-") and len(third) == 27
    home.sbx("secret", "rm", "--placeholder", third)
    assert home.json("secret", "ls") == []


@pytest.mark.parametrize("refresh, runs", [("55m", 1), ("on-demand", 3)])
def test_a_commands_output_is_cached_and_stored_nowhere(routed, sent, refresh, runs):
    count = routed.folder / "count"
    (routed.folder / "value").write_text(CANARY)
    command = f"echo >>{count}; cat {routed.folder}/value"
    routed.sbx(*CUSTOM, "--command", command, "--refresh", refresh, "--no-verify")
    box = routed.create("box", "--isolation", "process", *ALLOW)
    assert not count.exists()
    for _ in range(3):
        assert sent(box.sh) == CANARY
        routed.sbx("secret", "set", "xai", input="unrelated")
    assert len(count.read_text()) == runs and files_with(routed.path, CANARY) == []


@pytest.mark.parametrize("command, cause", [
    ("cat ../value; cat ../value >&2; exit 3", "failed with status 3"),
    ("true", "printed nothing"),
    ("yes", "over the limit of 32 KiB"),
    ("sleep 600", "timeout.secret"),
    ("printf 'a\\nb'", "several lines"),
    ("absent-program", "PATH"),
])
def test_a_failing_command_is_named_and_costs_no_other_secret(routed, sent, command, cause):
    (routed.folder / "value").write_text(CANARY)
    command = command.replace("..", str(routed.folder))
    routed.sbx("settings", "set", "timeout.secret", "1s")
    routed.sbx(*CUSTOM, input="earlier")
    refused = routed.attempt(*CUSTOM, "--command", command)
    assert refused.returncode != 0 and cause in refused.stderr and CANARY not in refused.stderr
    routed.sbx(*CUSTOM[:3], "BAD", *CUSTOM[4:], "--command", command, "--no-verify")
    result = routed.wrap('curl -sS -w %{http_code} -H "A: $BAD" https://one.test/', *ALLOW)
    assert result.stdout.endswith("502") and cause in result.stdout and "'BAD'" in result.stderr
    assert CANARY not in result.stdout + result.stderr and files_with(routed.path, CANARY) == []
    assert sent(in_wrap(routed)) == "earlier"


def test_a_commands_errors_are_shown_on_request(home):
    failing = (*CUSTOM, "--command", "echo the vault is $((6 * 7)) >&2; false")
    assert "vault is 42" in home.attempt(*failing, "--show-error").stderr


def test_a_reference_is_one_argument_of_its_program(routed, sent, mount):
    program = routed.folder / "bin/op"
    program.parent.mkdir()
    program.write_text('#!/bin/sh\necho "$#:$1:$2"\n')
    program.chmod(0o755)
    mount("--bind", program.parent, "/usr/local/sbin")
    routed.sbx(*CUSTOM, "--ref", "op://a b/$(id)/'c")
    assert sent(in_wrap(routed)) == "2:read:op://a b/$(id)/'c"


@pytest.mark.parametrize("damage", [
    lambda text: b"", lambda text: text[:-3], lambda text: text[9:], lambda text: bytes(len(text)),
])
def test_a_damaged_file_is_named_and_costs_no_other_secret(routed, sent, damage):
    routed.sbx(*CUSTOM, input="kept")
    routed.sbx("secret", "set", "github", input=CANARY)
    path = routed.path / "secrets/github.secret"
    path.write_bytes(damage(path.read_bytes()))
    listing = routed.attempt("secret", "ls")
    assert listing.returncode == 1 and f"{path} is damaged" in listing.stderr
    assert "KEY" in listing.stdout and CANARY[:-3] not in listing.stdout + listing.stderr
    used = routed.wrap('curl -sS -u "x:$GH_TOKEN" https://api.github.com/', *ALLOW)
    assert "is damaged" in used.stdout and "is damaged" in used.stderr
    assert sent(in_wrap(routed)) == "kept"
    routed.sbx("secret", "set", "github", input="mended")
    assert sent(in_wrap(routed), "GH_TOKEN", "api.github.com") == "mended"


def test_a_newer_format_is_left_untouched(home):
    home.sbx("secret", "set", "xai", input="old")
    path = home.path / "secrets/xai.secret"
    newer = path.read_text().replace('"version":1', '"version":2')
    path.write_text(newer)
    for verb in (["ls"], ["set", "xai"], ["rm", "xai"]):
        result = home.attempt("secret", *verb, input="new")
        assert result.returncode == 1 and "newer libsandbox" in result.stderr
    assert path.read_text() == newer


def test_parallel_writers_lose_nothing(home):
    def store(number):
        home.sbx(*CUSTOM[:3], f"KEY{number % 6}", *CUSTOM[4:], input=f"value-{number}")

    with ThreadPoolExecutor(12) as pool:
        list(pool.map(store, range(24)))
    assert [row["name"] for row in home.json("secret", "ls")] == [f"KEY{n}" for n in range(6)]


def test_host_variables_count_only_through_import(routed, sent):
    env = {"GITHUB_TOKEN": CANARY, "ANTHROPIC_API_KEY": "proxy-managed",
           "AWS_ACCESS_KEY_ID": "AKIDDUMMY", "AWS_SECRET_ACCESS_KEY": "dummy"}
    assert routed.wrapped("echo ${GITHUB_TOKEN-unset}", env=env) == "unset\n"
    assert routed.attempt("secret", "import", env=env).returncode == 2

    def results(*flags):
        rows = routed.json("secret", "import", *flags, env=env)
        return {row["name"]: row["result"] for row in rows}

    assert results("--dry-run") == {"aws": "found", "github": "found"}
    assert routed.json("secret", "ls") == []
    routed.sbx("secret", "set", "github", input="earlier")
    assert results("--all") == {"aws": "stored", "github": "exists"}
    assert results("github", "--force") == {"github": "stored"}
    assert sent(in_wrap(routed), "GH_TOKEN", "api.github.com") == CANARY


def test_one_bad_variable_stops_no_other_import(home):
    env = {"GROQ_API_KEY": "two\nlines", "XAI_API_KEY": "short"}
    result = home.attempt("secret", "import", "--all", "--json", env=env)
    assert [row["result"] for row in json.loads(result.stdout)] == ["invalid", "stored"]
    assert result.returncode == 1 and "several lines" in result.stderr and "short" in result.stderr


def test_a_new_value_keeps_a_services_own_hosts(home):
    home.sbx("secret", "set", "github", "--host", "private.test", input="first-value")
    assert home.json("secret", "set", "github", input="second-value")["hosts"] == ["private.test"]


@pytest.mark.parametrize("arguments, value, cause", [
    (["set", f"{CANARY}_"], "x", "unknown service"),
    (["set", "github", CANARY], "x", "expected secret set SERVICE"),
    (["set", "github"], " \n", "empty"),
    (["set", "github"], f"{CANARY}\r\nX-Other: 1", "several lines"),
    (["set", "github"], f"{CANARY}\0", "not UTF-8"),
    (["set", "github"], "x" * 40000, "over the limit"),
    (["set", "github"], "proxy-managed", "stand-in itself"),
    (["set", "groq", "--oauth"], "x", "no OAuth"),
    (["set", "github", "--refresh", "1m"], "x", "goes with --command"),
    (["set", "github", "--sandbox", "absent"], "x", "no sandbox is named"),
    (["set", "aws"], CANARY, "access key ID"),
    (["set", "aws"], '{"AccessKeyId": ' + CANARY, "access key ID"),
    (["set", "openai", "--oauth"], '{"' + CANARY, "access_token"),
    (["set-custom", "--env", "A"], "x", "--host"),
    (["set-custom", "--env", "../a", "--host", "a.test"], "x", "letters, digits"),
    (["set-custom", "--env", "A", "--host", "**"], "x", "every host"),
    (["set-custom", "--env", "A", "--host", "https://a.test"], "x", "not a URL"),
    (["set-custom", "--env", "A", "--host", "a.test", "--placeholder", "a"], "x", "12 to 256"),
    (["set-custom", "--env", "PATH", "--host", "a.test"], "x", "need their own"),
    (["set", "github", "--header", "Host"], "x", "cannot carry"),
    (["rm", "github"], "", "no secret 'github'"),
], ids=lambda value: str(value)[:30])
def test_bad_input_is_refused_and_never_quoted(home, arguments, value, cause):
    result = home.attempt("secret", *arguments, input=value)
    assert result.returncode in (1, 2) and cause in result.stderr and CANARY not in result.stderr
    assert home.json("secret", "ls") == []


@contextmanager
def session_bus(home, with_keyring):
    (home.folder / "bus.conf").write_text(f"""<busconfig><type>session</type>
        <listen>unix:path={home.folder}/bus</listen><policy context="default"><allow own="*"/>
        <allow send_destination="*"/><allow receive_sender="*"/></policy></busconfig>""")
    home.user.mkdir()
    home.env["DBUS_SESSION_BUS_ADDRESS"] = f"unix:path={home.folder}/bus"
    quiet = dict(env=home.env, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    started = [subprocess.Popen(["dbus-daemon", f"--config-file={home.folder}/bus.conf"], **quiet)]
    try:
        until((home.folder / "bus").exists, "the bus listens")
        if with_keyring:
            command = ["gnome-keyring-daemon", "--foreground", "--unlock", "--components=secrets"]
            started.append(subprocess.Popen(command, stdin=subprocess.PIPE, **quiet))
            started[-1].stdin.write(b"dummy")
            started[-1].stdin.close()
            probe = ["secret-tool", "store", "--label=probe", "probe", "1"]
            until(lambda: subprocess.run(probe, input=b"1", **quiet).returncode == 0, "it is open")
        yield started
    finally:
        for process in reversed(started):
            process.terminate()
            process.wait()


def in_keyring(home):
    search = ["secret-tool", "search", "--all", "name", "KEY"]
    lines = subprocess.run(search, env=home.env, capture_output=True, text=True).stdout.splitlines()
    return sorted(line.split(" = ")[1] for line in lines if line.startswith("secret = "))


def test_the_keyring_holds_the_value_while_the_secret_exists(routed, sent):
    with session_bus(routed, with_keyring=True) as (_, keyring):
        for value in ("earlier", CANARY):
            assert routed.json(*CUSTOM, input=value)["source"] == "keyring"
        assert in_keyring(routed) == [CANARY] and files_with(routed.folder, CANARY) == []
        assert sent(in_wrap(routed)) == CANARY
        routed.create("box", "--isolation", "process")
        routed.sbx(*CUSTOM, "--sandbox", "box", input="own")
        assert in_keyring(routed) == [CANARY, "own"]
        routed.sbx("rm", "box")
        routed.sbx("secret", "rm", "KEY")
        assert in_keyring(routed) == []

        routed.sbx(*CUSTOM, input=CANARY)
        keyring.terminate()
        keyring.wait()
        assert "keyring cannot be used" in sent(in_wrap(routed))[::-1]


def test_a_bus_without_a_keyring_means_a_file(routed, sent):
    with session_bus(routed, with_keyring=False):
        result = routed.attempt(*CUSTOM, "--json", input=CANARY)
        assert json.loads(result.stdout)["source"] == "file" and "in a file" in result.stderr
        assert sent(in_wrap(routed)) == CANARY
        refused = routed.attempt(*CUSTOM, input="other", env={"SBX_SECRETS_STORE": "keyring"})
        assert refused.returncode == 1 and "secrets.store" in refused.stderr
    assert routed.json(*CUSTOM, input="with the bus gone")["source"] == "file"


def test_python_stores_lists_and_removes(routed, sent, home_client, monkeypatch):
    monkeypatch.setenv("XAI_API_KEY", "dummy")
    client = home_client
    row = client.secrets.set_custom("KEY", CANARY, hosts=["one.test"], headers="Authorization")
    with pytest.raises(libsandbox.ExistsError):
        client.secrets.set_custom("KEY", b"other", hosts="one.test", replace=False)
    with pytest.raises(libsandbox.InvalidError):
        client.secrets.set("github", "value", command="true")
    assert client.secrets.import_env()[0]["name"] == "xai"
    assert client.secrets.list() == routed.json("secret", "ls") and row in client.secrets.list()
    assert client.secrets.services() == routed.json("secret", "services")
    with client.proxy(allow_network="one.test") as proxy:
        def run(script):
            return subprocess.check_output(["/bin/sh", "-c", script], env=proxy.env(), text=True)

        assert sent(run) == CANARY
        proxy.secrets.set_custom("KEY", command="echo own", refresh=0, hosts="one.test")
        assert sent(run) == "own"
    client.secrets.remove("KEY")
    assert [row["name"] for row in client.secrets.list()] == ["xai"]
