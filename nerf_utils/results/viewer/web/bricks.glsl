// The part of a grid that is inside a box, as methods/grid/bricks.py packs it.

uniform highp sampler2DArray bricks; // where each brick begins in the atlas, and 1 if it is there
uniform highp sampler3D totals, features; // the atlas. Each group of features has a copy, along x

// The network's input and then each layer's output, four numbers at a time.
vec4 units[MOST_GROUPS];

// A cell's place in the atlas, in texels. Its last entry is 0 where there is nothing.
vec4 inAtlas(vec3 cell) {
  ivec3 brick = ivec3(cell) / BRICK;
  vec4 start = texelFetch(bricks, brick.zyx, 0);
  return vec4(start.xyz + cell - vec3(brick * BRICK) + 0.5, start.w);
}

// The sum that is activated to give a density. The graphics card does the interpolation.
float totalAt(vec3 cell) {
  vec4 at = inAtlas(cell);
  return at.w == 0.0 ? EMPTY : textureLod(totals, (at.xyz / ATLAS).zyx, 0.0).r;
}

void addFeatures(vec3 cell, float weight) {
  vec3 at = inAtlas(cell).xyz / ATLAS;
  for (int group = 0; group < FEATURE_GROUPS; group++) {
    float x = (at.x + float(group)) / float(FEATURE_GROUPS);
    units[group] += weight * textureLod(features, vec3(at.zy, x), 0.0);
  }
}

