use std::{fs, process::Child};

use rustix::process::{Pid, Signal, kill_process};

/// How many processes have `word` in their command line.
pub fn processes_with(word: &str) -> usize {
    let lines =
        fs::read_dir("/proc").unwrap().flatten().filter_map(|entry| fs::read(entry.path().join("cmdline")).ok());
    lines.filter(|line| memchr::memmem::find(line, word.as_bytes()).is_some()).count()
}

pub fn send(child: &Child, signal: Signal) {
    kill_process(Pid::from_child(child), signal).unwrap();
}
