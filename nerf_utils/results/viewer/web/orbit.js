// A camera that turns about a pivot, in the unit frame. It zooms with its lens, and in a capture it
// stays near the photos, because a NeRF is only good from where it was seen.
// Places and movements on the screen are in heights of the stage, right and down from its middle.

const STEEPEST = (88 * Math.PI) / 180;
const ZOOMS = [0.5, 12];
const ROAM = 0.75; // how far a pan may take the pivot, as a share of the first view's distance

class Orbit {
  constructor(settings, aspect) {
    Object.assign(this, { settings, aspect, home: settings.first.pivot });
    this.roam = ROAM * length(minus(settings.first.position, this.home));
    this.go(settings.first);
  }

  go({ position, pivot, zoom = 1 }) {
    Object.assign(this, { position, pivot, zoom });
  }

  get distance() {
    return length(minus(this.position, this.pivot));
  }

  /** The yaw and the pitch of a camera whose back points this way. */
  angles(back = minus(this.position, this.pivot)) {
    const [x, y, z] = this.settings.axes.map((axis) => dot(axis, back));
    return [Math.atan2(y, x), Math.atan2(z, Math.hypot(x, y))];
  }

  /** A camera's own right, up and back. */
  axes([yaw, pitch] = this.angles()) {
    const [cy, sy, cp, sp] = [Math.cos(yaw), Math.sin(yaw), Math.cos(pitch), Math.sin(pitch)];
    const own = [[-sy, cy, 0], [-sp * cy, -sp * sy, cp], [cp * cy, cp * sy, sp]];
    return own.map((weights) => combine(this.settings.axes, weights));
  }

  /** In heights of the stage. At a zoom of 1, all that a photo spans just fits. */
  focal(aspect = this.aspect()) {
    const { extent } = this.settings;
    return this.zoom * Math.min(aspect / extent[0], 1 / extent[1]);
  }

  camera(width, height) {
    const focal = height * this.focal(width / height);
    return { axes: this.axes(), position: this.position, focal, width, height };
  }

  rayThrough(x, y) {
    return unit(combine(this.axes(), [x, -y, -this.focal()]));
  }

  /** The nearest place to this one from which the photos say what there is to see. */
  nearPhotos(position) {
    if (!this.settings.limits) return position;
    const { directions, tolerance, distances } = this.settings.limits;
    const offset = minus(position, this.home);
    let direction = unit(offset);
    const nearest = directions.reduce((a, b) => (dot(a, direction) > dot(b, direction) ? a : b));
    const cosine = dot(nearest, direction);
    if (cosine < Math.cos(tolerance)) {
      const aside = unit(combine([direction, nearest], [1, -cosine]));
      direction = combine([nearest, aside], [Math.cos(tolerance), Math.sin(tolerance)]);
    }
    return combine([this.home, direction], [1, clamp(length(offset), ...distances)]);
  }

  turn(right, down) {
    const speed = this.settings.speed / Math.max(this.zoom, 1);
    // In small steps, so that a quick drag slides along the photos' edge and jumps no gap.
    const steps = Math.ceil((speed * Math.hypot(right, down)) / 0.01);
    for (let step = 0; step < steps; step++) {
      const [yaw, pitch] = this.angles();
      const turned = [yaw - (speed * right) / steps, clamp(pitch + (speed * down) / steps, -STEEPEST, STEEPEST)];
      this.position = this.nearPhotos(combine([this.pivot, this.axes(turned)[2]], [1, this.distance]));
    }
  }

  /** Move the pivot, unless that takes it out of the scene. Returns how far it went. */
  shiftPivot(shift) {
    const { home, pivot } = this;
    const away = minus(plus(pivot, shift), home);
    const allowed = Math.min(length(away), Math.max(this.roam, length(minus(pivot, home))));
    this.pivot = combine([home, unit(away)], [1, allowed]);
    return minus(this.pivot, pivot);
  }

  /** What is as far away as the pivot follows the pointer. */
  pan(right, down) {
    const scale = this.distance / this.focal();
    const shift = this.shiftPivot(combine(this.axes(), [-right * scale, down * scale]));
    this.position = this.nearPhotos(plus(this.position, shift));
  }

  /** What is at (x, y) stays there: the camera turns on the spot until it does. */
  zoomBy(factor, x, y) {
    const [ray, distance] = [this.rayThrough(x, y), this.distance];
    this.zoom = clamp(this.zoom * factor, ...ZOOMS);
    for (let round = 0; round < 8; round++) {
      const ahead = plus(this.rayThrough(0, 0), minus(ray, this.rayThrough(x, y)));
      this.shiftPivot(minus(combine([this.position, unit(ahead)], [1, distance]), this.pivot));
    }
  }
}
