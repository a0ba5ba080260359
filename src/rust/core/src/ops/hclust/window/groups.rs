//! Clusters laid out by their members, to be measured against each other.
//!
//! The distance of two is the greatest of their members' distances, or a weighted mean of them. For
//! each own member the other's members are taken in order, and then the own members in order.

use crate::ops::hclust::linkage::Method;
use crate::ops::nearest::ward_key;
use std::ops::Range;

/// The most members of a group that is measured against others. A block of threads holds them.
pub const MOST_MEMBERS: usize = gpurs_cuda::Grid::THREADS;

pub struct Group {
    pub name: u32,
    pub members: Range<usize>,
    /// The observations behind the members.
    pub size: u32,
    /// Half of the mean distance within it.
    pub radius: f64,
}

pub struct Groups {
    pub groups: Vec<Group>,
    /// The point of each member, and its weight. A group's weights add up to one.
    pub members: Vec<(u32, f64)>,
}

/// Takes one more distance into a greatest or a mean. NaN stays.
#[inline(always)]
pub fn take(method: Method, so_far: f64, weight: f64, distance: f64) -> f64 {
    match method {
        Method::Complete if distance > so_far || distance.is_nan() => distance,
        Method::Complete => so_far,
        _ => so_far + weight * distance,
    }
}

/// The linkage's distance, from what was taken over all pairs. Ward's is the energy distance.
#[inline(always)]
pub fn distance(method: Method, own: &Group, other: &Group, taken: f64) -> f64 {
    if !matches!(method, Method::Ward | Method::Ward2) {
        return taken;
    }
    let excess = taken - (own.radius + other.radius);
    ward_key(own.size, other.size, if excess < 0.0 { 0.0 } else { excess })
}
