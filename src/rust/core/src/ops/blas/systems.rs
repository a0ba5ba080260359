//! Triangular, Cholesky and LU systems: their factors, solutions and inverses.

use super::answer::{Answer, Update};
use super::call::{Call, with_staged};
use super::operands::{Part, Stored};
use crate::backend::{Algebra, Backend, Mut, Ref, Staging, Triangle, greatest};
use crate::ops::cholesky::has_faint_pivot;
use crate::ops::solve::SOLVE;
use crate::runtime::dispatch::{Cost, Profile, Work};
use gpurs_array::{Owner, Result};

#[derive(Clone, Copy)]
pub enum Form {
    Triangular {
        transposed: bool,
    },
    Cholesky,
    /// With the place of its pivots.
    Lu(*mut i32),
}

#[derive(Clone, Copy)]
pub enum Wanted {
    /// The factor alone.
    Factor,
    /// `x` in the place of `b`, where `a * x` or else `x * a` is `alpha * b`.
    Solution { b: Stored, is_left: bool, alpha: f64 },
    /// The inverse in the place of `a`.
    Inverse,
}

impl Wanted {
    pub fn solution(b: Stored) -> Self {
        Self::Solution { b, is_left: true, alpha: 1.0 }
    }
}

/// Whether a value on a factor's diagonal is next to nothing beside another.
pub fn is_nearly_singular<B: Backend>(backend: &B, factor: Ref<B>) -> Result<bool> {
    let pivots = backend.fetch(factor.diagonal())?;
    let sizes = || pivots.values().iter().map(|pivot| pivot.abs());
    let least = 1e-11 * greatest(sizes());
    Ok(!sizes().all(|size| size > least))
}

pub struct System {
    a: Stored,
    part: Part,
    form: Form,
    /// Whether `a` is still to be replaced by its factor.
    factors: bool,
    wanted: Wanted,
}

impl System {
    /// For a matrix that is a factor already.
    pub fn factored(form: Form, (a, part): (Stored, Part), wanted: Wanted) -> Self {
        Self { a, part, form, factors: false, wanted }
    }

    pub fn factoring(form: Form, a: (Stored, Part), wanted: Wanted) -> Self {
        Self { factors: true, ..Self::factored(form, a, wanted) }
    }

    /// The swaps of a factor that is given, or `None` if it is singular or they are out of range.
    fn given_swaps(&self) -> Option<Vec<usize>> {
        let diagonal = self.a.view().diagonal().matrix();
        (self.part.is_unit() || diagonal.iter().all(|value| value.is_normal())).then_some(())?;
        let Form::Lu(pivots) = self.form else { return Some(Vec::new()) };
        // SAFETY: there is a pivot for each row.
        let pivots = unsafe { std::slice::from_raw_parts(pivots, self.a.rows) };
        let row = |&pivot: &i32| (pivot as usize).checked_sub(1).filter(|&row| row < self.a.rows);
        pivots.iter().map(row).collect()
    }

    /// Factors `a`, and gives its swaps. `None` if rounding could decide whether it is singular.
    fn factor<B: Backend>(&self, backend: &B, mut a: Mut<B>) -> Result<Option<Vec<usize>>> {
        if let Form::Cholesky = self.form {
            let before = backend.fetch(a.view().diagonal())?;
            let has_failed = backend.cholesky(a.view_mut())?.is_some();
            backend.keep_upper(a.view_mut())?;
            return Ok(
                (!has_failed && !has_faint_pivot(backend, a.view(), &before)?).then(Vec::new)
            );
        }
        let (swaps, _) = backend.lu(a.view_mut())?;
        Ok((!is_nearly_singular(backend, a.view())?).then_some(swaps))
    }

    /// Solves from the left, or with the transposed matrix if the system was not one from the left.
    fn solve<B: Backend>(
        &self,
        backend: &B,
        (a, swaps): (Ref<B>, &[usize]),
        is_left: bool,
        mut x: Mut<B>,
    ) -> Result<()> {
        let steps = match self.form {
            Form::Triangular { transposed } => {
                vec![(Triangle::Upper, transposed ^ self.part.is_lower() ^ !is_left)]
            }
            Form::Cholesky => vec![(Triangle::Upper, true), (Triangle::Upper, false)],
            Form::Lu(_) => {
                backend.swap_rows(swaps, x.view_mut())?;
                vec![(Triangle::UnitLower, false), (Triangle::Upper, false)]
            }
        };
        (steps.into_iter())
            .try_for_each(|(part, turned)| backend.substitute(part, (a, turned), x.view_mut()))
    }
}

impl Call for System {
    fn profile(&self) -> &'static Profile {
        &SOLVE
    }

    fn cost(&self) -> Cost {
        let (a, n) = (self.a.source(), self.a.cols as f64);
        // In multiples of the cube of the order: the factor, a solve with as many sides, and
        // LAPACK's inverse, which makes use of the identity's zeros.
        let (factor, solve, inverse) = match self.form {
            Form::Triangular { .. } => (0.0, 1.0, 1.0 / 3.0),
            Form::Cholesky => (1.0 / 3.0, 2.0, 2.0 / 3.0),
            Form::Lu(_) => (gpurs_cuda::lu_operations(a.shape()) / n.powi(3), 2.0, 4.0 / 3.0),
        };
        let (on_cpu, on_gpu, output) = match self.wanted {
            Wanted::Factor => (0.0, 0.0, None),
            Wanted::Solution { b, .. } => {
                let share = solve * b.bytes() / a.bytes();
                (share, share, Some(b))
            }
            Wanted::Inverse => (inverse, solve, Some(self.a)),
        };
        let work = |share: f64| {
            let (factor, steps) = if self.factors { (factor, n) } else { (0.0, 0.0) };
            Work { blas: (factor + share) * n.powi(3), bytes: a.bytes(), steps, loops: 0.0 }
        };
        let steps = work(0.0).steps + n / 4.0;
        let mut cost = Cost::new(work(on_cpu)).on_gpu(Work { steps, ..work(on_gpu) }).reading([&a]);
        if let Wanted::Solution { b, .. } = &self.wanted {
            cost = cost.reading([&b.source()]);
        }
        self.factors.then_some(&self.a).into_iter().chain(&output).fold(cost, with_staged)
    }

    fn answer<B: Backend>(&self, backend: &B) -> Result<Option<Answer>> {
        let (part, mut answer) = (self.part, Answer::default());
        let mut a = part.copy(backend, &self.a)?;
        let swaps =
            if self.factors { self.factor(backend, a.view_mut())? } else { self.given_swaps() };
        let Some(swaps) = swaps else { return Ok(None) };
        if self.factors {
            let Some(factor) = Update::fetch(backend, (a.view(), part.is_lower()), self.a)? else {
                return Ok(None);
            };
            answer.updates.push(Update { part, is_unique: part != Part::Whole, ..factor });
            if let Form::Lu(pivots) = self.form {
                answer.integers.push((pivots, swaps.iter().map(|&row| row as i32 + 1).collect()));
            }
        }
        let (mut x, is_left, alpha, (to, part)) = match self.wanted {
            Wanted::Factor => return Ok(Some(answer)),
            Wanted::Solution { b, is_left, alpha } => {
                (b.copy(backend, !is_left)?, is_left, alpha, (b, Part::Whole))
            }
            Wanted::Inverse => {
                let mut identity = backend.matrix(self.a.rows, self.a.rows)?;
                backend.fill(1.0, identity.view_mut())?;
                (identity, true, 1.0, (self.a, part))
            }
        };
        self.solve(backend, (a.view(), &swaps), is_left, x.view_mut())?;
        Ok(Update::fetch(backend, (x.view(), !is_left), to)?.map(|solution| {
            answer.updates.push(Update { part, alpha, ..solution });
            answer
        }))
    }
}
