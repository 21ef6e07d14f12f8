// A camera that looks at a target from a fixed distance, in the unit frame. It zooms with its lens
// and stops near the edge of the photos, because a NeRF is only good from where it was seen.

const clamp = (x, low, high) => Math.min(Math.max(x, low), high);

/** weights[0] * vectors[0] + weights[1] * vectors[1] + ... */
const combine = (vectors, weights) =>
  [0, 1, 2].map((axis) => weights.reduce((sum, weight, i) => sum + weight * vectors[i][axis], 0));

class Orbit {
  constructor(settings) {
    this.settings = settings;
    this.reset();
  }

  reset() {
    this.yaw = 0;
    this.pitch = this.settings.pitch;
  }

  turn(right, down) {
    const { yaws, pitches } = this.settings;
    const speed = yaws ? clamp(yaws[1] - yaws[0], 0.2, Math.PI) : Math.PI;
    this.yaw -= speed * right;
    if (yaws) this.yaw = clamp(this.yaw, ...yaws);
    this.pitch = clamp(this.pitch + speed * down, ...pitches);
  }

  /** The camera's own axes (right, up, back), its position, and its focal length in pixels. */
  camera(width, height, zoom) {
    const { axes, target, distance, slopes } = this.settings;
    const [cy, sy] = [Math.cos(this.yaw), Math.sin(this.yaw)];
    const [cp, sp] = [Math.cos(this.pitch), Math.sin(this.pitch)];
    const right = combine(axes, [-sy, cy, 0]);
    const up = combine(axes, [-sp * cy, -sp * sy, cp]);
    const back = combine(axes, [cp * cy, cp * sy, sp]);
    const focal = zoom * Math.min(width / slopes[0], height / slopes[1]);
    const position = combine([target, back], [1, distance]);
    return { axes: [right, up, back], position, focal, width, height };
  }
}
