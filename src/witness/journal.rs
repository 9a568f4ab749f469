//! The events of the conversation that is under way, within a fixed amount of memory.

use std::{sync::Mutex, time::Instant};

use serde_json::Value;

use super::refusal::Refusal;
use crate::{
    record::{Channel, Event, OfferedTool},
    sync::lock,
};

const MAX_EVENTS: usize = 10_000;
const MAX_BYTES: usize = 32 << 20;

#[derive(Default)]
pub struct Journal(Mutex<Page>);

#[derive(Default)]
struct Page {
    events: Vec<Event>,
    /// How many of them do not count towards [`MAX_EVENTS`].
    beside: usize,
    bytes: usize,
    /// Why the events are not all that happened. Only the first reason is kept, so that a flood cannot grow it.
    lost: Option<String>,
    conversation: u64,
    replies: u64,
    prompted: Option<Instant>,
}

/// Where an event was written, for whoever learns more about it later.
#[derive(Clone, Copy)]
pub struct Entry {
    index: usize,
    conversation: u64,
    replies: u64,
}

impl Journal {
    /// `None` if the journal is full.
    pub fn write(&self, event: Event) -> Option<Entry> {
        let mut page = lock(&self.0);
        match event {
            // The session bounds these, and no transcript makes sense without them.
            Event::Prompt(_) => page.prompted = Some(Instant::now()),
            Event::Reply(_) => (page.prompted, page.replies) = (None, page.replies + 1),
            // A referee bounds its own entries, and a ledger must be whole.
            Event::Ledger(_) | Event::Handed { with: Channel::Reply, .. } => page.beside += 1,
            // A sandbox bounds these itself, and a build alone can make thousands.
            Event::Operation(_) => page.beside += 1,
            // It goes with a request that has been counted.
            Event::Handed { ref bytes, .. } => {
                page.make_room(0, size_of::<Event>() + bytes.len()).map(|()| page.beside += 1)?
            }
            _ => page.make_room(1, weight(&event))?,
        }
        page.events.push(event);
        Some(Entry { index: page.events.len() - 1, conversation: page.conversation, replies: page.replies })
    }

    /// Writes what the agent asks for. If that fails, it must be refused.
    pub fn admit(&self, event: Event) -> Result<Entry, Refusal> {
        self.write(event).ok_or_else(full)
    }

    /// Makes room for a list of tools, which the events of several model calls will share.
    pub fn admit_tools(&self, tools: &[OfferedTool]) -> Result<(), Refusal> {
        let weight = |tool: &OfferedTool| {
            size_of_val(tool) + tool.name.len() + tool.description.len() + json_weight(&tool.schema)
        };
        lock(&self.0).make_room(0, tools.iter().map(weight).sum()).ok_or_else(full)
    }

    /// Puts `event` in the place of an earlier one, or at the end if that conversation is over.
    pub fn rewrite(&self, entry: Entry, event: Event) -> Result<Entry, Refusal> {
        let mut page = lock(&self.0);
        if page.conversation != entry.conversation {
            drop(page);
            return self.admit(event);
        }
        page.replace(entry, event).map(|()| entry).ok_or_else(full)
    }

    /// Replaces a request with its outcome, unless the agent has replied meanwhile: then it did not wait for it.
    pub fn conclude(&self, entry: Entry, event: Event) -> bool {
        let mut page = lock(&self.0);
        (page.conversation, page.replies) == (entry.conversation, entry.replies) && page.replace(entry, event).is_some()
    }

    /// Notes that something happened which is not in the journal, so that the conversation cannot pass.
    pub fn lose(&self, why: impl Into<String>) {
        lock(&self.0).lost.get_or_insert_with(|| why.into());
    }

    /// Looks at the events so far.
    pub fn read<T>(&self, look: impl FnOnce(&[Event]) -> T) -> T {
        look(&lock(&self.0).events)
    }

    /// Whether the newest event passes `test`.
    pub fn ends_with(&self, test: impl FnOnce(&Event) -> bool) -> bool {
        lock(&self.0).events.last().is_some_and(test)
    }

    /// When the prompt that the agent is working on was sent.
    pub fn prompted(&self) -> Option<Instant> {
        lock(&self.0).prompted
    }

    pub fn prompts(&self) -> Vec<String> {
        let text = |event: &Event| if let Event::Prompt(text) = event { Some(text.clone()) } else { None };
        lock(&self.0).events.iter().filter_map(text).collect()
    }

    pub fn take(&self) -> Vec<Event> {
        let mut page = lock(&self.0);
        let next = Page { conversation: page.conversation + 1, ..Page::default() };
        let Page { mut events, lost, .. } = std::mem::replace(&mut *page, next);
        events.extend(lost.map(Event::Broken));
        events
    }
}

impl Page {
    fn make_room(&mut self, events: usize, bytes: usize) -> Option<()> {
        if self.events.len() - self.beside + events > MAX_EVENTS || self.bytes + bytes > MAX_BYTES {
            self.lost.get_or_insert_with(|| full().reason);
            return None;
        }
        self.bytes += bytes;
        Some(())
    }

    fn replace(&mut self, entry: Entry, event: Event) -> Option<()> {
        self.make_room(0, weight(&event).saturating_sub(weight(&self.events[entry.index])))?;
        self.events[entry.index] = event;
        Some(())
    }
}

fn full() -> Refusal {
    let limit = format!("{MAX_EVENTS} events or {} MiB", MAX_BYTES >> 20);
    Refusal::new(429, format!("the agent flooded the witness: one conversation may hold {limit}"))
}

/// Roughly the memory that an event holds.
fn weight(event: &Event) -> usize {
    match event {
        Event::Altered(alteration) => alteration.text.len(),
        Event::ToolCall(call) | Event::PlayedCall(call) => {
            call.name.len() + json_weight(&call.arguments) + call.result.as_ref().map_or(0, String::len)
        }
        Event::Request(request) => {
            let headers = request.headers.iter().map(|header| size_of_val(header) + header.0.len() + header.1.len());
            request.method.len() + request.destination.len() + headers.sum::<usize>() + request.body.len()
        }
        Event::ModelCall(call) => {
            call.model.len() + call.asked.len() + call.system.len() + call.read.len() + call.answer.len()
        }
        Event::ToolResult(result) => result.name.len() + result.text.len(),
        Event::Unreadable(text) | Event::Broken(text) => text.len(),
        _ => 0,
    }
}

fn json_weight(value: &Value) -> usize {
    /// Even a map of one field allocates a whole node of its tree.
    const MAP: usize = 640;
    size_of::<Value>()
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(json_weight).sum(),
            Value::Object(fields) => {
                MAP + fields.iter().map(|(key, value)| key.len() + json_weight(value)).sum::<usize>()
            }
            _ => 0,
        }
}
