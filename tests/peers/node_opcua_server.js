// A plant's server from another maker, driven by a test: a JSON command per line in, a JSON answer per line out.
const { X509Certificate } = require("node:crypto");
const fs = require("node:fs");
const readline = require("node:readline");
const answer = (message) => process.stdout.write(`@${JSON.stringify(message)}\n`);
const ua = require("node-opcua");

const USUAL_LIMITS = { receiveBufferSize: 2 ** 19, sendBufferSize: 2 ** 19, maxMessageSize: 2 ** 26, maxChunkCount: 256 };
const options = JSON.parse(fs.readFileSync(process.argv[2]));
const tags = new Map();
const writes = [];
let server;
let player;
let serviceLevel = 255;
let stalled = { ids: [], held: [] };
let disowned = {};
let transportLimits;

const variant = (type, value) =>
  new ua.Variant({
    dataType: ua.DataType[type],
    arrayType: Array.isArray(value) && !type.endsWith("64") ? ua.VariantArrayType.Array : ua.VariantArrayType.Scalar,
    value: type !== "String" && typeof value === "string" ? Number(value) : value,
  });
const statusOf = (code) => {
  const stream = new ua.BinaryStream(4);
  stream.buffer.writeUInt32LE(code || 0);
  return ua.decodeStatusCode(stream);
};
const subscriptions = () => Object.values(server.engine._sessions).flatMap((one) => one.publishEngine.subscriptions);
const items = () => subscriptions().flatMap((one) => Object.values(one.monitoredItems));

function folderOf(namespace, path) {
  let parent = namespace.addressSpace.rootFolder.objects;
  for (const name of path) {
    const child = parent.getFolderElements().find((node) => node.browseName.name === name);
    parent = child || namespace.addFolder(parent, { browseName: name });
  }
  return parent;
}

function add(id, spec) {
  const space = server.engine.addressSpace;
  const namespace = space.registerNamespace(spec.namespace || "urn:plant");
  const type = spec.type || { boolean: "Boolean", string: "String" }[typeof spec.value] || "Double";
  const path = id.split(".");
  const browseName = spec.name || path.at(-1);
  const access = `CurrentRead${spec.writable ? " | CurrentWrite" : ""}${spec.history ? " | HistoryRead" : ""}`;
  const common = {
    nodeId: spec.number ? `i=${spec.number}` : `s=${id}`,
    browseName,
    description: spec.description,
    organizedBy: folderOf(namespace, path.slice(0, -1)),
    dataType: spec.declared || type,
    valueRank: Array.isArray(spec.value) ? 1 : -1,
    accessLevel: access,
    userAccessLevel: access,
    minimumSamplingInterval: spec.least_sampling_ms,
  };
  const node = spec.unit
    ? namespace.addAnalogDataItem({
        ...common,
        engineeringUnits: ua.makeEUInformation("C62", spec.unit, spec.unit),
        engineeringUnitsRange: { low: -1e9, high: 1e9 },
      })
    : namespace.addVariable(common);
  const key = spec.namespace ? `${spec.namespace} ${id}` : id;
  tags.set(key, { node, type });
  if (spec.history) {
    space.installHistoricalDataNode(node, { maxOnlineValues: 1e6 });
    for (const [time, value, status] of spec.history) set(key, { value, status, time });
  } else {
    set(key, spec);
  }
  const write = node.writeValue.bind(node);
  node.writeValue = (context, data, range, done) => {
    // As many PLCs do.
    if (data.sourceTimestamp && spec.refuses_timestamps) return done(null, ua.StatusCodes.BadWriteNotSupported);
    write(context, data, range, (error, status) => {
      if (status.isGood()) writes.push([id, data.value.value]);
      // A file outlasts a kill.
      if (status.isGood() && options.write_log) {
        fs.appendFileSync(options.write_log, `${JSON.stringify([id, data.value.value, Date.now()])}\n`);
      }
      done(error, data.value.value > spec.clamps_above ? ua.StatusCodes.GoodClamped : status);
    });
  };
}

function set(id, { value, status, time }) {
  const { node, type } = tags.get(id);
  node.setValueFromSource(variant(type, value), statusOf(status), time === undefined ? new Date() : new Date(time));
}

const commands = {
  add: (specs) => Object.entries(specs).forEach(([id, spec]) => add(id, spec)),
  set: (specs) => Object.entries(specs).forEach(([id, spec]) => set(id, spec)),
  get: (id) => tags.get(id).node.readValue().value.value,
  remove: (id) => server.engine.addressSpace.deleteNode(tags.get(id).node),
  writes: () => writes,
  sessions: () => server.currentSessionCount,
  items: () => items().map((item) => item.monitoredItemId),
  sampling: () => items().map((item) => item.samplingInterval),
  state: (name) => server.engine.setServerState(ua.ServerState[name]),
  trust_rejected: async () => {
    const { rejectedFolder } = server.serverCertificateManager;
    const names = fs.readdirSync(rejectedFolder);
    for (const name of names) {
      const pem = fs.readFileSync(`${rejectedFolder}/${name}`);
      await server.serverCertificateManager.trustCertificate(new X509Certificate(pem).raw);
    }
    return names.length;
  },
  silence_subscriptions: () => subscriptions().forEach((one) => one._stop_timer()),
  silence_items: () => items().forEach((item) => (item.recordValue = () => false)),
  // Keep-alives and reads go on. A new item is silent too or, with `first_values`, gives one value.
  deafen_subscriptions: (first_values) => {
    commands.silence_items();
    for (const one of subscriptions()) {
      one.on("monitoredItem", (item) => {
        const record = item.recordValue.bind(item);
        let left = first_values ? 1 : 0;
        item.recordValue = (...value) => left-- > 0 && record(...value);
      });
    }
  },
  service_level: (level) => (serviceLevel = level),
  // As a gateway with a dead PLC: a read of these is held until the next call, or says `status`.
  stall_reads: (how) => {
    const { held } = stalled;
    stalled = { ids: [], ...how, held: [] };
    held.forEach((go) => go());
  },
  // Put a user-name policy with this URI first at each endpoint; null takes it away again.
  list_password_policy: (uri) => {
    for (const endpoint of server.endpoints[0].endpointDescriptions()) {
      const tokens = endpoint.userIdentityTokens.filter((token) => token.policyId !== "extra");
      const extra = new tokens[0].constructor({ policyId: "extra", tokenType: 1, securityPolicyUri: uri });
      endpoint.userIdentityTokens = uri ? [extra, ...tokens] : tokens;
    }
  },
  transport_limits: (limits) => (transportLimits = limits),
  // Rows of values, one every period and round again; without rows, each tag is the time in seconds.
  play: ({ ids, rows, period_ms }) => {
    clearInterval(player);
    let row = 0;
    player = setInterval(() => {
      const now = Date.now() / 1000;
      ids.forEach((id, column) => set(id, { value: rows ? rows[row % rows.length][column] : now }));
      row += 1;
    }, period_ms);
  },
  // From now on `follow` gives each of these tags a false value, with this status.
  disown: (statuses) => (disowned = statuses),
  // The rows go by the time of day, so the process moves on while the server is down.
  follow: ({ ids, rows, since_ms, row_ms, scan_ms }) => {
    const scan = () => {
      const row = rows[Math.floor((Date.now() - since_ms) / row_ms) % rows.length];
      ids.forEach((id, column) => set(id, { value: id in disowned ? -1 - row[column] : row[column], status: disowned[id] }));
    };
    clearInterval(player);
    player = setInterval(scan, scan_ms);
    scan();
  },
};

function obeyStalls() {
  const { engine } = server;
  const isStalled = (one) => one.attributeId === ua.AttributeIds.Value && stalled.ids.includes(one.nodeId.value);
  const read = engine.read.bind(engine);
  engine.read = async (context, request) => {
    const { status, held } = stalled;
    if (!status && request.nodesToRead.some(isStalled)) await new Promise((go) => held.push(go));
    const values = await read(context, request);
    const bad = new ua.DataValue({ statusCode: statusOf(status) });
    return values.map((value, index) => (status && isStalled(request.nodesToRead[index]) ? bad : value));
  };
}

async function main() {
  const certificates = (name, accept) =>
    new ua.OPCUACertificateManager({
      rootFolder: `${options.folder}/${name}`,
      automaticallyAcceptUnknownCertificate: accept,
    });
  const most = options.most_per_call;
  server = new ua.OPCUAServer({
    port: options.port,
    host: "127.0.0.1",
    hostname: options.hostname,
    serverInfo: { applicationUri: "urn:test:plant-server", applicationName: { text: "Plant server" } },
    serverCertificateManager: certificates("pki", options.trusts_everyone),
    userCertificateManager: certificates("user-pki", false),
    securityModes: options.modes.map((name) => ua.MessageSecurityMode[name]),
    securityPolicies: options.policies.map((name) => ua.SecurityPolicy[name]),
    allowAnonymous: !options.users,
    userManager: { isValidUser: (name, password) => options.users?.[name] === password },
    defaultSecureTokenLifetime: options.channel_lifetime_ms,
    maxConnectionsPerEndpoint: 100,
    transportSettings: { adjustTransportLimits: () => ({ ...USUAL_LIMITS, ...transportLimits }) },
    serverCapabilities: {
      maxSessions: options.most_sessions,
      maxMonitoredItems: 100000,
      maxMonitoredItemsPerSubscription: 100000,
      minSupportedSampleRate: 50,
      operationLimits: most
        ? { maxNodesPerRead: most, maxNodesPerWrite: most, maxNodesPerBrowse: most, maxMonitoredItemsPerCall: most }
        : {},
    },
  });
  await server.initialize();
  const level = server.engine.addressSpace.findNode(ua.VariableIds.Server_ServiceLevel);
  level.bindVariable({ get: () => variant("Byte", serviceLevel) }, true);
  obeyStalls();
  options.namespaces.forEach((uri) => server.engine.addressSpace.registerNamespace(uri));
  commands.add(options.tags);
  await server.start();
  answer({ result: "ready" });
  for await (const line of readline.createInterface({ input: process.stdin })) {
    const { command, argument } = JSON.parse(line);
    try {
      answer({ result: (await commands[command](argument)) ?? null });
    } catch (error) {
      answer({ error: error.stack });
    }
  }
  process.exit();
}

main().catch((error) => {
  answer({ error: error.stack });
  process.exit(1);
});
