"""Commands: status, streams, signals and environment."""

import os
import random
import signal
import subprocess

import pytest

import libsandbox
from harness import PATIENCE, STORE, until
from isolation import ARCHITECTURE


def test_the_guest_has_its_own_kernel_and_the_promised_tools(box):
    assert box.sh("uname -r").strip().endswith(f"-cloud-{ARCHITECTURE}")
    assert box.sh("cat /proc/sys/kernel/random/boot_id") != open(
        "/proc/sys/kernel/random/boot_id"
    ).read()
    assert box.sh("id -un; id -u; sudo id -u; hostname").split() == ["agent", "1000", "0", "shared"]
    assert box.sh(". /etc/os-release; echo $VERSION_ID") == "13\n"
    assert len(box.sh("type -P bash git curl python3 ssh").split()) == 5
    assert int(box.sh("grep -c BEGIN /etc/ssl/certs/ca-certificates.crt")) > 100
    assert box.sh("stat -c %G:%a /etc/shadow") == "shadow:640\n"
    assert "bridge" in box.sh("sudo modprobe bridge; lsmod")


@pytest.mark.parametrize("status", [0, 1, 42, 125, 255])
def test_exit_status_passes(box, status):
    result = box.attempt(f"exit {status}")
    assert (result.returncode, result.stdout, result.stderr) == (status, "", "")


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGKILL, signal.SIGSEGV])
def test_death_by_signal_is_128_plus_its_number(box, number):
    assert box.attempt(f"kill -{number} $$").returncode == 128 + number


@pytest.mark.parametrize(
    "args, status, cause",
    [
        (["shared", "no-such-command"], 127, "no-such-command: command not found"),
        (["shared", "/etc/passwd"], 126, "Permission denied"),
        (["-w", "/nowhere", "shared", "true"], 125, "/nowhere"),
        (["-u", "nobody-here", "shared", "true"], 125, "no user 'nobody-here'"),
        (["absent", "true"], 125, "no sandbox is named 'absent'"),
    ],
)
def test_a_command_that_cannot_start(box, args, status, cause):
    result = box.home.attempt("exec", *args)
    assert result.returncode == status
    assert cause in result.stderr and result.stderr.count("\n") == 1


def test_binary_data_passes_exactly_on_each_stream(box):
    data = random.Random(1).randbytes(6_000_000)
    result = box.attempt("tee /dev/stderr", "-i", input=data, text=False)
    assert result.returncode == 0
    assert result.stdout == data and result.stderr == data


def test_arguments_stay_as_they_are(box):
    args = [b"", b"a b", b"$(id)", b"--json", b"\xff\n", b"x" * 100_000]
    output = box.home.sbx("exec", box.name, "--", "printf", r"%s\0", *args, text=False)
    assert output.split(b"\0")[:-1] == args


def test_input_ends_when_stdin_is_closed_empty_or_not_asked_for(box):
    assert box.sh("wc -c", "-i", preexec_fn=lambda: os.close(0)) == "0\n"
    assert box.sh("wc -c", "-i", input="") == "0\n"
    with open(os.devnull, "w") as unreadable:
        assert box.sh("wc -c", "-i", stdin=unreadable) == "0\n"
    assert box.sh("wc -c", input="not asked for") == "0\n"
    assert box.home.sbx("run", "shell", "--", "wc", "-c", input="four") == "4\n"


def test_a_command_may_leave_its_input_unread(box):
    assert box.sh("head -c 2", "-i", input="x" * 5_000_000) == "xx"


def test_a_reader_that_goes_away_gives_sigpipe(box):
    with box.begin("exec yes") as process:
        process.stdout.close()
        assert process.wait(PATIENCE) == 128 + signal.SIGPIPE


def test_output_that_cannot_be_written_is_an_error(box):
    with open("/dev/full", "w") as full:
        result = box.attempt("echo lost", stdout=full)
    assert result.returncode == 125 and "No space left" in result.stderr


@pytest.mark.parametrize("name", ["INT", "TERM", "HUP", "USR1"])
def test_signals_reach_the_command(box, name):
    script = f"trap 'echo got {name}; exit 7' {name}; echo ready; while :; do sleep 0.1; done"
    number = getattr(signal, "SIG" + name)
    with box.begin(script, preexec_fn=lambda: signal.signal(number, signal.SIG_DFL)) as process:
        process.send_signal(number)
        assert process.stdout.read() == f"got {name}\n"
        assert process.wait(PATIENCE) == 7


def test_a_timeout_kills_the_command_and_its_children(box):
    result = box.attempt("set -m; sleep 7001 & sleep 7001", "--timeout", "1s")
    assert result.returncode == 124 and "timed out after 1s" in result.stderr
    until(lambda: box.attempt("pgrep -xf 'sleep 7001'").returncode == 1, "both have gone")


def test_a_command_ends_when_its_client_is_killed(box):
    with box.begin("trap '' HUP; echo ready; exec sleep 7002") as process:
        until(lambda: box.attempt("pgrep -xf 'sleep 7002'").returncode == 0, "it runs")
        process.kill()
    until(lambda: box.attempt("pgrep -xf 'sleep 7002'").returncode == 1, "it has gone")


def test_a_background_server_outlives_its_command_and_may_go_on_logging(box):
    loop = "until [ -e /tmp/go ]; do sleep 0.1; done; echo late && touch /tmp/survived"
    assert box.sh(f"({loop}) & echo done") == "done\n"
    box.sh("touch /tmp/go")
    until(lambda: box.attempt("test -e /tmp/survived").returncode == 0, "it has logged")


def test_unread_output_blocks_no_other_exec(box):
    stalled = [box.begin("echo ready; head -c 20000000 /dev/zero") for _ in range(3)]
    assert box.sh("head -c 3000000 /dev/zero | wc -c") == "3000000\n"
    assert [process.poll() for process in stalled] == [None] * 3
    for process in stalled:
        with process:
            assert len(process.stdout.read()) == 20_000_000


def test_a_timeout_holds_while_a_pipe_is_full(box):
    with box.home.popen("exec", "--timeout", "2s", box.name, "yes") as process:
        assert process.wait(PATIENCE) == 124


def test_commands_are_scheduled_as_usual_though_init_is_not(box):
    assert "SCHED_BATCH" in box.sh("chrt -p 1") and "SCHED_OTHER" in box.sh("chrt -p $$")


def test_user_and_working_folder(box):
    assert box.sh("pwd") == f"{box.workspace}\n"
    assert box.sh("echo $(id -u) $HOME $PWD", "-u", "root", "-w", "/var") == "0 /root /var\n"
    assert box.sh("echo $(id -u):$(id -g)", "-u", "4242:sudo") == "4242:27\n"
    (box.workspace / "below").mkdir()
    assert box.sh("pwd", "-w", "below") == f"{box.workspace}/below\n"


def variables(text):
    return dict(line.split("=", 1) for line in text.splitlines())


def test_only_named_host_variables_enter(box):
    host = {"CANARY": "dummy-1", "NAMED": "dummy-2", "TERM": "dummy-3", "LANG": "dummy-4"}
    flags = ["-e", "NAMED", "-e", "UNSET", "-eX=a=b"]
    inside = variables(box.home.sbx("exec", *flags, box.name, "env", env=host))
    assert [name for name in inside if "dummy" in inside[name]] == ["NAMED"]
    assert (inside["X"], inside["GREETING"]) == ("a=b", "hello")
    assert not {"UNSET", "SBX_HOME", "SBX_STORE"} & set(inside)


def test_run_exec_and_the_library_give_one_environment(box):
    by_exec = variables(box.home.sbx("exec", box.name, "env"))
    assert by_exec["WORKSPACE_DIR"] == str(box.workspace)
    assert (by_exec["SANDBOX_NAME"], by_exec["HOME"]) == ("shared", "/home/agent")
    assert variables(box.home.sbx("run", "shell", "--", "env")) == by_exec
    sandbox = libsandbox.Client(box.home.path, STORE).open(box.name)
    assert variables(sandbox.run(["env"], capture_output=True, text=True).stdout) == by_exec
    by_login_shell = variables(box.home.sbx("run", "shell", "--", "-c", "env"))
    assert by_exec.items() <= by_login_shell.items()


@pytest.mark.parametrize(
    "encoding, newline", [("utf-8", "\n"), ("utf-8-sig", "\r\n"), ("utf-16", "\r\n")]
)
def test_env_file(box, tmp_path, encoding, newline):
    path = tmp_path / "env"
    path.write_text("export A='é # kept' # not\n\n# comment\n  B=\nNAMED",
                    encoding=encoding, newline=newline)
    output = box.sh('echo "$A|${B-unset}|$NAMED"', "--env-file", path, env={"NAMED": "dummy"})
    assert output == "é # kept||dummy\n"


@pytest.mark.vm
def test_the_sandbox_works_after_its_network_is_torn_down(home):
    box = home.create("offline")
    box.sh("sudo ip link set eth0 down; sudo ip link set lo down")
    assert box.sh("pwd") == "/home/agent/workspace\n"


def test_a_stranger_in_another_user_namespace_is_turned_away(box):
    command = ["unshare", "--map-root-user", *box.home.program, "exec", box.name, "true"]
    result = subprocess.run(command, env=box.home.env, capture_output=True, text=True)
    assert result.returncode == 125 and "serves only" in result.stderr
    assert subprocess.run(command[2:], env=box.home.env).returncode == 0


def test_an_env_file_is_read_as_compose_does(home):
    (home.workspace / ".env").write_text(
        "export A=\"two words\" # a note\nB='$A #'\nC=${A}s # more\nD=\"x\\ny\"\n")
    assert home.wrapped('printf "%s|" "$A" "$B" "$C" "$D"', "--env-file", ".env") == (
        "two words|$A #|two wordss|x\ny|")
