// Headless: no editor, no web server, no telemetry, and none of the core nodes that the flow does not use.
module.exports = {
    flowFile: "flows.json",
    uiHost: "127.0.0.1",
    httpAdminRoot: false,
    httpNodeRoot: false,
    credentialSecret: false,
    telemetry: { enabled: false, updateNotification: false },
    externalModules: { autoInstall: false, palette: { allowInstall: false } },
    nodesIncludes: [
        "20-inject.js",
        "10-function.js",
        "10-mqtt.js",
        "node-red-contrib-opcua",
        "102-opcuaclient.js",
        "105-opcuaendpoint.js",
    ],
    logging: { console: { level: "warn" } },
};
