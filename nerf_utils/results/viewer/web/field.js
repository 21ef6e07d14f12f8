// Gives the graphics card the field that grid_textures.py packed, and field.frag to draw it with.

// One triangle that covers the picture, so that the fragment shader runs once for each pixel.
const VERTEX_SHADER = `void main() {
  gl_Position = vec4(gl_VertexID == 1 ? 3.0 : -1.0, gl_VertexID == 2 ? 3.0 : -1.0, 0.0, 1.0);
}`;

/** The field's constants, as GLSL. */
function declarations({ switches, counts, numbers, vectors }) {
  const float = (x) => x.toExponential();
  const declare = (type, values, spell = String) =>
    Object.entries(values).map(([name, value]) => `const ${type} ${name} = ${spell(value)};\n`);
  return [
    ...declare("bool", switches),
    ...declare("int", counts),
    ...declare("float", numbers, float),
    ...declare("vec3", vectors, (vector) => `vec3(${vector.map(float)})`),
  ].join("");
}

function compile(gl, vertexSource, fragmentSource) {
  const program = gl.createProgram();
  const sources = { VERTEX_SHADER: vertexSource, FRAGMENT_SHADER: fragmentSource };
  for (const [kind, source] of Object.entries(sources)) {
    const shader = gl.createShader(gl[kind]);
    gl.shaderSource(shader, `#version 300 es\nprecision highp float;\nprecision highp int;\n${source}`);
    gl.compileShader(shader);
    if (!gl.getShaderParameter(shader, gl.COMPILE_STATUS)) throw Error(gl.getShaderInfoLog(shader));
    gl.attachShader(program, shader);
  }
  gl.linkProgram(program);
  if (!gl.getProgramParameter(program, gl.LINK_STATUS)) throw Error(gl.getProgramInfoLog(program));
  return program;
}

function unpack(base64) {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).arrayBuffer();
}

async function upload(gl, unit, { dtype, shape, content, isVolume }) {
  const target = isVolume ? gl.TEXTURE_3D : gl.TEXTURE_2D_ARRAY;
  const isSingle = shape.length === 3; // a texel has one number, or four
  const format = isSingle ? gl.RED : gl.RGBA;
  const [stored, type, View, filter] = {
    int8: [gl.RGBA8_SNORM, gl.BYTE, Int8Array, gl.LINEAR],
    float16: [isSingle ? gl.R16F : gl.RGBA16F, gl.HALF_FLOAT, Uint16Array, gl.LINEAR],
    float32: [gl.RGBA32F, gl.FLOAT, Float32Array, gl.NEAREST],
    bool: [gl.R8, gl.UNSIGNED_BYTE, Uint8Array, gl.NEAREST],
  }[dtype];
  const [layers, rows, columns] = shape;
  const texels = new View(await unpack(content));
  gl.activeTexture(gl.TEXTURE0 + unit);
  gl.bindTexture(target, gl.createTexture());
  gl.pixelStorei(gl.UNPACK_ALIGNMENT, 1);
  gl.texImage3D(target, 0, stored, columns, rows, layers, 0, format, type, texels);
  gl.texParameteri(target, gl.TEXTURE_MIN_FILTER, filter);
  gl.texParameteri(target, gl.TEXTURE_MAG_FILTER, filter);
  gl.texParameteri(target, gl.TEXTURE_WRAP_S, gl.CLAMP_TO_EDGE);
  gl.texParameteri(target, gl.TEXTURE_WRAP_T, gl.CLAMP_TO_EDGE);
}

/** Starts to use a program and its textures. Returns a function that points it at a camera. */
async function prepare(gl, program, field) {
  const uniform = (name) => gl.getUniformLocation(program, name);
  gl.useProgram(program);
  gl.uniform3fv(uniform("palette"), field.palette.flat());
  for (const [unit, [name, texture]] of Object.entries(field.textures).entries()) {
    await upload(gl, unit, texture);
    gl.uniform1i(uniform(name), unit);
  }
  if (gl.getError() !== gl.NO_ERROR) throw Error("it is too large for the graphics card");

  return (camera, [width, height], { depth, probes, crop }) => {
    const { focal } = camera;
    gl.uniformMatrix3fv(uniform("axes"), false, camera.axes.flat());
    gl.uniform3fv(uniform("origin"), camera.position);
    gl.uniform2f(uniform("focal"), (focal * width) / camera.width, (focal * height) / camera.height);
    gl.uniform2f(uniform("size"), width, height);
    gl.uniform1i(uniform("showDepth"), depth);
    gl.uniform1i(uniform("probes"), probes);
    gl.uniformMatrix3fv(uniform("fileFromUnit"), false, crop.axes.flat());
    gl.uniform3fv(uniform("cropLow"), crop.low);
    gl.uniform3fv(uniform("cropHigh"), crop.high);
  };
}

/** Returns a function that draws what a camera sees, in a picture of any size. */
async function loadField(gl, shader, field) {
  const aim = await prepare(gl, compile(gl, VERTEX_SHADER, declarations(field) + shader), field);
  return (camera, size, look) => {
    aim(camera, size, look);
    gl.drawArrays(gl.TRIANGLES, 0, 3);
  };
}
