// Building and refreshing the page. Text only ever becomes a text node, so no name can turn into markup.

/** `h("td.number", {title}, child, …)`. Children that are null, false or "" are left out. */
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const node = document.createElement(tag);
  if (classes.length) node.className = classes.join(" ");
  if (children[0]?.constructor === Object) {
    const { style, ...attributes } = children.shift();
    Object.assign(node.style, style);
    for (const [name, value] of Object.entries(attributes)) {
      if (typeof value === "function") node[name] = value;
      else if (value != null) node.setAttribute(name, value);
    }
  }
  node.append(...present(children));
  return node;
}

export function svg(tag, attributes, ...children) {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.append(...present(children));
  return node;
}

/**
 * Change only what differs, so that a click, the focus and a selection outlive a refresh. A node with a `data-key`
 * stays the same node wherever it moves, so the focus never slips to another alarm's button. It keeps its handlers.
 */
export function fill(parent, ...children) {
  const keyOf = (node) => node.dataset?.key;
  const before = [...parent.childNodes];
  const keyed = new Map(before.filter(keyOf).map((node) => [keyOf(node), node]));
  const loose = before.filter((node) => !keyOf(node)).reverse();
  const nodes = present(children).map((child) => {
    const fresh = child instanceof Node ? child : new Text(child);
    const old = keyOf(fresh) ? keyed.get(keyOf(fresh)) : loose.pop();
    keyed.delete(keyOf(fresh));
    return old && update(old, fresh) ? old : fresh;
  });
  const staying = new Set(nodes);
  for (const node of before) if (!staying.has(node)) node.remove();
  let next = parent.firstChild;
  for (const node of nodes) {
    // Moving the node that has the focus would drop it, so the others move around it.
    if (node === next || (node.parentNode === parent && node.contains(document.activeElement))) next = node.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function update(old, fresh) {
  if (old instanceof HTMLDetailsElement && fresh instanceof HTMLDetailsElement) fresh.open = old.open;
  if (old.isEqualNode(fresh)) return true;
  if (!(old instanceof Element) || old.nodeName !== fresh.nodeName) return false;
  if (!old.cloneNode().isEqualNode(fresh.cloneNode())) {
    if (!old.dataset.key) return false;
    for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
    for (const { name, value } of fresh.attributes) old.setAttribute(name, value);
  }
  fill(old, [...fresh.childNodes]);
  return true;
}

function present(children) {
  return children.flat(Infinity).filter((child) => child != null && child !== false && child !== "");
}
