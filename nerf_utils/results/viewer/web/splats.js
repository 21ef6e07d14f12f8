// Draws the splats that splat_textures.py packed: a rectangle each, from far to near.

const SPLAT_PIXELS = `in vec2 offset;
flat in vec4 color;
out vec4 pixel;

void main() {
  float alpha = min(color.a * exp(-0.5 * dot(offset, offset)), MOST_ALPHA);
  if (alpha < FAINTEST) discard;
  pixel = vec4(alpha * color.rgb, alpha);
}`;

/** The splats' numbers, farthest first. With depth and number in one key, the sort is built in. */
function farToNear(centers, count, back) {
  const keys = new BigUint64Array(count);
  const [halves, depths] = [new Uint32Array(keys.buffer), new Float32Array(keys.buffer)];
  for (let i = 0; i < count; i++) {
    const high = 2 * i + 1;
    depths[high] = centers[4 * i] * back[0] + centers[4 * i + 1] * back[1] + centers[4 * i + 2] * back[2];
    halves[high] ^= (halves[high] >> 31) | 0x80000000; // now its bits are in the order of its value
    halves[2 * i] = i;
  }
  keys.sort();
  return halves.filter((_, index) => index % 2 === 0);
}

/** Returns a function that draws what a camera sees, in a picture of any size. */
async function loadSplats(gl, shader, field) {
  const constants = declarations(field);
  const program = compile(gl, constants + shader, constants + SPLAT_PIXELS);
  const aim = await prepare(gl, program, field);
  const centers = new Float32Array(await unpack(field.textures.centers.content));
  gl.bindBuffer(gl.ARRAY_BUFFER, gl.createBuffer());
  gl.enableVertexAttribArray(0);
  gl.vertexAttribIPointer(0, 1, gl.UNSIGNED_INT, 0, 0);
  gl.vertexAttribDivisor(0, 1);
  gl.enable(gl.BLEND);
  gl.blendFunc(gl.ONE, gl.ONE_MINUS_SRC_ALPHA);

  let sortedFor;
  return (camera, size, look) => {
    const back = camera.axes[2];
    if (String(back) !== sortedFor) {
      gl.bufferData(gl.ARRAY_BUFFER, farToNear(centers, field.splats, back), gl.DYNAMIC_DRAW);
      sortedFor = String(back);
    }
    aim(camera, size, look);
    gl.uniform1f(gl.getUniformLocation(program, "pixelArea"), (size[0] / camera.width) ** 2);
    const isClear = look.probes || field.switches.IS_TRANSPARENT;
    gl.clearColor(...(look.depth || isClear ? [0, 0, 0] : field.vectors.BACKGROUND), isClear ? 0 : 1);
    gl.clear(gl.COLOR_BUFFER_BIT);
    gl.drawArraysInstanced(gl.TRIANGLE_STRIP, 0, 4, field.splats);
  };
}
