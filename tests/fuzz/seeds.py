"""The inputs that each target starts from. As a program, it writes them: seeds.py FOLDER."""

import base64
import gzip
import io
import ssl
import struct
import sys
import tarfile
from json import dumps
from pathlib import Path

from gi.repository import GLib

ROOT = Path(__file__).resolve().parents[2]
SECRET = b"dummy/secret+value"
HOST = b"Host: one.test\r\n"
CHUNKS = b"Transfer-Encoding: chunked\r\n\r\n3;a=b\r\nabc\r\n0\r\nSum: 1\r\n\r\n"
OK = b"HTTP/1.1 200 OK\r\nContent-Length: 2\r\n\r\nok"


def parts(*pieces):
    return b"\n====\n".join(p if isinstance(p, bytes) else p.encode() for p in pieces)


def variant(kind, value):
    return GLib.Variant(kind, value).get_data_as_bytes().get_data()


def journal():
    def record(kind, path, mode=0, content=None, flags=0, stored=0):
        rest = path.encode() + b"\0" + (content or b"")
        size = len(content or b"")
        return struct.pack("<I2BH2Iq2I3Q2qQ", 80 + len(rest), kind,
                           flags | 2 * (content is not None), 0, size, stored, 1, mode, 0, 1, 7,
                           size, 1, 1, 0) + rest

    before, after, again, unkept = 1, 2, 3, 4
    yield (record(before, "file", 0o100644, b"old") + record(after, "file", 0o100644, b"new") +
           record(again, "file") + record(before, "folder") + record(unkept, "folder/deps"))
    yield (record(before, "gone", 0o40700) + record(before, "gone/link", 0o120777, b"../link") +
           record(before, ".git/HEAD", 0o100600, stored=1) + record(before, "held", flags=1))
    for path in ("link/file", "../outside/file", "folder/../../outside/new", "link/.", ".."):
        yield record(before, path, 0o100777, b"planted")
        yield record(before, path) + record(before, path + "/x", 0o40777)
        yield record(before, path, 0o40777)


def http1():
    yield b"GET /a?b HTTP/1.1\r\n" + HOST + b"Cookie: a\r\nCookie: b\r\nTE: trailers\r\n\r\n"
    yield b"POST / HTTP/1.1\r\n" + HOST + b"Connection: close, Own\r\nOwn: 1\r\n" + CHUNKS
    yield b"\r\nPUT / HTTP/1.0\r\nContent-Length: 3\r\n\r\nabc"
    yield b"HTTP/1.1 101 Go\nConnection: upgrade\nUpgrade: websocket\n\nbytes"
    yield b"HTTP/1.1 200 OK\r\n" + CHUNKS
    yield OK


def hello():
    for name in ("one.test", None):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
        context.check_hostname = False
        context.set_alpn_protocols(["h2", "http/1.1"])
        out = ssl.MemoryBIO()
        try:
            context.wrap_bio(ssl.MemoryBIO(), out, server_hostname=name).do_handshake()
        except ssl.SSLWantReadError:
            record = out.read()
        yield record
        yield b"".join(record[:3] + struct.pack(">H", len(piece)) + piece
                       for piece in (record[5:60], record[60:]))
    yield b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"
    yield b"GET / HTTP/1.1\r\n"


def socks():
    for address in (b"\1\xc0\0\2\1", b"\3\x08one.test", b"\4\x20\1\x0d\xb8" + bytes(12)):
        yield b"\5\1\0" + address + b"\0\x50"


def frame2(kind, flags, stream, payload=b""):
    return struct.pack(">I", len(payload))[1:] + struct.pack(">BBI", kind, flags, stream) + payload


def fields2(*fields):
    return b"".join(bytes([0, len(n)]) + n + bytes([len(v)]) + v for n, v in fields)


def proxy():
    connect = b"CONNECT one.test:80 HTTP/1.1\r\n\r\n"
    upgrade = b"Connection: upgrade\r\nUpgrade: websocket\r\n\r\n"
    yield parts(b"GET http://one.test/a/../b HTTP/1.1\r\n" + HOST + b"\r\n", OK)
    yield parts(b"DELETE http://one.test/ HTTP/1.1\r\n" + HOST + b"\r\n", OK)
    yield parts(connect + b"POST /%61 HTTP/1.1\r\nExpect: 100-continue\r\n" + HOST + CHUNKS +
                b"DELETE / HTTP/1.1\r\n" + HOST + b"\r\n",
                b"HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 200 OK\r\n" + CHUNKS)
    yield parts(connect + b"GET / HTTP/1.1\r\n" + HOST + upgrade + b"up",
                b"HTTP/1.1 101 Go\r\n" + upgrade + b"down")
    yield parts(b"\5\2\2\0\5\1\0\3\x08one.test\0\x50HEAD /admin HTTP/1.0\r\n\r\n", OK)
    yield b"CONNECT two.test:443 HTTP/1.1\r\n\r\n" + next(hello())
    head = fields2((b":method", b"POST"), (b":scheme", b"http"), (b":authority", b"one.test"),
                   (b":path", b"/a"), (b"te", b"trailers"))
    body = frame2(0, 0, 1, b"abc") + frame2(1, 5, 1, fields2((b"sum", b"1")))
    yield parts(connect + b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame2(4, 0, 0) +
                frame2(1, 4, 1, head) + body + frame2(1, 5, 3, head) + frame2(3, 0, 3, bytes(4)),
                frame2(4, 0, 0) + frame2(1, 4, 1, fields2((b":status", b"200"))) + body)


def dns():
    for kind, more in ((1, b""), (28, b""), (12, b""), (1, b"\0\0\x29\x10\0" + bytes(6))):
        yield (struct.pack(">6H", 7, 0x100, 1, 0, 0, bool(more)) + b"\3One\4test\0" +
               struct.pack(">2H", kind, 1) + more)


def control():
    def frame(kind, stream, payload=b""):
        return struct.pack("<3I", kind, stream, len(payload)) + payload

    def message(**values):
        return frame(1, 0, variant("a{sv}", {
            key: GLib.Variant("x", value) if isinstance(value, int)
            else GLib.Variant("aay", value) if isinstance(value, list)
            else GLib.Variant("ay", value + b"\0") for key, value in values.items()}))

    yield message(type=b"hello", version=1) + message(type=b"exec", argv=[b"a\0", b"b\0"])
    yield message(type=b"error", code=3, text=b"one\n\033[2Jtwo")
    yield message(type=b"relay", slot=1, port=0) + frame(2, 0xc0000002, b"abc")
    yield frame(2, 1, b"abc") + frame(3, 1) + frame(4, 0, bytes(4)) + frame(5, 0)


def ssh_agent():
    def strings(*texts):
        return b"".join(struct.pack(">I", len(text)) + text for text in texts)

    def sign(data):
        return b"\x0d" + strings(b"key", data) + bytes(4)

    login = (strings(b"session") + b"\x32" + strings(b"git", b"ssh-connection", b"publickey") +
             b"\1" + strings(b"ssh-ed25519", b"key"))
    yield parts(b"\x0b", sign(b"SSHSIG" + strings(b"git", b"", b"sha512", bytes(64))))
    for key, signature in (
        ((b"ssh-ed25519", bytes(32)), (b"ssh-ed25519", bytes(64))),
        ((b"ssh-rsa", b"\1\0\1", b"\x7f" * 256), (b"rsa-sha2-256", b"\1" * 256)),
        ((b"ecdsa-sha2-nistp256", b"nistp256", b"\4" + b"\1" * 64),
         (b"ecdsa-sha2-nistp256", strings(b"\1" * 32, b"\1" * 32))),
    ):
        bind = strings(b"session-bind@openssh.com", strings(*key), b"session", strings(*signature))
        yield parts(b"\x1b" + bind + b"\0", sign(login))


def copy_out():
    def record(letter, payload=b""):
        return letter + struct.pack("<I", len(payload)) + payload

    def entry(name, mode, content=b"", target=b""):
        head = (name + b"\0", mode, 1, 0, target + b"\0", 0, 0, 0, 0, False, [])
        return record(b"B", variant("(ayuxtayuuttba(ayay))", head)) + content + record(b"E")

    file = entry(b"file", 0o104755, record(b"D", b"abc"))
    yield file
    yield entry(b"top", 0o42755, entry(b"a", 0o120777, target=b"..") + entry(b"b", 0o40000, file))
    link = entry(b"a", 0o120777, target=b"../..")
    yield entry(b"top", 0o40755, link + entry(b"a", 0o40755, file))


def layer():
    def tar(form, *entries):
        with tarfile.open(fileobj=(out := io.BytesIO()), mode="w", format=form) as archive:
            for name, kind, link in entries:
                info = tarfile.TarInfo(name)
                info.type, info.linkname, info.size = kind, link, 3 * (kind == tarfile.REGTYPE)
                info.pax_headers = {"SCHILY.xattr.user.a": "b"} if info.size else {}
                archive.addfile(info, io.BytesIO(b"abc"))
        return out.getvalue()[:archive.offset]

    lower = (("etc", tarfile.DIRTYPE, ""), ("etc/passwd", tarfile.REGTYPE, ""),
             ("link", tarfile.SYMTYPE, "../etc"), ("same", tarfile.LNKTYPE, "etc/passwd"))
    upper = (("link/.wh.passwd", tarfile.REGTYPE, ""), ("etc/.wh..wh..opq", tarfile.REGTYPE, ""),
             ("link/fifo", tarfile.FIFOTYPE, ""))
    yield parts(tar(tarfile.PAX_FORMAT, *lower), tar(tarfile.GNU_FORMAT, *upper))
    yield parts(tar(tarfile.USTAR_FORMAT, *lower), tar(tarfile.USTAR_FORMAT, *upper) + b"\0")
    yield gzip.compress(tar(tarfile.USTAR_FORMAT, *lower), mtime=0)


def rules():
    yield parts("**.one.test:443", "https://a.one.test/")
    yield parts("GET,POST one.test /a/*/%62/**", "https://one.test/a/./x//b/../b?c")
    yield parts("[2001:db8::/32]:22", "[2001:db8::1]:22")
    yield parts("192.0.2.0/24", "0xc0.0.2.1")
    yield parts("~/a/**/[b-d]*.e?v", "/home/user/a/%2e/x;y/c.env")
    yield parts("git push:*", "A=1 timeout 5 docker ps && echo \"$(git 'push' `x`)\" 2>&1 <<E\nE")
    yield parts("rm *", "for a in b; do env -i bash -c 'rm -rf ~' | xargs ${c:-$'\\x41'}; done")


def descriptor():
    own = sorted([*ROOT.glob("lib/data/kits/*.yaml"), *ROOT.glob("examples/kits/*/*.yaml")])
    yield from (path.read_bytes() for path in own)
    requests = {
        "network-policy@2": {"runtime": {"allow": [{"hosts": ["one.test"], "methods": ["GET"]}]}},
        "volume@1": {"path": "/data/${{ kit.args.a }}", "size": "1g"},
        "port@1": {"container": 80}, "resources@1": {"cpu": 1.5, "memory": "1g"},
        "ssh-agent@1": {"phase": "runtime", "sign": ["git"]},
        "lifecycle@1": {"files": [{"path": "/a", "content": "b", "mode": "0644"}]},
    }
    head = {"schemaVersion": "3", "kind": "mixin"}
    listed = [{"type": f"com.docker.sandbox/{name}", "config": c} for name, c in requests.items()]
    yield parts(dumps(head | {"provides": ["a@1.2"], "capabilities": listed,
                              "args": {"a": {"default": "x", "pattern": "[a-z]+"}}}),
                dumps(head | {"requires": ["a >= 1, < 2"], "conflicts": ["b"],
                              "capabilities": [{"group": {"capabilities": listed[2:4]}}]}))
    yield (b"schemaVersion: '2'\nkind: sandbox\nname: &a old\ndescription: *a\n"
           b"sandbox: {image: one.test/a, entrypoint: [sh]}\n")
    yield b"schemaVersion: '3'\nkind: mixin\ndescription: &a 1.0\nprovides: [false, *a]\n"
    yield b"schemaVersion: '1'\nkind: mixin\nname: old\nnetwork: {allowedDomains: [one.test]}\n"


def settings():
    sandbox = {
        "filesystem": {"allowWrite": ["./a"], "denyRead": ["~/b/**"], "allowRead": ["//c"]},
        "network": {"allowedDomains": ["*.one.test"], "deniedDomains": ["two.test:22"]},
        "credentials": {"envVars": [{"name": "A", "mode": "mask", "injectHosts": ["one.test"]}],
                        "files": [{"path": "~/d", "mode": "mask", "extract": "t=(.*)"}]},
    }
    permissions = {"allow": ["Bash(git *)", "WebFetch(domain:one.test)"], "deny": ["Read(./e)"]}
    claude = dumps({"sandbox": sandbox | {"excludedCommands": ["f *"]},
                    "permissions": permissions})
    yield dumps(sandbox).encode()
    yield parts(claude, claude)
    yield claude.encode("utf-16")


def file_server():
    sys.path.append(str(ROOT / "tests/support"))
    import vhost as v

    def init(opcode, node, body=b"", *names):
        return v.request(opcode, node, body, *names, thread=9)

    def lock(opcode, file, kind, start=0, flags=0):
        return v.request(opcode, 2,
                         struct.pack("<4Q4I", file, file, start, start, kind, 1, flags, 0))

    ask, pack = v.request, struct.pack
    next_task = init(v.GETXATTR, 1, pack("<2I", 9000, 0), "trusted.sbx.no")
    barrier = ask(v.GETXATTR, 1, pack("<2I", 1, 0), "trusted.sbx.barrier")
    file, folder = ask(v.LOOKUP, 1, b"", "f"), ask(v.LOOKUP, 1, b"", "d")
    opened = ask(v.OPEN, 2, pack("<2I", 2, 0))
    yield parts(
        v.message(v.SET_MEM_TABLE, pack("<2I4Q", 1, 0, 0, v.SIZE, 0, 0), 9) + v.message(1) +
        v.message(v.SET_VRING_NUM, pack("<2I", 1, 64)) + v.message(v.SET_VRING_BASE,
                                                                   pack("<2I", 1, 0))
        + v.message(v.SET_VRING_ADDR, pack("<2I4Q", 1, 0, 0, 256, 128, 0)),
        (v.descriptor(32, 32, v.INDIRECT) + bytes(16) + v.descriptor(192, len(file), v.NEXT, 1) +
         v.descriptor(v.OUTPUT, 999, v.WRITABLE)).ljust(128, b"\0") +
        pack("<4H", 0, 2, 0, 2).ljust(64, b"\0") + file)
    yield parts("", "", ask(v.INIT, 1, pack("<5I44x", 7, 38, 0, 0, 0)), file, opened,
                ask(v.WRITE, 2, v.transfer(1, 2, 3, 0x1400) + b"abc"),
                ask(v.READ, 2, v.transfer(1, 0, 99)),
                ask(v.SETATTR, 2, pack("<2I2Q44xI16x", 0x79, 0, 1, 5, 0o4400)), opened,
                ask(v.GETATTR, 2, pack("<2IQ", 1, 0, 1)),
                ask(v.LSEEK, 2, pack("<2Q2I", 1, 0, 3, 0)),
                ask(v.COPY_FILE_RANGE, 2, pack("<7Q", 1, 0, 2, 2, 9, 3, 0)),
                ask(v.SETXATTR, 2, pack("<2I", 2, 0), "user.a", "b"), ask(v.LISTXATTR, 2, bytes(8)),
                ask(v.FSYNC, 2, pack("<2Q", 1, 0)), ask(v.UNLINK, 1, b"", "f"), ask(v.STATFS, 2),
                ask(v.RELEASE, 2, pack("<Q16x", 1)), ask(v.FORGET, 2, pack("<Q", 1)))
    yield parts("", "", ask(v.CREATE, 1, pack("<4I", 2, 0o644, 0, 0), "db-shm"), opened,
                lock(v.SETLK, 1, 0, 128), lock(v.GETLK, 2, 1, 128), lock(v.SETLKW, 2, 1, 128),
                lock(v.SETLK, 1, 1, flags=1), lock(v.SETLKW, 2, 1, flags=1), next_task,
                ask(v.FLUSH, 2, pack("<3Q", 1, 0, 1)), ask(v.DESTROY, 1))
    yield parts("", "", folder, ask(v.MKDIR, 2, pack("<2I", 0o755, 0), "g"),
                ask(v.GETATTR, 3, bytes(16)),
                next_task, ask(v.READDIRPLUS, 2, v.transfer(0, 0, 4096)), ask(v.RMDIR, 2, b"", "g"),
                ask(v.READDIRPLUS, 1, v.transfer(0, 0, 4096)), ask(v.SYMLINK, 2, b"", "x", "../l"),
                ask(v.LINK, 2, pack("<Q", 6), "y"),
                ask(v.MKNOD, 2, pack("<4I", 0o10644, 0, 0, 0), "p"),
                ask(v.RENAME2, 1, pack("<Q2I", 1, 2, 0), "d", "l"), ask(v.READLINK, 6),
                ask(v.TMPFILE, 2, pack("<4I", 2, 0o600, 0, 0), "/"),
                ask(v.BATCH_FORGET, 0, pack("<2I4Q", 2, 0, 2, 1, 3, 1)))
    yield parts("", "", file, folder, next_task, b"H\3\1\2\2\0\0\1\3\0\0\0\0", barrier,
                init(v.LOOKUP, 1, b"", "d"), *[next_task] * 6, init(v.LOOKUP, 1, b"", "d"),
                init(v.LOOKUP, 1, b"", "n"), init(v.RENAME, 1, pack("<Q", 1), "d", "n"), next_task,
                init(v.LOOKUP, 1, b"", ".nameless-0"), init(v.LOOKUP, 1, b"", "f"),
                init(v.UNLINK, 1, b"", "f"), next_task, init(v.SETATTR, 2, bytes(88)), next_task)
    next_caller = init(v.GETXATTR, 1, pack("<2I", 4, 0), "trusted.sbx.caller.7")
    yield parts("", "", next_caller, next_caller, file, opened, ask(v.DESTROY, 1))
    for version, name in ((2, b"a\0"), (4, b"\0a\0")):
        index = b"DIRC" + pack(">2I10I20xH", version, 1, *range(7), 1000, 4242, 0,
                               1) + name + bytes(20)
        yield parts("", "", folder, ask(v.LOOKUP, 2, b"", ".git"),
                    ask(v.CREATE, 3, pack("<4I", 1, 0o644, 0, 0), "index.lock"),
                    ask(v.WRITE, 4, v.transfer(1, 0, len(index)) + index),
                    ask(v.RENAME, 3, pack("<Q", 3), "index.lock", "index"),
                    ask(v.OPEN, 4, bytes(8)),
                    ask(v.READ, 4, v.transfer(2, 0, 4096)), index)


def git():
    def index(version, *names):
        return b"DIRC" + struct.pack(">2I", version, len(names)) + b"".join(
            bytes(62) + name for name in names)

    config = '[core]\n\thooksPath = "a b" ; c\n[include] path = ../more\n\tpath = ~/\\d\n'
    yield parts(index(2, b"a\0", b".env" + bytes(6)), config)
    yield parts(index(4, b"\0.eab\0", b"\2nv\0"), "[includeIf \"a\"]\npath = config\n")


def json():
    yield dumps({"a": [1, -2.5e30, None, True, {"": 1 << 63}], "é": "\0\x1f\ud800😀\"\\"}).encode()
    yield b'{"a": 1, "a": {}} and more'
    yield b"""{"a": ['"', """ + b"[" * 8000


def redact():
    scope = "Credential=KEY/20260101/here/s3/aws4_request"
    yield b"a " + SECRET + base64.b64encode(b"u:" + SECRET) + rb" dummy\/secret%2Bvalue"
    yield b"\x01\x05" + SECRET[:5] + b"\x89\0\x80\x0d" + SECRET[5:]
    yield b"\0" + struct.pack(">I", len(SECRET)) + SECRET
    yield parts(f"AWS4-HMAC-SHA256 {scope}, SignedHeaders=host, Signature={'0' * 64}", "/a?b=%20",
                "".join(f"{len(c):x};chunk-signature={'0' * 64}\r\n{c}\r\n" for c in ("abc", "")))
    yield parts("", f"/a?X-Amz-Algorithm=AWS4-HMAC-SHA256&X-Amz-{scope}&X-Amz-Signature=0"
                "&X-Amz-Date=20260101T000000Z&X-Amz-SignedHeaders=host")
    yield b".".join(base64.urlsafe_b64encode(p) for p in (b'{"alg":"no"}', b'{"exp":1000}', b"abc"))


TARGETS = sorted(path.stem.removeprefix("fuzz-") for path in ROOT.glob("tests/fuzz/fuzz-*.c"))


def write(target, folder):
    folder.mkdir(parents=True, exist_ok=True)
    for number, seed in enumerate(globals()[target.replace("-", "_")]()):
        (folder / f"seed-{number}").write_bytes(seed)


if __name__ == "__main__":
    for name in TARGETS:
        write(name, Path(sys.argv[1], name))
