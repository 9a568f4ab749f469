use std::sync::Arc;

use super::{Problems, SourceFile, tree::Element};

/// Parses KDL v2 or v1. The result is a nameless element whose children are the file's nodes.
pub fn parse(_file: &Arc<SourceFile>, _problems: &Problems) -> Element {
    unimplemented!()
}
