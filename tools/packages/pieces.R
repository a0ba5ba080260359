# The pieces of other people's code that a package has: the examples of each help page, the scripts
# that it installs, and the tests that Debian ships with it. Each is a list of its `code` and of the
# `folder` that it needs a copy of, if any.

example_pieces <- function(package) {
  pages <- tools::Rd_db(package)
  names(pages) <- sub("[.]Rd$", "", basename(names(pages)))
  lapply(pages, function(page) {
    file <- tempfile()
    tools::Rd2ex(page, file, commentDonttest = FALSE)
    if (file.exists(file)) list(code = parsed(file))
  })
}

parsed <- function(file) {
  text <- paste(readLines(file, warn = FALSE, encoding = "UTF-8"), collapse = "\n")
  # Numbers that are typed after scan() become its argument.
  text <- gsub("scan[(][)]\n([0-9 .\n]+)\n", "scan(text = '\\1')\n", text, useBytes = TRUE)
  tryCatch(parse(text = text, keep.source = FALSE), error = function(error) NULL)
}

script_pieces <- function(folder, kind, pattern = "", before = NULL) {
  files <- dir(folder, paste0(pattern, ".*[.][Rr]([.]gz)?$"), full.names = TRUE)
  names(files) <- sprintf("%s/%s", kind, sub("[.][Rr]([.]gz)?$", "", basename(files)))
  files <- files[!startsWith(basename(files), "testthat.")]
  lapply(files, function(file) list(code = c(before, parsed(file)), folder = folder))
}

pieces_of <- function(package) {
  shipped <- Sys.glob(sprintf("/usr/share/doc/r-*-%s/tests", tolower(package)))[1]
  unit <- file.path(shipped, "testthat")
  helpers <- lapply(unname(script_pieces(unit, "", "^(helper|setup)")), `[[`, "code")
  # Such tests expect to see a package's own functions.
  opening <- bquote({
    library(testthat)
    attach(as.list(asNamespace(.(package))), length(search()), "own", warn.conflicts = FALSE)
  })
  pieces <- c(
    example_pieces(package),
    script_pieces(system.file("scripts", package = package), "scripts"),
    script_pieces(shipped, "tests"),
    script_pieces(unit, "tests", "^test", do.call(c, c(list(as.expression(opening)), helpers)))
  )
  pieces <- Filter(function(piece) length(piece$code), pieces)
  stats::setNames(pieces, paste0(package, "::", names(pieces)))
}
