"""A guest or a QEMU that misbehaves towards the file server, which here has no jail to help it."""

import errno
import os
import stat
import struct
import time

import pytest

import vhost as v
from harness import BUILD, read_status, snapshot, write_files
from vhost import ROOT_NODE, descriptor


@pytest.fixture
def guest(tmp_path):
    """Its share has links to a folder beside it, which must stay untouched and unread."""
    write_files(tmp_path, {"share/top/file": "shared", "share/top/folder/inner": "",
                           "outside/secret": "dummy secret"})
    (tmp_path / "share/top/to-folder").symlink_to(tmp_path / "outside")
    (tmp_path / "share/top/to-file").symlink_to("../../outside/secret")
    os.mkfifo(tmp_path / "share/top/pipe")
    before = snapshot(tmp_path / "outside")
    guest = v.Guest(BUILD / "lib/sbx-fs", tmp_path / "share", tmp_path)
    guest.top = tmp_path / "share/top"
    yield guest
    guest.close()
    assert snapshot(tmp_path / "outside") == before
    assert b"dummy secret" not in guest.memory[:]


def still_serves(guest):
    node = guest.look_up("top", "file")
    return guest.ask(v.READ, node, v.transfer(guest.open(node), 0, 100)) == (0, b"shared")


@pytest.mark.parametrize("name",
                         ["..", ".", "", "../outside", "/etc", "top/file", "top/", "a" * 256])
def test_a_name_that_is_no_single_entry_is_refused_by_every_request(guest, name):
    top, file = guest.look_up("top"), guest.look_up("top", "file")
    wanted = errno.ENAMETOOLONG if len(name) > 255 else errno.EINVAL
    for opcode, body, *names in (
            (v.LOOKUP, b"", name), (v.UNLINK, b"", name), (v.RMDIR, b"", name),
            (v.MKDIR, struct.pack("<2I", 0o755, 0), name), (v.SYMLINK, b"", name, "target"),
            (v.MKNOD, struct.pack("<4I", stat.S_IFREG, 0, 0, 0), name),
            (v.CREATE, struct.pack("<4I", os.O_WRONLY, 0o644, 0, 0), name),
            (v.LINK, struct.pack("<Q", file), name),
            (v.RENAME, struct.pack("<Q", top), name, "moved"),
            (v.RENAME, struct.pack("<Q", ROOT_NODE), "top", name)):
        assert guest.ask(opcode, ROOT_NODE, body, *names)[0] == wanted
    assert still_serves(guest)


def test_a_symlink_is_never_followed(guest):
    folder, file = guest.look_up("top", "to-folder"), guest.look_up("top", "to-file")
    assert guest.ask(v.READLINK, file) == (0, b"../../outside/secret")
    assert guest.ask(v.LOOKUP, folder, b"", "secret")[0] == errno.ENOTDIR
    assert guest.ask(v.READDIRPLUS, folder, v.transfer(0, 0, 4096))[0] == errno.ENOTDIR
    assert guest.ask(v.RENAME, guest.look_up("top"), struct.pack("<Q", folder), "file", "x")[0]
    for flags in (os.O_RDONLY, os.O_WRONLY | os.O_TRUNC):
        assert guest.ask(v.OPEN, file, struct.pack("<2I", flags, 0))[0] == errno.EINVAL
        for _ in range(2):
            assert guest.ask(v.CREATE, guest.look_up("top"), struct.pack("<4I", flags, 0, 0, 0),
                             "to-file")[0]
    mode, size, times = 1, 8, 48
    for valid in (mode, size):
        assert guest.ask(v.SETATTR, file, struct.pack("<I84x", valid))[0]
    assert guest.ask(v.SETATTR, file, struct.pack("<I84x", times))[0] == 0
    assert guest.ask(v.SETXATTR, file, struct.pack("<2I", 0, 0), "user.planted")[0]
    assert guest.ask(v.LINK, guest.look_up("top"), struct.pack("<Q", file), "linked")[0] == 0
    assert (guest.top / "linked").is_symlink()


def test_a_folder_that_becomes_a_symlink_or_leaves_the_share_is_out_of_reach(guest):
    folder = guest.look_up("top", "folder")
    inner = guest.look_up("top", "folder", "inner")
    (guest.top / "folder").rename(guest.top.parents[1] / "moved")
    (guest.top / "folder").symlink_to("../../outside")
    time.sleep(0.3)
    for name in ("secret", "inner"):
        assert guest.ask(v.LOOKUP, folder, b"", name)[0] == errno.ESTALE
    assert guest.ask(v.MKDIR, folder, struct.pack("<2I", 0o755, 0), "new")[0] == errno.ESTALE
    assert guest.ask(v.OPEN, inner, struct.pack("<2I", os.O_WRONLY, 0))[0] == errno.ESTALE


def test_the_guest_hears_nothing_of_a_folder_that_has_left_the_share(guest):
    guest.look_up("top", "folder")
    (guest.top / "folder").rename(guest.top.parents[1] / "moved")
    write_files(guest.top.parents[1], {"moved/private-name": "", "share/top/public-name": ""})
    tasks = b""
    while b"public-name" not in tasks:
        tasks += guest.send(v.request(v.GETXATTR, ROOT_NODE, struct.pack("<2I", 9000, 0),
                                      "trusted.sbx.no", thread=9), room=9016)[1]
    assert b"private-name" not in tasks


def test_a_listing_is_whole_after_a_slow_one_has_ended(guest):
    top = guest.look_up("top")
    whole = rest = guest.ask(v.READDIR, top, v.transfer(0, 0, 4096))[1]
    while rest:
        _, end, size = struct.unpack_from("<2QI", rest)
        rest = rest[24 + (size + 7) // 8 * 8:]
    # The server closes the folder meanwhile, so its next descriptor starts at the end.
    time.sleep(0.3)
    assert guest.ask(v.READDIR, top, v.transfer(0, end, 4096)) == (0, b"")
    assert guest.ask(v.READDIR, top, v.transfer(0, 0, 4096))[1] == whole and b"file" in whole


def test_stale_and_invented_numbers_get_errors(guest):
    node, other = guest.look_up("top", "file"), guest.look_up("top", "folder", "inner")
    file = guest.open(node)
    assert guest.ask(v.READ, other, v.transfer(file, 0, 10))[0] == errno.EBADF
    assert guest.ask(v.WRITE, node, v.transfer(file, 0, 1) + b"x")[0] == errno.EBADF
    assert guest.ask(v.RELEASE, node, struct.pack("<Q16x", file))[0] == 0
    for number in (file, 0, 1, 2, 3, 2 ** 64 - 1):
        assert guest.ask(v.READ, node, v.transfer(number, 0, 10))[0] == errno.EBADF
    guest.ask(v.FORGET, node, struct.pack("<Q", 2 ** 63))
    guest.ask(v.FORGET, ROOT_NODE, struct.pack("<Q", 2 ** 63))
    for number in (node, 0, 999, 2 ** 64 - 1):
        assert guest.ask(v.GETATTR, number, bytes(16))[0] == errno.ESTALE
        assert guest.ask(v.LINK, ROOT_NODE, struct.pack("<Q", number), "x")[0] == errno.ESTALE
    assert guest.look_up("top", "file") != node and still_serves(guest)


def test_no_pipe_is_opened_and_no_device_or_privilege_is_made(guest):
    top = guest.look_up("top")
    assert guest.ask(v.OPEN, guest.look_up("top", "pipe"), bytes(8))[0] == errno.EINVAL
    for kind in (stat.S_IFCHR, stat.S_IFBLK):
        assert guest.ask(v.MKNOD, top, struct.pack("<4I", kind, 0, 0, 0), "x")[0] == errno.EPERM
    whiteout = struct.pack("<Q2I", top, 4, 0)
    assert guest.ask(v.RENAME2, top, whiteout, "file", "x")[0] == errno.EINVAL
    assert guest.ask(v.CREATE, top, struct.pack("<4I", os.O_WRONLY, 0o6755, 0, 0), "made")[0] == 0
    assert (guest.top / "made").stat().st_mode == stat.S_IFREG | 0o755
    for name in ("security.capability", "system.posix_acl_access", "trusted.x"):
        assert guest.ask(v.SETXATTR, top, struct.pack("<2I", 0, 0), name)[0] == errno.EOPNOTSUPP


def test_lengths_that_lie_get_errors(guest):
    top, node = guest.look_up("top"), guest.look_up("top", "file")
    file = guest.open(node, os.O_RDWR)
    for data in (b"", bytes(39), v.request(v.LOOKUP, top, b"no end"), v.request(v.MKDIR, top, b"x"),
                 v.request(v.LOOKUP, top, b"", "file", length=2 ** 32 - 1),
                 v.request(v.LOOKUP, top, b"", "file", length=42),
                 v.request(v.LOOKUP, top, b"", "file", length=0),
                 v.request(v.RENAME, top, struct.pack("<Q", top), "file"),
                 v.request(v.WRITE, node, v.transfer(file, 0, 5000) + b"short"),
                 v.request(v.WRITE, node, v.transfer(file, 2 ** 64 - 1, 1) + b"x"),
                 v.request(v.SETXATTR, node, struct.pack("<2I", 5000, 0), "user.a")):
        assert guest.send(data)[0] == errno.EINVAL
    assert guest.ask(9999, top)[0] == errno.ENOSYS
    guest.put(v.OUTPUT + 19, b"guard")
    assert guest.send(v.request(v.READ, node, v.transfer(file, 0, 2 ** 31)), room=19) == (0, b"sha")
    assert guest.send(v.request(v.GETATTR, node, bytes(16)), room=19)[0] == errno.EINVAL
    assert guest.memory[v.OUTPUT + 19:v.OUTPUT + 24] == b"guard" and still_serves(guest)


def test_a_bad_chain_is_handed_back_unserved(guest):
    data = v.request(v.MKDIR, ROOT_NODE, struct.pack("<2I", 0o755, 0), "made")
    guest.put(v.INPUT, data)
    question, answer = descriptor(v.INPUT, len(data), v.NEXT, 1), descriptor(v.OUTPUT, 999,
                                                                             v.WRITABLE)
    for chain in ([descriptor(v.INPUT, len(data), v.NEXT, 0)],
                  [descriptor(v.INPUT, len(data), v.NEXT, v.RING)],
                  [question, descriptor(v.SIZE - 8, 999, v.WRITABLE)],
                  [question, descriptor(2 ** 64 - 8, 999, v.WRITABLE)],
                  [question, descriptor(v.OUTPUT, 2 ** 32 - 1, v.WRITABLE)],
                  [descriptor(v.OUTPUT, 999, v.WRITABLE | v.NEXT, 1),
                   descriptor(v.INPUT, len(data))],
                  [descriptor(v.DESCRIPTORS, 16, v.INDIRECT)],
                  [descriptor(v.DESCRIPTORS + 16, 15, v.INDIRECT), question, answer],
                  [descriptor(v.SIZE, 32, v.INDIRECT)]):
        assert guest.submit(*chain) == 0
    assert guest.submit(question, answer, head=v.RING) == 0
    assert not (guest.top.parent / "made").exists()
    assert guest.submit(descriptor(v.DESCRIPTORS + 16, 32, v.INDIRECT), question, answer) > 16
    assert (guest.top.parent / "made").is_dir()


def test_a_ring_that_overflows_or_lies_outside_memory_is_not_served(guest):
    guest.announce(v.RING + 1)
    guest.tell(v.SET_VRING_ADDR, struct.pack("<2I4Q", 1, 0, 0, v.SIZE - 4, v.SIZE - 2, 0))
    guest.announce(1)
    assert guest.tell(v.SET_VRING_BASE, struct.pack("<2I", 1, 0)) and guest.count_answers() == 0
    guest.announce(0)
    guest.tell(v.SET_VRING_ADDR, struct.pack("<2I4Q", 1, 0, v.DESCRIPTORS, v.USED, v.AVAILABLE, 0))
    assert still_serves(guest)


@pytest.mark.parametrize("kind, payload, fds", [
    (v.SET_VRING_NUM, struct.pack("<2I", 2, 64), 0),
    (v.SET_VRING_NUM, struct.pack("<2I", 1, 63), 0),
    (v.SET_VRING_NUM, struct.pack("<2I", 1, 2048), 0), (v.SET_VRING_ADDR, bytes(12), 0),
    (v.SET_MEM_TABLE, struct.pack("<2I4Q", 1, 0, 0, v.SIZE + 1, 0, 0), 1),
    (v.SET_MEM_TABLE, struct.pack("<2I4Q", 1, 0, 0, 2, 0, 2 ** 64 - 1), 1),
    (v.SET_MEM_TABLE, struct.pack("<2I4Q", 9, 0, 0, v.SIZE, 0, 0), 1), (99, bytes(8), 0),
    (v.SET_MEM_TABLE, bytes(5000), 0)], ids=range(9))
def test_a_bad_message_from_qemu_ends_the_server_with_its_cause(guest, kind, payload, fds):
    assert guest.tell(kind, payload, *[guest.file] * fds) == b""
    assert guest.server.wait(60) == 1
    assert f"message of type {kind} that is unknown or malformed" in guest.server.stderr.read()


def test_a_guest_that_closes_nothing_cannot_use_up_the_descriptors(guest):
    node, answers = guest.look_up("top", "file"), []
    while not answers or answers[-1] == 0:
        answers.append(guest.ask(v.OPEN, node, bytes(8))[0])
    assert answers[-1] == errno.ENFILE and len(answers) <= 65537
    assert guest.ask(v.READDIRPLUS, guest.look_up("top"), v.transfer(0, 0, 4096))[0] == 0


def test_a_guest_that_forgets_nothing_cannot_use_up_the_memory(guest, mount):
    (guest.top / "many").mkdir()
    mount("-t", "tmpfs", "-o", "nr_inodes=0", "none", guest.top / "many")
    for number in range(601000):
        os.mknod(f"{guest.top}/many/{number}")
    folder, nodes, offset = guest.look_up("top", "many"), [], 0
    while True:
        error, entries = guest.ask(v.READDIRPLUS, folder, v.transfer(0, offset, 32000), room=0x8000)
        if not entries:
            break
        # Each name is short, so each entry has this size.
        for node, offset in struct.iter_unpack("<Q128xQ16x", entries):
            nodes.append(node)
    assert error == errno.ENFILE and 599000 < len(nodes) < 601000
    assert read_status(guest.server.pid, "VmHWM") < 256 << 10
    forgotten = b"".join(struct.pack("<2Q", node, 1) for node in nodes[:1000])
    guest.ask(v.BATCH_FORGET, 0, struct.pack("<2I", 1000, 0) + forgotten)
    assert still_serves(guest)
