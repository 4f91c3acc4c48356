"""Speaks vhost-user and FUSE to the file server, as QEMU and a guest's kernel do, or worse."""

import mmap
import os
import select
import socket
import struct
import subprocess
import time

from gi.repository import GLib

ROOT_NODE = 1
(LOOKUP, FORGET, GETATTR, SETATTR, READLINK, SYMLINK, _, MKNOD, MKDIR, UNLINK, RMDIR, RENAME, LINK,
 OPEN, READ, WRITE, STATFS, RELEASE, _, FSYNC, SETXATTR, GETXATTR, LISTXATTR, REMOVEXATTR, FLUSH,
 INIT, OPENDIR, READDIR, _, FSYNCDIR, GETLK, SETLK, SETLKW, _, CREATE, _, _, DESTROY) = range(1, 39)
BATCH_FORGET, FALLOCATE, READDIRPLUS, RENAME2, LSEEK, COPY_FILE_RANGE = range(42, 48)
TMPFILE = 51
SET_MEM_TABLE, SET_VRING_NUM, SET_VRING_ADDR, SET_VRING_BASE, GET_VRING_BASE = 5, 8, 9, 10, 11
SET_VRING_KICK, SET_VRING_CALL = 12, 13
NEXT, WRITABLE, INDIRECT = 1, 2, 4
# These are places in the guest's memory.
DESCRIPTORS, AVAILABLE, USED, INPUT, OUTPUT, SIZE = 0, 0x1000, 0x2000, 0x3000, 0x20000, 0x40000
RING = 64


def message(kind, payload=b"", flags=1):
    return struct.pack("<3I", kind, flags, len(payload)) + payload


def request(opcode, node, body=b"", *names, thread=7, length=None):
    body += b"".join(os.fsencode(name) + b"\0" for name in names)
    length = 40 + len(body) if length is None else length
    return struct.pack("<2I2Q4I", length, opcode, 1, node, 0, 0, thread, 0) + body


def descriptor(address, size, flags=0, following=0):
    return struct.pack("<QI2H", address, size, flags, following)


def transfer(file, offset, size, flags=0):
    """The arguments of a read, a write or a listing."""
    return struct.pack("<2Q2IQ2I", file, offset, size, 0, 0, flags, 0)


class Guest:
    """Has a file server of its own, outside any jail, on `share`."""

    def __init__(self, program, share, folder):
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(folder / "socket"))
            listener.listen()
            self.supervisor, theirs = socket.socketpair()
            self.server = subprocess.Popen([program, str(listener.fileno())], stdin=theirs, env={},
                                           stderr=subprocess.PIPE, text=True,
                                           pass_fds=[listener.fileno()])
            theirs.close()
        settings = GLib.Variant("a{sv}", {"type": GLib.Variant("ay", b"configure\0"),
                                          "path": GLib.Variant("ay", bytes(share) + b"\0")})
        settings = settings.get_data_as_bytes().get_data()
        self.supervisor.sendall(struct.pack("<3I", 1, 0, len(settings)) + settings)
        assert b"done" in self.supervisor.recv(4096)
        self.qemu = socket.socket(socket.AF_UNIX)
        self.qemu.connect(str(folder / "socket"))
        self.file, self.kick, self.call = os.memfd_create("guest"), os.eventfd(0), os.eventfd(0)
        os.ftruncate(self.file, SIZE)
        self.memory = mmap.mmap(self.file, SIZE)
        self.sent = 0
        self.tell(SET_MEM_TABLE, struct.pack("<2I4Q", 1, 0, 0, SIZE, 0, 0), self.file)
        self.tell(SET_VRING_NUM, struct.pack("<2I", 1, RING))
        self.tell(SET_VRING_ADDR, struct.pack("<2I4Q", 1, 0, DESCRIPTORS, USED, AVAILABLE, 0))
        self.tell(SET_VRING_CALL, struct.pack("<Q", 1), self.call)
        self.tell(SET_VRING_KICK, struct.pack("<Q", 1), self.kick)

    def close(self):
        self.qemu.close()
        self.supervisor.close()
        self.server.communicate(timeout=60)
        for fd in (self.file, self.kick, self.call):
            os.close(fd)

    def tell(self, kind, payload, *fds):
        """Returns the server's answer, which is empty if it has hung up."""
        socket.send_fds(self.qemu, [message(kind, payload, flags=9)], fds)
        try:
            return self.qemu.recv(20)
        except ConnectionResetError:
            return b""

    def put(self, address, data):
        self.memory[address:address + len(data)] = data

    def count_answers(self):
        return struct.unpack_from("<H", self.memory, USED + 2)[0]

    def announce(self, count):
        self.put(AVAILABLE + 2, struct.pack("<H", count % 65536))
        os.eventfd_write(self.kick, 1)

    def submit(self, *descriptors, head=0):
        """Returns the number of bytes that the server says it has written."""
        self.put(DESCRIPTORS, b"".join(descriptors))
        self.put(AVAILABLE + 4 + self.sent % RING * 2, struct.pack("<H", head))
        self.sent += 1
        self.announce(self.sent)
        deadline = time.monotonic() + 60
        while self.count_answers() != self.sent % 65536:
            assert self.server.poll() is None and time.monotonic() < deadline
            if select.select([self.call], [], [], 1)[0]:
                os.eventfd_read(self.call)
        return struct.unpack_from("<I", self.memory, USED + 8 + (self.sent - 1) % RING * 8)[0]

    def send(self, data, room=0x2000):
        """Returns the answer's errno value and its body."""
        self.put(INPUT, data)
        size = self.submit(descriptor(INPUT, len(data), NEXT, 1),
                           descriptor(OUTPUT, room, WRITABLE))
        length, error = struct.unpack_from("<Ii", self.memory, OUTPUT)
        assert size == length <= room
        return -error, self.memory[OUTPUT + 16:OUTPUT + size]

    def ask(self, *args, room=0x2000, **options):
        return self.send(request(*args, **options), room)

    def look_up(self, *names):
        node = ROOT_NODE
        for name in names:
            error, entry = self.ask(LOOKUP, node, b"", name)
            assert error == 0
            node = struct.unpack_from("<Q", entry)[0]
        return node

    def open(self, node, flags=os.O_RDONLY):
        error, opened = self.ask(OPEN, node, struct.pack("<2I", flags, 0))
        assert error == 0
        return struct.unpack_from("<Q", opened)[0]
