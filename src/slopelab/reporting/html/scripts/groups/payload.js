// Decoding of the arrays that reporting/html/payload.py quantizes. Null is a missing value.

/** Decode a step size and the integer multiples of it. */
export const dequantize = ([step, multiples]) =>
  multiples.map((multiple) => (multiple === null ? null : multiple * step));

/** Decode integers that have one more decimal digit than `exponents` displays. */
export const dequantizeByExponents = (multiples, exponents) =>
  multiples.map((multiple, i) => (multiple === null ? null : multiple * 10 ** (exponents[i] - 1)));
