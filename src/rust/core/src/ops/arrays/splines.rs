//! Spline bases, by de Boor's recurrence. The reflections that make one natural are made of the
//! BLAS's own calls, as LINPACK's are, so that a basis has the bits that R gives it.

use crate::backend::lapack::reflect_vector;
use crate::runtime::{GRAIN, Job};
use gpurs_array::{NA, Result, ViewMut};

pub struct Splines<'a> {
    /// Each boundary is there `order` times.
    pub knots: &'a [f64],
    pub order: usize,
    /// Each applies to as many of a row's last values as it has.
    pub reflectors: &'a [&'a [f64]],
}

impl Splines<'_> {
    /// Sets the value of each spline at `x`, which is at least the first knot and below the last.
    fn evaluate(&self, x: f64, row: &mut [f64]) {
        let next = self.knots.partition_point(|&knot| knot <= x);
        row.fill(0.0);
        let values = &mut row[next - self.order..next];
        values[0] = 1.0;
        for degree in 1..self.order {
            let mut carried = 0.0;
            for (k, value) in values[..degree].iter_mut().enumerate() {
                let (right, left) = (self.knots[next + k] - x, x - self.knots[next + k - degree]);
                let share = *value / (right + left);
                (*value, carried) = (carried + right * share, left * share);
            }
            values[degree] = carried;
        }
    }

    /// Sets the last columns of the basis. A row is NA unless its `x` is between the boundaries.
    pub fn write(&self, job: &Job, x: &[f64], out: ViewMut) -> Result<()> {
        let (count, width) = (self.knots.len() - self.order, out.cols());
        let within = self.knots[0]..self.knots[count];
        job.each(out.tiles((GRAIN / 16, width)), |worker, (first, _, tile)| {
            let (height, mut row) = (tile.rows(), worker.filled(0.0, count)?);
            let mut columns = worker.listed(tile.columns_mut())?;
            for (index, x) in x[first..][..height].iter().enumerate() {
                if within.contains(x) {
                    self.evaluate(*x, &mut row);
                    for reflector in self.reflectors {
                        reflect_vector(reflector, &mut row[count - reflector.len()..]);
                    }
                } else {
                    row.fill(NA);
                }
                let values = &row[count - width..];
                columns.iter_mut().zip(values).for_each(|(column, &value)| column[index] = value);
            }
            Ok(())
        })
    }
}
