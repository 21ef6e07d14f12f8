// Arithmetic on arrays of three numbers, and the way between the unit frame and the file's.

const clamp = (x, low, high) => Math.min(Math.max(x, low), high);
const dot = (a, b) => a[0] * b[0] + a[1] * b[1] + a[2] * b[2];

/** weights[0] * vectors[0] + weights[1] * vectors[1] + ... */
const combine = (vectors, weights) =>
  [0, 1, 2].map((axis) => weights.reduce((sum, weight, i) => sum + weight * vectors[i][axis], 0));

const plus = (a, b) => combine([a, b], [1, 1]);
const minus = (a, b) => combine([a, b], [1, -1]);
const length = (a) => Math.hypot(...a);
const unit = (a) => combine([a], [1 / Math.max(length(a), 1e-30)]);

const toFile = ({ center, columns, radius }, point) => combine([center, combine(columns, point)], [1, radius]);
const toUnit = ({ center, columns, radius }, point) => columns.map((c) => dot(c, minus(point, center)) / radius);

/** A camera's 4 x 4 pose, in the file's frame. */
function poseInFile(frame, { axes, position }) {
  const columns = [...axes.map((axis) => combine(frame.columns, axis)), toFile(frame, position)];
  return [...[0, 1, 2].map((i) => columns.map((column) => column[i])), [0, 0, 0, 1]];
}
