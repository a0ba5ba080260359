// The least of many values, within a warp, a block of BLOCK_SIZE threads, or all blocks at once.

// Ranks have 24 bits.
#define NOBODY 0x7fffff

typedef unsigned long long Key;

// Ordered by `key`, then `rank`. The key is the value's bits, arranged to compare as integers.
struct __align__(16) Choice {
  Key key;
  int rank, with;

  __device__ static Choice none() { return {~0ull, NOBODY, -1}; }
  __device__ static Choice of(double value, int rank, int with) {
    if (!(value < INF)) return none();
    long long bits = __double_as_longlong(value + 0.0);
    return {(Key)(bits ^ (bits >> 63 | 1ll << 63)), rank, with};
  }
  __device__ double value() const {
    if (rank == NOBODY) return INF;
    return __longlong_as_double(key ^ (~((long long)key >> 63) | 1ll << 63));
  }
  // Becomes the better of the two, and returns the other's key.
  __device__ Key keep(Choice other) {
    if (!(other.key < key || (other.key == key && other.rank < rank))) return other.key;
    Key beaten = key;
    *this = other;
    return beaten;
  }
};

__device__ inline unsigned warp_min(unsigned value) {
#if __CUDA_ARCH__ >= 800
  return __reduce_min_sync(WHOLE_WARP, value);
#else
  for (int step = 16; step > 0; step /= 2) value = min(value, __shfl_xor_sync(WHOLE_WARP, value, step));
  return value;
#endif
}

__device__ inline Key warp_least(Key mine) {
  unsigned high = warp_min(mine >> 32);
  return (Key)high << 32 | warp_min(mine >> 32 == high ? (unsigned)mine : ~0u);
}

__device__ inline Choice warp_best(Choice mine) {
  Key key = warp_least(mine.key);
  int rank = warp_min(mine.key == key ? mine.rank : NOBODY);
  int winner = __ffs(__ballot_sync(WHOLE_WARP, mine.key == key && mine.rank == rank)) - 1;
  return {key, rank, __shfl_sync(WHOLE_WARP, mine.with, winner)};
}

// Gives every thread of the block the best of their choices.
__device__ inline Choice block_best(Choice mine) {
  __shared__ Choice of_warp[BLOCK_SIZE / 32];
  mine = warp_best(mine);
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = mine;
  __syncthreads();
  return warp_best(of_warp[threadIdx.x % (BLOCK_SIZE / 32)]);
}

// Another block may have written the value, so it is read from the shared cache.
template <class T> __device__ inline T fresh(const T &value) { return __ldcg(&value); }

// Puts all that this block has written so far before this thread's next post. It takes a trip to
// memory, and those of one block do not overlap.
__device__ inline void release() {
#if __CUDA_ARCH__ >= 700
  asm volatile("fence.acq_rel.gpu;" ::: "memory");
#else
  __threadfence();
#endif
}

// Puts the posts that this thread has seen before all that its block reads later.
__device__ inline void acquire() {
#if __CUDA_ARCH__ >= 900 && 100 * __CUDACC_VER_MAJOR__ + __CUDACC_VER_MINOR__ >= 1208
  asm volatile("fence.acquire.gpu;" ::: "memory");
#else
  release();
#endif
}

__device__ inline void publish(int4 *to, Key high, Key low) {
  asm volatile("st.volatile.global.v2.u64 [%0], {%1, %2};" ::"l"(to), "l"(high), "l"(low) : "memory");
}

__device__ inline void peek(const int4 *from, Key &high, Key &low) {
  asm volatile("ld.volatile.global.v2.u64 {%0, %1}, [%2];" : "=l"(high), "=l"(low) : "l"(from) : "memory");
}

// One warp of each block posts a choice, waits for all others', and shares them among its threads,
// which call `take` on each. After that and `acquire`, `fresh` reads what any block released before
// its post.
//
// Both words of a post end in the number of the round, so a post is its own signal. `board` starts as
// zeros. It has two columns, so that a block that runs ahead leaves what others still read.
template <class Take>
__device__ inline void exchange(Choice mine, Out<int4> board, unsigned round, Take take) {
  constexpr int SHARE = MOST_BLOCKS / 32;
  unsigned tag = round % 256, lane = threadIdx.x % 32;
  int4 *posts = &board(0, round % 2);
  if (lane == 0) {
    publish(posts + blockIdx.x, mine.key >> 32 << 32 | (unsigned)mine.rank << 8 | tag,
            mine.key << 32 | (unsigned)mine.with << 8 | tag);
  }
  __syncwarp();
  Key high[SHARE], low[SHARE];
  for (bool is_late = true; is_late;) {
    is_late = false;
#pragma unroll
    for (int u = 0; u < SHARE; u++) peek(posts + min(lane + 32 * u, gridDim.x - 1), high[u], low[u]);
#pragma unroll
    for (int u = 0; u < SHARE; u++) is_late |= high[u] % 256 != tag || low[u] % 256 != tag;
  }
#pragma unroll
  for (int u = 0; u < SHARE; u++) {
    Choice post = {high[u] >> 32 << 32 | low[u] >> 32, (int)high[u] >> 8, (int)low[u] >> 8};
    if (lane + 32 * u < gridDim.x) take(post);
  }
}
