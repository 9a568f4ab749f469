//! What to change when the kernel refuses a step. It answers most refusals with the same error, so the cause has to be
//! read off the host's settings.

use std::fs;

pub fn for_this_host() -> String {
    given(|path| fs::read_to_string(path).ok())
}

/// Whether something is mounted over a part of `/proc`, as in a container. The kernel then mounts no new one.
pub fn proc_is_masked() -> bool {
    masks_proc(&fs::read_to_string("/proc/self/mountinfo").unwrap_or_default())
}

fn masks_proc(mounts: &str) -> bool {
    // The kernel keeps these two empty for the purpose.
    let is_mask = |at: &str| at.starts_with("/proc/") && !["/proc/sys/fs/binfmt_misc", "/proc/fs/nfsd"].contains(&at);
    mounts.lines().filter_map(|mount| mount.split(' ').nth(4)).any(is_mask)
}

fn given(read: impl Fn(&str) -> Option<String>) -> String {
    let text = |path: &str| read(path).unwrap_or_default();
    let is = |setting: &str, value: &str| text(&format!("/proc/sys/{setting}")).trim() == value;
    let in_container = masks_proc(&text("/proc/self/mountinfo"))
        || ["/.dockerenv", "/run/.containerenv"].iter().any(|mark| read(mark).is_some());
    let filtered = text("/proc/self/status").lines().any(|line| line == "Seccomp:\t2");
    let profile = read("/proc/self/attr/apparmor/current").unwrap_or_else(|| text("/proc/self/attr/current"));
    // Ubuntu gives this profile to a process that had none, once it makes a user namespace.
    let confined = profile.contains("(enforce)") && !profile.starts_with("unprivileged_userns");

    let remedy = if is("user/max_user_namespaces", "0") {
        "User namespaces are switched off here. Allow them with `sysctl user.max_user_namespaces=15000`"
    } else if is("kernel/unprivileged_userns_clone", "0") {
        "User namespaces are for root only here. Allow them with `sysctl kernel.unprivileged_userns_clone=1`"
    } else if in_container && (filtered || confined) {
        return for_container(filtered, confined);
    } else if is("kernel/apparmor_restrict_unprivileged_userns", "1") {
        "AppArmor restricts user namespaces here, as it does from Ubuntu 24.04 on. Give gauntlet a profile with \
         `userns,` or run `sysctl kernel.apparmor_restrict_unprivileged_userns=0` on the host"
    } else if filtered {
        "Gauntlet itself runs under a seccomp filter, which may forbid this. In Docker, add \
         `--security-opt seccomp=unconfined`; under systemd, drop `RestrictNamespaces=` and `SystemCallFilter=`"
    } else {
        "The native sandbox needs Linux 5.14 or later with user namespaces and overlayfs, outside any chroot, and \
         room under the `user.max_*_namespaces` sysctls. Otherwise choose another back end with `--backend`"
    };
    remedy.into()
}

/// Names only the profiles that are in force.
fn for_container(filtered: bool, confined: bool) -> String {
    let profiles = [(filtered, "seccomp", "seccomp"), (confined, "AppArmor", "appArmor")];
    let each = |separator: &str, word: fn(&str, &str) -> String| {
        let words = profiles.iter().filter(|(applies, ..)| *applies).map(|(_, name, field)| word(name, field));
        words.collect::<Vec<_>>().join(separator)
    };
    format!(
        "This container's {} forbids it. It needs no capability, no root and no privileged mode, only this:\n\
         Docker: `{}`\n\
         GitLab's Docker runner: `security_opt = [{}]` under `[runners.docker]` in config.toml\n\
         Kubernetes: `{}` in the container's `securityContext`",
        each(" or ", |name, _| format!("{name} profile")),
        each(" ", |name, _| format!("--security-opt {}=unconfined", name.to_lowercase())),
        each(", ", |name, _| format!("\"{}:unconfined\"", name.to_lowercase())),
        each("` and `", |_, field| format!("{field}Profile: {{type: Unconfined}}")),
    )
}

#[cfg(test)]
mod tests {
    const MASKED: (&str, &str) = ("/proc/self/mountinfo", "9 8 0:5 /null /proc/kcore rw - tmpfs tmpfs rw\n");
    const FILTERED: (&str, &str) = ("/proc/self/status", "Name:\tgauntlet\nSeccomp:\t2\n");
    const CONFINED: (&str, &str) = ("/proc/self/attr/current", "docker-default (enforce)\n");
    const UBUNTU: (&str, &str) = ("/proc/sys/kernel/apparmor_restrict_unprivileged_userns", "1\n");

    fn given(files: &[(&str, &str)]) -> String {
        super::given(|path| files.iter().find(|(name, _)| *name == path).map(|(_, content)| content.to_string()))
    }

    #[test]
    fn each_known_cause_has_its_own_remedy() {
        let automount = ("/proc/self/mountinfo", "9 8 0:5 / /proc/sys/fs/binfmt_misc rw - autofs x rw\n");
        for (files, remedy) in [
            (&[UBUNTU][..], "apparmor_restrict_unprivileged_userns=0"),
            (&[UBUNTU, MASKED, (CONFINED.0, "unprivileged_userns (enforce)\n")], "userns=0` on the host"),
            (&[("/proc/sys/kernel/unprivileged_userns_clone", "0\n")], "unprivileged_userns_clone=1"),
            (&[automount, FILTERED], "under systemd"),
            (&[("/.dockerenv", ""), FILTERED], "Kubernetes"),
            (&[MASKED], "Linux 5.14"),
        ] {
            assert!(given(files).contains(remedy), "{files:?}: {}", given(files));
        }
    }

    #[test]
    fn a_container_is_told_to_lift_only_what_is_in_force() {
        let [seccomp, apparmor, both] =
            [&[MASKED, FILTERED][..], &[MASKED, CONFINED], &[MASKED, FILTERED, CONFINED]].map(given);
        assert!(seccomp.contains("`seccompProfile: {type: Unconfined}`") && !seccomp.contains("rmor"), "{seccomp}");
        assert!(apparmor.contains("`appArmorProfile: {type: Unconfined}`") && !apparmor.contains("seccomp"));
        assert!(both.contains("`--security-opt seccomp=unconfined --security-opt apparmor=unconfined`"), "{both}");
        assert!(both.contains(r#"`security_opt = ["seccomp:unconfined", "apparmor:unconfined"]`"#), "{both}");
    }
}
