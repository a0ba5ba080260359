//! Entry points that gather rows into groups: by their labels, or by the leading bits of a number.

use crate::boundary::call;
use crate::convert::{Input, addresses, matrix, reals};
use crate::vectors::{copy_integers, copy_reals};
use extendr_api::prelude::*;
use gpurs_core::ops::groups::GroupSums;

#[extendr]
fn native_groups_open(width: usize) -> Robj {
    call(|_| Ok(ExternalPtr::new(GroupSums::new(width)).into()))
}

/// A label as 64 bits. Strings are known by their address, so the caller must keep those of new
/// groups. Adding zero gives both zeros one sign.
fn bits_of(labels: &Robj) -> impl Fn(usize) -> u64 + Sync {
    let (strings, numbers) =
        if labels.is_string() { (addresses(labels), &[][..]) } else { (&[][..], reals(labels)) };
    move |row| {
        let number = || numbers.get(row).map_or(0, |number| (number + 0.0).to_bits());
        strings.get(row).map_or_else(number, |&address| address as u64)
    }
}

/// Adds the rows of `x`, times `scale`, to their groups. Labels are doubles or strings; `second`
/// and `scale` may be `NULL`. Gives a row of each group that is new.
#[extendr]
fn native_groups_add(
    mut handle: ExternalPtr<GroupSums>,
    first: Robj,
    second: Robj,
    x: Robj,
    scale: Robj,
) -> Robj {
    call(|job| {
        let (x, first, second) = (Input::new(&x), bits_of(&first), bits_of(&second));
        let x = if scale.is_null() { x.source() } else { x.source().scaled(reals(&scale)) };
        let firsts = GroupSums::add(&mut handle, job, x, |row| [first(row), second(row)])?;
        copy_integers(job, firsts.into_iter().map(|row| row as i32 + 1))
    })
}

/// Gives the sums, and frees them: R's collector does not know their size.
#[extendr]
fn native_groups_take(mut handle: ExternalPtr<GroupSums>) -> Robj {
    call(|job| matrix(job, std::mem::replace(&mut *handle, GroupSums::new(0)).sums(job)?))
}

/// Numbers with their last `bits` cleared, which keeps their order.
#[extendr]
fn native_coarsened(x: Robj, bits: usize) -> Robj {
    call(|job| {
        let coarsened = |value: &f64| f64::from_bits(value.to_bits() >> bits << bits);
        copy_reals(job, reals(&x).iter().map(coarsened))
    })
}

extendr_module! {
    mod groups;
    fn native_groups_open;
    fn native_groups_add;
    fn native_groups_take;
    fn native_coarsened;
}
