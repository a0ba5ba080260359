// The links and variances of glm/family.rs.

constexpr double EPSILON = 2.220446049250313e-16, PI = 3.141592653589793;

// Like R's pmax and pmin, these keep a NaN.
__device__ inline double at_least(double value, double least) { return value < least ? least : value; }
__device__ inline double at_most(double value, double most) { return value > most ? most : value; }

__device__ inline double predictor(Link link, double lambda, double mu) {
  switch (link) {
  case Link::Logit: return log(mu / (1 - mu));
  case Link::Probit: return normcdfinv(mu);
  case Link::Cauchit: return mu <= 0 || mu >= 1 ? log(mu / (1 - mu)) : tan(PI * (mu - 0.5));
  case Link::Cloglog: return log(-log(1 - mu));
  case Link::Identity: return mu;
  case Link::Log: return log(mu);
  case Link::Sqrt: return sqrt(mu);
  case Link::InverseSquare: return 1 / (mu * mu);
  case Link::Inverse: return 1 / mu;
  default: return pow(mu, lambda);
  }
}

__device__ inline double mean(Link link, double lambda, double eta) {
  switch (link) {
  case Link::Logit: {
    double odds = eta < -30 ? EPSILON : eta > 30 ? 1 / EPSILON : exp(eta);
    return odds / (1 + odds);
  }
  case Link::Probit: return normcdf(at_least(at_most(eta, 8.125890664701906), -8.125890664701906));
  case Link::Cauchit: {
    double tail = atan2(1.0, at_most(fabs(eta), 1 / (PI * EPSILON))) / PI;
    return eta > 0 ? 1 - tail : tail;
  }
  case Link::Cloglog: return at_least(at_most(-expm1(-exp(eta)), 1 - EPSILON), EPSILON);
  case Link::Identity: return eta;
  case Link::Log: return at_least(exp(eta), EPSILON);
  case Link::Sqrt: return eta * eta;
  case Link::InverseSquare: return 1 / sqrt(eta);
  case Link::Inverse: return 1 / eta;
  default: return at_least(pow(eta, 1 / lambda), EPSILON);
  }
}

__device__ inline double slope(Link link, double lambda, double eta) {
  switch (link) {
  case Link::Logit: return fabs(eta) > 30 ? EPSILON : exp(eta) / ((1 + exp(eta)) * (1 + exp(eta)));
  case Link::Probit: return at_least(exp(-0.5 * eta * eta) / sqrt(2 * PI), EPSILON);
  case Link::Cauchit: return at_least(1 / (PI * (1 + eta * eta)), EPSILON);
  case Link::Cloglog: {
    double rate = exp(at_most(eta, 700));
    return at_least(rate * exp(-rate), EPSILON);
  }
  case Link::Identity: return 1;
  case Link::Log: return at_least(exp(eta), EPSILON);
  case Link::Sqrt: return 2 * eta;
  case Link::InverseSquare: return -1 / (2 * pow(eta, 1.5));
  case Link::Inverse: return -1 / (eta * eta);
  default: return at_least(1 / lambda * pow(eta, 1 / lambda - 1), EPSILON);
  }
}

__device__ inline double spread(Variance variance, double theta, double mu) {
  switch (variance) {
  case Variance::Constant: return 1;
  case Variance::Binomial: return mu * (1 - mu);
  case Variance::Poisson: return mu;
  case Variance::Gamma: case Variance::QuasiSquare: return mu * mu;
  case Variance::NegativeBinomial: return mu + mu * mu / theta;
  default: return mu * mu * mu;
  }
}

__device__ inline bool is_valid(Link link, Variance variance, double eta, double mu) {
  bool needs_positive = link == Link::Sqrt || link == Link::InverseSquare || link == Link::Power;
  if (needs_positive && !(isfinite(eta) && eta > 0)) return false;
  if (link == Link::Inverse && !(isfinite(eta) && eta != 0)) return false;
  if (variance == Variance::Constant || variance == Variance::InverseGaussian) return true;
  return mu > 0 && mu < (variance == Variance::Binomial ? 1 : INF);
}

__device__ inline double y_log_ratio(double y, double mu) { return y == 0 ? 0 : y * log(y / mu); }

__device__ inline double deviance(Variance variance, double theta, double y, double mu) {
  switch (variance) {
  case Variance::Constant: return (y - mu) * (y - mu);
  case Variance::Binomial: {
    // In this order, a warp of zeros and ones takes one logarithm and not two.
    bool is_none = y == 0;
    double first = y_log_ratio(is_none ? 1 : y, is_none ? 1 - mu : mu);
    return 2 * (first + (is_none ? 0 : y_log_ratio(1 - y, 1 - mu)));
  }
  case Variance::Poisson: return 2 * (y_log_ratio(y, mu) - (y - mu));
  case Variance::Gamma: return -2 * ((y == 0 ? 0 : log(y / mu)) - (y - mu) / mu);
  case Variance::QuasiSquare:
    return at_least(-2 * (log((y == 0 ? 1 : y) / mu) - (y - mu) / mu), 0);
  case Variance::NegativeBinomial:
    return 2 * (y * log(fmax(y, 1.0) / mu) - (y + theta) * log((y + theta) / (mu + theta)));
  default: return (y - mu) * (y - mu) / (y * mu * mu);
  }
}
