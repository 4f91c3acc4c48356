// The application behind nginx. Usage: node origin.js HTTP_PORT GRPC_PORT
const crypto = require("crypto");
const http = require("http");
const http2 = require("http2");

const listeners = new Set();

const handlers = {
  // A second event comes only once the client has shown that it has the first.
  events(request, response) {
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.write("data: first\n\n");
    listeners.add(response);
    response.on("close", () => listeners.delete(response));
  },
  release(request, response) {
    listeners.forEach((listener) => listener.end("data: last\n\n"));
    response.end(String(listeners.size));
  },
  digest(request, response) {
    const hash = crypto.createHash("sha256");
    const read = () => request.on("data", (data) => hash.update(data));
    setTimeout(read, request.url.endsWith("?slowly") ? 1500 : 0);
    request.on("end", () => {
      response.writeHead(200, { trailer: "x-echo" });
      response.addTrailers({ "x-echo": request.trailers["x-sent"] ?? "none" });
      response.end(hash.digest("hex"));
    });
  },
  headers: (request, response) => response.end(JSON.stringify(request.headers)),
};

const server = http.createServer({ maxHeaderSize: 1 << 17 }, (request, response) =>
  (handlers[request.url.split(/[/?]/)[2]] ?? handlers.headers)(request, response),
);

server.on("checkContinue", (request, response) => {
  if (request.url.endsWith("?refuse")) return response.writeHead(413).end("too large");
  response.writeContinue();
  handlers.digest(request, response);
});

// Echoes short WebSocket text frames.
server.on("upgrade", (request, socket) => {
  const key = request.headers["sec-websocket-key"] + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11";
  const accept = crypto.createHash("sha1").update(key).digest("base64");
  socket.write("HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n");
  socket.write(`Sec-WebSocket-Accept: ${accept}\r\n\r\n\x81\x02hi`, "latin1");
  socket.on("data", (frame) => {
    const text = frame.subarray(6).map((byte, index) => byte ^ frame[2 + (index % 4)]);
    socket.write(Buffer.concat([Buffer.from([0x81, text.length]), text]));
  });
  socket.on("end", () => socket.end()).on("error", () => {});
});

// Echoes a stream, and ends it as gRPC does.
const grpc = http2.createServer().on("stream", (stream, headers) => {
  const head = { "content-type": "application/grpc" };
  stream.on("error", () => {});
  if (headers[":path"].endsWith("missing"))
    return stream.respond({ ...head, "grpc-status": 12 }, { endStream: true });
  stream.respond(head, { waitForTrailers: true });
  stream.on("wantTrailers", () => stream.sendTrailers({ "grpc-status": 0, "x-te": headers.te }));
  stream.pipe(stream);
});

server.listen(process.argv[2], "127.0.0.1", () => grpc.listen(process.argv[3], "127.0.0.1"));
