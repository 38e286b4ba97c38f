import { expect, test, vi } from "vitest";
import { liveRig } from "../../../../tests/support/scripted-reaction.ts";

const added = { queryId: "parcels", operation: "added", data: { id: 1 } };
const subscribeBy = (tools) => tools.find(({ name }) => name.startsWith("subscribe")).execute({ query_id: "parcels" });

test("changes are withheld in a handler and after a drain, unless allowed and approved", async () => {
  let inHandler;
  const { client } = await liveRig({ onAdded: async () => (inHandler = await subscribeBy(client.tools())) });
  const buffer = client.buffer();
  await client.inject(added);
  expect(inHandler.code).toBe("withheld");
  expect((await subscribeBy(client.tools())).ok).toBe(true);
  buffer.drain();
  expect((await subscribeBy(client.tools())).code).toBe("withheld");
  const approve = vi.fn().mockReturnValueOnce("yes").mockReturnValueOnce(true);
  const tools = client.tools({ allowChanges: "always", approve });
  expect([await subscribeBy(tools), await subscribeBy(tools)]).toMatchObject([{ code: "not_approved" }, { ok: true }]);
  expect(approve).toHaveBeenCalledWith({ action: "subscribe", queryId: "parcels", afterRows: true });
  expect(client.tools({ allowChanges: "never" })).toHaveLength(2);
  expect(() => client.tools({ allowChange: "never" })).toThrow("allowChange");
  expect(() => client.buffer({ redacted: [] })).toThrow("redacted");
});
