# Wheels of libraries that only tell their versions, from a folder and from a local server.
skip_without_compiler()
skip_if(Sys.which("zip") == "", "needs zip")

# Gives the rows that describe them, with the `folder` that holds them.
fake_wheels <- function(major = 13, minor = 1, env = parent.frame()) {
  home <- fake_toolkit(major, minor)
  folder <- withr::local_tempdir(.local_envir = env)
  withr::local_dir(home)
  writeLines("The licence", "lib64/License.txt")
  writeLines("A header", "lib64/cublas.h")
  parts <- list(one = "cublas|cusolver|License", two = "cusparse|nvrtc")
  files <- file.path(folder, paste0(names(parts), "-1.0-py3-none-any.whl"))
  Map(\(file, part) utils::zip(file, dir("lib64", part, full.names = TRUE), "-q"), files, parts)
  wheels <- data.frame(major, minor, package = names(parts), file = basename(files))
  wheels[c("bytes", "sha256")] <- list(file.size(files), cli::hash_file_sha256(files))
  structure(wheels, folder = folder)
}

local_user_folder <- function(env = parent.frame()) {
  withr::local_envvar(
    R_USER_DATA_DIR = withr::local_tempdir(.local_envir = env),
    .local_envir = env
  )
}

install_quietly <- function(wheels, address = attr(wheels, "folder")) {
  suppressMessages(install_wheels(wheels, address, FALSE))
}

everything_fetched <- function() dir(cuda_folder(), recursive = TRUE, include.dirs = TRUE)

test_that("gpuInfo() suggests it, and then finds what it has unpacked", {
  local_user_folder()
  wheels <- fake_wheels()
  nowhere <- withr::local_tempdir()
  seen <- function() in_new_process(\() gpuInfo(), env = fake_cuda(9, nowhere))
  before <- seen()
  # A machine with CUDA of its own has nothing missing.
  expect_true(before$available || grepl("Run gpuInstallCuda()", before$reason, fixed = TRUE))
  folder <- install_quietly(wheels)
  expect_identical(folder, file.path(tools::R_user_dir("gpurs"), "cuda", "13"))
  expect_identical(unique(seen()$versions[-1]), "13.1")
  expect_identical(dir(cuda_folder()), "13")
  expect_identical(dir(folder, "[.](h|txt)$"), sort(c("contents.txt", "License.txt")))

  expect_message(install_wheels(wheels, nowhere, TRUE), "CUDA 13.1 is in .* already")
  file.remove(file.path(folder, "libnvrtc.so.13"))
  install_quietly(wheels)
  expect_true(file.exists(file.path(folder, "libnvrtc.so.13")))
})

test_that("it names the size and the licence, and takes nothing unasked", {
  local_user_folder()
  expect_input_error(
    gpuInstallCuda(13, tempdir()),
    "\\(\\d{3,4} MB\\).*NVIDIA's licence.*ask = FALSE"
  )
  expect_false(dir.exists(cuda_folder()))
  answering <- function(answer) {
    with_locals(
      install_wheels,
      list(
        interactive = function() TRUE,
        `::` = function(...) function(...) answer
      )
    )
  }
  wheels <- fake_wheels()
  for (answer in c(FALSE, NA)) {
    expect_message(found <- answering(answer)(wheels, attr(wheels, "folder"), TRUE), "licence")
    expect_null(found)
    expect_false(dir.exists(cuda_folder()))
  }
  suppressMessages(answering(TRUE)(wheels, attr(wheels, "folder"), TRUE))
  expect_identical(dir(cuda_folder()), "13")
})

test_that("a failure leaves what was there", {
  local_user_folder()
  install_quietly(fake_wheels(13, 0))
  before <- everything_fetched()
  wheels <- fake_wheels(13, 2)
  last <- file.path(attr(wheels, "folder"), wheels$file[2])
  file.copy(last, whole <- withr::local_tempfile())
  cat("more", file = last, append = TRUE)
  expect_input_error(install_quietly(wheels), "two-1.0.*SHA-256 differs")
  expect_identical(everything_fetched(), before)
  file.remove(last)
  expect_input_error(install_quietly(wheels), "lacks two-1.0")
  file.copy(whole, last)
  stopping <- function(message) if (startsWith(conditionMessage(message), "2 of")) stop("stopped")
  expect_error(
    suppressMessages(
      withCallingHandlers(install_wheels(wheels, dirname(last), FALSE), message = stopping)
    ),
    "stopped"
  )
  expect_identical(everything_fetched(), before)

  install_quietly(wheels)
  expect_identical(dir(file.path(cuda_folder(), "13"), "nvrtc.so.13."), "libnvrtc.so.13.2")
  withr::local_envvar(R_USER_DATA_DIR = whole)
  expect_input_error(install_quietly(wheels), "could not write to")
})

test_that("an index's links are followed", {
  skip_if(Sys.which("python3") == "", "needs python3")
  local_user_folder()
  wheels <- fake_wheels()
  root <- attr(wheels, "folder")
  links <- paste0(c("../../", "/"), wheels$file, "#sha256=0")
  for (k in 1:2) {
    dir.create(page <- file.path(root, "simple", wheels$package[k]), recursive = TRUE)
    text <- sprintf("<a href=\"old-%s\">a</a><a href=\"%s\">b</a>", wheels$file[k], links[k])
    writeLines(text, file.path(page, "index.html"))
  }
  arguments <- c("-u", "-m", "http.server", "0", "--bind", "127.0.0.1", "--directory", root)
  server <- callr::process$new("python3", arguments, stdout = "|")
  withr::defer(server$kill())
  said <- character()
  while (!length(said) && server$is_alive()) {
    server$poll_io(1000)
    said <- server$read_output_lines()
  }
  address <- sprintf(
    "http://127.0.0.1:%d/simple/",
    as.integer(sub(".* port (\\d+).*", "\\1", said))
  )
  withr::local_envvar(no_proxy = "127.0.0.1")
  expect_input_error(install_quietly(wheels, paste0(address, "none")), "could not fetch.*404")
  expect_input_error(install_quietly(replace(wheels, "file", "x.whl"), address), "does not list x")
  expect_length(everything_fetched(), 0)
  expect_true(file.exists(file.path(install_quietly(wheels, address), "libcusparse.so.12")))
  expect_identical(link_to("a.whl", address, "href=\"https://b/a.whl\""), "https://b/a.whl")
})

test_that("the version is the newest that the card runs", {
  offered <- function(capability) {
    in_new_process(
      function() tryCatch(gpuInstallCuda(address = tempdir()), error = conditionMessage),
      env = c(fake_cuda(capability, tempdir()), R_USER_DATA_DIR = tempfile())
    )
  }
  expect_match(offered(9), "CUDA 13.0's libraries")
  expect_match(offered(7), "CUDA 12.9's libraries")
  expect_match(offered(3), "cannot run CUDA 13.0 or 12.9")
  if (!nrow(gpuInfo()$devices)) {
    expect_error(gpuInstallCuda(), "driver.*give `version`", class = "gpurs_error_device")
  }
  expect_input_error(gpuInstallCuda(11), "`version` must be 12 or 13")
  expect_input_error(gpuInstallCuda(13, "no/such/folder"), "`address` must be a folder")
  expect_input_error(gpuInstallCuda(13, ask = "yes"), "`ask` must be TRUE or FALSE")

  listed <- utils::read.csv(system.file("cuda-wheels.csv", package = "gpurs"))
  expect_identical(unique(c(table(listed$major, listed$system))), 5L)
  expect_error(suitable_wheels(listed[0, ], 13), "no CUDA for this system")
})
