# Runs last. Every function of the package that a user calls becomes an entry point: its errors
# blame that call, and memory that R cannot allocate within it gives `gpurs_error_memory`.
# withGpu() is left out, since what it runs is the user's own code, and so are methods that only
# read an attribute.
local({
  package <- topenv()
  public <- ls(package, pattern = "^(gpu|cpu|choose|get)[A-Z]|[.]gpu[A-Z]")
  for (name in setdiff(public, paste0(c("dim", "dimnames", "length"), ".gpuMatrix"))) {
    assign(name, as_entry_point(get(name, package)), package)
  }
})
