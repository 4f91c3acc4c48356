"""What libsandbox does to the host, and hosts that differ from ours."""

import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest

from harness import ROOT, read_status, write_files
from isolation import IS_PC, needs_real_root, on_a_copy_of_the_host, provide

NEWER = ROOT / "build/debian-13"
OLD_PROFILE = "profile libsandbox-bwrap /usr/bin/bwrap flags=(unconfined) { userns, }"


def need_newer():
    provide("debian_13")
    if not NEWER.exists():
        pytest.skip("the host has no Debian mirror")


def test_the_apparmor_profile_compiles_and_attaches_to_no_program_of_the_system():
    need_newer()
    (loader,) = NEWER.glob("usr/lib/*/ld-linux*")
    parser = [loader, "--library-path", loader.parent, NEWER / "usr/sbin/apparmor_parser"]
    profile = ROOT / "lib/data/apparmor/libsandbox-bwrap"
    subprocess.run(
        [*parser, "--skip-kernel-load", "--skip-cache", "--config-file=/dev/null", "--base",
         NEWER / "etc/apparmor.d", "--kernel-features", NEWER / "etc/apparmor.d/abi/4.0", profile],
        check=True)
    assert re.findall(r"^profile \S+ (\S+)", profile.read_text(), re.M) == [
        "/usr/libexec/libsandbox/bwrap"]


@needs_real_root("changing a copy of the system")
def test_set_up_replaces_the_old_apparmor_profile_and_our_copy_is_used(home):
    sbx = home.program[0]
    said = on_a_copy_of_the_host(home, f"""
        mkdir -p /etc/apparmor.d; echo '{OLD_PROFILE}' >/etc/apparmor.d/libsandbox-bwrap
        printf '#!/bin/sh\\necho "$@" >>{home.folder}/loaded' >/usr/sbin/apparmor_parser
        ln -sf /bin/true /usr/bin/aa-enabled; chmod +x /usr/sbin/apparmor_parser
        (. {ROOT}/tools/setup.sh; as_root() {{ "$@"; }}; allow_user_namespaces)
        grep ^profile /etc/apparmor.d/libsandbox-bwrap
        mount --bind /bin/false /usr/bin/bwrap
        cd work; as_user {sbx} wrap -- echo wrapped
        as_user {sbx} diagnose | grep AppArmor || true""")
    profile, wrapped, verdict = said.splitlines()[:3]
    assert profile.split()[2] == "/usr/libexec/libsandbox/bwrap" and wrapped == "wrapped"
    assert "--replace" in (home.folder / "loaded").read_text() and "out of date" in verdict


def build_package(folder, name, fields="", files=()):
    control = (f"Package: {name}\nVersion: 1\nArchitecture: all\nDescription: A test\n"
               f"Maintainer: Test <test@example.invalid>\n{fields}")
    write_files(folder / name, {"DEBIAN/control": control} | dict(files))
    for path in dict(files):
        (folder / name / path).chmod(0o755)
    subprocess.run(["dpkg-deb", "--build", folder / name], check=True, capture_output=True)


@needs_real_root("changing a copy of the system")
def test_set_up_removes_no_package_and_starts_no_service(home):
    packages = home.folder / "packages"
    service = ("#!/bin/sh\n### BEGIN INIT INFO\n# Provides: served\n# Default-Start: 2 3 4 5\n"
               f"# Default-Stop: 0 1 6\n### END INIT INFO\ntouch {home.folder}/started\n")
    build_package(packages, "developers-own")
    build_package(packages, "rival", "Conflicts: developers-own\n")
    build_package(packages, "served", files={
        "etc/init.d/served": service,
        "DEBIAN/postinst": "#!/bin/sh\nupdate-rc.d served defaults; invoke-rc.d served start\n"})
    shutil.copytree(ROOT / "tools", home.folder / "tools")
    write_files(home.folder, {"tools/packages": "a: rival\nb: served\nc: rival|developers-own\n"})
    said = on_a_copy_of_the_host(home, f"""
        (cd packages; dpkg-scanpackages . >Packages; dpkg -i developers-own.deb) >&2
        rm -rf /etc/apt/sources.list* /var/lib/apt/lists/*
        echo 'deb [trusted=yes] file:{packages} ./' >/etc/apt/sources.list
        echo 'APT::Sandbox::User "root";' >/etc/apt/apt.conf.d/99test
        printf '#!/bin/sh\\n/etc/init.d/$1 $2' >/usr/sbin/invoke-rc.d
        . tools/setup.sh; as_root() {{ "$@"; }}
        for group in a b c; do
            bash -ec "$(declare -f); root=$PWD; install_packages $group" && echo $group
        done
        dpkg-query -W -f '${{db:Status-Status}}\\n' developers-own served
        ls /etc/rc2.d | grep served""")
    assert said.split() == ["b", "c", "installed", "installed", "K01served"]
    assert not (home.folder / "started").exists()


@pytest.mark.vm
@pytest.mark.skipif(not IS_PC, reason="a guest on arm64 never can")
def test_a_guest_can_run_vms_only_if_the_user_says_so(home):
    box = home.create("box")
    count = "grep -cE '^flags.* (vmx|svm)( |$)' /proc/cpuinfo || true"
    assert box.sh(count) == "0\n"
    home.sbx("settings", "set", "vm.nested_virtualization", "true")
    home.sbx("stop", "box")
    emulated = {"SBX_VM_ACCEL": "tcg"}
    assert box.sh(count, env=emulated) == "1\n"


@pytest.mark.vm
def test_an_emulated_vm_has_one_cpu_and_starts_under_a_ban_on_core_files(home):
    del home.env["SBX_SANDBOX_CPUS"]
    home.env["SBX_VM_ACCEL"] = "tcg"
    home.program = ["prlimit", "--core=0:0", *home.program]
    box = home.create("box")
    assert box.sh("nproc") == "1\n" and box.inspect()["cpus"] == 1
    # libvirt 11 would lift the limit, and fail.
    root = Path(f"/proc/{box.pid_of('qemu')}/root")
    assert "max_core = 0" in next((root / "vm").rglob("qemu.conf")).read_text()


@pytest.mark.vm
def test_the_first_releases_default_of_all_cpus_counts_as_not_chosen(home):
    count = len(os.sched_getaffinity(0))
    home.env["SBX_VM_ACCEL"] = "tcg"
    box = home.create("box", "--cpus", str(count), "--no-start")
    path = home.path / "sandboxes/box/sandbox.json"
    record = json.loads(path.read_text())
    del record["default_cpus"]
    path.write_text(json.dumps(record))
    assert box.sh("nproc") == "1\n" and box.inspect()["cpus"] == 1
    home.sbx("stop", "box")
    assert box.inspect()["cpus"] == count
    assert home.sbx("run", "shell", "--name", "box", "--cpus", str(count), "--",
                    "nproc") == f"{count}\n"


@pytest.mark.vm
def test_the_file_server_has_no_capability_and_the_guests_root_still_ignores_modes(home):
    box = home.create("box", ".")
    box.sh("mkdir -p shut/in; echo a >shut/in/file; chmod 0 shut/in/file; chmod 555 shut/in shut")
    assert box.attempt("cat shut/in/file || touch shut/new").returncode == 1
    script = """cd shut/in; echo b >>file; ln -s file link; mkdir -m 500 new; mv new ..
        cat link; stat -c %a . .. file ../new"""
    assert box.sh(script, "-u", "root").split() == ["a", "b", "555", "555", "0", "500"]
    assert (home.workspace / "shut").stat().st_mode & 0o777 == 0o555
    pid = box.pid_of("sbx-fs")
    assert os.listdir(f"/proc/{pid}/root/share/0") == [home.workspace.parts[1]]
    status = Path(f"/proc/{pid}/status").read_text()
    assert {int(mask, 16) for mask in re.findall(r"Cap(?:Eff|Prm|Amb):\s+(\w+)", status)} == {0}
    filters = read_status(pid, "Seccomp_filters") - read_status("self", "Seccomp_filters")
    assert read_status(pid, "NoNewPrivs") == 1 and filters == 2


def test_locks_work_as_on_an_nfs_home(home, own_etc):
    shutil.copy(ROOT / "build/tests/doubles/nfs-locks.so", "/etc")
    Path("/etc/ld.so.preload").write_text("/etc/nfs-locks.so")
    try:
        assert subprocess.run(["bash", "-c", "flock 0 </etc/passwd"]).returncode != 0
        assert home.wrapped("echo ran") == "ran\n"
        assert [row["type"] for row in home.records("wrap")] == ["command"]
        home.sbx("audit", "verify", "wrap")
    finally:
        Path("/etc/ld.so.preload").unlink()
