// The row-wise work of many fits at once, as glm_many/tile.rs does it on the host. A block owns a
// part of one fit's rows and writes that part's sums, and a thread owns some of those rows.

#define AT(column) table(row, (Index)Column::column)
#define SUM(name) mine[(int)Sum::name]

// What a fit has in one row. A row that it lacks has no weight.
struct Row {
  bool is_there;
  double y, prior;
};

__device__ inline Row row_of(double value, In<double> table, Index row, Role role,
                             Preparation preparation) {
  bool is_there = !isnan(value);
  double prior = !is_there ? 0 : role == Role::Weights ? AT(Prior) * value : AT(Prior);
  if (role != Role::Response) return {is_there, AT(Y), prior};
  return {is_there, preparation == Preparation::Binomial && prior == 0 ? 0 : value, prior};
}

__device__ inline double starting_mean(Preparation preparation, double y, double prior) {
  switch (preparation) {
  case Preparation::Binomial: return (prior * y + 0.5) / (prior + 1);
  case Preparation::Poisson: return y + 0.1;
  case Preparation::NegativeBinomial: return y + (y == 0) / 6.0;
  case Preparation::QuasiPositive: return y + 0.1 * (y == 0);
  case Preparation::QuasiProportion: return at_least(at_most(y, 0.999), 0.001);
  default: return y;
  }
}

// Here a block owns all the rows of a fit.
KERNEL void survey(In<double> values, In<double> table, Role role, Preparation preparation,
                   Out<double> surveys) {
  for (Index fit = blockIdx.y; fit < values.cols; fit += gridDim.y) {
    double missing = 0, used = 0, fractional = 0, least = INF, greatest = -INF;
    EACH(row, values.rows) {
      double value = values(row, fit);
      Row at = row_of(value, table, row, role, preparation);
      missing += !at.is_there;
      if (!at.is_there) continue;
      double seen = role == Role::Response ? at.y : value, successes = at.prior * at.y;
      used += at.prior != 0;
      fractional += fabs(successes - rint(successes)) > 0.001;
      least = fmin(least, seen), greatest = fmax(greatest, seen);
    }
    missing = block_sum(missing), used = block_sum(used), fractional = block_sum(fractional);
    least = -block_greatest(-least), greatest = block_greatest(greatest);
    if (threadIdx.x > 0) continue;
    surveys((Index)Seen::Missing, fit) = missing;
    surveys((Index)Seen::Used, fit) = used;
    surveys((Index)Seen::Fractional, fit) = fractional;
    surveys((Index)Seen::Least, fit) = least;
    surveys((Index)Seen::Greatest, fit) = greatest;
  }
}

// `points` has the fits' coefficients, one fit after another, or is absent at the starting values.
// `targets` comes with the basis's part of the linear predictor there, and leaves with the target
// times the weight. `added` leaves with the added predictor times the weight. For Pearson's sum,
// `earlier` and `weights` are the same two for the points whose weights are wanted.
//
// After the `Sum`s come the added predictor's products with the target and with itself.
KERNEL void __launch_bounds__(THREADS, 3)
    weigh(In<double> values, In<double> table, Role role, Preparation preparation, Link link,
          double lambda, Variance variance, double theta, In<unsigned> fits, In<double> shifts,
          In<double> points, bool is_pearson, In<double> earlier, Out<double> targets,
          Out<double> weights, Out<double> added, Out<double> sums) {
  for (Index fit = blockIdx.y; fit < fits.rows; fit += gridDim.y) {
    Index col = fits(fit);
    auto last_of = [&](In<double> all) { return all.rows ? all(all.rows / fits.rows * (fit + 1) - 1) : 0; };
    double shift = shifts(fit), last = last_of(points), last_earlier = last_of(earlier);
    double mine[SUMS + 2] = {};
    EACH(row, values.rows) {
      double value = values(row, col), offset = AT(Offset);
      Row at = row_of(value, table, row, role, preparation);
      double own = role == Role::Predictor && at.is_there ? value - shift : 0;
      double weight = 0, target = 0;
      for (int turn = is_pearson ? 0 : 1; turn < 2 && at.is_there; turn++) {
        bool is_start = (turn ? points : earlier).rows == 0;
        double eta;
        if (!is_start) {
          eta = (turn ? targets : weights)(row, fit) + own * (turn ? last : last_earlier) + offset;
        } else if (table.cols > (Index)Column::Eta) {
          eta = AT(Eta);
        } else {
          eta = predictor(link, lambda, starting_mean(preparation, at.y, at.prior));
        }
        double mu = mean(link, lambda, eta), d = slope(link, lambda, eta);
        double v = spread(variance, theta, mu), residual = working_residual(at.y, mu, d);
        double working = working_response(at.prior, d, eta, offset, residual);
        double root = root_of_weight(at.prior, d, v);
        if (!is_pearson || turn == 0) weight = root * root;
        target = is_start || !informs(at.prior, d) ? working : residual;
        if (is_pearson) continue;
        SUM(Deviance) += at.prior * deviance(variance, theta, at.y, mu);
        SUM(Invalid) += !is_valid(link, variance, eta, mu);
        SUM(Informative) += informs(at.prior, d);
        SUM(Unusable) += is_unusable(at.prior, v, working, root);
        SUM(Low) += mu < MARGIN;
        SUM(High) += mu > 1 - MARGIN;
      }
      weights(row, fit) = weight, targets(row, fit) = weight * target;
      SUM(Pearson) += weight * target * target;
      if (role != Role::Predictor) continue;
      added(row, fit) = weight * own;
      mine[SUMS] += weight * target * own;
      mine[SUMS + 1] += weight * own * own;
    }
#pragma unroll
    for (int k = 0; k < SUMS + 2; k++) {
      double sum = block_sum(mine[k]);
      if (threadIdx.x == 0) sums(blockIdx.x * (SUMS + 2) + k, fit) = sum;
    }
  }
}

// A thread owns a fit, and puts the sums of its parts where `Layout` has them.
KERNEL void add_parts(In<double> sums, Index width, bool has_added, Out<double> records) {
  EACH(fit, sums.cols) {
    for (int k = 0; k < SUMS + 2 * has_added; k++) {
      double sum = 0;
      for (Index at = k; at < sums.rows; at += SUMS + 2) sum += sums(at, fit);
      records(k < SUMS ? k : SUMS + (k - SUMS + 1) * width - 1, fit) = sum;
    }
  }
}

// A thread owns a value of the basis, and multiplies it by those up to it in its row.
KERNEL void pair_products(In<double> basis, Out<double> pairs) {
  EACH_CELL(row, col, basis) {
    double value = basis(row, col);
    for (Index other = 0; other <= col; other++) {
      pairs(row, col * (col + 1) / 2 + other) = value * basis(row, other);
    }
  }
}
