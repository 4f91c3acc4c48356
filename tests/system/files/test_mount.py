"""Adding and removing shared paths."""

import subprocess
from pathlib import Path

import pytest

import libsandbox
from harness import git, write_files


def shares(box):
    return [row["target"] for row in box.inspect()["mounts"]][1:]


@pytest.mark.vm
def test_a_path_comes_and_goes_while_commands_run(home):
    write_files(home.folder, {"data/file": "data", "data/.env": "dummy", "data/.git/config": "",
                              "data/.git/HEAD": "", "single": "single", "work/deep/own": "own"})
    data = home.folder / "data"
    box = home.create("box", ".", "--hide", data / ".env", "--guest-dir", "fast")
    script = "echo; echo kept >../fast/x; while read; do eval $REPLY 2>&1; echo; done"
    with box.begin(script, "-i", "-w", "deep", stdin=subprocess.PIPE) as shell:
        def run(line):
            print(line, file=shell.stdin, flush=True)
            return "".join(iter(shell.stdout.readline, "\n"))

        assert "No such file" in run(f"cat {data}/file")
        run("exec 4>>log")
        home.sbx("mount", "box", "../data")
        home.sbx("mount", "box", "../single:/etc/single:ro")
        assert shares(box) == [str(data), "/etc/single"]
        assert run(f"cat {data}/file /etc/single own ../fast/x") == "datasingleownkept\n"
        assert "Read-only" in run("sudo touch /etc/single")
        # The rules and the built-in protections apply to the new path.
        assert "dummy" not in run(f"cat {data}/.env; echo end")
        assert run(f"echo x >{data}/.git/config") == ""
        assert (data / ".git/config").read_text() != "x\n"
        assert run(f"exec 3>>{data}/file; echo -n ' more' >&3") == ""

        home.sbx("umount", "box", "../data")
        home.sbx("umount", "box", "/etc/single")
        assert shares(box) == [] and "No such file" in run(f"ls {data} /etc/single")
        assert "Bad file descriptor" in run("echo late >&3")
        assert run("echo whole >&4; cat own log") == "ownwhole\n"
    assert (data / "file").read_text() == "data more"
    whole = "mkdir /mnt/all; mount -t virtiofs share /mnt/all"
    assert box.sh(f"{whole}; ls /mnt/all{home.folder}", "-u", "root") == "work\n"
    assert str(data) not in Path(f"/proc/{box.pid_of('sbx-fs')}/mountinfo").read_text()


@pytest.mark.vm
def test_a_part_of_the_workspace_turns_read_only_and_back(home):
    write_files(home.workspace, {"a/docs/file": "old"})
    box = home.create("box", ".")
    assert box.sh("cat a/docs/file") == "old"
    home.sbx("mount", "box", "a/docs:ro")
    assert "Read-only" in box.attempt("echo new >a/docs/file").stderr
    assert "Read-only" in box.attempt("mv a b").stderr
    home.sbx("umount", "box", "a/docs")
    box.sh("echo new >a/docs/file; mv a b; mkdir .vscode")
    assert (home.workspace / "b/docs/file").read_text() == "new\n"
    box.sh("touch .vscode/x")
    assert not (home.workspace / ".vscode/x").exists()


@pytest.mark.vm
def test_a_sandbox_without_a_workspace_gets_one_and_keeps_it(home):
    write_files(home.workspace, {"file": "found"})
    box = home.create("box")
    home.sbx("mount", "box", ".")
    assert box.sh("cat file") == "found"
    box.restart()
    assert box.sh("cat file") == "found"


@pytest.mark.vm
def test_a_path_that_the_guest_cannot_mount_is_not_kept(home):
    write_files(home.folder, {"data/file": ""})
    box = home.create("box", ".")
    assert "/etc/passwd" in home.refusal("mount", "box", "../data:/etc/passwd")
    assert shares(box) == []
    assert "/data" not in Path(f"/proc/{box.pid_of('sbx-fs')}/mountinfo").read_text()


def test_a_process_sandbox_changes_only_while_it_is_stopped(home, home_client):
    write_files(home.folder, {"data/file": "data"})
    box = home.create("box", ".", "--isolation", "process")
    assert "sbx stop box" in home.refusal("mount", "box", "../data") and shares(box) == []
    home.sbx("stop", "box")
    sandbox = home_client.open("box")
    sandbox.mount(home.folder / "data")
    box.sh("echo written >../data/file")
    with pytest.raises(libsandbox.InUseError):
        sandbox.unmount(home.folder / "data")
    sandbox.stop()
    sandbox.unmount(home.folder / "data")
    sandbox.mount(libsandbox.Mount(home.folder / "data", read_only=True))
    assert "Read-only" in box.attempt("echo again >../data/file").stderr


@pytest.mark.parametrize("args, cause", [
    (("mount", "box", "absent"), "No such file"), (("mount", "box", "."), "already shared"),
    (("mount", "box", "..:/usr"), "needs its own /usr"), (("mount", "box", "/proc"), "processes"),
    (("mount", "box", "../home"), "keeps its own files"), (("mount", "nobody", "."), "nobody"),
    (("mount", "box", ".:/x:readonly"), "only :ro"), (("mount", "box", ".:/x:ro,z"), "only :ro"),
    (("umount", "box", "."), "is the workspace"), (("umount", "box", "/data"), "does not share")])
def test_a_bad_change_is_refused_and_changes_nothing(home, args, cause):
    box = home.create("box", ".", "--no-start")
    assert cause in home.refusal(*args) and shares(box) == []


def test_a_path_with_several_targets_is_removed_by_its_target(home):
    write_files(home.folder, {"data/file": ""})
    box = home.create("box", ".", "../data:/one", "../data:/two", "--no-start")
    assert "at 2 targets" in home.refusal("umount", "box", "../data")
    home.sbx("umount", "box", "/one")
    home.sbx("umount", "box", "../data")
    assert shares(box) == []


@pytest.mark.vm
def test_a_share_that_the_host_has_replaced_can_be_mounted_anew_while_a_job_runs(home):
    write_files(home.workspace, {"dist/file": "old", "new/file": "new"})
    box = home.create("box", ".", "dist:/dist")
    home.sbx("exec", "-d", "box", "sleep", "600")
    (home.workspace / "dist").rename(home.workspace / "old")
    (home.workspace / "new").rename(home.workspace / "dist")
    assert "has been replaced" in home.refusal("mount", "box", "old:/old")
    home.sbx("umount", "box", "/dist")
    home.sbx("mount", "box", "dist:/dist")
    assert box.sh("cat /dist/file; grep -lx sleep /proc/*/comm | wc -l") == "new1\n"


def test_a_branch_is_not_given_a_way_to_write_its_repository(home, repo):
    box = home.create("box", ".", "--branch", "side", "--no-start")
    assert "may not write" in home.refusal("mount", "box", ".:/main")
    home.sbx("mount", "box", ".:/main:ro")
    assert shares(box) == ["/main"] and git(repo, "status", "--porcelain") == ""
