// The squared distance of two columns, weighted for Ward if there are sizes, to the host's last bit.
__device__ inline double squared_key(In<double> points, In<unsigned> sizes, Index a, Index b) {
  const double *x = &points(0, a), *y = &points(0, b);
  double sum = 0;
#pragma unroll 8
  for (Index k = 0; k < points.rows; k++) sum += (x[k] - y[k]) * (x[k] - y[k]);
  if (!sizes.rows) return sum;
  double sa = sizes(a), sb = sizes(b);
  return 2 * sa * sb / (sa + sb) * sum;
}
