import type { Fault } from "@drasi-agent-router/admin/client";
import type { UseQueryResult } from "@tanstack/preact-query";
import type { ComponentChildren, VNode } from "preact";
import { isDisconnected } from "../api/client.ts";
import { Notice } from "./layout.tsx";
import { Text } from "./text.tsx";
import { Time } from "./time.tsx";

interface LoadedProps<Data> {
  readonly from: UseQueryResult<Data>;
  readonly waiting?: string;
  readonly children: (data: Data) => ComponentChildren;
}

/** Shows the latest answer, under the error if the last request failed. A lost connection is told at the page's top. */
export function Loaded<Data>({ from: { data, error }, waiting = "Loading…", children }: LoadedProps<Data>): VNode {
  return (
    <>
      {!(data !== undefined && isDisconnected(error)) && <ErrorNotice error={error} />}
      {data === undefined ? !error && <p class="empty muted loading">{waiting}</p> : children(data)}
    </>
  );
}

export function ErrorNotice({ error }: { error: Error | null | undefined }): VNode | null {
  if (!error) return null;
  return (
    <Notice tone="bad">
      <Text>{error.message}</Text>
    </Notice>
  );
}

export function FaultNotice({ of, fault }: { of: ComponentChildren; fault: Fault | null }): VNode | null {
  if (!fault) return null;
  return (
    <Notice tone="bad">
      <b>
        {of} has not answered since <Time at={fault.since} />.
      </b>{" "}
      <Text>{fault.message}</Text> What is shown of it may be out of date.
    </Notice>
  );
}
