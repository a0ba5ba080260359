// Sums over the values of each column that are not missing. scale/moments.rs has the same.

// Block (x, y) owns every gridDim.x-th run of rows in its columns, and writes six values for each:
// the count, the sums of the deviations and of their squares, the least, the greatest, and the
// number that are not whole.
KERNEL void column_moments(In<double> a, In<double> centres, Out<double> parts) {
  for (Index col = blockIdx.y; col < a.cols; col += gridDim.y) {
    double centre = centres(col), count = 0, sum = 0, squares = 0, least = INF, greatest = -INF;
    double fractions = 0;
#pragma unroll 4
    EACH(row, a.rows) {
      double value = a(row, col), deviation = value - centre;
      if (isnan(value)) continue;
      count++, sum += deviation, squares += deviation * deviation, fractions += floor(value) < value;
      least = fmin(least, value), greatest = fmax(greatest, value);
    }
    double found[] = {block_sum(count), block_sum(sum), block_sum(squares), -block_greatest(-least),
                      block_greatest(greatest), block_sum(fractions)};
    for (int k = 0; k < 6 && threadIdx.x == 0; k++) parts(6 * blockIdx.x + k, col) = found[k];
  }
}
