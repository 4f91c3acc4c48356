"""cp, ports, SSH and templates."""

import os
import random
import socket
import stat
import subprocess
import urllib.request
from contextlib import suppress
from pathlib import Path


import pytest

import libsandbox
from harness import PATIENCE, until, write_files
from isolation import as_root, needs_real_root
from oci import skopeo
from servers import accepts, free_port

SERVE = "cd $(mktemp -d); echo served >index.html; exec python3 -m http.server -b 127.0.0.1 {}"


def fetch(port, host="127.0.0.1"):
    try:
        return urllib.request.urlopen(f"http://{host}:{port}/", timeout=PATIENCE).read()
    except OSError:
        return None


def describe(folder):
    return {
        path.relative_to(folder): os.readlink(path) if path.is_symlink() else (
            path.stat().st_mode, int(path.stat().st_mtime), path.is_file() and path.read_bytes())
        for path in folder.rglob("*")}


def test_a_tree_goes_in_and_comes_out_the_same(either, tmp_path):
    home, source = either.home, tmp_path / "tree"
    write_files(source, {"a b/-ü\n": "text", "empty": "", "run": "#!/bin/sh"})
    (source / "large").write_bytes(random.Random(1).randbytes(20 << 20))
    (source / os.fsdecode(b"\xff")).write_text("any bytes")
    (source / "run").chmod(0o755)
    (source / "link").symlink_to("/etc/passwd")
    os.utime(source / "empty", (5, 5))
    home.sbx("cp", source, "box:/tmp")
    either.sh("test -O /tmp/tree/large; test -L /tmp/tree/link")
    home.sbx("cp", "box:/tmp/tree", tmp_path / "renamed")
    home.sbx("cp", "box:/tmp/tree", tmp_path / "renamed")
    assert describe(tmp_path / "renamed/tree") == describe(source)
    home.sbx("cp", f"{source}/a b/.", "box:")
    assert (either.workspace / "-ü\n").read_text() == "text"
    home.sbx("cp", "-L", "box:/tmp/tree/link", tmp_path / "followed")
    assert (tmp_path / "followed").read_text().startswith("root:")
    either.sh("cd /tmp/tree; ln run twin")
    home.sbx("cp", "--in-place", source / os.fsdecode(b"\xff"), "box:/tmp/tree/run")
    assert either.sh("test -x /tmp/tree/run; cat /tmp/tree/twin") == "any bytes"
    assert "regular files" in home.refusal("cp", "--in-place", source, "box:/tmp/other")
    assert "copy a file into" in home.refusal("cp", "--in-place", "box:/tmp/tree/run", tmp_path)
    for args, cause in (
        (("box:/missing", tmp_path), "No such file"), ((tmp_path / "no", "box:"), "No such file"),
        ((source, "box:/no/such"), "no folder"), (("box:/tmp/tree", source / "run"), "Not a dir"),
        (("a", "b"), "one side"), (("box:a", "box:b"), "one side"),
    ):
        assert cause in home.refusal("cp", *args)
    assert (source / "run").read_text() == "#!/bin/sh"


def test_copying_out_writes_nothing_outside_and_nothing_special(either, tmp_path):
    home, outside, out = either.home, tmp_path / "outside", tmp_path / "out"
    write_files(outside, {"victim": "intact"})
    out.mkdir()
    as_root = ["-u", "root"] * (either.inspect()["isolation"] == "vm")
    either.sh(f"""mkdir /tmp/bad; cd /tmp/bad; echo x >linked; echo x >suid; mkfifo pipe
        chmod 6755 suid || true; mknod device c 1 3 || true; ln -s {outside} way""", *as_root)
    os.link(outside / "victim", out / "linked")
    home.sbx("cp", "box:/tmp/bad/.", out)
    assert sorted(os.listdir(out)) == ["linked", "suid", "way"]
    assert not (out / "suid").stat().st_mode & (stat.S_ISUID | stat.S_ISGID)
    either.sh("cd /tmp/bad; rm way; mkdir way; echo x >way/victim", *as_root)
    assert "cannot write" in home.refusal("cp", "box:/tmp/bad/.", out)

    either.sh(f"ln -s {outside} planted")
    assert "could have made" in home.refusal("cp", "box:/tmp/bad/way/victim", "planted")
    assert "could have made" in home.refusal("cp", "planted/victim", "box:/tmp")
    assert describe(outside).popitem()[1][2] == b"intact" and len(os.listdir(outside)) == 1


def test_a_folder_that_is_swapped_for_a_link_during_the_copy_leads_nowhere(either, tmp_path):
    home = either.home
    either.sh("mkdir -p /tmp/race/d raced; cd /tmp/race/d; touch $(seq 300)")
    job = either.sh(f"""cd raced; set +e; while :; do
        mv d d$RANDOM; ln -s {tmp_path} d; sleep .003; rm -f d; mkdir d; sleep .003; done""", "-d")
    results = {home.attempt("cp", "box:/tmp/race/d", "raced").returncode for _ in range(15)}
    home.sbx("kill", "box", job.strip())
    assert results <= {0, 1} and any((either.workspace / "raced").glob("d*/300"))
    assert os.listdir(tmp_path) == []


def test_a_port_is_on_loopback_lasts_and_can_be_taken_back(either):
    home, fixed = either.home, free_port()
    either.sh(SERVE.format(8000), "-d")
    rows = home.json("ports", "box", "--publish", "8000", "--publish", f"{fixed}:8000/tcp")
    assert [row["host_ip"] for row in rows] == ["127.0.0.1", "127.0.0.1", "::1"]
    chosen = rows[0]["host_port"]
    assert until(lambda: fetch(chosen), "it serves") == b"served\n" == fetch(fixed, "[::1]")
    assert fetch(chosen, "127.0.0.2") is None
    either.restart()
    either.sh(SERVE.format(8000), "-d")
    until(lambda: fetch(chosen) and fetch(fixed), "it serves again")
    with socket.create_server(("127.0.0.1", 0)) as taken:
        busy = f"{taken.getsockname()[1]}:8000"
        said = home.refusal("port", "publish", "box", busy)
        assert "in use" in said and "unpublish" not in said
    home.sbx("stop", "box")
    with socket.create_server(("127.0.0.1", fixed)):
        assert f"--unpublish {fixed}:8000/tcp" in home.refusal("start", "box")
    home.sbx("start", "box")
    home.sbx("port", "unpublish", "box", f"{fixed}:8000")
    assert not accepts(fixed)
    assert [row["host_port"] for row in home.json("ports", "box")] == [chosen]
    home.sbx("ports", "box", "--unpublish", "8000")
    assert not accepts(chosen) and "not published" in home.refusal("port", "unpublish", "box", "1")


def test_ssh_scp_sftp_and_forwarding_work_and_no_key_comes_along(either, tmp_path):
    home, config = either.home, tmp_path / "config"
    own = "SendEnv *\nHost mine\n  Port 2\n"
    config.write_text(own)
    for _ in range(2):
        home.sbx("setup", "ssh", "--config", config)
    env = {"PATH": os.defpath, "ANTHROPIC_API_KEY": "dummy", "LC_KEY": "dummy"}

    def run(program, *args, **options):
        return subprocess.run([program, "-F", config, *args], env=env, capture_output=True,
                              timeout=PATIENCE, **options)

    data = random.Random(2).randbytes(8 << 20)
    result = run("ssh", "box.sbx", "cat; echo err >&2; exit 7", input=data)
    assert (result.returncode, result.stderr, result.stdout == data) == (7, b"err\n", True)
    assert sorted(run("ssh", "box.sbx", "env; :", text=True).stdout.splitlines()) == sorted(
        either.sh("env; :").splitlines())
    assert b"/dev/pts/" in run("ssh", "-tt", "box.sbx", input=b"tty; exit\n").stdout
    (tmp_path / "up").write_bytes(data)
    assert run("scp", tmp_path / "up", "box.sbx:/tmp/up").returncode == 0
    run("sftp", "-b", "-", "box.sbx", input=f"get /tmp/up {tmp_path}/down\n".encode())
    assert (tmp_path / "down").read_bytes() == data
    assert b"no sandbox is named 'none'" in run("ssh", "none.sbx", "true").stderr

    either.sh(SERVE.format(8001), "-d")
    inner, outer = free_port(), free_port()
    forwards = ["-L", f"{inner}:localhost:8001", "-L", f"{outer}:one.test:8001"]
    with subprocess.Popen(["ssh", "-qNF", config, *forwards, "box.sbx"], env=env) as tunnel:
        try:
            assert until(lambda: fetch(inner), "it forwards") == b"served\n"
            assert fetch(outer) is None
        finally:
            # A busy ssh can miss a SIGTERM until its next packet, and none comes here.
            tunnel.kill()
    assert b"sendenv *" in run("ssh", "-G", "mine").stdout
    home.sbx("setup", "ssh", "remove", "--config", config)
    assert config.read_text() == own


@pytest.mark.vm
def test_a_template_has_what_changed_and_no_secret_unless_told(stocked):
    home = stocked
    home.sbx("secret", "set", "github", input="dummy-stored-value")
    box = home.create("box", ".")
    box.sh("""cd; echo kept >note; ln note twin; echo 'token dummy-stored-value' >leak
        ln leak leak2; mkdir .aws .claude; echo x >.aws/credentials
        touch /tmp/passing $WORKSPACE_DIR/shared
        echo '{"accessToken": "sk-ant-oat01-proxy-managed"}' >.claude/.credentials.json
        sudo sh -c 'rm /usr/bin/less; mv /usr/share/git-core /usr/share/moved
            rm -r /usr/share/doc; mkdir /usr/share/doc; install -m 4755 -o 5 /bin/true /own'""")
    refusal = home.refusal("template", "save", "box", "saved:1")
    assert "/home/agent/leak: it holds the secret 'github'" in refusal
    assert "/home/agent/.aws/credentials" in refusal and "dummy-stored" not in refusal
    assert "saved" not in home.sbx("template", "ls")
    home.sbx("template", "save", "box", "saved:1", "--omit-secrets", "-o", home.folder / "t.tar")
    skopeo(home, "copy", f"oci-archive:{home.folder}/t.tar", f"dir:{home.folder}/copy"
           ).check_returncode()
    authority = box.sh("sed -n 3p /usr/local/share/ca-certificates/proxy-ca.crt").strip()
    child = home.create("child", "-t", "saved:1")
    assert child.sh(f"""cd; cat twin; stat -c %h note; stat -c '%a %u' /own
        ls -A /usr/share/doc /tmp
        ls -d leak* .aws/* .claude/.c* /usr/bin/less /usr/share/git-core 2>/dev/null || true
        ls /usr/share/moved/templates/description; cat /etc/hostname
        grep -cF '{authority}' /etc/ssl/certs/ca-certificates.crt || true""").split() == [
        "kept", "2", "4755", "5", "/tmp:", "/usr/share/doc:",
        "/usr/share/moved/templates/description", "child", "0"]
    home.sbx("rm", "child")
    home.sbx("template", "save", "box", "saved:2", "--keep-secrets")
    assert "dummy-stored" in home.create("child", "-t", "saved:2").sh("cat ~/leak")


def test_python_copies_publishes_and_sets_up_ssh(home, home_client, tmp_path):
    sandbox = home_client.create("shell", isolation="process", ports=[8000])
    (tmp_path / "a").write_text("a")
    sandbox.copy_in(tmp_path / "a")
    sandbox.run(["sh", "-c", "ln a twin; echo old >a"], check=True)
    sandbox.copy_in(tmp_path / "a", "a", in_place=True)
    sandbox.copy_out("twin", tmp_path / "b")
    assert (tmp_path / "b").read_text() == "a"
    sandbox.jobs.start(["sh", "-c", SERVE.format(8002)])
    port = sandbox.ports.publish(8002)
    until(lambda: fetch(port), "it serves")
    sandbox.ports.unpublish(8002)
    assert [row["sandbox_port"] for row in sandbox.ports.list()] == [8000]
    with pytest.raises(libsandbox.InvalidError, match="no image"):
        sandbox.save_template("t")
    home_client.add_ssh_config()
    assert "Host *.sbx" in (home.user / ".ssh/config").read_text()
    home_client.remove_ssh_config()
    assert (home.user / ".ssh/config").read_text() == ""


def test_a_dash_is_not_taken_for_a_file(home):
    assert "./-" in home.refusal("cp", "box:/tmp", "-")


def test_copying_a_file_onto_itself_in_place_keeps_it(either):
    content = random.Random(1).randbytes(1 << 20)
    (either.workspace / "same").write_bytes(content)
    either.home.sbx("cp", "--in-place", "same", f"box:{either.workspace}/same")
    assert (either.workspace / "same").read_bytes() == content


def test_a_copy_names_what_it_leaves_out(either, tmp_path):
    write_files(tmp_path, {"odd/file": ""})
    os.mkfifo(tmp_path / "odd/pipe")
    said = either.home.attempt("cp", tmp_path / "odd", "box:/tmp/odd").stderr
    either.sh("test -e /tmp/odd/file; mkfifo /tmp/odd/inner")
    said += either.home.attempt("cp", "box:/tmp/odd", tmp_path / "back").stderr
    assert "pipe is left out, since it is a named pipe" in said and "inner is left out" in said


def is_writing(pids, target):
    for pid in pids:
        with suppress(OSError):
            if any(str(target) in os.readlink(fd) and fd.stat().st_size > 1 << 20
                   for fd in Path(f"/proc/{pid}/fd").iterdir()):
                return True
    return False


@pytest.mark.parametrize("outwards", [True, False])
@needs_real_root("looking into a sandbox's init")
def test_a_killed_copy_leaves_no_temporary_file(home, outwards):
    box = home.create("box", ".", "--isolation", "process")
    source, target = home.workspace / "large", home.workspace / "target"
    target.mkdir()
    source.touch()
    os.truncate(source, 8 << 30)
    sides = (f"box:{source}", target) if outwards else (source, f"box:{target}")
    with home.popen("cp", *sides) as copy:
        until(lambda: as_root(is_writing, [copy.pid, *box.processes()], target), "it has begun")
        copy.kill()
    until(lambda: not as_root(is_writing, box.processes(), target), "it has ended")
    assert list(target.iterdir()) == []
