//! Images that are out to do harm.

use std::{
    fs,
    os::unix::fs::{MetadataExt, PermissionsExt},
};

use serde_json::json;
use tar::EntryType;

use super::{
    broke,
    craft::{Image, Tar, blob_path, digest, gzip, have_busybox},
    plan, plan_for, stored,
};
use crate::support::Project;

/// A project with a folder of the user's that no layer may touch.
fn with_victim() -> Project {
    Project::new().plan(&plan_for("oci:image")).file("victim/file", "untouched")
}

#[track_caller]
fn assert_unharmed(project: &Project) {
    assert_eq!(fs::read_dir(project.path("victim")).unwrap().count(), 1);
    assert_eq!(project.read("victim/file"), "untouched");
    assert_eq!(project.path("victim/file").metadata().unwrap().nlink(), 1);
    assert!(stored(project, "partial", "").is_empty());
}

#[track_caller]
fn assert_refused(project: &Project, image: &Image, reason: &str) {
    image.write(project, "image");
    broke(project.apply(&[]), reason);
    assert_unharmed(project);
    assert!(stored(project, "ready", "root-").is_empty());
}

/// From a root that is being built to the victim.
const UP: &str = "../../../../../project/victim";

#[test]
fn dot_dot_is_refused() {
    if !have_busybox() {
        return;
    }
    for (layer, reason) in [
        (Tar::default().file(&format!("{UP}/file"), "harmed"), "it uses `..`"),
        (Tar::default().file(&format!("bin/../{UP}/.wh.file"), ""), "it uses `..`"),
        (Tar::default().hard_link("stolen", &format!("{UP}/file")), "it uses `..`"),
        (Tar::default().file(".wh...", ""), "a whiteout that names no file"),
        (Tar::default().file("bin/.wh.", ""), "a whiteout that names no file"),
    ] {
        assert_refused(&with_victim(), &Image::agent().layer(layer), reason);
    }
}

#[test]
fn links_out_of_the_root_lead_back_into_it() {
    if !have_busybox() {
        return;
    }
    let project = with_victim();
    let victim = project.path("victim").display().to_string();
    let links =
        Tar::default().symlink("absolute", &victim).symlink("relative", UP).symlink("last", &format!("{victim}/file"));
    let removals = Tar::default().file("absolute/.wh.file", "").file("relative/.wh..wh..opq", "");
    let writes = Tar::default()
        .file("relative/file", "inside")
        .file("absolute/new", "")
        .file(&format!("{victim}/file"), "")
        .file("last", "replaced")
        // A folder that has been written to turns into a link.
        .file("swap/first", "")
        .symlink("swap", &victim)
        .file("swap/file", "");
    Image::agent().layer(links).layer(removals).layer(writes).write(&project, "image");
    project.write("gauntlet.kdl", plan(r#"image "oci:image""#, "cat /project/victim/file /last", "insidereplaced"));
    project.apply(&[]).exits(0);
    assert_unharmed(&project);
}

#[test]
fn a_hard_link_cannot_take_a_file_of_the_host() {
    if !have_busybox() {
        return;
    }
    let project = with_victim();
    let victim = project.path("victim").display().to_string();
    for layer in [
        Tar::default().hard_link("stolen", &format!("{victim}/file")),
        Tar::default().symlink("out", &victim).hard_link("stolen", "out/file"),
    ] {
        assert_refused(&project, &Image::agent().layer(layer), "a hard link to a file that the image does not have");
    }
}

#[test]
fn setuid_bits_and_devices_do_not_reach_the_disk() {
    if !have_busybox() {
        return;
    }
    let layer = Tar::default()
        .entry(EntryType::Regular, "odd/su", "", 0o6777, b"")
        .header(EntryType::Block, "odd/disk", "", 0o666, 0)
        .header(EntryType::Char, "odd/memory", "", 0o666, 0)
        .header(EntryType::Fifo, "odd/pipe", "", 0o666, 0);
    let project = with_victim();
    Image::agent().layer(layer).write(&project, "image");
    project.apply(&[]).exits(0);

    let mode = |path: std::path::PathBuf| path.metadata().unwrap().permissions().mode() & 0o7777;
    let odd = fs::read_dir(stored(&project, "ready", "root-")[0].join("odd")).unwrap().flatten();
    assert_eq!(odd.map(|entry| (entry.file_name(), mode(entry.path()))).collect::<Vec<_>>(), [("su".into(), 0o755)]);
    assert_eq!(mode(project.cache_dir().join("images")), 0o700);
}

#[test]
fn every_digest_is_verified() {
    if !have_busybox() {
        return;
    }
    let image = Image::agent().stored_layer(&Tar::default().file("word", "one").end(), gzip);
    // Each forgery is valid in itself, so only its digest gives it away.
    let spaced = |bytes: &[u8]| [bytes, b" "].concat();
    let config = image.config.to_string().into_bytes();
    let forged_layer = [&image.layers[1][..], &gzip(b"")].concat();
    for (real, forged) in
        [(&image.manifest(), spaced(&image.manifest())), (&config, spaced(&config)), (&image.layers[1], forged_layer)]
    {
        let project = with_victim();
        image.write(&project, "image");
        fs::write(blob_path(&project, real), forged).unwrap();
        broke(project.apply(&[]), &format!("wrong digest: expected {}", digest(real)));
        assert!(stored(&project, "ready", "root-").is_empty());
    }

    // If this one were kept, it would be taken for the honest image, whose layers it claims to have.
    let mut liar = image.clone();
    liar.layers[1] = Tar::default().file("word", "two").end();
    assert_refused(&with_victim(), &liar, "layer 2: wrong digest");
    liar.layers.pop();
    assert_refused(&with_victim(), &liar, "its manifest lists 1 layers and its configuration 2");
}

#[test]
fn bombs_are_stopped() {
    if !have_busybox() {
        return;
    }
    let claimed = Tar::default().header(EntryType::Regular, "huge", "", 0o644, 1 << 40);
    assert_refused(&with_victim(), &Image::agent().layer(claimed), "as a decompression bomb would");

    let files = (0..3).fold(Tar::default(), |tar, index| tar.file(&format!("{index}"), vec![0; 3 << 20]));
    let flood = (0..2000).fold(Tar::default(), |tar, index| tar.file(&format!("{index}"), ""));
    let folders = (0..20).fold(Tar::default(), |tar, index| tar.file(&format!("{index}/{}f", "d/".repeat(100)), ""));
    let padding = Tar(vec![0; 9 << 20]);
    for bomb in [files, flood, folders, padding] {
        let image = Image::agent().stored_layer(&bomb.end(), gzip);
        assert_refused(&with_victim().env("GAUNTLET_IMAGE_LIMIT", "8MiB"), &image, "it expands to more than 8.0 MiB");
    }

    let project = Project::new().plan(&plan_for("docker-archive:bomb.tgz")).env("GAUNTLET_IMAGE_LIMIT", "8MiB");
    project.write("bomb.tgz", gzip(&vec![0; 9 << 20]));
    broke(project.apply(&[]), "it expands to more than 8.0 MiB");
    assert!(stored(&project, "ready", "").is_empty() && stored(&project, "partial", "").is_empty());
}

#[test]
fn malformed_layers_get_a_reason() {
    if !have_busybox() {
        return;
    }
    for (layer, reason) in [
        (Tar::default().file(&"n".repeat(2 << 20), ""), "headers are larger than 1 MiB"),
        (Tar::default().file(&"d/".repeat(200), ""), "more than 128 folders"),
        (Tar::default().symlink("loop", "loop").file("loop/file", ""), "too many links"),
        (Tar::default().file("agent.sh/file", ""), "leads through a file"),
        (Tar::default().hard_link("folder", "bin"), "a hard link to a folder"),
        (Tar::default().header(EntryType::Regular, "short", "", 0o644, 9999), "the layer ends in the middle of it"),
    ] {
        assert_refused(&with_victim(), &Image::agent().layer(layer), reason);
    }
    let mut tall = Image::agent();
    tall.config["rootfs"]["diff_ids"] = json!(vec![digest(""); 257]);
    assert_refused(&with_victim(), &tall, "it has 257 layers");
}
