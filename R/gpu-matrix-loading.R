# What must be done for a gpuMatrix once both gpurs and Matrix have loaded.

# These generics of Matrix take any S4 object for one of their own, so they are given the values.
introduce_to_matrix <- function(...) {
  tables <- new.env(parent = topenv())
  tables$.packageName <- "gpurs"
  for (name in c("band", "isDiagonal", "isTriangular", "skewpart", "symmpart", "tril", "triu")) {
    # callGeneric() looks for it by name, and Matrix need not be attached.
    generic <- assign(name, getExportedValue("Matrix", name), tables)
    first <- as.name(generic@signature[[1L]])
    steps <- bquote({
      .(first) <- on_host(.(first))
      methods::callGeneric()
    })
    setMethod(generic, "gpuMatrix", as.function(c(formals(generic), steps), tables), tables)
  }
  as_matrix <- function(from) methods::as(on_host(from), "Matrix")
  for (from in c("gpuDenseMatrix", "gpuSingleMatrix")) {
    methods::setAs(from, "Matrix", as_matrix, where = tables)
  }
}
