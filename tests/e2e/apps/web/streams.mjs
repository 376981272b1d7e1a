// Servers for every protocol that the edge passes: HTTP/1.1 with WebSockets on 8000, HTTP/2 on 8002, gRPC on 8003.
import http from "node:http";
import http2 from "node:http2";
import grpc from "@grpc/grpc-js";
import { WebSocketServer } from "ws";

const listeners = new Set();

async function serve(request, response) {
  const url = new URL(request.url, "http://app");
  if (url.pathname === "/events") {
    response.writeHead(200, { "content-type": "text/event-stream" });
    response.write("data: open\n\n");
    listeners.add(response);
    response.on("close", () => listeners.delete(response));
  } else if (url.pathname === "/say") {
    for (const listener of listeners) listener.write(`data: ${url.search.slice(1)}\n\n`);
    response.end();
  } else if (url.pathname === "/echo") {
    response.writeHead(200);
    request.pipe(response);
  } else if (url.pathname === "/page") {
    response.writeHead(200, { "content-type": "text/html" });
    response.end(`<!doctype html><h1>The app</h1><p id="cookies">${request.headers.cookie ?? "none"}</p>`);
  } else {
    let size = 0;
    request.on("data", (piece) => (size += piece.length));
    request.on("end", () => {
      response.writeHead(200, { trailer: "x-size" });
      response.write(JSON.stringify({ version: request.httpVersion, trailers: request.trailers }));
      response.addTrailers({ "x-size": size });
      response.end();
    });
  }
}

new WebSocketServer({ server: http.createServer(serve).listen(8000, "127.0.0.1") }).on("connection", (socket, request) => {
  socket.send(JSON.stringify({ url: request.url, ...request.headers }));
  socket.on("message", (data, binary) => socket.send(data, { binary }));
});
http2.createServer(serve).listen(8002, "127.0.0.1");

const same = (bytes) => bytes;
const server = new grpc.Server();
server.register("/test.Talk/Shout", (call) => {
  call.on("data", (bytes) => call.write(Buffer.from(bytes.toString().toUpperCase())));
  call.on("end", () => call.emit("error", { code: grpc.status.ABORTED, details: "hoarse", metadata: call.metadata }));
}, same, same, "bidi");
server.bindAsync("127.0.0.1:8003", grpc.ServerCredentials.createInsecure(), () => console.log("ready"));
