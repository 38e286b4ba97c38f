import { createServer, request } from "node:http";

/** Stands before a sidecar's HTTP port. A request for which `holds(url)` is true is never answered. */
export async function startSidecarProxy(scope, targetPort) {
  const proxy = { port: 0, holds: (_url) => false };
  const server = createServer((incoming, outgoing) => {
    if (proxy.holds(incoming.url)) return;
    const { method, url: path, headers } = incoming;
    const onward = request({ host: "127.0.0.1", port: targetPort, method, path, headers }, (answer) =>
      answer.pipe(outgoing.writeHead(answer.statusCode, answer.headers)),
    );
    incoming.pipe(onward.on("error", () => outgoing.destroy()));
  });
  await new Promise((resolve) => server.listen(0, "127.0.0.1", resolve));
  scope.defer(() => server.close().closeAllConnections());
  return Object.assign(proxy, { port: server.address().port });
}
