//! A window on the card, which drives `window.cu`.

use super::groups::{Group, Groups, MOST_MEMBERS};
use super::interface::{NOBODY, Nearest, Window};
use crate::backend::{Backend, Gpu, Staging};
use crate::data::Matrix;
use crate::ops::dist::{Measure, pair_count};
use crate::ops::hclust::gpu::{merges, nearest_rows};
use crate::ops::hclust::linkage::{Linkage, Method};
use crate::ops::hclust::tree::Merge;
use gpurs_array::{Owner, Result};
use gpurs_cuda::{Choice, DeviceMatrix, Grid, In, Out, Prelude, Program, kernels};

/// The other members that a thread measures at a time.
const RUN: usize = 16;

kernels! {
    struct Kernels<T> in ["metric.cuh", "window.cu"];
    fn pack(points: In, labels: In<[i32; 4]>, packed: Out);
    fn measure(
        own: In, own_labels: In<[i32; 4]>, own_terms: In, others: In, labels: In<[i32; 4]>,
        terms: In, cuts: In<u32>, known: usize, method: Choice<Method>, power: f64, carried: In,
        carry: Out, keys: Out, found: Out<u32>, slots: usize, d: Out,
    );
}

impl Kernels<f64> {
    fn new(measure: Measure) -> Self {
        Self::with(Prelude::declare::<Method>(measure.prelude()).define("RUN", RUN))
    }
}

pub fn programs() -> Vec<Program> {
    Measure::variants().map(|measure| Kernels::new(measure).program).collect()
}

/// The float64 values that a window takes, with the points and their two copies at the most.
pub fn need(points: &Matrix, slots: usize) -> usize {
    pair_count(slots) + 12 * slots + 4 * (points.cols() + MOST_MEMBERS) * (points.rows() + 8)
}

/// Groups as the kernel takes them, with a row for each member. `Member` there describes the rest.
struct Packed {
    coordinates: DeviceMatrix<f64>,
    labels: DeviceMatrix<[i32; 4]>,
    terms: DeviceMatrix<f64>,
    /// The row of each group's first member.
    firsts: Vec<usize>,
}

/// Cuts the members into runs of about `usual` and at most `longest`, `splits` to a launch. A run ends
/// with a group, unless it is the last of its launch.
fn launches(groups: &[Group], (usual, longest): (usize, usize), splits: usize) -> Vec<Vec<u32>> {
    let (total, mut all) = (groups.last().map_or(0, |last| last.members.end), Vec::new());
    let (mut at, mut cuts) = (0, vec![0]);
    while at < total {
        let reached = groups.partition_point(|group| group.members.end < at + usual);
        let end = groups.get(reached).map_or(total, |group| group.members.end);
        at = end.min(at + longest);
        cuts.push(at as u32);
        if at < end || at == total || cuts.len() > splits {
            all.push(std::mem::replace(&mut cuts, vec![at as u32]));
        }
    }
    all
}

struct Ruler<'a> {
    gpu: Gpu<'a>,
    /// One column per point.
    points: DeviceMatrix<f64>,
    measure: Measure,
    method: Method,
}

impl Ruler<'_> {
    /// The rows are a multiple of `unit`. If `is_kept_whole`, no group crosses such a multiple.
    fn pack(&self, groups: &Groups, unit: usize, is_kept_whole: bool) -> Result<Packed> {
        let (job, context, mut end) = (self.gpu.job(), &self.gpu.context, 0usize);
        let firsts = job.listed(groups.groups.iter().map(|group| {
            let crosses = is_kept_whole && end % unit + group.members.len() > unit;
            let first = if crosses { end.next_multiple_of(unit) } else { end };
            end = first + group.members.len();
            first
        }))?;
        let rows = end.next_multiple_of(unit);
        let (mut labels, mut terms) = (context.matrix(rows, 1)?, context.matrix(rows, 3)?);
        // The group of each row from `first` on, and its member unless the row only pads.
        let rows_from = |first: usize| {
            let (mut at, firsts) = (firsts.partition_point(|&start| start <= first) - 1, &firsts);
            (first..).map(move |row| {
                at += usize::from(firsts.get(at + 1) == Some(&row));
                let group = &groups.groups[at];
                (group, firsts[at], groups.members[group.members.clone()].get(row - firsts[at]))
            })
        };
        self.gpu.pause()?;
        context.upload(labels.view_mut(), &|_, first, labels| {
            for (label, (group, first, member)) in labels.iter_mut().zip(rows_from(first)) {
                let (point, count) =
                    member.map_or((0, 0), |&(point, _)| (point, group.members.len()));
                *label = [point as i32, group.name as i32, first as i32, count as i32];
            }
        })?;
        context.upload(terms.view_mut(), &|col, first, terms| {
            for (term, (group, _, member)) in terms.iter_mut().zip(rows_from(first)) {
                *term =
                    [member.map_or(0.0, |member| member.1), f64::from(group.size), group.radius]
                        [col];
            }
        })?;
        let mut coordinates = self.gpu.matrix(rows, self.points.view().rows())?;
        let (points, packed) = (self.points.view(), coordinates.view_mut());
        Kernels::new(self.measure).pack(
            context,
            Grid::over(rows),
            points,
            labels.view(),
            packed,
        )?;
        Ok(Packed { coordinates, labels, terms, firsts })
    }

    /// Writes the distances to the window `d` if it has slots, and otherwise gives each own group's
    /// nearest. Past the first `known` other members, only groups of lower names count.
    fn measure(
        &self,
        (own, others, known): (&Groups, &Groups, usize),
        (slots, mut d): (usize, Out),
    ) -> Result<Vec<Nearest>> {
        let (gpu, context, kernels) = (&self.gpu, &self.gpu.context, Kernels::new(self.measure));
        let (ours, theirs) = (self.pack(own, MOST_MEMBERS, true)?, self.pack(others, RUN, false)?);
        let (rows, at_once) = (ours.labels.view().rows(), 2 * context.card().processors);
        // Several times as many blocks as run at once keep the card full to the end.
        let (blocks, members) = (rows / MOST_MEMBERS, others.members.len());
        let splits = (8 * at_once).div_ceil(blocks).min(members.div_ceil(64 * RUN)).max(1);
        let work = self.measure.work((MOST_MEMBERS * RUN) as f64, self.points.view().rows()).1;
        let longest =
            RUN * (gpu.blocks_per_launch(work, false) / at_once.max(blocks * splits)).max(1);
        let usual = members.div_ceil(splits).min(longest / 2);

        let cells = if slots == 0 { rows * splits } else { 0 };
        let mut keys = context.send(&gpu.job().filled(NOBODY.0, cells)?)?;
        let mut found = context.send(&gpu.job().filled(NOBODY.1, cells)?)?;
        let mut carries = [gpu.matrix(rows, 1)?, gpu.matrix(rows, 1)?];
        for cuts in launches(&others.groups, (usual, longest), splits) {
            gpu.pause()?;
            gpu.job().progress(cuts[0] as usize, members);
            let [carried, carry] = &mut carries;
            kernels.measure(
                context,
                Grid::blocks(blocks, cuts.len() - 1),
                ours.coordinates.view(),
                ours.labels.view(),
                ours.terms.view(),
                theirs.coordinates.view(),
                theirs.labels.view(),
                theirs.terms.view(),
                context.send(&cuts)?.view(),
                known,
                self.method.into(),
                self.measure.power,
                carried.view(),
                carry.view_mut(),
                keys.view_mut(),
                found.view_mut(),
                slots,
                d.view_mut(),
            )?;
            carries.swap(0, 1);
        }
        let (keys, found) = (context.fetch(keys.view())?, context.fetch(found.view())?);
        let (groups, firsts) = (&own.groups, &ours.firsts);
        gpu.job().map(if slots == 0 { groups.len() } else { 0 }, 16 * splits, |index| {
            let first = firsts[index];
            let places =
                (first..cells).step_by(rows).flat_map(|at| at..at + groups[index].members.len());
            places.map(|at| (keys[at], found[at])).fold(NOBODY, |a, b| if b < a { b } else { a })
        })
    }
}

pub struct OnGpu<'a> {
    ruler: Ruler<'a>,
    slots: usize,
    /// The condensed matrix.
    d: DeviceMatrix<f64>,
}

impl<'a> OnGpu<'a> {
    pub fn new(
        gpu: Gpu<'a>,
        points: &Matrix,
        (measure, method): (Measure, Method),
        slots: usize,
    ) -> Result<Self> {
        let (d, points) = (gpu.matrix(pair_count(slots), 1)?, gpu.copy(points.source())?);
        Ok(Self { ruler: Ruler { gpu, points, measure, method }, slots, d })
    }
}

impl Window for OnGpu<'_> {
    fn search(&self, own: &Groups, others: &Groups) -> Result<Vec<Nearest>> {
        let mut nowhere = self.ruler.gpu.matrix(0, 1)?;
        self.ruler.measure((own, others, others.members.len()), (0, nowhere.view_mut()))
    }

    fn admit(&mut self, own: &Groups, all: &Groups) -> Result<()> {
        if own.groups.is_empty() {
            return Ok(());
        }
        let known = all.members.len() - own.members.len();
        self.ruler.measure((own, all, known), (self.slots, self.d.view_mut())).map(drop)
    }

    fn merge(&mut self, sizes: &[f64], ceiling: f64) -> Result<(Vec<Merge>, bool)> {
        let linkage = Linkage::once_squared(self.ruler.method);
        merges(&self.ruler.gpu, self.d.view_mut(), sizes, linkage, Some(ceiling))
    }

    fn nearest(&self, sizes: &[f64]) -> Result<Vec<Nearest>> {
        let method = Linkage::once_squared(self.ruler.method).method;
        nearest_rows(&self.ruler.gpu, self.d.view(), sizes, method)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtime::random::uniform;

    #[test]
    fn runs_cover_the_members_and_only_a_launch_s_last_ends_within_a_group() {
        for trial in 0..200 {
            let (draw, mut end) =
                (|k: usize, most: f64| 1 + (most * uniform(trial, k).powi(3)) as usize, 0);
            let groups: Vec<Group> = (0..draw(0, 40.0))
                .map(|k| {
                    let first = end;
                    end += draw(4 + k, 90.0);
                    Group { name: 0, members: first..end, size: 1, radius: 0.0 }
                })
                .collect();
            let (usual, splits) = (draw(1, 30.0), draw(2, 6.0));
            let (longest, mut at) = (usual + draw(3, 30.0), 0);
            for cuts in launches(&groups, (usual, longest), splits) {
                assert!(cuts[0] == at && (2..=splits + 1).contains(&cuts.len()));
                assert!(
                    cuts.windows(2).all(|run| run[0] < run[1] && run[1] - run[0] <= longest as u32)
                );
                let is_end =
                    |&cut: &u32| groups.iter().any(|group| group.members.end == cut as usize);
                assert!(cuts[1..cuts.len() - 1].iter().all(is_end));
                at = cuts[cuts.len() - 1];
            }
            assert_eq!(at as usize, end);
        }
    }
}
