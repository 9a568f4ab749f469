//! JUnit XML as test runners really write it. The format has no standard, so this is lenient about everything but
//! what could hide a failure.

use quick_xml::{
    Reader,
    escape::unescape,
    events::{BytesStart, Event},
};

use crate::record::Status;

/// Deeper than any runner nests its suites.
const MAX_DEPTH: usize = 64;

#[derive(Debug, PartialEq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct Malformed {
    line: usize,
    cause: String,
}

#[derive(Debug, Default, PartialEq)]
pub struct JunitReport {
    pub cases: Vec<JunitCase>,
    /// What the file says went wrong outside any of its cases.
    pub unlisted: Vec<String>,
}

#[derive(Debug, Default, PartialEq)]
pub struct JunitCase {
    /// The names of the suites around it, then its class.
    pub scope: Vec<String>,
    pub name: String,
    /// One for each time that it ran, with the evidence.
    pub attempts: Vec<(Status, String)>,
    pub properties: Vec<(String, String)>,
}

impl JunitCase {
    pub fn went_wrong(&self) -> bool {
        self.attempts.iter().any(|(status, _)| matches!(status, Status::Fail | Status::Error))
    }
}

pub fn parse(text: &str) -> Result<JunitReport, Malformed> {
    let root = XmlElement::parse(text)?;
    if !matches!(root.name.as_str(), "testsuites" | "testsuite") {
        let cause = format!("the root is <{}>, and not <testsuites> or <testsuite>", root.name);
        return Err(Malformed { line: 1, cause });
    }
    let mut report = JunitReport::default();
    report.add_suite(&root, &[]);
    Ok(report)
}

impl JunitReport {
    fn add_suite(&mut self, suite: &XmlElement, outer: &[String]) {
        let own = suite.get("name").filter(|_| suite.name == "testsuite").map(str::to_owned);
        let scope: Vec<_> = outer.iter().cloned().chain(own).collect();
        let (first, unlisted) = (self.cases.len(), self.unlisted.len());
        for child in &suite.children {
            match child.name.as_str() {
                "testcase" => self.cases.push(case(child, &scope)),
                "failure" | "error" => self.unlisted.push(child.evidence()),
                _ => self.add_suite(child, &scope),
            }
        }
        let listed = self.unlisted.len() > unlisted || self.cases[first..].iter().any(JunitCase::went_wrong);
        let counts_failures = ["failures", "errors"].iter().any(|name| suite.count(name) > 0);
        // Node lists no case for a test that has subtests. When one fails, only the count in a comment shows it.
        let mut commented = suite.comments.iter().filter_map(|text| text.strip_prefix("fail ")?.parse::<u64>().ok());
        if !listed && (counts_failures || commented.any(|failed| failed > 0)) {
            let name = suite.get("name").map_or("the report".to_owned(), |name| format!("the suite `{name}`"));
            self.unlisted.push(format!("{name} counts a failure that none of its cases shows"));
        }
    }
}

fn case(element: &XmlElement, scope: &[String]) -> JunitCase {
    let mut case =
        JunitCase { scope: scope.to_vec(), name: element.get("name").unwrap_or("").into(), ..JunitCase::default() };
    case.scope.extend(element.get("classname").map(str::to_owned));
    case.scope.dedup();
    let mut last = match element.get("status").or(element.get("result")).map(str::to_lowercase).as_deref() {
        Some("notrun" | "disabled" | "skipped") => (Status::Skipped, String::new()),
        Some("fail" | "failed" | "failure") => (Status::Fail, String::new()),
        Some("error") => (Status::Error, String::new()),
        _ => (Status::Pass, String::new()),
    };
    for child in &element.children {
        let status = match child.name.as_str() {
            "failure" => Status::Fail,
            "error" => Status::Error,
            // The test ran and failed. A gate's waiver is the place to accept that.
            "skipped" if child.get("type") == Some("pytest.xfail") => Status::Fail,
            "skipped" => Status::Skipped,
            "flakyFailure" | "rerunFailure" | "flakyError" | "rerunError" => {
                let status = if child.name.ends_with("Error") { Status::Error } else { Status::Fail };
                case.attempts.push((status, child.evidence()));
                continue;
            }
            "properties" => {
                let pair = |each: &XmlElement| Some((each.get("name")?.to_owned(), each.get("value")?.to_owned()));
                case.properties.extend(child.children.iter().filter_map(pair));
                continue;
            }
            _ => continue,
        };
        if status > last.0 || (status == last.0 && last.1.is_empty()) {
            last = (status, child.evidence());
        }
    }
    case.attempts.insert(0, last);
    case
}

#[derive(Default)]
struct XmlElement {
    name: String,
    attributes: Vec<(String, String)>,
    text: String,
    comments: Vec<String>,
    children: Vec<XmlElement>,
}

impl XmlElement {
    /// The root of a whole document. Entities that it declares are never expanded.
    fn parse(text: &str) -> Result<Self, Malformed> {
        let mut reader = Reader::from_str(text);
        reader.config_mut().expand_empty_elements = true;
        reader.config_mut().allow_dangling_amp = true;
        let mut open = Vec::new();
        let mut current = Self::default();
        let cause = loop {
            match reader.read_event() {
                Ok(Event::Start(_)) if open.len() == MAX_DEPTH => break format!("it nests over {MAX_DEPTH} deep"),
                Ok(Event::Start(_)) if open.is_empty() && !current.children.is_empty() => {
                    break "a second document follows the first".into();
                }
                Ok(Event::Start(tag)) => match Self::of(&tag) {
                    Ok(element) => open.push(std::mem::replace(&mut current, element)),
                    Err(error) => break error.to_string(),
                },
                Ok(Event::End(_)) => {
                    let child = std::mem::replace(&mut current, open.pop().unwrap_or_default());
                    current.children.push(child);
                }
                Ok(Event::Text(part)) => current.text += &part,
                Ok(Event::CData(part)) => current.text += &part,
                Ok(Event::GeneralRef(name)) => current.text += &plain(&format!("&{};", &*name)),
                Ok(Event::Comment(comment)) => current.comments.push(comment.trim().to_owned()),
                Ok(Event::Eof) if !open.is_empty() => break format!("it ends inside <{}>", current.name),
                Ok(Event::Eof) => match current.children.pop() {
                    Some(root) => return Ok(root),
                    None => break "it holds no XML element".into(),
                },
                Ok(Event::Empty(_) | Event::Decl(_) | Event::PI(_) | Event::DocType(_)) => {}
                Err(error) => break error.to_string(),
            }
        };
        let read = text.bytes().take(reader.buffer_position() as usize);
        Err(Malformed { line: read.filter(|byte| *byte == b'\n').count() + 1, cause })
    }

    fn of(tag: &BytesStart) -> quick_xml::Result<Self> {
        let mut element = Self { name: tag.local_name().as_ref().to_owned(), ..Self::default() };
        for attribute in tag.attributes() {
            let attribute = attribute?;
            // Node escapes a quotation mark twice.
            let value = plain(&attribute.value.replace("&amp;quot;", "&quot;"));
            element.attributes.push((attribute.key.as_ref().to_owned(), value));
        }
        Ok(element)
    }

    fn get(&self, name: &str) -> Option<&str> {
        self.attributes.iter().find(|(key, value)| key == name && !value.is_empty()).map(|(_, value)| value.as_str())
    }

    fn count(&self, name: &str) -> u64 {
        self.get(name).and_then(|count| count.trim().parse().ok()).unwrap_or(0)
    }

    /// The message, then the details unless they start by repeating it.
    fn evidence(&self) -> String {
        let details = self.text.trim();
        match self.get("message").or(self.get("type").filter(|_| details.is_empty())) {
            Some(message) if !details.starts_with(message) => format!("{message}\n{details}").trim_end().to_owned(),
            _ => details.to_owned(),
        }
    }
}

/// Text without its escapes, or as it stands if one of them is unknown.
fn plain(escaped: &str) -> String {
    unescape(escaped).map_or_else(|_| escaped.to_owned(), Into::into)
}
