// Turns the mouse, fingers and keys into actions: turn(right, down), pan(right, down),
// zoom(factor, x, y) and focus(x, y). All are in heights of the stage, from its middle.

const KEY_STEP = 1 / 24;
const KEY_ZOOM = 1.15;
const TAP = { slip: 10, apart: 30, within: 500 }; // in pixels, pixels and milliseconds

const element = (id) => document.getElementById(id);

function listenToPointers(stage, actions) {
  const pointers = new Map(); // for each, the event that began it and the latest
  const gap = (a, b) => Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY);
  let lastTap, isMouse;
  let pinchedFrom = null; // two fingers, as they were before the moves that have not been applied yet

  function place(...events) {
    const { x, y, width, height } = stage.getBoundingClientRect();
    const mean = (key) => events.reduce((sum, event) => sum + event[key], 0) / events.length;
    return [(mean("clientX") - x - width / 2) / height, (mean("clientY") - y - height / 2) / height];
  }
  const latest = () => [...pointers.values()].slice(0, 2).map((pointer) => pointer.latest);

  // Each finger's move is an event of its own. Taken singly they would zoom out and in again, which
  // doesn't cancel at the zoom's limit. So they are applied together, once a frame.
  function pinch() {
    if (!pinchedFrom) return;
    const [from, to] = [place(...pinchedFrom), place(...latest())];
    actions.zoom(Math.max(gap(...latest()), 1) / Math.max(gap(...pinchedFrom), 1), ...from);
    actions.pan(to[0] - from[0], to[1] - from[1]);
    pinchedFrom = null;
  }
  for (const type of ["pointerdown", "pointerup", "pointercancel"]) stage.addEventListener(type, pinch);

  stage.addEventListener("pointerdown", (event) => {
    isMouse = event.pointerType === "mouse";
    stage.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, { first: event, latest: event, isTap: !isMouse });
    if (pointers.size > 1) pointers.forEach((pointer) => (pointer.isTap = false));
  });
  stage.addEventListener("pointermove", (event) => {
    const pointer = pointers.get(event.pointerId);
    if (!pointer) return;
    const before = latest();
    pointer.latest = event;
    pointer.isTap &&= gap(event, pointer.first) < TAP.slip;
    if (pointers.size > 1) {
      pinchedFrom ??= before;
      requestAnimationFrame(pinch);
      return;
    }
    const [from, to] = [place(...before), place(event)];
    const pans = pointer.first.button !== 0 || event.shiftKey;
    (pans ? actions.pan : actions.turn)(to[0] - from[0], to[1] - from[1]);
  });
  stage.addEventListener("pointerup", (event) => {
    const isTap = pointers.get(event.pointerId)?.isTap;
    pointers.delete(event.pointerId);
    const isSecond = lastTap && event.timeStamp - lastTap.timeStamp < TAP.within && gap(event, lastTap) < TAP.apart;
    if (isTap && isSecond) actions.focus(...place(event));
    lastTap = isTap && !isSecond && event;
  });
  stage.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));
  stage.addEventListener("dblclick", (event) => isMouse && actions.focus(...place(event)));
  stage.addEventListener("contextmenu", (event) => event.preventDefault());

  function scroll(event) {
    event.preventDefault();
    const pixels = event.deltaY * [1, 20, 400][event.deltaMode];
    // A pinch on a touchpad arrives as small scrolls with the control key.
    actions.zoom(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.0015)), ...place(event));
  }
  stage.addEventListener("wheel", scroll, { passive: false });
}

const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };
const ZOOM_KEYS = { "+": KEY_ZOOM, "=": KEY_ZOOM, "-": 1 / KEY_ZOOM };

/** A letter presses the button that has it as its shortcut. */
function listenToKeys(actions) {
  document.addEventListener("keydown", (event) => {
    if (event.ctrlKey || event.metaKey || event.altKey) return;
    const buttons = [...document.querySelectorAll("button[aria-keyshortcuts]")];
    const button = buttons.find((each) => each.getAttribute("aria-keyshortcuts") === event.key.toUpperCase());
    if (event.key in ARROWS) {
      (event.shiftKey ? actions.pan : actions.turn)(...ARROWS[event.key].map((sign) => sign * KEY_STEP));
    } else if (event.key in ZOOM_KEYS) actions.zoom(ZOOM_KEYS[event.key], 0, 0);
    else if (button?.offsetParent) button.click();
    else return;
    event.preventDefault();
  });
}
