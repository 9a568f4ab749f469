//! A throw-away machine that runs this very test binary.

use std::{fs, path::Path, process::Command};

use crate::support::{Project, have, have_program, succeeds};

/// Set only by the guest's first process.
const INSIDE: &str = "GAUNTLET_TEST_IN_GUEST";

/// Boots the kernel that `.ci/setup.d/kernels.sh` unpacked, and there runs `tests` and the calling test, which does
/// `inside`.
pub fn run(version: &str, tests: &[&str], inside: fn()) {
    if let Ok(booted) = std::env::var(INSIDE) {
        assert!(booted.starts_with(&format!("{version}.")), "{booted}");
        return inside();
    }
    let kernels = Path::new(&std::env::var_os("TOOLS").unwrap_or_default()).join("kernels");
    let (kernel, root) = (kernels.join(version), kernels.join("root.img"));
    let wanted = format!("Linux {version}, from .ci/setup.d/kernels.sh");
    if !have(&wanted, kernel.join("vmlinuz").exists() && root.exists()) || !have_program("qemu-system-x86_64") {
        return;
    }

    let caller = std::thread::current().name().unwrap().to_owned();
    let (this, gauntlet) = (std::env::current_exe().unwrap(), env!("CARGO_BIN_EXE_gauntlet"));
    let command = format!("{this:?} --test-threads 1 --exact {} {caller}", tests.join(" "));
    let work = Project::new().file("initrd/init", include_str!("../../fixtures/kernels/init.sh"));
    work.write("initrd/job", command);
    let pack = r#"cd initrd; cp /bin/busybox .; cp -r "$1/modules" .; chmod +x init
                  find . | cpio --quiet -o -H newc > ../initrd.cpio; tar -cf ../programs.tar "$2" "$3""#;
    succeeds(work.tool("sh").args(["-ec", pack, "sh"]).arg(&kernel).arg(&this).arg(gauntlet));

    let mut qemu = Command::new("timeout");
    qemu.current_dir(work.path("")).args(["--foreground", "900", "qemu-system-x86_64", "-accel", "tcg", "-m", "1536"]);
    qemu.args(["-nodefaults", "-display", "none", "-no-reboot", "-nic", "none", "-serial", "file:console"]);
    qemu.args(["-initrd", "initrd.cpio", "-kernel"]).arg(kernel.join("vmlinuz"));
    qemu.args(["-append", "console=ttyS0 quiet panic=-1 mitigations=off init_on_alloc=0 norandmaps syscall.x32=y"]);
    for disk in [root.to_str().unwrap(), "programs.tar"] {
        qemu.args(["-drive", &format!("file={disk},format=raw,if=virtio,snapshot=on")]);
    }
    let ended = qemu.output().unwrap();
    let console = String::from_utf8_lossy(&fs::read(work.path("console")).unwrap_or_default()).into_owned();
    println!("{console}");
    let passed = format!("test result: ok. {} passed; 0 failed", tests.len() + 1);
    assert!(console.contains(&passed) && !console.contains("SKIPPED"), "{ended:?}");
}
