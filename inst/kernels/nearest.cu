// The nearest neighbours of query points among all points, with no distance matrix.
//
// A tile gives each pair a lower bound. Only pairs whose bound could enter a query's list are then
// measured exactly, so the lists are those of an exhaustive float64 search. SQUARED ranks by
// squared Euclidean distance, weighted for Ward if sizes are given, and bounds it by float32 dot
// products. Otherwise `Real` is double, and the bound is the distance itself.

constexpr int SIDE = WIDTH / 16;

#if SQUARED
struct Pair {
  float dot = 0;
  __device__ void add(float x, float y, float) { dot = fmaf(x, y, dot); }
};
#else
typedef Distance Pair;
#endif

// Lays the chosen columns of `points` out as rows for the tiles. For SQUARED they are centred and
// scaled, and `norms` gets squared lengths, lowered by more than float32 can get a distance wrong.
KERNEL void pack(In<double> points, In<unsigned> chosen, In<double> centre, double scale,
                 Out<Real> packed, Out<float> norms) {
  EACH(row, packed.rows) {
    double norm = 0;
    for (Index k = 0; k < packed.cols; k++) {
      Index point = chosen.rows ? chosen(row) : row;
      double value = SQUARED ? centred(points, centre, k, point) * scale : points(k, point);
      packed(row, k) = value;
      norm += value * value;
    }
    // A point too far out for float32 gets a NaN, which lets all of its pairs pass.
    norms(row) = norm < 1e36 ? norm * (1 - (packed.cols + 16) * 2.4e-7) - 1e-30 : NA;
  }
}

// What pairs are ranked by, as `Key` in points.rs describes it. A missing distance ranks first, as -1.
__device__ inline double exact_key(In<double> points, Index p, In<unsigned> sizes, bool is_rooted,
                                   Index a, Index b, double power) {
  if (SQUARED) return squared_key(points, p, sizes, is_rooted, a, b);
  const double *x = &points(0, a), *y = &points(0, b);
  Distance pair;
  for (Index k = 0; k < points.rows; k++) pair.add(x[k], y[k], power);
  double distance = pair.finish(points.rows, power);
  return isfinite(distance) ? distance : -1;
}

// The greatest bound that could still beat a list's `last` key.
__device__ inline double limit_for(double last, double scale, bool is_rooted) {
  return SQUARED ? last * scale * (is_rooted ? last : 1) * scale * 1.00001 + 1e-30 : last;
}

// Block (x, y) owns WIDTH queries and every gridDim.y-th tile of candidates; its thread t keeps the
// list of query t. Tiles are visited `hop` apart, since on sorted data each tile in turn would beat
// the last. Points of the query's own group are passed over. A launch makes the visits from
// `first_visit` up to `last_visit`, and goes on from the lists that the launch before it left.
KERNEL void __launch_bounds__(THREADS, 2)
    nearest(In<double> points, In<unsigned> sizes, In<unsigned> groups,
            In<unsigned> chosen, In<Real> queries, In<float> query_norms,
            In<Real> candidates, In<float> norms, double scale, double power,
            bool is_rooted, Index first_query, Index hop, Index first_visit, Index last_visit,
            Out<double> keys, Out<unsigned> found) {
  __shared__ unsigned passed[WIDTH / 32][WIDTH];
  // A pair passes if its squared distance may be under `limit * (half of the sum of 1 / size)`.
  __shared__ Real limit[WIDTH];
  __shared__ float norm[2][WIDTH], half_inverse[2][WIDTH];
  __shared__ unsigned group[2][WIDTH];

  int t = threadIdx.x;
  Index q0 = first_query + blockIdx.x * (Index)WIDTH, n = candidates.rows;
  bool owner = t < WIDTH && q0 + t < queries.rows;
  unsigned me = owner ? chosen(q0 + t) : 0;
  int last = keys.rows / gridDim.y - 1;
  double *list_key = &keys(blockIdx.y * (last + 1), owner ? q0 + t : 0);
  unsigned *list_point = &found(blockIdx.y * (last + 1), owner ? q0 + t : 0);
  for (int k = 0; owner && first_visit == 0 && k <= last; k++) list_key[k] = INF, list_point[k] = ~0u;
  if (t < WIDTH) {
    for (int word = 0; word < WIDTH / 32; word++) passed[word][t] = 0;
    limit[t] = owner ? limit_for(list_key[last], scale, is_rooted) : -INF;
    norm[0][t] = owner ? query_norms(q0 + t) : 0;
    half_inverse[0][t] = sizes.rows ? 0.5f / sizes(me) : 0.5f;
    group[0][t] = groups.rows ? groups(me) : me;
  }

  Index tiles = (n + WIDTH - 1) / WIDTH;
  for (Index visit = first_visit + blockIdx.y; visit < last_visit; visit += gridDim.y) {
    Index c0 = visit * hop % tiles * WIDTH;
    if (t >= THREADS - WIDTH) {
      int place = t - (THREADS - WIDTH);
      unsigned point = min(c0 + place, n - 1);
      norm[1][place] = norms(point);
      half_inverse[1][place] = sizes.rows ? 0.5f / sizes(point) : 0.5f;
      group[1][place] = groups.rows ? groups(point) : point;
    }
    Pair pairs[SIDE][SIDE];
    add_tile<SIDE>(pairs, queries, q0, candidates, c0, (Real)power);

#pragma unroll
    for (int i = 0; i < SIDE; i++) {
      int q = tile_place<Real>(t / 16, i);
      Real bar = limit[q];
      unsigned near = 0;
#pragma unroll
      for (int j = 0; j < SIDE; j++) {
#if SQUARED
        int c = tile_place<Real>(t % 16, j);
        float bound = fmaf(-2, pairs[i][j].dot, norm[0][q] + norm[1][c]);
        if (!(bound > bar * (half_inverse[0][q] + half_inverse[1][c]))) near |= 1u << j;
#else
        double bound = pairs[i][j].finish(points.rows, power);
        if (bound <= bar || !isfinite(bound)) near |= 1u << j;
#endif
      }
      for (; near; near &= near - 1) {
        int c = tile_place<Real>(t % 16, __ffs(near) - 1);
        if (c0 + c < n && group[0][q] != group[1][c]) atomicOr(&passed[c / 32][q], 1u << c % 32);
      }
    }
    __syncthreads();

    if (!owner) continue;
    for (int word = 0; word < WIDTH / 32; word++) {
      unsigned bits = passed[word][t];
      if (!bits) continue;
      passed[word][t] = 0;
      for (; bits; bits &= bits - 1) {
        unsigned point = c0 + 32 * word + __ffs(bits) - 1;
        double key = exact_key(points, queries.cols, sizes, is_rooted, me, point, power);
        int k = last + 1;
        for (; k > 0; k--) {
          double other = list_key[k - 1];
          if (other < key || (other == key && list_point[k - 1] < point)) break;
          if (k <= last) list_key[k] = other, list_point[k] = list_point[k - 1];
        }
        if (k <= last) list_key[k] = key, list_point[k] = point;
      }
      limit[t] = limit_for(list_key[last], scale, is_rooted);
    }
  }
}
