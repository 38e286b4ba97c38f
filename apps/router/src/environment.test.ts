import { expect, test } from "vitest";
import { readRowOptions, readServeSettings } from "./environment.ts";

test("reads the optional settings, and ignores what shells and Kubernetes set", () => {
  const unset = { HOST: "laptop", ROUTER_SERVICE_HOST: "10.0.0.1", REPLICAS: "" };
  expect(readServeSettings(unset)).toEqual({
    replicas: false,
    bulkPublish: true,
    host: undefined,
    operator: {},
    outbox: {},
  });
  const settings = readServeSettings({
    REPLICAS: "True\r",
    BULK_PUBLISH: "false",
    BROKER_MESSAGE_BYTES_MAX: "8",
    LISTEN_ADDRESS: "::1",
    ADMIN_TOKEN: "t\n",
    RESTRICT_CALLERS: "true",
    DECISIONS_MAX: "0",
    SERVE_METRICS: "false",
    PUBLISH_TIMEOUT_MS: " 1",
    PUBLISH_CONCURRENCY: "7",
    OUTBOX_ITEMS_MAX: "2",
    OUTBOX_BYTES_MAX: "3",
    OUTBOX_AGE_MS_MAX: "4",
    OUTBOX_TOTAL_ITEMS_MAX: "5",
    OUTBOX_TOTAL_BYTES_MAX: "6",
  });
  const outbox = {
    publishTimeoutMs: 1,
    publishConcurrency: 7,
    itemsMax: 2,
    bytesMax: 3,
    ageMsMax: 4,
    totalItemsMax: 5,
    totalBytesMax: 6,
  };
  const operator = { adminToken: "t", restrictCallers: true, decisionsMax: 0, metrics: false };
  expect(settings).toEqual({ replicas: true, bulkPublish: false, messageBytesMax: 8, host: "::1", operator, outbox });
});

test("there is no source of rows until one is named, and the flag wins", () => {
  expect(readRowOptions({}, undefined)).toEqual({ keepRows: false });
  const limits = { READ_BYTES_MAX: "5", READ_TIMEOUT_MS: "6" };
  expect(readRowOptions({ ROWS_FROM: "view-service", ...limits }, "events")).toEqual({
    keepRows: true,
    readBytesMax: 5,
    readTimeoutMs: 6,
  });
  const viewService = { apiUrl: "http://api", viewUrl: "http://{container}-view-svc" };
  expect(readRowOptions({ DRASI_API_URL: "http://api" }, undefined)).toEqual({ keepRows: false, viewService });
  expect(() => readRowOptions({ ROWS_FROM: "sql" }, undefined)).toThrow(/ROWS_FROM must be view-service or events/);
});

test.each([
  [{ REPLICAS: "3" }, /REPLICAS must be true or false/],
  [{ replicas: "true" }, /spelled exactly: REPLICAS/],
  [{ OUTBOX_BYTES_MAX: "512Mi" }, /OUTBOX_BYTES_MAX must be a whole number/],
  [{ PUBLISH_TIMEOUT_MS: "0" }, /PUBLISH_TIMEOUT_MS must be a whole number/],
])("refuses %j", (environment, cause) => {
  expect(() => readServeSettings(environment)).toThrow(cause);
});
