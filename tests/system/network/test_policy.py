"""`sbx policy`: scopes, presets, edits, and a check that agrees with the proxy."""

import os
import shlex
import signal
import subprocess
from pathlib import Path

import pytest

import libsandbox
from harness import PATIENCE, STORE, write_files

ADMIN = Path("/etc/libsandbox")


def create(home, name, *flags):
    return home.create(name, ".", "--isolation", "process", *flags)


def status(box, url="https://one.test/"):
    return int(box.sh(f"curl -sS -o /dev/null -w '%{{http_code}}' {url}"))


def check(home, *arguments):
    result = home.attempt("policy", "check", "network", *arguments)
    assert result.returncode == (not result.stdout.startswith("allow")), result.stderr
    return result.stdout


def test_the_global_preset_reaches_sandboxes_that_have_none_of_their_own(routed):
    follower, own = create(routed, "follower"), create(routed, "own", "--preset", "open")
    github = "https://api.github.com/"
    assert (status(follower, github), status(follower), status(own)) == (200, 403, 200)
    routed.sbx("policy", "init", "deny-all")
    assert (status(follower, github), status(own)) == (403, 200)
    routed.sbx("policy", "set-default", "Open")
    assert status(follower) == 200
    assert "no rule allows it" in routed.wrapped(f"curl -sS {github}")
    routed.sbx("policy", "reset")
    routed.sbx("policy", "reset", "--sandbox", "own")
    assert (status(follower, github), status(follower), status(own)) == (200, 403, 403)


def test_an_empty_allow_list_means_no_network(routed):
    routed.sbx("policy", "init", "open")
    routed.sbx("policy", "allow", "network", "one.test")
    write_files(routed.folder, {"srt.json": {"network": {"allowedDomains": []}}})
    settings = ("-s", routed.folder / "srt.json")
    assert routed.wrapped("curl -sS https://one.test/") == "hello from one.test"
    assert routed.wrapped("curl -sS https://one.test/", *settings).startswith("Blocked")
    assert status(create(routed, "listed", *settings)) == 403


def test_a_deny_wins_from_every_scope_and_check_names_it(routed, own_etc):
    write_files(ADMIN, {"policy.json": {"allow": ["**.test"], "deny": ["one.test"]}})
    routed.sbx("policy", "allow", "network", "one.test,a.wild.test")
    routed.sbx("policy", "deny", "network", "two.test")
    box = create(routed, "box", "--preset", "open", "--allow-network", "one.test,two.test",
                 "--deny-network", "a.wild.test")
    for host, source in (("one", "administrator"), ("two", "global"), ("a.wild", "sandbox")):
        assert status(box, f"https://{host}.test/") == 403
        assert f"deny rule '{host}.test' ({source})" in check(
            routed, f"{host}.test", "--sandbox", "box"
        )
    assert status(box, "https://b.wild.test/") == 200
    assert "allow rule '**.test' (administrator)" in check(
        routed, "b.wild.test", "--sandbox", "box"
    )
    rows = {row["rule"]: row["result"] for row in routed.json("verify", "box")}
    assert rows["denyNetwork one.test"] == rows["denyNetwork two.test"] == "held"


def test_an_administrator_can_forbid_local_allows(routed, own_etc):
    box = create(
        routed, "box", "--preset", "open", "--allow-network", "two.test", "--network-mode", "ask"
    )
    assert status(box, "https://two.test/") == 200
    write_files(ADMIN, {"policy.json": {"local_allows": False, "allow": ["one.test"]}})
    assert (status(box), status(box, "https://two.test/")) == (200, 403)
    for arguments in (["allow", "network", "two.test"], ["init", "open", "--sandbox", "box"]):
        assert "only the administrator" in routed.attempt("policy", *arguments).stderr
    assert "stay blocked" in routed.wrap("true", "--allow-network", "two.test").stderr
    rules = routed.json("policy", "ls", "box", "--include-inactive")["rules"]
    assert {row["name"]: row["status"] for row in rules} == {
        "one.test": "active", "two.test": "inactive", "**": "inactive"
    }
    routed.sbx("policy", "deny", "network", "one.test")
    assert status(box) == 403


@pytest.mark.parametrize("text, cause", [
    ('{"deny": ["a.test"', "line 1"), ('{\n"denied": []}', "line 2: the key 'denied'"),
    ('{"deny": "a.test"}', "list of strings"), ('{"deny": ["a..test"]}', "a..test"),
    ('{"version": 2}', "newer"), ('{"local_allows": false}', "belongs in /etc"), ("", "line 1"),
])
def test_while_the_global_file_is_unreadable_nothing_passes(routed, text, cause):
    box = create(routed, "box", "--preset", "open")
    (routed.path / "policy.json").write_text(text)
    assert cause in box.sh("curl -sS https://one.test/")
    for arguments in (["wrap", "true"], ["policy", "ls"], ["policy", "allow", "network", "a.test"]):
        assert cause in routed.attempt(*arguments).stderr
    assert (routed.path / "policy.json").read_text() == text
    assert routed.attempt("policy", "reset").returncode == (cause == "newer")
    assert status(box) == (403 if cause == "newer" else 200)


def test_a_hand_written_file_reads_like_a_clean_one(home):
    home.path.mkdir()
    text = '\ufeff{ // ours\r\n"preset": "Deny-All",\r\n"allow": ["A.Test.", "get b.test /x",],}'
    (home.path / "policy.json").write_text(text)
    assert [row["name"] for row in home.json("policy", "ls")["rules"]] == [
        "a.test",
        "GET b.test /x",
    ]


def test_rules_are_listed_inspected_and_removed(home):
    create(home, "box", "--no-start", "--allow-network", "own.test")
    home.sbx("policy", "allow", "network", "a.test,[::1]:443")
    home.sbx("policy", "deny", "network", "a.test")
    home.sbx(
        "policy",
        "deny",
        "network",
        "b.test, c.test",
        "--method",
        "put",
        "--method",
        "POST",
        "--path",
        "/a b/*",
    )
    rules = [row for row in home.json("policy", "ls")["rules"] if row["editable"]]
    assert [(row["decision"], row["name"], row["applies_to"]) for row in rules] == [
        ("deny", "a.test", "all"), ("deny", "POST,PUT b.test /a%20b/*", "all"),
        ("deny", "POST,PUT c.test /a%20b/*", "all"), ("allow", "a.test", "all"),
        ("allow", "[::1]:443", "all"), ("allow", "own.test", "box"),
    ]
    assert home.json("policy", "inspect", rules[1]["id"]) == rules[1]
    assert home.json("policy", "ls", "--type", "http", "--decision", "deny")["rules"] == rules[1:3]
    assert len(home.sbx("policy", "ls").splitlines()) == 1 + len(rules) + 1
    assert "**.debian.org:80" in home.sbx("policy", "ls", "--wide")

    home.sbx(*shlex.split(check(home, "a.test").split("To allow it: sbx ")[1]))
    home.sbx("policy", "rm", "network", "b.test", "--method", "PUT,POST", "--path", "/a%20b/*")
    assert (
        home.attempt("policy", "rm", "network", "--resource", "a.test,absent.test").returncode == 1
    )
    assert "--sandbox" in home.attempt("policy", "rm", "network", "--id", rules[5]["id"]).stderr
    home.sbx("policy", "rm", "network", "--id", rules[5]["id"], "--sandbox", "box")
    assert [row for row in home.json("policy", "ls")["rules"] if row["editable"]] == rules[2:5]


@pytest.mark.parametrize(
    "arguments, cause",
    [
        ("allow network ::1:443", "ambiguous"),
        ("check network ::1:443", "ambiguous"),
        ("allow network '*'", "wildcard"),
        ("allow network", "list of hosts"),
        ("allow a.test", "network"),
        ("allow network a.test --path repos", "slash"),
        ("allow network a.test --method ''", "methods"),
        ("allow network a.test --protocol udp", "tcp"),
        ("allow network a.test --id 1", "no --id"),
        ("deny network a.test --method FETCH", "HTTP method"),
        ("init wide", "unknown preset"),
        ("check http ftp://a.test/", "URL"),
        ("ls --source mine", "--source is"),
        ("lst", "unknown verb"),
        ("log --limit 0", "--limit"),
        ("approval respond a:1 --option maybe", "--option"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(home, arguments, cause):
    result = home.attempt("policy", *shlex.split(arguments))
    assert result.returncode == 2 and cause in result.stderr
    assert not (home.path / "policy.json").exists()


def test_check_agrees_with_the_proxy_on_each_spelling(routed, web):
    port = web.http
    hosts = [
        "one.test:80",
        "ONE.Test.:80",
        "two.test.:80",
        "BÜCHER.test:80",
        "xn--bcher-kva.test:80",
        *(
            f"{host}:{port}"
            for host in (
                "127.0.0.1",
                "2130706433",
                "0x7f.1",
                "[::ffff:127.0.0.1]",
                "[::1]",
                "inner.test",
                "localhost",
                "Host.Docker.Internal.",
                "host.sbx.internal",
            )
        ),
    ]
    outcomes = set()
    for allow, deny in (
        ("one.test,bücher.test,inner.test", "two.test"), ("**", "BÜCHER.test."),
        (f"2130706433:{port},inner.test", "one.test"), ("localhost,**.test", "[::1]"),
        ("**,localhost,127.0.0.0/8", "[::ffff:7f00:1],[::1]"),
    ):
        with routed.proxy(
            "--preset", "locked-down", "--allow-network", allow, "--deny-network", deny
        ) as proxy:
            for host in hosts:
                answer = proxy.send(
                    f"CONNECT {host} HTTP/1.1\r\n\r\nGET / HTTP/1.0\r\n\r\n".encode()
                )
                passed = b"hello from" in answer
                assert passed or b" 403 " in answer, answer
                said = check(routed, host, "--sandbox", proxy.name)
                assert said.startswith("allow") == passed, (host, allow, said)
                assert passed or said.split(": ", 2)[2].splitlines()[0].encode() in answer
                outcomes.add((host, passed))
    # Each has gone both ways, but for [::1], where nginx does not listen.
    assert len(outcomes) == 2 * len(hosts) - 1


@pytest.mark.parametrize("url, opened, edit", [
    ("https://one.test", False, ["deny", "network", "one.test"]),
    ("https://one.test", False, ["deny", "network", "one.test", "--path", "/app/**"]),
    ("https://one.test", True, ["rm", "network", "one.test"]),
    ("--http1.1 https://old.test", True, ["deny", "network", "old.test", "--method", "GET"]),
    ("http://one.test", False, ["reset"]),
])
def test_an_edit_cuts_the_streams_that_it_forbids_and_no_others(routed, url, opened, edit):
    routed.sbx("policy", "allow", "network", "one.test,old.test")
    box = create(
        routed, "box", "--allow-network", "two.test", *["--deny-network", "PUT ** /x"] * opened
    )
    with box.begin(f"curl -sSN {url}/app/events") as cut:
        with box.begin("curl -sSN https://two.test/app/events") as kept:
            routed.sbx("policy", *edit)
            assert cut.wait(PATIENCE) != 0
            box.sh("curl -sS https://two.test/app/release")
            assert kept.wait(PATIENCE) == 0 and "data: last" in kept.stdout.read()


def test_a_suspended_sandbox_holds_up_no_edit_and_obeys_it_afterwards(routed):
    stuck, other = (create(routed, name, "--preset", "open") for name in ("stuck", "other"))
    pid = stuck.inspect()["pid"]
    os.kill(pid, signal.SIGSTOP)
    try:
        result = routed.attempt("policy", "deny", "network", "one.test")
    finally:
        os.kill(pid, signal.SIGCONT)
    assert result.returncode == 0 and "'stuck' will obey" in result.stderr
    assert status(stuck) == status(other) == 403


def test_parallel_edits_are_all_kept(home):
    edits = [home.popen("policy", "allow", "network", f"h{number}.test") for number in range(12)]
    assert [edit.communicate()[1] for edit in edits] == [""] * 12
    assert len(home.json("policy", "ls", "--source", "global")["rules"]) == 12


def test_a_private_key_in_the_ca_file_stays_outside(routed, web):
    both = routed.folder / "both.pem"
    both.write_text((web.key.read_text() + web.certificate.read_text()).replace("\n", "\r\n"))
    routed.sbx("settings", "set", "network.ca_file", both)
    script = "curl -sS https://one.test/; grep -c PRIVATE $SSL_CERT_FILE || true"
    assert routed.wrapped(script, "--preset", "open") == "hello from one.test0\n"
    assert "no PEM" in routed.attempt("settings", "set", "network.ca_file", web.key).stderr


def test_the_rules_from_python(routed):
    client = libsandbox.Client(routed.path, STORE)
    client.network.set_preset("locked-down")
    client.network.allow(["one.test", "GET,HEAD two.test /repos/**"])
    with client.create(
        isolation="process", deny_network=["PUT one.test /**"], ephemeral=True
    ) as box:

        def fetch(*arguments):
            return box.run(["curl", "-fs", *arguments], capture_output=True).returncode == 0

        assert fetch("https://two.test/repos") and box.network.check("two.test/repos", method="get")
        decision = box.network.check("https://one.test/", method="PUT")
        assert not decision and not fetch("-XPUT", "https://one.test/")
        assert (decision.rule, decision.source) == ("PUT one.test /**", "sandbox")
        box.network.remove_by_id(decision.id)
        assert fetch("-XPUT", "https://one.test/")
        client.network.remove("two.test", methods=["HEAD", "GET"], path="/repos/**")
        assert [row["name"] for row in box.network.rules()] == ["one.test"]
        client.network.reset()
        assert not fetch("https://one.test/")


def test_a_policy_decides_without_a_client_or_a_lookup():
    policy = libsandbox.Policy(
        allow_network=["**", "10.1.0.0/16"], deny_network="DELETE a.test /**"
    )
    assert policy.check_network("a.test").inspected
    assert policy.check_network("https://a.test/x", method="DELETE").rule == "DELETE a.test /**"
    assert policy.check_network("b.test", address="10.1.2.3")
    for address in ("10.2.0.1", "169.254.169.254", "::1", "::ffff:127.0.0.1"):
        assert "private" in policy.check_network("b.test", address=address).reason
    with pytest.raises(libsandbox.InvalidError):
        policy.check_network("b.test", address="b.test")


def test_the_example_uses_the_proxy_alone(routed):
    program = routed.program[0].parents[2] / "build/examples/proxy"
    output = subprocess.check_output(
        [program, "one.test", "curl", "-ksS", "https://one.test/", "https://two.test/"],
        env=routed.env, text=True, timeout=PATIENCE,
    )
    assert "hello from one.test" in output and "connection deny two.test:443" in output


def test_no_rule_is_dropped_or_overruled_in_silence(home):
    twice = home.attempt("policy", "deny", "network", "a.test", "--path", "/a", "--path", "/b")
    assert twice.returncode == 2 and "--path is given twice" in twice.stderr
    home.sbx("policy", "deny", "network", "*.test")
    told = home.attempt("policy", "allow", "network", "a.test,b.example").stderr
    assert told == "sbx: a.test stays blocked: the deny rule '*.test' (global) matches it\n"


def test_advice_for_a_throwaway_sandbox_is_an_option(routed):
    rule = ("--allow-network", "GET one.test /ok")
    told = routed.wrap("curl https://one.test/other", *rule).stderr
    assert "sbx wrap --allow-network 'GET one.test:443 /other' ..." in told
    run = ("run", "--rm", "--isolation", "process", "shell", "--", "curl", "https://two.test")
    assert "sbx run --rm --allow-network 'two.test:443' ..." in routed.attempt(*run).stderr


def test_a_socks_client_may_look_the_name_up_itself(routed):
    script = "curl -sS -x socks5://198.18.0.1:3128 https://one.test/"
    assert routed.wrapped(script, "--allow-network", "one.test") == "hello from one.test"
