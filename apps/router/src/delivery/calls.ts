const deliveriesPerCallMax = 1_000;
/** A character takes at most three bytes in UTF-8 or when escaped, so this keeps a call under a sidecar's 4 MiB. */
const charactersPerCallMax = 1_000_000;
/** What publishing adds to a delivery's text, at most: the start of the CloudEvent, its `id` and its number. */
const addedCharactersMax = 160;

/** Groups deliveries, in order, into as many as one call to the broker can carry. Each is made only as it is taken. */
export function* inCalls<Delivery>(
  deliveries: Iterable<Delivery>,
  lengthOf: (delivery: Delivery) => number,
): Generator<Delivery[]> {
  let call: Delivery[] = [];
  let characters = 0;
  for (const delivery of deliveries) {
    const length = lengthOf(delivery) + addedCharactersMax;
    if (call.length === deliveriesPerCallMax || (call.length > 0 && characters + length > charactersPerCallMax)) {
      yield call;
      [call, characters] = [[], 0];
    }
    call.push(delivery);
    characters += length;
  }
  if (call.length > 0) yield call;
}
