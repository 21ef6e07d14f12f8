uniform bool showDepth;
uniform vec3 palette[DEPTH_COLORS];

// As `color_depth` in results/depth.py.
vec3 colorOfDepth(float depth) {
  float nearness = (1.0 / clamp(depth, NEAR, FAR) - 1.0 / FAR) / (1.0 / NEAR - 1.0 / FAR);
  float place = nearness * float(DEPTH_COLORS - 1);
  int below = clamp(int(place), 0, DEPTH_COLORS - 2);
  return mix(palette[below], palette[below + 1], place - float(below));
}

