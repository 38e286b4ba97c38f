import { readdir, readFile } from "node:fs/promises";
import { extname, join, sep } from "node:path";
import { promisify } from "node:util";
import { gzip } from "node:zlib";
import type { HttpRequest, HttpResponse } from "@drasi-agent-router/runtime";

const types = new Map([
  [".html", "text/html; charset=utf-8"],
  [".js", "text/javascript; charset=utf-8"],
  [".css", "text/css; charset=utf-8"],
  [".svg", "image/svg+xml"],
]);

interface StaticFile {
  readonly type: string;
  readonly plain: Buffer;
  readonly gzipped: Buffer;
}

/** The built page. Its folder is read whole on first use, so no request's path ever reaches the file system. */
export class StaticFiles {
  readonly #folder: string;
  #files: Promise<ReadonlyMap<string, StaticFile>> | undefined;

  constructor(folder: string) {
    this.#folder = folder;
  }

  /** `name` is relative to the folder, and empty for the page itself. */
  async answer(name: string, { headers }: HttpRequest): Promise<HttpResponse> {
    const files = await (this.#files ??= readFolder(this.#folder).catch(() => new Map()));
    if (!files.has("index.html")) {
      this.#files = undefined;
      return plainText(503, 'This installation has no console page. In a clone, "npm run build" makes it.');
    }
    const file = files.get(name || "index.html");
    if (!file) return plainText(404, "There is no such file.");
    const isGzipped = /\bgzip\b/.test(String(headers["accept-encoding"]));
    return {
      status: 200,
      headers: {
        "content-type": file.type,
        // An asset's name has a hash of its content.
        "cache-control": name.startsWith("assets/") ? "public, max-age=31536000, immutable" : "no-cache",
        vary: "accept-encoding",
        ...(isGzipped && { "content-encoding": "gzip" }),
      },
      body: "",
      bytes: isGzipped ? file.gzipped : file.plain,
    };
  }
}

export function plainText(status: number, body: string): HttpResponse {
  return { status, headers: { "content-type": "text/plain; charset=utf-8" }, body };
}

async function readFolder(folder: string): Promise<Map<string, StaticFile>> {
  const files = new Map<string, StaticFile>();
  for (const name of await readdir(folder, { recursive: true })) {
    const type = types.get(extname(name));
    if (type === undefined) continue;
    const plain = await readFile(join(folder, name));
    files.set(name.replaceAll(sep, "/"), { type, plain, gzipped: await promisify(gzip)(plain) });
  }
  return files;
}
