import { sleep } from "@drasi-agent-router/runtime";

const never = () => new Promise(() => {});

/** Stands between every process and the store, the broker and the router. */
export class Faults {
  /** Inboxes that are `refused` or `hanging` just now. */
  brokenInboxes = new Map();
  /** The share of publishes that the broker confirms and throws away just now. */
  dropRate = 0;
  /** Calls that their callers have given up on, and that have yet to take effect. */
  lateCalls = 0;
  /** The kinds of call that have met a fault. */
  disturbed = new Set();
  #isOn = false;

  constructor({ clock, dice, counts, crash }) {
    Object.assign(this, { clock, dice, counts, crash });
    // Each seed has its own weather: some kinds are absent, which lets the others reach further.
    const rate = (most) => (dice.chance(0.4) ? 0 : dice.fraction() * most);
    this.rates = {
      crash: rate(0.01),
      failure: rate(0.06),
      "lost reply": rate(0.06),
      "late call": rate(0.03),
      hang: rate(0.004),
      stall: rate(0.004),
      duplicate: rate(0.2),
      reorder: rate(0.2),
    };
  }

  begin() {
    this.#isOn = true;
  }

  heal() {
    this.#isOn = false;
    this.dropRate = 0;
    this.brokenInboxes.clear();
  }

  /** `call` has a `kind`, a `key` and the `backend` that makes it. */
  intercept(call, proceed) {
    return this.#isOn ? this.#disturb(call, proceed) : proceed();
  }

  async #disturb(call, proceed) {
    // Calls to the router are rare, and their races matter as much.
    const scale = call.kind === "tool" ? 4 : call.kind === "get" ? 0.3 : 1;
    const strikes = (name) => this.dice.chance(this.rates[name] * scale) && this.#note(name, call);
    const broken = this.brokenInboxes.get(call.key);
    if (broken) {
      this.#note(`${broken} inbox`, call);
      return broken === "refused" ? Promise.reject(new Error("refused")) : never();
    }
    if (strikes("crash")) this.crash(call.backend);
    if (strikes("failure")) throw new Error("failed");
    if (strikes("hang")) return never();
    if (strikes("late call")) throw (this.#later(proceed, 15_000), new Error("given up on"));
    if (call.kind === "publish" && strikes("duplicate")) this.#later(proceed, 3_000);
    if (call.kind === "publish" && strikes("reorder")) return this.#later(proceed, 3_000);
    await this.#delay(strikes("stall"));
    const result = await proceed();
    if (strikes("crash")) this.crash(call.backend);
    if (strikes("lost reply")) throw new Error("lost");
    await this.#delay(strikes("stall"));
    return result;
  }

  #note(name, { kind }) {
    this.disturbed.add(kind);
    return this.counts.add(name);
  }

  /** A stall is long enough for a lease to run out. */
  async #delay(isStall) {
    if (!isStall && !this.dice.chance(0.25)) return;
    this.lateCalls++;
    await sleep(this.clock, this.dice.below(isStall ? 12_000 : 20));
    this.lateCalls--;
  }

  #later(proceed, withinMs) {
    this.lateCalls++;
    this.clock.setTimer(this.dice.below(withinMs), () => {
      this.lateCalls--;
      proceed().catch(() => {});
    });
  }
}
