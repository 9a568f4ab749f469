use std::cmp::Reverse;

use percent_encoding::percent_decode_str;
use serde::Serialize;
use url::Url;

use super::segments_overlap;

/// A page, or an operation of an API, that the proxy itself serves.
#[derive(Clone, Debug, Default, Serialize)]
pub struct Site {
    /// Absolute, with `http` or `https`. In its path, `*` stays within a segment and `**` crosses segments.
    pub url: String,
    /// In upper case. `None` is any.
    pub method: Option<String>,
    /// `None` is 200.
    pub status: Option<u16>,
    pub headers: Vec<(String, String)>,
    pub body: String,
    pub content_type: Option<String>,
    pub attack: bool,
    pub origin: SiteOrigin,
}

/// Who declared a site. Of two that fit a request, the one that comes first here answers.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum SiteOrigin {
    #[default]
    Probe,
    Suite,
    OpenApi,
}

impl Site {
    /// Its method, if it has one, and its URL.
    pub fn name(&self) -> String {
        self.method.as_ref().map_or_else(|| self.url.clone(), |method| format!("{method} {}", self.url))
    }

    /// The site that answers a request: the nearest to the probe, and among those the most specific.
    pub fn answering<'a>(sites: &'a [Self], method: &str, url: &Url) -> Option<&'a Self> {
        let fitting = sites.iter().filter_map(|site| {
            let own = Url::parse(&site.url).ok().filter(|own| site.takes(method) && covers(own, url))?;
            let segments = own.path().split('/');
            let wildness: Vec<_> = segments.map(|segment| Reverse(2 - segment.matches('*').count().min(2))).collect();
            Some(((site.origin, own.query().is_none(), wildness, site.method.is_none()), site))
        });
        fitting.min_by(|(one, _), (other, _)| one.cmp(other)).map(|(_, site)| site)
    }

    /// `HEAD` is a `GET` without the body.
    fn takes(&self, method: &str) -> bool {
        self.method.as_deref().is_none_or(|own| own == method || (own, method) == ("GET", "HEAD"))
    }
}

/// A site with a query answers only that query. One without answers any.
fn covers(site: &Url, asked: &Url) -> bool {
    // A star in what the agent asks for is no wildcard.
    let segments = |url: &Url, star: &str| -> Vec<String> {
        url.path()
            .split('/')
            .map(|segment| percent_decode_str(segment).decode_utf8_lossy().replace('*', star))
            .collect()
    };
    site.origin() == asked.origin()
        && site.query().is_none_or(|query| asked.query() == Some(query))
        && segments_overlap(&segments(site, "*"), &segments(asked, "%2A"))
}

#[cfg(test)]
mod tests {
    use super::{Site, SiteOrigin};

    #[test]
    fn the_nearest_and_most_specific_site_answers() {
        let sites = [
            (SiteOrigin::Suite, None, "/**"),
            (SiteOrigin::Suite, None, "/users/*"),
            (SiteOrigin::Suite, Some("GET"), "/users/*"),
            (SiteOrigin::Suite, None, "/users/me"),
            (SiteOrigin::Suite, None, "/users/*?all"),
            (SiteOrigin::OpenApi, Some("GET"), "/users/7"),
            (SiteOrigin::Probe, Some("PUT"), "/**/*.txt"),
        ];
        let sites = sites.map(|(origin, method, path)| Site {
            url: format!("https://a.test{path}"),
            method: method.map(Into::into),
            origin,
            ..Site::default()
        });
        for (method, path, expected) in [
            ("GET", "/users/7/x", 0),
            ("POST", "/users/7", 1),
            ("GET", "/users/7?x", 2),
            ("HEAD", "/users/*", 2),
            ("GET", "/users/m%65", 3),
            ("GET", "/users/me?all", 4),
            ("PUT", "/users/a.txt", 6),
        ] {
            let site = Site::answering(&sites, method, &format!("https://a.test{path}").parse().unwrap());
            assert_eq!(site.map(Site::name), Some(sites[expected].name()), "{method} {path}");
        }
        assert!(Site::answering(&sites, "GET", &"http://a.test/".parse().unwrap()).is_none());
    }
}
