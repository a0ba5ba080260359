// How R finishes a correlation on the rows that a pair of columns shares. pairs/formula.rs has the same.

// Stands for a correlation with a column that does not vary.
#define CONSTANT INF

__device__ inline double clamped(double r) { return fmin(fmax(r, -1.0), 1.0); }

// Of ranks, whose sums are exact.
__device__ inline double rank_correlation(double xy, double xx, double yy, double divisor) {
  if (xx == 0 || yy == 0) return CONSTANT;
  auto mean = [=](double sum) { return Extended::of(sum) / Extended::of(divisor); };
  return clamped(mean(xy).narrowed() / (square_root(mean(xx)).narrowed() * square_root(mean(yy)).narrowed()));
}

__device__ inline double pearson_correlation(Extended xy, Extended xx, Extended yy, double divisor) {
  if (!xx.mantissa || !yy.mantissa) return CONSTANT;
  Extended by = Extended::of(divisor);
  return clamped((xy / by / (square_root(xx / by) * square_root(yy / by))).narrowed());
}
