// Points of p coordinates, as columns. If those have more rows, a point is the sum of the two halves.

__device__ inline double centred(In<double> points, In<double> centre, Index k, Index point) {
  double value = points(k, point) - centre(k);
  return points.rows > centre.rows ? value + points(centre.rows + k, point) : value;
}

// The squared distance of two, weighted for Ward if there are sizes, to the host's last bit. Or
// its root.
__device__ inline double squared_key(In<double> points, Index p, In<unsigned> sizes, bool is_rooted,
                                     Index a, Index b) {
  const double *x = &points(0, a), *y = &points(0, b);
  double sum = 0;
  if (points.rows > p) {
#pragma unroll 4
    for (Index k = 0; k < p; k++) {
      double gap = (x[k] - y[k]) + (x[p + k] - y[p + k]);
      sum += gap * gap;
    }
  } else {
#pragma unroll 8
    for (Index k = 0; k < p; k++) sum += (x[k] - y[k]) * (x[k] - y[k]);
  }
  if (!sizes.rows) return is_rooted ? sqrt(sum) : sum;
  double sa = sizes(a), sb = sizes(b);
  return 2 * sa * sb / (sa + sb) * sum;
}
