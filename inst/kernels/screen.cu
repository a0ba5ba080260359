// The nearest neighbours by squared distance. Tensor cores rule pairs out in half precision, and
// float64 decides among the few that are left.
//
// The bound. Let u and v be two points, centred and scaled exactly, and t = |u - v|^2. Let a and b be
// what they become in half precision, with errors |a - u| <= e_a and |b - v| <= e_b, which `pack`
// measures. Let D = |a - b|^2. The roots of t and D differ by at most e_a + e_b. For any r > 0,
// (x + y)^2 <= (1 + r) x^2 + (1 + 1/r) y^2, and (e_a + e_b)^2 <= 2 e_a^2 + 2 e_b^2. So with r = LOOSE
// and g = 2 (1 + 1/r) e^2 for each point,
//
//     D <= (1 + r) t + g_a + g_b   and   t <= (1 + r) D + g_a + g_b.
//
// Products of halves are exact in float32. A sum of m terms, in any order and even if it is cut off
// rather than rounded, is wrong by under m 2^-22 of the sum of their sizes. Here those add up to at
// most |a|^2 + |b|^2 + s_b, where a point's slack is s = 1.25 g + 4 (m + 16) 2^-22 |a|^2. The 16 allows
// for the other float32 operations, and the quarter for the error in the slack itself. So
//
//     low = (|a|^2 - s_a) - 2 (a.b - (|b|^2 - s_b) / 2),   as computed, is at most D - g_a - g_b,
//     high = low + 2 (s_a + s_b)                           is at least D + g_a + g_b,
//
// and low / (1 + r) <= t <= (1 + r) high. A key is t / (h_a + h_b), where h is half the reciprocal of
// a size. If k pairs have high / (h_a + h_b) <= B, no pair with low / (h_a + h_b) above the
// `limit` (1 + r)^2 B is among the nearest. MARGIN covers the rounding of these quotients and of the
// float64 keys, and TINY the keys that underflow. The second half of a split point is within its
// cluster, so it is at most the cluster's size times any distance, and MARGIN covers its rounding too.

constexpr double LOOSE = 0x1p-10;
constexpr float MARGIN = 1.0001f, TINY = 1e-20f;
// The slack of a point that half precision cannot describe. All its pairs pass, and bound nothing.
constexpr float HOPELESS = 1e30f;

struct __align__(16) Terms {
  // Minus half of (|a|^2 - s), half of h, the slack, and the group.
  float start, quarter, slack;
  unsigned group;
};

__device__ inline Terms terms_of(In<int4> all, Index place) { return (const Terms &)all(place); }

// Candidates are taken `hop` apart, so that any first part of them is like the whole.
__device__ inline unsigned point_at(Index place, Index hop, Index n) { return place * hop % n; }

// Rounds to half precision. What is out of its normal range becomes zero, and so is all error.
__device__ inline unsigned halved(double value, double &kept) {
  unsigned short bits;
  float back, near = fabs(value) >= 0x1p-14 && fabs(value) <= 65000 ? value : 0;
  asm("cvt.rn.f16.f32 %0, %1;" : "=h"(bits) : "f"(near));
  asm("cvt.f32.f16 %0, %1;" : "=f"(back) : "h"(bits));
  kept = back;
  return bits;
}

// A warp packs a point: one of those `chosen`, or else a candidate. A column of `packed` holds 64
// points. For each 16 coordinates it has four tiles of 16 points, as the lanes of `mma` hold them.
KERNEL void pack(In<double> points, In<unsigned> sizes, In<unsigned> groups, In<unsigned> chosen,
                 Index n, Index hop, In<double> centre, double scale, Out<int4> packed,
                 Out<int4> terms) {
  Index place = (blockIdx.x * (Index)THREADS + threadIdx.x) / 32, depth = packed.rows / 8;
  int lane = threadIdx.x % 32;
  bool is_query = chosen.rows, is_point = place < (is_query ? chosen.rows : n);
  unsigned point = !is_point ? 0 : is_query ? chosen(place) : point_at(place, hop, n);
  double norm = 0, error = 0;
  for (Index k = 2 * lane; k < depth; k += 64) {
    unsigned two = 0;
    for (int j = 0; j < 2 && is_point && k + j < centre.rows; j++) {
      double value = centred(points, centre, k + j, point) * scale, kept;
      two |= halved(value, kept) << 16 * j;
      norm += kept * kept, error += (value - kept) * (value - kept);
    }
    int later_point = place / 8 % 2, later_k = k / 8 % 2;
    int4 &to = packed(k / 16 * 128 + place / 16 % 4 * 32 + place % 8 * 4 + k / 2 % 4, place / 64);
    ((unsigned *)&to)[is_query ? later_point + 2 * later_k : later_k + 2 * later_point] = two;
  }
  for (int step = 16; step > 0; step /= 2) {
    norm += __shfl_xor_sync(WHOLE_WARP, norm, step), error += __shfl_xor_sync(WHOLE_WARP, error, step);
  }
  // Centring and scaling have rounded too.
  double e = sqrt(error) + 0x1p-50 * (sqrt(norm) + sqrt(error));
  double slack = 2.5 * (1 + 1 / LOOSE) * e * e + (depth + 17) * 0x1p-20 * norm;
  slack = slack < HOPELESS ? slack : HOPELESS;
  Terms mine = {is_point ? (float)((slack - norm) / 2) : -HOPELESS,
                sizes.rows ? 0.25f / sizes(point) : 0.25f, (float)slack,
                groups.rows ? groups(point) : point};
  if (lane == 0) (Terms &)terms(place) = mine;
}

// Adds the products of 16 queries and 8 candidates over 16 coordinates.
__device__ inline void mma(float (&sums)[4], int4 a, int b0, int b1) {
#if __CUDA_ARCH__ >= 800
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5, %6, %7}, "
      "{%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(a.x), "r"(a.y), "r"(a.z), "r"(a.w), "r"(b0), "r"(b1));
#else
#pragma unroll
  for (int half = 0; half < 2; half++) {
    asm("mma.sync.aligned.m16n8k8.row.col.f32.f16.f16.f32 {%0, %1, %2, %3}, {%4, %5}, {%6}, "
        "{%0, %1, %2, %3};"
        : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
        : "r"(half ? a.z : a.x), "r"(half ? a.w : a.y), "r"(half ? b1 : b0));
  }
#endif
}

// Sixteen coordinates of a warp's queries and candidates.
struct Step {
  int4 a[4], b[4];

  __device__ void load(const int4 *queries, const int4 *candidates) {
#pragma unroll
    for (int i = 0; i < 4; i++) a[i] = __ldg(queries + 32 * i), b[i] = __ldg(candidates + 32 * i);
  }
  __device__ void add_to(float (&sums)[4][8][4]) const {
#pragma unroll
    for (int j = 0; j < 4; j++) {
#pragma unroll
      for (int i = 0; i < 4; i++) {
        mma(sums[i][2 * j], a[i], b[j].x, b[j].y), mma(sums[i][2 * j + 1], a[i], b[j].z, b[j].w);
      }
    }
  }
};

// Adds the candidates of the panels `first..last` that may be within a query's limit to its column of
// `places` and `lows`. A query whose count passes ROOM has defeated the screen.
//
// The blocks of row y own four panels of 64 queries, and take two panels of candidates each in turn.
// A warp has a panel of each kind, and a thread 8 queries and 16 candidates of those.
KERNEL void __launch_bounds__(THREADS, 1)
    screen(In<int4> queries, In<int4> query_terms, In<int4> candidates, In<int4> terms, Index n,
           Index first, Index last, In<float> limits, Out<unsigned> counts, Out<unsigned> places,
           Out<float> lows) {
  int lane = threadIdx.x % 32, warp = threadIdx.x / 32, own = 4 * blockIdx.y + warp % 4;
  int panel = first + 2 * blockIdx.x + warp / 4, depth = queries.rows;
  // A pair passes if its sum, plus the limit times the candidate's quarter, reaches the bar.
  float limit[8], bar[8];
  bool is_idle = true;
#pragma unroll
  for (int r = 0; r < 8; r++) {
    int query = 64 * own + 8 * r + lane / 4;
    bool is_open = query < counts.rows && counts(query) <= ROOM;
    Terms mine = terms_of(query_terms, query);
    limit[r] = is_open ? limits(query) : 0;
    bar[r] = is_open ? -mine.start - limit[r] * mine.quarter : (float)INF;
    is_idle &= !is_open;
  }
  if (__all_sync(WHOLE_WARP, is_idle) || panel >= last) return;

  const int4 *a = &queries(lane, own), *b = &candidates(lane, panel);
  Step even, odd;
  even.load(a, b);
  for (; panel < last; panel += 2 * gridDim.x) {
    const Terms *theirs = (const Terms *)&terms(64 * (Index)panel + lane % 4 * 2);
    float sums[4][8][4];
#pragma unroll
    for (int c = 0; c < 16; c++) {
      float start = __ldg(&theirs[c / 2 * 8 + c % 2].start);
#pragma unroll
      for (int r = 0; r < 8; r++) sums[r / 2][c / 2][r % 2 * 2 + c % 2] = start;
    }
    const int4 *next = &candidates(lane, min(panel + 2 * (Index)gridDim.x, last - 1));
#pragma unroll 1
    for (int at = 0; at < depth; at += 256) {
      odd.load(a + at + 128, b + at + 128);
      even.add_to(sums);
      bool is_last = at + 256 == depth;
      even.load(is_last ? a : a + at + 256, is_last ? next : b + at + 256);
      odd.add_to(sums);
    }
    b = next;

    float quarter[16];
#pragma unroll
    for (int c = 0; c < 16; c++) quarter[c] = __ldg(&theirs[c / 2 * 8 + c % 2].quarter);
#pragma unroll
    for (int r = 0; r < 8; r++) {
      auto sum = [&](int c) { return sums[r / 2][c / 2][r % 2 * 2 + c % 2]; };
      auto reach = [&](int c) { return fmaf(limit[r], quarter[c], sum(c)); };
      float most[2] = {(float)-INF, (float)-INF};
#pragma unroll
      for (int c = 0; c < 16; c++) most[c % 2] = fmaxf(most[c % 2], reach(c));
      if (fmaxf(most[0], most[1]) < bar[r]) continue;

      unsigned passed = 0;
#pragma unroll
      for (int c = 0; c < 16; c++) passed |= (reach(c) >= bar[r]) << c;
      int query = 64 * own + 8 * r + lane / 4;
      Terms mine = terms_of(query_terms, query);
      for (; passed; passed &= passed - 1) {
        int c = __ffs(passed) - 1, offset = c / 2 * 8 + c % 2;
        Index place = 64 * (Index)panel + lane % 4 * 2 + offset;
        if (place >= n || __ldg(&theirs[offset].group) == mine.group) continue;
        float value = 0;
#pragma unroll
        for (int other = 0; other < 16; other++) value = other == c ? sum(other) : value;
        unsigned count = atomicAdd(&counts(query), 1);
        if (count >= ROOM) {
          limit[r] = 0, bar[r] = INF;
          break;
        }
        places(count, query) = place, lows(count, query) = -2 * (mine.start + value);
      }
    }
  }
}

constexpr int SHARE = ROOM / 32;

// Gives every lane what `keep` leaves of a warp's values.
template <class T, class Keep> __device__ inline T warp_fold(T value, Keep keep) {
  for (int step = 16; step > 0; step /= 2) value = keep(value, __shfl_xor_sync(WHOLE_WARP, value, step));
  return value;
}

// A warp lowers a query's limit to what its candidates allow, and drops those beyond it.
KERNEL void tighten(In<int4> query_terms, In<int4> terms, unsigned k, Out<float> limits,
                    Out<unsigned> counts, Out<unsigned> places, Out<float> lows) {
  int query = (blockIdx.x * THREADS + threadIdx.x) / 32, lane = threadIdx.x % 32;
  unsigned count = query < counts.rows ? counts(query) : 0;
  if (count <= k || count > ROOM) return;
  Terms mine = terms_of(query_terms, query);
  unsigned place[SHARE];
  float low[SHARE], high[SHARE], halves[SHARE];
#pragma unroll
  for (int u = 0; u < SHARE; u++) {
    high[u] = INF;
    if (lane + 32 * u >= count) continue;
    place[u] = places(lane + 32 * u, query), low[u] = lows(lane + 32 * u, query);
    Terms other = terms_of(terms, place[u]);
    halves[u] = 2 * (mine.quarter + other.quarter);
    float slack = mine.slack + other.slack;
    if (slack < HOPELESS) high[u] = (low[u] + 2 * slack + TINY) / halves[u];
  }
  float bound = INF;
  for (unsigned rank = 0; rank < k; rank++) {
    float least = INF;
#pragma unroll
    for (int u = 0; u < SHARE; u++) least = fminf(least, high[u]);
    bound = warp_fold(least, [](float a, float b) { return fminf(a, b); });
    bool is_due = lane == __ffs(__ballot_sync(WHOLE_WARP, least == bound)) - 1;
#pragma unroll
    for (int u = 0; u < SHARE; u++) {
      if (is_due && high[u] == bound) high[u] = INF, is_due = false;
    }
  }
  float limit = fminf(limits(query), bound * (float)((1 + LOOSE) * (1 + LOOSE)) * MARGIN);
  unsigned kept = 0;
#pragma unroll
  for (int u = 0; u < SHARE; u++) {
    bool is_kept = lane + 32 * u < count && low[u] <= limit * halves[u];
    unsigned all = __ballot_sync(WHOLE_WARP, is_kept), at = kept + __popc(all & ((1u << lane) - 1));
    if (is_kept) places(at, query) = place[u], lows(at, query) = low[u];
    kept += __popc(all);
  }
  if (lane == 0) limits(query) = limit, counts(query) = kept;
}

// A warp measures what is left of a query's candidates, and lists the nearest.
KERNEL void decide(In<double> points, Index p, In<unsigned> sizes, bool is_rooted,
                   In<unsigned> chosen, Index n, Index hop, In<unsigned> counts,
                   In<unsigned> places, Out<double> keys, Out<unsigned> found) {
  int query = (blockIdx.x * THREADS + threadIdx.x) / 32, lane = threadIdx.x % 32;
  if (query >= counts.rows) return;
  unsigned count = counts(query) > ROOM ? 0 : counts(query), point[SHARE];
  double key[SHARE];
  // Many copies of this loop's body would take seconds to compile.
#pragma unroll(SHARE <= 8 ? SHARE : 1)
  for (int u = 0; u < SHARE; u++) {
    key[u] = INF, point[u] = ~0u;
    if (lane + 32 * u >= count) continue;
    point[u] = point_at(places(lane + 32 * u, query), hop, n);
    key[u] = squared_key(points, p, sizes, is_rooted, chosen(query), point[u]);
  }
  for (int k = 0; k < keys.rows; k++) {
    double least = INF;
    unsigned nearest = ~0u;
#pragma unroll
    for (int u = 0; u < SHARE; u++) least = fmin(least, key[u]);
    least = warp_fold(least, [](double a, double b) { return fmin(a, b); });
#pragma unroll
    for (int u = 0; u < SHARE; u++) nearest = key[u] == least ? min(nearest, point[u]) : nearest;
    nearest = warp_fold(nearest, [](unsigned a, unsigned b) { return min(a, b); });
#pragma unroll
    for (int u = 0; u < SHARE; u++) {
      if (point[u] == nearest) key[u] = INF, point[u] = ~0u;
    }
    if (lane == 0) keys(k, query) = least, found(k, query) = nearest;
  }
}
