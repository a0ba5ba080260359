// The row-wise steps of iteratively reweighted least squares; glm/family.rs and glm/cpu.rs have
// the same. A thread owns rows of the table, and each block writes its own partial sums.

enum { Y, PRIOR, OFFSET, ETA, MU, RESIDUAL, WORKING, ROOT_WEIGHT };
enum { LOGIT, PROBIT, CAUCHIT, CLOGLOG, IDENTITY, LOG, SQRT, INVERSE_SQUARE, INVERSE, POWER };
enum { CONSTANT, BINOMIAL, POISSON, GAMMA, QUASI_SQUARE, INVERSE_GAUSSIAN, QUASI_CUBE, NEGBIN };

constexpr double EPSILON = 2.220446049250313e-16, PI = 3.141592653589793;

// Like R's pmax and pmin, these keep a NaN.
__device__ inline double at_least(double value, double least) { return value < least ? least : value; }
__device__ inline double at_most(double value, double most) { return value > most ? most : value; }

__device__ inline double mean(int link, double lambda, double eta) {
  switch (link) {
  case LOGIT: {
    double odds = eta < -30 ? EPSILON : eta > 30 ? 1 / EPSILON : exp(eta);
    return odds / (1 + odds);
  }
  case PROBIT: return normcdf(at_least(at_most(eta, 8.125890664701906), -8.125890664701906));
  case CAUCHIT: {
    double tail = atan2(1.0, at_most(fabs(eta), 1 / (PI * EPSILON))) / PI;
    return eta > 0 ? 1 - tail : tail;
  }
  case CLOGLOG: return at_least(at_most(-expm1(-exp(eta)), 1 - EPSILON), EPSILON);
  case IDENTITY: return eta;
  case LOG: return at_least(exp(eta), EPSILON);
  case SQRT: return eta * eta;
  case INVERSE_SQUARE: return 1 / sqrt(eta);
  case INVERSE: return 1 / eta;
  default: return at_least(pow(eta, 1 / lambda), EPSILON);
  }
}

__device__ inline double slope(int link, double lambda, double eta) {
  switch (link) {
  case LOGIT: return fabs(eta) > 30 ? EPSILON : exp(eta) / ((1 + exp(eta)) * (1 + exp(eta)));
  case PROBIT: return at_least(exp(-0.5 * eta * eta) / sqrt(2 * PI), EPSILON);
  case CAUCHIT: return at_least(1 / (PI * (1 + eta * eta)), EPSILON);
  case CLOGLOG: {
    double rate = exp(at_most(eta, 700));
    return at_least(rate * exp(-rate), EPSILON);
  }
  case IDENTITY: return 1;
  case LOG: return at_least(exp(eta), EPSILON);
  case SQRT: return 2 * eta;
  case INVERSE_SQUARE: return -1 / (2 * pow(eta, 1.5));
  case INVERSE: return -1 / (eta * eta);
  default: return at_least(1 / lambda * pow(eta, 1 / lambda - 1), EPSILON);
  }
}

__device__ inline double spread(int variance, double theta, double mu) {
  switch (variance) {
  case CONSTANT: return 1;
  case BINOMIAL: return mu * (1 - mu);
  case POISSON: return mu;
  case GAMMA: case QUASI_SQUARE: return mu * mu;
  case NEGBIN: return mu + mu * mu / theta;
  default: return mu * mu * mu;
  }
}

__device__ inline bool is_valid(int link, int variance, double eta, double mu) {
  if ((link == SQRT || link == INVERSE_SQUARE || link == POWER) && !(isfinite(eta) && eta > 0)) return false;
  if (link == INVERSE && !(isfinite(eta) && eta != 0)) return false;
  if (variance == CONSTANT || variance == INVERSE_GAUSSIAN) return true;
  return mu > 0 && mu < (variance == BINOMIAL ? 1 : INF);
}

__device__ inline double y_log_ratio(double y, double mu) { return y == 0 ? 0 : y * log(y / mu); }

__device__ inline double deviance(int variance, double theta, double y, double mu) {
  switch (variance) {
  case CONSTANT: return (y - mu) * (y - mu);
  case BINOMIAL: return 2 * (y_log_ratio(y, mu) + y_log_ratio(1 - y, 1 - mu));
  case POISSON: return 2 * (y_log_ratio(y, mu) - (y - mu));
  case GAMMA: return -2 * ((y == 0 ? 0 : log(y / mu)) - (y - mu) / mu);
  case QUASI_SQUARE: return at_least(-2 * (log((y == 0 ? 1 : y) / mu) - (y - mu) / mu), 0);
  case NEGBIN: return 2 * (y * log(fmax(y, 1.0) / mu) - (y + theta) * log((y + theta) / (mu + theta)));
  default: return (y - mu) * (y - mu) / (y * mu * mu);
  }
}

template <int N> __device__ inline void write_sums(double (&mine)[N], Block<double> sums) {
#pragma unroll
  for (int k = 0; k < N; k++) {
    double sum = block_sum(mine[k]);
    if (threadIdx.x == 0) sums(k, blockIdx.x) = sum;
  }
}

// Sets the means and working residuals. Sums the deviance, and counts the invalid rows.
KERNEL void evaluate(Block<double> table, int link, double lambda, int variance, double theta,
                     Block<double> sums) {
  double mine[2] = {};
  EACH(row, table.rows) {
    double eta = table(row, ETA), y = table(row, Y), mu = mean(link, lambda, eta);
    table(row, MU) = mu;
    table(row, RESIDUAL) = (y - mu) / slope(link, lambda, eta);
    mine[0] += table(row, PRIOR) * deviance(variance, theta, y, mu);
    mine[1] += !is_valid(link, variance, eta, mu);
  }
  write_sums(mine, sums);
}

// Sets the working response and the roots of the weights. Counts the rows that inform the fit,
// and those whose variance, working response or weight is unusable.
KERNEL void weigh(Block<double> table, int link, double lambda, int variance, double theta,
                  Block<double> sums) {
  double mine[2] = {};
  EACH(row, table.rows) {
    double eta = table(row, ETA), prior = table(row, PRIOR), d = slope(link, lambda, eta);
    double v = spread(variance, theta, table(row, MU));
    bool informs = prior > 0 && d != 0;
    table(row, WORKING) = informs ? eta - table(row, OFFSET) + table(row, RESIDUAL) : 0;
    table(row, ROOT_WEIGHT) = informs ? sqrt(prior * (d * d) / v) : 0;
    mine[0] += informs;
    mine[1] += prior > 0 && (isnan(v) || v == 0 || !isfinite(table(row, WORKING) * table(row, ROOT_WEIGHT)));
  }
  write_sums(mine, sums);
}
