"""The debug trace."""

import pytest

import libsandbox
from libsandbox import set_log_handler

SECRET = "dummy-secret-0123456789"
REQUEST = 'curl -s -H "Authorization: Bearer $GH_TOKEN" "https://api.github.com/user?key=$PLAIN"'


@pytest.mark.parametrize("words, env", [
    (["-D", "wrap"], {}), (["wrap", "--debug"], {}), (["wrap"], {"SBX_DEBUG": "1"})])
def test_it_shows_the_library_and_the_supervisor_on_stderr_alone(home, words, env):
    result = home.attempt(*words, "--", "sh", "-c", "echo out$SBX_DEBUG; exit 3", env=env)
    assert (result.returncode, result.stdout) == (3, "out\n")
    for step in ("making the sandbox wrap-", "/bwrap", "init is ready", ": exec", "status 3"):
        assert step in result.stderr


@pytest.mark.parametrize("env", [{}, {"SBX_DEBUG": ""}, {"SBX_DEBUG": "0"}])
def test_it_is_off_by_default(home, env):
    assert home.attempt("wrap", "true", env=env).stderr == ""


def test_it_holds_no_secret_variable_argument_or_query(routed):
    steps = [
        ("secret", "set", "github", "--token", SECRET),
        ("create", "--name", "box", "--isolation", "process", "-e", f"PLAIN={SECRET}",
         "--mask-env", "MASKED", "--allow-network", "api.github.com", "shell"),
        ("exec", "-e", f"MORE={SECRET}", "box", "sh", "-c", REQUEST, SECRET),
    ]
    results = [routed.attempt("-D", *step, env={"MASKED": SECRET}) for step in steps]
    trace = "".join(result.stderr for result in results)
    assert [result.returncode for result in results] == [0, 0, 0], trace
    assert '"type":"secret","state":"sent"' in trace and '"path":"/user"' in trace
    assert SECRET not in trace


def test_a_traced_proxy_goes_on_serving(routed):
    with routed.popen("proxy", "-D", "--listen", "127.0.0.1:0") as process:
        address = process.stdout.readline().strip()
        assert routed.json("proxy", "env", "--listen", address)["HTTP_PROXY"].endswith(address)
        assert routed.sbx("policy", "allow", "network", "one.test") is not None
        assert process.poll() is None
        process.terminate()
        assert "from proxy-" in process.stderr.read() and process.wait() == 0


def test_a_sandboxs_text_is_escaped(home):
    result = home.attempt("-D", "wrap", "--", "\x1b[2Jabsent")
    assert result.returncode == 127 and "[2Jabsent" in result.stderr and "\x1b" not in result.stderr


def test_python_gets_it_in_place_of_stderr(home_client, home, monkeypatch, capfd):
    lines = []
    monkeypatch.setenv("SBX_DEBUG", "1")
    set_log_handler(lines.append)
    try:
        with home_client.create("shell", home.workspace, isolation="process", name="box") as box:
            box.run(["true"], check=True)
    finally:
        set_log_handler(None)
    assert "to box: exec" in lines and any(line.startswith("supervisor of box: ") for line in lines)
    assert "debug" not in capfd.readouterr().err
    monkeypatch.delenv("SBX_DEBUG")
    count = len(lines)
    libsandbox.Client()
    assert len(lines) == count
