// Shared by every kernel file. `Real`, THREADS and each file's enums and constants come from Rust.

typedef long long Index;

#define KERNEL extern "C" __global__
#define WHOLE_WARP 0xffffffffu
#define INF __longlong_as_double(0x7ff0000000000000LL)
// R's NA is the NaN whose low word is 1954.
#define NA __longlong_as_double(0x7ff80000000007a2LL)

// A column-major view, laid out as in view.rs. One without rows is an absent argument.
template <class T> struct Strided {
  T *start;
  Index rows, cols, stride;
  __device__ T &operator()(Index row, Index col = 0) const { return start[row + col * stride]; }
};
template <class T> using In = Strided<const T>;
template <class T> using Out = Strided<T>;

// For checking a kernel's parameters against what Rust passes.
template <class A, class B> constexpr bool IS_SAME = false;
template <class A> constexpr bool IS_SAME<A, A> = true;

// Loops that share their items among all the threads of the grid.
#define EACH(item, count)                                                                \
  for (Index item = blockIdx.x * (Index)blockDim.x + threadIdx.x; item < (count);        \
       item += gridDim.x * (Index)blockDim.x)
#define EACH_CELL(row, col, block)                                                       \
  for (Index col = blockIdx.y; col < (block).cols; col += gridDim.y) EACH(row, (block).rows)

// One value from each of a block's THREADS threads, combined in a fixed order.
template <class Combine> __device__ inline double block_fold(double value, Combine combine) {
  __shared__ double of_warp[THREADS / 32];
  for (int step = 16; step > 0; step /= 2) {
    value = combine(value, __shfl_xor_sync(WHOLE_WARP, value, step));
  }
  __syncthreads();
  if (threadIdx.x % 32 == 0) of_warp[threadIdx.x / 32] = value;
  __syncthreads();
  value = of_warp[0];
  for (int warp = 1; warp < THREADS / 32; warp++) value = combine(value, of_warp[warp]);
  return value;
}

__device__ inline double block_sum(double value) {
  return block_fold(value, [](double a, double b) { return a + b; });
}

__device__ inline double block_greatest(double value) {
  return block_fold(value, [](double a, double b) { return fmax(a, b); });
}

// In a condensed matrix of n points, the distance of i and j > i is at `row_offset(i, n) + j`.
__device__ inline Index row_offset(Index i, Index n) { return i * (2 * n - i - 3) / 2 - 1; }
