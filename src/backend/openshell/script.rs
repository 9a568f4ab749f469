//! The bash scripts that run in a sandbox. OpenShell needs bash in every image, so they rely on little else.

use std::path::Path;

use crate::{
    image::Config,
    model::{DEFAULT_PATH, Sandbox},
    witness::Provisions,
};

/// Prints the address that the sandbox's hosts file has for `name`.
pub fn address_of(name: &str) -> String {
    let name = quote(name);
    format!(
        r#"while read -r address names; do [[ " $names " == *" "{name}" "* ]] && echo "$address"; done </etc/hosts"#
    )
}

/// Asks for `path` as an agent would, through OpenShell's proxy if there is one, and prints the status line.
pub fn request(host: &str, port: u16, path: &str) -> String {
    let (authority, path) = (quote(&format!("{host}:{port}")), quote(path));
    format!(
        r#"to={authority}; via=${{HTTP_PROXY:-$to}}; via=${{via#*://}}; via=${{via%/}}
exec 3<>"/dev/tcp/${{via%:*}}/${{via##*:}}" || exit
printf 'GET %s HTTP/1.1\r\nHost: %s\r\nConnection: close\r\n\r\n' "${{HTTP_PROXY:+http://$to}}"{path} "$to" >&3
read -r -t 50 status <&3; echo "$status""#
    )
}

/// Plants the files, sets the environment and becomes the agent.
pub fn launch(sandbox: &Sandbox, image: &Config, provisions: &Provisions, command: &[String]) -> String {
    let mut lines = Vec::new();
    // OpenShell creates none of the folders that a policy makes writable. One that cannot be made is no error yet.
    lines.extend(sandbox.policy.read_write.iter().map(|path| format!("[ -e {0} ] || mkdir -p {0}", quote(path))));
    for (path, content) in &provisions.files {
        let folder = quote(&Path::new(path).parent().unwrap_or(Path::new("/")).to_string_lossy());
        let complaint = quote(&format!("cannot write {path}: on OpenShell, the policy must make its folder writable"));
        let (content, path) = (quote(&String::from_utf8_lossy(content)), quote(path));
        lines.push(format!("mkdir -p {folder} && printf %s {content} >{path} || {{ echo {complaint}; exit 1; }}"));
    }
    // `env` takes any name, where the shell takes only its own kind. A later value replaces an earlier one.
    let mut words = vec!["exec env".to_owned(), format!("PATH={DEFAULT_PATH}")];
    let pair = |name: &str, value: &str| quote(&format!("{name}={value}"));
    words.extend(image.env.iter().filter(|(name, _)| !is_openshells(name)).map(|(name, value)| pair(name, value)));
    words.extend(sandbox.variables().chain(provisions.env.clone()).map(|(name, value)| pair(&name, &value)));
    words.extend(command.iter().map(|word| quote(word)));
    lines.push(words.join(" "));
    // In braces, the whole script is read before any of it runs, so none of it is left for the agent's input.
    format!("{{\n{}\n}}\n", lines.join("\n"))
}

/// The variables with which OpenShell points the agent at its proxy, and which an image's own must not replace.
fn is_openshells(name: &str) -> bool {
    const TRUST: [&str; 5] =
        ["SSL_CERT_FILE", "REQUESTS_CA_BUNDLE", "CURL_CA_BUNDLE", "NODE_EXTRA_CA_CERTS", "GIT_SSL_CAINFO"];
    const PROXY: [&str; 4] = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY"];
    TRUST.contains(&name) || PROXY.iter().any(|proxy| proxy.eq_ignore_ascii_case(name))
}

fn quote(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}
