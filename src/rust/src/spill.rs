//! Entry points for columns that wait in files. Paths come as bytes.

use crate::boundary::call;
use crate::convert::{integers, items, reals, record, values_of};
use crate::vectors::{copy_reals, like};
use extendr_api::prelude::*;
use gpurs_core::Kind;
use gpurs_core::data::spill::{Column, Home, Piece, append, bytes_of};
use gpurs_core::runtime::system::path_of;

/// Adds numeric or raw vectors to a file, and gives the offset of each.
#[extendr]
fn native_append(path: &[u8], vectors: Robj) -> Robj {
    call(|job| {
        let vectors = items(&vectors);
        let runs =
            vectors.iter().map(|x| x.as_raw_slice().unwrap_or_else(|| bytes_of(values_of(x))));
        let offsets = append(path_of(path), &runs.collect::<Vec<_>>()).map_err(|error| {
            Kind::HostMemory.error(format!(
                "the data fits neither in memory nor in tempdir(): {error}. \
                 Start R with TMPDIR set to a larger folder"
            ))
        })?;
        copy_reals(job, offsets.into_iter().map(|offset| offset as f64))
    })
}

/// A vector, or a list of pieces. A piece has a vector or a path, its codes or `NULL`, and four
/// numbers: its first place, its count, and for a file its offset and whether it is of doubles.
pub struct Pieces {
    whole: Robj,
    parts: Vec<Vec<Robj>>,
}

impl Pieces {
    pub fn new(whole: Robj) -> Self {
        let parts =
            if whole.is_list() { items(&whole).iter().map(items).collect() } else { vec![] };
        Self { whole, parts }
    }

    pub fn column(&self) -> Column<'_> {
        if !self.whole.is_list() {
            return values_of(&self.whole).into();
        }
        let pieces = self.parts.iter().map(|parts| {
            let &[first, count, offset, is_real] = reals(&parts[2]) else { panic!("four numbers") };
            let (offset, is_real) = (offset as u64, is_real != 0.0);
            let file = |path| Home::File { path: path_of(path), offset, is_real };
            Piece {
                home: parts[0]
                    .as_raw_slice()
                    .map_or_else(|| Home::Memory(values_of(&parts[0])), file),
                places: first as usize..(first + count) as usize,
                codes: (!parts[1].is_null()).then(|| integers(&parts[1])),
            }
        });
        Column::new(pieces.collect())
    }
}

/// The `values` of some pieces, with the type and attributes of `example`.
#[extendr]
fn native_join(pieces: Robj, example: Robj) -> Robj {
    call(|job| {
        let pieces = Pieces::new(pieces);
        let column = pieces.column();
        let of_reals = |to: &mut [f64]| column.read_all(job, to);
        let joined = like(job, &example, column.rows(), of_reals, |to| column.read_all(job, to))?;
        Ok(record([("values", joined)]))
    })
}

/// Removes what it can of some files, on all threads: giving their pages back takes a while.
#[extendr]
fn native_remove(paths: Robj) -> Robj {
    call(|job| {
        let paths = items(&paths);
        let paths: Vec<&[u8]> = paths.iter().filter_map(Robj::as_raw_slice).collect();
        job.each(paths.into_iter(), |_, path| {
            std::fs::remove_file(path_of(path)).ok();
            Ok(())
        })?;
        Ok(().into())
    })
}

extendr_module! {
    mod spill;
    fn native_append;
    fn native_join;
    fn native_remove;
}
