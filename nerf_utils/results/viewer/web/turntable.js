// Frames that Python rendered along a loop, for when the field can't be rendered here.

const MOST_ENLARGED = 4;

class Turntable {
  constructor(stage, frames) {
    Object.assign(this, { stage, frames });
    this.image = Object.assign(new Image(), { alt: "A rendered view of the scene" });
    stage.replaceChildren(this.image);
    this.reset();
  }

  reset() {
    Object.assign(this, { laps: 0, zoom: 1, shift: [0, 0] });
  }

  get index() {
    const count = this.frames.color.length;
    return ((Math.round(this.laps * count) % count) + count) % count;
  }

  /** How many of the stage's pixels one of a frame's covers. */
  get scale() {
    const { stage, frames } = this;
    return this.zoom * Math.min(stage.clientWidth / frames.size[0], stage.clientHeight / frames.size[1]);
  }

  turn(right) {
    this.laps -= right;
  }

  /** As far as the frame's edge. */
  pan(...moved) {
    const { stage, frames } = this;
    this.shift = [stage.clientWidth, stage.clientHeight].map((side, i) => {
      const spare = Math.max(this.scale * frames.size[i] - side, 0) / 2 / stage.clientHeight;
      return clamp(this.shift[i] + moved[i], -spare, spare);
    });
  }

  zoomBy(factor, ...about) {
    const grown = clamp(this.zoom * factor, 1, MOST_ENLARGED) / this.zoom;
    this.zoom *= grown;
    this.pan(...about.map((x, i) => (1 - grown) * (x - this.shift[i])));
  }

  show({ depth }) {
    const [x, y] = this.shift.map((part) => part * this.stage.clientHeight);
    this.image.src = (depth ? this.frames.depth : this.frames.color)[this.index];
    this.image.style.transform = `translate(${x}px, ${y}px) scale(${this.zoom})`;
  }

  camera() {
    const { clientWidth: width, clientHeight: height } = this.stage;
    const center = [width, height].map((side, i) => side / 2 + this.shift[i] * height);
    return { ...this.frames.cameras[this.index], focal: this.scale * this.frames.focal, width, height, center };
  }
}
