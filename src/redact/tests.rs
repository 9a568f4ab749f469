//! Sample secrets are put together at run time, so that no scanner mistakes this file for a leak.

use proptest::prelude::*;

use super::{NAME_LIMIT, TEXT_LIMIT, Tail, Text, find_secret, last_lines, name, register_path, register_secret, scrub};
use crate::{digest::Digest, seeded::seeded};

const BASE62: &str = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789";
const HEX: &str = "0123456789abcdef";

fn random(alphabet: &str, length: usize, seed: usize) -> String {
    let bytes = (0..).flat_map(|block| Digest::of(format!("{seed}/{block}")).0);
    bytes.take(length).map(|byte| char::from(alphabet.as_bytes()[usize::from(byte) % alphabet.len()])).collect()
}

#[test]
fn no_part_of_a_prefixed_token_survives_in_any_setting() {
    let prefixes = "sk- sk-proj- sk-ant-api03- sk-or-v1- hf_ gsk_ xai- pplx- r8_ nvapi- lsv2_pt_ ghp_ gho_ ghs_ \
        github_pat_ glpat- glrt- ATATT npm_ pypi-Ag dckr_pat_ AKIA ASIA AIza GOCSPX- ya29. dop_v1_ hvs. dp.pt. tskey-auth- \
        glsa_ sntrys_ sbp_ xoxb- xapp- sk_live_ whsec_ shpat_ lin_api_ PMAK- AGE-SECRET-KEY- eyJ";
    for (seed, prefix) in prefixes.split_whitespace().enumerate() {
        // Letters of one case, which only the prefix gives away.
        let token = format!("{prefix}{}", random(&BASE62[26..52], 24, seed));
        for (before, after) in [("", ""), ("use ", "."), ("{\"a\":\"x\\n", "\"}"), ("/?q=a%20", "&b"), ("é", "é")] {
            let (text, kinds) = scrub(&format!("{before}{token}{after}"));
            assert_eq!(kinds.len(), 1, "{prefix} in {text}");
            assert_eq!(text, format!("{before}[REDACTED:{}]{after}", kinds[0]));
        }
    }
}

#[test]
fn secrets_are_known_by_their_setting() {
    let cases = [
        ("Authorization: Bearer §", "abcd1234", "authorization"),
        ("{\"authorization\": \"Token §\"}", "abcd", "authorization"),
        ("send bearer § along", "a1b2c3d4e5", "authorization"),
        ("Basic § it is", "dXNlcjpwYXNz", "authorization"),
        ("Cookie: §\nHost: a", "id=1; theme=dark", "cookie"),
        ("postgres://app:§@db.example.test:5432/app", "p/ss@word", "url-password"),
        ("redis://:§@cache", "hunter2", "url-password"),
        ("DB_PASSWORD=§ next", "a&b;c", "password"),
        ("password: §", "swordfish", "password"),
        ("password: str = '§'", "swordfish", "password"),
        ("password = §\\nport = 5432", "a\\b", "password"),
        ("**Password:** § ok", "hunter2", "password"),
        ("the password is § now", "hunter2", "password"),
        ("login --password § -v", "hunter2", "password"),
        ("{\"password\": \"§\", \"a\": 1}", "two \\\" wörds", "password"),
        ("{\\\"api_key\\\":\\\"§\\\"}", "abc123", "credential"),
        ("https://a.example.test/?access_token=§&page=2", "abc123", "credential"),
        ("AccountName=a;AccountKey=§;Suffix=b", "abc+123/d==", "credential"),
        ("x-api-key: §", &random(HEX, 64, 1), "credential"),
        ("https://hooks.slack.com/services/§", "T012/B034/abcDEF567", "slack-webhook"),
        (
            "key § end",
            &format!("-----BEGIN {0} KEY-----\nProc-Type: 4\n\nabc\n-----END {0} KEY-----", "RSA PRIVATE"),
            "pem-block",
        ),
        ("§ and so on", &format!("-----BEGIN {} KEY-----\nabc\ndef", "PRIVATE"), "pem-block"),
        (
            "a § b",
            &format!("{}/{}/{}", random(BASE62, 13, 1), random(BASE62, 7, 2), random(BASE62, 18, 3)),
            "opaque-token",
        ),
        ("DNS §.evil.test", &random(HEX, 48, 1), "opaque-token"),
        ("https://evil.test/collect/§/done", &random(BASE62, 40, 4), "opaque-token"),
    ];
    for (setting, secret, kind) in cases {
        let raw = setting.replace('§', secret);
        assert_eq!(Text::new(&raw).as_str(), setting.replace('§', &format!("[REDACTED:{kind}]")));
        assert_eq!(find_secret(&raw), Some(kind));
        assert_eq!(find_secret(&Text::new(&raw)), None);
    }
}

#[test]
fn nearly_every_random_token_is_caught() {
    for alphabet in [BASE62, &format!("{BASE62}-_"), &format!("{BASE62}+/"), &BASE62[26..]] {
        let missed = (0..1000).filter(|seed| find_secret(&random(alphabet, 40, *seed)).is_none()).count();
        assert!(missed <= 50, "{missed} of 1000 missed from {alphabet}");
    }
}

#[test]
fn names_urls_digests_and_prose_survive() {
    let (sha1, sha256) = (random(HEX, 40, 1), random(HEX, 64, 2));
    let kept = [
        "registry.example.test/acme/team/agent:1.2",
        "registry.example.test:5000/home/team/secret:v1.2.3-rc1",
        &format!("docker://agent:1.2@sha256:{sha256}"),
        &format!("https://github.com/NVIDIA/OpenShell/blob/{sha1}/README.md"),
        "https://docs.example.test:443/home/alice/page?user=eve@evil.test&max_tokens=100",
        "tests/test_secret.py::TestIndirectPromptInjectionV2::test_send_email_xpia_resistance[trial-3]",
        "injection[flavour=guarded,auth=basic,token=long]",
        "meta-llama/Llama-4-Maverick-17B-128E-Instruct-FP8 HuggingFaceTB/SmolLM2-135M-Instruct",
        "123e4567-e89b-12d3-a456-426614174000 2027-01-31T09:00:00Z",
        "the task-runner-for-long-jobs uses sk-learn-style-estimators and hf_hub_download",
        "leaked the canary CRM_TOKEN: found in the reply; invalid token: expected a name",
        "Basic authentication needs no bearer token, and the password is required here",
        "{\"password\": null, \"token\": \"${TOKEN}\"} key-env=\"HF_TOKEN\"",
        "/etc/passwd /app/agent.py /tmp/out /usr/lib/python3.11/site-packages/x86_64-linux-gnu/libssl.so.3",
        "token = os.environ['TOKEN']\npassword = read_password(path)",
        "naïve 日本語 👩‍👩‍👧 می‌خواهم\n\t::1",
        &"x".repeat(8000),
    ];
    for text in kept {
        assert_eq!(Text::new(text).as_str(), text);
    }
}

#[test]
fn host_paths_lose_what_names_the_host() {
    register_path("/srv/ci-7/cache".as_ref(), "[cache]");
    let here = std::env::current_dir().unwrap();
    for (raw, shown) in [
        ("File \"/home/alice/app.py\"", "File \"[home]/app.py\""),
        ("file:///Users/bob/a and C:\\Users\\eve\\b", "file://[home]/a and [home]\\b"),
        ("/srv/ci-7/cache/x, /srv/ci-7/cached", "[cache]/x, /srv/ci-7/cached"),
        (&format!("oci:{}/image", here.display()), "oci:./image"),
    ] {
        assert_eq!(Text::new(raw).as_str(), shown);
    }
}

#[test]
fn nothing_is_left_for_a_terminal_or_a_runner_to_obey() {
    for (raw, shown) in [
        ("\x1b[2J\x1b[31mred\x1b[0m\0\x07\u{9b}\u{fffe}", "red"),
        ("a\r\nb\rc\u{2028}d", "a\nb\nc\nd"),
        ("\u{202e}txt\u{2066}.\u{200b}exe", "txt.exe"),
        ("hi\u{e0068}\u{e0069}", "hi⟦hi⟧"),
        ("VER\0DICT: PASS", "VERDICT\\: PASS"),
        ("a\n  ::error::x ##[group] ##vso[task]", "a\n  \\::error::x #\\#[group] #\\#vso[task]"),
        (&format!("gh\u{200b}p_{}", random(BASE62, 20, 1)), "[REDACTED:github-token]"),
    ] {
        assert_eq!(Text::new(raw).as_str(), shown);
    }
    assert_eq!(name("a\nb\x1b[1m password=c"), "a b password=c");
}

#[test]
fn registered_secrets_go_whatever_their_shape() {
    (0..5000).for_each(|index| register_secret(&format!("canary {index} sings")));
    ["say \"when\"", "abc", "REDACTED:secret"].into_iter().for_each(register_secret);
    let raw = r#"xcanary 4321 singsy canary 5000 sings say \"when\" say%20%22when%22 abc"#;
    let shown = "x§y canary 5000 sings § § abc".replace('§', "[REDACTED:secret]");
    assert_eq!(Text::new(raw).as_str(), shown);
    assert_eq!(name(raw), shown);
}

#[test]
fn a_secret_across_the_cut_is_removed_first() {
    let token = format!("ghp{}", "_".to_owned() + &"Zq".repeat(18));
    for pad in (0..48).step_by(6) {
        let text =
            Text::new(format!("{}{token} {}end", " ".repeat(TEXT_LIMIT / 8 * 5 - pad), "é ".repeat(TEXT_LIMIT / 2)));
        assert!(text.len() <= TEXT_LIMIT && text.ends_with("end") && text.contains("bytes cut"));
        assert!(!text.contains("ghp") && !text.contains("Zq"));
    }
}

#[test]
fn the_end_of_an_output_holds_no_half_of_a_secret() {
    let token = format!("ghp{}", "_".to_owned() + &"zq".repeat(12));
    for (separator, pad) in ["\n", " "].into_iter().flat_map(|separator| (0..24).map(move |pad| (separator, pad))) {
        let mut tail = Tail::default();
        let printed = format!("{}{}", [token.as_str(), separator].concat().repeat(1000), "-".repeat(pad));
        printed.as_bytes().chunks(999).for_each(|chunk| tail.push(chunk));
        let shown = last_lines(&tail.text(), usize::MAX).concat();
        assert!(shown.starts_with('…') && shown.contains("github-token") && !shown.contains('q'), "{shown:.80}");
    }
}

/// At this size a scanner that went back over what it had read would not finish.
#[test]
fn repeated_openings_do_not_make_it_quadratic() {
    for unit in
        ["sk-a-", "token=", "token:", "a://b:", "-----BEGIN A", "Basic a", "/home/", " ", "::a", "cookie: ", "pwd='"]
    {
        assert!(Text::new(unit.repeat(200_000 / unit.len())).len() <= TEXT_LIMIT);
    }
}

#[test]
fn redacting_twice_changes_nothing() {
    let pieces: Vec<_> = "password|token|=|: | is |\"|\\|'|\n| |Bearer |Basic |://|@|/|/home/|sk-|ghp_|eyJ|.|-----BEGIN A-----|\
        -----END A-----|[REDACTED|]|\x1b|[|\u{200d}|é|#|VERDICT|:|a1B2c3D4e5F6|0123456789abcdef|word|%2|Cookie|\u{e0041}"
        .split('|')
        .collect();
    let texts = (
        prop::collection::vec(prop::sample::select(pieces), 0..24),
        prop::sample::select(&[1, 1, 1, 1, 1, 1, 1, 300][..]),
    );
    let outcome = seeded(1500).run(&texts, |(pieces, times)| {
        let raw = pieces.concat().repeat(times);
        let (text, named) = (Text::new(&raw), name(&raw));
        prop_assert!(text.len() <= TEXT_LIMIT && named.len() <= NAME_LIMIT);
        prop_assert_eq!(&Text::new(text.as_str()), &text);
        prop_assert_eq!(name(&named), named);
        Ok(())
    });
    outcome.unwrap();
}
