// Lite pods, and the gateways on them.

import { button, onSubmit, operate } from "./actions.js";
import { bytes, clock, row, show, span, state } from "./dom.js";

const figure = (label, value, format) => `${label} ${Number.isFinite(value) ? format(value) : "not reported"}`;
const untold = (podId) => podId && `Pod ${podId} was not told, and may still run the earlier gateway.`;

function showPod(pod) {
  const { id, pod_name, draining } = pod;
  const metrics = [
    `${pod.used_slots ?? 0} of ${pod.capacity} slots`,
    figure("CPU", pod.cpu_millis_used, (millis) => `${(millis / 1000).toFixed(2)} cores`),
    figure("memory", pod.memory_bytes_used, bytes),
    figure("disk", pod.disk_bytes_used, bytes),
    figure("received", pod.network_rx_bytes, bytes),
    figure("sent", pod.network_tx_bytes, bytes),
    `last heard ${clock(pod.last_seen_at)}`,
  ];
  const drain = button(draining ? "End drain" : "Drain", `pod ${id}`, `Pod ${id} was not told`, async () => {
    await operate("drain_pod", { pod_id: id, draining: !draining });
    return draining ? `Pod ${id} takes gateways again.` : `Pod ${id} takes no new gateway.`;
  });
  return row(span("name", `${id} ${pod_name}`), state(pod.state), drain, span("detail", metrics.join(" · ")));
}

async function start(fields) {
  await operate("start_gateway", fields);
  return `Instance ${fields.instance_id} starts as soon as a pod is ready.`;
}

function showGateway({ instance_id, state: word, pod_id, port, pid, generation, error_message, untold_pod_id }) {
  const name = `instance ${instance_id}`;
  const place = [pod_id && `pod ${pod_id}`, port && `port ${port}`, pid && `pid ${pid}`, `generation ${generation}`];
  const again = button(word === "stopped" ? "Start" : "Restart", name, `Instance ${instance_id} was not started`, () =>
    start({ instance_id, as_before: true }),
  );
  const stop = button("Stop", name, `Instance ${instance_id} was not stopped`, async () => {
    const stopped = await operate("stop_gateway", { instance_id });
    return untold(stopped.untold_pod_id) ?? `Instance ${instance_id} has stopped.`;
  });
  const about = span("muted", place.filter(Boolean).join(" · "));
  const notes = [span("detail bad", error_message), span("detail doubtful", untold(untold_pod_id))];
  return row(span("name", name), about, state(word), again, word !== "stopped" && stop, ...notes);
}

export function showPods({ pods, gateways }) {
  show("pods", pods, (pod) => pod.id, showPod);
  show("gateways", gateways, (gateway) => gateway.instance_id, showGateway);
}

onSubmit("gateway-form", "The gateway was not started", ({ instance, uid, agent }) =>
  start({ instance_id: Number(instance), uid: uid ? Number(uid) : undefined, instance_agent: Boolean(agent) }),
);
