//! From a list of merges to the `merge`, `height` and `order` of an `hclust` object.

use crate::runtime::Job;
use gpurs_array::Result;

/// Two clusters, each named by any of its points.
#[derive(Clone, Copy)]
pub struct Merge {
    pub a: u32,
    pub b: u32,
    pub height: f64,
}

/// Disjoint sets of points, each named by its first point.
pub struct Forest {
    parents: Vec<u32>,
}

impl Forest {
    pub fn new(job: &Job, n: usize) -> Result<Self> {
        Ok(Self { parents: job.listed(0..n as u32)? })
    }

    pub fn root(&self, mut point: u32) -> u32 {
        while self.parents[point as usize] != point {
            point = self.parents[point as usize];
        }
        point
    }

    /// Like `root`, and shortens the path for next time.
    pub fn find(&mut self, mut point: u32) -> u32 {
        let root = self.root(point);
        while point != root {
            point = std::mem::replace(&mut self.parents[point as usize], root);
        }
        root
    }

    /// Joins two points' sets. Returns their former names in order, which are equal if they were
    /// one set already.
    pub fn join(&mut self, a: u32, b: u32) -> (u32, u32) {
        let (a, b) = (self.find(a), self.find(b));
        self.parents[a.max(b) as usize] = a.min(b);
        (a.min(b), a.max(b))
    }
}

pub struct Tree {
    /// Two columns: `-k` is point k, and `k` is the cluster of merge k, both counted from one.
    pub merge: Vec<i32>,
    pub height: Vec<f64>,
    pub order: Vec<i32>,
}

impl Tree {
    pub(super) fn new(job: &Job, merges: &[Merge], monotone: bool) -> Result<Self> {
        let count = merges.len();
        let (mut forest, mut merge) = (Forest::new(job, count + 1)?, job.filled(0, 2 * count)?);
        let mut labels = job.listed((1..=count as i32 + 1).map(|point| -point))?;
        for (step, pair) in job.paced(merges.iter().enumerate()) {
            let (first, second) = forest.join(pair.a, pair.b);
            let (a, b) = (labels[first as usize], labels[second as usize]);
            // Two points stay in order. Otherwise a point, or the older cluster, comes first.
            (merge[step], merge[count + step]) =
                if a < 0 && b < 0 { (a, b) } else { (a.min(b), a.max(b)) };
            labels[first as usize] = step as i32 + 1;
        }

        job.check()?;

        let (mut order, mut pending) = (job.vector(count + 1)?, labels);
        pending.splice(.., [count as i32]);
        for _ in job.paced(0..2 * count + 1) {
            let label = pending.pop().expect("a tree has a label for each point and merge");
            match usize::try_from(label - 1) {
                Ok(step) => pending.extend([merge[count + step], merge[step]]),
                Err(_) => order.push(-label),
            }
        }

        job.check()?;

        let mut height = job.listed(merges.iter().map(|merge| merge.height))?;
        for step in (1..count).filter(|_| monotone) {
            height[step] = height[step].max(height[step - 1]);
        }
        Ok(Self { merge, height, order })
    }
}
