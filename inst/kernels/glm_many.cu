// The row-wise work of many fits at once, as glm_many/tile.rs does it on the host. A block owns a
// part of one fit's rows and writes that part's sums, and a thread owns some of those rows. It is
// compiled for one LINK and one VARIANCE.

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

// R's integers, in which the least stands for NA.
KERNEL void widen(In<int> from, Out<double> to) {
  EACH_CELL(row, col, to) to(row, col) = from(row, col) == -2147483647 - 1 ? NA : from(row, col);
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

// The last coefficient of one of `count` fits. `points` has one fit's after another, or is absent
// at the starting values.
__device__ inline double last_of(In<double> points, Index fit, Index count) {
  return points.rows ? points(points.rows / count * (fit + 1) - 1) : 0;
}

__device__ inline double starting_eta(In<double> table, Index row, Row at, Preparation preparation,
                                      double lambda) {
  if (table.cols > (Index)Column::Eta) return AT(Eta);
  return predictor(LINK, lambda, starting_mean(preparation, at.y, at.prior));
}

// `targets` comes with the basis's part of the linear predictor at `points`, and leaves with the
// target times the weight. `added` leaves with the added predictor times the weight. If the weights
// `are_kept`, they are read and not written.
//
// After the `Sum`s come the added predictor's products with the target and with itself.
KERNEL void __launch_bounds__(THREADS, 4)
    weigh(In<double> values, In<double> table, Role role, Preparation preparation, double lambda,
          double theta, In<unsigned> fits, In<double> shifts, In<double> points, bool are_kept,
          Out<double> targets, Out<double> weights, Out<double> added, Out<double> sums) {
  bool is_start = points.rows == 0;
  for (Index fit = blockIdx.y; fit < fits.rows; fit += gridDim.y) {
    Index col = fits(fit);
    double shift = shifts(fit), last = last_of(points, fit, fits.rows);
    double total = 0, pearson = 0, with_target = 0, with_itself = 0;
    unsigned invalid = 0, informative = 0, unusable = 0, low = 0, high = 0;
    EACH(row, values.rows) {
      double value = values(row, col), offset = AT(Offset), eta = is_start ? 0 : targets(row, fit);
      Row at = row_of(value, table, row, role, preparation);
      double own = 0, weight = 0, target = 0;
      if (at.is_there) {
        if (role == Role::Predictor) own = value - shift, eta += own * last;
        eta = is_start ? starting_eta(table, row, at, preparation, lambda) : eta + offset;
        double mu = mean(LINK, lambda, eta), d = slope(LINK, lambda, eta);
        double v = spread(VARIANCE, theta, mu), residual = working_residual(at.y, mu, d);
        double working = working_response(at.prior, d, eta, offset, residual);
        weight = working_weight(at.prior, d, v);
        target = is_start || !informs(at.prior, d) ? working : residual;
        total += at.prior * deviance(VARIANCE, theta, at.y, mu);
        invalid += !is_valid(LINK, VARIANCE, eta, mu);
        informative += informs(at.prior, d);
        unusable += is_unusable(at.prior, v, working, weight);
        low += mu < MARGIN, high += mu > 1 - MARGIN;
      }
      if (are_kept) {
        weight = weights(row, fit);
      } else {
        weights(row, fit) = weight;
      }
      targets(row, fit) = weight * target;
      pearson += weight * target * target;
      if (role != Role::Predictor) continue;
      added(row, fit) = weight * own;
      with_target += weight * target * own, with_itself += weight * own * own;
    }
    double mine[SUMS + 2];
    SUM(Deviance) = total, SUM(Invalid) = invalid, SUM(Informative) = informative;
    SUM(Unusable) = unusable, SUM(Low) = low, SUM(High) = high, SUM(Pearson) = pearson;
    mine[SUMS] = with_target, mine[SUMS + 1] = with_itself;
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
