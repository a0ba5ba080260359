//! Entry points for columns that wait in files. Paths come as bytes.

use crate::boundary::call;
use crate::convert::{integers, items, reals, record, values_of};
use crate::vectors::{copy_reals, like};
use extendr_api::prelude::*;
use gpurs_core::Kind;
use gpurs_core::data::spill::{Home, Piece, append, bytes_of, join};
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

/// The `values` of some pieces, with the type and attributes of `example`. A piece has a vector or a
/// path, its codes or `NULL`, and four numbers: its first place, its count, and for a file its offset
/// and whether it is of doubles.
#[extendr]
fn native_join(pieces: Robj, example: Robj) -> Robj {
    call(|job| {
        let parts: Vec<Vec<Robj>> = items(&pieces).iter().map(items).collect();
        let pieces = parts.iter().map(|parts| {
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
        let pieces: Vec<Piece> = pieces.collect();
        let len = pieces.iter().map(|piece| piece.places.len()).sum();
        let joined =
            like(job, &example, len, |x| join(job, &pieces, x), |x| join(job, &pieces, x))?;
        Ok(record([("values", joined)]))
    })
}

extendr_module! {
    mod spill;
    fn native_append;
    fn native_join;
}
