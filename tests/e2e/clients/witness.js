// An origin that prints what Node takes each request to be: witness.js CERTIFICATE KEY HTTP1_ADDRESS HTTP2_ADDRESS
const fs = require("fs"), http = require("http"), https = require("https"), http2 = require("http2");
const [certificate, key, http1Address, http2Address] = process.argv.slice(2);
const tls = {cert: fs.readFileSync(certificate), key: fs.readFileSync(key)};
const note = (record) => fs.writeSync(1, JSON.stringify(record) + "\n");

function serve(address, request, response) {
  const authority = request.headers[":authority"] ?? request.headers.host;
  // The usual way to read a target takes the `a` of `//a/b` for a host, and `/b` for the path.
  const base = new URL(`http://${authority}`);
  let path = request.url;
  try { path = new URL(request.url, base).pathname; } catch { /* That host is not valid. */ }
  const record = {address, host: base.hostname, method: request.method, target: request.url, path, body: "",
                  status: "aborted"};
  request.setEncoding("latin1");
  request.on("data", (piece) => { record.body += piece; });
  request.on("error", () => {});
  request.on("end", () => {
    // Over HTTP/2, a stream that is reset ends too.
    if (request.aborted || request.stream?.rstCode) return;
    note({...record, status: record.status = "200"});
    response.end("ok");
  });
  request.on("close", () => record.status === "200" || note(record));
}

function turnAway(address, error, socket) {
  if (socket.writableEnded) return;  // Each further piece of the same request repeats the error.
  if (error.code?.startsWith("HPE_") && error.code !== "HPE_INVALID_EOF_STATE") note({address, status: "400", why: error.code});
  socket.end("HTTP/1.1 400 Bad Request\r\nConnection: close\r\n\r\n");
}

const servers = [[http.createServer(), 80, http1Address], [https.createServer(tls), 443, http1Address],
                 [http2.createSecureServer(tls), 443, http2Address]];
Promise.all(servers.map(([server, port, address]) => new Promise((listening) => {
  server.on("request", serve.bind(null, address)).on("clientError", turnAway.bind(null, address));
  server.listen(port, address, listening);
}))).then(() => console.error("listening"));
// It ends once every connection has, so that nothing goes unrecorded.
process.on("SIGQUIT", () => servers.forEach(([server]) => server.close()));
