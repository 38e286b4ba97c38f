import { resultsTopic } from "./intake.ts";
import { JsonScanner } from "./json-scanner.ts";
import { ScanError } from "./json-syntax.ts";

export interface MessageIdentity {
  /** The CloudEvent's. */
  readonly id: string | undefined;
  /** From the CloudEvent's topic, or else from its data. */
  readonly queryId: string | undefined;
}

const topicSuffix = resultsTopic("");

/** Finds what it can in any message, however deep, in one pass. It vouches for nothing, and never throws. */
export function identifyMessage(body: Buffer): MessageIdentity {
  const scanner = new JsonScanner(body);
  const found: Record<string, string | undefined> = {};
  const take = (name: string): void => {
    if (scanner.kind() === "string") found[name] = scanner.string().toWellFormed() || undefined;
    else passOver(scanner, body);
  };
  const onData = (name: string): void => (name === "queryId" ? take(name) : passOver(scanner, body));
  try {
    if (scanner.kind() === "object") {
      scanner.members((name) => {
        if (name === "id" || name === "topic") take(name);
        else if (name === "data" && scanner.kind() === "object") scanner.members(onData);
        else passOver(scanner, body);
      });
    }
  } catch (error) {
    if (!(error instanceof ScanError)) throw error;
  }
  const fromTopic = found.topic?.endsWith(topicSuffix) ? found.topic.slice(0, -topicSuffix.length) : "";
  return { id: found.id, queryId: fromTopic || found.queryId };
}

/** Counts brackets and checks nothing between them, so depth costs no stack. */
function passOver(scanner: JsonScanner, body: Buffer): void {
  let depth = 0;
  if (scanner.kind() !== "object" && scanner.kind() !== "array") return scanner.skip(0);
  do {
    const byte = body[scanner.offset];
    if (byte === 0x22) scanner.skip(0);
    else scanner.offset++;
    if (byte === 0x7b || byte === 0x5b) depth++;
    else if (byte === 0x7d || byte === 0x5d) depth--;
  } while (depth > 0 && scanner.offset < body.length);
}
