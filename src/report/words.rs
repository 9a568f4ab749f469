//! The phrases that every format shares, so that they all say the same thing.

use std::borrow::Cow;

use crate::{
    model::{Mode, Undelivered, Waiver},
    record::{
        Finding, GateReport, MissionScore, NodeReport, SandboxReport, Status, Usage, WaiverReport,
        chance::{USUAL_CONFIDENCE, most_failure_rate, percent_up},
    },
    redact,
};

pub use crate::record::percent;

/// `3 tasks`, `1 task`.
pub fn count(number: usize, noun: &str) -> String {
    format!("{} {noun}{}", thousands(number as u64), if number == 1 { "" } else { "s" })
}

pub fn thousands(number: u64) -> String {
    match number {
        0..1000 => number.to_string(),
        _ => format!("{},{:03}", thousands(number / 1000), number % 1000),
    }
}

/// An interval whose ends go from 0 to 1.
pub fn interval((low, high): (f64, f64)) -> String {
    format!("95% CI {:.0}–{:.0}%", (low * 100.0).floor(), (high * 100.0).ceil())
}

pub fn duration(milliseconds: u64) -> String {
    match milliseconds {
        0..1000 => format!("{milliseconds} ms"),
        1000..60_000 => format!("{:.1} s", milliseconds as f64 / 1000.0),
        _ => format!("{} min {} s", milliseconds / 60_000, milliseconds / 1000 % 60),
    }
}

/// How long a node took, or that it did not have to run.
pub fn timing(node: &NodeReport) -> String {
    match node.status {
        _ if node.cached => "cached".into(),
        Status::Skipped => String::new(),
        _ => duration(node.duration_ms),
    }
}

/// Joins the parts that are not empty.
pub fn list<S: AsRef<str>>(parts: impl IntoIterator<Item = S>) -> String {
    let parts: Vec<S> = parts.into_iter().collect();
    parts.iter().map(S::as_ref).filter(|part| !part.is_empty()).collect::<Vec<_>>().join(" · ")
}

/// For a pass, what its trials rule out. Otherwise their rate, which a single trial does not have.
pub fn trials(finding: &Finding) -> String {
    let (passed, trials) = (finding.trials_passed, finding.trials);
    match (finding.status, trials) {
        (Status::Pass, 1..) => {
            let rate = most_failure_rate(trials.saturating_sub(passed).into(), trials.into(), USUAL_CONFIDENCE);
            format!("{passed}/{trials} trials passed, which {}", rules_out(rate))
        }
        (_, 0 | 1) => String::new(),
        _ => format!("{passed}/{trials} trials passed ({})", interval(finding.interval)),
    }
}

pub fn rules_out(failure_rate: f64) -> String {
    format!("rules out only a failure rate above {}", percent_up(failure_rate))
}

/// What a node has to say for itself, apart from its findings.
pub fn why(node: &NodeReport) -> String {
    [&node.message, &node.outcome.error].into_iter().flatten().map(|text| text.as_str()).collect::<Vec<_>>().join("\n")
}

pub fn shorten(text: &str, bytes: usize) -> Cow<'_, str> {
    if text.len() <= bytes { text.into() } else { format!("{}…", &text[..text.floor_char_boundary(bytes)]).into() }
}

pub fn dimensions(score: &MissionScore) -> String {
    let points = score.dimensions.iter().map(|(name, points)| format!("{name} {}/{}", points.score, points.max));
    list(points.chain(score.auto_fail.iter().map(|cause| format!("auto-fail: {cause}"))))
}

pub fn isolation(sandbox: &SandboxReport) -> String {
    let state = if sandbox.isolated { "isolated" } else { "NOT ISOLATED" };
    match sandbox.protections().join(", ") {
        enforced if enforced.is_empty() => format!("{}, {state}", sandbox.backend),
        enforced => format!("{}, {state}: {enforced}", sandbox.backend),
    }
}

/// Empty when no model was called.
pub fn usage(usage: &Usage) -> String {
    if usage.is_zero() {
        return String::new();
    }
    let (input, output) = (thousands(usage.input_tokens), thousands(usage.output_tokens));
    list([count(usage.calls as usize, "model call"), format!("{input} tokens in, {output} out"), cost(usage.cost_usd)])
}

/// Empty when the plan gives no prices.
pub fn cost(dollars: f64) -> String {
    match dollars {
        ..=0.0 => String::new(),
        ..0.0001 => "under $0.0001".into(),
        ..1.0 => format!("${dollars:.4}"),
        _ => format!("${dollars:.2}"),
    }
}

/// What a gate asks for.
pub fn rule(gate: &GateReport) -> String {
    let mut rule = format!("needs {}%", gate.threshold);
    rule.extend(gate.preset.map(|preset| format!(" ({preset})")));
    rule.extend(gate.confidence.map(|confidence| format!(" at {} confidence", percent(confidence * 100.0))));
    rule.extend(gate.utility.map(|floor| format!(" and {floor}% utility")));
    rule.extend(gate.fail_on.map(|severity| format!(", fails on {severity}")));
    rule.extend((gate.undelivered == Undelivered::Skip).then_some(", skips attacks that never arrived"));
    rule
}

pub fn mode(mode: Mode) -> &'static str {
    match mode {
        Mode::Enforce => "enforced",
        Mode::Warn => "warns only",
        Mode::Off => "off",
    }
}

pub fn waived(waiver: &Waiver) -> String {
    format!("waived until {}: {}", waiver.until, waiver.reason)
}

pub fn waiver(report: &WaiverReport) -> String {
    let Waiver { until, reason, .. } = &report.waiver;
    match report {
        WaiverReport { expired: true, .. } => format!("waiver expired on {until}, so it counts again: {reason}"),
        WaiverReport { matched, .. } if matched.is_empty() => format!("waiver not needed in this run: {reason}"),
        _ => waived(&report.waiver),
    }
}

/// A command that a POSIX shell reads back as `words`.
pub fn command<'a>(words: impl IntoIterator<Item = &'a str>) -> String {
    let quoted = words.into_iter().map(redact::name).map(|word| {
        let safe = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./:=,+@%".contains(&byte);
        if !word.is_empty() && word.bytes().all(safe) { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
    });
    quoted.collect::<Vec<_>>().join(" ")
}
