// The grid field along one ray: what methods/grid does for a picture, in the unit frame.
// field.js puts the version and the constants, whose names are in capitals, in front of this.
// `totalAt` and `addFeatures` come from factors.glsl, or for a cropped page from bricks.glsl.

uniform highp sampler2DArray network;
uniform highp sampler3D occupied;

uniform mat3 axes; // the camera's right, up and back
uniform vec3 origin;
uniform vec2 focal, size; // in pixels
out vec4 pixel;

const float PI = 3.14159265;

// The stretch of the ray that can meet the scene, as in scenes/space.py.

struct Span {
  float start, extent, offset, scale;
};

float largest(vec3 v) {
  return max(v.x, max(v.y, v.z));
}

float squash(float x, float rim) {
  float outside = max(abs(x), 1.0);
  return x / outside * (1.0 + rim * (1.0 - 1.0 / outside));
}

// Where a ray enters a box and leaves it, as in scenes/boxes.py.
vec2 throughBox(vec3 from, vec3 direction, vec3 low, vec3 high) {
  vec3 d = mix(direction, vec3(1e-9), lessThan(abs(direction), vec3(1e-9)));
  vec3 a = (low - from) / d, b = (high - from) / d;
  return vec2(max(largest(min(a, b)), 0.0), -largest(-max(a, b)));
}

Span wholeSpan(vec3 direction) {
  if (IS_OBJECT) {
    vec2 ends = throughBox(origin, direction, -HALF_BOX, HALF_BOX);
    return Span(ends.x, ends.y - ends.x, 0.0, 1.0);
  }
  if (IS_FORWARD) {
    float scale = 1.0 / max(-direction.z, 1e-3);
    return Span(0.0, float(direction.z < -1e-3), origin.z * scale, scale);
  }
  float away = length(origin), closest = -dot(origin, direction);
  float scale = sqrt(max(away * away - closest * closest, 1.0));
  float start = squash((NEAREST * away - closest) / scale, 1.0);
  return Span(start, 2.0 - start, closest, scale);
}

float placeOf(Span span, float t) {
  float place = (t - span.offset) / span.scale;
  return IS_OBJECT ? place : IS_FORWARD ? 1.0 - 1.0 / max(place, 1e-6) : squash(place, 1.0);
}

Span spanOf(vec3 direction) {
  Span span = wholeSpan(direction);
  vec2 ends = throughBox(fileFromUnit * origin, fileFromUnit * direction, cropLow, cropHigh);
  mat3 cutAxes = mat3(CUT_X, CUT_Y, CUT_Z);
  vec2 cut = throughBox(origin * cutAxes, direction * cutAxes, CUT_LOW, CUT_HIGH);
  ends = vec2(max(ends.x, cut.x), min(ends.y, cut.y));
  float start = max(span.start, placeOf(span, ends.x));
  float end = min(span.start + span.extent, placeOf(span, ends.y));
  return Span(start, end - start, span.offset, span.scale);
}

float distanceAlong(Span span, float along) {
  float place = span.start + along;
  if (IS_FORWARD) place = 1.0 / max(1.0 - place, 1.0 / FARTHEST);
  else if (!IS_OBJECT && abs(place) >= 1.0) place = sign(place) / max(2.0 - abs(place), 1.0 / FARTHEST);
  return span.offset + span.scale * place;
}

// The grid, as in methods/skipping/lattice.py, and factors.py and field.py of methods/grid.

vec3 toBox(vec3 point) {
  if (IS_OBJECT) return point;
  if (IS_FORWARD) return vec3(point.xy, 1.0) / max(-point.z, 1e-3) - vec3(0.0, 0.0, HALF_BOX.z);
  float outside = max(largest(abs(point)), 1.0);
  return point * squash(outside, RIM) / outside;
}

vec3 cellOf(vec3 point) {
  return ZOOM * clamp((toBox(point) + HALF_BOX) / CELL, vec3(0.0), SHAPE - 1.001);
}

float densityAt(vec3 cell) {
  float total = totalAt(cell);
  float knee = KNEE / STRIDE, x = GAIN * total + log(FOG / knee);
  return knee * (max(x, 0.0) + log(1.0 + exp(-abs(x)))); // a softplus that can't overflow
}

vec4 weightsAt(int column, int group, int layer) {
  return texelFetch(network, ivec3(column, group, layer), 0);
}

vec4 dense(int layer, int group) {
  vec4 sum = weightsAt(0, group, layer); // the bias
  for (int i = 0; i < (layer == 0 ? INPUT_GROUPS : HIDDEN_GROUPS); i++) {
    mat4 kernel = mat4(
      weightsAt(4 * i + 1, group, layer),
      weightsAt(4 * i + 2, group, layer),
      weightsAt(4 * i + 3, group, layer),
      weightsAt(4 * i + 4, group, layer)
    );
    sum += kernel * units[i];
  }
  return sum;
}

// The colour of the features that are in `units`.
vec3 shade(vec3 direction) {
  units[FEATURE_GROUPS] = vec4(direction, 0.0);
  for (int octave = 0; octave < OCTAVES; octave++) {
    vec3 angles = PI * exp2(float(octave)) * direction;
    units[FEATURE_GROUPS + 1 + octave] = vec4(sin(angles), 0.0);
    units[FEATURE_GROUPS + 1 + OCTAVES + octave] = vec4(cos(angles), 0.0);
  }
  for (int layer = 0; layer < HIDDEN_LAYERS; layer++) {
    vec4 next[HIDDEN_GROUPS];
    for (int group = 0; group < HIDDEN_GROUPS; group++) next[group] = dense(layer, group);
    for (int group = 0; group < HIDDEN_GROUPS; group++) units[group] = max(next[group], 0.0);
  }
  return 1.0 / (1.0 + exp(-clamp(dense(HIDDEN_LAYERS, 0).rgb, -20.0, 20.0)));
}

// The march, as in methods/skipping/marching.py. It leaves the ray's mean features in `units`.
void march(vec3 direction, out float opacity, out float depth) {
  Span span = spanOf(direction);
  float stride = STRIDE / ZOOM;
  float light = 1.0; // what gets this far, counting the samples that are too faint to draw
  opacity = depth = 0.0;
  for (int i = 0; i < FEATURE_GROUPS; i++) units[i] = vec4(0.0);

  for (int first = 0; stride * float(first) < span.extent; first += SEGMENT) {
    float middle = distanceAlong(span, stride * (float(first) + float(SEGMENT) / 2.0));
    ivec3 box = ivec3(cellOf(origin + middle * direction)) / BOX_SIDE;
    if (texelFetch(occupied, box.zyx, 0).r == 0.0) continue;

    for (int count = first; count < first + SEGMENT; count++) {
      float along = stride * (float(count) + 0.5), t = distanceAlong(span, along);
      vec3 cell = cellOf(origin + t * direction);
      float thickness = along < span.extent ? min(stride * densityAt(cell), THICKEST) : 0.0;
      if (light * thickness > FAINTEST) {
        float weight = (1.0 - opacity) * (1.0 - exp(-thickness));
        opacity += weight;
        depth += weight * t;
        addFeatures(cell, weight);
      }
      light *= exp(-thickness);
    }
    if (light * THICKEST < FAINTEST) break;
  }
  for (int i = 0; i < FEATURE_GROUPS; i++) units[i] /= opacity + CLEAR;
  depth /= max(opacity, 1e-8);
}

void main() {
  vec3 direction = normalize(axes * vec3((gl_FragCoord.xy - size / 2.0) / focal, -1.0));
  float opacity, depth;
  march(direction, opacity, depth);
  vec3 color = showDepth ? vec3(0.0) : BACKGROUND;
  if (opacity > 0.0) color = mix(color, showDepth ? colorOfDepth(depth) : shade(direction), opacity);
  float alpha = IS_TRANSPARENT ? opacity : 1.0;
  pixel = probes ? opacity * vec4(codeOfDepth(depth), 1.0) : vec4(color, alpha);
}
