//! The eigenvalues of a symmetric tridiagonal matrix, by Cuppen's division.

use super::conquer::{Part, conquer};
use super::secular::Poles;
use super::tree::{Merge, Tree};
use crate::backend::spectra::{MOST_LEAF, small_tridiagonal};
use crate::runtime::{Job, Worker};
use gpurs_array::Result;

/// No value may be over 2 in size. `None` if it does not converge.
pub fn divide(job: &Job, diagonal: &[f64], beside: &[f64]) -> Result<Option<Tree>> {
    conquer(job, Rows { diagonal: diagonal.to_vec(), beside })
}

#[derive(Clone)]
struct Rows<'a> {
    /// Its ends have lost what the cuts beside them take.
    diagonal: Vec<f64>,
    beside: &'a [f64],
}

impl Rows<'_> {
    /// The value that joins the halves.
    fn link(&self) -> f64 {
        self.beside[self.order() / 2 - 1]
    }
}

impl Part for Rows<'_> {
    const POLES: Poles = Poles::Plain;

    fn order(&self) -> usize {
        self.diagonal.len()
    }

    fn halves(&self) -> Option<[Self; 2]> {
        (self.order() > MOST_LEAF).then(|| {
            let (cut, mut first) = (self.order() / 2, self.diagonal.clone());
            let mut second = first.split_off(cut);
            first[cut - 1] -= self.link().abs();
            second[0] -= self.link().abs();
            [
                Self { diagonal: first, beside: &self.beside[..cut - 1] },
                Self { diagonal: second, beside: &self.beside[cut..] },
            ]
        })
    }

    fn leaf(&self, worker: &Worker) -> Result<Option<Tree>> {
        let found = small_tridiagonal(worker, &self.diagonal, self.beside)?;
        Ok(found.map(|(values, vectors)| Tree::leaf(values, vectors)))
    }

    fn merge(&self, halves: [Tree; 2]) -> (Merge, Vec<usize>) {
        let (link, root) = (self.link(), self.link().abs().sqrt());
        let mut merge = Merge::new(halves, [root, root.copysign(link)]);
        // Rounding is judged beside each value and not beside the greatest, which spares small ones.
        let rounding = |value: f64| 2.0 * f64::EPSILON * value.abs().max(link.abs()).max(1e-30);
        let mixed = merge.deflate(
            0..self.order(),
            |z, value| z.abs() * root <= rounding(value),
            |lower, higher| higher - lower <= rounding(higher),
        );
        (merge, mixed)
    }
}
