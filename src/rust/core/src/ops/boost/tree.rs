//! Trees, and the form in which rows are sent down them.

use super::table::Layout;
use crate::runtime::Worker;
use gpurs_array::{Kind, Result};

/// Which of a predictor's codes go to the right.
pub enum Rule {
    /// The bins from this one on, and perhaps missing values.
    From { bin: usize, missing: bool },
    /// These levels. So a level that was never seen goes with the missing values.
    Among(Vec<u16>),
}

impl Rule {
    pub fn levels(&self) -> &[u16] {
        if let Self::Among(levels) = self { levels } else { &[] }
    }
}

pub struct Branch {
    pub predictor: usize,
    pub rule: Rule,
    /// The place of the left child in its tree. The right one follows it.
    pub left: usize,
    pub gain: f64,
}

/// A tree is a list of these, with the root first and children after their parents.
pub struct Node {
    pub branch: Option<Branch>,
    /// What it adds to the linear predictor if it is a leaf.
    pub value: f64,
    /// The curvature of its rows.
    pub cover: f64,
}

/// A node for one layout: the first bit of its code in a row, the code's mask, the first word of
/// its set, and its left child. A leaf has no mask, and is its own child.
pub type Step = [i32; 4];

/// Some trees, in which each rule is a set with a bit for each code that goes to the right.
pub struct Routes {
    pub steps: Vec<Step>,
    pub sets: Vec<u32>,
    pub values: Vec<f64>,
    pub roots: Vec<u32>,
}

impl Routes {
    /// Steps that lead nowhere, and only tell the sides apart.
    pub fn of_branches(worker: &Worker, layout: &Layout, branches: &[&Branch]) -> Result<Self> {
        let mut routes = Self::with_room(worker, layout, branches.iter().copied().map(Some))?;
        branches.iter().for_each(|branch| routes.push(layout, branch, 0));
        Ok(routes)
    }

    /// Refuses trees that no fit could have.
    pub fn of_trees(worker: &Worker, layout: &Layout, trees: &[Vec<Node>]) -> Result<Self> {
        if !trees.iter().all(|tree| is_sound(layout, tree)) {
            return Err(Kind::Input.error("the trees of this fit are damaged"));
        }
        let branches = trees.iter().flatten().map(|node| node.branch.as_ref());
        let mut routes = Self::with_room(worker, layout, branches)?;
        for tree in trees {
            let root = routes.steps.len();
            routes.roots.push(root as u32);
            for node in tree {
                match &node.branch {
                    Some(branch) => routes.push(layout, branch, root + branch.left),
                    None => routes.steps.push([0, 0, 0, routes.steps.len() as i32]),
                }
                routes.values.push(node.value);
            }
        }
        Ok(routes)
    }

    fn with_room<'a>(
        worker: &Worker,
        layout: &Layout,
        nodes: impl Iterator<Item = Option<&'a Branch>> + Clone,
    ) -> Result<Self> {
        let words: usize = nodes.clone().flatten().map(|branch| set_words(layout, branch)).sum();
        let count = nodes.count();
        if words.max(count) >= i32::MAX as usize {
            return Err(Kind::Input.error("the trees are too large. Lower `max_depth`"));
        }
        let mut sets = worker.vector(1 + words)?;
        sets.push(0);
        let (steps, values) = (worker.vector(count)?, worker.vector(count)?);
        Ok(Self { steps, sets, values, roots: Vec::new() })
    }

    fn push(&mut self, layout: &Layout, branch: &Branch, left: usize) {
        let (predictor, start) = (layout.predictors[branch.predictor], self.sets.len());
        self.sets.resize(start + set_words(layout, branch), 0);
        let set = &mut self.sets[start..];
        match &branch.rule {
            Rule::From { bin, missing } => {
                let end = predictor.bins + usize::from(*missing);
                for (word, first) in set.iter_mut().zip((0..).step_by(32)) {
                    let below = |code: usize| (1u64 << code.saturating_sub(first).min(32)) - 1;
                    *word = (below(end) & !below(*bin)) as u32;
                }
            }
            Rule::Among(levels) => {
                levels.iter().for_each(|&code| set[usize::from(code) / 32] |= 1 << (code % 32));
            }
        }
        let bit = 8 * layout.places[branch.predictor];
        self.steps.push([bit, predictor.mask() as usize, start, left].map(|part| part as i32));
    }

    /// Whether a row goes to the right. `words` begins with it.
    #[inline(always)]
    pub fn turn(&self, [bit, mask, set, _]: Step, words: &[[u8; 4]]) -> usize {
        let code = u32::from_le_bytes(words[bit as usize / 32]) >> (bit & 31) & mask as u32;
        (self.sets[set as usize + code as usize / 32] >> (code % 32) & 1) as usize
    }
}

fn set_words(layout: &Layout, branch: &Branch) -> usize {
    layout.predictors[branch.predictor].bins / 32 + 1
}

fn is_sound(layout: &Layout, tree: &[Node]) -> bool {
    let fits = |place: usize, branch: &Branch| {
        let has_codes = |bins: usize| match &branch.rule {
            Rule::From { bin, .. } => *bin <= bins,
            Rule::Among(levels) => levels.iter().all(|&code| usize::from(code) < bins),
        };
        (place + 1..tree.len() - 1).contains(&branch.left)
            && layout.predictors.get(branch.predictor).is_some_and(|one| has_codes(one.bins))
    };
    let mut nodes = tree.iter().enumerate();
    !tree.is_empty() && nodes.all(|(place, node)| node.branch.iter().all(|one| fits(place, one)))
}
