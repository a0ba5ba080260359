// The long double of x86 processors, in which R adds up its plain loops: a mantissa of 64 bits,
// rounded to the nearest even one after each step. It holds finite values only.

typedef unsigned long long Mantissa;

struct Extended {
  // The value is `mantissa * 2^exponent`. The mantissa's top bit is set, unless the value is zero.
  Mantissa mantissa;
  int exponent;
  bool is_negative;

  static constexpr int OF_ZERO = -(1 << 20);

  __device__ static Extended zero() { return {0, OF_ZERO, false}; }

  __device__ static Extended of(double value) {
    Mantissa bits = __double_as_longlong(value), fraction = bits << 12 >> 12;
    int biased = bits >> 52 & 0x7ff;
    if (biased) fraction |= 1ull << 52;
    if (!fraction) return zero();
    int shift = __clzll(fraction);
    return {fraction << shift, max(biased, 1) - 1075 - shift, value < 0};
  }

  // `low` has the bits that follow `high`, and its last one is set if any later one is.
  __device__ static Extended rounded(Mantissa high, Mantissa low, int exponent, bool is_negative) {
    high += (low | (high & 1)) > 1ull << 63;
    return {high ? high : 1ull << 63, exponent + !high, is_negative};
  }

  __device__ double narrowed() const {
    int dropped = max(11, -1074 - exponent);
    if (dropped > 64) return is_negative ? -0.0 : 0.0;
    Mantissa kept = mantissa >> (dropped - 1) >> 1, rest = mantissa << (64 - dropped);
    double size = ldexp((double)(kept + ((rest | (kept & 1)) > 1ull << 63)), exponent + dropped);
    return is_negative ? -size : size;
  }
};

__device__ inline Extended operator+(Extended x, Extended y) {
  bool is_less = x.exponent < y.exponent || (x.exponent == y.exponent && x.mantissa < y.mantissa);
  Extended a = is_less ? y : x, b = is_less ? x : y;
  int shift = a.exponent - b.exponent, exponent = a.exponent;
  if (shift > 65 || !b.mantissa) return a;
  Mantissa high = shift < 64 ? b.mantissa >> shift : 0;
  Mantissa low = shift == 0    ? 0
                 : shift == 65 ? b.mantissa >> 1 | (b.mantissa & 1)
                               : b.mantissa << (64 - shift);
  if (a.is_negative == b.is_negative) {
    high += a.mantissa;
    if (high < a.mantissa) low = high << 63 | low >> 1 | (low & 1), high = high >> 1 | 1ull << 63, exponent++;
  } else {
    high = a.mantissa - high - (low != 0), low = -low;
    if (!high) high = low, low = 0, exponent -= 64;
    if (!high) return Extended::zero();
    int lost = __clzll(high);
    high = high << lost | low >> 1 >> (63 - lost), low <<= lost, exponent -= lost;
  }
  return Extended::rounded(high, low, exponent, a.is_negative);
}

__device__ inline Extended operator-(Extended a, Extended b) {
  return a + Extended{b.mantissa, b.exponent, b.mantissa && !b.is_negative};
}

__device__ inline Extended operator*(Extended a, Extended b) {
  Mantissa high = __umul64hi(a.mantissa, b.mantissa), low = a.mantissa * b.mantissa;
  if (!high) return Extended::zero();
  int exponent = a.exponent + b.exponent + 64;
  if (!(high >> 63)) high = high << 1 | low >> 63, low <<= 1, exponent--;
  return Extended::rounded(high, low, exponent, a.is_negative != b.is_negative);
}

// By long division. The divisor must not be zero.
__device__ __noinline__ Extended operator/(Extended a, Extended b) {
  if (!a.mantissa) return a;
  bool is_less = a.mantissa < b.mantissa;
  Mantissa rest = is_less ? a.mantissa : a.mantissa - b.mantissa, high = !is_less;
  auto next_bit = [&] {
    bool fits = rest >> 63 || rest << 1 >= b.mantissa;
    rest = (rest << 1) - (fits ? b.mantissa : 0);
    return (Mantissa)fits;
  };
  while (!(high >> 63)) high = high << 1 | next_bit();
  Mantissa half = next_bit();
  return Extended::rounded(high, half << 63 | (rest != 0), a.exponent - b.exponent - 63 - is_less,
                           a.is_negative != b.is_negative);
}

// By bisection, of a value that is not negative.
__device__ __noinline__ Extended square_root(Extended a) {
  if (!a.mantissa) return a;
  int is_odd = a.exponent & 1;
  Mantissa high = a.mantissa >> is_odd, low = is_odd ? a.mantissa << 63 : 0, root = 0;
  auto exceeds = [&](Mantissa x, Mantissa y) {
    Mantissa top = __umul64hi(x, y);
    return high > top || (high == top && low > x * y);
  };
  for (Mantissa bit = 1ull << 63; bit; bit >>= 1) {
    Mantissa trial = root | bit;
    if (exceeds(trial, trial) || (high == __umul64hi(trial, trial) && low == trial * trial)) root = trial;
  }
  bool is_over_half = root + 1 && exceeds(root, root + 1);
  return Extended::rounded(root, is_over_half ? ~0ull : 0, (a.exponent + is_odd) / 2 - 32, false);
}
