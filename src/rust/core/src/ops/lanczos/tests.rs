use super::{Control, Problem, leading};
use crate::ops::sparse::Stored;
use crate::ops::testing::{
    Case, Plain, assert_close, assert_orthonormal, on_cpu, on_roomy_device, plain, source,
};

#[test]
fn the_vectors_are_singular_and_repeated_values_are_all_found() {
    let test = |case: &Case| {
        let (m, n, k) = (case.size(8..=40), case.size(8..=40), 2 * case.size(1..=3));
        let (block, mut x) = (case.matrix(m, n), Plain::zeros(2 * m, 2 * n));
        x.view_mut((0, 0), (m, n)).copy_from(&block);
        x.view_mut((m, n), (m, n)).copy_from(&block);
        let (start, work) = (case.matrix(2 * n, 1), k + case.size(4..=10));
        let control = Control { wanted: [k, k], work, tolerance: 1e-9, most_restarts: 1000 };
        let a = Stored::Dense(source(&x));
        let problem = Problem { a, centre: &[], scale: &[], start: start.as_slice(), control };
        let found = leading(case.job, problem).unwrap();
        let [u, v] = found.vectors.each_ref().map(plain);
        let values = Plain::from_fn(k, k, |i, j| if i == j { found.values[i] } else { 0.0 });
        assert!(found.has_converged);
        assert!(found.values.chunks(2).all(|two| two[0] - two[1] < 1e-8 * two[0]));
        assert_orthonormal(&u, 1e-12);
        assert_orthonormal(&v, 1e-12);
        assert_close(&(&x * &v), &(&u * &values), 1e-7);
        assert_close(&(x.transpose() * &u), &(&v * &values), 1e-7);
    };
    on_cpu(20, test);
    on_roomy_device(20, test);
}
