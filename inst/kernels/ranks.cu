// Kendall's and Spearman's correlations of every pair of columns, from their ranks. A thread owns a
// pair, unless a kernel says otherwise.

typedef unsigned long long Word;

// Compares 32 pairs of rows for each word: the low half has a bit for "at least", the high half for
// "at most", and neither is set if a value is missing. Pair t is row t % n and the row t / n + 1
// after it, cyclically, which gives every pair once.
KERNEL void orderings(In<unsigned> ranks, Index first_word, Out<Word> words) {
  Index n = ranks.rows, pairs = n * (n - 1) / 2;
  EACH_CELL(column, word, words) {
    Index t = 32 * (first_word + word), a = t % n, gap = t / n + 1;
    Word bits = 0;
    for (int bit = 0; bit < 32 && t + bit < pairs; bit++) {
      unsigned x = ranks(a, column), y = ranks(a + gap - (a + gap < n ? 0 : n), column);
      if (x != MISSING && y != MISSING) bits |= (Word)(x >= y) << bit | (Word)(x <= y) << (32 + bit);
      if (++a == n) a = 0, gap++;
    }
    words(column, word) = bits;
  }
}

struct Concordance {
  int score = 0, untied_x = 0, untied_y = 0;
  __device__ void add(Word x, Word y, Word) {
    unsigned xg = x, xl = x >> 32, yg = y, yl = y >> 32;
    unsigned both = (xg ^ xl) & (yg ^ yl);
    score += __popc(both) - 2 * __popc(both & (xg ^ yg));
    untied_x += __popc((xg ^ xl) & (yg | yl));
    untied_y += __popc((yg ^ yl) & (xg | xl));
  }
};

// Adds the three counts of Kendall's tau-b. A block owns 64 x 64 pairs of columns.
KERNEL void __launch_bounds__(THREADS)
    concordances(In<Word> x, In<Word> y, Out<double> score, Out<double> untied_x,
                 Out<double> untied_y) {
  Concordance pairs[4][4];
  add_tile<4>(pairs, y, 64 * (Index)blockIdx.y, x, 64 * (Index)blockIdx.x, 0ull);
#pragma unroll
  for (int a = 0; a < 4; a++) {
#pragma unroll
    for (int b = 0; b < 4; b++) {
      Index j = 64 * (Index)blockIdx.y + tile_place<Word>(threadIdx.x / 16, a);
      Index i = 64 * (Index)blockIdx.x + tile_place<Word>(threadIdx.x % 16, b);
      if (i >= x.rows || j >= y.rows) continue;
      score(i, j) += pairs[a][b].score;
      untied_x(i, j) += pairs[a][b].untied_x;
      untied_y(i, j) += pairs[a][b].untied_y;
    }
  }
}

// R counts each pair of rows in both orders.
KERNEL void tau(bool is_scaled, Out<double> score, In<double> untied_x, In<double> untied_y) {
  EACH_CELL(i, j, score) {
    double twice = 2 * score(i, j);
    score(i, j) = is_scaled ? rank_correlation(twice, 2 * untied_x(i, j), 2 * untied_y(i, j), 1) : twice;
  }
}

// Calls visit(row, twice its rank) on the rows that both columns have, ranked by the first.
template <class Visit>
__device__ inline double rank_shared(const unsigned *order, const unsigned *own,
                                     const unsigned *other, Index n, Visit visit) {
  unsigned seen = 0;
  for (Index start = 0, end; start < n && own[order[start]] != MISSING; start = end) {
    unsigned tied = 0;
    for (end = start; end < n && own[order[end]] == own[order[start]]; end++) tied += other[order[end]] != MISSING;
    for (Index k = start; k < end; k++) {
      if (other[order[k]] != MISSING) visit(order[k], 2 * seen + tied + 1);
    }
    seen += tied;
  }
  return seen;
}

// Spearman's correlation on the rows that each pair shares. Each thread has a row of `scratch`.
KERNEL void spearman(In<unsigned> x_ranks, In<unsigned> x_order, In<unsigned> y_ranks,
                     In<unsigned> y_order, Out<unsigned> scratch, Out<double> out) {
  Index thread = blockIdx.x * (Index)blockDim.x + threadIdx.x, n = x_ranks.rows;
  if (thread >= scratch.rows) return;
  for (Index pair = thread; pair < out.rows * out.cols; pair += scratch.rows) {
    Index i = pair % out.rows, j = pair / out.rows;
    const unsigned *x = &x_ranks(0, i), *y = &y_ranks(0, j);
    double centre = 1 + rank_shared(&x_order(0, i), x, y, n, [&](unsigned row, unsigned rank) { scratch(thread, row) = rank; });
    double xx = 0, yy = 0, xy = 0;
    rank_shared(&y_order(0, j), y, x, n, [&](unsigned row, unsigned rank) {
      double a = scratch(thread, row) - centre, b = rank - centre;
      xx += a * a, yy += b * b, xy += a * b;
    });
    out(i, j) = rank_correlation(xy / 4, xx / 4, yy / 4, centre - 2);
  }
}
