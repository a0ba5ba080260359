use super::{Sparse, product};
use crate::ops::testing::{on_cpu, source};

#[test]
fn products_equal_those_of_the_dense_matrix() {
    on_cpu(40, |case| {
        // The widest are summed in several groups.
        let (rows, cols) =
            if case.uniform() < 0.05 { (40, 6000) } else { (case.size(0..=20), case.size(0..=20)) };
        let dense = case.integers(rows, cols);
        let (mut starts, mut indices, mut values) = (vec![0], Vec::new(), Vec::new());
        for column in dense.column_iter() {
            for (row, &value) in (0..).zip(column.iter()).filter(|entry| *entry.1 != 0.0) {
                indices.push(row);
                values.push(value);
            }
            starts.push(values.len() as i32);
        }
        let a = Sparse { rows, cols, starts: &starts, indices: &indices, values: &values };
        a.check(case.job).unwrap();
        for (transposed, left) in [(false, dense.clone()), (true, dense.transpose())] {
            let b = case.integers(left.ncols(), 2);
            let found = product(case.job, (a, transposed), None, source(&b), false).unwrap();
            assert_eq!(case.values(&found), left * b);
        }
    });
}
