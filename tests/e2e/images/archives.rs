//! Images in single files.

use serde_json::json;

use super::{
    broke,
    craft::{Image, Tar, gzip, have_busybox, layout},
    plan, plan_for, stored,
};
use crate::support::Project;

fn saying(word: &str) -> Image {
    Image::agent().layer(Tar::default().file("word", word))
}

fn oci_archive(images: &[(&str, &Image)]) -> Vec<u8> {
    layout(images).iter().fold(Tar::default(), |tar, (name, bytes)| tar.file(&format!("./{name}"), bytes)).end()
}

#[test]
fn a_tag_picks_one_image_of_several() {
    if !have_busybox() {
        return;
    }
    let project = Project::new().file("all.tar", oci_archive(&[("v1", &saying("one")), ("v2", &saying("two"))]));
    for (tag, word) in [("v1", "one"), ("v2", "two")] {
        project.write("gauntlet.kdl", plan(&format!(r#"image "oci-archive:all.tar:{tag}""#), "cat /word", word));
        project.apply(&[]).exits(0);
    }
    project.write("gauntlet.kdl", plan_for("oci-archive:all.tar"));
    broke(project.apply(&[]), "it holds several images (v1, v2)");
    project.write("gauntlet.kdl", plan_for("oci-archive:all.tar:v3"));
    broke(project.apply(&[]), "it holds no such image; it has v1, v2");
}

#[test]
fn a_compressed_archive_is_expanded_once_and_a_new_one_is_noticed() {
    if !have_busybox() {
        return;
    }
    let project = Project::new().plan(&plan(r#"image "oci-archive:agent.tgz""#, "cat /word", "one"));
    project.write("agent.tgz", gzip(&oci_archive(&[("latest", &saying("one"))])));
    project.apply(&[]).exits(0);
    assert_eq!(project.apply(&[]).exits(0).node("look")["cached"], true);
    assert_eq!(stored(&project, "ready", "archive-").len(), 1);

    project.write("agent.tgz", gzip(&oci_archive(&[("latest", &saying("two"))])));
    assert_eq!(project.apply(&[]).exits(1).node("look")["cached"], false);
}

#[test]
fn a_layer_that_docker_save_wrote_as_a_link_is_followed() {
    if !have_busybox() {
        return;
    }
    let image =
        saying("again").layer(Tar::default().file("word", "between")).layer(Tar::default().file("word", "again"));
    let list =
        json!([{"Config": "config.json", "Layers": ["0/layer.tar", "1/layer.tar", "2/layer.tar", "3/layer.tar"]}]);
    let archive = (0..3)
        .fold(Tar::default(), |tar, index| tar.file(&format!("{index}/layer.tar"), &image.layers[index]))
        .symlink("3/layer.tar", "../1/layer.tar")
        .file("config.json", image.config.to_string())
        .file("manifest.json", list.to_string());
    let project = Project::new().plan(&plan(r#"image "docker-archive:agent.tar""#, "cat /word", "again"));
    project.write("agent.tar", archive.end());
    assert_eq!(project.apply(&[]).exits(0).node("look")["sandbox"]["digest"], image.id());
}

#[test]
fn a_file_that_is_not_an_image_gets_a_reason() {
    if !have_busybox() {
        return;
    }
    let whole = oci_archive(&[("latest", &saying("one"))]);
    for (bytes, reason) in [
        (whole[..whole.len() / 2].to_vec(), "it is not a whole tar archive"),
        (b"version https://git-lfs.example.test/spec/v1\n".to_vec(), "it is not a whole tar archive"),
        (Vec::new(), "it holds no image"),
        (Tar::default().file("bin/sh", "").end(), "use `docker save`, not `docker export`"),
        (b"\xfd7zXZ\0....".to_vec(), "compressed with xz or bzip2"),
        (Tar::default().file("manifest.json", "{").end(), "its manifest.json is not valid"),
        (Tar::default().file("index.json", vec![b' '; 5 << 20]).end(), "larger than 4 MiB"),
    ] {
        broke(Project::new().plan(&plan_for("docker-archive:agent.tar")).file("agent.tar", bytes).apply(&[]), reason);
    }
}
