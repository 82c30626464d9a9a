// An operator's station on the agent's OPC UA server. It reads, subscribes and follows the alarms, and prints what it
// sees as lines of JSON. Each line of its input asks for an acknowledgement.
const readline = require("node:readline");
const { setTimeout: sleep } = require("node:timers/promises");
const say = (kind, fields) => process.stdout.write(`@${JSON.stringify({ kind, at_ms: Date.now(), ...fields })}\n`);
const ua = require("../../../tests/peers/node_modules/node-opcua");

const { url, folder, user, password, sensors } = JSON.parse(process.argv[2]);
const FIELDS = ["EventId", "SourceName", "ConditionName", "ActiveState.Id", "AckedState.Id", "SuppressedOrShelved"];
FIELDS.push("ShelvingState.CurrentState", "ConditionId");
const certificates = new ua.OPCUACertificateManager({ rootFolder: folder, automaticallyAcceptUnknownCertificate: true });
let session, alarms;

const within = (ms, work) => Promise.race([work, sleep(ms).then(() => Promise.reject(new Error("no answer")))]);

function tell(kind, sensor, { statusCode, value, sourceTimestamp }, at_ms) {
  if (statusCode.isBad()) return;
  const quality = statusCode.value >>> 30 ? "uncertain" : "good";
  say(kind, { sensor, at_ms, quality, value: value.value, time: sourceTimestamp.getTime() / 1000 });
}

function note([id, sensor, cause, active, acknowledged, hidden, shelf, condition]) {
  if (!cause) return;
  const cycle = active ? (acknowledged ? "acknowledged" : "active") : acknowledged ? "normal" : "returned";
  const state = shelf.text !== "Unshelved" ? "shelved" : hidden && cycle !== "normal" ? "suppressed" : cycle;
  alarms.set(`${sensor} ${cause}`, { id, condition, state });
}

async function watch(client) {
  await client.connect(url);
  const opened = await client.createSession({ type: ua.UserTokenType.UserName, userName: user, password });
  const namespace = (await opened.readNamespaceArray()).indexOf("urn:edge-agent:sensors");
  const nodes = sensors.map((name) => ({ nodeId: `ns=${namespace};s=${name}.Value`, attributeId: ua.AttributeIds.Value }));
  const subscription = await opened.createSubscription2({ requestedPublishingInterval: 100, publishingEnabled: true });
  const monitor = (item, more) => subscription.monitor(item, { queueSize: 100, ...more }, ua.TimestampsToReturn.Both);
  for (const [index, node] of nodes.entries()) {
    let held;
    // A station shows a value until the next comes, so that is when its age counts.
    (await monitor(node, { samplingInterval: 0 })).on("changed", (next) => {
      if (held) tell("subscription", sensors[index], held, Date.now());
      held = next;
    });
  }
  alarms = new Map();
  const server = { nodeId: "i=2253", attributeId: ua.AttributeIds.EventNotifier };
  const events = await monitor(server, { filter: ua.constructEventFilter(FIELDS) });
  events.on("changed", (fields) => note(fields.map((field) => field.value)));
  await ua.callConditionRefresh(opened, subscription.subscriptionId);
  session = opened;
  const asked = [];
  for (;;) {
    asked.push(Date.now());
    const values = await within(30000, opened.read(nodes));
    values.forEach((value, index) => tell("read", sensors[index], value, asked.at(-1)));
    // The server has answered for a second since, so it has sent the events up to then.
    if (asked.length > 4) say("alarms", { from_ms: asked.shift(), states: [...alarms].map(([key, one]) => [key, one.state]) });
    await sleep(300);
  }
}

async function acknowledge({ sensor, cause, comment }) {
  const alarm = session && alarms.get(`${sensor} ${cause}`);
  if (!alarm) return { error: "not shown" };
  const status = await within(60000, ua.acknowledgeCondition(session, alarm.condition, alarm.id, comment));
  return status.isGood() ? { answer: {} } : { error: status.name };
}

readline
  .createInterface({ input: process.stdin })
  .on("line", async (line) => say("reply", { reply: await acknowledge(JSON.parse(line)).catch(() => ({})) }))
  .on("close", () => process.exit());

let beat_ms = Date.now();
setInterval(() => {
  if (Date.now() - beat_ms > 300) say("lag", { from_ms: beat_ms + 100 });
  beat_ms = Date.now();
}, 100);

process.on("unhandledRejection", () => {});
(async () => {
  await certificates.initialize();
  for (;;) {
    const client = ua.OPCUAClient.create({
      applicationName: "soak-hmi",
      clientCertificateManager: certificates,
      connectionStrategy: { maxRetry: 0 },
      transportTimeout: 120000,
    });
    const lost = new Promise((resolve) => client.on("close", resolve).on("connection_lost", resolve));
    await Promise.race([watch(client), lost]).catch(() => {});
    session = undefined;
    await within(2000, client.disconnect()).catch(() => {});
    await sleep(500);
  }
})();
