export { dapr } from "./backends/dapr/dapr.ts";
export type { DaprOptions } from "./backends/dapr/settings.ts";
export { type EmbeddedOptions, embedded } from "./backends/embedded/embedded.ts";
export { memory } from "./backends/memory/memory.ts";
export { CodedError, ConfigError, StorageError } from "./errors.ts";
export type { Backend } from "./ports/backend.ts";
export type { Clock } from "./ports/clock.ts";
export type { Logger } from "./ports/log.ts";
export { PublishError } from "./ports/messaging.ts";
