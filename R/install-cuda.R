#' Fetch CUDA's libraries
#'
#' A GPU needs NVIDIA's driver and five of CUDA's libraries. If [gpuInfo()] finds
#' only the driver, this fetches the libraries from NVIDIA's own Python wheels. It
#' needs neither Python nor an administrator's rights.
#'
#' The download is about 0.9 GB for CUDA 13 and 1.4 GB for CUDA 12, and unpacks to
#' 1.2 and 2.1 GB. Each file must have the SHA-256 that gpurs lists for it. Until
#' all are unpacked, nothing is installed or replaced. They go in the folder `cuda`
#' under `tools::R_user_dir("gpurs")`. To remove them, delete that folder.
#'
#' The libraries are under [NVIDIA's licence](https://docs.nvidia.com/cuda/eula/),
#' not gpurs's. A copy of it is put beside them.
#'
#' @param version CUDA's major version, 12 or 13. By default the newest that the
#'   driver and the card can run. Give it on a machine without them, as when building
#'   an image.
#' @param address A Python package index in the "simple" format, or a folder that
#'   holds the wheels. `system.file("cuda-wheels.csv", package = "gpurs")` lists them.
#' @param ask Whether to ask first. `FALSE` accepts NVIDIA's licence.
#' @return The folder of the libraries, invisibly, or `NULL` if you decline.
#' @examples
#' \dontrun{
#' gpuInstallCuda()
#' }
#' @export
gpuInstallCuda <- function(version = NULL, address = "https://pypi.org/simple", ask = TRUE) {
  entry_point({
    ask <- check_flag(ask, "ask")
    is_text <- is.character(address) && length(address) == 1L && !is.na(address)
    if (!is_text || !(dir.exists(address) || grepl("^https?://", address))) {
      abort_argument("address", "must be a folder that exists, or begin with http:// or https://")
    }
    listed <- utils::read.csv(system.file("cuda-wheels.csv", package = "gpurs"))
    invisible(install_wheels(suitable_wheels(listed, version), address, ask))
  })
}

cuda_folder <- function() file.path(path.expand(tools::R_user_dir("gpurs")), "cuda")

# The rows for this system, of one version. The newest are `listed` first.
suitable_wheels <- function(listed, version) {
  system <- paste(tolower(Sys.info()[["sysname"]]), R.version$arch)
  wheels <- listed[listed$system == system, ]
  if (!nrow(wheels)) {
    abort("device", "NVIDIA has no CUDA for this system (", system, "). gpurs uses the CPU")
  }
  if (!is.null(version)) {
    check_number(version, "version", version %in% wheels$major, "12 or 13")
    return(wheels[wheels$major == version, ])
  }
  problems <- checked(native_info(FALSE))$problems
  if (length(problems)) {
    abort("device", problems[1L], ". To fetch the libraries all the same, give `version`")
  }
  runs <- checked(native_runs_cuda(wheels$major, wheels$minor))
  if (!any(runs)) {
    known <- paste(unique(paste0(wheels$major, ".", wheels$minor)), collapse = " or ")
    abort("device", "this card and its driver cannot run CUDA ", known, ", which gpurs can fetch")
  }
  wheels[wheels$major == wheels$major[runs][1L], ]
}

install_wheels <- function(wheels, address, ask) {
  folder <- file.path(cuda_folder(), wheels$major[1L])
  name <- paste0("CUDA ", wheels$major[1L], ".", wheels$minor[1L])
  if (has_wheels(folder, wheels)) {
    message(name, " is in ", folder, " already.")
    return(folder)
  }
  offer <- sprintf(
    "This fetches %s's libraries (%.0f MB) from %s into %s.\nThey are under NVIDIA's licence: %s",
    name,
    sum(wheels$bytes) / 1e6,
    address,
    folder,
    "https://docs.nvidia.com/cuda/eula/"
  )
  if (ask && !interactive()) {
    abort_input(offer, "\nR cannot ask here. To agree, call gpuInstallCuda(ask = FALSE)")
  }
  message(offer)
  if (ask && !isTRUE(utils::askYesNo("Do you accept it, and want to go on?", FALSE))) {
    return(NULL)
  }
  # Only a process that was killed leaves its draft behind.
  drafts <- dir(cuda_folder(), "^draft", full.names = TRUE)
  unlink(drafts[difftime(Sys.time(), file.mtime(drafts), units = "days") > 1], TRUE)
  draft <- tempfile("draft", cuda_folder())
  on.exit(unlink(draft, TRUE))
  new <- file.path(draft, "new")
  failing_as(paste("could not write to", cuda_folder()), dir.create(new, recursive = TRUE))
  for (k in seq_len(nrow(wheels))) {
    message(sprintf("%d of %d: %s", k, nrow(wheels), wheels$file[k]))
    unpack_wheel(fetch_wheel(wheels[k, ], address, file.path(draft, "wheel")), new)
  }
  files <- dir(new)
  writeLines(c(wheels$sha256, files), file.path(new, "contents.txt"))
  replace_folder(folder, new, file.path(draft, "old"))
  message(name, " is installed. Restart R, and gpuInfo() will find it.")
  folder
}

has_wheels <- function(folder, wheels) {
  record <- file.path(folder, "contents.txt")
  lines <- if (file.exists(record)) readLines(record)
  files <- setdiff(lines, wheels$sha256)
  all(wheels$sha256 %in% lines) && all(file.exists(file.path(folder, files)))
}

# R tells why a download or a file failed in its last warning.
failing_as <- function(what, expr) {
  cause <- NULL
  keep <- function(warning) {
    cause <<- conditionMessage(warning)
    tryInvokeRestart("muffleWarning")
  }
  failed <- function(error) cause <<- cause %or% conditionMessage(error)
  tryCatch(withCallingHandlers(expr, warning = keep), error = failed)
  if (!is.null(cause)) {
    abort_input(what, ": ", cause)
  }
}

# Gives a file that has been checked: the folder's own, or else `copy`.
fetch_wheel <- function(wheel, address, copy) {
  if (dir.exists(address)) {
    copy <- file.path(address, wheel$file)
    if (!file.exists(copy)) {
      abort_input("the folder ", address, " lacks ", wheel$file)
    }
  } else {
    page <- paste0(sub("/+$", "", address), "/", wheel$package, "/")
    download(page, copy, is_quiet = TRUE)
    download(link_to(wheel$file, page, readLines(copy, warn = FALSE)), copy, is_quiet = FALSE)
  }
  if (!identical(cli::hash_file_sha256(copy), wheel$sha256)) {
    abort_input(wheel$file, " from ", address, " is damaged or not NVIDIA's: its SHA-256 differs")
  }
  copy
}

download <- function(url, file, is_quiet) {
  force(url)
  # R's limit is for the whole download, and is a minute by default.
  before <- options(timeout = max(getOption("timeout"), 6 * 3600))
  on.exit(options(before))
  failing_as(
    paste("could not fetch", url),
    utils::download.file(url, file, quiet = is_quiet, mode = "wb")
  )
}

# The address of a file that the `page` of an index, which has these `lines`, links to.
link_to <- function(file, page, lines) {
  links <- unlist(regmatches(lines, gregexpr("(?<=href=\")[^\"#]+", lines, perl = TRUE)))
  link <- links[sub(".*/", "", links) == file][1L]
  if (is.na(link)) {
    abort_input("the index at ", page, " does not list ", file)
  }
  if (grepl("^https?://", link)) {
    link
  } else {
    paste0(if (startsWith(link, "/")) sub("^(https?://[^/]+).*", "\\1", page) else page, link)
  }
}

# Only the libraries and the licence are of use. NVRTC's other build is not.
unpack_wheel <- function(wheel, folder) {
  listed <- utils::unzip(wheel, list = TRUE)
  is_wanted <- grepl("[.](dll|so[.0-9]*)$|/License[.]txt$", listed$Name)
  listed <- listed[is_wanted & !grepl("[.]alt[.]", listed$Name), ]
  failing_as(paste("could not unpack into", cuda_folder()), {
    utils::unzip(wheel, listed$Name, junkpaths = TRUE, exdir = folder)
    if (!identical(file.size(file.path(folder, basename(listed$Name))), listed$Length)) {
      stop("a file is incomplete. The disk may be full")
    }
  })
}

# What was in the `folder` ends at `old`, or back in its place.
replace_folder <- function(folder, new, old) {
  on.exit(if (!dir.exists(folder) && dir.exists(old)) file.rename(old, folder))
  failing_as(paste("could not replace", folder), {
    if (dir.exists(folder)) {
      file.rename(folder, old)
    }
    file.rename(new, folder)
  })
}
