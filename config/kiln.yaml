# A rotary kiln's burning-zone temperature, read and published over MQTT. It runs as it is against the simulated
# kiln, which brings its own broker:
#
#   edge-agent simulate kiln --serve
#   edge-agent run config/kiln.yaml
#   mosquitto_sub -h 127.0.0.1 -t 'softsensors/#' -v
#
# The model ticks every 10 s, and its estimate is `uncertain` until it has warmed up.
# Paths are relative to this file. docs/config.md has every setting. To make it a service (docs/deployment.md):
#
#   sudo python3 /opt/edge-agent/current/install.py add config/kiln.yaml config/kiln.npz

name: kiln
state_dir: state/kiln        # One folder for each agent. A service may write only in `state` and below.

connections:
  broker:
    url: "mqtt://127.0.0.1:1883"   # On a plant, mqtts://host:8883 with the lines below.
    # ca: plant-ca.pem
    # username: softsensor
    # password: {file: broker-password.txt}

# One JSON message carries every tag. For a topic whose payload is a bare number, leave `field` out.
# A tag turns bad after three periods without a message, unless it has its own `stale_after`.
tags:
  pellet_feed:        {from: broker, topic: plant/kiln, field: pellet_feed}
  preheat_temp:       {from: broker, topic: plant/kiln, field: preheat_temp}
  burner_coal:        {from: broker, topic: plant/kiln, field: burner_coal}
  primary_air:        {from: broker, topic: plant/kiln, field: primary_air}
  secondary_air_temp: {from: broker, topic: plant/kiln, field: secondary_air_temp}
  hood_pressure:      {from: broker, topic: plant/kiln, field: hood_pressure}
  kiln_speed:         {from: broker, topic: plant/kiln, field: kiln_speed}
  kiln_current:       {from: broker, topic: plant/kiln, field: kiln_current}
  tail_gas_temp:      {from: broker, topic: plant/kiln, field: tail_gas_temp}
  burning_zone_temp:  {from: broker, topic: plant/kiln, field: burning_zone_temp}

sensors:
  kiln_burning_zone:
    model: kiln.npz                                 # Trained on simulated data. A real kiln needs its own.
    hard_sensor: burning_zone_temp                  # The pyrometer, which reads low as its window fouls.
    running_when: {tag: pellet_feed, above: 100}
    # drift: {tolerance: 20}                        # In the hard sensor's unit. Left out, as training set it.

# Nothing listens unless it is named here.
publish:
  mqtt: {to: broker, prefix: softsensors}
  dashboard: {listen: "127.0.0.1:8081"}
  # opcua_server: {listen: "opc.tcp://127.0.0.1:4842", security: none}
