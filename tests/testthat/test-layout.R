# The layers of R/, from the lowest. A file is in the first whose pattern its name matches, and
# any other is a fit or an operation.
layers <- c(
  foundation = paste0(
    "^(arguments|callbacks|conditions|device|extendr|forks|frames|memory|model-[disv]|random|rows)"
  ),
  stored = "^stored",
  source = "^source",
  schema = "^schema",
  blueprint = "^blueprint",
  scan = "^scan",
  fits = "^$",
  accelerate = "^(accelerate|fusion|loops|with-gpu|profile|calibrate|benchmark|zzz)"
)

test_that("no file uses a layer above its own", {
  files <- dir(test_path("..", "..", "R"), "[.]R$", full.names = TRUE)
  skip_if(!length(files), "needs the package's source")
  code <- stats::setNames(lapply(files, parse, keep.source = FALSE), basename(files))
  layer_of <- function(file) Position(\(pattern) grepl(pattern, file), layers, nomatch = 7L)
  is_definition <- function(x) is.call(x) && identical(x[[1]], quote(`<-`)) && is.symbol(x[[2]])
  defined <- lapply(code, function(x) vapply(Filter(is_definition, x), \(x) deparse(x[[2]]), ""))
  homes <- stats::setNames(rep(names(code), lengths(defined)), unlist(defined))
  expect_identical(names(homes)[duplicated(names(homes))], character())
  upward <- lapply(names(code), function(file) {
    values <- lapply(code[[file]], function(x) if (is_definition(x)) x[[3]] else x)
    used <- codetools::findGlobals(as.function(list(as.call(c(quote(`{`), values)))))
    used <- homes[intersect(used, names(homes))]
    above <- used[vapply(used, layer_of, 1L) > layer_of(file)]
    sprintf("%s uses %s of %s", file, names(above), above)
  })
  expect_identical(unlist(upward), character())
})
