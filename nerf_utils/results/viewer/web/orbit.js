// A camera that turns about a pivot, in the unit frame. It zooms with its lens, and in a capture it
// stays near the photos, because a NeRF is only good from where it was seen.
// Places and movements on the screen are in heights of the stage, right and down from its middle.

const STEEPEST = (88 * Math.PI) / 180;
const ZOOMS = [0.5, 12]; // a whole capture can't be zoomed out, since no photo saw what is around it
const GLANCE = 0.5; // how far a view of it may turn from the subject, in halves of the picture
const ROAM = 0.75; // how far a pan may take the pivot, as a share of the first view's distance

class Orbit {
  constructor(settings, aspect) {
    Object.assign(this, { settings, aspect, home: settings.first.pivot });
    this.roam = ROAM * length(minus(settings.first.position, this.home));
    this.go(settings.first);
  }

  go({ position, pivot, zoom = 1 }) {
    Object.assign(this, { position, pivot, zoom });
    this.photoAside = this.aside(); // a photo may itself look away from the subject
  }

  /** The angle between where the camera looks and where the subject is. */
  aside() {
    const [ahead, toHome] = [this.pivot, this.home].map((point) => unit(minus(point, this.position)));
    return Math.acos(clamp(dot(ahead, toHome), -1, 1));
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

  /** In heights of the stage. At a zoom of 1, a photo of an object just fits, and one of a capture just covers it. */
  focal(aspect = this.aspect()) {
    const { extent, aspects } = this.settings;
    return this.zoom * (aspects ? Math.max : Math.min)(aspect / extent[0], 1 / extent[1]);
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
    const { stops, tolerance } = this.settings.limits;
    let [nearest, least] = [position, Infinity];
    for (const stop of stops) {
      const [offset, radius] = [minus(position, stop), tolerance * length(minus(stop, this.home))];
      const outside = length(offset) - radius;
      if (outside <= 0) return position;
      if (outside < least) [nearest, least] = [combine([stop, unit(offset)], [1, radius]), outside];
    }
    return nearest;
  }

  /** Turn back toward the subject, if the view has left what the photos framed. Zoomed in, it can reach their edges. */
  lookWherePhotosDid() {
    const { extent, aspects } = this.settings;
    if (!aspects) return;
    const [narrow, wide] = [Math.min(...extent), Math.max(...extent)].map((side) => Math.atan(side / 2));
    const allowed = Math.max(GLANCE * narrow, this.photoAside) + Math.sqrt(narrow * wide) * (1 - 1 / this.zoom);
    if (this.aside() <= allowed) return;
    const [ahead, toHome] = [this.pivot, this.home].map((point) => unit(minus(point, this.position)));
    const sideways = unit(combine([ahead, toHome], [1, -dot(ahead, toHome)]));
    const turned = combine([toHome, sideways], [Math.cos(allowed), Math.sin(allowed)]);
    this.pivot = combine([this.position, turned], [1, this.distance]);
  }

  /** Look at a point, and turn about it. If it is far behind the subject or near the camera, turn about one on the way. */
  lookAt(point) {
    const offset = minus(point, this.position);
    const toHome = length(minus(this.home, this.position));
    const range = this.settings.limits ? [(1 - ROAM) * toHome, (1 + ROAM) * toHome] : [0, Infinity];
    this.pivot = combine([this.position, unit(offset)], [1, clamp(length(offset), ...range)]);
    this.lookWherePhotosDid();
  }

  turn(right, down) {
    const speed = this.settings.speed / Math.max(this.zoom, 1);
    // In small steps, so that a quick drag slides along the photos' edge and jumps no gap.
    const steps = Math.ceil((speed * Math.hypot(right, down)) / 0.01);
    for (let step = 0; step < steps; step++) {
      const [yaw, pitch] = this.angles();
      const turned = [yaw - (speed * right) / steps, clamp(pitch + (speed * down) / steps, -STEEPEST, STEEPEST)];
      this.position = this.nearPhotos(combine([this.pivot, this.axes(turned)[2]], [1, this.distance]));
      this.lookWherePhotosDid();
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
    this.lookWherePhotosDid();
  }

  /** What is at (x, y) stays there: the camera turns on the spot until it does. */
  zoomBy(factor, x, y) {
    const [ray, distance] = [this.rayThrough(x, y), this.distance];
    this.zoom = clamp(this.zoom * factor, this.settings.aspects ? 1 : ZOOMS[0], ZOOMS[1]);
    for (let round = 0; round < 8; round++) {
      const ahead = plus(this.rayThrough(0, 0), minus(ray, this.rayThrough(x, y)));
      this.shiftPivot(minus(combine([this.position, unit(ahead)], [1, distance]), this.pivot));
    }
    this.lookWherePhotosDid();
  }
}
