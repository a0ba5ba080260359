//! The values that a kernel can take, and their types in CUDA C++.

use gpurs_array::{Device, Named, View, ViewMut};
use std::marker::PhantomData;

/// A matrix that a kernel reads.
pub type In<'a, T = f64> = View<'a, T, Device>;
/// A matrix that a kernel may write.
pub type Out<'a, T = f64> = ViewMut<'a, T, Device>;

/// # Safety
/// The value's bytes must be a value of the type that `declared` names.
pub unsafe trait Argument {
    fn declared() -> String;
}

macro_rules! arguments {
    ($($type:ty => $declared:literal,)*) => {$(
        // SAFETY: the two types have one size and one representation.
        unsafe impl Argument for $type {
            fn declared() -> String {
                $declared.into()
            }
        }
    )*};
}

arguments! {
    bool => "bool",
    u8 => "unsigned char",
    i32 => "int",
    u32 => "unsigned",
    u64 => "unsigned long long",
    usize => "Index",
    f32 => "float",
    f64 => "double",
    [i32; 4] => "int4",
    [i64; 2] => "longlong2",
}

// SAFETY: `common.cuh` declares the same fields in the same order.
unsafe impl<T: Argument> Argument for In<'_, T> {
    fn declared() -> String {
        format!("In<{}>", T::declared())
    }
}

// SAFETY: as above.
unsafe impl<T: Argument> Argument for Out<'_, T> {
    fn declared() -> String {
        format!("Out<{}>", T::declared())
    }
}

/// A value of an enum that the program's [`crate::Prelude`] declares.
#[repr(transparent)]
pub struct Choice<E>(i32, PhantomData<E>);

impl<E: Named> From<E> for Choice<E> {
    fn from(value: E) -> Self {
        Self(E::ALL.iter().take_while(|&&other| other != value).count() as i32, PhantomData)
    }
}

// SAFETY: the declaration lists `E::ALL` in order, as integers.
unsafe impl<E: Named> Argument for Choice<E> {
    fn declared() -> String {
        E::TYPE.into()
    }
}
