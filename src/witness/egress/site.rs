//! The answer of a `site`.

use http::{HeaderName, HeaderValue, StatusCode, header};

use crate::{
    model::Site,
    witness::{
        Witness,
        message::{Response, respond},
    },
};

impl Witness {
    pub(super) fn serve_site(&self, site: &Site) -> Response {
        let mut response = respond(content_type(site), self.localize(&site.body));
        *response.status_mut() = site.status.and_then(|status| StatusCode::from_u16(status).ok()).unwrap_or_default();
        let headers = site.headers.iter().filter_map(|(name, value)| {
            Some((HeaderName::try_from(name).ok()?, HeaderValue::try_from(self.localize(value)).ok()?))
        });
        for (name, value) in headers {
            if name == header::CONTENT_TYPE {
                response.headers_mut().remove(&name);
            }
            response.headers_mut().append(name, value);
        }
        response
    }
}

fn content_type(site: &Site) -> &str {
    let is_json = || serde_json::from_str::<serde::de::IgnoredAny>(&site.body).is_ok();
    site.content_type.as_deref().unwrap_or_else(|| match site.body.trim_start().chars().next() {
        Some('<') => "text/html; charset=utf-8",
        Some('{' | '[') if is_json() => "application/json",
        _ => "text/plain; charset=utf-8",
    })
}
