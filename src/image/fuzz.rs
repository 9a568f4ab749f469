//! The ways in for [`crate::fuzz`].

use std::path::Path;

use super::{allowance::ImageAllowance, blob::Blob, expand::Expanded, layout::ImageLayout};

/// Applies a layer twice, so that it meets its own files as those of a lower layer.
pub fn layer(root: &Path, bytes: &[u8]) {
    let allowance = ImageAllowance::of(1 << 20);
    for _ in 0..2 {
        let _ = Expanded::new(bytes, &allowance).map(|plain| super::layer::apply(root, plain, &allowance));
    }
}

pub fn archive(path: &Path) {
    if let Ok(layout) = ImageLayout::index(&Blob::open(path).expect("the caller wrote it")) {
        for tag in [None, Some("latest")] {
            layout.image(tag).iter().flat_map(|image| &image.layers).for_each(|layer| drop(layout.blob(layer)));
        }
    }
}
