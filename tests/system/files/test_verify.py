"""`sbx verify`, on rules that hold and on rules that were broken on purpose."""

import json
import socket
import time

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
    assert results.pop("denyWrite later") == "watched" and set(results.values()) == {"held"}
    assert set(results) >= {
        "denyWrite docs", "denyWrite /etc/absent", "denyRead secrets", "allowRead secrets/b",
        "denyRead key", "denyEnv PLAIN", "allowSocket agent", "denyWrite .git/hooks",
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
    write_files(home.workspace, {"key": "dummy", "docs/a": "", "file": "", "kept": ""})
    (home.workspace / "file").chmod(0o444)
    denied = [word for path in ("docs", "file", "kept") for word in ("--deny-write", path)]
    box = home.create("broken", ".", "--isolation", isolation, "--hide", "key", *denied,
                      "--allow-network", "one.test", "--hide-env", "A", "-e", "A=b")
    assert set(verify(home, "broken").values()) == {"held"}

    root = "/share/0" if isolation == "vm" else ""
    pid = box.pid_of("sbx-fs" if isolation == "vm" else "init")
    unmount = """import ctypes, os, sys
libc = ctypes.CDLL(None)
namespace = os.open(sys.argv[1], os.O_RDONLY)
assert libc.setns(namespace, 0) == 0
assert all(libc.umount2(os.fsencode(path), 2) == 0 for path in sys.argv[2:])
# A VM's file server refuses a hidden name that has no mount at all.
key = os.fsencode(sys.argv[2])
assert libc.mount(key, key, None, 4096, None) == 0"""
    paths = [f"{root}{home.workspace}/{name}" for name in ("key", "docs", "file")]
    run_as_root("python3", "-c", unmount, f"/proc/{pid}/ns/mnt", *paths)
    # A VM's file server holds descriptors from those mounts for a moment.
    time.sleep(0.2)
    # The running proxy is not told of this edit.
    record = json.loads((box.folder / "sandbox.json").read_text())
    record["network"]["deny"] = ["one.test"]
    (box.folder / "sandbox.json").write_text(json.dumps(record))

    results = verify(home, "broken")
    assert {rule for rule, result in results.items() if result != "held"} == {
        "denyRead key", "denyWrite docs", "denyWrite file", "denyNetwork one.test",
        "allowNetwork one.test",
    }
    assert results["denyRead key"] == "failed"


def test_a_gateway_that_does_not_answer_proves_no_deny(home):
    box = home.create("cut", ".", "--isolation", "process", "--deny-network", "one.test")
    enter = ["nsenter", "--net", "-t", str(box.pid_of("init"))]
    run_as_root(*enter, "ip", "route", "del", "default")
    assert verify(home, "cut")["denyNetwork one.test"] == "failed"
