// The exponential, the logarithm and the random numbers of runtime/, with the host's very bits.

#define LN_2 0.6931471805599453
#define LN_2_HEAD __longlong_as_double(__double_as_longlong(LN_2) >> 20 << 20)
#define LN_2_TAIL (LN_2 - LN_2_HEAD + 2.3190468138462996e-17)
#define ROUNDER 6755399441055744.0
#define BIAS 1023.0

// A polynomial whose coefficients rise in degree, as two chains.
template <int COUNT> __device__ inline double polynomial(const double (&terms)[COUNT], double x) {
  double even = terms[COUNT - 2], odd = terms[COUNT - 1];
#pragma unroll
  for (int k = COUNT - 4; k >= 0; k -= 2) {
    even = even * (x * x) + terms[k];
    odd = odd * (x * x) + terms[k + 1];
  }
  return even + x * odd;
}

__device__ inline double power_of_two(double whole) {
  unsigned long long bits = __double_as_longlong(whole + (ROUNDER + BIAS));
  return __longlong_as_double(bits << 52);
}

__device__ inline double host_exp(double x) {
  const double series[] = {1.0 / 2,       1.0 / 6,        1.0 / 24,        1.0 / 120,
                           1.0 / 720,     1.0 / 5040,     1.0 / 40320,     1.0 / 362880,
                           1.0 / 3628800, 1.0 / 39916800, 1.0 / 479001600, 1.0 / 6227020800};
  x = x < -746.0 ? -746.0 : x > 710.0 ? 710.0 : x;
  double exponent = (x * 1.4426950408889634 + ROUNDER) - ROUNDER;
  double rest = (x - exponent * LN_2_HEAD) - exponent * LN_2_TAIL;
  double half = (0.5 * exponent + ROUNDER) - ROUNDER;
  return (1.0 + (rest + rest * rest * polynomial(series, rest))) * power_of_two(half) *
         power_of_two(exponent - half);
}

// For `x` from 1 to 2.
__device__ inline double host_ln(double x) {
  const double series[] = {2.0 / 3,  2.0 / 5,  2.0 / 7,  2.0 / 9,  2.0 / 11,
                           2.0 / 13, 2.0 / 15, 2.0 / 17, 2.0 / 19, 2.0 / 21};
  double exponent = x >= 1.4142135623730951 ? 1.0 : 0.0;
  double excess = (exponent == 1.0 ? 0.5 * x : x) - 1.0;
  double s = excess / (2.0 + excess);
  double less = s * (excess - s * s * polynomial(series, s * s)) - exponent * LN_2_TAIL;
  return exponent * LN_2_HEAD + (excess - less);
}

// The value at `index` of the first stream.
__device__ inline double uniform(unsigned long long index) {
  unsigned long long bits = (index + 1) * 0x9e3779b97f4a7c15ULL;
  bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9ULL;
  bits = (bits ^ bits >> 27) * 0x94d049bb133111ebULL;
  return ((bits ^ bits >> 31) >> 11) * 0x1p-53;
}
