//! Reading what an AWS service answers.

use quick_xml::{Reader, events::Event};
use reqwest::Response;

use super::error::RemoteError;
use crate::net;

const MAX_DOCUMENT_BYTES: usize = 4 << 20;

/// `answer` if it is a success.
pub async fn accepted(who: &'static str, answer: Response) -> Result<Response, RemoteError> {
    let (status, retry_after) = (answer.status(), net::retry_after(answer.headers()));
    if status.is_success() {
        return Ok(answer);
    }
    let code = element(&document(answer).await?, "Code").unwrap_or_default();
    Err(RemoteError::Answered { who, status, code, retry_after })
}

/// A small body. One that is too large comes back empty.
pub async fn document(answer: Response) -> Result<String, RemoteError> {
    let bytes = net::body_within(answer, MAX_DOCUMENT_BYTES).await?.unwrap_or_default();
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

/// The text of the first XML element with this name.
pub fn element(xml: &str, name: &str) -> Option<String> {
    elements(xml, name).next()
}

pub fn elements(xml: &str, name: &str) -> impl Iterator<Item = String> {
    let mut reader = Reader::from_str(xml);
    std::iter::from_fn(move || {
        loop {
            match reader.read_event().ok()? {
                Event::Start(tag) if tag.local_name().as_ref() == name => {
                    let span = reader.read_to_end(tag.name()).ok()?;
                    let text = xml.get(span.start as usize..span.end as usize)?;
                    return Some(quick_xml::escape::unescape(text.trim()).ok()?.into_owned());
                }
                Event::Eof => return None,
                _ => {}
            }
        }
    })
}
