// Axis ranges, and the scales that map data values to pixels.
import { computeExtent } from "../numbers.js";

// How far clippable series may extend each end of the y axis, in spans of the other series.
const MAX_RANGE_EXTENSION = 1.5;
/** The forward and inverse transforms of each nonlinear scale. */
const SCALE_TRANSFORMS = {
  log: [(value) => Math.log(Math.max(value, 1e-320)), Math.exp],
  log1p: [(value) => Math.log1p(Math.max(value, -0.9)), Math.expm1],
};
const getTransforms = (axis) => SCALE_TRANSFORMS[axis.scale] ?? [Number, Number];

/** Return the range of the axis `key` ("x" or "y"), ignoring series with `autoscale: false`. */
export function computeRange(axis, allSeries, key) {
  if (axis.range) return axis.range;
  if (axis.levels?.length) return [-0.5, axis.levels.length - 0.5];
  const [transform, invert] = getTransforms(axis);
  const getValues = (series) =>
    key === "y" && series.upper ? [...series.y, ...series.upper] : series[key];
  const isInDomain = (value) => axis.scale !== "log" || value > 0;
  const computeJointExtent = (seriesList) =>
    computeExtent(
      seriesList.flatMap((series) => computeExtent(getValues(series).filter(isInDomain))),
    );
  const isClippable = (series) => series.clippable && key === "y";

  const scaledSeries = allSeries.filter(({ autoscale = true }) => autoscale);
  let extent = computeJointExtent(scaledSeries.filter((series) => !isClippable(series)));
  if (extent[0] > extent[1]) extent = computeJointExtent(scaledSeries);
  if (extent[0] > extent[1]) extent = [1, 1];
  let [low, high] = extent.map(transform);
  if (high - low <= 1e-14 * Math.abs(high)) {
    const margin = axis.scale === "date" ? 864e5 : Math.abs(high) / 10 || 1;
    if (!axis.integer) low -= margin;
    high += margin;
  }
  const maxExtension = MAX_RANGE_EXTENSION * (high - low);
  const clippableBounds = scaledSeries
    .filter(isClippable)
    .flatMap((series) => computeExtent(getValues(series)))
    .map(transform)
    .filter((value) => value > low - maxExtension && value < high + maxExtension);
  [low, high] = computeExtent([low, high, ...clippableBounds]);
  const padding = (axis.padding ?? 0.05) * (high - low);
  return [invert(low - padding), Math.min(invert(high + padding), 1e308)];
}

/** Return a function from a value to a pixel, with the properties `range` and `inverse`. */
export function createScale(axis, range, [startPixel, endPixel]) {
  const [transform, invert] = getTransforms(axis);
  const [low, high] = range.map(transform);
  const length = endPixel - startPixel;
  const scale = (value) => startPixel + ((transform(value) - low) / (high - low)) * length;
  const inverse = (pixel) => invert(low + ((pixel - startPixel) / length) * (high - low));
  return Object.assign(scale, { range, inverse });
}
