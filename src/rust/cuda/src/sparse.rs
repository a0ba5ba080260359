//! Matrices in compressed rows, and cuSPARSE on them.

use crate::blas::int;
use crate::block::DeviceBlock;
use crate::context::Context;
use crate::error::Result;
use crate::loader::{Library, starting};
use crate::memory::DeviceMatrix;
use crate::routine::call;
use cudarc::cusparse::sys::{self, cudaDataType};
use std::ptr::null_mut;

const DOUBLE: cudaDataType = cudaDataType::CUDA_R_64F;
const FROM_ZERO: sys::cusparseIndexBase_t = sys::cusparseIndexBase_t::CUSPARSE_INDEX_BASE_ZERO;

/// Row `i` has the entries `starts[i]..starts[i + 1]`, whose indices are under `cols`.
pub struct CompressedRows {
    pub starts: DeviceMatrix<i32>,
    pub indices: DeviceMatrix<i32>,
    pub values: DeviceMatrix,
    pub cols: usize,
}

impl CompressedRows {
    pub fn rows(&self) -> usize {
        self.starts.block().rows() - 1
    }

    pub fn entries(&self) -> usize {
        self.values.block().rows()
    }
}

/// The descriptions of one product's operands. Each is null until it is made.
struct Descriptions(sys::cusparseSpMatDescr_t, [sys::cusparseDnVecDescr_t; 2]);

impl Drop for Descriptions {
    fn drop(&mut self) {
        // SAFETY: this is their only owner, and queued work does not read them.
        unsafe {
            if !self.0.is_null() {
                call!(Sparse, sys::cusparseDestroySpMat(self.0)).ok();
            }
            for vector in self.1.into_iter().filter(|vector| !vector.is_null()) {
                call!(Sparse, sys::cusparseDestroyDnVec(vector)).ok();
            }
        }
    }
}

impl Context<'_> {
    fn sparse(&self) -> Result<sys::cusparseHandle_t> {
        if let Some(&handle) = self.started.sparse.get() {
            return Ok(handle);
        }
        starting(|| {
            self.load(Library::Sparse)?;
            let mut handle = null_mut();
            // SAFETY: the library is loaded, and the stream lives as long as the handle.
            unsafe {
                call!(Sparse, sys::cusparseCreate(&mut handle))?;
                call!(Sparse, sys::cusparseSetStream(handle, self.started.stream.cast()))?;
            }
            Ok(*self.started.sparse.get_or_init(|| handle))
        })
    }

    /// The transpose of a matrix that has entries.
    pub fn transpose_sparse(&self, a: &CompressedRows) -> Result<CompressedRows> {
        let (handle, entries) = (self.sparse()?, a.entries());
        let to = CompressedRows {
            starts: self.matrix(a.cols + 1, 1)?,
            indices: self.matrix(entries, 1)?,
            values: self.matrix(entries, 1)?,
            cols: a.rows(),
        };
        macro_rules! convert {
            ($routine:ident, $last:expr) => {
                // SAFETY: both matrices and the workspace have the sizes that are passed.
                unsafe {
                    call!(
                        Sparse,
                        sys::$routine(
                            handle,
                            int(a.rows()),
                            int(a.cols),
                            int(entries),
                            a.values.block().start().cast(),
                            a.starts.block().start(),
                            a.indices.block().start(),
                            to.values.block().start().cast(),
                            to.starts.block().start(),
                            to.indices.block().start(),
                            DOUBLE,
                            sys::cusparseAction_t::CUSPARSE_ACTION_NUMERIC,
                            FROM_ZERO,
                            sys::cusparseCsr2CscAlg_t::CUSPARSE_CSR2CSC_ALG1,
                            $last,
                        )
                    )
                }?
            };
        }
        let mut bytes = 0;
        convert!(cusparseCsr2cscEx2_bufferSize, &mut bytes);
        let workspace = self.workspace::<u8>(bytes.max(1), 1)?;
        convert!(cusparseCsr2cscEx2, workspace.block().start().cast());
        Ok(to)
    }

    /// `y = a * x` for one column, by the algorithm that repeats bit for bit.
    pub fn spmv(&self, a: &CompressedRows, x: DeviceBlock, y: DeviceBlock) -> Result<()> {
        assert!(
            x.shape(false) == (a.cols, 1) && y.shape(false) == (a.rows(), 1),
            "spmv: shapes differ"
        );
        let (handle, mut made) = (self.sparse()?, Descriptions(null_mut(), [null_mut(); 2]));
        let (index, scalars) = (sys::cusparseIndexType_t::CUSPARSE_INDEX_32I, [1.0f64, 0.0]);
        // SAFETY: each description has the size of the memory that it names.
        unsafe {
            call!(
                Sparse,
                sys::cusparseCreateCsr(
                    &mut made.0,
                    a.rows() as i64,
                    a.cols as i64,
                    a.entries() as i64,
                    a.starts.block().start().cast(),
                    a.indices.block().start().cast(),
                    a.values.block().start().cast(),
                    index,
                    index,
                    FROM_ZERO,
                    DOUBLE,
                )
            )?;
            for (vector, block) in made.1.iter_mut().zip([x, y]) {
                call!(
                    Sparse,
                    sys::cusparseCreateDnVec(
                        vector,
                        block.rows() as i64,
                        block.start().cast(),
                        DOUBLE
                    )
                )?;
            }
        }
        macro_rules! multiply {
            ($routine:ident, $last:expr) => {
                // SAFETY: the descriptions are live, and the scalars are read during the call.
                unsafe {
                    call!(
                        Sparse,
                        sys::$routine(
                            handle,
                            sys::cusparseOperation_t::CUSPARSE_OPERATION_NON_TRANSPOSE,
                            (&raw const scalars[0]).cast(),
                            made.0,
                            made.1[0],
                            (&raw const scalars[1]).cast(),
                            made.1[1],
                            DOUBLE,
                            sys::cusparseSpMVAlg_t::CUSPARSE_SPMV_CSR_ALG2,
                            $last,
                        )
                    )
                }?
            };
        }
        let mut bytes = 0;
        multiply!(cusparseSpMV_bufferSize, &mut bytes);
        let workspace = self.workspace::<u8>(bytes.max(1), 1)?;
        multiply!(cusparseSpMV, workspace.block().start().cast());
        Ok(())
    }
}
