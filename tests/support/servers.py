"""Real servers on loopback."""

import json
import os
import socket
import socketserver
import ssl
import subprocess
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from harness import until

NAMES = ["one.test", "two.test", "a.wild.test", "b.wild.test", "api.github.com", "old.test",
         "xn--bcher-kva.test", "github.com"]
# Only their certificate is nginx's.
OTHER_NAMES = ["api.anthropic.com", "platform.claude.com", "auth.openai.com", "chatgpt.com",
               "*.amazonaws.com", "echo.test", "api.openai.com", "*.googleapis.com", "cursor.com",
               "*.cursor.com", "*.githubcopilot.com", "example.com", "*.example.com",
               "*.individual.githubcopilot.com", "*.cursor.sh", "*.global.api5.cursor.sh"]
HERE = Path(__file__).resolve().parent


def free_ports(count):
    with ExitStack() as stack:
        servers = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [server.getsockname()[1] for server in servers]


def free_port():
    return free_ports(1)[0]


def accepts(port):
    with socket.socket() as client:
        return client.connect_ex(("127.0.0.1", port)) == 0


def start(command, port, **options):
    process = subprocess.Popen(command, env={"PATH": os.defpath}, **options)
    until(lambda: process.poll() is not None or accepts(port), f"{command[0]} listens")
    assert process.poll() is None
    return process


@contextmanager
def serving(command, port):
    with start(command, port, stdout=subprocess.DEVNULL) as process:
        try:
            yield
        finally:
            process.terminate()


class Nginx:
    """Serves `root` over HTTP and HTTPS, with origin.js behind /app/ and /grpc/.

    A test may start its own servers for /echo/ and /git/. It speaks HTTP/2, but not as old.test.
    """

    def __init__(self, folder):
        self.root = folder / "www"
        self.root.mkdir(parents=True)
        self.certificate, self.key = folder / "server.crt", folder / "server.key"
        self.log = folder / "access.log"
        self.http, self.https, self.old, self.app, self.grpc, self.echo, self.cgi = free_ports(7)
        self.passwords = folder / "passwords"
        certified = [*NAMES, *OTHER_NAMES, "inner.test", "localhost"]
        names = ",".join(f"DNS:{name}" for name in certified)
        subprocess.run(
            ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256",
             "-nodes", "-subj", "/CN=test server", "-addext", f"subjectAltName={names}",
             "-keyout", self.key, "-out", self.certificate],
            check=True, capture_output=True,
        )
        temporary = "".join(
            f"{kind}_temp_path {folder}/temp;"
            for kind in ("client_body", "proxy", "fastcgi", "uwsgi", "scgi")
        )
        (folder / "nginx.conf").write_text(f"""
            daemon off; master_process off; user root; pid {folder}/pid;
            worker_rlimit_nofile 8192; events {{ worker_connections 8000; }}
            http {{
                {temporary}
                log_format seen '$host $request'; access_log {self.log} seen;
                client_max_body_size 0; large_client_header_buffers 8 64k;
                keepalive_requests 1000000; ssl_protocols TLSv1.2 TLSv1.3;
                server {{
                    listen 127.0.0.1:{self.http}; listen 127.0.0.1:{self.https} ssl http2;
                    listen 127.0.0.1:{self.old} ssl;
                    ssl_certificate {self.certificate}; ssl_certificate_key {self.key};
                    root {self.root};
                    location = / {{ return 200 "hello from $host"; }}
                    location /repos {{ return 200 "$request_method $uri"; }}
                    location /version {{ return 200 "$server_protocol on $connection"; }}
                    location /grpc/ {{ grpc_pass 127.0.0.1:{self.grpc}; }}
                    location /echo/ {{
                        proxy_pass http://127.0.0.1:{self.echo}; proxy_http_version 1.1;
                        proxy_buffering off; proxy_set_header Host $host;
                    }}
                    location /git/ {{
                        auth_basic git; auth_basic_user_file {self.passwords};
                        fastcgi_pass 127.0.0.1:{self.cgi}; include /etc/nginx/fastcgi_params;
                        fastcgi_param SCRIPT_FILENAME /usr/lib/git-core/git-http-backend;
                        fastcgi_param GIT_HTTP_EXPORT_ALL ""; fastcgi_param PATH_INFO $uri;
                        fastcgi_param GIT_PROJECT_ROOT {self.root};
                    }}
                    location /app/ {{
                        proxy_pass http://127.0.0.1:{self.app}; proxy_http_version 1.1;
                        proxy_buffering off; proxy_request_buffering off;
                        proxy_set_header Upgrade $http_upgrade;
                        proxy_set_header Connection $http_connection;
                    }}
                }}
            }}""")
        self.processes = [
            start(["node", HERE / "origin.js", str(self.app), str(self.grpc)], self.grpc),
            start(["/usr/sbin/nginx", "-e", folder / "error.log", "-c", folder / "nginx.conf"],
                  self.old),
        ]

    def routes(self):
        ports = {(name, 443): self.https for name in NAMES} | {("old.test", 443): self.old}
        ports |= {(name, 80): self.http for name in NAMES}
        ports |= {("app.test", 80): self.app, ("grpc.test", 80): self.grpc}
        return [f"{name}:{port}=127.0.0.1:{ours}" for (name, port), ours in ports.items()]

    def serve(self, home, *more_routes):
        home.sbx("settings", "set", "network.connect_to", ",".join([*self.routes(), *more_routes]))
        home.sbx("settings", "set", "network.ca_file", self.certificate)

    def seen(self):
        """The requests since the last call. One of our own marks the end."""
        with socket.create_connection(("127.0.0.1", self.http)) as client:
            client.sendall(b"GET / HTTP/1.0\r\nHost: end\r\n\r\n")
            client.makefile().read()
        *lines, _ = self.log.read_text().splitlines()
        self.log.write_text("")
        return lines

    def stop(self):
        for process in self.processes:
            process.terminate()
            process.wait()


@contextmanager
def sshd(folder, key, host_key_type="ed25519"):
    """OpenSSH for the user "tester", whose key it writes. Yields the port."""
    port = free_port()
    for path, kind in ((folder / "host_key", host_key_type), (key, "ed25519")):
        if not path.exists():
            subprocess.run(["ssh-keygen", "-q", "-t", kind, "-N", "", "-f", path], check=True)
    (folder / "passwd").write_text(f"tester:x:1000:1000::{folder}:/bin/sh\n")
    (folder / "sshd_config").write_text(
        f"ListenAddress 127.0.0.1:{port}\nHostKey {folder}/host_key\nPidFile none\n"
        f"AuthorizedKeysFile {key}.pub\nStrictModes no\n"
    )
    as_tester = ["bwrap", "--die-with-parent", "--unshare-user", "--uid", "1000", "--gid", "1000",
                 "--dev-bind", "/", "/", "--ro-bind", folder / "passwd", "/etc/passwd"]
    with serving([*as_tester, "/usr/sbin/sshd", "-Df", folder / "sshd_config"], port):
        yield port


@contextmanager
def tcp_server(serve):
    """Calls serve(socket) for each connection, and yields the port."""
    server = socketserver.ThreadingTCPServer(("127.0.0.1", 0), lambda client, *_: serve(client))
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        server.server_close()


class Handler(BaseHTTPRequestHandler):
    """Has its server's `serve` answer each request."""

    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def do_GET(self):
        if self.headers["Transfer-Encoding"]:
            self.body = b""
            while size := int(self.rfile.readline(), 16):
                self.body += self.rfile.read(size + 2)[:-2]
            self.rfile.readline()
        else:
            self.body = self.rfile.read(int(self.headers.get("Content-Length", 0)))
        self.server.serve(self)

    do_DELETE = do_POST = do_PUT = do_HEAD = do_GET

    def answer(self, body, status=200, headers=()):
        """`body` is bytes, what to send as JSON, or a generator of chunks."""
        streams = isinstance(body, Iterator)
        body = body if streams or isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        framing = {"Transfer-Encoding": "chunked"} if streams else {"Content-Length": len(body)}
        for name, value in (dict(headers) | framing).items():
            self.send_header(name, value)
        self.end_headers()
        for chunk in body if streams else ():
            self.wfile.write(b"%x\r\n%s\r\n" % (len(chunk), chunk))
        self.wfile.write(b"0\r\n\r\n" if streams else body * (self.command != "HEAD"))

    def log_message(self, *_):
        pass


@contextmanager
def http_server(serve, port=0, tls=None):
    """Calls serve(Handler) for each request, and yields the port. `tls` is an Nginx."""
    server = ThreadingHTTPServer(("127.0.0.1", port), Handler)
    server.serve = serve
    server.socket.listen(128)
    if tls:
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        context.load_cert_chain(tls.certificate, tls.key)
        server.socket = context.wrap_socket(server.socket, server_side=True)
    threading.Thread(target=server.serve_forever, args=(0.02,)).start()
    try:
        yield server.server_address[1]
    finally:
        server.shutdown()
        server.server_close()
