library(testthat)
library(gpurs)

test_check("gpurs")
