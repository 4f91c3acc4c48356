"""The audit record, and its live stream."""

import fcntl
import hashlib
import json
import os
import signal
import time

import pytest

import libsandbox
from harness import PATIENCE, STORE, until

RULES = ("--preset", "locked-down", "--allow-network", "one.test,two.test",
         "--deny-network", "DELETE one.test /repos/**")


@pytest.fixture
def busy(routed):
    box = routed.create("box", "--isolation", "process", *RULES)
    box.sh("""
        curl -sS 'https://dummy:dummy@one.test/repos;dummy?token=dummy' -d dummy -H 'X-Key: dummy'
        curl -sS -X DELETE https://one.test/repos/a
        curl -sS https://two.test/; curl -sS https://old.test/; curl -sS https://old.test/""")
    return box


def segments(folder):
    return sorted(folder.glob("*.jsonl"))


def test_it_has_each_decision_and_no_secret(busy):
    rows = busy.home.records("box")
    keys = ("type", "decision", "handling", "method", "host", "path", "source", "program")
    assert [" ".join(row[key] for key in keys if key in row) for row in rows] == [
        "start",
        "command bash",
        "connection allow opened one.test:443 sandbox",
        "request allow POST one.test:443 /repos sandbox",
        "connection allow opened one.test:443 sandbox",
        "request deny DELETE one.test:443 /repos/a sandbox",
        "connection allow spliced two.test:443 sandbox",
        *["connection deny old.test:443"] * 2,
    ]
    (segment,) = segments(busy.folder / "audit")
    lines = segment.read_bytes().splitlines()
    assert [row["prev"] for row in rows[1:]] == [
        hashlib.sha256(line).hexdigest() for line in lines[:-1]
    ]
    assert b"dummy" not in segment.read_bytes() + (busy.folder / "logs/supervisor.log").read_bytes()
    assert "request deny DELETE one.test:443 /repos/a: the deny rule" in busy.home.sbx("audit")

    log = busy.home.json("policy", "log", "box")
    assert [(row["host"], row["count"]) for row in log["blocked"]] == [
        ("old.test:443", 2),
        ("one.test:443", 1),
    ]
    assert [row["proxy_type"] for row in log["allowed"]] == ["forward-bypass", "forward"]
    assert "one.test" not in busy.home.sbx("policy", "log", "--limit", "1")

    audit = libsandbox.Client(busy.home.path, STORE).audit
    assert audit.records("box") == rows and audit.summary()["blocked"] == log["blocked"]
    assert audit.verify() == [{"name": "box", "ok": True, "records": len(rows), "problem": None}]


def test_verify_finds_every_edit_removal_and_cut(busy):
    home = busy.home
    home.sbx("stop", "box")
    (segment,) = segments(busy.folder / "audit")
    lines = segment.read_text().splitlines(keepends=True)
    damaged = [lines[::-1], [*lines[:-1], lines[-1][:30]], [*lines, lines[-1]]]
    for at, line in enumerate(lines):
        before, after = lines[:at], lines[at + 1:]
        damaged += [before, before + after, [*before, line.replace('"box"', '"fox"'), *after]]
    for text in damaged:
        segment.write_text("".join(text))
        result = home.attempt("audit", "verify", "box", "--json")
        assert result.returncode == 1 and json.loads(result.stdout)[0]["problem"], text

    segment.write_text("".join(lines))
    home.sbx("audit", "verify", "box")
    segment.write_text("".join(lines[:-2]))
    busy.sh("true")
    assert "missing" in home.attempt("audit", "verify").stdout
    (segment.parent / "head").unlink()
    assert home.attempt("audit", "verify", "box").returncode == 1


def test_a_lost_head_stays_visible(busy):
    folder = busy.folder / "audit"
    busy.home.sbx("stop", "box")
    (folder / "head").unlink()
    busy.sh("true")
    busy.home.sbx("stop", "box")
    assert busy.home.attempt("audit", "verify", "box").returncode == 1
    for path in folder.iterdir():
        path.unlink()
    assert busy.home.attempt("audit", "verify", "box").returncode == 1


def test_a_flood_pushes_out_no_other_run_and_none_of_its_first_refusals(routed):
    routed.sbx("settings", "set", "audit.max_size", "1m")
    routed.wrapped("curl -s https://earlier.test/ || true", *RULES)
    routed.wrapped("curl -s http://first.test/; h2load -n 9000 -m 10 https://one.test/;"
                   "curl -s http://amid.test/; h2load -n 4000 -m 10 https://one.test/;"
                   "curl -s http://two.test/", *RULES)
    rows = routed.records("wrap")
    hosts = [row.get("host", "").split(":")[0] for row in rows]
    assert {"earlier.test", "first.test", "amid.test"} < set(hosts) and hosts[-1] == "two.test"
    files = sorted((routed.path / "audit/wrap").rglob("*.jsonl"))
    assert sum(file.stat().st_size for file in files) < 1.4 * 2**20
    assert [row["type"] for row in rows].count("overflow") == 1
    routed.sbx("audit", "verify", "wrap")
    files[-2].unlink()
    assert "missing" in routed.attempt("audit", "verify", "wrap").stdout


@pytest.mark.parametrize("name", ["box", "audit"])
def test_a_removed_sandboxs_record_stays_for_30_days(routed, name):
    run = ("run", "--name", name, "shell", "--isolation", "process", *RULES, "--", "curl", "-s")
    routed.sbx(*run, "http://first.test/")
    routed.sbx("rm", name)
    routed.sbx("run", "--rm", *run[1:], "http://second.test/")
    for names in ([], [name]):
        assert [row["host"] for row in routed.records(*names, decision="deny")] == [
            "first.test:80", "second.test:80"]
    routed.sbx("audit", "verify")
    assert routed.leftovers() == []
    for folder, days in zip(sorted(routed.path.glob("audit/removed/*")), (31, 29)):
        folder.rename(folder.with_name(f"{int(time.time() - days * 86400)}000000-{name}"))
    assert [row["host"] for row in routed.records(decision="deny")] == ["second.test:80"]


def test_a_reader_that_keeps_the_lock_holds_up_no_request(busy):
    with open(busy.folder / "audit/head", "r+") as head:
        fcntl.flock(head, fcntl.LOCK_EX)
        busy.sh("for i in 1 2 3; do curl -sS http://two.test/; sleep .2; done")
    until(lambda: len(busy.home.records("box", type="request", host="two.test:80")) == 3,
          "the records are written")


def test_parallel_and_killed_writers_keep_one_chain(routed):
    script = "curl -sS 'http://one.test/?[1-50]'"
    for process in [routed.popen("wrap", *RULES, "-c", script) for _ in range(6)]:
        process.communicate(timeout=PATIENCE)
    assert len(routed.records("wrap", type="request")) == 300
    with routed.begin_wrap("echo; h2load -n 900000 https://one.test/", *RULES) as process:
        until(lambda: len(routed.records("wrap")) > 500, "it writes")
        os.kill(routed.json("ls")[0]["pid"], signal.SIGKILL)
        process.wait(PATIENCE)
    routed.wrapped("true")
    assert routed.json("audit", "verify", "wrap")[0]["ok"]


def test_events_streams_it_and_the_sandboxs_text_is_escaped(routed):
    script = r"""
        curl -sS -X DELETE --path-as-is 'http://one.test/repos/%1b[2J%0a' -g >/dev/null
        printf 'DELETE /repos/\302\233\342\200\256\377"\\ HTTP/1.0\r\n\r\n' |
            socat - tcp:one.test:80 >/dev/null
        """
    watchers = [routed.popen("events", *flags) for flags in ([], ["--json", "wrap"], ["other"])]
    for watcher in watchers:
        watcher.stderr.readline()
    told = routed.wrap(script, *RULES).stderr
    routed.attempt("wrap", "\033[2Jprogram")
    stored = routed.sbx("audit", "--json")
    plain, live = ("".join(w.stdout.readline() for _ in stored.splitlines()) for w in watchers[:2])
    for watcher in watchers:
        watcher.terminate()
    assert [watcher.communicate()[0] for watcher in watchers] == [""] * 3
    assert live == stored and plain == routed.sbx("audit") and told.count("blocked DELETE") == 2
    assert all(line.isprintable() for line in (told + live + plain).split("\n"))
    assert json.loads(live.splitlines()[-1])["program"].endswith("[2Jprogram")
