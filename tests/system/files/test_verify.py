"""`sbx verify`, on rules that hold and on rules that were broken on purpose."""

import json
import socket

import pytest

from harness import git, snapshot, write_files
from isolation import run_as_root
from servers import Nginx


def verify(home, *args):
    result = home.attempt("verify", *args, "--json")
    rows = json.loads(result.stdout)
    assert result.returncode == any(row["result"] in ("failed", "untested") for row in rows)
    assert all(row["control"] and row["detail"] for row in rows)
    return {row["rule"].replace(f"{home.workspace}/", ""): row["result"] for row in rows}


def test_each_rule_of_a_settings_file_is_tried_and_no_server_is_contacted(home):
    server = Nginx(home.folder / "nginx")
    home.env["SBX_NETWORK_CONNECT_TO"] = ",".join(server.routes())
    git(home.workspace, "init", "-q")
    write_files(home.workspace, {"key": "dummy", "docs/a": "a", "secrets/a": "a", "secrets/b": "b"})
    write_files(home.folder, {"s.json": {
        "filesystem": {"allowWrite": ["."], "denyWrite": ["docs", "later", "/etc/absent"],
                       "denyRead": ["secrets"], "allowRead": ["secrets/b"]},
        "network": {"allowedDomains": ["one.test", "*.wild.test:443", "192.0.2.1:22"],
                    "deniedDomains": ["b.wild.test", "*:25"], "allowUnixSockets": ["agent"]},
        "credentials": {"files": [{"path": "key", "mode": "deny"}],
                        "envVars": [{"name": "PLAIN", "mode": "deny"}]},
    }})
    with socket.create_server(str(home.workspace / "agent"), family=socket.AF_UNIX):
        before = snapshot(home.workspace)
        results = verify(home, "-s", "../s.json")
        assert snapshot(home.workspace) == before
    server.stop()
    assert server.log.read_text() == "" and home.leftovers() == []
    assert set(results.values()) == {"held"}
    assert set(results) >= {
        "denyWrite docs", "denyWrite /etc/absent", "denyRead secrets", "allowRead secrets/b",
        "denyRead key", "denyEnv PLAIN", "allowSocket agent", "hold .git/hooks",
        "denyWrite later",
        "allowNetwork one.test", "allowNetwork **.wild.test:443", "allowNetwork 192.0.2.1:22",
        "denyNetwork b.wild.test", "denyNetwork **:25", "all other hosts", "all other files",
        "all other sockets of the host", "variables that look secret",
    }


def test_a_rule_that_cannot_be_tried_is_untested(home):
    results = verify(home, "--allow-write", "../absent", "--allow-network", "[2001:db8::1]")
    assert [rule for rule, result in results.items() if result != "held"] == [
        f"allowWrite {home.folder}/absent", "allowNetwork [2001:db8::1]"
    ]
    table = home.attempt("verify", "--allow-write", "../absent")
    assert "\nuntested " in table.stdout and "1 of" in table.stderr


@pytest.mark.parametrize("isolation", ["process", "vm"])
def test_a_broken_rule_is_reported(home, isolation):
    write_files(home.workspace, {"key": "dummy", "docs/a": "", "file": "", "kept": "", "held": ""})
    (home.workspace / "file").chmod(0o444)
    box = home.create("broken", ".", "--isolation", isolation, "--deny-write", "kept",
                      "--allow-network", "one.test", "--hide-env", "A", "-e", "A=b")
    assert set(verify(home, "broken").values()) == {"held"}

    # The running sandbox is not told of this edit.
    record = json.loads((box.folder / "sandbox.json").read_text())
    record["network"]["deny"] = ["one.test"]
    home.create("model", ".", "--isolation", isolation, "--no-start", "--hide", "key", "--hold",
                "held", "--deny-write", "docs", "--deny-write", "file", "--deny-write", "absent")
    record["rules"] += json.loads((home.path / "sandboxes/model/sandbox.json").read_text())["rules"]
    (box.folder / "sandbox.json").write_text(json.dumps(record))

    results = verify(home, "broken")
    assert {rule for rule, result in results.items() if result != "held"} == {
        "denyRead key", "denyWrite docs", "denyWrite file", "denyNetwork one.test",
        "allowNetwork one.test", "denyWrite absent", "hold held",
    }
    assert results["denyRead key"] == "failed"


@pytest.mark.parametrize("isolation", ["process", "vm"])
def test_one_run_straight_after_another_is_right_and_makes_no_connection(home, isolation):
    """Each new rule moves the probes to ports that the kernel still remembers for others."""
    home.create("box", ".", "--isolation", isolation)
    for number in range(4):
        home.sbx("policy", "deny", "network", "--sandbox", "box", f"host{number}.test")
        assert set(verify(home, "box").values()) == {"held"}
    assert ".test" not in home.sbx("policy", "log", "box")


def test_a_gateway_that_does_not_answer_proves_no_deny(home):
    box = home.create("cut", ".", "--isolation", "process", "--deny-network", "one.test")
    enter = ["nsenter", "--net", "-t", str(box.pid_of("init"))]
    run_as_root(*enter, "ip", "route", "del", "default")
    assert verify(home, "cut")["denyNetwork one.test"] == "failed"
