export type Finding =
  | { readonly check: string; readonly result: "ok"; readonly detail: string }
  | {
      readonly check: string;
      readonly result: "warning" | "failed" | "unknown";
      readonly detail: string;
      readonly fix: string;
    };

export function ok(check: string, detail: string): Finding {
  return { check, result: "ok", detail };
}

export function warning(check: string, detail: string, fix: string): Finding {
  return { check, result: "warning", detail, fix };
}

export function failed(check: string, detail: string, fix: string): Finding {
  return { check, result: "failed", detail, fix };
}

/** `fix` says what would let the check tell. */
export function unknown(check: string, detail: string, fix: string): Finding {
  return { check, result: "unknown", detail, fix };
}
