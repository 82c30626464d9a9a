// Reading, moving and zooming a trend by mouse, by touch and by keyboard.

const LEAST_DRAG_PX = 6;

export function gestures(drawn, { range, frame, move, zoom, now }) {
  const { node } = drawn;
  const pointers = new Map(); // Where each is, as a share of the plot's width.
  let began, wheeling;

  const shareOf = (event) => {
    const { left, width } = drawn.area();
    return (event.clientX - left) / width;
  };
  const timeAt = (share, { start, end }) => start + share * (end - start);
  const read = (event) => drawn.read(timeAt(shareOf(event), range()), event.clientY);
  const begin = (more) => (began = { ...began, ...more, range: range(), shares: [...pointers.values()] });

  /** The times that were under the fingers stay under them. */
  function follow(stillMoving) {
    const [before, after] = [began.shares, [...pointers.values()]];
    const apart = (shares) => Math.max(0.03, Math.abs(shares.at(-1) - shares[0]));
    const middle = (shares) => (shares[0] + shares.at(-1)) / 2;
    const span = ((began.range.end - began.range.start) * apart(before)) / apart(after);
    const start = timeAt(middle(before), began.range) - middle(after) * span;
    frame(start, start + span, stillMoving);
  }

  node.onpointerdown = (event) => {
    if (!range() || event.button !== 0 || pointers.size === 2 || !event.target.closest(".chart")) return;
    node.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, shareOf(event));
    begin(pointers.size === 1 ? { selects: event.pointerType === "mouse" && !event.shiftKey, dragged: false } : { dragged: true });
  };

  node.onpointermove = (event) => {
    if (!pointers.has(event.pointerId)) return range() && read(event);
    const share = shareOf(event);
    pointers.set(event.pointerId, share);
    began.dragged ||= Math.abs(share - began.shares[0]) * drawn.area().width > LEAST_DRAG_PX;
    if (!began.dragged) return;
    if (began.selects) {
      drawn.select(began.shares[0], share);
      read(event);
    } else {
      drawn.read(null);
      follow(true);
    }
  };

  node.onpointerup = node.onpointercancel = (event) => {
    if (!pointers.has(event.pointerId)) return;
    const lifted = event.type === "pointerup";
    if (began.dragged && began.selects) {
      const ends = [began.shares[0], pointers.get(event.pointerId)].map((share) => Math.min(1, Math.max(0, share)));
      if (lifted) frame(...ends.map((share) => timeAt(share, range())).sort((one, other) => one - other));
    } else if (began.dragged) follow(pointers.size > 1);
    else if (lifted) read(event);
    drawn.select(null);
    pointers.delete(event.pointerId);
    begin();
  };

  node.onpointerleave = (event) => event.pointerType === "mouse" && drawn.read(null);
  node.onblur = () => drawn.read(null);
  node.ondblclick = () => zoom(2);

  // A touchpad's pinch comes as a wheel with Ctrl. The wheel alone scrolls the page.
  const wheel = (event) => {
    if (!event.ctrlKey || !range()) return;
    event.preventDefault();
    const [{ start, end }, at] = [range(), timeAt(shareOf(event), range())];
    const factor = Math.exp(Math.max(-30, Math.min(30, event.deltaY)) / 100);
    const ends = [at - (at - start) * factor, at + (end - at) * factor];
    frame(...ends, true);
    clearTimeout(wheeling);
    wheeling = setTimeout(() => node.isConnected && frame(...ends), 200);
  };
  node.addEventListener("wheel", wheel, { passive: false });

  node.onkeydown = (event) => {
    const sideways = (by) => () => (event.shiftKey ? move(by / 4) : drawn.step(by));
    const keys = {
      ArrowLeft: sideways(-1),
      ArrowRight: sideways(1),
      PageUp: () => drawn.step(-25),
      PageDown: () => drawn.step(25),
      "+": () => zoom(0.5),
      "=": () => zoom(0.5),
      "-": () => zoom(2),
      End: now,
      Escape: () => drawn.read(null),
    };
    if (event.ctrlKey || event.altKey || event.metaKey || !Object.hasOwn(keys, event.key)) return;
    event.preventDefault();
    keys[event.key]();
  };
}
