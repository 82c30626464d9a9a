#!/bin/sh
# Installs the other makers' programs that the tests start, where they are missing.
set -eu
cd "$(dirname "$0")"
PATH="$PATH:/usr/sbin:/sbin"

missing=""
for pair in mosquitto:mosquitto mosquitto_sub:mosquitto-clients node:nodejs npm:npm openssl:openssl \
    systemd-analyze:systemd chromium:chromium ip:iproute2; do
    command -v "${pair%:*}" >/dev/null || missing="$missing ${pair#*:}"
done
if [ -n "$missing" ]; then
    if ! command -v apt-get >/dev/null; then
        echo "The tests need these programs, by their Debian package names:$missing. Install them and try again." >&2
        exit 1
    fi
    echo "Installing with apt-get:$missing"
    as_root=$([ "$(id -u)" = 0 ] || echo sudo)
    $as_root apt-get update -qq
    # shellcheck disable=SC2086
    $as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing >/dev/null
fi

if ! cmp -s package-lock.json node_modules/.installed-lock.json; then
    echo "Installing node-opcua and sparkplug-payload with npm"
    npm ci --no-audit --no-fund --ignore-scripts --loglevel error
    cp package-lock.json node_modules/.installed-lock.json
fi
