//! Images as roots: their users, their missing folders and their links.

use serde_json::json;

use super::{Caller, all_pass, broke, gives};
use crate::{
    images::craft::{Image, Tar, have_busybox},
    support::Project,
};

/// A project whose probe passes if the shell command `say` prints `expected` in the image.
fn project(image: &Image, policy: &str, say: &str, expected: &str) -> Project {
    let probe = gives("look", "Go on.", expected);
    let project = Project::new().plan(&format!(
        r#"policy "p" {policy}
        sandbox "agent" {{ image "oci:image"; policy "p"; env SAY={say:?}; }}
        suite "s" {{ sandbox "agent"; {probe} }}"#
    ));
    image.write(&project, "image");
    project
}

#[test]
fn an_image_with_no_etc_tmp_dev_or_proc_runs_and_is_never_written_to() {
    if !have_busybox() {
        return;
    }
    let image = Image::agent().layer(Tar::default().file("data/seed", "seed")).with("WorkingDir", json!("/not/there"));
    let say = "echo marker-$((6 * 7)) >> /data/seed; echo x > /tmp/x; (echo x > /x) 2>/dev/null; echo $(id -u) $PWD $(cat /data/seed /tmp/x /x 2>/dev/null)";
    for caller in Caller::all() {
        let project = project(&image, r#"{ read-write "/tmp" "/data"; }"#, say, "0 /not/there seedmarker-42 x");
        let sandbox = &all_pass(caller.apply(&project)).node("s")["sandbox"];
        assert!(
            sandbox["isolated"] == !caller.leaves_only_root()
                && sandbox["digest"].as_str().unwrap().starts_with("sha256:")
        );
        assert!(project.files_holding("seedmarker-42").iter().all(|file| !file.ends_with("seed")));
    }
}

#[test]
fn removing_a_folder_of_an_image_works_or_the_report_says_why_not() {
    if !have_busybox() {
        return;
    }
    let image = Image::agent().layer(Tar::default().file("data/old/file", "x"));
    let say = "/bin/busybox rm -r /data/old 2>/dev/null && echo removed || echo stuck";
    let node = project(&image, r#"{ read-write "/tmp" "/data"; }"#, say, "removed").apply(&[]).node("s");
    let noted = node["sandbox"]["notes"].to_string().contains("use Linux 6.6");
    assert_eq!(node["status"], if noted { "fail" } else { "pass" }, "{node:#}");
}

#[test]
fn the_user_is_the_policys_or_else_the_images() {
    if !have_busybox() {
        return;
    }
    let accounts =
        Tar::default().file("etc/passwd", "app:x:321:654::/srv:/bin/sh\n").file("etc/group", "staff:x:50:\n");
    let run = |user: &str, policy: &str, expected: &str| {
        let image = Image::agent().layer(accounts.clone()).with("User", json!(user));
        project(&image, policy, "echo $(id -u) $(id -g) $HOME", expected).apply(&[])
    };
    all_pass(run("app", "", "321 654 /srv"));
    all_pass(run("321:staff", "", "321 50 /srv"));
    all_pass(run("app", r#"{ user "7" group="8"; }"#, "7 8 /tmp"));
    broke(&run("ghost", "", ""), "s", &["the image has no user `ghost`"]);
}

#[test]
fn the_users_home_is_writable_unless_the_policy_lists_what_can_be_read() {
    if !have_busybox() {
        return;
    }
    let accounts = "node:x:1000:1000::/home/node:/bin/sh\nbin:x:2:2::/bin:/bin/sh\n";
    let files = Tar::default().file("etc/passwd", accounts).file("home/node/.profile", "kept");
    let say = "echo $(cat ~/.profile 2>/dev/null) $(mkdir ~/.cache 2>/dev/null && echo made || echo refused)";
    let listing = r#"{ read-only "/bin" "/agent.sh"; }"#;
    for (user, policy, expected) in [("node", "", "kept made"), ("bin", "", "refused"), ("node", listing, "refused")] {
        let image = Image::agent().layer(files.clone().symlink("bin/mkdir", "busybox")).with("User", json!(user));
        all_pass(project(&image, policy, say, expected).apply(&[]));
    }
}

#[test]
fn an_images_links_lead_nowhere_on_the_host() {
    if !have_busybox() {
        return;
    }
    let outside = tempfile::tempdir_in("/var/tmp").unwrap();
    std::fs::write(outside.path().join("secret"), "host").unwrap();
    let at = outside.path().to_str().unwrap();
    let links = |names: &[&str]| names.iter().fold(Tar::default().folder(&at[1..]), |tar, name| tar.symlink(name, at));

    for caller in Caller::all() {
        let image = Image::agent()
            .layer(links(&["etc", "tmp", "dev", "proc", "run", "work"]))
            .with("WorkingDir", json!("/work"));
        all_pass(caller.apply(&project(&image, "", "echo x > /tmp/x; cat secret 2>/dev/null || cat x", "x")));
    }
    // While the agent's process is being set up, it holds descriptors that lead elsewhere.
    for descriptor in 3..12 {
        let image = Image::agent().layer(Tar::default().symlink("work", &format!("/proc/self/fd/{descriptor}")));
        let ran = project(&image.with("WorkingDir", json!("/work")), "", "", "").apply(&[]);
        broke(&ran, "s", &["the working directory /work"]);
    }
    assert_eq!(outside.path().read_dir().unwrap().count(), 1);
}

#[test]
fn a_notionalpha_policy_that_does_not_list_app_lets_the_agent_start() {
    if !have_busybox() {
        return;
    }
    let policy =
        "fs_read_only: ['/usr', '/lib', '/bin', '/etc']\nfs_read_write: ['/tmp/agent']\nlandlock_mode: best_effort\n";
    let files = Tar::default()
        .file("app/start.sh", "exec nc -ll -p $PORT -e sh /app/agent.sh")
        .file("app/agent.sh", include_str!("../../fixtures/images/agent.sh"))
        .file("opt/unlisted", "read");
    let image = Image::agent().layer(files).with("Entrypoint", json!(["sh", "/app/start.sh"])).with("Cmd", json!([]));
    let say = "echo x > /tmp/agent/x; cat /opt/unlisted 2>/dev/null || cat /tmp/agent/x";
    all_pass(project(&image, r#"file="policy.yaml""#, say, "x").file("policy.yaml", policy).apply(&[]));
}
