//! Compiles every variant of every kernel for the architectures given, such as `75 90`.
//! This needs NVRTC but no GPU.

use gpurs_cuda::{Platform, Program, compile};
use std::process::ExitCode;

fn main() -> ExitCode {
    let (mut compiled, mut failed) = (0, 0);
    for architecture in std::env::args().skip(1) {
        let architecture: i32 = architecture.parse().expect("an architecture is a number");
        for program in Program::all() {
            match compile(program, Platform { driver: 13, architecture }) {
                Ok(_) => compiled += 1,
                Err(error) => {
                    eprintln!("{program:?} for sm_{architecture}: {error}");
                    failed += 1;
                }
            }
        }
    }
    println!("{compiled} kernel programs compiled, {failed} did not");
    if compiled > 0 && failed == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE }
}
