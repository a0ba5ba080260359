//! Exact clustering in memory proportional to the points.
//!
//! Single linkage, and ward.D2 on Euclidean distances, rest on the lists of `nearest`. The others go
//! through a `window`. Either gives the same trees on both devices, ties included.

use super::distinct::{Distinct, between};
use super::failure::overflow;
use super::linkage::Method;
use super::tree::{Merge, Tree};
use super::window::{self, Nearest, Plan, cpu::OnCpu, gpu::OnGpu};
use super::{boruvka, ward};
use crate::backend::{Backend, Gpu, Staging};
use crate::data::Source;
use crate::ops::dist::{MOST_SIZE, Measure, pair_count};
use crate::ops::nearest::{self, Key, NEIGHBOURS, Points, Search};
use crate::runtime::Job;
use gpurs_array::Result;

#[derive(Clone, Copy)]
pub struct MatrixFree<'a> {
    pub points: Source<'a>,
    pub measure: Measure,
    pub method: Method,
    /// Whether the rows are more than `hclust` takes. If not, Ward's ties are broken in the order of
    /// the rows, which often gives its tree.
    pub is_large: bool,
}

impl<'a> MatrixFree<'a> {
    /// `None` if the method needs a matrix.
    pub fn new(points: Source<'a>, measure: Measure, method: Method) -> Option<Self> {
        (method == Method::Single || window::can_do(method)).then_some(Self {
            points,
            measure,
            method,
            is_large: false,
        })
    }

    pub fn has_window(&self) -> bool {
        self.method != Method::Single
            && !(self.method == Method::Ward2 && self.measure.is_plain_euclidean())
    }

    pub fn on_cpu(&self, job: &Job) -> Result<Tree> {
        self.on_cpu_with(job, |points| {
            Plan::usual(points).shrunk(points, |slots| {
                let working = 2 * points * (self.points.cols() + 32);
                Ok(job.require::<f64>(pair_count(slots) + working, 1).is_ok())
            })
        })
    }

    /// `plan` is given the number of distinct points.
    pub fn on_cpu_with(&self, job: &Job, plan: impl Fn(usize) -> Result<Plan>) -> Result<Tree> {
        let search: Search = &|points, asked| nearest::cpu::search(job, points, asked);
        let distinct = self.distinct(job)?;
        if !self.has_window() {
            return self.by_lists(job, distinct, search);
        }
        let (nearest, plan) =
            (self.first_nearest(job, &distinct, search)?, plan(distinct.sizes.len())?);
        let window = OnCpu::new(job, &distinct.points, (self.measure, self.method), plan.slots)?;
        let found = window::merges(job, window, plan, (self.method, &distinct.sizes), nearest)?;
        self.tree_of_window(job, distinct, found.expect("the CPU does not mind ties"))
    }

    /// `None` if there are ties, and the CPU would break them otherwise: since the host has room for
    /// the whole matrix, or the card has none for the usual window.
    pub fn on_gpu(&self, gpu: Gpu, host_has_matrix: bool) -> Result<Option<Tree>> {
        let search: Search = &nearest::gpu::searcher(gpu);
        let (job, distinct) = (gpu.job(), self.distinct(gpu.job())?);
        if !self.has_window() {
            return self.by_lists(job, distinct, search).map(Some);
        }
        if host_has_matrix && distinct.has_ties(&[]) {
            return Ok(None);
        }
        let nearest = self.first_nearest(job, &distinct, search)?;
        let (points, usual) = (&distinct.points, Plan::usual(distinct.sizes.len()));
        let mut plan =
            usual.shrunk(points.cols(), |slots| gpu.has_room(window::gpu::need(points, slots)))?;
        plan.minds_ties = host_has_matrix || plan.slots < usual.slots;
        let window = OnGpu::new(gpu, points, (self.measure, self.method), plan.slots)?;
        let found = window::merges(job, window, plan, (self.method, &distinct.sizes), nearest)?;
        let found = found.filter(|found| !(host_has_matrix && distinct.has_ties(found)));
        found.map(|found| self.tree_of_window(job, distinct, found)).transpose()
    }

    /// Whether pairs can be ranked by their squared distances, which is much the fastest search.
    fn can_square(&self, job: &Job, distinct: &Distinct) -> Result<bool> {
        Ok(self.measure.is_plain_euclidean()
            && distinct.points.source().is_within(job, MOST_SIZE)?)
    }

    /// Each point's nearest, if that search finds it.
    fn first_nearest(
        &self,
        job: &Job,
        distinct: &Distinct,
        search: Search,
    ) -> Result<Option<Vec<Nearest>>> {
        let is_weighted =
            self.method == Method::Ward && distinct.sizes.iter().any(|&size| size > 1);
        if is_weighted || distinct.sizes.len() < 2 || !self.can_square(job, distinct)? {
            return Ok(None);
        }
        let points = Points::new(distinct.points.source(), Key::Squared);
        let everyone = job.listed(0..distinct.sizes.len() as u32)?;
        let lists = job.within(0.0..window::FIRST_SEARCH, || search(&points, &everyone))?;
        job.listed(lists.iter().step_by(NEIGHBOURS).map(|&(key, point)| (key.sqrt(), point)))
            .map(Some)
    }

    fn distinct(&self, job: &Job) -> Result<Distinct> {
        job.note.set(Some("without a distance matrix"));
        Distinct::new(job, self.points, self.measure)
    }

    fn by_lists(&self, job: &Job, mut distinct: Distinct, search: Search) -> Result<Tree> {
        let squared = self.can_square(job, &distinct)?;
        let found = match self.method {
            Method::Single => {
                let key = if squared { Key::Squared } else { Key::Distance(self.measure) };
                boruvka::merges(job, search, &distinct.points, key)?
            }
            _ if !squared => return Err(overflow()),
            _ => ward::merges(
                job,
                search,
                (&mut distinct.points, &mut distinct.sizes),
                self.is_large,
            )?,
        };
        distinct.tree(job, found, squared)
    }

    fn tree_of_window(&self, job: &Job, distinct: Distinct, found: Vec<Merge>) -> Result<Tree> {
        // Ward's squares and weights may overflow where the distance does not.
        if let [Merge { a, b, height: ..0.0 }] = found[..]
            && between(job, &distinct.points, [a, b], self.measure)?.is_finite()
        {
            return Err(overflow());
        }
        distinct.tree(job, found, self.method == Method::Ward2)
    }
}
