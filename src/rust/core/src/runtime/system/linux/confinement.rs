//! Keeps a fork from changing anything but its own memory, and from relying on what its parent may
//! change unseen. A fork that tries is ended, with no error that its code could catch.

use super::forks::Tasks;
use crate::runtime::system::obstacle::{Obstacle, give_up};
use std::sync::OnceLock;

struct Rules {
    /// The one descriptor that may be written.
    answers: i32,
    /// The folders that may be read, each with its last slash.
    folders: Vec<Vec<u8>>,
}

static RULES: OnceLock<Rules> = OnceLock::new();

pub fn is_confined() -> bool {
    RULES.get().is_some()
}

pub const CAN_CONFINE: bool = cfg!(all(target_env = "gnu", target_arch = "x86_64"));

/// From now on this fork may write only answers to `tasks`, read only in `folders`, and run no
/// code of the `libraries`.
pub fn confine(tasks: &Tasks, folders: &[&[u8]], libraries: &[&[u8]]) {
    let folders = folders.iter().map(|&folder| [folder, b"/"].concat()).collect();
    RULES.get_or_init(|| Rules { answers: tasks.descriptor(), folders });
    super::crowding::refuse_crowding();
    if !super::imports::disable_code(libraries) || !filter::install(tasks.descriptor()) {
        give_up(Obstacle::System);
    }
}

#[cfg(not(all(target_env = "gnu", target_arch = "x86_64")))]
mod filter {
    pub fn install(_: i32) -> bool {
        false
    }
}

/// A seccomp filter lets through the system calls that touch only the process. A signal's handler
/// judges the others by their arguments, and makes those that it allows.
#[cfg(all(target_env = "gnu", target_arch = "x86_64"))]
mod filter {
    use super::{Obstacle, RULES, Rules, give_up};
    use libc::*;
    use std::ffi::CStr;

    /// As the sixth argument, which none of the calls that are judged has, this lets a call through.
    const PASS: u32 = 0x6770_7573;

    #[rustfmt::skip]
    const PRIVATE_CALLS: [c_long; 37] = [
        SYS_mmap, SYS_munmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_brk, SYS_mbind, SYS_futex,
        SYS_sched_yield, SYS_sched_getaffinity, SYS_getcpu, SYS_exit, SYS_exit_group,
        SYS_rt_sigprocmask, SYS_rt_sigaction, SYS_rt_sigreturn, SYS_sigaltstack,
        SYS_set_robust_list, SYS_rseq, SYS_restart_syscall, SYS_clock_gettime, SYS_gettimeofday,
        SYS_time, SYS_times, SYS_getrusage, SYS_getpid, SYS_gettid, SYS_getuid, SYS_geteuid,
        SYS_getrandom, SYS_sysinfo, SYS_uname, SYS_getcwd, SYS_close, SYS_fstat, SYS_getdents64,
        SYS_fcntl,
    ];

    fn program() -> Vec<sock_filter> {
        const X86_64: u32 = 0xc000_003e;
        let step = |code: u32, k, jt, jf| sock_filter { code: code as u16, jt, jf, k };
        // The offsets are those of `seccomp_data`.
        let load = |offset| step(BPF_LD | BPF_W | BPF_ABS, offset, 0, 0);
        let skip_unless = |test, k, count| step(BPF_JMP | test | BPF_K, k, 0, count);
        let give = |action| step(BPF_RET | BPF_K, action, 0, 0);
        let (allow, refer) = (give(SECCOMP_RET_ALLOW), give(SECCOMP_RET_TRAP));
        let mut steps = vec![load(4), step(BPF_JMP | BPF_JEQ | BPF_K, X86_64, 1, 0), refer];
        steps.extend([load(56), skip_unless(BPF_JEQ, PASS, 1), allow, load(0)]);
        for number in PRIVATE_CALLS {
            steps.extend([skip_unless(BPF_JEQ, number as u32, 1), allow]);
        }
        // Threads may start. Without the newer call, the C library uses one whose flags can be seen.
        let absent = give(SECCOMP_RET_ERRNO | ENOSYS as u32);
        steps.extend([skip_unless(BPF_JEQ, SYS_clone3 as u32, 1), absent]);
        steps.extend([skip_unless(BPF_JEQ, SYS_clone as u32, 3), load(16)]);
        steps.extend([skip_unless(BPF_JSET, CLONE_THREAD as u32, 1), allow, refer]);
        steps
    }

    /// Whether a path is in one of the folders, or leads to one.
    fn is_installed(rules: &Rules, path: c_long) -> bool {
        // SAFETY: the call that is judged takes a path here. A bad one ends the fork.
        let path = unsafe { CStr::from_ptr(path as *const c_char) }.to_bytes();
        let is_near = |folder: &Vec<u8>| path.starts_with(folder) || folder.starts_with(path);
        rules.folders.iter().any(is_near) && !path.windows(4).any(|part| part == b"/../")
    }

    #[allow(non_upper_case_globals, reason = "the C library's names")]
    fn is_harmless(rules: &Rules, number: c_long, [first, second, third, ..]: [c_long; 5]) -> bool {
        let only_reads = |flags: c_long| flags as c_int & (O_ACCMODE | O_CREAT | O_TRUNC) == 0;
        match number {
            SYS_read | SYS_pread64 | SYS_lseek => first as c_int > STDERR_FILENO,
            SYS_pwrite64 => first as c_int == rules.answers,
            SYS_prlimit64 => third == 0,
            SYS_ioctl => [TCGETS, TIOCGWINSZ].contains(&(second as c_ulong)),
            SYS_open => only_reads(second) && is_installed(rules, first),
            SYS_openat => only_reads(third) && is_installed(rules, second),
            SYS_stat | SYS_lstat | SYS_access | SYS_readlink => is_installed(rules, first),
            SYS_newfstatat | SYS_statx | SYS_readlinkat | SYS_faccessat | SYS_faccessat2 => {
                is_installed(rules, second)
            }
            _ => false,
        }
    }

    unsafe extern "C" fn judge(_: c_int, _: *mut siginfo_t, context: *mut c_void) {
        // SAFETY: the system gives the registers of the call, which is then made as it was meant.
        unsafe {
            let registers = &mut (*context.cast::<ucontext_t>()).uc_mcontext.gregs;
            let number = registers[REG_RAX as usize];
            let given = [REG_RDI, REG_RSI, REG_RDX, REG_R10, REG_R8].map(|r| registers[r as usize]);
            if !RULES.get().is_some_and(|rules| is_harmless(rules, number, given)) {
                give_up(Obstacle::System);
            }
            let ([a, b, c, d, e], before) = (given, *__errno_location());
            let result = syscall(number, a, b, c, d, e, c_long::from(PASS));
            let error = __errno_location().replace(before);
            registers[REG_RAX as usize] = if result == -1 { -c_long::from(error) } else { result };
        }
    }

    extern "C" fn leave(signal: c_int) {
        give_up(if signal == SIGSEGV { Obstacle::Library } else { Obstacle::Failure })
    }

    pub fn install(answers: c_int) -> bool {
        // An open file's position is shared with the parent.
        let open: Vec<c_int> = (std::fs::read_dir("/proc/self/fd").into_iter().flatten())
            .filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok())
            .collect();
        let mut steps = program();
        let program = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
        // SAFETY: nothing that holds one of the descriptors runs again, each handler takes what the
        // system gives, and the program outlives its call.
        unsafe {
            open.iter().filter(|&&n| n > STDERR_FILENO && n != answers).for_each(|&n| _ = close(n));
            let handle = |signal, handler: *const (), flags| {
                let mut action: sigaction = std::mem::zeroed();
                (action.sa_sigaction, action.sa_flags) = (handler.addr(), flags);
                sigaction(signal, &action, std::ptr::null_mut()) == 0
            };
            let fatal = [SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGABRT, SIGINT, SIGUSR1, SIGUSR2];
            let no_core = rlimit { rlim_cur: 0, rlim_max: 0 };
            !open.is_empty()
                && fatal.into_iter().all(|signal| handle(signal, leave as *const (), SA_ONSTACK))
                && handle(SIGSYS, judge as *const (), SA_SIGINFO)
                && setrlimit(RLIMIT_CORE, &no_core) == 0
                && prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0
                && prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &raw const program) == 0
        }
    }
}
