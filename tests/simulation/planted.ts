/**
 * Faults put into the real source as it is bundled, to show that the simulation can fail, and the checker that each should
 * trip. A fault that `needs` a trouble or a feature is run only in the seeds that have it.
 */
export const plantedFaults = {
  "acknowledge-before-write": {
    checker: "loss",
    file: "packages/consumer/src/journal/admission.ts",
    find: /await (journal\.append\(encodeRecord\(message\)\))/,
    replace: "($1.catch(() => {}), true)",
  },
  "skip-incarnation-check": {
    checker: "incarnation",
    file: "packages/consumer/src/subscriptions/intent.ts",
    find: "intent?.incarnation !== incarnation",
    replace: "!intent",
  },
  "ignore-etag": {
    checker: undefined,
    file: "packages/runtime/src/storage/shared-document.ts",
    find: "state.put(key, text, ifVersion)",
    replace: "state.put(key, text, (await storage.state.get(key))?.version)",
  },
  "drop-outbox-item": {
    checker: "loss",
    file: "apps/router/src/delivery/drain.ts",
    find: "if (!failed.has(index)) this.#outcomes",
    replace: "if (index === 1 || !failed.has(index)) this.#outcomes",
  },
  "number-on-after-failure": {
    checker: "false gap",
    file: "apps/router/src/delivery/numbered-publisher.ts",
    find: "if (!failure) run.confirmed",
    replace: "run.confirmed",
  },
  "forget-a-lone-number": {
    checker: "false gap",
    file: "packages/consumer/src/journal/seen-store.ts",
    find: "unbounded, noteAll)",
    replace: "unbounded, this.#unstored.size > 1 ? noteAll : undefined)",
  },
  "overlook-start-of-run": {
    checker: "missed gap",
    file: "packages/consumer/src/journal/ledger.ts",
    find: "&& isNoted)",
    replace: "&& isNoted && run.last)",
  },
  "forget-budget-on-restart": {
    checker: "budget",
    file: "packages/consumer/src/run/journal-writer.ts",
    find: "const { wakes } = journal.snapshot.state;",
    replace: "await this.write([], (state) => void (state.spent = [])); $&",
  },
  "count-backlog-as-loop": {
    checker: "cause",
    file: "packages/consumer/src/schedule/key-caps.ts",
    find: /return change\.id > newest\.id && .*;/,
    replace: "return true;",
  },
  "discard-unavailable-journal": {
    checker: "loss",
    needs: "catalog flap",
    file: "packages/consumer/src/run/journal-index.ts",
    find: 'if (standing === "stale_incarnation" ||',
    replace: 'if (standing === "suspended") return outcomes.stale_incarnation; $&',
  },
  "use-attempts-in-outage": {
    checker: "cause",
    needs: "outage",
    file: "packages/consumer/src/schedule/retries.ts",
    find: "(isInOutage && wake.members.length === 1)",
    replace: "false",
  },
  "let-stuck-lane-block-others": {
    checker: "progress",
    file: "packages/consumer/src/schedule/plan.ts",
    find: "const contenders = [...all];",
    replace: `const stuck = all.filter(({ wakes }) => wakes.some(({ status }) => status.is === "waiting"));
      const contenders = stuck.length > 0 ? stuck : [...all];`,
  },
  "forget-reserve-at-crash": {
    checker: "spend",
    needs: "spend",
    file: "packages/consumer/src/run/journal-writer.ts",
    find: "used: reserved ?? nothing",
    replace: "used: nothing",
  },
  "forget-group-charges": {
    checker: "spend",
    needs: "groups",
    file: "packages/consumer/src/schedule/state-changes.ts",
    find: "addCharge(record.charges,",
    replace: "addCharge([],",
  },
  "mix-groups": {
    checker: "group",
    needs: "groups",
    file: "packages/consumer/src/run/screener.ts",
    find: "policy.groups.by, rows)",
    replace: "[], rows)",
  },
  "end-a-wait-with-no-resume": {
    checker: "outcome",
    needs: "waits",
    file: "packages/consumer/src/run/waits.ts",
    find: 'text === undefined || ending === "discarded"',
    replace: '$& || ending.outcome === "timeout"',
  },
  "forget-recent-changes": {
    checker: "missed row",
    needs: "waits",
    file: "packages/consumer/src/run/waits.ts",
    find: "if (keepsRecentChanges) this.#recent.add",
    replace: "if (false) this.#recent.add",
  },
  "stop-watching-once-approved": {
    checker: "approval",
    needs: "waits",
    file: "packages/consumer/src/journal/typed-record.ts",
    find: 'ending.outcome === "approved" ? request.watch : undefined',
    replace: "undefined",
  },
  "take-an-update-for-an-exit": {
    checker: "skipped",
    needs: "stale",
    file: "packages/consumer/src/schedule/stale-sweep.ts",
    find: 'next && mayMerge(next) && next.op !== "d";',
    replace: "false;",
  },
  "retry-a-settled-row": {
    checker: "settled",
    needs: "stale",
    file: "packages/consumer/src/run/stale-sweeper.ts",
    find: 'if (status.is === "failed" ||',
    replace: 'if (status.is !== "running" ||',
  },
  "keep-the-last-marker": {
    checker: "queues",
    needs: "stale",
    file: "packages/consumer/src/schedule/stale-sweep.ts",
    find: "if (isAnyWaiting || againMs !== undefined) needed.add(last);",
    replace: "needed.add(last);",
  },
  "repeat-what-the-rows-show": {
    checker: "current rows",
    needs: "rows",
    file: "packages/consumer/src/journal/row-loads.ts",
    find: "BigInt(seq) <= BigInt(sequence)",
    replace: "BigInt(seq) < BigInt(sequence)",
  },
};

/** A router reads every bucket at each start, and the usual 1,024 would take most of a run's time. */
const fewBuckets = {
  file: "apps/router/src/rules/rule-format.ts",
  find: /(?<=const newBucketCount\b[^=]*= )[\d_]+/,
  replace: "2",
};

/** Nothing outside a process shows that it has met these bounds, so the source is made to count them. */
const countedBounds = {
  storedWeightMax: { file: "packages/consumer/src/schedule/plan.ts", find: "this.#weight >= limits.storedWeightMax" },
  completionsAtOnceMax: {
    file: "packages/consumer/src/schedule/next-batch.ts",
    find: "completed >= limits.completionsAtOnceMax",
  },
};

/** The bundler plugins for a run, with a planted fault or without. */
export function sourceEdits(plant) {
  const counting = Object.entries(countedBounds).map(([name, place]) =>
    editing(name, { ...place, replace: `($& && globalThis.countBound("${name}"))` }),
  );
  return [editing("few buckets", fewBuckets), ...counting, ...(plant ? [editing(plant, plantedFaults[plant])] : [])];
}

/** The build fails if the source no longer has the place. */
function editing(name, { file, find, replace }) {
  let isEdited = false;
  return {
    name,
    transform(code, id) {
      if (!id.endsWith(file)) return undefined;
      const changed = code.replace(find, replace);
      isEdited = changed !== code;
      return changed;
    },
    buildEnd() {
      if (!isEdited) throw new Error(`${file} has no place for "${name}".`);
    },
  };
}
