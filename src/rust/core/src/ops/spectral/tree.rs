//! The vectors of a band matrix that has been divided and conquered, as a tree of small factors.
//!
//! The host finds the values, and with them all that describes each merge, in steps of the square
//! of the order. The vectors are then products on a backend.

use super::secular::{Poles, Secular, map};
use crate::backend::{Algebra, Backend, Mut, Staging};
use crate::data::{Data, Matrix, Source, Values};
use crate::runtime::{Job, simd};
use gpurs_array::{Owner, Result, ranges};

/// Eigenvectors count as right vectors.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Side {
    Left,
    Right,
}

/// Turns two vectors so that one of them takes the weight of both.
struct Rotation {
    kept: usize,
    freed: usize,
    cosine: f64,
    sine: f64,
    /// Null vectors have no left partners.
    is_right_only: bool,
}

impl Rotation {
    fn apply(&self, values: &mut [f64], direction: f64) {
        let (kept, freed, sine) = (values[self.kept], values[self.freed], direction * self.sine);
        values[self.kept] = self.cosine * kept + sine * freed;
        values[self.freed] = self.cosine * freed - sine * kept;
    }
}

struct Merged {
    halves: [Tree; 2],
    rotations: Vec<Rotation>,
    /// The places of the vectors that the merge mixes, by their poles. The others are deflated.
    mixed: Vec<usize>,
    /// For each place, its number among those.
    roots: Vec<Option<usize>>,
    secular: Secular,
}

enum Factors {
    /// The vectors of each side, one after another. A tridiagonal band has no left ones.
    Leaf([Vec<f64>; 2]),
    Merged(Box<Merged>),
}

pub struct Tree {
    /// In no order. The vectors have the same places.
    pub values: Vec<f64>,
    /// The first and the last row of the right vectors.
    edges: [Vec<f64>; 2],
    factors: Factors,
}

/// Two trees that are being merged, with a value and a weight `z` for each of their vectors.
pub struct Merge {
    halves: [Tree; 2],
    pub values: Vec<f64>,
    pub z: Vec<f64>,
    rotations: Vec<Rotation>,
}

impl Merge {
    /// The `coupling` multiplies the last row of the first half, and the first row of the second.
    pub fn new(halves: [Tree; 2], coupling: [f64; 2]) -> Self {
        let weights = |k: usize| halves[k].edges[1 - k].iter().map(move |edge| coupling[k] * edge);
        let z = weights(0).chain(weights(1)).collect();
        let values = [&halves[0].values[..], &halves[1].values].concat();
        Self { halves, values, z, rotations: Vec::new() }
    }

    pub fn rotate(&mut self, kept: usize, freed: usize, is_right_only: bool) {
        let length = self.z[kept].hypot(self.z[freed]);
        let (cosine, sine) = (self.z[kept] / length, self.z[freed] / length);
        (self.z[kept], self.z[freed]) = (length, 0.0);
        self.rotations.push(Rotation { kept, freed, cosine, sine, is_right_only });
    }

    /// Those of the `places` that must be mixed, by rising value. Of two whose values `are_tied`,
    /// the later takes the weight of both.
    pub fn deflate(
        &mut self,
        places: impl Iterator<Item = usize>,
        is_negligible: impl Fn(f64, f64) -> bool,
        are_tied: impl Fn(f64, f64) -> bool,
    ) -> Vec<usize> {
        let mut places: Vec<usize> =
            places.filter(|&at| !is_negligible(self.z[at], self.values[at])).collect();
        places.sort_by(|&a, &b| self.values[a].total_cmp(&self.values[b]));
        let mut mixed: Vec<usize> = Vec::new();
        for place in places {
            let is_tied = |&mut last: &mut usize| are_tied(self.values[last], self.values[place]);
            if let Some(freed) = mixed.pop_if(is_tied) {
                self.rotate(place, freed, false);
            }
            mixed.push(place);
        }
        mixed
    }

    /// With a `job`, its threads share the work.
    pub fn finish(self, job: Option<&Job>, kind: Poles, mixed: Vec<usize>) -> Result<Tree> {
        let Self { halves, mut values, z, rotations } = self;
        let picked = |all: &[f64]| mixed.iter().map(|&at| all[at]).collect::<Vec<f64>>();
        let secular = Secular::solve(job, kind, picked(&values), picked(&z))?;
        let (mut edges, cut) = ([(); 2].map(|()| vec![0.0; z.len()]), halves[0].values.len());
        edges[0][..cut].copy_from_slice(&halves[0].edges[0]);
        edges[1][cut..].copy_from_slice(&halves[1].edges[1]);
        for edge in &mut edges {
            rotations.iter().for_each(|rotation| rotation.apply(edge, 1.0));
        }
        let before = edges.each_ref().map(|edge| picked(edge));
        let after = map(job, mixed.len(), 4 * mixed.len(), |k| {
            let vector = secular.vector(k, false);
            before.each_ref().map(|edge| simd::dot(edge, &vector))
        })?;
        let mut roots = vec![None; z.len()];
        for (k, &at) in mixed.iter().enumerate() {
            [edges[0][at], edges[1][at]] = after[k];
            (values[at], roots[at]) = (secular.value(k), Some(k));
        }
        let merged = Merged { halves, rotations, mixed, roots, secular };
        Ok(Tree { values, edges, factors: Factors::Merged(Box::new(merged)) })
    }
}

impl Merged {
    /// A vector as a combination of the halves' vectors. `out` starts as zeros.
    fn combination(&self, side: Side, place: usize, out: &mut [f64]) {
        match self.roots[place] {
            None => out[place] = 1.0,
            Some(k) => {
                let vector = self.secular.vector(k, side == Side::Left);
                self.mixed.iter().zip(vector).for_each(|(&at, value)| out[at] = value);
            }
        }
        let applies = |rotation: &&Rotation| side == Side::Right || !rotation.is_right_only;
        self.rotations.iter().rev().filter(applies).for_each(|rotation| rotation.apply(out, -1.0));
    }
}

/// Adds each column of a square matrix, times its weight.
fn add_columns(matrix: &[f64], weights: &[f64], sum: &mut [f64]) {
    simd::vectorised(
        #[inline(always)]
        || {
            for (column, weight) in matrix.chunks(weights.len()).zip(weights) {
                sum.iter_mut().zip(column).for_each(|(sum, value)| *sum += weight * value);
            }
        },
    );
}

/// Room on the host for some columns of a matrix, in which they are made on their way to a backend.
pub struct Panel(Matrix);

impl Panel {
    /// For matrices of up to so many rows and columns.
    pub fn new(job: &Job, order: usize) -> Result<Self> {
        const MOST_VALUES: usize = 1 << 21;
        job.zeros(order, (MOST_VALUES / order).clamp(1, order)).map(Self)
    }

    /// A matrix of which `write(column, zeros)` gives each column.
    pub fn generate<B: Backend>(
        &mut self,
        backend: &B,
        (rows, cols): (usize, usize),
        write: impl Fn(usize, &mut [f64]) + Sync,
    ) -> Result<B::Matrix> {
        let (mut matrix, room) = (backend.matrix(rows, cols)?, self.0.values_mut());
        for cols in ranges(cols, room.len() / rows) {
            let values = &mut room[..rows * cols.len()];
            backend.job().map_items(values.chunks_mut(rows), 4 * rows, |_, col, column| {
                column.fill(0.0);
                write(cols.start + col, column);
                Ok(())
            })?;
            let made = Source::new(Data::Dense(Values::Real(values)), rows, cols.len());
            backend.load(made, matrix.view_mut().col_range(cols))?;
        }
        Ok(matrix)
    }
}

impl Tree {
    pub fn leaf(values: Vec<f64>, vectors: [Vec<f64>; 2]) -> Self {
        let order = values.len();
        let edges =
            [0, order - 1].map(|row| (0..order).map(|col| vectors[1][col * order + row]).collect());
        Self { values, edges, factors: Factors::Leaf(vectors) }
    }

    /// A merge of two leaves as one leaf. Any other tree stays as it is.
    pub fn multiplied_out(self) -> Self {
        let Factors::Merged(merged) = &self.factors else { return self };
        let [Factors::Leaf(first), Factors::Leaf(second)] =
            merged.halves.each_ref().map(|half| &half.factors)
        else {
            return self;
        };
        let (order, cut) = (self.values.len(), merged.halves[0].values.len());
        let vectors = [Side::Left, Side::Right].map(|side| {
            let halves = [(&first[side as usize], 0..cut), (&second[side as usize], cut..order)];
            let mut all = vec![0.0; if halves[0].0.is_empty() { 0 } else { order * order }];
            for (place, vector) in all.chunks_mut(order).enumerate() {
                let mut weights = vec![0.0; order];
                merged.combination(side, place, &mut weights);
                for (half, rows) in halves.clone() {
                    add_columns(half, &weights[rows.clone()], &mut vector[rows]);
                }
            }
            all
        });
        Self { factors: Factors::Leaf(vectors), ..self }
    }

    /// The places of the values in falling order, and of equal ones in their own.
    pub fn falling(&self) -> Vec<usize> {
        let mut places: Vec<usize> = (0..self.values.len()).collect();
        places.sort_by(|&a, &b| (self.values[b] + 0.0).total_cmp(&(self.values[a] + 0.0)));
        places
    }

    /// Sets the columns of `out` to the vectors at some places.
    pub fn write<B: Backend>(
        &self,
        (backend, panel): (&B, &mut Panel),
        side: Side,
        places: &[usize],
        mut out: Mut<B>,
    ) -> Result<()> {
        let merged = match &self.factors {
            _ if places.is_empty() => return Ok(()),
            Factors::Merged(merged) => merged,
            Factors::Leaf(vectors) => {
                let places: Vec<u32> = places.iter().map(|&place| place as u32).collect();
                let vectors = Data::Dense(Values::Real(&vectors[side as usize]));
                return backend
                    .load(Source::new(vectors, out.rows(), out.rows()).with_cols(&places), out);
            }
        };
        let [first, second] = merged.halves.each_ref().map(|half| {
            let all: Vec<usize> = (0..half.values.len()).collect();
            let mut vectors = backend.matrix(all.len(), all.len())?;
            half.write((backend, panel), side, &all, vectors.view_mut()).map(|()| vectors)
        });
        let (halves, cut) = ([first?, second?], merged.halves[0].values.len());
        let combinations = panel.generate(backend, out.shape(), |col, column| {
            merged.combination(side, places[col], column);
        })?;
        for (vectors, rows) in halves.iter().zip([0..cut, cut..out.rows()]) {
            let (own, out) = (combinations.view().row_range(rows.clone()), out.view_mut());
            backend.multiply(
                1.0,
                (vectors.view(), false),
                (own, false),
                0.0,
                out.row_range(rows),
            )?;
        }
        Ok(())
    }
}
