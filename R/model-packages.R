# What the methods for other packages' generics share.

method_of <- function(package, generic, class) {
  utils::getS3method(generic, class, envir = asNamespace(package))
}

as_tibble <- function(table) `class<-`(table, c("tbl_df", "tbl", "data.frame"))

# A table of coefficients as broom gives it.
as_tidy <- function(table, exponentiate) {
  if (check_flag(exponentiate, "exponentiate")) {
    on_link <- intersect(c("estimate", "conf.low", "conf.high"), names(table))
    table[on_link] <- exp(table[on_link])
  }
  as_tibble(table)
}
