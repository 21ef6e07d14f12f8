// The whole grid, as in methods/grid/factors.py. Each layer of a table holds four channels.

uniform highp sampler2DArray line_x, line_y, line_z, plane_x, plane_y, plane_z;

// The network's input and then each layer's output, four numbers at a time.
vec4 units[MOST_GROUPS];

vec4 product(highp sampler2DArray line, highp sampler2DArray plane, vec3 at, int group) {
  return textureLod(line, vec3(at.x, 0.5, group), 0.0) * textureLod(plane, vec3(at.zy, group), 0.0);
}

// Four channels of each of the three products. The graphics card does the interpolation.
mat3x4 featuresAt(vec3 cell, int group) {
  vec3 at = (cell + 0.5) / SHAPE;
  return mat3x4(
    product(line_x, plane_x, at.xyz, group),
    product(line_y, plane_y, at.yzx, group),
    product(line_z, plane_z, at.zxy, group)
  );
}

// The sum that is activated to give a density.
float totalAt(vec3 cell) {
  float total = 0.0;
  for (int group = 0; 4 * group < DENSITY_RANK; group++) {
    bvec4 counted = lessThan(4 * group + ivec4(0, 1, 2, 3), ivec4(DENSITY_RANK));
    total += dot(featuresAt(cell, group) * vec3(1.0), vec4(counted));
  }
  return total;
}

void addFeatures(vec3 cell, float weight) {
  for (int group = 0; group < GROUPS; group++) {
    mat3x4 features = featuresAt(cell, group);
    for (int axis = 0; axis < 3; axis++) units[axis * GROUPS + group] += weight * features[axis];
  }
}

