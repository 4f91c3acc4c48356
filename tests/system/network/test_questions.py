"""Ask mode: connections that wait for the user."""

import select

import pytest

import libsandbox
from harness import PATIENCE, STORE, until, write_files
from libsandbox import EventKind

ASK = ("--preset", "locked-down", "--network-mode", "ask")
FETCH = "curl -sS https://one.test/"


def questions(home):
    return home.json("policy", "approval", "ls")


def answer(box, script, option):
    with box.home.popen("exec", box.name, "bash", "-c", script) as process:
        (question,) = until(lambda: questions(box.home), "it asks")
        assert question["id"] in process.stderr.readline()
        box.home.sbx("policy", "approval", "respond", question["id"], "--option", option)
        return process.communicate(timeout=PATIENCE)[0]


@pytest.mark.parametrize("isolation", ["vm", "process"])
def test_twenty_parallel_requests_ask_one_question(routed, web, isolation):
    box = routed.create("box", "--isolation", isolation, *ASK)
    web.seen()
    script = f"for n in $(seq 10); do {FETCH} & {FETCH} --noproxy '*' & done; wait"
    with routed.popen("exec", "box", "bash", "-c", script) as process:
        until(lambda: [row["waiting"] for row in questions(routed)] == [20], "all wait", PATIENCE)
        (question,) = questions(routed)
        assert (
            routed.json("policy", "approval", "inspect", question["id"])["host"] == "one.test:443"
        )
        assert web.seen() == []
        routed.sbx("policy", "approval", "respond", question["id"], "--option", "once")
        assert process.communicate(timeout=PATIENCE)[0] == "hello from one.test" * 20
    assert [row["state"] for row in routed.records(type="approval")] == ["pending", "approved once"]
    assert "not approved" in answer(box, FETCH, "dismiss")
    late = routed.attempt("policy", "approval", "respond", question["id"], "--option", "always")
    assert late.returncode == 1 and "no question" in late.stderr


def test_an_answer_lasts_for_the_sandbox_or_for_all(routed):
    routed.sbx("settings", "set", "network.mode", "ask")
    first, second = (routed.create(name, "--isolation", "process") for name in ("first", "second"))
    assert routed.attempt("policy", "check", "network", "one.test").stdout.startswith("ask")
    assert answer(first, FETCH, "sandbox") == first.sh(FETCH) == "hello from one.test"
    assert answer(second, FETCH, "always") == second.sh(FETCH) == "hello from one.test"
    assert routed.wrapped(FETCH) == "hello from one.test"
    assert answer(first, "curl -sS http://one.test/", "once") == "hello from one.test"
    assert "not approved" in answer(first, "curl -sS http://one.test/", "dismiss")


def test_a_question_has_a_deadline_and_a_deny_asks_none(routed):
    result = routed.wrap(f"{FETCH}; curl -sS https://two.test/", *ASK, "--deny-network", "two.test",
                         env={"SBX_TIMEOUT_APPROVAL": "500ms"})
    assert "it was not approved" in result.stdout and "deny rule" in result.stdout
    assert [(row["host"], row["state"]) for row in routed.records(type="approval")] == [
        ("one.test:443", "pending"), ("one.test:443", "expired")
    ]


def test_a_yes_opens_no_private_address(routed, web):
    box = routed.create("box", "--isolation", "process", *ASK)
    assert "private" in answer(box, f"curl -sS http://inner.test:{web.http}/", "once")


def test_strict_mode_refuses_at_once_and_run_lists_what_was_blocked(routed):
    write_files(routed.folder, {"srt.json": {"network": {"strictAllowlist": True}}})
    for flags in ([], ["--network-mode", "ask", "-s", routed.folder / "srt.json"]):
        result = routed.attempt("run", "--isolation", "process", "--name", "box", *flags, "shell",
                                "--", "-c", f"{FETCH}; {FETCH}; curl -sS http://two.test/")
        assert result.stderr.splitlines() == [
            f"sbx: blocked {host}: no rule allows it. To allow it, run on the host: "
            f"sbx policy allow network --sandbox box '{host}'"
            for host in ("one.test:443", "two.test:80")
        ]
        assert routed.records("box", type="approval") == []
        routed.sbx("rm", "box")


def test_python_answers_from_a_handler_of_a_blocking_call(routed):
    def decide(event):
        if event.kind == EventKind.APPROVAL_NEEDED:
            client.network.answer(event.id, "once" if "one" in event.destination else "dismiss")

    client = libsandbox.Client(routed.path, STORE, on_event=decide)
    with client.wrap(routed.workspace, network_mode="ask") as box:
        output = box.run(["curl", "-s", "https://one.test/", "https://two.test/"],
                         capture_output=True, text=True, timeout=PATIENCE).stdout
    assert output.startswith("hello from one.testBlocked")


def test_a_subscriber_hears_of_questions_from_any_sandbox(routed):
    client = libsandbox.Client(routed.path, STORE)
    events = []
    with client.audit.subscribe(events.append), routed.popen("wrap", *ASK, "-c", FETCH) as process:
        while not (asked := [event for event in events if event.kind == EventKind.APPROVAL_NEEDED]):
            assert select.select([client], [], [], PATIENCE)[0]
            client.dispatch()
        assert [row["id"] for row in client.network.approvals()] == [asked[0].id]
        assert asked[0].destination == "one.test:443" and events[0].record["program"] == "bash"
        client.network.answer(asked[0].id, "sandbox")
        assert process.stdout.read() == "hello from one.test"
    assert list((routed.path / "subscribers").iterdir()) == []


def test_a_client_that_gives_up_no_longer_waits(routed):
    box = routed.create("box", "--isolation", "process", "--network-mode", "ask")
    for route in ("", "--noproxy '*'"):
        assert box.attempt(f"curl -m 0.3 {route} https://one.test/").returncode == 28
    until(lambda: routed.json("policy", "approval", "ls")[0]["waiting"] == 0, "nobody waits")
