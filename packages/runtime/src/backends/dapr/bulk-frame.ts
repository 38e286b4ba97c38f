export interface BulkRequest {
  readonly broker: string;
  readonly topic: string;
  readonly messages: readonly string[];
}

/** gRPC's flag and length. Also a field's tag, and its length as a varint padded to four bytes to be filled in later. */
const headBytes = 5;
/** More than an entry's four heads, its ID and its content type. */
const entryOverheadBytes = 48;
const utf8BytesPerCharacterMax = 3;

/** Counting exactly would read each message twice, and pages that are never written take no memory. */
export function frameBytesMax({ broker, topic, messages }: BulkRequest): number {
  const characters = messages.reduce((sum, { length }) => sum + length, broker.length + topic.length);
  return characters * utf8BytesPerCharacterMax + (messages.length + 2) * entryOverheadBytes;
}

/** Dapr's `BulkPublishRequest`, raw and framed for gRPC. It is written in place so that each message is copied once. */
export function writeFrame(buffer: Buffer, { broker, topic, messages }: BulkRequest): Buffer {
  let end = textField(buffer, textField(buffer, headBytes, 1, broker), 2, topic);
  for (let index = 0; index < messages.length; index++) {
    const pastId = asciiField(buffer, end + headBytes, 1, `${index}`);
    const pastEvent = textField(buffer, pastId, 2, messages[index] as string);
    end = closeField(buffer, end, 3, asciiField(buffer, pastEvent, 3, "text/plain"));
  }
  end = closeField(buffer, end, 4, asciiField(buffer, asciiField(buffer, end + headBytes, 1, "rawPayload"), 2, "true"));
  buffer[0] = 0;
  buffer.writeUInt32BE(end - headBytes, 1);
  return buffer.subarray(0, end);
}

function textField(buffer: Buffer, start: number, number: number, text: string): number {
  return closeField(buffer, start, number, start + headBytes + buffer.write(text, start + headBytes));
}

/** For a few characters, a loop is quicker than a call into Node. */
function asciiField(buffer: Buffer, start: number, number: number, text: string): number {
  for (let index = 0; index < text.length; index++) buffer[start + headBytes + index] = text.charCodeAt(index);
  return closeField(buffer, start, number, start + headBytes + text.length);
}

/** Writes the head of a field whose content is in place, and gives its end. */
function closeField(buffer: Buffer, start: number, number: number, end: number): number {
  const length = end - start - headBytes;
  buffer[start] = (number << 3) | 2;
  for (let byte = 0; byte < 4; byte++) buffer[start + 1 + byte] = ((length >> (7 * byte)) & 127) | (byte < 3 ? 128 : 0);
  return end;
}
