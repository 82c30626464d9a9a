#!/bin/sh
# Rebuilds both models from the simulators. Needs edge-agent with the train extra on the PATH.
set -eu
models=$(dirname "$0")
history=$(mktemp -d)
trap 'rm -r "$history"' EXIT

edge-agent simulate mill --duration 2d --seed 0 --out "$history/simulated_mill.csv"
edge-agent train "$history/simulated_mill.csv" --target air_flow --out "$models/mill.npz" \
    --inputs coal_feed,raw_coal_temp,inlet_temp,outlet_temp,inlet_pressure,outlet_pressure \
    --inputs mill_dp,mill_current,furnace_pressure,unit_load \
    --method sa-rbf --linear-term \
    --role coal_feed=coal_feed \
    --role inlet_temperature=inlet_temp \
    --role outlet_temperature=outlet_temp \
    --role inlet_pressure=inlet_pressure \
    --role outlet_pressure=outlet_pressure \
    --role differential_pressure=mill_dp

edge-agent simulate kiln --duration 7d --seed 0 --out "$history/simulated_kiln.csv"
edge-agent train "$history/simulated_kiln.csv" --target burning_zone_temp --out "$models/kiln.npz" \
    --inputs pellet_feed,preheat_temp,burner_coal,primary_air,secondary_air_temp \
    --inputs hood_pressure,kiln_speed,kiln_current,tail_gas_temp \
    --method improved-elman
