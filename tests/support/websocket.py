"""Sends each argument to one.test's WebSocket, and prints each message that comes."""

import socket
import ssl
import sys

plain = socket.create_connection(("one.test", 443), 60)
client = ssl.create_default_context().wrap_socket(plain, server_hostname="one.test")
client.sendall(
    b"GET /app/socket HTTP/1.1\r\nHost: one.test\r\nConnection: Upgrade\r\nUpgrade: websocket\r\n"
    b"Sec-WebSocket-Key: a\r\n\r\n"
)
answers = client.makefile("rb")
while answers.readline().strip():
    pass
for text in [*sys.argv[1:], ""]:
    print(answers.read(answers.read(2)[1]).decode())
    client.sendall(bytes([0x81, 0x80 | len(text), 0, 0, 0, 0]) + text.encode())
