"""The command line: bad input, settings, diagnose and the store."""

import json
import os
import re
import subprocess

import pytest

from harness import ROOT, STORE

COMMANDS = ("run create exec wrap ls inspect start stop rm prune policy verify settings prepare "
            "diagnose version audit events proxy secret kit template volume df jobs logs wait "
            "attach kill cp mount umount ports agents skills mcp setup snapshot fork pool stats "
            "tui completion diff history undo redo apply discard").split()

BAD_INPUT = [
    (["--name", "x"], "not a sandbox name"),
    (["--name", "../up"], "not a sandbox name"),
    (["--name", "a" * 64], "not a sandbox name"),
    (["--name", "a\x1b[2J\nb"], r"a\x1b[2J\nb"),
    (["--name", "default"], "reserved"),
    (["--name"], "--name needs a value"),
    (["missing"], "No such file"),
    (["/etc/passwd"], "must be a folder"),
    (["/"], "devices or processes"),
    (["/usr"], "needs its own /usr"),
    ([".:/proc/x"], "needs its own /proc/x"),
    ([".:rx"], "not PATH[:/TARGET][:ro|:rw]"),
    ([".", ".:/other:ro"], "both read-only and writable"),
    ([".", "."], "already shared"),
    ([str(STORE)], "keeps its own files"),
    (["--memory", "lots"], "not a size"),
    (["--memory", "1024"], "not a size"),
    (["--memory", "-1g"], "not a size"),
    (["--memory", "1m"], "memory must be from 256"),
    (["--memory", "900t"], "memory must be from 256"),
    (["--disk", "0g"], "disk size must be"),
    (["--disk", "1k"], "'1k' is less than 1 MiB"),
    (["--disk", "9" * 30 + "g"], "not a size"),
    (["--cpus", "0"], "CPUs must be from 1"),
    (["--cpus", "1.5"], "whole number"),
    (["--cpus", "4294967297"], "whole number"),
    (["--preset", "ajar"], "unknown preset 'ajar'"),
    (["--allow-network", "https://a.test/"], "not a URL"),
    (["--allow-network", "::1:443"], "ambiguous"),
    (["--deny-network", "a.test:0"], "port must be"),
    (["--deny-network", ""], "empty"),
    (["-e", "=x"], "not a variable name"),
    (["--env-file", "missing"], "does not exist"),
    (["--env-file", "/dev/zero"], "over the limit"),
    (["--env-file", "/bin/true"], "not UTF-8"),
    (["--env-file", "/etc/passwd"], "line 1: expected NAME=VALUE"),
    (["--isolation", "none"], "vm or process"),
    (["--isolation", "process", "--memory", "1g"], "cannot limit"),
    (["--isolation", "process", ".:/elsewhere"], "in its own place"),
    (["-p", "70000"], "from 1 to 65535"),
    (["-p", "53/udp"], "only TCP"),
    (["-p", "example.test:1:2"], "no IP address"),
    (["-p", "::1:80:80"], "HOST_IP"),
    (["--skills", "all"], "off, readonly or readwrite"),
    (["--static-mcp", "missing"], "no MCP server"),
    (["--branch", "b"], "in no git repository"),
    (["--branch=-b"], "no name for a branch"),
    (["--branch", "b", "--clone"], "not both"),
    (["--hide", ""], "empty"),
    (["--hide", "$HOME/.env"], "only ~/ is expanded"),
    (["--hide", "*.{pem,key}"], "one rule for each"),
    (["--deny-write", "*/../x"], "cannot follow a wildcard"),
    (["--hide-env", "A=b"], "not a variable name"),
    (["-s", "missing.json"], "does not exist"),
    (["--frobnicate"], "unknown option --frobnicate"),
    (["--mem", "1g"], "unknown option --mem"),
    (["-Z"], "unknown option -Z"),
]


@pytest.mark.parametrize("args, cause", BAD_INPUT)
def test_bad_input_gets_one_line_and_leaves_nothing(home, args, cause):
    for command, statuses in (("run", {125}), ("create", {1, 2})):
        result = home.attempt(command, "shell", *args)
        assert result.returncode in statuses and result.stdout == ""
        assert result.stderr.startswith("sbx: ") and result.stderr.count("\n") == 1
        assert cause in result.stderr
    assert os.listdir(home.folder) == ["work"]


@pytest.mark.parametrize(
    "args, status, cause",
    [
        (["frobnicate"], 2, "unknown command 'frobnicate'; see"),
        (["rnu"], 2, "did you mean 'run'"),
        (["LS"], 2, "did you mean 'ls'"),
        (["verison"], 2, "did you mean 'version'"),
        (["help", "snap"], 2, "did you mean 'snapshot'"),
        (["policy", "alow", "network"], 2, "did you mean 'allow'"),
        (["ls", "--jsno"], 2, "did you mean '--json'"),
        (["x" * 5000], 2, "unknown command"),
        (["tui"], 2, "needs a terminal"),
        (["completion", "csh"], 2, "bash, zsh or fish"),
        (["create", "nobody"], 2, "unknown agent 'nobody' (known: claude, "),
        (["run", "nobody"], 125, "unknown agent"),
        (["run"], 125, "expected an agent"),
        (["run", "shell", "uname", "-r"], 125, "go after --"),
        (["run", "--name", "absent"], 125, "no sandbox is named"),
        (["exec", "absent"], 125, "expected a command"),
        (["exec", "--timeout", "soon", "absent", "true"], 125, "not a duration"),
        (["wrap"], 125, "either -c STRING or a command"),
        (["wrap", "-c", "true", "true"], 125, "either -c STRING or a command"),
        (["verify", "absent"], 1, "no sandbox is named"),
        (["verify", "absent", "--hide", "x"], 2, "either a sandbox or rules"),
        (["policy", "check", "command"], 2, "expected policy check command"),
        (["stop"], 2, "expected SANDBOX"),
        (["stop", "absent"], 1, "no sandbox is named"),
        (["inspect", "../x"], 2, "not a sandbox name"),
        (["rm"], 2, "either sandboxes or --all"),
        (["ls", "extra"], 2, "unexpected argument"),
        (["ls", "--json=yes"], 2, "takes no value"),
        (["ls", "--format", "xml"], 2, "table or json"),
        (["prune", "--filter", "since=1h"], 2, "until=DURATION"),
        (["policy", "allow", "network", "a.test", "--sandbox", "absent"], 1, "no sandbox"),
        (["settings", "get", "nothing"], 1, "no setting is named"),
        (["settings", "set", "vm.accel", "warp"], 2, "auto, kvm or tcg"),
        (["settings", "set", "network.connect_to", "a.test=1"], 2, "HOST:PORT=ADDRESS:PORT"),
    ],
)
def test_misuse_of_other_commands(home, args, status, cause):
    result = home.attempt(*args)
    assert result.returncode == status
    assert cause in result.stderr and result.stderr.count("\n") == 1
    assert os.listdir(home.folder) == ["work"]


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_and_option_is_in_the_help_and_the_manual(home, command):
    assert f"\n  {command} " in home.sbx("--help")
    text = home.sbx(command, "--help")
    assert f"Example:\n  sbx {command}" in text
    manual = (ROOT / "docs/reference/cli.md").read_text()
    assert f"`sbx {command}" in manual
    assert [flag for flag in re.findall(r"--[a-z-]+", text) if flag not in manual] == []


def test_no_command_is_left_out_of_that_test(home):
    assert sorted(re.findall(r"^  (\w+) ", home.sbx("--help"), re.M)) == sorted(COMMANDS)


def test_a_command_that_is_taken_for_a_path_gets_a_hint(home):
    assert "put -- before it" in home.refusal("run", "shell", "ls")
    assert "--" not in home.refusal("run", "shell", "absent-folder")


def test_version_and_an_empty_listing(home):
    assert home.sbx("version") == f"sbx {home.json('version')['version']}\n"
    assert home.json("ls") == [] and home.sbx("ls").split()[0] == "SANDBOX"


def test_listings(box):
    (row,) = box.home.json("ls")
    assert (row["name"], row["agent"], row["status"]) == ("shared", "shell", "running")
    assert row["workspaces"] == [str(box.workspace)] and row["env_names"] == ["GREETING"]
    cells = box.home.sbx("ls").splitlines()[1].split()
    emulated = ["(emulated)"] * (box.inspect()["accelerator"] == "tcg")
    assert cells == ["shared", "shell", "vm", "running", *emulated, str(box.workspace)]
    assert re.search(rf"Supervisor +{row['pid']}", box.home.sbx("inspect", "shared"))


def test_a_variable_beats_a_stored_setting_which_beats_the_default(home):
    assert home.sbx("settings", "get", "sandbox.disk") == "20g\n"
    home.sbx("settings", "set", "sandbox.disk", "2G")
    assert home.create("small", "--no-start").inspect()["disk_mib"] == 2048
    row = home.json("settings", "get", "sandbox.disk", env={"SBX_SANDBOX_DISK": "3g"})
    assert (row["value"], row["source"]) == ("3g", "env")
    home.sbx("settings", "unset", "sandbox.disk")
    assert home.sbx("settings", "get", "sandbox.disk") == "20g\n"
    manual = (ROOT / "docs/reference/cli.md").read_text()
    assert all(f"`{row['key']}`" in manual for row in home.json("settings", "ls"))


def test_a_settings_file_edited_by_hand(home):
    home.path.mkdir()
    path = home.path / "settings.json"
    path.write_bytes(b'\xef\xbb\xbf{"version": 1,\r\n"timeout.stop": 9, "vm.accel": "TCG", "x": 1}')
    assert home.sbx("settings", "get", "vm.accel") == "tcg\n"
    home.sbx("settings", "set", "sandbox.disk", "1g")
    assert json.loads(path.read_text()).items() >= {"x": 1, "timeout.stop": 9}.items()

    path.write_text('{"version": 1, "vm.accel": "warp"}')
    assert f"vm.accel, from {path}" in home.attempt("create", "shell").stderr
    home.sbx("settings", "unset", "vm.accel")

    for text, cause in (('{"version": 2}', "newer"), ("{", "not valid"), ("[" * 99999, "nested")):
        path.write_text(text)
        assert cause in home.attempt("settings", "set", "vm.accel", "tcg").stderr
        assert path.read_text() == text


def test_settings_written_at_once_all_stay(home):
    keys = ["timeout.boot", "timeout.build", "timeout.request", "timeout.stop"]
    for writer in [home.popen("settings", "set", key, "77s") for key in keys]:
        writer.communicate()
    assert [home.sbx("settings", "get", key) for key in keys] == ["77s\n"] * 4


def test_the_xdg_folders_are_the_default(home):
    del home.env["SBX_HOME"]
    home.sbx("settings", "set", "sandbox.disk", "1g", env={"XDG_CONFIG_HOME": str(home.folder)})
    home.create("placed", "--no-start")
    assert (home.folder / "libsandbox/settings.json").exists()
    sandboxes = home.folder / "user/.local/state/libsandbox/sandboxes"
    assert (sandboxes / "placed").stat().st_mode & 0o777 == 0o700


def test_the_default_image_is_an_oci_image_that_others_read(home):
    source = f"oci:{STORE}:{home.create('any', '--no-start').inspect()['image']}"
    config = json.loads(subprocess.check_output(["skopeo", "inspect", "--config", source]))
    assert (config["os"], config["config"]["User"]) == ("linux", "agent")
    # Copying checks each blob against its digest.
    copy = ["skopeo", "--insecure-policy", "copy", "-q", source, f"dir:{home.folder}/copy"]
    subprocess.run(copy, check=True)
