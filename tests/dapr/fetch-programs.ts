// Gets this suite's programs ahead of it, so that suites which run side by side in CI do not fetch at the same time.
import { daprProgram, debianProgram, serverProgram } from "../support/programs.ts";

await serverProgram("redis-server");
await serverProgram("mongod", "mongodb");
await debianProgram("nats-server", "usr/sbin/nats-server");
await daprProgram("daprd");
await daprProgram("placement");
