type LogFields = Readonly<Record<string, string | number | boolean | undefined>>;

/** Pino's loggers fit. Fields are flat so that no row or error object can slip in whole. */
export interface Logger {
  debug(fields: LogFields, message: string): void;
  info(fields: LogFields, message: string): void;
  warn(fields: LogFields, message: string): void;
  error(fields: LogFields, message: string): void;
}

const ignore = (): void => {};
export const silentLogger: Logger = { debug: ignore, info: ignore, warn: ignore, error: ignore };
