// A smooth path through chosen views, saved as a file for `export video --cameras`.

const FRAMES_BETWEEN = 50;
const VIDEO_SIDE = 640;

/** The weights of four keyframes, at t from 0 to 1 between the middle two: a Catmull-Rom spline. */
const splineWeights = (t) =>
  [t * (-1 + t * (2 - t)), 2 + t * t * (3 * t - 5), t * (1 + t * (4 - 3 * t)), t * t * (t - 1)].map((w) => w / 2);

/** The yaw, pitch, distance and zoom are blended, so the camera goes around its pivot and not through it. */
function pathThrough(keyframes, { orbit: settings, frame }, aspect) {
  const [w, h] = [Math.min(aspect, 1), Math.min(1 / aspect, 1)].map((s) => 2 * Math.ceil((s * VIDEO_SIDE) / 2));
  const orbit = new Orbit(settings, () => w / h);
  const keys = [];
  for (const keyframe of keyframes) {
    orbit.go(keyframe);
    const [yaw, pitch] = orbit.angles();
    const laps = Math.round(((keys.at(-1)?.angles[0] ?? yaw) - yaw) / (2 * Math.PI)); // the short way round
    const sizes = [Math.log(orbit.distance), Math.log(orbit.zoom), 0];
    keys.push({ pivot: orbit.pivot, angles: [yaw + 2 * Math.PI * laps, pitch, 0], sizes });
  }
  const frames = Array.from({ length: (keys.length - 1) * FRAMES_BETWEEN + 1 }, (_, index) => {
    const [before, t] = [Math.floor(index / FRAMES_BETWEEN), (index % FRAMES_BETWEEN) / FRAMES_BETWEEN];
    const four = [-1, 0, 1, 2].map((i) => keys[clamp(before + i, 0, keys.length - 1)]);
    const blend = (name) => combine(four.map((key) => key[name]), splineWeights(t));
    const [pivot, [yaw, pitch], [distance, zoom]] = [blend("pivot"), blend("angles"), blend("sizes").map(Math.exp)];
    const back = orbit.axes([yaw, clamp(pitch, -STEEPEST, STEEPEST)])[2];
    orbit.go({ position: orbit.nearPhotos(combine([pivot, back], [1, distance])), pivot, zoom });
    const camera = orbit.camera(w, h);
    const file_path = `${String(index).padStart(5, "0")}.png`;
    return { file_path, fl_x: camera.focal, transform_matrix: poseInFile(frame, camera) };
  });
  return { w, h, frames };
}

function download(name, content) {
  const href = URL.createObjectURL(new Blob([JSON.stringify(content)], { type: "application/json" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}
