import { setTimeout } from "node:timers/promises";
import { eventually } from "../support/eventually.ts";

const kinds = ["router", "agent", "sidecar", "broker", "agent", "sidecar", "router", "sidecar"] as const;
const downMsMax = 6_000;

/**
 * Kills `count` times in `lengthMs`, and resolves once all is running again. The seed picks victims and times, and
 * outages may overlap. Like Kubernetes, it starts again whatever fails to start.
 */
export async function killAndRevive(fleet, { count, lengthMs, random, say }) {
  const mortal = fleet.pods.filter((pod) => !fleet.witnesses.includes(pod));
  const victims = {
    router: mortal.filter(({ kind }) => kind === "router"),
    agent: mortal.filter(({ kind }) => kind === "agent"),
    sidecar: fleet.pods.map(sidecarOf),
    broker: [{ name: "Redis", kill: fleet.redis.kill, restart: fleet.redis.restart }],
  };
  const kills = { router: 0, agent: 0, sidecar: 0, broker: 0 };
  const outages = new Map();
  const beganMs = performance.now();
  for (let index = 0; index < count; index++) {
    const kind = kinds[index % kinds.length];
    const victim = victims[kind][Math.floor(random() * victims[kind].length)];
    const [atMs, downMs] = [((index + random()) * lengthMs) / count, random() * downMsMax];
    await setTimeout(Math.max(0, beganMs + atMs - performance.now()));
    await outages.get(victim);
    await victim.kill();
    kills[kind]++;
    say(`Killed ${victim.name}, for ${Math.round(downMs)} ms.`);
    const outage = setTimeout(downMs).then(() => revive(victim, say));
    // Its failure is thrown where it is awaited.
    outage.catch(() => {});
    outages.set(victim, outage);
  }
  await Promise.all(outages.values());
  return kills;
}

function sidecarOf({ name, sidecar }) {
  return {
    name: `the sidecar of ${name}`,
    kill: sidecar.kill,
    async restart() {
      await sidecar.restart();
      await sidecar.ready();
    },
  };
}

function revive(victim, say) {
  const attempt = () =>
    victim.restart().catch((error) => {
      say(`Starting ${victim.name} again, since it did not come up.`);
      throw error;
    });
  return eventually(() => attempt().then(() => true), { withinMs: 180_000 });
}
