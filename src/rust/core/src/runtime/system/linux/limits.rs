//! The memory and the addresses that this process may still take.

use std::path::Path;
use std::sync::LazyLock;

/// The number that follows `label` at the start of a line.
fn number(text: &str, label: &str) -> Option<usize> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}

pub(super) fn read(path: impl AsRef<Path>) -> String {
    std::fs::read_to_string(path).unwrap_or_default()
}

/// Bytes that can be taken before an allocation fails or the process is ended, where known.
pub fn free_bytes() -> Option<usize> {
    let system = read("/proc/meminfo");
    let swap = number(&system, "SwapFree:").unwrap_or(0);
    let system = number(&system, "MemAvailable:").map(|available| 1024 * (available + swap));
    let group = free_in_groups(&read("/proc/self/cgroup"), Path::new("/sys/fs/cgroup"));
    [system, group, free_addresses()].into_iter().flatten().min()
}

/// The least room in the process's control groups and those above them, of either version. Slurm
/// limits the job's group, and runs the process some levels below it.
fn free_in_groups(membership: &str, mount: &Path) -> Option<usize> {
    let in_hierarchy = |line: &str| {
        let (controllers, group) = line.split_once(':')?.1.split_once(':')?;
        let (root, limit, held) = if controllers.is_empty() {
            (mount.to_owned(), "memory.max", ["anon ", "shmem "])
        } else if controllers.split(',').any(|name| name == "memory") {
            (mount.join("memory"), "memory.limit_in_bytes", ["total_rss ", "total_shmem "])
        } else {
            return None;
        };
        let in_group = |group: &Path| {
            // Version 1 spells "no limit" as a huge number.
            let limit = number(&read(root.join(group).join(limit)), "").filter(|&n| n < 1 << 60)?;
            let usage = read(root.join(group).join("memory.stat"));
            Some(limit.saturating_sub(held.iter().filter_map(|part| number(&usage, part)).sum()))
        };
        Path::new(group.trim_start_matches('/')).ancestors().filter_map(in_group).min()
    };
    membership.lines().filter_map(in_hierarchy).min()
}

/// The room under `ulimit -v` and `ulimit -d`, or `None` if neither is set.
pub fn free_addresses() -> Option<usize> {
    let under = |(resource, label)| {
        let mut limit = libc::rlimit { rlim_cur: libc::RLIM_INFINITY, rlim_max: 0 };
        // SAFETY: the call writes only `limit`.
        unsafe { libc::getrlimit(resource, &mut limit) };
        let limit = Some(limit.rlim_cur).filter(|&bytes| bytes != libc::RLIM_INFINITY)? as usize;
        Some(limit.saturating_sub(1024 * number(&read("/proc/self/status"), label)?))
    };
    [(libc::RLIMIT_AS, "VmSize:"), (libc::RLIMIT_DATA, "VmData:")]
        .into_iter()
        .filter_map(under)
        .min()
}

/// Whether addresses that are never written count against no limit.
pub fn has_spare_addresses() -> bool {
    static IS_STRICT: LazyLock<bool> =
        LazyLock::new(|| number(&read("/proc/sys/vm/overcommit_memory"), "") == Some(2));
    !*IS_STRICT && free_addresses().is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_tightest_group_counts_in_either_version() {
        let mount = std::env::temp_dir().join(format!("gpurs-groups-{}", std::process::id()));
        for (file, text) in [
            ("slurm/job/step/memory.max", "max"),
            ("slurm/job/memory.max", "1000"),
            ("slurm/job/memory.stat", "anon_thp 7\nanon 300\nfile 600\nshmem 100"),
            ("slurm/memory.max", "5000"),
            ("memory/memory.limit_in_bytes", "9223372036854771712"),
            ("memory/job/memory.limit_in_bytes", "900"),
            ("memory/job/memory.stat", "rss 1\ntotal_cache 500\ntotal_rss 400"),
        ] {
            std::fs::create_dir_all(mount.join(file).parent().unwrap()).unwrap();
            std::fs::write(mount.join(file), text).unwrap();
        }
        assert_eq!(free_in_groups("0::/slurm/job/step", &mount), Some(600));
        assert_eq!(free_in_groups("5:cpu:/slurm\n4:memory:/job/task\n0::/", &mount), Some(500));
        assert_eq!(free_in_groups("4:memory:/\n0::/other", &mount), None);
        // A container sees its own group at the root, whatever path it is told.
        assert_eq!(free_in_groups("0::/docker/1f2e", &mount.join("slurm/job")), Some(600));
        std::fs::remove_dir_all(mount).unwrap();
    }
}
