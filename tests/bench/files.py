"""Work in a VM's workspace, as a multiple of the same work on the guest's disk.

Debian 13's virtiofsd stands beside our file server. It serves a plain QEMU with the same kernel and
image, and caches no names, since it loses commits otherwise. Run it through tools/bench.
FILE_ROUNDS sets the number of rounds, and PARTS may name some of "history", "virtiofsd", "npm"
and "million".
"""

import json
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from harness import ROOT, read_status, until, write_files
from measuring import STORE, missed, new_home, report

PEERS = ROOT / "build/peers"
FILES = 10_000
TARGETS = {"git status": 1.5, "grep -r": 4, "imports": 1.3, "untar": 3, "rm -rf": 2.5}
PARTS = os.environ.get("PARTS", "history virtiofsd npm million")
ROUNDS = int(os.environ.get("FILE_ROUNDS", "3"))
WATCHER = """import ctypes, os
libc = ctypes.CDLL(None)
events = libc.inotify_init()
print(libc.inotify_add_watch(events, b"watched", 8))
while os.read(events, 4096):
    print(open("watched").read(), end="")
"""
PEER_INIT = """#!/busybox sh
/busybox --install -s /
export PATH=/ && mkdir -p /image /disk /new /proc /dev
mount -t devtmpfs none /dev
for module in /modules/*; do insmod $module; done
until [ -e /dev/vdb ]; do sleep 0.1; done
mount -t squashfs /dev/vda /image && mount -t ext4 -o noatime,noinit_itable /dev/vdb /disk
mkdir /disk/upper /disk/work
layers=lowerdir=/image,upperdir=/disk/upper,workdir=/disk/work
mount -t overlay -o noatime,xino=on,$layers none /new
mkdir /new/share /new/own && mount -t virtiofs share /new/share && mount -t proc none /new/proc
mount --bind /dev /new/dev && mv /new/share/source /new/source
PATH=/usr/bin /chroot /new /bin/sh -c 'git config --system safe.directory "*"
    chown -R 1000 /own /source
    HOME=/own setpriv --reuid 1000 python3 /source/file-work.py /source 1 /own /share'
poweroff -f
"""


def make_source(home, with_npm):
    """The archives that the work starts from."""
    source, tree = home.folder / "source", home.folder / "tree"
    source.mkdir()
    write_files(tree, {f"src/folder{number % 200}/file{number}": f"{number}\n" * 200
                       for number in range(FILES)})
    write_files(home.folder / "modules", {
        "__main__.py": "".join(f"from . import module{number}\n" for number in range(300)),
        "__init__.py": ""} | {
        f"module{number}.py": "".join(f"def function{each}(a, b={number}):\n    return a + b\n"
                                      for each in range(20)) for number in range(300)})
    subprocess.run("git init -q && git add . && git -c gc.auto=0 -c user.name=A "
                   "-c user.email=a@example.invalid commit -qm all && git gc -q && "
                   "tar -cf ../source/tree.tar src && tar -cf ../source/git.tar .git && "
                   "tar -cf ../source/modules.tar -C .. modules",
                   shell=True, cwd=tree, check=True, env=home.env)
    shutil.copy(Path(__file__).with_name("file-work.py"), source)
    if with_npm:
        shutil.copytree(PEERS / "node_modules/npm", source / "npm")
        shutil.copy(PEERS / "app/package.json", source)
        content = "cache/_cacache/content-v2"
        shutil.copytree(PEERS / "app" / content, source / content)
        # With an address for each package, npm asks no registry and finds it by its digest.
        lock = json.loads((PEERS / "app/package-lock.json").read_text())
        for path, package in lock["packages"].items():
            package |= {"resolved": f"https://registry.invalid/{path}.tgz"} if path else {}
        write_files(source, {"package-lock.json": lock})
    return source


def measure_ours(home, source):
    box = home.create("box", ".", "-t", "default-docker")
    home.sbx("cp", source, "box:/tmp/source")
    times = box.sh(f"mkdir ~/own; python3 /tmp/source/file-work.py /tmp/source {ROUNDS} ~/own .",
                   patience=3600)
    return json.loads(times), json.loads((box.folder / "sandbox.json").read_text())


def measure_history(home, source):
    """Two VMs take turns, of which one keeps no history."""
    def work(box):
        times = box.sh("cd $(mktemp -dp .); python3 /tmp/source/file-work.py /tmp/source 1 .",
                       patience=3600)
        return json.loads(times)[0]

    boxes = []
    for name, flags in {"kept": (), "unkept": ("--no-history",)}.items():
        (home.folder / name).mkdir()
        boxes.append(home.create(name, home.folder / name, "-t", "default-docker", *flags))
        home.sbx("cp", source, f"{name}:/tmp/source")
        boxes[-1].sh("rm -rf /tmp/source/npm")
    rounds = [[work(box) for box in boxes] for _ in range(ROUNDS)]
    for task in rounds[0][0]:
        kept, unkept = (statistics.median(each[side][task][0] for each in rounds)
                        for side in (0, 1))
        report(f"{task}; with no history", kept, unkept, "s", 1.2)
    home.sbx("rm", "kept", "unkept")


def start_virtiofsd(folder):
    libraries = PEERS / "debian-13/usr/lib/x86_64-linux-gnu"
    server = subprocess.Popen(
        ["unshare", "--map-user=1000", "--map-group=1000", libraries / "ld-linux-x86-64.so.2",
         "--library-path", libraries, PEERS / "debian-13/usr/libexec/virtiofsd",
         f"--socket-path={folder}/socket", f"--shared-dir={folder}/share", "--sandbox=none",
         "--seccomp=none", "--cache=never", "--allow-mmap", "--log-level=error"])
    until((folder / "socket").exists, "virtiofsd listens")
    return server


def measure_virtiofsd(home, source, record):
    folder = home.folder / "peer"
    kernel = STORE / "kernels" / record["kernel"].split(":")[-1]
    image = STORE / "disks" / record["disks"][0].split(":")[-1]
    shutil.copytree(source, folder / "share/source")
    shutil.copytree(kernel / "boot", folder / "initramfs/modules")
    shutil.copy("/bin/busybox", folder / "initramfs")
    (folder / "initramfs/init").write_text(PEER_INIT)
    subprocess.run("chmod +x init && find . | cpio --quiet -o -H newc >../initrd && "
                   "/sbin/mke2fs -qt ext4 ../disk 4G >/dev/null",
                   shell=True, cwd=folder / "initramfs", check=True)
    accel = "kvm" if "under kvm" in next(home.path.glob("sandboxes/box/logs/supervisor.log")
                                         ).read_text() else "tcg"
    home.sbx("stop", "box")
    with start_virtiofsd(folder):
        output = subprocess.check_output(
            ["qemu-system-x86_64", "-machine", "q35,memory-backend=memory", "-accel", accel,
             "-cpu", "max", "-m", "1G", "-object", "memory-backend-memfd,id=memory,size=1G",
             "-nographic", "-nic", "none", "-no-reboot", "-kernel", kernel / "vmlinuz",
             "-initrd", "initrd", "-append", "console=ttyS0 quiet panic=-1 mitigations=off",
             "-drive", f"file={image},if=virtio,format=raw,readonly=on",
             "-drive", "file=disk,if=virtio,format=raw", "-chardev", "socket,id=fs,path=socket",
             "-device", "vhost-user-fs-pci,chardev=fs,tag=share,queue-size=1024"],
            cwd=folder, stdin=subprocess.DEVNULL, text=True, errors="replace")
    assert '[{"untar"' in output, output
    return json.loads(output[output.index('[{"untar"'):].splitlines()[0])


def measure_delay(home):
    """The time from an edit on the host to a guest's report of its event and its new content."""
    path = home.workspace / "watched"
    path.write_text("")
    with home.popen("exec", "box", "python3", "-uc", WATCHER) as watcher:
        def edit(number):
            time.sleep(0.05)
            began = time.perf_counter()
            path.write_text(f"{number}\n")
            assert watcher.stdout.readline() == f"{number}\n"
            return time.perf_counter() - began

        watcher.stdout.readline()
        delays = sorted(map(edit, range(100)))
        watcher.terminate()
    print(f"a host edit wakes a watcher after {delays[50] * 1000:.0f} ms, in the median")
    report("the slowest of 100; 100 ms", delays[-1], 0.1, "s", 1)


def measure_catching_up(home):
    """Before each command, the server checks the files that the guest has cached."""
    def time_exec():
        times = []
        for _ in range(21):
            began = time.perf_counter()
            home.sbx("exec", "box", "true")
            times.append(time.perf_counter() - began)
        return sorted(times)[10]

    home.sbx("stop", "box")
    none = time_exec()
    for count in (FILES, 10 * FILES):
        write_files(home.workspace, {f"cached/{number // 1000}/{number // 10}/{number}": ""
                                     for number in range(count)})
        home.sbx("exec", "box", "find", "cached", "-type", "f", "-size", "+1")
        report(f"exec with {count} files cached; with none", time_exec(), none, "s")


def measure_million(home):
    top = home.folder / "million"
    for folder in range(2000):
        (top / str(folder)).mkdir(parents=True)
        for number in range(500):
            os.mknod(f"{top}/{folder}/file-{number}")
    box = home.create("large", top, "--memory", "8g", "-t", "default-docker")
    server, most = box.pid_of("sbx-fs"), 0
    with box.begin("echo; find . -type f -size 0 | wc -l") as find:
        while find.poll() is None:
            most = max(most, len(os.listdir(f"/proc/{server}/fd")))
            time.sleep(0.1)
        assert find.stdout.read() == "1000000\n", find.stderr.read()
    report("descriptors at a million files; 200", most, 200, "", 1)
    own = read_status(server, "VmHWM") - read_status(server, "RssShmem")
    report("the server's own memory then; 200 MB", own * 1024 / 1e6, 200, "MB", 1)


def main():
    with tempfile.TemporaryDirectory(dir=ROOT / "build") as scratch:
        home = new_home(Path(scratch))
        try:
            source = make_source(home, "npm" in PARTS)
            (own, shared), record = measure_ours(home, source)
            for task, (seconds, requests) in shared.items():
                report(f"{task}, {requests:.0f} requests; the guest's disk", seconds, own[task][0],
                       "s", TARGETS.get(task))
            if "history" in PARTS:
                measure_history(home, source)
            measure_delay(home)
            measure_catching_up(home)
            if "million" in PARTS:
                measure_million(home)
            if "virtiofsd" in PARTS:
                own, shared = measure_virtiofsd(home, source, record)
                for task, (seconds, _) in shared.items():
                    report(f"virtiofsd: {task}; the guest's disk", seconds, own[task][0], "s")
        finally:
            home.clean()
    return len(missed) > 0


if __name__ == "__main__":
    sys.exit(main())
