// Statistics of every pair of columns. pairs/rule.rs explains the formulas. A thread owns a pair.

__device__ inline double pearson(Out<double> g, bool is_scaled) {
  double n = g(0, 0), sx = g(1, 0), sy = g(0, 1);
  double xx = g(2, 0) - sx * sx / n, yy = g(0, 2) - sy * sy / n;
  if (!(xx > 1e-3 * g(2, 0) && yy > 1e-3 * g(0, 2))) return NA;
  return (g(1, 1) - sx * sy / n) / (is_scaled ? sqrt(xx) * sqrt(yy) : n - 1);
}

__device__ inline double explained_share(Out<double> g) {
  double volume = 1, length = 0;
  for (Index row = 0; row < g.rows; row++) {
    length = 0;
    for (Index k = 0; k < g.cols; k++) length += g(row, k) * g(row, k);
    volume *= 1 - length;
    if (!(volume > 1e-5)) return NA;
    double root = sqrt(1 - length);
    for (Index later = row + 1; later < g.rows; later++) {
      double along = 0;
      for (Index k = 0; k < g.cols; k++) along += g(row, k) * g(later, k);
      for (Index k = 0; k < g.cols; k++) g(later, k) += along / (root * (1 + root)) * g(row, k);
    }
  }
  return length;
}

__device__ inline double entropy(Out<double> g) {
  double sum = 0;
  for (Index col = 0; col < g.cols; col++) {
    for (Index row = 0; row < g.rows; row++) {
      double p = g(row, col);
      if (p > 0) sum -= p * log2(p);
    }
  }
  return sum;
}

// Turns each pair's block of the cross-product of features into its statistic.
KERNEL void finish(Rule rule, Out<double> products, Out<double> out) {
  Index rows = products.rows / out.rows, cols = products.cols / out.cols;
  EACH_CELL(i, j, out) {
    Out<double> g = {&products(i * rows, j * cols), rows, cols, products.stride};
    out(i, j) = rule == Rule::Pearson      ? pearson(g, true)
                : rule == Rule::Covariance ? pearson(g, false)
                : rule == Rule::Granger    ? explained_share(g)
                                           : entropy(g);
  }
}
