// What the field's shader and the splats' have in common.

uniform bool showDepth, probes;
uniform mat3 fileFromUnit; // a rotation
uniform vec3 cropLow, cropHigh; // the corners of what is kept, after that rotation
uniform vec3 palette[DEPTH_COLORS];

// As `color_depth` in results/depth.py.
vec3 colorOfDepth(float depth) {
  float nearness = (1.0 / clamp(depth, NEAR, FAR) - 1.0 / FAR) / (1.0 / NEAR - 1.0 / FAR);
  float place = nearness * float(DEPTH_COLORS - 1);
  int below = clamp(int(place), 0, DEPTH_COLORS - 2);
  return mix(palette[below], palette[below + 1], place - float(below));
}

// A depth for `surfaceAt` in live.js to read. The channels' sum holds it, which survives blending.
vec3 codeOfDepth(float depth) {
  return clamp(3.0 * NEAR / (NEAR + depth) - vec3(0.0, 1.0, 2.0), 0.0, 1.0);
}

