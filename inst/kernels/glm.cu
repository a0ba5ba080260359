// The row-wise steps of iteratively reweighted least squares, whose formulas come from glm/step.rs.
// A thread owns rows of the table, and each block writes its own partial sums.

template <int N> __device__ inline void write_sums(double (&mine)[N], Out<double> sums) {
#pragma unroll
  for (int k = 0; k < N; k++) {
    double sum = block_sum(mine[k]);
    if (threadIdx.x == 0) sums(k, blockIdx.x) = sum;
  }
}

#define AT(column) table(row, (Index)Column::column)

// `Step` says what these two set and sum, and where a family that `is_given` has its values.
KERNEL void evaluate(Out<double> table, bool is_given, Link link, double lambda, Variance variance,
                     double theta, Out<double> sums) {
  double mine[2] = {};
  EACH(row, table.rows) {
    double eta = AT(Eta), y = AT(Y), mu = is_given ? AT(Mu) : mean(link, lambda, eta);
    AT(Mu) = mu;
    AT(Residual) = working_residual(y, mu, is_given ? AT(Residual) : slope(link, lambda, eta));
    if (is_given) continue;
    mine[0] += AT(Prior) * deviance(variance, theta, y, mu);
    mine[1] += !is_valid(link, variance, eta, mu);
  }
  write_sums(mine, sums);
}

KERNEL void weigh(Out<double> table, bool is_given, Link link, double lambda, Variance variance,
                  double theta, Out<double> sums) {
  double mine[2] = {};
  EACH(row, table.rows) {
    double eta = AT(Eta), prior = AT(Prior);
    double d = is_given ? AT(Working) : slope(link, lambda, eta);
    double v = is_given ? AT(RootWeight) : spread(variance, theta, AT(Mu));
    double working = working_response(prior, d, eta, AT(Offset), AT(Residual));
    double weight = working_weight(prior, d, v);
    AT(Working) = working, AT(RootWeight) = sqrt(weight);
    mine[0] += informs(prior, d);
    mine[1] += is_unusable(prior, v, working, weight);
  }
  write_sums(mine, sums);
}
