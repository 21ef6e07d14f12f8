// Keeps the canvas up to date without ever giving the GPU more than a moment's work. After a
// change it draws a small picture and enlarges it. Then it redraws at full size, a band at a time.

const FRAME_MS = 30;
const FEWEST_PIXELS = 2000;
const MOST_PIXELS = 2e6;
const REST_MS = 100; // without a change, before the bands begin
const LONGEST_LAG = 50; // in milliseconds
const GLIDE_MS = 250;

const nextFrame = () => new Promise(requestAnimationFrame);

class LiveView {
  constructor(stage, gl, drawField, data, onMove) {
    Object.assign(this, { stage, gl, drawField, data, onMove, lagAt: -Infinity });
    this.orbit = new Orbit(data.orbit, () => stage.clientWidth / stage.clientHeight);
    this.budget = 10 * FEWEST_PIXELS; // that can be drawn in FRAME_MS
    this.small = { frame: gl.createFramebuffer(), pixels: gl.createRenderbuffer() };
    stage.replaceChildren(gl.canvas);
    for (const name of ["turn", "pan", "zoomBy", "go"]) {
      this[name] = (...values) => {
        this.glide = null;
        this.orbit[name](...values);
      };
    }
  }

  reset() {
    this.go(this.data.orbit.first);
  }

  /** Turn about the surface that is at (x, y), and bring it to the middle. */
  focus(x, y) {
    const to = this.surfaceAt(x, y);
    if (!to) return;
    const isInstant = matchMedia("(prefers-reduced-motion: reduce)").matches;
    this.glide = { from: this.orbit.pivot, to, start: isInstant ? -Infinity : performance.now() };
  }

  /** Draws the one pixel that is there, with its depth as `codeOfDepth` in common.glsl gives it. */
  surfaceAt(x, y) {
    const { gl, orbit } = this;
    const ray = orbit.rayThrough(x, y);
    const axes = orbit.axes(orbit.angles(combine([ray], [-1])));
    this.useSmall([1, 1]);
    this.drawField({ ...this.camera(), axes, width: 1, height: 1 }, [1, 1], { ...this.look, probes: true });
    const pixel = new Uint8Array(4);
    gl.readPixels(0, 0, 1, 1, gl.RGBA, gl.UNSIGNED_BYTE, pixel);
    gl.bindFramebuffer(gl.FRAMEBUFFER, null);
    const nearness = Math.max(pixel[0] + pixel[1] + pixel[2], 1) / (3 * pixel[3]);
    const depth = this.data.field.numbers.NEAR * (1 / nearness - 1);
    return pixel[3] > 127 && combine([orbit.position, ray], [1, depth]);
  }

  show(look) {
    Object.assign(this, { look, changed: true, changedAt: performance.now() });
    if (this.stage.ariaBusy !== "true") this.work();
  }

  camera(width = this.gl.canvas.width, height = this.gl.canvas.height) {
    return this.orbit.camera(width, height);
  }

  glideOn() {
    const { from, to, start } = this.glide;
    const left = Math.max(1 - (performance.now() - start) / GLIDE_MS, 0) ** 3;
    this.orbit.lookAt(combine([from, to], [left, 1 - left]));
    if (!left) this.glide = null;
    this.onMove();
  }

  async work() {
    const { gl } = this;
    this.stage.ariaBusy = "true";
    await nextFrame();
    while (!gl.isContextLost() && (this.glide || this.changed || this.sharpRows < gl.canvas.height)) {
      if (this.glide) this.glideOn();
      if (!this.changed && performance.now() - this.changedAt < REST_MS) {
        await nextFrame();
        continue;
      }
      // A device that is saving power answers late even with nothing to do. That lag is not slowness.
      if (performance.now() - this.lagAt > 1000) {
        this.lag = Math.min(await this.timeToFinish(), LONGEST_LAG);
        this.lagAt = performance.now();
      }
      const pixels = this.changed ? this.drawSmall() : this.drawBand();
      const [taken] = await Promise.all([this.timeToFinish(), nextFrame()]);
      // Bands of empty sky are quick, so the budget may fall at once but rises slowly.
      const affordable = (pixels * FRAME_MS) / Math.max(taken - this.lag, 1);
      if (pixels > this.budget / 2 || affordable > this.budget) {
        this.budget = clamp(affordable, FEWEST_PIXELS, Math.min(1.25 * this.budget, MOST_PIXELS));
      }
    }
    this.stage.ariaBusy = "false";
  }

  /** The milliseconds until the GPU has done all that it was asked. A timer looks, not a frame. */
  async timeToFinish() {
    const { gl } = this;
    const [start, fence] = [performance.now(), gl.fenceSync(gl.SYNC_GPU_COMMANDS_COMPLETE, 0)];
    gl.flush();
    do await new Promise((resolve) => setTimeout(resolve, 1));
    while (!gl.isContextLost() && gl.clientWaitSync(fence, 0, 0) === gl.TIMEOUT_EXPIRED);
    gl.deleteSync(fence);
    return performance.now() - start;
  }

  fitCanvas() {
    const { canvas } = this.gl;
    const size = [this.stage.clientWidth, this.stage.clientHeight];
    const scale = Math.min(devicePixelRatio, Math.sqrt(MOST_PIXELS / (size[0] * size[1])));
    const [width, height] = size.map((side) => Math.max(Math.round(side * scale), 1));
    if (canvas.width !== width || canvas.height !== height) Object.assign(canvas, { width, height });
    return [width, height];
  }

  /** What is drawn next goes into a picture of this size, off the screen. */
  useSmall(size) {
    const { gl, small } = this;
    gl.bindRenderbuffer(gl.RENDERBUFFER, small.pixels);
    gl.renderbufferStorage(gl.RENDERBUFFER, gl.RGBA8, ...size);
    gl.bindFramebuffer(gl.FRAMEBUFFER, small.frame);
    gl.framebufferRenderbuffer(gl.FRAMEBUFFER, gl.COLOR_ATTACHMENT0, gl.RENDERBUFFER, small.pixels);
    gl.viewport(0, 0, ...size);
  }

  drawSmall() {
    const { gl } = this;
    const full = this.fitCanvas();
    const scale = Math.min(Math.sqrt(this.budget / (full[0] * full[1])), 1);
    const size = full.map((side) => Math.ceil(side * scale));
    this.useSmall(size);
    this.drawField(this.camera(), size, this.look);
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
    this.drawField(this.camera(), [width, height], this.look);
    gl.disable(gl.SCISSOR_TEST);
    return width * rows;
  }
}
