// The buttons by which a signed-in user acts. Each function returns nodes for `fill`, or null if there is nothing to offer.

/** For one alarm, as the agent sends it. */
export function alarmActions(alarm, answering) {
  return null;
}

/** For a sensor's page. */
export function sensorActions(sensor, answering) {
  return null;
}
