// Sums of rows and of columns, in R's order and its precision. scale/sums.rs has the same.

// Adds `term` of each value that is not missing, and counts them. `special` gathers what is not
// finite, and in it NA outlasts NaN.
struct Sum {
  Extended finite = Extended::zero();
  double special = 0;
  Index count = 0;

  template <class Term>
  __device__ Sum(const double *line, Index len, Index step, bool skip_nan, Extended less, Term term) {
    // A batch is fetched ahead of the additions, each of which waits for the one before.
    constexpr int BATCH = 8;
    for (Index first = 0; first < len; first += BATCH) {
      double values[BATCH];
#pragma unroll
      for (int k = 0; k < BATCH; k++) values[k] = line[min(first + k, len - 1) * step];
#pragma unroll
      for (int k = 0; k < BATCH; k++) {
        if (first + k >= len || (skip_nan && isnan(values[k]))) continue;
        double value = term(values[k]);
        count++;
        if (isfinite(value)) {
          finite = finite + (Extended::of(value) - less);
        } else if (__double2loint(special) != __double2loint(NA)) {
          special = isnan(value) ? value : special + value;
        }
      }
    }
  }
};

// A thread owns a line, and writes its statistic and the number of values that went into that.
KERNEL void line_sums(Statistic statistic, In<double> a, bool of_rows, bool skip_nan, Out<double> out) {
  EACH(line, out.cols) {
    auto sum_about = [=](Extended less) {
      auto term = [=](double value) { return statistic == Statistic::Squares ? value * value : value; };
      return Sum(of_rows ? &a(line, 0) : &a(0, line), of_rows ? a.cols : a.rows, of_rows ? a.stride : 1,
                 skip_nan, less, term);
    };
    Sum sum = sum_about(Extended::zero());
    Extended found = sum.finite, count = Extended::of(sum.count);
    if (statistic == Statistic::Mean || statistic == Statistic::CorrectedMean) {
      if (sum.count == 0) sum.special = INF - INF;
      if (sum.special == 0) found = found / count;
    }
    if (statistic == Statistic::CorrectedMean && sum.special == 0) {
      found = found + sum_about(found).finite / count;
    }
    out(0, line) = sum.special == 0 ? found.narrowed() : sum.special;
    out(1, line) = sum.count;
  }
}
