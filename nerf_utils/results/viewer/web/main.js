// Chooses between the live field and the turntable, and connects the controls to it.

window.hasStarted = true;
const data = JSON.parse(element("data").textContent);
const stage = element("stage");
const crop = new Crop(data, refresh);
const keyframes = [];
let view;
let depth = false;
let photo = null; // the one that was last stepped to
let isAtPhoto = false; // and the camera hasn't moved since

function refresh() {
  const isLive = view instanceof LiveView;
  crop.isOn &&= isLive;
  document.body.className = isLive ? "live" : "turntable";
  element("depth").setAttribute("aria-pressed", depth);
  element("crop").setAttribute("aria-pressed", crop.isOn);
  element("cropping").hidden = element("overlay").hidden = !crop.isOn;
  element("path").hidden = !keyframes.length;
  element("save").disabled = keyframes.length < 2;
  element("count").textContent = `${keyframes.length} keyframe${keyframes.length > 1 ? "s" : ". Move, and add another"}.`;
  element("photo").textContent = isAtPhoto ? `${photo + 1} of ${data.orbit.photos.length}` : "Photos";
  stage.style.background = depth ? "black" : data.background;
  if (crop.isOn) crop.draw(view.camera(stage.clientWidth, stage.clientHeight));
  view.show({ depth, probes: false, crop: crop.uniforms() });
}

function use(chosen, status) {
  view = chosen;
  element("still")?.remove();
  element("status").textContent = status;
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
    const draw = await load(gl, element("shader").textContent, data.field);
    use(new LiveView(stage, gl, draw, data, refresh), `The trained ${what}, rendered live.`);
  } catch (error) {
    useTurntable(`this browser can't render the field (${error.message.slice(0, 200)})`);
  }
}

function stepPhoto(by) {
  const { photos } = data.orbit;
  photo = ((photo ?? (by > 0 ? -1 : 0)) + by + photos.length) % photos.length;
  view.go(photos[photo]);
  isAtPhoto = true;
}

if (data.background === "transparent") document.body.style.background = "none";
if (data.orbit.aspects) {
  // A window that is narrower or wider than this gets bars, and so cuts off none of the subject.
  document.body.style.setProperty("--narrowest", data.orbit.aspects[0]);
  document.body.style.setProperty("--widest", data.orbit.aspects[1]);
}
await start();

const andRefresh = (action) => (...values) => {
  action(...values);
  refresh();
};
const move = (name) =>
  andRefresh((...values) => {
    isAtPhoto = false;
    view[name]?.(...values);
  });
const actions = { turn: move("turn"), pan: move("pan"), zoom: move("zoomBy"), focus: move("focus") };
listenToPointers(stage, actions);
listenToKeys(actions);
const buttons = {
  previous: () => stepPhoto(-1),
  next: () => stepPhoto(1),
  depth: () => (depth = !depth),
  crop: () => (crop.isOn = !crop.isOn),
  keyframe: () => keyframes.push({ position: view.orbit.position, pivot: view.orbit.pivot, zoom: view.orbit.zoom }),
  save: () => download("cameras.json", pathThrough(keyframes, data, stage.clientWidth / stage.clientHeight)),
  clear: () => (keyframes.length = 0),
  reset() {
    photo = null;
    isAtPhoto = false;
    crop.reset();
    view.reset();
  },
};
for (const [id, action] of Object.entries(buttons)) element(id).addEventListener("click", andRefresh(action));
new ResizeObserver(refresh).observe(stage);

/** The camera on the screen, as the arguments of `nerf_utils.Camera`, in the scene file's frame. That of a scene
 * in survey coordinates is about its local origin. */
window.currentCamera = () => {
  const camera = view.camera();
  const { focal, width, height, center = [width / 2, height / 2] } = camera;
  return { world_from_camera: poseInFile(data.frame, camera), width, height, focal: [focal, focal], center };
};
