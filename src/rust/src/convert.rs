//! Borrows R's vectors as sources, and hands results back without copying them.

use crate::session::new_vector;
use crate::{altrep, jump};
use extendr_api::prelude::*;
use extendr_ffi::{
    DATAPTR_RO, INTEGER, Rf_ncols, Rf_nrows, Rf_setAttrib, Rf_xlength, SEXP, SEXPTYPE, TYPEOF,
    VECTOR_ELT,
};
use gpurs_core::data::{Array, Data, Factor, Matrix, Resident, Source, Values};
use gpurs_core::runtime::Job;
use gpurs_core::{Error, Named, Owner, Result};

/// Ends the call with `error`, from code that cannot return one. The boundary catches it.
fn abandon(error: Error) -> ! {
    std::panic::resume_unwind(Box::new(error))
}

/// The value that a string names. The R side has matched it already.
pub fn named<E: Named>(name: &Robj) -> E {
    let found = name.as_str().and_then(E::from_name);
    found.unwrap_or_else(|| panic!("there is no {} named {:?}", E::TYPE, name.as_str()))
}

/// R may have to expand the vector first, and that can fail.
///
/// # Safety
/// `vector` must hold values of type `T`, and outlive `'a`.
unsafe fn slice<'a, T>(vector: SEXP) -> &'a [T] {
    // SAFETY: the caller vouches for the type. R's pointer for an empty vector is not aligned.
    unsafe {
        match Rf_xlength(vector) as usize {
            0 => &[],
            len => match jump::catch(|| DATAPTR_RO(vector)) {
                Some(start) => std::slice::from_raw_parts(start.cast(), len),
                None => abandon(Error::interrupted()),
            },
        }
    }
}

/// # Safety
/// `vector` must outlive `'a`.
unsafe fn values<'a>(vector: SEXP) -> Values<'a> {
    // SAFETY: the type is checked here.
    unsafe {
        match TYPEOF(vector) {
            SEXPTYPE::REALSXP => Values::Real(slice(vector)),
            SEXPTYPE::INTSXP | SEXPTYPE::LGLSXP => Values::Integer(slice(vector)),
            _ => panic!("a numeric vector was expected"),
        }
    }
}

/// A vector of doubles. `NULL` is an empty one.
pub fn reals(vector: &Robj) -> &[f64] {
    assert!(vector.is_null() || vector.is_real(), "a double vector was expected");
    // SAFETY: the type is checked, and the borrow keeps the vector alive.
    unsafe { slice(vector.get()) }
}

pub fn integers(vector: &Robj) -> &[i32] {
    assert!(vector.is_integer(), "an integer vector was expected");
    // SAFETY: the type is checked, and the borrow keeps the vector alive.
    unsafe { slice(vector.get()) }
}

/// The addresses of a character vector's strings, of which R keeps one copy each.
pub fn addresses(vector: &Robj) -> &[usize] {
    assert!(vector.is_string(), "a character vector was expected");
    // SAFETY: such a vector holds pointers, and the borrow keeps it alive.
    unsafe { slice(vector.get()) }
}

/// Positions counted from one, as positions counted from zero. `NULL` stands for all.
pub fn positions(job: &Job, vector: &Robj) -> Result<Option<Vec<u32>>> {
    (!vector.is_null())
        .then(|| job.listed(integers(vector).iter().map(|&at| (at as u32).wrapping_sub(1))))
        .transpose()
}

/// For a design, whose many short lists may together exhaust the memory.
fn listed<T>(items: impl Iterator<Item = T>) -> Vec<T> {
    let (len, mut list) = (items.size_hint().0, Vec::new());
    list.try_reserve_exact(len)
        .unwrap_or_else(|_| abandon(Error::host_shortage(len * size_of::<T>())));
    list.extend(items);
    list
}

/// An argument that stands for a matrix: a numeric vector, which may be resident, or a design as
/// `frame_design()` describes it.
pub struct Input<'a> {
    vector: &'a Robj,
    columns: Vec<Vec<Factor<'a>>>,
    rows: usize,
}

impl<'a> Input<'a> {
    pub fn new(vector: &'a Robj) -> Self {
        // SAFETY: the borrow keeps the list and all that it holds alive, and types are checked.
        unsafe {
            let items = |list: SEXP| {
                assert!(TYPEOF(list) == SEXPTYPE::VECSXP, "a list was expected");
                (0..Rf_xlength(list)).map(move |index| VECTOR_ELT(list, index))
            };
            if !vector.is_list() {
                let rows =
                    if vector.is_matrix() { Rf_nrows(vector.get()) as usize } else { vector.len() };
                return Self { vector, columns: Vec::new(), rows };
            }
            let parts: Vec<SEXP> = items(vector.get()).collect();
            let rows = slice::<i32>(parts[0])[0] as usize;
            let factor = |pair: SEXP| match items(pair).map(|item| values(item)).collect::<Vec<_>>()
                [..]
            {
                [Values::Integer(codes), Values::Real(levels)] => Factor::Coded { codes, levels },
                [all, Values::Integer(&[col])] => {
                    Factor::Numeric(all.column(rows, col as usize - 1))
                }
                [Values::Integer(codes), _, Values::Integer(&[code])] => {
                    Factor::Indicator { codes, code }
                }
                _ => panic!("a malformed design"),
            };
            Self {
                vector,
                columns: listed(items(parts[1]).map(|column| listed(items(column).map(factor)))),
                rows,
            }
        }
    }

    pub fn source(&self) -> Source<'_> {
        if self.vector.is_list() {
            return Source::new(Data::Products(&self.columns), self.rows, self.columns.len());
        }
        // SAFETY: the vector is a matrix.
        let cols = if self.vector.is_matrix() {
            (unsafe { Rf_ncols(self.vector.get()) }) as usize
        } else {
            1
        };
        shaped(self.vector, self.rows, cols)
    }
}

/// A numeric vector as a matrix of the given shape, whatever its own.
pub fn shaped(vector: &Robj, rows: usize, cols: usize) -> Source<'_> {
    // SAFETY: the borrow keeps the vector alive.
    let data = altrep::resident(vector)
        .map_or_else(|| Data::Dense(unsafe { values(vector.get()) }), Data::Resident);
    Source::new(data, rows, cols)
}

/// An integer vector of `len` values, which `fill` sets.
pub fn integer_vector(
    job: &Job,
    len: usize,
    fill: impl FnOnce(&mut [i32]) -> Result<()>,
) -> Result<Robj> {
    let bytes = job.require::<i32>(len, 1)?;
    let vector = new_vector(SEXPTYPE::INTSXP, len).ok_or_else(|| Error::host_shortage(bytes))?;
    // SAFETY: the new vector has that many integers. An empty one's pointer is not aligned.
    fill(if len == 0 {
        &mut []
    } else {
        unsafe { std::slice::from_raw_parts_mut(INTEGER(vector.get()), len) }
    })?;
    Ok(vector)
}

pub fn copy_integers(job: &Job, values: impl ExactSizeIterator<Item = i32>) -> Result<Robj> {
    integer_vector(job, values.len(), |out| {
        out.iter_mut().zip(values).for_each(|(out, value)| *out = value);
        Ok(())
    })
}

pub fn copy_reals(job: &Job, values: impl ExactSizeIterator<Item = f64>) -> Result<Robj> {
    let mut copy = job.result(values.len(), 1)?;
    copy.values_mut().iter_mut().zip(values).for_each(|(out, value)| *out = value);
    vector(job, copy)
}

/// The values as a vector: R's own if R allocated them, and otherwise a copy.
pub fn vector(job: &Job, matrix: Matrix) -> Result<Robj> {
    match matrix.into_owner().downcast::<Robj>() {
        Ok(vector) => Ok(*vector),
        Err(other) => copy_reals(
            job,
            other.downcast::<Vec<f64>>().expect("a matrix of R's or Rust's").into_iter(),
        ),
    }
}

/// extendr's own way leaves a reference behind, after which R copies the object to change it.
pub fn with_attribute(object: Robj, name: Symbol, value: Robj) -> Robj {
    // SAFETY: all three are protected, and callers give a value that suits the object.
    unsafe { Rf_setAttrib(object.get(), name.get(), value.get()) };
    object
}

pub fn with_dim(vector: Robj, rows: usize, cols: usize) -> Robj {
    assert_eq!(vector.len(), rows * cols, "the shape does not fit");
    with_attribute(vector, dim_symbol(), [rows as i32, cols as i32].into())
}

/// A named list, whose large parts R can then label without copying them.
pub fn record<const N: usize>(fields: [(&str, Robj); N]) -> Robj {
    let names: Vec<&str> = fields.iter().map(|field| field.0).collect();
    let values = List::from_values(fields.map(|field| field.1));
    with_attribute(values.into(), names_symbol(), names.into())
}

pub fn matrix(job: &Job, matrix: Matrix) -> Result<Robj> {
    let (rows, cols) = (matrix.rows(), matrix.cols());
    Ok(with_dim(vector(job, matrix)?, rows, cols))
}

pub fn array(job: &Job, array: Array) -> Result<Robj> {
    match array {
        Array::Host(values) => matrix(job, values),
        Array::Resident(values) => Ok(on_card(values)),
    }
}

pub fn on_card(values: Resident) -> Robj {
    let (rows, cols) = values.view().shape();
    with_dim(altrep::new(values), rows, cols)
}
