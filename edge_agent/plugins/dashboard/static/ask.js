// Requests to the agent.

export class Unanswered extends Error {
  constructor(status) {
    super(`no answer (${status})`);
    this.status = status;
  }
}

export async function ask(what, query, patienceMs = 30000) {
  let status = 0;
  try {
    const signal = AbortSignal.timeout(patienceMs);
    const response = await fetch(`api/${what}?${new URLSearchParams(query)}`, { signal });
    status = response.status;
    if (status === 401) dispatchEvent(new Event("refused"));
    if (response.ok) return await response.json();
  } catch {
    // Refused, cut off or timed out: to the viewer these are one thing.
  }
  throw new Unanswered(status);
}

/** Keeps something slow up to date, one request at a time. `load` runs again when the key changes or it failed. */
export function follower(load, failed = () => {}) {
  let wanted, loaded, busy;
  return async (key) => {
    wanted = key;
    if (busy) return;
    busy = true;
    try {
      while (loaded !== wanted) {
        const loading = wanted;
        await load();
        loaded = loading;
      }
    } catch (error) {
      if (!(error instanceof Unanswered)) throw error;
      failed();
    } finally {
      busy = false;
    }
  };
}
