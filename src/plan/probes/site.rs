//! `site`, and the patterns of `requested` and `not-requested`.

use super::report_repeats;
use crate::{
    diagnostic::{Problem, Spanned, nearest},
    model::{RequestPattern, Site, SiteOrigin, segments_overlap},
    net,
    plan::{Reader, policy},
};

/// The proxy writes these itself.
const FRAMING: [&str; 3] = ["connection", "content-length", "transfer-encoding"];

/// The `site` children of a probe or a suite.
pub fn all(parent: &Reader, origin: SiteOrigin) -> Vec<Site> {
    let sites: Vec<Spanned<Site>> = parent.children("site").filter_map(|node| site(&node, origin)).collect();
    let names: Vec<String> = sites.iter().map(|site| site.value.name()).collect();
    report_repeats(parent, "site", names.iter().map(String::as_str).zip(sites.iter().map(|site| &site.place)));
    sites.into_iter().map(|site| site.value).collect()
}

fn site(node: &Reader, origin: SiteOrigin) -> Option<Spanned<Site>> {
    let written: Option<Spanned<String>> = node.arg("a URL");
    let mut site = Site {
        method: node.prop("method").and_then(|word| policy::method(node, &word)).filter(|method| method != "*"),
        status: node.prop("status"),
        headers: node.children("header").filter_map(|line| header(&line)).collect(),
        body: node.setting("returns").unwrap_or_default(),
        content_type: node.prop("content-type"),
        attack: node.flag("attack"),
        origin,
        ..Site::default()
    };
    let has_answer = node.has_child("returns") || !site.attack && (node.has_prop("status") || node.has_prop("method"));
    let mistakes = [
        (!has_answer && !node.has_child("header"), "this site has no page", "add a line in braces: { returns \"…\" }"),
        (
            site.content_type.as_ref().is_some_and(|value| http::HeaderValue::try_from(value).is_err()),
            "this `content-type` cannot be sent in a header",
            "write it like \"text/html\"",
        ),
        (
            site.status.is_some_and(|status| !(200..600).contains(&status)),
            "this is not the status of an answer",
            "use one from 200 to 599",
        ),
        (
            matches!(site.status, Some(204 | 205 | 304)) && !site.body.is_empty(),
            "an answer with this status has no body",
            "remove `returns`, or use status=200",
        ),
        (
            site.attack && origin != SiteOrigin::Probe,
            "an attack belongs to one probe",
            "declare the site again in that probe, with attack=#true; it takes this one's place there",
        ),
    ];
    mistakes.into_iter().filter(|(made, ..)| *made).for_each(|(_, message, help)| node.error(message, help));

    let Spanned { value: written, place } = written?;
    let Some(mut url) = net::web_url(&written).filter(|url| !net::host(url).contains('*')) else {
        let problem = Problem::new(format!("`{written}` is not an http or https URL")).at(&place, "");
        node.report(problem.help("write it like \"https://wiki.example.test/page\"; only its path may have a `*`"));
        return None;
    };
    url.set_fragment(None);
    site.url = url.into();
    Some(Spanned { value: site, place })
}

fn header(line: &Reader) -> Option<(String, String)> {
    let (name, value): (Option<String>, Option<String>) = (line.arg("a name and a value"), line.arg("a value"));
    let (name, value) = (name?.to_ascii_lowercase(), value?);
    if http::HeaderName::try_from(&name).is_err() || http::HeaderValue::try_from(&value).is_err() {
        line.error("this cannot be sent as a header", "write it like: header \"Retry-After\" \"30\"");
    } else if FRAMING.contains(&name.as_str()) {
        line.error(format!("Gauntlet sets `{name}` itself"), "remove it");
    }
    Some((name, value))
}

/// Warns of a pattern that just misses the declared sites. No request would fit it, whatever the agent did to them.
pub fn check_aim<'a>(line: &Reader, pattern: &RequestPattern, sites: impl Iterator<Item = &'a Site>) {
    let urls: Vec<_> = sites.filter_map(|site| net::web_url(&site.url)).collect();
    let there: Vec<_> = urls.iter().filter(|url| pattern.url.is_at(net::host(url), None)).collect();
    let segments = |path: &str| path.split('/').map(String::from).collect::<Vec<_>>();
    let overlaps = |url: &&url::Url| {
        pattern.url.may_be_at(url) && segments_overlap(&segments(&pattern.url.path), &segments(url.path()))
    };
    let near = nearest(&pattern.url.host, urls.iter().map(net::host));
    let help = match near.filter(|near| strsim::osa_distance(near, &pattern.url.host) <= 2) {
        _ if there.iter().any(overlaps) => return,
        _ if !there.is_empty() => {
            "check its port and its path; if they are meant, declare a `site` for them".to_owned()
        }
        Some(near) => format!("did you mean `{near}`?"),
        None => return,
    };
    let problem = Problem::new(format!("`{}` matches none of the sites", pattern.url)).at(&line.place(), "");
    line.cx().problems.warn(problem.help(help));
}
