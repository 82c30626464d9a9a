// The body of the function node. `model` and `units` are declared before it.
// A unit's hard sensor is the last of its tags to arrive, and sets off its estimate.
if (msg.topic === "subscriptionId") return null;
const [unit, column] = msg.topic.slice(msg.topic.indexOf("=U") + 2).split(".").map(Number);
const x = units[unit];
const reading = msg.payload.value.value;
if (column < x.length) {
    x[column] = (reading - model.means[column]) / model.deviations[column];
    return null;
}
let sum = 0;
for (let n = 0; n < model.weights.length; n++) {
    const centre = model.centres[n];
    let distance = 0;
    for (let j = 0; j < x.length; j++) {
        distance += (x[j] - centre[j]) * (x[j] - centre[j]);
    }
    sum += model.weights[n] * model.exp(-model.sharpness[n] * distance);
}
const result = {
    time: msg.payload.sourceTimestamp.toISOString(),
    sensor: `s${unit}`,
    value: model.mean + model.deviation * sum,
    quality: "good",
    hard: reading,
};
return { topic: `softsensors/s${unit}`, payload: result };
