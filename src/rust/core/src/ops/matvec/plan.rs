//! Finds how another routine sums its products, and sums them alike.

use super::order::Order;
use crate::backend::{Backend, Cpu};
use crate::data::Matrix;
use crate::runtime::Job;
use crate::runtime::system::{blas_threads, with_serial_blas};
use gpurs_array::{Named, Owner, Result, View, ViewMut};
use std::mem::take;

/// Sets each result to the sum of its first terms, one for each value of the vector.
pub type Sums<'a> = &'a dyn Fn(Order, &[f64], &mut [f64]) -> Result<()>;

pub struct Product<'a> {
    pub job: &'a Job<'a>,
    /// The matrix, if it is dense. Otherwise only [`Order::InTurn`] can be asked for.
    pub dense: Option<View<'a>>,
    pub is_transposed: bool,
    pub sums: Sums<'a>,
    pub x: &'a [f64],
}

struct Plan {
    order: Order,
    threads: usize,
    /// A copy of the rows that each thread has left over, which lie far apart in the matrix.
    rows: Vec<Matrix>,
}

impl Product<'_> {
    fn plan(&self, order: Order, threads: usize) -> Result<Plan> {
        let mut rows = Vec::new();
        if let Some(a) = self.dense.filter(|_| !self.is_transposed) {
            for [_, left] in order.shares(a.rows(), threads) {
                // The BLAS has other rules for rows that fill their matrix.
                let mut copy = self.job.zeros(left.len().next_multiple_of(4), a.cols())?;
                let to = copy.view_mut().row_range(0..left.len());
                Cpu(self.job).assign(a.row_range(left), to)?;
                rows.push(copy);
            }
        }
        Ok(Plan { order, threads, rows })
    }

    /// The BLAS itself takes the terms and the results that are left over.
    fn follow(&self, plan: &Plan, y: &mut [f64]) -> Result<()> {
        let (x, is_transposed) = (self.x, self.is_transposed);
        let whole = x.len() - x.len() % plan.order.group();
        (self.sums)(plan.order, &x[..whole], y)?;
        let Some(a) = self.dense else { return Ok(()) };
        let add = |a: View, x: &[f64], beta: f64, y: &mut [f64]| {
            let (x, y) =
                (View::new(x, x.len(), 1), ViewMut::new(y, a.shape_if(is_transposed).0, 1));
            if a.is_empty() {
                return Ok(());
            }
            let multiply = || Cpu(self.job).gemm(1.0, (a, is_transposed), (x, false), beta, y);
            self.job.without_faer(multiply)
        };
        let mut shares = plan.order.shares(y.len(), plan.threads).into_iter().enumerate();
        with_serial_blas(|| {
            shares.try_for_each(|(thread, [grouped, left])| {
                let mut part = [grouped.clone(), whole..x.len()];
                part.rotate_left(usize::from(is_transposed));
                let [rows, cols] = part;
                add(a.part(rows, cols), &x[whole..], 1.0, &mut y[grouped])?;
                let part = match plan.rows.get(thread) {
                    Some(copy) => copy.view().row_range(0..left.len()),
                    None => a.col_range(left.clone()),
                };
                add(part, x, 0.0, &mut y[left])
            })
        })
    }

    /// The plans that the routine may follow. It may leave its threads out of a small product.
    fn plans(&self, results: usize) -> Result<Vec<Plan>> {
        let orders = if self.dense.is_some() { Order::ALL } else { &[Order::InTurn] };
        let mut plans = Vec::new();
        for &order in orders.iter().filter(|order| order.suits(self.is_transposed)) {
            let left =
                |threads| order.shares(results, threads).into_iter().flat_map(|[_, left]| left);
            plans.push(self.plan(order, blas_threads())?);
            if left(blas_threads()).ne(left(1)) {
                plans.push(self.plan(order, 1)?);
            }
        }
        Ok(plans)
    }
}

/// What has been learnt of the products on one side of a matrix.
#[derive(Default)]
pub struct Knowledge {
    /// Those that have matched all the original's products in every bit, and how many those are.
    plans: Vec<Plan>,
    matches: usize,
}

impl Knowledge {
    /// Sets `y`, by the `original` until one plan is left. Says whether that did.
    pub fn multiply(
        &mut self,
        product: &Product,
        original: &dyn Fn(&mut [f64]),
        y: &mut [f64],
    ) -> Result<bool> {
        // Plans that differ in a few results may agree by chance, but not for long.
        let needed = if self.plans.len() == 1 { 3 } else { 30 };
        if let Some(plan) = self.plans.first().filter(|_| self.matches >= needed) {
            return product.follow(plan, y).map(|()| true);
        }
        original(y);
        let plans = if self.matches == 0 { product.plans(y.len())? } else { take(&mut self.plans) };
        let mut found = product.job.filled(0.0, y.len())?;
        for plan in plans {
            product.follow(&plan, &mut found)?;
            self.plans.extend((found == y).then_some(plan));
        }
        self.matches += 1;
        Ok(false)
    }
}
