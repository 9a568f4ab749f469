//! The sandbox's own tests again, on Debian's kernels. Each boots in QEMU, with no network and no need of KVM.
#![cfg(all(target_os = "linux", target_arch = "x86_64"))]

mod delegation;
mod guest;

/// Emulation is some twenty times slower, so these are the tests that lean most on the kernel.
const TESTS: &[&str] = &[
    "sandbox::prying::every_attempt_is_stopped_whoever_runs_gauntlet",
    "sandbox::roots::an_image_with_no_etc_tmp_dev_or_proc_runs_and_is_never_written_to",
    "sandbox::roots::removing_a_folder_of_an_image_works_or_the_report_says_why_not",
    "sandbox::watching::links_renames_and_cleaning_up_hide_nothing_and_ordinary_work_raises_no_alarm",
    "sandbox::egress::what_a_raw_connection_carries_is_read",
    "sandbox::containers::each_process_has_its_own_folder_for_as_long_as_it_lives",
    "sandbox::cgroups::cpus_are_held",
];

fn only_in_a_guest() {
    delegation::memory_is_held_in_a_delegated_cgroup_which_is_left_as_it_was();
    crate::sandbox::prying::every_attempt_succeeds_without_a_sandbox();
}

#[test]
fn linux_6_1() {
    guest::run("6.1", TESTS, only_in_a_guest);
}

#[test]
fn linux_6_12() {
    guest::run("6.12", TESTS, only_in_a_guest);
}
