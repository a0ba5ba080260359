#' Base R's answers, computed on the GPU
#'
#' Call [useGpu()] at the top of a script, or put `gpu` in front of a function,
#' to get the same objects sooner. Small work runs on the CPU and large work on
#' the GPU, if there is one.
#'
#' @section Options:
#' Each of the first four falls back on an environment variable.
#'
#' * `gpurs.device` (`GPURS_DEVICE`): `"auto"`, the default; `"cpu"`; or
#'   `"gpu"`, which raises an error rather than use the CPU.
#' * `gpurs.float64` (`GPURS_FLOAT64`): `"auto"`, the default; `"native"`; or
#'   `"emulated"`. See below.
#' * `gpurs.threads` (`GPURS_THREADS`): CPU threads, by default all that are
#'   available, up to `OMP_THREAD_LIMIT`. A tuned BLAS has its own setting.
#' * `gpurs.memory` (`GPURS_MEMORY`): the most bytes of GPU memory to hold in
#'   matrices. NVIDIA's libraries take their workspaces on top of this. It also
#'   bounds what [gpuGlmMany()] keeps of a batch on the host.
#' * `gpurs.fork`: whether forked copies of R may read large files and share long loops. See
#'   [gpuChunkedFit] and [useGpu()].
#' * `gpurs.progress`: whether work that lasts over two seconds shows a
#'   progress bar. The default is [interactive()].
#'
#' @section Cards with slow float64:
#' Most rented cards do float64 at a 64th of float32's rate. With compute
#' capability 8.0 and CUDA 13.0 update 2 or later, they can emulate it at full
#' accuracy on their integer tensor cores. That covers matrix products, and so
#' most of the work in solves, Cholesky, LU and QR factors and model fits, but
#' not eigenvalues or distances.
#'
#' `"auto"` emulates each product whose shape makes that faster, judging from
#' timings of the card that are taken once and kept. `"emulated"` emulates all
#' that it can. Either way, a product with missing or infinite values or with
#' very widely spread exponents runs natively, and so does everything where
#' [gpuInfo()] says that emulation is not possible. [gpuLastRun()] tells how much
#' was emulated.
#'
#' @section Errors:
#' Every error has class `gpurs_error` and one of `gpurs_error_input`,
#' `gpurs_error_singular`, `gpurs_error_memory` and `gpurs_error_device`, or
#' `gpurs_error_internal` for a bug in the package. Interrupts and the errors of
#' [setTimeLimit()] arrive as R's own.
#'
#' An error also carries the facts of its message as fields, where it has any:
#'
#' * Input: the `argument` and its `choices`, the `shapes` that do not conform,
#'   the `places` of bad rows or columns, and for files the `place`, `line`,
#'   `column` and `text`.
#' * Singular: the `pivot`, `rcond`, `rank`, the `order` of a minor, and the
#'   `aliased` columns.
#' * Memory: the `bytes` that were needed.
#'
#' Under `"auto"`, work that does not fit on the GPU moves to the CPU, and so
#' does work that meets a GPU fault, with a warning.
#'
#' @useDynLib gpurs, .registration = TRUE
#' @importFrom methods Math Math2 new Ops setClass setMethod show
#' @importFrom stats add1 anova coef confint cov drop1 extractAIC family fitted formula logLik
#' @importFrom stats model.frame nobs prcomp predict profile residuals sigma update vcov weights
#' @keywords internal
"_PACKAGE"
