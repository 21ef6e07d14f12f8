// Chooses between the live field and the turntable, and connects the controls to it.

const data = JSON.parse(document.getElementById("data").textContent);
const stage = document.getElementById("stage");
const MOST_ZOOM = 12;
let view;
let zoom = 1;
let depth = false;

function refresh() {
  document.getElementById("depth").setAttribute("aria-pressed", depth);
  stage.style.background = data.orbit.fills && !depth ? data.background : "black";
  view.show(zoom, depth);
}

function use(chosen, status) {
  view = chosen;
  document.getElementById("status").textContent = status;
  refresh();
}

function useTurntable(reason) {
  use(new Turntable(stage, data.turntable), `A turntable of rendered frames: ${reason}.`);
}

async function start() {
  if (!data.field) return useTurntable("only the grid presets, quick and quality, and splats render live");
  const canvas = document.createElement("canvas");
  const gl = canvas.getContext("webgl2", { antialias: false, depth: false, preserveDrawingBuffer: true });
  if (!gl) return useTurntable("this browser has no WebGL2");
  canvas.addEventListener("webglcontextlost", () => useTurntable("the browser stopped WebGL2"));
  try {
    const [load, what] = "splats" in data.field ? [loadSplats, "splats"] : [loadField, "field"];
    const draw = await load(gl, document.getElementById("shader").textContent, data.field);
    use(new LiveView(stage, gl, draw, data.orbit), `The trained ${what}, rendered live.`);
  } catch (error) {
    useTurntable(`this browser can't render the field (${error.message.slice(0, 200)})`);
  }
}

document.title = document.getElementById("name").textContent = data.title;
await start();

const andRefresh = (action) => (...values) => {
  action(...values);
  refresh();
};
listen(stage, {
  turn: andRefresh((right, down) => view.turn(right, down)),
  zoom: andRefresh((factor) => (zoom = clamp(zoom * factor, data.orbit.fills ? 0.5 : 1, MOST_ZOOM))),
  toggleDepth: andRefresh(() => (depth = !depth)),
  reset: andRefresh(() => {
    zoom = 1;
    view.reset();
  }),
});
new ResizeObserver(refresh).observe(stage);

/** The live view's camera, as the arguments of `nerf_utils.Camera`, in the scene file's frame. */
window.currentCamera = () => {
  const { axes, position, focal, width, height } = view.camera();
  const { center, columns, radius } = data.frame;
  const turned = axes.map((axis) => combine(columns, axis));
  const origin = combine([center, combine(columns, position)], [1, radius]);
  const rows = [0, 1, 2].map((i) => [...turned.map((axis) => axis[i]), origin[i]]);
  return {
    world_from_camera: [...rows, [0, 0, 0, 1]],
    width,
    height,
    focal: [focal, focal],
    center: [width / 2, height / 2],
  };
};
