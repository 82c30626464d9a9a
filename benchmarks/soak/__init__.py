"""The whole agent under seeded faults, held to one rule by one checker. It needs Linux.

`real` runs `edge-agent run` among the Mosquitto and node-opcua that `make test` installs, at four ticks a second.
`simulated` runs the same agent on a virtual clock at one tick a second. Both leave every timeout at its default.
`year` is that simulation with a period of an hour, and the faults and the config's timeouts drawn out to match. There
the agent's timers end on a grid of 30 minutes, since a year of its pings alone would take hours.

All three share the plant (`truth`, `field`), the `operator`, the `consumers` of the outputs, and the `storm`. Only the
simulation has reboots, suspends, clock steps, network cuts and a disk that hangs. Only the real run has security, the
agent's own OPC UA server, and actions by way of that server and the dashboard. Neither loses unsynced data at a reboot.
"""
