// The box to crop to, in the file's frame: its edges, a handle on each side, and the command to copy.

const HANDLE = 22; // half a handle's side, in pixels

class Crop {
  constructor({ frame, box, subjectBox }, onChange) {
    Object.assign(this, { frame, onChange, exported: box, first: box ?? subjectBox });
    this.reset();
    this.size = Math.max(...[0, 1, 2].map((axis) => subjectBox[axis + 3] - subjectBox[axis]));
    this.handles = this.box.map((_, side) => this.makeHandle(side));
    element("handles").append(...this.handles);
    element("copy").addEventListener("click", () => this.copy());
  }

  reset() {
    Object.assign(this, { box: [...this.first], isOn: false });
  }

  async copy() {
    const { value } = element("flag");
    try {
      await navigator.clipboard.writeText(value);
      this.copied = value;
    } catch {
      element("flag").select(); // a page in a frame may be denied the clipboard, but not this older way
      if (document.execCommand("copy")) this.copied = value;
    }
    this.onChange();
  }

  /** For the shaders. With the tool off, it is the box that the page was exported with. */
  uniforms() {
    const { center, columns, radius } = this.frame;
    const box = this.isOn ? this.box : this.exported;
    const corner = (at, otherwise) => center.map((c, i) => (box ? (box[at + i] - c) / radius : otherwise));
    return { axes: columns, low: corner(0, -1e6), high: corner(3, 1e6) };
  }

  makeHandle(side) {
    const axis = "xyz"[side % 3];
    const handle = Object.assign(document.createElement("div"), { tabIndex: 0, className: axis });
    handle.setAttribute("role", "slider");
    handle.setAttribute("aria-label", `${side < 3 ? "Lowest" : "Highest"} ${axis}`);
    handle.textContent = `${side < 3 ? "−" : "+"}${axis}`;
    let last;
    handle.addEventListener("pointerdown", (event) => {
      handle.setPointerCapture(event.pointerId);
      last = event;
    });
    handle.addEventListener("pointermove", (event) => {
      if (!handle.hasPointerCapture(event.pointerId)) return;
      this.drag(side, event.clientX - last.clientX, event.clientY - last.clientY);
      last = event;
    });
    handle.addEventListener("keydown", (event) => {
      if (!(event.key in ARROWS)) return;
      const [right, down] = ARROWS[event.key];
      this.move(side, ((right - down) * this.size) / 50);
      event.preventDefault();
      event.stopPropagation();
    });
    return handle;
  }

  /** A side follows the part of a drag that is along its axis, as that lies on the screen. */
  drag(side, right, down) {
    const step = this.size / 100;
    const [from, to] = [0, step].map((extra) => this.onScreen(this.inCamera(this.middleOf(side, extra))));
    const [x, y] = [to[0] - from[0], to[1] - from[1]];
    this.move(side, (step * (x * right + y * down)) / Math.max(x * x + y * y, 0.25));
  }

  move(side, by) {
    const [opposite, thinnest] = [this.box[(side + 3) % 6], this.size / 50];
    const moved = this.box[side] + by;
    this.box[side] = side < 3 ? Math.min(moved, opposite - thinnest) : Math.max(moved, opposite + thinnest);
    this.onChange();
  }

  middleOf(side, extra = 0) {
    const { box } = this;
    return [0, 1, 2].map((axis) => (axis === side % 3 ? box[side] + extra : (box[axis] + box[axis + 3]) / 2));
  }

  /** Right, up and ahead of the camera. */
  inCamera(point) {
    const offset = minus(toUnit(this.frame, point), this.camera.position);
    return this.camera.axes.map((axis, i) => dot(axis, offset) * (i === 2 ? -1 : 1));
  }

  onScreen([x, y, depth]) {
    const { focal, width, height } = this.camera;
    const scale = focal / Math.max(depth, 0.01);
    return [width / 2 + scale * x, height / 2 - scale * y];
  }

  /** The twelve edges, less what is behind the camera, as an SVG path. */
  outline() {
    const corner = (bits) => this.inCamera([0, 1, 2].map((axis) => this.box[axis + 3 * ((bits >> axis) & 1)]));
    const edges = [];
    for (let bits = 0; bits < 8; bits++) {
      for (const other of [1, 2, 4].filter((bit) => !(bits & bit)).map((bit) => bits | bit)) {
        const [near, far] = [corner(bits), corner(other)].sort((a, b) => a[2] - b[2]);
        const hidden = near[2] < 0.01 ? (0.01 - near[2]) / (far[2] - near[2]) : 0;
        const start = combine([near, far], [1 - hidden, hidden]);
        if (far[2] > 0.01) edges.push(`M${this.onScreen(start)}L${this.onScreen(far)}`);
      }
    }
    return edges.join("");
  }

  draw(camera) {
    this.camera = camera;
    element("edges").setAttribute("d", this.outline());
    const decimals = clamp(3 - Math.floor(Math.log10(this.size)), 0, 20);
    const numbers = this.box.map((value) => value.toFixed(decimals));
    element("flag").value = `nerf-utils export RUN html --box ${numbers.join(" ")}`;
    element("copy").textContent = this.copied === element("flag").value ? "Copied" : "Copy";
    this.handles.forEach((handle, side) => {
      const [x, y] = this.onScreen(this.inCamera(this.middleOf(side)));
      // One that is out of the picture waits at its edge, within reach.
      handle.style.left = `${clamp(x, HANDLE, camera.width - HANDLE)}px`;
      handle.style.top = `${clamp(y, HANDLE, camera.height - HANDLE)}px`;
      handle.setAttribute("aria-valuenow", numbers[side]);
    });
  }
}
