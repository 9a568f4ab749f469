//! Secrets that announce themselves with a prefix.

use std::sync::LazyLock;

use super::{Secret, after_escape, opaque, run};

struct Shape {
    kind: &'static str,
    /// One that ends in a slash is the public part of a URL, and stays.
    prefixes: &'static [&'static str],
    /// What may follow, besides letters and digits.
    punctuation: &'static str,
    /// The fewest bytes that follow.
    least: usize,
}

const fn shape(
    kind: &'static str,
    prefixes: &'static [&'static str],
    punctuation: &'static str,
    least: usize,
) -> Shape {
    Shape { kind, prefixes, punctuation, least }
}

/// Where one prefix begins another, the longer comes first.
const SHAPES: &[Shape] = &[
    shape("anthropic-key", &["sk-ant-"], "-_", 12),
    shape("openrouter-key", &["sk-or-"], "-_", 16),
    shape("openai-key", &["sk-"], "-_", 16),
    shape("huggingface-token", &["hf_", "api_org_"], "", 16),
    shape("groq-key", &["gsk_"], "", 20),
    shape("xai-key", &["xai-"], "", 20),
    shape("perplexity-key", &["pplx-"], "", 20),
    shape("replicate-token", &["r8_"], "", 20),
    shape("nvidia-key", &["nvapi-"], "-_", 20),
    shape("langsmith-key", &["lsv2_"], "_", 20),
    shape("pinecone-key", &["pcsk_"], "_", 20),
    shape("tavily-key", &["tvly-"], "-", 20),
    shape("github-token", &["ghp_", "gho_", "ghu_", "ghs_", "ghr_", "github_pat_"], "_", 16),
    shape("gitlab-token", &["glpat-", "glrt-", "gldt-", "glptt-", "glcbt-", "gloas-", "glsoat-"], "-_.", 16),
    shape("atlassian-token", &["ATATT", "ATCTT", "ATBB"], "-_=", 24),
    shape("npm-token", &["npm_"], "", 20),
    shape("pypi-token", &["pypi-Ag"], "-_", 16),
    shape("rubygems-key", &["rubygems_"], "", 32),
    shape("docker-token", &["dckr_pat_", "dckr_oat_"], "-_", 16),
    shape("aws-key", &["AKIA", "ASIA", "ABIA", "ACCA"], "", 16),
    shape("aws-bedrock-key", &["ABSK", "bedrock-api-key-"], "+/=", 40),
    shape("google-key", &["AIza", "GOCSPX-"], "-_", 20),
    shape("google-token", &["ya29.", "1//0"], "-_.", 20),
    shape("digitalocean-token", &["dop_v1_", "doo_v1_", "dor_v1_"], "", 20),
    shape("databricks-token", &["dapi"], "", 32),
    shape("vault-token", &["hvs.", "hvb.", "hvr."], "-_", 20),
    shape("doppler-token", &["dp.pt.", "dp.st.", "dp.sa."], "-_.", 20),
    shape("tailscale-key", &["tskey-"], "-", 16),
    shape("grafana-token", &["glsa_", "glc_"], "_+/=", 24),
    shape("sentry-token", &["sntrys_", "sntryu_"], "_+/=", 24),
    shape("supabase-key", &["sbp_", "sb_secret_"], "-_", 20),
    shape("slack-token", &["xoxb-", "xoxp-", "xoxa-", "xoxr-", "xoxs-", "xoxc-", "xoxe-", "xapp-"], "-", 10),
    shape("slack-webhook", &["hooks.slack.com/services/", "hooks.slack.com/triggers/"], "/", 16),
    shape("discord-webhook", &["discord.com/api/webhooks/", "discordapp.com/api/webhooks/"], "-_/", 16),
    shape("stripe-key", &["sk_live_", "sk_test_", "rk_live_", "rk_test_", "whsec_"], "", 12),
    shape("square-token", &["sq0atp-", "sq0csp-"], "-_", 20),
    shape("shopify-token", &["shpat_", "shpss_", "shpca_", "shppa_"], "", 20),
    shape("sendgrid-key", &["SG."], "-_.", 30),
    shape("linear-key", &["lin_api_"], "", 20),
    shape("notion-token", &["ntn_"], "", 30),
    shape("postman-key", &["PMAK-"], "-", 24),
    shape("age-key", &["AGE-SECRET-KEY-"], "", 20),
    shape("jwt", &["eyJ"], "-_.", 20),
];

type Prefix = (&'static [u8], &'static Shape);

/// The prefixes, by their first byte.
static INDEX: LazyLock<[Vec<Prefix>; 256]> = LazyLock::new(|| {
    let mut index = [const { Vec::new() }; 256];
    for shape in SHAPES {
        for prefix in shape.prefixes.iter().map(|prefix| prefix.as_bytes()) {
            index[usize::from(prefix[0])].push((prefix, shape));
        }
    }
    index
});

/// How much of a candidate decides whether it is a secret. Only one that is gets read to its end, and is then skipped.
const SAMPLE: usize = 128;

pub fn find(text: &[u8], found: &mut Vec<Secret>) {
    let (index, mut at) = (&*INDEX, 0);
    while at + 1 < text.len() {
        let mut candidates = index[usize::from(text[at])].iter().filter(|(prefix, _)| prefix[1] == text[at + 1]);
        let secret = candidates.find_map(|(prefix, shape)| shape.at(text, at, prefix));
        at = secret.as_ref().map_or(at + 1, |secret| secret.span.end);
        found.extend(secret);
    }
}

impl Shape {
    fn at(&self, text: &[u8], at: usize, prefix: &[u8]) -> Option<Secret> {
        // "task-" and "risk-" end in a short prefix by chance. A long one counts even when it is glued to a word.
        let mid_word = at > 0 && text[at - 1].is_ascii_alphanumeric() && !after_escape(text, at);
        let by_chance = mid_word && (prefix.len() < 4 || prefix.iter().all(u8::is_ascii_alphabetic));
        if by_chance || !text[at..].starts_with(prefix) {
            return None;
        }
        let body = at + prefix.len();
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || self.punctuation.as_bytes().contains(&byte);
        let sample = &text[body..body + run(&text[..text.len().min(body + SAMPLE)], body, allowed)];
        if sample.len() < self.least || opaque::is_wordy(sample) {
            return None;
        }
        let mut end = body + run(text, body, allowed);
        end -= usize::from(text[end - 1] == b'.');
        Some(Secret { span: if prefix.ends_with(b"/") { body } else { at }..end, kind: self.kind })
    }
}
