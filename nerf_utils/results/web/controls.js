// Turns the mouse, fingers and keys into four actions: turn(right, down), zoom(factor),
// toggleDepth() and reset(). A turn is in heights of the stage.

const KEY_TURN = 1 / 24;
const KEY_ZOOM = 1.15;

function listen(stage, actions) {
  const pointers = new Map();

  function spread() {
    const [a, b] = pointers.values();
    return Math.max(Math.hypot(a.clientX - b.clientX, a.clientY - b.clientY), 1);
  }

  stage.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    stage.setPointerCapture(event.pointerId);
    pointers.set(event.pointerId, event);
  });
  stage.addEventListener("pointermove", (event) => {
    const last = pointers.get(event.pointerId);
    if (!last) return;
    const before = pointers.size > 1 && spread();
    pointers.set(event.pointerId, event);
    const size = stage.clientHeight;
    if (before) actions.zoom(spread() / before);
    else actions.turn((event.clientX - last.clientX) / size, (event.clientY - last.clientY) / size);
  });
  for (const name of ["pointerup", "pointercancel"]) {
    stage.addEventListener(name, (event) => pointers.delete(event.pointerId));
  }

  function scroll(event) {
    event.preventDefault();
    const pixels = event.deltaY * [1, 20, 400][event.deltaMode];
    // A pinch on a touchpad arrives as small scrolls with the control key.
    actions.zoom(Math.exp(-pixels * (event.ctrlKey ? 0.01 : 0.0015)));
  }
  stage.addEventListener("wheel", scroll, { passive: false });

  const keys = new Map([
    ["arrowleft", () => actions.turn(-KEY_TURN, 0)],
    ["arrowright", () => actions.turn(KEY_TURN, 0)],
    ["arrowup", () => actions.turn(0, -KEY_TURN)],
    ["arrowdown", () => actions.turn(0, KEY_TURN)],
    ["+", () => actions.zoom(KEY_ZOOM)],
    ["=", () => actions.zoom(KEY_ZOOM)],
    ["-", () => actions.zoom(1 / KEY_ZOOM)],
    ["d", actions.toggleDepth],
    ["r", actions.reset],
  ]);
  document.addEventListener("keydown", (event) => {
    const action = keys.get(event.key.toLowerCase());
    if (!action || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    action();
  });
  document.getElementById("depth").addEventListener("click", actions.toggleDepth);
  document.getElementById("reset").addEventListener("click", actions.reset);
}
