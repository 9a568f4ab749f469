//! What an agent finds in its image, and what the store keeps.

use std::{
    fs,
    os::unix::{
        fs::{MetadataExt, chown},
        process::CommandExt,
    },
    process::Command,
};

use ruzstd::encoding::{CompressionLevel, compress_to_vec};
use serde_json::json;
use tar::EntryType;

use super::{
    broke,
    craft::{Image, Tar, blob_path, digest, gzip, have_busybox},
    plan, plan_for, stored,
};
use crate::support::{
    Project,
    docker::{Tidy, have_docker},
    eventually, succeeds,
};

/// Two frames with a skippable one between them, as `zstd:chunked` has.
fn zstd(plain: &[u8]) -> Vec<u8> {
    let (first, second) = plain.split_at(700);
    let frame = |part| compress_to_vec(part, CompressionLevel::Fastest);
    [frame(first), b"\x50\x2a\x4d\x18\x03\0\0\0toc".to_vec(), frame(second)].concat()
}

#[test]
fn layers_stack_as_they_do_in_docker() {
    if !have_busybox() || !have_docker() {
        return;
    }
    let lower = Tar::default()
        .folder("d")
        .file("d/gone", "")
        .file("d/changed", "old")
        .file("d/first", "linked")
        .hard_link("d/second", "d/first")
        .file("d/tree/deep/gone", "")
        .file("d/opaque/old", "")
        .file("d/was-file", "")
        .file("d/was-folder/old", "");
    let upper = Tar::default()
        .file("d/.wh.gone", "")
        .file("d/.wh.tree", "")
        .file("d/changed", "new")
        .file("d/first", "replaced")
        .folder("d/opaque")
        .file("d/opaque/-early", "")
        .file("d/opaque/.wh..wh..opq", "")
        .file("d/opaque/late", "")
        .folder("d/was-file")
        .file("d/was-file/new", "")
        .file("d/was-folder", "flat");
    let image = Image::agent().stored_layer(&lower.end(), gzip).stored_layer(&upper.end(), zstd);
    let say = "cd /d; echo * opaque/* was-file/*; cat changed first second was-folder; stat -c ' %Y' second";
    let expected = "changed first opaque second was-file was-folder opaque/-early opaque/late was-file/new \
                    newreplacedlinkedflat 1700000000";
    let project = Project::new().plan(&plan(r#"image "oci:image""#, say, expected));
    image.write(&project, "image");

    let sandbox = &project.apply(&[]).exits(0).node("look")["sandbox"];
    assert_eq!(sandbox["isolated"], true);
    assert_eq!(sandbox["image"], "oci:image");
    assert_eq!(sandbox["digest"], digest(image.manifest()));
    let _tidy = Tidy(vec![image.id()]);
    assert_eq!(project.apply(&["--backend", "docker"]).exits(0).node("look")["sandbox"]["backend"], "docker");
}

#[test]
fn the_configuration_is_honoured_and_the_plan_overrides_it() {
    if !have_busybox() {
        return;
    }
    let accounts = Tar::default().file("etc/passwd", "svc:x:1234:5678::/srv:/bin/sh\n").folder("srv/work");
    let image = Image::agent()
        .layer(accounts)
        .with("Env", json!(["PATH=/bin", "KEPT=a=b", "CHANGED=image"]))
        .with("WorkingDir", json!("/srv/work"))
        .with("User", json!("svc"));
    let agent = r#"image "oci:image"; env CHANGED="plan""#;
    let project =
        Project::new().plan(&plan(agent, "echo $KEPT $CHANGED; pwd; id -u; id -g", "a=b plan /srv/work 1234 5678"));
    image.write(&project, "image");
    project.apply(&[]).exits(0);

    let agent = r#"image "oci:image"; command "sh" "-c" "OWN=command exec nc -ll -p $PORT -e sh /agent.sh""#;
    project.write("gauntlet.kdl", plan(agent, "echo $OWN", "command"));
    project.apply(&[]).exits(0);
    assert_eq!(stored(&project, "ready", "root-").len(), 1);
}

#[test]
fn an_ordinary_user_with_a_strict_umask_can_run_and_remove_an_image_of_locked_files() {
    if !have_busybox() {
        return;
    }
    let locked = Tar::default().header(EntryType::Directory, "locked", "", 0o000, 0).entry(
        EntryType::Regular,
        "locked/secret",
        "",
        0o000,
        b"readable",
    );
    let project = Project::new().plan(&plan(r#"image "oci:image""#, "cat /locked/*", "readable too"));
    Image::agent().layer(locked).layer(Tar::default().file("locked/too", " too")).write(&project, "image");
    // The build folder may be closed to that user.
    fs::copy(env!("CARGO_BIN_EXE_gauntlet"), project.path("gauntlet")).unwrap();
    let user = rustix::process::geteuid().is_root().then_some(54321);
    fs::create_dir(project.cache_dir()).unwrap();
    chown(project.cache_dir(), user, user).unwrap();

    for words in ["plan apply", "cache clear"] {
        let mut command = Command::new("sh");
        command.args(["-c", &format!("umask 077; exec ./gauntlet {words}")]).current_dir(project.path(""));
        command.env("GAUNTLET_CACHE_DIR", project.cache_dir());
        if let Some(user) = user {
            command.uid(user).gid(user);
        }
        succeeds(&mut command);
    }
    assert!(stored(&project, "ready", "").is_empty());
}

#[test]
fn an_image_is_unpacked_once_and_no_layer_is_read_again() {
    if !have_busybox() {
        return;
    }
    let (project, image) = (Project::new().plan(&plan_for("oci:image")), Image::agent());
    image.write(&project, "image");
    project.apply(&[]).exits(0);

    fs::remove_file(blob_path(&project, &image.layers[0])).unwrap();
    assert_eq!(project.apply(&[]).exits(0).node("look")["cached"], true);
    assert_eq!(project.apply(&["--force"]).exits(0).node("look")["cached"], false);
}

#[test]
fn images_on_one_base_share_its_files_but_not_their_changes() {
    if !have_busybox() {
        return;
    }
    let base =
        Image::agent().layer(Tar::default().file("large", vec![7; 9 << 20]).file("d/a", "base").file("d/b", "base"));
    let project = Project::new();
    let changes = Tar::default().file("d/a", "changed").file("d/.wh.b", "").hard_link("d/c", "d/a");
    base.clone().layer(changes).write(&project, "one");
    base.layer(Tar::default().file("d/d", "own")).write(&project, "two");
    for (image, expected) in [("one", "changedchanged"), ("two", "basebaseown")] {
        project.write("gauntlet.kdl", plan(&format!(r#"image "oci:{image}""#), "cat /d/*", expected));
        project.apply(&[]).exits(0);
    }

    let roots = stored(&project, "ready", "root-");
    assert_eq!(roots.iter().map(|root| root.join("large").metadata().unwrap().nlink()).collect::<Vec<_>>(), [3, 3, 3]);
}

#[test]
fn clearing_the_cache_spares_an_image_that_is_running() {
    if !have_busybox() {
        return;
    }
    let project = Project::new().plan(&plan(r#"image "oci:image""#, "sleep 600", ""));
    Image::agent().write(&project, "image");
    let running = project.start_apply();
    eventually("the image is unpacked", || !stored(&project, "ready", "root-").is_empty());

    project.run(&["cache", "clear"]).exits(0);
    assert_eq!(stored(&project, "ready", "root-").len(), 1);
    drop(running);

    project.run(&["cache", "gc"]).exits(0);
    assert_eq!(stored(&project, "ready", "root-").len(), 1, "it was used a moment ago");
    eventually("nothing is left", || {
        project.run(&["cache", "clear"]).exits(0);
        ["ready", "partial", "locks"].iter().all(|area| stored(&project, area, "").is_empty())
    });
}

#[test]
fn an_image_for_another_processor_is_refused_with_the_remedy() {
    if !have_busybox() {
        return;
    }
    let (project, mut image) = (Project::new().plan(&plan_for("oci:image")), Image::agent());
    image.config["architecture"] = "s390x".into();
    image.write(&project, "image");
    broke(project.apply(&[]), "it is built for linux/s390x, not for this machine; build it with --platform linux/");

    // Many layouts do not say in the index what an image is for.
    project
        .write("image/index.json", json!({"manifests": [{"digest": digest(image.manifest()), "size": 1}]}).to_string());
    broke(project.apply(&[]), "it is built for linux/s390x");
}

#[test]
fn plan_check_rejects_a_malformed_reference() {
    for (reference, help) in [
        ("Acme/Agent", "lower-case"),
        ("agent:", "a tag is 1 to 128"),
        ("agent@sha256:abc", "64 lower-case hex digits"),
        ("https://registry.example.test/agent", "has no `https://`"),
        ("./agent", "looks like a path"),
        ("build/agent.tar", "looks like a file"),
        ("oci-archve:build/agent", "`oci-archive:`"),
        ("registry.example.test:99999/agent", "a registry is a host name"),
        ("oci:", "write `oci:PATH`"),
    ] {
        let ran = Project::new().plan(&plan_for(reference)).run(&["plan", "check"]).exits(2);
        assert!(ran.stderr.split_whitespace().collect::<Vec<_>>().join(" ").contains(help), "{}", ran.stderr);
    }
    let pinned = format!("[::1]:5000/a/b__c.d-e:V1.2_x@{}", digest(""));
    for reference in ["agent", "acme/agent:1", "localhost/agent", "docker-daemon:agent:1", &digest(""), &pinned] {
        Project::new().plan(&plan_for(reference)).run(&["plan", "check"]).exits(0);
    }
}

#[test]
fn what_docker_forgives_in_a_layer_is_forgiven() {
    if !have_busybox() {
        return;
    }
    let pipe = Tar::default()
        .header(tar::EntryType::Fifo, "pipe", "", 0o666, 0)
        .hard_link("same", "pipe")
        .hard_link("again", "same");
    let unpadded = |name, kept: usize| Tar::default().file(name, name).0[..512 + kept].to_vec();
    let image = Image::agent().layer(pipe).stored_layer(&unpadded("one", 3), super::craft::gzip);
    let project = Project::new().plan(&plan(r#"image "oci:image""#, "cat /one /two", "onetwo"));
    image.clone().stored_layer(&unpadded("two", 100), super::craft::gzip).write(&project, "image");
    project.apply(&[]).exits(0);
    image.stored_layer(&unpadded("two", 2), super::craft::gzip).write(&project, "image");
    super::broke(project.apply(&[]), "the layer ends in the middle of it");
}
