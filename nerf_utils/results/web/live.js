// Keeps the canvas up to date without ever giving the GPU more than a moment's work. After a
// change it draws a small picture and enlarges it. Then it redraws at full size, a band at a time.

const FRAME_MS = 30;
const FEWEST_PIXELS = 2000;
const MOST_PIXELS = 2e6;
const REST_MS = 100; // without a change, before the bands begin

const nextFrame = () => new Promise(requestAnimationFrame);

class LiveView {
  constructor(stage, gl, drawField, settings) {
    Object.assign(this, { stage, gl, drawField, settings });
    this.orbit = new Orbit(settings);
    this.budget = 10 * FEWEST_PIXELS; // that can be drawn in FRAME_MS
    this.small = { frame: gl.createFramebuffer(), pixels: gl.createRenderbuffer() };
    stage.replaceChildren(gl.canvas);
  }

  reset() {
    this.orbit.reset();
  }

  turn(right, down) {
    this.orbit.turn(right, down);
  }

  show(zoom, depth) {
    Object.assign(this, { zoom, depth, changed: true, changedAt: performance.now() });
    if (this.stage.ariaBusy !== "true") this.work();
  }

  camera(width = this.gl.canvas.width, height = this.gl.canvas.height) {
    return this.orbit.camera(width, height, this.zoom);
  }

  async work() {
    const { gl } = this;
    this.stage.ariaBusy = "true";
    await nextFrame();
    while (!gl.isContextLost() && (this.changed || this.sharpRows < gl.canvas.height)) {
      const start = performance.now();
      if (!this.changed && start - this.changedAt < REST_MS) {
        await nextFrame();
        continue;
      }
      const pixels = this.changed ? this.drawSmall() : this.drawBand();
      await this.finished();
      // Bands of empty sky are quick, so the budget may fall at once but rises slowly.
      const affordable = (pixels * FRAME_MS) / Math.max(performance.now() - start, 1);
      if (pixels > this.budget / 2 || affordable > this.budget) {
        this.budget = clamp(affordable, FEWEST_PIXELS, Math.min(1.25 * this.budget, MOST_PIXELS));
      }
    }
    this.stage.ariaBusy = "false";
  }

  async finished() {
    const { gl } = this;
    const fence = gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0);
    gl.flush();
    do await nextFrame();
    while (gl.clientWaitSync(fence, 0, 0) === gl.TIMEOUT_EXPIRED);
    gl.deleteSync(fence);
  }

  /** An object fills the stage. A capture keeps the shape of its photos. */
  fitCanvas() {
    const { canvas } = this.gl;
    const { slopes, fills } = this.settings;
    let size = [this.stage.clientWidth, this.stage.clientHeight];
    if (!fills) size = slopes.map((s) => s * Math.min(size[0] / slopes[0], size[1] / slopes[1]));
    const scale = Math.min(devicePixelRatio, Math.sqrt(MOST_PIXELS / (size[0] * size[1])));
    const [width, height] = size.map((side) => Math.max(Math.round(side * scale), 1));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    return [width, height];
  }

  drawSmall() {
    const { gl, small } = this;
    const full = this.fitCanvas();
    const scale = Math.min(Math.sqrt(this.budget / (full[0] * full[1])), 1);
    const size = full.map((side) => Math.ceil(side * scale));
    gl.bindRenderbuffer(gl.RENDERBUFFER, small.pixels);
    gl.renderbufferStorage(gl.RENDERBUFFER, gl.RGBA8, ...size);
    gl.bindFramebuffer(gl.FRAMEBUFFER, small.frame);
    gl.framebufferRenderbuffer(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.RENDERBUFFER, small.pixels);
    gl.viewport(0, 0, ...size);
    this.drawField(this.camera(), size, this.depth);
    gl.bindFramebuffer(gl.DRAW_FRAMEBUFFER, null);
    gl.blitFramebuffer(0, 0, ...size, 0, 0, ...full, gl.COLOR_BUFFER_BIT, gl.LINEAR);
    this.changed = false;
    this.sharpRows = scale === 1 ? full[1] : 0;
    return size[0] * size[1];
  }

  drawBand() {
    const { gl } = this;
    const { width, height } = gl.canvas;
    const rows = Math.min(2 * Math.ceil(this.budget / width), height - this.sharpRows);
    this.sharpRows += rows;
    gl.viewport(0, 0, width, height);
    gl.enable(gl.SCISSOR_TEST);
    gl.scissor(0, height - this.sharpRows, width, rows);
    this.drawField(this.camera(), [width, height], this.depth);
    gl.disable(gl.SCISSOR_TEST);
    return width * rows;
  }
}
