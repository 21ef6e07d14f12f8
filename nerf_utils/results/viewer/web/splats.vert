// One corner of one splat's rectangle: methods/splats/projection.py, for a pinhole camera.
// splats.js puts the version and the constants, whose names are in capitals, in front of this.

uniform highp sampler2DArray centers, shapes, colors;
uniform mat3 axes; // the camera's right, up and back
uniform vec3 origin;
uniform vec2 focal, size; // in pixels
uniform float pixelArea; // of a pixel of the sharp picture, when a smaller one is being drawn

layout(location = 0) in uint splat;
out vec2 offset; // from the centre, in standard deviations
flat out vec4 color;

vec4 read(highp sampler2DArray table, int layer) {
  return texelFetch(table, ivec3(int(splat) % ROW, int(splat) / ROW, layer), 0);
}

mat3 rotation(vec4 quaternion) {
  float w = quaternion[0];
  vec3 v = quaternion.yzw;
  mat3 crossing = mat3(0.0, v.z, -v.y, -v.z, 0.0, v.x, v.y, -v.x, 0.0);
  return mat3(1.0) + 2.0 * (w * crossing + crossing * crossing) / dot(quaternion, quaternion);
}

// As in harmonics.py.
vec3 shade(vec3 direction) {
  float x = direction.x, y = direction.y, z = direction.z, xx = x * x, yy = y * y, zz = z * z;
  float harmonics[16] = float[](
    1.0, sqrt(3.0) * -y, sqrt(3.0) * z, sqrt(3.0) * -x,
    sqrt(15.0) * x * y, sqrt(15.0) * -y * z, sqrt(1.25) * (3.0 * zz - 1.0),
    sqrt(15.0) * -x * z, sqrt(3.75) * (xx - yy),
    sqrt(4.375) * y * (yy - 3.0 * xx), sqrt(105.0) * x * y * z, sqrt(2.625) * y * (1.0 - 5.0 * zz),
    sqrt(1.75) * z * (5.0 * zz - 3.0), sqrt(2.625) * x * (1.0 - 5.0 * zz),
    sqrt(26.25) * z * (xx - yy), sqrt(4.375) * x * (3.0 * yy - xx));
  vec3 sum = vec3(0.0);
  for (int term = 0; term < TERMS; term++) sum += harmonics[term] * read(colors, term).rgb;
  return max(0.5 + 0.28209479 * sum, 0.0);
}

void main() {
  vec4 center = read(centers, 0);
  vec3 away = center.xyz - origin, inCamera = away * axes;
  float depth = -inCamera.z;
  vec3 turned = fileFromUnit * center.xyz;
  if (depth <= NEAREST || clamp(turned, cropLow, cropHigh) != turned) {
    gl_Position = vec4(0.0, 0.0, 2.0, 1.0); // outside the picture
    return;
  }
  vec2 slope = inCamera.xy / depth, limit = (0.5 + MARGIN) * size / focal;
  vec2 held = clamp(slope, -limit, limit);
  mat3 turn = rotation(read(shapes, 0));
  vec3 scales = exp(read(shapes, 1).xyz) / depth;
  vec3 across = focal.x * ((axes[0] + held.x * axes[2]) * turn) * scales;
  vec3 up = focal.y * ((axes[1] + held.y * axes[2]) * turn) * scales;

  // The covariance [[a, b], [b, c]] has the ellipse's axes for its eigenvectors.
  float dilation = DILATION * pixelArea;
  float a = dot(across, across) + dilation, b = dot(across, up), c = dot(up, up) + dilation;
  vec3 normal = cross(across, up);
  float determinant = dot(normal, normal) + dilation * (a + c - dilation);
  float longer = (a + c) / 2.0 + length(vec2((a - c) / 2.0, b));
  float angle = atan(2.0 * b, a == c ? 1e-20 : a - c) / 2.0;
  vec2 axis = vec2(cos(angle), sin(angle));
  mat2 ellipse = mat2(sqrt(longer) * axis, sqrt(determinant / longer) * vec2(-axis.y, axis.x));

  vec2 corner = 2.0 * vec2(gl_VertexID % 2, gl_VertexID / 2) - 1.0;
  offset = corner * sqrt(2.0 * log(max(center.w / FAINTEST, 1.0)));
  gl_Position = vec4(2.0 * (focal * slope + ellipse * offset) / size, 0.0, 1.0);
  color.rgb = showDepth ? colorOfDepth(length(away)) : shade(fileFromUnit * normalize(away));
  if (probes) color.rgb = codeOfDepth(length(away));
  color.a = center.w;
}
