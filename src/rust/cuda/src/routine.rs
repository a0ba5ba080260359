//! Calls into the copy of a library that the loader chose.
//!
//! cudarc's own wrappers search for each library again by name, and may find another copy. Here
//! they only lend their signatures.

use gpurs_array::Result;
use std::ffi::c_void;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicPtr, Ordering::Relaxed};

/// The type of one of cudarc's wrappers.
pub(crate) trait Signature {
    /// The type of the C function that it wraps.
    type Foreign: Copy;
}

macro_rules! signatures {
    () => {};
    ($first:ident $($rest:ident)*) => {
        impl<R, $first, $($rest),*> Signature for unsafe fn($first, $($rest),*) -> R {
            type Foreign = unsafe extern "C" fn($first, $($rest),*) -> R;
        }
        signatures!($($rest)*);
    };
}
signatures!(A B C D E F G H I J K L M N O P);

pub(crate) struct Routine<F> {
    /// Finds a name in the routine's library.
    find: fn(&str) -> Result<*mut c_void>,
    name: &'static str,
    /// Null until it has been looked up.
    address: &'static AtomicPtr<c_void>,
    signature: PhantomData<F>,
}

impl<F: Copy> Routine<F> {
    /// # Safety
    /// `wrapper` must be cudarc's for the routine `name`, and `address` that routine's alone.
    pub(crate) const unsafe fn new(
        find: fn(&str) -> Result<*mut c_void>,
        name: &'static str,
        address: &'static AtomicPtr<c_void>,
        _wrapper: F,
    ) -> Self {
        Self { find, name, address, signature: PhantomData }
    }
}

impl<F: Signature> Routine<F> {
    /// The function. Its library must have been loaded.
    pub(crate) fn get(&self) -> Result<F::Foreign> {
        if self.address.load(Relaxed).is_null() {
            self.address.store((self.find)(self.name)?, Relaxed);
        }
        // SAFETY: the address is that of a function of this signature, as `new` requires.
        Ok(unsafe { std::mem::transmute_copy(&self.address.load(Relaxed)) })
    }
}

/// The [`Routine`] for `module::name`, whose wrapper is taken as the pointer type given.
macro_rules! routine {
    (@find Driver) => { $crate::loader::driver_symbol };
    (@find $library:ident) => { |name| $crate::library::Library::$library.symbol(name) };
    ($library:ident, $module:ident :: $name:ident as $pointer:ty) => {{
        static ADDRESS: std::sync::atomic::AtomicPtr<std::ffi::c_void> =
            std::sync::atomic::AtomicPtr::new(std::ptr::null_mut());
        let wrapper: $pointer = $module::$name;
        // SAFETY: the name and the wrapper come from one identifier.
        #[allow(unused_unsafe, reason = "some callers are in an unsafe block")]
        unsafe {
            $crate::routine::Routine::new($crate::routine::routine!(@find $library), stringify!($name), &ADDRESS, wrapper)
        }
    }};
}

/// Calls `module::name(..)` in a library, and gives its status as a `Result`.
macro_rules! call {
    (@any $argument:expr) => { _ };
    ($library:ident, $module:ident :: $name:ident($($argument:expr),* $(,)?)) => {
        match $crate::routine::routine!($library, $module::$name as unsafe fn($(call!(@any $argument)),*) -> _).get() {
            Ok(function) => $crate::status::Status::check(function($($argument),*), stringify!($name)),
            Err(error) => Err(error),
        }
    };
}

/// Calls `module::name(..)` in the driver, and gives its status.
macro_rules! driver {
    ($module:ident :: $name:ident($($argument:expr),* $(,)?)) => {
        match $crate::routine::routine!(Driver, $module::$name as unsafe fn($($crate::routine::call!(@any $argument)),*) -> _).get() {
            Ok(function) => function($($argument),*),
            Err(_) => cudarc::driver::sys::CUresult::CUDA_ERROR_NOT_FOUND,
        }
    };
}

pub(crate) use {call, driver, routine};
