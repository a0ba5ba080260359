//! A description of an input matrix, from which any part can be produced on demand.
//!
//! Converting integers, assembling a design from a frame's columns, picking rows and columns,
//! standardising columns and weighting rows all happen while the values are copied to where they
//! are needed anyway.

use super::matrix::Matrix;
use super::resident::Resident;
use crate::runtime::dispatch::{Cost, Work};
use crate::runtime::{GRAIN, Job, simd};
use gpurs_array::{NA, Owner, Real, Result, View};
use gpurs_cuda::In;
use std::ops::Range;

/// The rows for which a column's factors are multiplied at a time.
const RUN: usize = 256;

/// An R vector. Logicals are stored as integers.
#[derive(Clone, Copy)]
pub enum Values<'a> {
    Real(&'a [f64]),
    Integer(&'a [i32]),
}

/// One of the things whose product is a column of a design.
#[derive(Clone, Copy)]
pub enum Factor<'a> {
    Numeric(Values<'a>),
    /// A categorical variable: the code `k` stands for `levels[k - 1]`.
    Coded {
        codes: &'a [i32],
        levels: &'a [f64],
    },
    /// One where a categorical variable has this code, and otherwise zero.
    Indicator {
        codes: &'a [i32],
        code: i32,
    },
    /// One where a number is not missing, and otherwise zero.
    Known(Values<'a>),
    /// A number less the first of the pair and over the second, or zero where it is missing.
    Deviation(Values<'a>, [f64; 2]),
    /// Zero but in these rows, which rise.
    Sparse {
        indices: &'a [i32],
        values: &'a [f64],
    },
}

#[derive(Clone, Copy)]
pub enum Data<'a> {
    Dense(Values<'a>),
    /// Doubles whose columns may lie apart.
    Host(View<'a>),
    /// For each column, the factors to multiply. An intercept has none.
    Products(&'a [Vec<Factor<'a>>]),
    /// A matrix on a card, which can also be read on the host.
    Resident(&'a Resident),
    /// Working values on the card in use.
    Device(In<'a>),
}

/// Some of the rows, or some of the columns.
#[derive(Clone, Copy)]
pub enum Pick<'a> {
    Span { start: usize, len: usize },
    List(&'a [u32]),
}

impl<'a> Pick<'a> {
    fn len(self) -> usize {
        match self {
            Self::Span { len, .. } => len,
            Self::List(list) => list.len(),
        }
    }

    fn at(self, index: usize) -> usize {
        match self {
            Self::Span { start, .. } => start + index,
            Self::List(list) => list[index] as usize,
        }
    }

    fn part(self, range: Range<usize>) -> Self {
        assert!(range.end <= self.len(), "outside the matrix");
        match self {
            Self::Span { start, .. } => Self::Span { start: start + range.start, len: range.len() },
            Self::List(list) => Self::List(&list[range]),
        }
    }

    /// The range that holds the picks, and their places in it unless they are all of it.
    pub fn locate(self, whole: usize) -> (Range<usize>, Option<&'a [u32]>) {
        match self {
            Self::Span { start, len } => (start..start + len, None),
            Self::List(list) => (0..whole, Some(list)),
        }
    }

    #[inline(always)]
    fn multiply<V: Copy>(self, values: &[V], out: &mut [f64], read: impl Fn(V) -> f64) {
        match self {
            Self::Span { start, len } => {
                out.iter_mut().zip(&values[start..start + len]).for_each(|(o, &v)| *o *= read(v));
            }
            Self::List(list) => {
                out.iter_mut().zip(list).for_each(|(o, &row)| *o *= read(values[row as usize]));
            }
        }
    }

    /// For at most [`RUN`] picks.
    fn multiply_sparse(self, indices: &[i32], values: &[f64], out: &mut [f64]) {
        let first_from = |row: usize| indices.partition_point(|&index| (index as usize) < row);
        let picked = &mut [0.0; RUN][..out.len()];
        match self {
            Self::Span { start, len } => (first_from(start)..first_from(start + len))
                .for_each(|entry| picked[indices[entry] as usize - start] = values[entry]),
            Self::List(list) => {
                let (mut entry, mut last) = (0, u32::MAX);
                for (picked, &row) in picked.iter_mut().zip(list) {
                    // Rows mostly rise in small steps, and walking is then faster than searching.
                    if row < last || row - last > 32 {
                        entry = first_from(row as usize);
                    }
                    entry += indices[entry..].iter().take_while(|&&at| (at as u32) < row).count();
                    if indices.get(entry) == Some(&(row as i32)) {
                        *picked = values[entry];
                    }
                    last = row;
                }
            }
        }
        out.iter_mut().zip(picked).for_each(|(out, value)| *out *= *value);
    }
}

/// A factor for each row of the whole data.
#[derive(Clone, Copy)]
pub enum Scale<'a> {
    Host(&'a [f64]),
    Device(In<'a>),
}

#[derive(Clone, Copy)]
pub struct Source<'a> {
    pub(crate) data: Data<'a>,
    /// The shape of the whole data.
    whole: (usize, usize),
    pub(crate) row_pick: Pick<'a>,
    pub(crate) col_pick: Pick<'a>,
    /// For each column of the whole data, what is subtracted from it and what it is divided by.
    pub(crate) standard: Option<&'a [[f64; 2]]>,
    pub(crate) scale: Option<Scale<'a>>,
}

impl<'a> Values<'a> {
    pub fn count(self) -> usize {
        match self {
            Self::Real(values) => values.len(),
            Self::Integer(values) => values.len(),
        }
    }

    #[inline(always)]
    fn multiply(self, rows: Pick, out: &mut [f64], read: impl Fn(f64) -> f64) {
        match self {
            Self::Real(values) => rows.multiply(values, out, read),
            Self::Integer(values) => {
                rows.multiply(values, out, |v| read(if v == i32::MIN { NA } else { v.into() }));
            }
        }
    }

    pub fn column(self, rows: usize, col: usize) -> Self {
        match self {
            Self::Real(values) => Self::Real(&values[col * rows..][..rows]),
            Self::Integer(values) => Self::Integer(&values[col * rows..][..rows]),
        }
    }
}

impl Factor<'_> {
    #[inline(always)]
    fn multiply(self, rows: Pick, out: &mut [f64]) {
        match self {
            Self::Numeric(values) => values.multiply(rows, out, |value| value),
            Self::Known(values) => values.multiply(rows, out, |value| f64::from(!value.is_nan())),
            Self::Deviation(values, [less, over]) => {
                values.multiply(rows, out, |v| if v.is_nan() { 0.0 } else { (v - less) / over });
            }
            Self::Coded { codes, levels } => rows.multiply(codes, out, |code| {
                levels.get((code as usize).wrapping_sub(1)).copied().unwrap_or(NA)
            }),
            Self::Indicator { codes, code } => {
                rows.multiply(
                    codes,
                    out,
                    |v| if v == i32::MIN { NA } else { f64::from(v == code) },
                );
            }
            Self::Sparse { indices, values } => rows.multiply_sparse(indices, values, out),
        }
    }
}

impl<'a> Source<'a> {
    pub fn new(data: Data<'a>, rows: usize, cols: usize) -> Self {
        match data {
            Data::Dense(values) => assert_eq!(values.count(), rows * cols, "shape and length"),
            Data::Products(columns) => assert_eq!(columns.len(), cols, "shape and columns"),
            Data::Resident(resident) => assert_eq!(resident.view().len(), rows * cols),
            Data::Host(view) => assert_eq!(view.shape(), (rows, cols)),
            Data::Device(view) => assert_eq!(view.shape(), (rows, cols)),
        }
        let all = |len| Pick::Span { start: 0, len };
        let (row_pick, col_pick) = (all(rows), all(cols));
        Self { data, whole: (rows, cols), row_pick, col_pick, standard: None, scale: None }
    }

    pub fn column(values: &'a [f64]) -> Self {
        Self::new(Data::Dense(Values::Real(values)), values.len(), 1)
    }

    pub fn of_products(columns: &'a [Vec<Factor<'a>>], rows: usize) -> Self {
        Self::new(Data::Products(columns), rows, columns.len())
    }

    pub fn without_columns(rows: usize) -> Self {
        Self::of_products(&[], rows)
    }

    pub fn rows(&self) -> usize {
        self.row_pick.len()
    }

    pub fn cols(&self) -> usize {
        self.col_pick.len()
    }

    pub(crate) fn shape(&self) -> (usize, usize) {
        (self.rows(), self.cols())
    }

    pub(crate) fn bytes(&self) -> f64 {
        8.0 * self.rows() as f64 * self.cols() as f64
    }

    pub fn is_resident(&self) -> bool {
        matches!(self.data, Data::Resident(_) | Data::Device(_))
    }

    pub fn part(self, rows: Range<usize>, cols: Range<usize>) -> Self {
        Self { row_pick: self.row_pick.part(rows), col_pick: self.col_pick.part(cols), ..self }
    }

    pub fn row_range(self, rows: Range<usize>) -> Self {
        self.part(rows, 0..self.cols())
    }

    pub(crate) fn col_range(self, cols: Range<usize>) -> Self {
        self.part(0..self.rows(), cols)
    }

    /// The listed rows of the whole data.
    pub fn with_rows(self, list: &'a [u32]) -> Self {
        assert!(list.iter().all(|&row| (row as usize) < self.whole.0), "no such row");
        Self { row_pick: Pick::List(list), ..self }
    }

    /// The listed columns of the whole data.
    pub fn with_cols(self, list: &'a [u32]) -> Self {
        assert!(list.iter().all(|&col| (col as usize) < self.whole.1), "no such column");
        Self { col_pick: Pick::List(list), ..self }
    }

    /// Multiplies each row of the whole data by its factor.
    pub fn scaled(self, factors: &'a [f64]) -> Self {
        assert_eq!(factors.len(), self.whole.0, "one factor per row");
        Self { scale: Some(Scale::Host(factors)), ..self }
    }

    /// Subtracts the first of its pair from each column of the whole data, and divides by the
    /// second.
    pub fn standardised(self, pairs: &'a [[f64; 2]]) -> Self {
        assert_eq!(pairs.len(), self.whole.1, "one pair per column");
        Self { standard: Some(pairs), ..self }
    }

    /// The whole data as it lies.
    pub(crate) fn unpicked(self) -> Self {
        Self::new(self.data, self.whole.0, self.whole.1)
    }

    /// Reads from a resident copy of the whole data, if one is given.
    pub(crate) fn preferring(self, copy: Option<&'a Resident>) -> Self {
        Self { data: copy.map_or(self.data, Data::Resident), ..self }
    }

    /// The whole data, if it is on this device.
    pub(crate) fn on_device(&self, device: usize) -> Option<In<'a>> {
        match self.data {
            Data::Resident(resident) if resident.device() == device => {
                Some(resident.view().reshape(self.whole.0, self.whole.1))
            }
            Data::Device(view) => Some(view),
            _ => None,
        }
    }

    /// The values where they lie on this device, if they need no work to be of the type `T`.
    pub(crate) fn device_view<T: Real>(&self, device: usize) -> Option<In<'a, T>> {
        let (rows, cols) = self.rectangle()?;
        self.on_device(device)?.part(rows, cols).in_precision().ok()
    }

    /// The same matrix, readable by [`Source::fill`].
    pub(crate) fn on_host(self, job: &Job) -> Result<Self> {
        let Data::Resident(resident) = self.data else { return Ok(self) };
        Ok(Self { data: Data::Dense(Values::Real(resident.host_copy(job)?)), ..self })
    }

    /// The part of the whole data that this is, if it is a plain rectangle of it.
    pub(crate) fn rectangle(&self) -> Option<(Range<usize>, Range<usize>)> {
        match (self.row_pick.locate(0), self.col_pick.locate(0), self.standard, self.scale) {
            ((rows, None), (cols, None), None, None) => Some((rows, cols)),
            _ => None,
        }
    }

    /// The values where they lie, if they need no work.
    pub(crate) fn host_view(&self) -> Option<View<'a>> {
        let whole = match self.data {
            Data::Dense(Values::Real(values)) => View::new(values, self.whole.0, self.whole.1),
            Data::Host(view) => view,
            _ => return None,
        };
        self.rectangle().map(|(rows, cols)| whole.part(rows, cols))
    }

    /// A whole column of dense data on the host, as it lies.
    pub(crate) fn values(&self, col: usize) -> Values<'a> {
        let is_whole = self.rectangle().is_some_and(|(rows, _)| rows.len() == self.whole.0);
        match self.data {
            Data::Dense(values) if is_whole => values.column(self.whole.0, self.col_pick.at(col)),
            _ => unreachable!("not whole columns on the host"),
        }
    }

    /// The integers where they lie, if this is whole columns of them.
    pub(crate) fn integers(&self) -> Option<&'a [i32]> {
        let Data::Dense(Values::Integer(values)) = self.data else { return None };
        let (rows, cols) = self.rectangle().filter(|(rows, _)| rows.len() == self.whole.0)?;
        Some(&values[rows.len() * cols.start..rows.len() * cols.end])
    }

    /// A copy of values that are on the host, to be returned to the user.
    pub fn formed(&self, job: &Job) -> Result<Matrix> {
        let mut copy = job.result(self.rows(), self.cols())?;
        if self.rows() * self.cols() <= GRAIN {
            copy.view_mut().columns_mut().enumerate().for_each(|(col, run)| self.fill(col, 0, run));
        } else {
            job.each_run(copy.view_mut(), |col, first, run| self.fill(col, first, run))?;
        }
        Ok(copy)
    }

    /// Writes the values of column `col` from row `first` on. The data must be on the host.
    pub(crate) fn fill<T: Real>(&self, col: usize, first: usize, out: &mut [T]) {
        let (col, rows) = (self.col_pick.at(col), self.row_pick.part(first..first + out.len()));
        let dense;
        let factors = match self.data {
            Data::Dense(values) => {
                dense = [Factor::Numeric(values.column(self.whole.0, col))];
                &dense[..]
            }
            Data::Host(view) => {
                dense = [Factor::Numeric(Values::Real(view.column(col)))];
                &dense[..]
            }
            Data::Products(columns) => &columns[col][..],
            Data::Resident(_) | Data::Device(_) => unreachable!("not on the host"),
        };
        let scale = self.scale.map(|scale| match scale {
            Scale::Host(factors) => factors,
            Scale::Device(_) => unreachable!("not on the host"),
        });
        let standard = self.standard.map(|pairs| pairs[col]);
        simd::vectorised(
            #[inline(always)]
            || match (factors, rows, scale) {
                (
                    [Factor::Numeric(Values::Real(values))],
                    Pick::Span { start, .. },
                    Some(scale),
                ) if standard.is_none() => {
                    let cells = out.iter_mut().zip(&values[start..]).zip(&scale[start..]);
                    cells.for_each(|((o, &v), &factor)| *o = T::of(v * factor));
                }
                ([Factor::Numeric(Values::Real(values))], Pick::Span { start, .. }, None) => {
                    let cells = out.iter_mut().zip(&values[start..]);
                    match standard {
                        None => cells.for_each(|(o, &v)| *o = T::of(v)),
                        Some([less, over]) => {
                            cells.for_each(|(o, &v)| *o = T::of((v - less) / over))
                        }
                    }
                }
                _ => {
                    for (index, out) in out.chunks_mut(RUN).enumerate() {
                        let rows = rows.part(index * RUN..index * RUN + out.len());
                        let product = &mut [1.0; RUN][..out.len()];
                        for factor in factors {
                            factor.multiply(rows, product);
                        }
                        if let Some([less, over]) = standard {
                            product.iter_mut().for_each(|v| *v = (*v - less) / over);
                        }
                        if let Some(scale) = scale {
                            rows.multiply(scale, product, |factor| factor);
                        }
                        out.iter_mut().zip(product).for_each(|(o, v)| *o = T::of(*v));
                    }
                }
            },
        );
    }

    /// Calls `visit(first row, values)` on runs that cover `rows` of a column on the host.
    pub(crate) fn read(
        &self,
        col: usize,
        rows: Range<usize>,
        mut visit: impl FnMut(usize, &[f64]),
    ) {
        if let Some(view) = self.host_view() {
            return visit(rows.start, &view.column(col)[rows]);
        }
        let mut buffer = [0.0; 512];
        for first in rows.clone().step_by(buffer.len()) {
            let run = &mut buffer[..(rows.end - first).min(512)];
            self.fill(col, first, run);
            visit(first, run);
        }
    }
}

impl Matrix {
    pub fn source(&self) -> Source<'_> {
        Source::new(Data::Dense(Values::Real(self.values())), self.rows(), self.cols())
    }
}

impl Cost {
    /// The cost of reading `a` and factoring it, a column at a time.
    pub(crate) fn of_factoring(a: &Source, flops: f64) -> Self {
        Self::new(Work { blas: flops, loops: 0.0, bytes: 8.0 * a.bytes(), steps: a.cols() as f64 })
            .reading([a])
    }

    pub(crate) fn reading<'a>(self, sources: impl IntoIterator<Item = &'a Source<'a>>) -> Self {
        let add =
            |cost: Self, source: &Source| cost.reading_bytes(source.bytes(), source.is_resident());
        sources.into_iter().fold(self, add)
    }
}
