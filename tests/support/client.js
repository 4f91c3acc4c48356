// Clients that know nothing of the proxy. Each sends its next piece only after the answer to the
// last, so a proxy that buffers makes it hang. Usage: node client.js NAME URL
const { once } = require("events");
const http2 = require("http2");

const url = new URL(process.argv[3]);
const { request } = require(url.protocol.slice(0, -1));

const clients = {
  async events() {
    const stream = (await fetch(new URL("/app/events", url))).body.getReader();
    const next = async () => Buffer.from((await stream.read()).value).toString().trim();
    const first = await next();
    await fetch(new URL("/app/release", url));
    return [first, await next()];
  },
  async websocket() {
    const key = Buffer.alloc(16).toString("base64");
    const headers = { connection: "Upgrade", upgrade: "websocket", "sec-websocket-key": key };
    const [, socket, early] = await once(request(url, { headers }).end(), "upgrade");
    const next = async () => (await once(socket, "data"))[0].subarray(2).toString();
    const heard = [early.length ? early.subarray(2).toString() : await next()];
    for (const word of ["one", "two"]) {
      socket.write(Buffer.concat([Buffer.from([0x81, 0x83, 0, 0, 0, 0]), Buffer.from(word)]));
      heard.push(await next());
    }
    await once(socket.end(), "close");
    return heard;
  },
  async grpc() {
    const session = http2.connect(url);
    const head = { ":method": "POST", "content-type": "application/grpc", te: "trailers" };
    const stream = session.request({ ...head, ":path": "/grpc/echo" });
    const trailers = once(stream, "trailers");
    const heard = [];
    for (const word of ["one", "two"]) {
      stream.write(word);
      heard.push((await once(stream, "data"))[0].toString());
    }
    stream.end();
    const [last] = await trailers;
    const missing = session.request({ ...head, ":path": "/grpc/missing" }).end();
    const [answer, flags] = await once(missing, "response");
    session.destroy();
    const isOneFrame = Boolean(flags & http2.constants.NGHTTP2_FLAG_END_STREAM);
    return [...heard, last["grpc-status"], last["x-te"], answer["grpc-status"], isOneFrame];
  },
  async trailers() {
    const sending = request(url, { method: "POST", headers: { trailer: "x-sent" } });
    sending.write("body");
    sending.addTrailers({ "x-sent": "at last" });
    const [response] = await once(sending.end(), "response");
    await once(response.resume(), "end");
    return response.trailers;
  },
};

clients[process.argv[2]]().then((result) => console.log(JSON.stringify(result)));
