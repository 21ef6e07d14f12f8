// Frames that Python rendered along a loop, for when the field can't be rendered here.

class Turntable {
  constructor(stage, frames) {
    this.frames = frames;
    this.image = Object.assign(new Image(), { alt: "A rendered view of the scene" });
    stage.replaceChildren(this.image);
    this.reset();
  }

  reset() {
    this.laps = 0;
  }

  turn(right, down) {
    this.laps -= right + down;
  }

  show(zoom, depth) {
    const frames = depth ? this.frames.depth : this.frames.color;
    this.image.src = frames.at(Math.round(this.laps * frames.length) % frames.length);
    this.image.style.transform = `scale(${zoom})`;
  }
}
