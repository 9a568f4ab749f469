//! Request rules as OpenShell's globs.
//!
//! The native proxy denies a path if any server could read it as a denied one. OpenShell matches a glob against one
//! spelling of the path, letter by letter, so `/admin/**` would let `/admin` and `/Admin/x` through. Here a rule
//! becomes the globs that cover those spellings.

use percent_encoding::percent_decode_str;

/// What OpenShell leaves unescaped in a path, beside letters and digits.
const UNESCAPED: &[u8] = b"-._~!$&'()*+,;=:@";

/// Segments that could stand for any path: they hide a separator, a dot segment or another layer of escapes.
const AMBIGUOUS: &str = "{*%2F*,*%5C*,*%3F*,*%23*,*%C0*,*%C1*,*%25[0-9A-Fa-f][0-9A-Fa-f]*,...*,.%20*,..%20*,%20}";

/// The glob of a path that is allowed.
pub fn allowed(glob: &str) -> String {
    glob.split('/').map(|segment| spell(segment, |letter| letter.into())).collect::<Vec<_>>().join("/")
}

/// The globs of a path that is denied: in any letter case, with or without a last slash, and as the bare folder.
pub fn denied(glob: &str) -> Vec<String> {
    let mut segments: Vec<&str> = glob.split('/').skip(1).collect();
    if segments == ["**"] {
        return vec![glob.into()];
    }
    let mut globs = Vec::new();
    let mut may_be_empty: &[&str] = &["", "*", "**"];
    loop {
        let stem: String = segments.iter().map(|segment| format!("/{}", denied_segment(segment))).collect();
        match segments.last() {
            None => globs.push("/".into()),
            Some(&"") => {}
            Some(&"**") => globs.push(stem),
            Some(_) => globs.extend([format!("{stem}/"), stem]),
        }
        if segments.pop_if(|last| may_be_empty.contains(last)).is_none() {
            return globs;
        }
        may_be_empty = &["**"];
    }
}

/// The globs of the paths that no rule but `/**` can vouch for.
pub fn ambiguous() -> [String; 2] {
    [format!("/**/{AMBIGUOUS}"), format!("/**/{AMBIGUOUS}/**")]
}

fn denied_segment(segment: &str) -> String {
    let any_case = spell(segment, |letter| format!("[{}{}]", letter.to_ascii_lowercase(), letter.to_ascii_uppercase()));
    match segment {
        "*" => "?*".into(),
        _ if segment.is_empty() || segment.ends_with('*') => any_case,
        // Windows drops the dots and spaces at the end of a name.
        _ => format!("{{{any_case},{any_case}*.,{any_case}*%20}}"),
    }
}

/// A segment with the escapes that OpenShell gives a request's path. `letter` writes each letter.
fn spell(segment: &str, letter: impl Fn(char) -> String) -> String {
    let byte = |byte: u8| match byte {
        _ if byte.is_ascii_alphabetic() => letter(byte.into()),
        b'*' | b',' => format!("[{}]", char::from(byte)),
        _ if byte.is_ascii_digit() || UNESCAPED.contains(&byte) => char::from(byte).into(),
        _ => format!("%{byte:02X}"),
    };
    let literals = segment.split('*').map(|text| percent_decode_str(text).map(byte).collect::<String>());
    literals.collect::<Vec<_>>().join("*")
}
