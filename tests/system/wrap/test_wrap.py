"""Process sandboxes: their defaults, walls and lifetime."""

import os
import resource
import signal
import socket
import subprocess
from pathlib import Path

import pytest

import libsandbox
from harness import PATIENCE, ROOT, alive, family, process_table, until, write_files
from isolation import IS_PC
from servers import Nginx
from terminals import Terminal


def python(home, source, *flags):
    return home.sbx("wrap", *flags, "python3", "-c", source)


def test_the_folder_and_a_private_temp_are_writable_and_the_rest_is_not(home, tmp_path):
    write_files(home.folder, {"outside": "readable"})
    script = "echo a > here; echo b > /tmp/private; cat /tmp/private ../outside; ls -A /dev/shm"
    assert home.wrapped(script) == "b\nreadable"
    assert (home.workspace / "here").read_text() == "a\n" and not os.path.exists("/tmp/private")
    for path in ("../outside", "../new", "/var/tmp/sbx-new", "/sbx-new", "/dev/sbx-new"):
        assert "Read-only file system" in home.wrap(f"(sh -c 'echo x > {path}')").stderr
    assert home.wrap(f"test -e /tmp/private || test -e {tmp_path}").returncode == 1
    home.wrapped("echo changed > ../outside", "--allow-write", "../outside")
    assert (home.folder / "outside").read_text() == "changed\n"
    assert home.leftovers() == []


def test_credentials_and_our_own_folders_are_hidden(home):
    secrets = dict.fromkeys([".ssh/id_ed25519", ".aws/credentials", ".netrc"], "dummy secret")
    write_files(home.user, secrets | {".vimrc": "plain"})
    home.sbx("settings", "set", "sandbox.disk", "1g")
    script = "cat ~/.ssh/* ~/.aws/* ~/.netrc ~/.vimrc"
    assert home.wrap(script).stdout == "plain"
    assert home.wrap(script, "--allow-read", "~/.aws").stdout == "dummy secretplain"
    assert home.wrapped(f"ls -A {home.path}", "--allow-read", home.path / "settings.json") == ""
    assert home.wrapped("ls -A /run") == ""


def test_variables_are_inherited_unless_they_look_secret(home):
    secret = ["GITHUB_TOKEN", "OPENAI_API_KEY", "AWS_SECRET_ACCESS_KEY", "PGPASSWORD", "my_secret"]
    plain = ["EDITOR", "TOKENIZERS_PARALLELISM", "KEYBOARD", "GIT_CONFIG_KEY_0", "AUTHOR"]
    env = dict.fromkeys(secret + plain + ["https_proxy"], "x") | {"DB": "pg://me:dummy@db/"}

    def names(*flags):
        return {line.split("=")[0] for line in home.wrapped("env", *flags, env=env).splitlines()}

    assert names() & set(env) == {*plain, "https_proxy"} and "SBX_HOME" not in names()
    assert home.wrapped("echo $https_proxy", env=env) == "http://198.18.0.1:3128\n"
    assert names("-e", "DB", "-e", "EDITOR", "--hide-env", "EDITOR") & {"DB", "EDITOR"} == {"DB"}
    assert "=x" not in home.wrap("cat /proc/1/environ", env=env).stdout


def test_status_streams_umask_and_limits_pass(home):
    assert home.wrap("exit 42").returncode == 42 and home.wrap("kill $$").returncode == 143
    assert home.attempt("wrap", "no-such-command").returncode == 127
    assert home.attempt("wrap", "/etc/passwd").returncode == 126
    assert home.wrap("sleep 900", "--timeout", "200ms").returncode == 124
    data = bytes(range(256)) * 9000
    assert home.sbx("wrap", "cat", input=data, text=False) == data
    assert home.sbx("wrap", "printf", "%s|", "$HOME", "-c", "a b") == "$HOME|-c|a b|"
    both = home.wrap("for n in $(seq 200); do echo o; echo e >&2; done", stderr=subprocess.STDOUT)
    assert both.stdout == "o\ne\n" * 200

    def limit():
        os.umask(0o027)
        resource.setrlimit(resource.RLIMIT_NOFILE, (777, 2000))

    assert (
        home.wrapped("umask; ulimit -n; id -u", preexec_fn=limit) == f"0027\n777\n{os.getuid()}\n"
    )


def test_it_starts_in_the_root_folder_without_making_it_writable(home):
    result = home.wrap("pwd; touch /var/tmp/sbx-new", cwd="/")
    assert (result.stdout, result.returncode) == ("/\n", 1)


def test_a_command_has_no_power_over_the_walls(home):
    status = home.wrapped("grep -E 'CapPrm|CapEff|NoNewPrivs' /proc/self/status").split()[1::2]
    assert status == ["0" * 16, "0" * 16, "1"]
    for script in (
        "unshare -U true",
        "mount -o remount,rw /usr",
        "ls /sbx/vault/",
        "readlink /proc/1/fd/0",
        "test -w /proc/sys/kernel/core_pattern",
        "chmod 700 /sbx/vault",
        f"kill -0 {max(os.getpid(), 99)}",
        "touch a; chmod u+s a",
    ):
        assert home.wrap(script).returncode != 0, script
    home.wrapped("kill -KILL 1; sleep 0.1; ls /proc/self/fd/; chmod u+x a")


def test_foreign_system_calls_and_unconfined_sockets_are_refused(home):
    assert python(home, """
import ctypes, errno, socket
def refusal(make, *args):
    try:
        make(*args)
    except OSError as error:
        return errno.errorcode[error.errno]
libc = ctypes.CDLL(None, use_errno=True)
libc.syscall(425, 1, ctypes.create_string_buffer(120))
print(errno.errorcode[ctypes.get_errno()],
      refusal(socket.socket, socket.AF_UNIX, socket.SOCK_DGRAM),
      refusal(socket.socket, socket.AF_UNIX, socket.SOCK_RAW),
      refusal(socket.socketpair, socket.AF_UNIX, socket.SOCK_DGRAM),
      refusal(socket.socket, socket.AF_VSOCK),
      refusal(socket.socketpair), refusal(socket.socket, socket.AF_UNIX, socket.SOCK_SEQPACKET))
""").split() == ["ENOSYS", "EACCES", "EACCES", "EACCES", "EAFNOSUPPORT", "None", "None"]


def test_a_mode_counts_only_for_an_open_that_makes_a_file(home):
    """LeakSanitizer opens folders with whatever is in the mode's register."""
    assert python(home, f"""
import ctypes, os
syscall = ctypes.CDLL(None).syscall
for path, flags in ((b".", os.O_RDONLY | os.O_DIRECTORY), (b"new", os.O_CREAT),
                    (b".", os.O_TMPFILE | os.O_WRONLY)):
    print(*(syscall({257 if IS_PC else 56}, -100, path, flags, mode) >= 0
            for mode in (0o4755, 0o755)))
""").split() == ["True", "True", "False", "True", "False", "True"]


@pytest.mark.skipif(not IS_PC, reason="it is written for x86")
def test_a_call_through_the_32_bit_abi_ends_the_caller(home):
    write_files(home.workspace, {"old.c": 'int main(void) { __asm__("int $0x80" :: "a"(20)); }'})
    assert home.wrap("gcc old.c -o old && ./old").returncode in (128 + signal.SIGSYS, 139)


CONNECT = """
import socket, sys
def reach(path):
    return socket.socket(socket.AF_UNIX).connect_ex(path) == 0
"""


@pytest.fixture
def listen():
    servers = []

    def add(path):
        servers.append(socket.create_server(str(path), family=socket.AF_UNIX, backlog=4096))
        servers[-1].setblocking(False)
        return servers[-1]

    yield add
    for server in servers:
        server.close()


def test_host_sockets_are_out_of_reach_unless_listed(home, listen):
    for path in (home.workspace / "inner", home.folder / "outer", "\0abstract-on-the-host"):
        listen(path)
    source = CONNECT + """
import os
os.symlink("../outer", "/tmp/link"); os.link("inner", "hard")
paths = ["inner", "../outer", "hard", "/proc/self/cwd/../outer", "\\0abstract-on-the-host"]
print(*(int(reach(path)) for path in paths)); os.unlink("hard")"""
    result = home.attempt("wrap", "python3", "-c", source)
    assert result.stdout == "0 0 0 0 0\n"
    assert f"--allow-socket '{home.folder}/outer'" in result.stderr
    assert python(home, source, "--allow-socket", "../outer") == "0 1 0 1 0\n"


def test_sockets_made_inside_work(home):
    python(home, CONNECT + """
import ctypes, multiprocessing, os, threading
for path in ("relative", "/tmp/absolute", "\\0abstract"):
    server = socket.create_server(path, family=socket.AF_UNIX, backlog=0)
    # The second waits for room in the queue, which holds up nobody else.
    assert reach(path)
    late = threading.Thread(target=lambda: reach(path) or os._exit(1))
    late.start()
    with socket.create_server(("127.0.0.1", 3129)) as tcp:
        socket.create_connection(("localhost", 3129))
    server.accept(), server.accept(), late.join()
with multiprocessing.Manager() as manager:
    assert manager.list([7])[0] == 7
ctypes.CDLL(None).prctl(4, 0)  # not dumpable, as ssh-agent is
server = socket.create_server("private", family=socket.AF_UNIX)
assert reach("private")
""")


def test_changing_the_address_during_the_call_gains_nothing(home, listen):
    server = listen(home.workspace / "host")
    write_files(home.workspace, {"race.c": r"""
        #include <pthread.h>
        #include <stdio.h>
        #include <string.h>
        #include <sys/socket.h>
        #include <sys/un.h>
        #include <unistd.h>
        static volatile struct sockaddr_un address = {AF_UNIX, "most"};
        static void *flip(void *unused) { for (;;) address.sun_path[0] ^= 'm' ^ 'h'; }
        int main(void) {
            int own = socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0), made = 0;
            pthread_t thread;
            bind(own, (void *)&address, sizeof address);
            listen(own, 9);
            pthread_create(&thread, NULL, flip, NULL);
            for (int i = 0; i < 1000; i++) {
                int fd = socket(AF_UNIX, SOCK_STREAM, 0);
                made += connect(fd, (void *)&address, sizeof address) == 0;
                close(accept(own, NULL, NULL));
                close(fd);
            }
            printf("%d", made);
        }"""})
    assert 0 < int(home.wrapped("gcc -pthread race.c -o race; ./race")) < 1000
    with pytest.raises(BlockingIOError):
        server.accept()


def test_a_terminal_works_and_nothing_can_be_typed_into_the_callers(home):
    inject = "import fcntl, termios; fcntl.ioctl(0, termios.TIOCSTI, b'x')"
    terminal = Terminal(home, "wrap", "-c", f'stty size; ls /dev/pts; python3 -c "{inject}"; cat')
    terminal.expect(b"31 97\r\n0  ptmx")
    terminal.expect(b"PermissionError")
    terminal.type(b"ready\r")
    terminal.expect(b"ready\r\nready")
    terminal.type(b"\x03")
    assert terminal.finish() == -signal.SIGINT


@pytest.mark.parametrize("ending", ["exit", "sbx", "parent", "supervisor"])
def test_nothing_outlives_the_caller(home, ending):
    sbx = home.program
    home.program = ["sh", "-c", '"$@"; exit', "sh", *sbx]
    caller = home.begin_wrap("setsid nohup sleep 900 > /dev/null 2>&1 & echo started; read")
    home.program = sbx
    supervisor = home.json("ls")[0]["pid"]
    inside = until(lambda: "sleep" in (found := family(supervisor)).values() and found, "it runs")
    (client,) = (pid for pid, (_, parent) in process_table().items() if parent == caller.pid)
    if ending == "exit":
        print(file=caller.stdin, flush=True)
        assert caller.wait(PATIENCE) == 0
        assert not alive(pid for pid, name in inside.items() if name == "sleep")
    else:
        os.kill({"sbx": client, "parent": caller.pid, "supervisor": supervisor}[ending], 9)
    until(lambda: not alive([*inside, client]), "all of it has ended")
    caller.communicate()
    assert home.names() == [] and home.leftovers() == []


def test_there_is_no_network_until_a_host_is_allowed(home):
    server = Nginx(home.folder / "nginx")
    home.env["SBX_NETWORK_CONNECT_TO"] = ",".join(server.routes())
    try:
        refused = home.wrap("curl -sS https://one.test/")
        assert "Blocked by network policy" in refused.stdout
        assert "sbx wrap --allow-network 'one.test:443'" in refused.stderr
        assert home.wrap(f"curl -sS http://127.0.0.1:{server.http}/").returncode == 7
        assert server.log.read_text() == ""
        allowed = ("--allow-network", "one.test")
        script = f"curl -sS --cacert {server.certificate} https://one.test/"
        assert home.wrapped(script, *allowed) == "hello from one.test"
        fetch = "fetch('http://one.test/').then(r => r.text()).then(console.log)"
        assert home.sbx("wrap", *allowed, "node", "-e", fetch) == "hello from one.test\n"
        assert home.wrap("echo > /dev/udp/one.test/9", *allowed).returncode == 1
    finally:
        server.stop()


def test_it_works_where_nested_user_namespaces_are_refused(home):
    # As an ordinary user, for whom bubblewrap's usual set-up needs two.
    limit = 'echo 1 > /proc/sys/user/max_user_namespaces; exec setpriv --ambient-caps=-all "$@"'
    prefix = [
        "unshare",
        "--map-user=4321",
        "--map-group=4321",
        "--keep-caps",
        "sh",
        "-c",
        limit,
        "sh",
    ]
    nested = ["unshare", "--map-root-user"] * 2
    assert subprocess.run([*prefix, *nested, "true"], capture_output=True).returncode == 1
    home.program = [*prefix, *home.program]
    result = home.wrap("id -u; python3 -c 'import os; os.openpty()' && touch here ../there")
    assert result.stdout == "4321\n" and "Read-only" in result.stderr
    assert os.listdir(home.workspace) == ["here"]


def test_an_ordinary_user_owns_what_it_creates_and_cannot_shut_a_folder_on_the_search(home):
    uid = os.getuid()
    write_files(home.workspace, {"shut/.env": "dummy secret", "open/.env": "dummy secret"})
    hide = ("--hide", "**/.env")
    home.wrapped("touch made; chmod 0 shut", *hide)
    assert (home.workspace / "made").stat().st_uid == uid
    script = "chmod 755 shut; cat shut/.env open/.env"
    assert home.wrap(script, *hide).stdout == ""
    (home.workspace / "shut").chmod(0o755)
    assert home.wrap(script).stdout == "dummy secret" * 2


def test_a_missing_dependency_is_an_error_and_nothing_runs(home, mount):
    mount("--bind", "/dev/null", "/usr/bin/bwrap")
    result = home.wrap("touch ran")
    assert result.returncode == 125 and "apt-get install bubblewrap" in result.stderr
    assert os.listdir(home.workspace) == [] and home.leftovers() == []


def test_a_named_process_sandbox_keeps_a_private_home(home):
    home.env["SBX_STORE"] = str(home.folder / "no-image-needed")
    box = home.create("light", ".", "--isolation", "process", "-e", "A=b", env={"OTHER": "x"})
    box.sh("echo kept > ~/note; echo lost > /tmp/note; sleep 900 > /dev/null 2>&1 &")
    assert box.sh("pgrep -c sleep; hostname; echo $A $OTHER", env={"OTHER": "x"}) == "1\nlight\nb\n"
    assert box.sh("uname -r", "--isolation", "process") == os.uname().release + "\n"
    assert "isolation 'process'" in box.attempt("true", "--isolation", "vm").stderr
    assert "no user but you" in box.attempt("true", "-u", "root").stderr
    box.restart()
    assert box.sh("cat ~/note; ls /tmp/note || true") == "kept\n"
    assert (
        home.sbx("run", "--isolation", "process", "shell", "--", "cat", "/sbx/home/note")
        == "kept\n"
    )
    other = home.create("other", "--isolation", "process")
    assert other.sh(f"ls -A ~ {home.path}") == f"/sbx/home:\n\n{home.path}:\n"
    assert "exists with another set of file" in home.attempt("run", "light", "--hide", "x").stderr
    assert (Path(box.inspect()["home"]) / "note").exists() and not home.user.exists()
    box.python(
        "import os\nos.chdir('/sbx/home')\nfor _ in range(3000): os.mkdir('d'); os.chdir('d')"
    )
    box.sh("chmod 0 ~/d")
    home.sbx("rm", "light", "other")
    assert home.leftovers() == [] and not (home.folder / "no-image-needed").exists()


def test_run_never_reuses_a_process_sandbox_for_a_vm(home):
    home.sbx("run", "--isolation", "process", "shell", "--", "true")
    name = home.sbx("create", "--no-start", "shell", ".").strip()
    assert {row["name"]: row["isolation"] for row in home.json("ls")} == {
        "shell-work": "process", name: "vm"
    }


def test_python_wraps_explains_and_verifies(home):
    write_files(home.workspace, {".env": "dummy secret", "plain": "text"})
    script = f"""
import libsandbox
events = []
client = libsandbox.Client(on_event=events.append)
policy = libsandbox.Policy(deny_read=".env", deny_write=["later"])
with client.wrap(policy=policy) as sandbox:
    assert sandbox.run(["cat", ".env", "plain"], capture_output=True).stdout == b"text"
    assert {{row["result"] for row in sandbox.verify()}} == {{"held"}}
    sandbox.run(["touch", "later"])
    with sandbox.spawn(["sh", "-c", "echo e >&2"], merge_output=True) as process:
        assert process.read() == b"e\\n"
refused = [event.path for event in events if event.kind == libsandbox.EventKind.CHANGE_REFUSED]
assert refused == ["{home.workspace}/later"] and client.list() == []
assert "{home.workspace}/.env" in [row["value"] for row in client.explain(policy=policy)]
with client.create("shell", ".", isolation="process", policy=policy, ephemeral=True) as sandbox:
    assert sandbox.run(["cat", ".env"], capture_output=True).returncode == 1
"""
    package = Path(libsandbox.__file__).parents[1]
    env = home.env | {"PYTHONPATH": str(package)}
    subprocess.run(["python3", "-c", script], cwd=home.workspace, env=env, check=True)


def test_the_c_example_checks_and_wraps(home):
    permissions = {"deny": ["Read(./.env)"], "ask": ["Bash(touch *)"]}
    settings = {"permissions": permissions, "sandbox": {"autoAllowBashIfSandboxed": True}}
    write_files(home.workspace, {".claude/settings.json": settings, ".env": "dummy secret"})
    home.program = [ROOT / "build/examples/wrap"]
    assert home.attempt("echo shown; cat .env").stdout == "shown\n"
    result = home.attempt("touch ran")
    assert result.returncode == 125 and "an ask rule matches it" in result.stderr
    assert not (home.workspace / "ran").exists()
