export { memory } from "../backends/memory/memory.ts";
export { type ManualClock, manualClock } from "./manual-clock.ts";
export { type Interceptor, type MemoryWorld, memoryWorld } from "./memory-world.ts";
export { type LogLine, type RecordingLogger, recordingLogger } from "./recording-logger.ts";
export { seededRandom } from "./seeded-random.ts";
export type { MemoryBackend, WorldCall } from "./simulated-process.ts";
