# A coal mill's air flow, read from a DCS over OPC UA. It runs as it is against the simulated mill:
#
#   edge-agent simulate mill --serve --fault sensor_drift,at=5min,size=10%,ramp=10min
#   edge-agent run config/mill.yaml
#
# Paths are relative to this file. docs/config.md has every setting. To make it a service (docs/deployment.md):
#
#   sudo python3 /opt/edge-agent/current/install.py add config/mill.yaml config/mill.npz

name: mill
state_dir: state/mill        # One folder for each agent. A service may write only in `state` and below.

connections:
  dcs:
    url: "opc.tcp://127.0.0.1:4840"
    security: none           # Only for the simulator. Remove it on a plant: the default is sign-and-encrypt.
    # username: softsensor
    # password: {file: dcs-password.txt}
  # broker: {url: "mqtt://127.0.0.1:1883"}

# The model's inputs read the tags of the same name. `edge-agent browse URL` prints these lines for a server.
tags:
  coal_feed:        {from: dcs, node: "nsu=urn:plant;s=MillA.CoalFeed"}
  raw_coal_temp:    {from: dcs, node: "nsu=urn:plant;s=MillA.RawCoalTemp"}
  inlet_temp:       {from: dcs, node: "nsu=urn:plant;s=MillA.InletTemp"}
  outlet_temp:      {from: dcs, node: "nsu=urn:plant;s=MillA.OutletTemp"}
  inlet_pressure:   {from: dcs, node: "nsu=urn:plant;s=MillA.InletPressure"}
  outlet_pressure:  {from: dcs, node: "nsu=urn:plant;s=MillA.OutletPressure"}
  mill_dp:          {from: dcs, node: "nsu=urn:plant;s=MillA.MillDp"}
  mill_current:     {from: dcs, node: "nsu=urn:plant;s=MillA.MillCurrent"}
  furnace_pressure: {from: dcs, node: "nsu=urn:plant;s=MillA.FurnacePressure"}
  unit_load:        {from: dcs, node: "nsu=urn:plant;s=MillA.UnitLoad"}
  air_flow:         {from: dcs, node: "nsu=urn:plant;s=MillA.AirFlow"}

sensors:
  mill_a_air:
    model: mill.npz                             # Trained on simulated data. A real mill needs its own.
    hard_sensor: air_flow                       # The instrument to watch for drift.
    running_when: {tag: coal_feed, above: 25}   # Below this the mill is stopped or starting, and nothing is judged.
    # drift: {tolerance: 3%, on_delay: 1min}    # Left out, both are as training set them.
    # ride_through: true                        # Go on as `uncertain` when one input fails.

# Nothing listens unless it is named here.
publish:
  opcua_server: {listen: "opc.tcp://127.0.0.1:4841", security: none}
  dashboard: {listen: "127.0.0.1:8080"}
  # mqtt: {to: broker, prefix: softsensors}
