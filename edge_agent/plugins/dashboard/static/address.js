// The view lives in the address, as `#/section/name?query`, so that it survives a reload and can be shared.

export function address() {
  const [, section = "", name = "", query = ""] = location.hash.match(/^#\/([^/?]*)\/?([^?]*)\??(.*)/) ?? [];
  return { section, name: new URLSearchParams(`name=${name}`).get("name"), query: new URLSearchParams(query) };
}

export const written = (view) => String(new URLSearchParams(Object.entries(view).filter(([, value]) => value)));

/** It takes the place of the current address, so Back still leads to the page before. */
export function remember(view) {
  const query = written(view).replaceAll("%3A", ":");
  history.replaceState(null, "", `${location.hash.split("?")[0] || "#/"}${query && `?${query}`}`);
}
