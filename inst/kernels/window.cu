// Distances between clusters, from those of their members. window/groups.rs states the rule, and the
// order of its sums.

// A row of packed groups. One that only pads is of the group before it, but has a count of zero.
struct __align__(16) Member {
  int point, name, first, count;

  __device__ Member(int4 label) : point(label.x), name(label.y), first(label.z), count(label.w) {}
};

// The columns of `terms`.
enum { WEIGHT, SIZE, RADIUS };

// Lays the members' points, which are columns, out as rows.
KERNEL void pack(In<double> points, In<int4> labels, Out<double> packed) {
  EACH(row, packed.rows) {
    for (Index k = 0; k < packed.cols; k++) packed(row, k) = points(k, Member(labels(row)).point);
  }
}

__device__ inline double take(Method method, double so_far, double weight, double distance) {
  if (method != Method::Complete) return so_far + weight * distance;
  return distance > so_far || distance != distance ? distance : so_far;
}

// Sets `tile[j][i]` to the distance of own row `i0 + i` and other row `j0 + j`, once the block is done
// with it. A thread measures 4 x 4 pairs, which takes fewest loads.
template <bool IS_FUSED>
__device__ inline void measure_tile(In<double> own, int i0, In<double> others, int j0, double power,
                                    double (&tile)[RUN][THREADS + 1]) {
  static_assert(RUN == 16, "four threads cover the other rows");
  int i = threadIdx.x / 4 * 4, j = threadIdx.x % 4 * 2;
  const double *x = &own(i0 + i), *y = &others(j0 + j);
  auto load = [](const double *from) { return __ldg((const double2 *)from); };
  Distance pairs[4][4];
#pragma unroll 4
  for (int k = 0; k < own.cols; k++, x += own.stride, y += others.stride) {
    double2 x0 = load(x), x1 = load(x + 2), y0 = load(y), y1 = load(y + 8);
    double xs[] = {x0.x, x0.y, x1.x, x1.y}, ys[] = {y0.x, y0.y, y1.x, y1.y};
#pragma unroll
    for (int u = 0; u < 16; u++) {
      Distance &pair = pairs[u / 4][u % 4];
      double gap = xs[u / 4] - ys[u % 4];
      if (IS_FUSED) pair.sum = fma(gap, gap, pair.sum);
      if (!IS_FUSED) pair.add(xs[u / 4], ys[u % 4], power);
    }
  }
  double distances[16];
#pragma unroll
  for (int u = 0; u < 16; u++) distances[u] = pairs[u / 4][u % 4].finish(own.cols, power);
  __syncthreads();
#pragma unroll
  for (int u = 0; u < 16; u++) tile[j + u % 2 + u % 4 / 2 * 8][i + u / 4] = distances[u];
  __syncthreads();
}

// A thread owns one member, and a block whole groups. Block (x, y) walks the other members from
// `cuts(y)` to `cuts(y + 1)`, RUN at a time. When another group ends, the threads of each own group
// share the adding up. Past `known`, only groups of lower names count.
//
// With `slots`, names are slots and the distances go to the condensed matrix `d`. Otherwise a thread
// keeps its least distance in part y of `keys` and `found`. A launch that ends within a group leaves
// its sums in `carry`, and the next one finds them in `carried`.
KERNEL void __launch_bounds__(THREADS, 2)
    measure(In<double> own, In<int4> own_labels, In<double> own_terms, In<double> others,
            In<int4> labels, In<double> terms, In<unsigned> cuts, Index known, Method method,
            double power, In<double> carried, Out<double> carry, Out<double> keys,
            Out<unsigned> found, Index slots, Out<double> d) {
  // `sums` holds a tile of distances, and then each thread's sum for each other group that has ended.
  __shared__ double sums[RUN][THREADS + 1], weights[THREADS], sizes[RUN], radii[RUN];
  __shared__ int names[RUN], lasts[RUN];
  int t = threadIdx.x, row = blockIdx.x * THREADS + t;
  int begin = cuts(blockIdx.y), end = cuts(blockIdx.y + 1);
  int last_name = Member(own_labels(row - t + THREADS - 1)).name;
  Member me = own_labels(row);
  Index cell = row + blockIdx.y * own.rows;
  weights[t] = own_terms(row, WEIGHT);
  double sum = Member(labels(begin)).first < begin ? carried(row) : 0;
  double least = slots ? 0 : keys(cell);
  unsigned nearest = slots ? 0 : found(cell);

  for (int first = begin / RUN * RUN; first < end; first += RUN) {
    if (first >= known && Member(labels(first)).name >= last_name) break;
    // The first RUN threads of each warp describe a member each.
    int mine = first + t % RUN;
    Member other = labels(mine);
    double weight = terms(mine, WEIGHT);

    if (METRIC == Metric::Euclidean && !GAPS && !slots) {
      measure_tile<true>(own, row - t, others, first, power, sums);
    } else {
      measure_tile<false>(own, row - t, others, first, power, sums);
    }

    bool is_due = begin <= mine && mine < end, is_last = mine == other.first + other.count - 1;
    unsigned due = __ballot_sync(WHOLE_WARP, is_due);
    unsigned ends = __ballot_sync(WHOLE_WARP, is_due && is_last) % (1u << RUN);
    if (t < RUN && is_due && is_last) {
      int e = __popc(ends % (1u << t));
      names[e] = other.name, lasts[e] = mine;
      sizes[e] = terms(mine, SIZE), radii[e] = terms(mine, RADIUS);
    }
    int ended = 0;
#pragma unroll
    for (int j = 0; j < RUN; j++) {
      double distance = sums[j][t];
      if (method == Method::Ward2) distance *= distance;
      double taken = take(method, sum, __shfl_sync(WHOLE_WARP, weight, j), distance);
      if (due >> j & 1) sum = taken;
      if (ends >> j & 1) sums[ended++][t] = sum, sum = 0;
    }
    if (!ends) continue;
    __syncthreads();

    for (int e = row - me.first; me.count && e < ended; e += me.count) {
      int name = names[e];
      if (lasts[e] < known ? name == me.name : name >= me.name) continue;
      double key = 0;
      for (int at = me.first % THREADS, stop = at + me.count; at < stop; at++) {
        key = take(method, key, weights[at], sums[e][at]);
      }
      if (method == Method::Ward || method == Method::Ward2) {
        double size = own_terms(row, SIZE), excess = key - (own_terms(row, RADIUS) + radii[e]);
        double twice = 2 * size * sizes[e], both = size + sizes[e], product = twice * excess;
        // Most are plainly too far, which saves the division.
        if (!slots && product > least * both * 1.000001 + 1e-300 && product < 1e300) continue;
        key = twice / both * (excess < 0 ? 0 : excess);
      }
      if (slots) {
        d(row_offset(min(name, me.name), slots) + max(name, me.name)) = key;
        continue;
      }
      if (!isfinite(key)) key = -1;
      if (key < least || (key == least && name < nearest)) least = key, nearest = name;
    }
  }
  if (blockIdx.y == gridDim.y - 1) carry(row) = sum;
  if (!slots) keys(cell) = least, found(cell) = nearest;
}
