// The six metrics of stats::dist, and the tile of point pairs that the distance kernels share.
// METRIC is the metric, and GAPS says whether coordinates may be missing or infinite.

// The card's powers differ from the host's in the last digit, so in float64 only a power of one
// comes here.
__device__ inline double raise(double x, double) { return x; }
__device__ __noinline__ float raise(float x, float power) { return powf(x, power); }

// The running distance of one pair. Coordinates are added in order, as base R adds them.
struct Distance {
  Real sum = 0;
  int used = 0, either = 0;

  __device__ void add(Real x, Real y, Real power) {
    Real gap = fabs(x - y);
    if (METRIC == Metric::Binary) {
      if (GAPS && !(isfinite(x) && isfinite(y))) return;
      either += x != 0 || y != 0;
      sum += (x != 0) != (y != 0);
    } else if (GAPS && isnan(gap)) {
      return;
    } else if (METRIC == Metric::Canberra) {
      Real size = fabs(x) + fabs(y);
      if (!(size > (sizeof(Real) == 8 ? 2.2250738585072014e-308 : 1.17549435e-38))) return;
      sum += isinf(gap) ? 1 : gap / size;
    } else if (METRIC == Metric::Maximum) {
      sum = gap > sum ? gap : sum;
    } else {
      sum += METRIC == Metric::Euclidean ? gap * gap
             : METRIC == Metric::Manhattan ? gap
                                           : raise(gap, power);
    }
    used++;
  }

  __device__ Real finish(Index coordinates, Real power) const {
    Index count = GAPS || METRIC == Metric::Canberra ? used : coordinates;
    if (count == 0) return NA;
    if (METRIC == Metric::Maximum) return sum;
    if (METRIC == Metric::Binary) return either ? sum / either : 0;
    Real whole = count == coordinates ? sum : sum / ((Real)count / coordinates);
    if (METRIC == Metric::Euclidean) return sqrt(whole);
    return METRIC == Metric::Minkowski ? raise(whole, 1 / power) : whole;
  }
};

// A block's 16 x 16 threads own a square tile of pairs, SIDE x SIDE each. This is the place within
// the tile of a thread's point `k`. Runs of 16 bytes keep shared loads wide and free of conflicts.
template <class T> __device__ inline int tile_place(int thread, int k) {
  constexpr int RUN = 16 / sizeof(T);
  return k / RUN * 16 * RUN + thread * RUN + k % RUN;
}

// Adds all coordinates to the pairs (a0 + place of i, b0 + place of j). Points are matrix rows.
template <int SIDE, class T, class Pair>
__device__ inline void add_tile(Pair (&pairs)[SIDE][SIDE], In<T> a, Index a0, In<T> b,
                                Index b0, T power) {
  constexpr int SPAN = 16 * SIDE, DEPTH = 16;
  __shared__ __align__(16) T left[DEPTH][SPAN], right[DEPTH][SPAN];
  int point = threadIdx.x % SPAN;
  const T *from_a = &a(min(a0 + point, a.rows - 1)), *from_b = &b(min(b0 + point, b.rows - 1));
  for (Index first = 0; first < a.cols; first += DEPTH) {
    int depth = min((Index)DEPTH, a.cols - first);
    __syncthreads();
#pragma unroll
    for (int pass = 0; pass < SIDE; pass++) {
      int k = pass * (THREADS / SPAN) + threadIdx.x / SPAN;
      if (k < depth) {
        left[k][point] = from_a[(first + k) * a.stride];
        right[k][point] = from_b[(first + k) * b.stride];
      }
    }
    __syncthreads();
#pragma unroll 4
    for (int k = 0; k < depth; k++) {
      T x[SIDE], y[SIDE];
#pragma unroll
      for (int i = 0; i < SIDE; i++) {
        x[i] = left[k][tile_place<T>(threadIdx.x / 16, i)];
        y[i] = right[k][tile_place<T>(threadIdx.x % 16, i)];
      }
#pragma unroll
      for (int i = 0; i < SIDE; i++) {
#pragma unroll
        for (int j = 0; j < SIDE; j++) pairs[i][j].add(x[i], y[j], power);
      }
    }
  }
}
