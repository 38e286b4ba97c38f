import type { IncomingMessage } from "node:http";
import getRawBody, { type RawBodyError } from "raw-body";

/** The most that Node reads from a socket at once. */
const chunkBytesMax = 64 * 1024;

/**
 * Resolves with nothing as soon as the body is known to be too long. The rest is then read and thrown away, so that
 * the client gets its answer. Rejects if the client goes before it has sent all.
 */
export async function readBody(request: IncomingMessage, bytesMax: number): Promise<Buffer | undefined> {
  const length = request.headers["content-length"];
  const bytes = Number(length);
  if (bytes > chunkBytesMax && bytes <= bytesMax) return readInPlace(request, bytes);
  try {
    return await getRawBody(request, { length, limit: bytesMax });
  } catch (error) {
    if ((error as RawBodyError).type !== "entity.too.large") throw error;
    request.resume();
    return undefined;
  }
}

/** The library joins chunks at the end, which would hold a long body twice. */
async function readInPlace(request: IncomingMessage, bytes: number): Promise<Buffer> {
  const body = Buffer.allocUnsafeSlow(bytes);
  let filled = 0;
  for await (const chunk of request as AsyncIterable<Buffer>) filled += chunk.copy(body, filled);
  return body.subarray(0, filled);
}
