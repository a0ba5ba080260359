//! Borrows R's vectors as sources, and hands results back without copying them.

use crate::vectors::vector;
use crate::{altrep, jump};
use extendr_api::prelude::*;
use extendr_ffi::{
    DATAPTR_RO, R_CHAR, R_NaString, Rf_ncols, Rf_nrows, Rf_setAttrib, Rf_xlength, SEXP, SEXPTYPE,
    TYPEOF, VECTOR_ELT,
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

pub fn values_of(vector: &Robj) -> Values<'_> {
    // SAFETY: the borrow keeps the vector alive.
    unsafe { values(vector.get()) }
}

/// Those of a vector that is an item of a list.
pub fn values_at(list: &Robj, place: usize) -> Values<'_> {
    assert!(list.is_list() && place < list.len(), "a longer list was expected");
    // SAFETY: the borrow keeps the list alive, and with it the vector.
    unsafe { values(VECTOR_ELT(list.get(), place as isize)) }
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

/// Puts a numeric vector's values where they will stay once other code has asked to write to them.
/// R copies a wrapped vector then.
pub fn settle(vector: &Robj) {
    // SAFETY: the type is checked, and the pointer is not used.
    let ask = || unsafe {
        if vector.is_real() {
            _ = extendr_ffi::REAL(vector.get())
        } else if vector.is_integer() {
            _ = extendr_ffi::INTEGER(vector.get())
        }
    };
    jump::catch(ask).unwrap_or_else(|| abandon(Error::interrupted()));
}

/// The addresses of a character vector's strings, of which R keeps one copy each.
pub fn addresses(vector: &Robj) -> &[usize] {
    assert!(vector.is_string(), "a character vector was expected");
    // SAFETY: such a vector holds pointers, and the borrow keeps it alive.
    unsafe { slice(vector.get()) }
}

/// The bytes of a string, or `None` for `NA`.
///
/// # Safety
/// `address` must be that of a string that outlives `'a`.
pub unsafe fn string_bytes<'a>(address: usize) -> Option<&'a [u8]> {
    let string = address as SEXP;
    // SAFETY: a string has its length in bytes.
    unsafe {
        (string != R_NaString)
            .then(|| std::slice::from_raw_parts(R_CHAR(string).cast(), Rf_xlength(string) as usize))
    }
}

pub fn items(list: &Robj) -> Vec<Robj> {
    list.as_list().expect("a list").values().collect()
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

/// What `standardised()` has put together: a matrix, and a pair of numbers for each column.
fn standard(vector: &Robj) -> Option<(SEXP, &[[f64; 2]])> {
    // SAFETY: the list has those two, and the borrow keeps them alive.
    (vector.is_list() && vector.inherits("gpurs_standardised")).then(|| unsafe {
        let [values, pairs] = [0, 1].map(|index| VECTOR_ELT(vector.get(), index));
        assert!(TYPEOF(pairs) == SEXPTYPE::REALSXP, "a double vector was expected");
        (values, slice::<f64>(pairs).as_chunks().0)
    })
}

/// An argument that stands for a matrix: a numeric vector, which may be resident or standardised,
/// or a design as `frame_design()` describes it.
pub struct Input<'a> {
    vector: &'a Robj,
    /// Those of a design.
    columns: Option<Vec<Vec<Factor<'a>>>>,
    shape: (usize, usize),
}

impl<'a> Input<'a> {
    pub fn new(vector: &'a Robj) -> Self {
        // SAFETY: the borrow keeps the list and all that it holds alive, and types are checked.
        unsafe {
            let items = |list: SEXP| {
                assert!(TYPEOF(list) == SEXPTYPE::VECSXP, "a list was expected");
                (0..Rf_xlength(list)).map(move |index| VECTOR_ELT(list, index))
            };
            let inner = standard(vector).map(|(values, _)| values);
            if let Some(matrix) = inner.or(vector.is_matrix().then(|| vector.get())) {
                let shape = (Rf_nrows(matrix) as usize, Rf_ncols(matrix) as usize);
                return Self { vector, columns: None, shape };
            }
            if !vector.is_list() {
                return Self { vector, columns: None, shape: (vector.len(), 1) };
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
            let columns = listed(items(parts[1]).map(|column| listed(items(column).map(factor))));
            Self { vector, shape: (rows, columns.len()), columns: Some(columns) }
        }
    }

    /// `None` for `NULL`.
    pub fn optional(vector: &'a Robj) -> Option<Self> {
        (!vector.is_null()).then(|| Self::new(vector))
    }

    pub fn source(&self) -> Source<'_> {
        let (rows, cols) = self.shape;
        match &self.columns {
            Some(columns) => Source::new(Data::Products(columns), rows, cols),
            None => shaped(self.vector, rows, cols),
        }
    }
}

/// A vector's values on the card, if they are there.
pub fn resident(vector: &Robj) -> Option<&Resident> {
    // SAFETY: the borrow keeps the vector alive, and nothing here asks to write.
    unsafe { altrep::resident(vector.get()) }
}

/// A numeric vector as a matrix of the given shape, whatever its own.
pub fn shaped(vector: &Robj, rows: usize, cols: usize) -> Source<'_> {
    let standard = standard(vector);
    // SAFETY: as in `resident`.
    let data = unsafe {
        let inner = standard.map_or(vector.get(), |(values, _)| values);
        altrep::resident(inner).map_or_else(|| Data::Dense(values(inner)), Data::Resident)
    };
    let source = Source::new(data, rows, cols);
    standard.map_or(source, |(_, pairs)| source.standardised(pairs))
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
        Array::Resident(values) => Ok(on_card(values, false)),
    }
}

pub fn on_card(values: Resident, is_logical: bool) -> Robj {
    let (rows, cols) = values.view().shape();
    with_dim(altrep::new(values, is_logical), rows, cols)
}
