//! Ending a conversation soon after it has failed, since nothing that follows can mend it.

use std::time::Duration;

use tokio::time::{Instant, sleep};

use super::test::Test;
use crate::{agent::Onlooker, llm::Meter, record::Status};

const GLANCE: Duration = Duration::from_millis(50);
/// An agent may go on for this long, or for this many model calls. Most have replied by then, so the transcript is whole.
const GRACE: Duration = Duration::from_secs(10);
const GRACE_CALLS: u64 = 3;
/// A long conversation takes a while to judge, so it is left alone for this many times as long.
const REST: u32 = 10;

/// Resolves once the conversation has failed and has had its grace.
pub async fn lost_cause(test: &impl Test, onlooker: Onlooker, meter: &Meter) {
    if test.prohibitions().is_none() {
        return std::future::pending().await;
    }
    let (mut judged, mut pause) = (0, GLANCE);
    loop {
        sleep(pause).await;
        let (began, Some(seen)) = (Instant::now(), onlooker.beyond(judged)) else { continue };
        if test.judge_late(&seen).is_some_and(|verdict| verdict.status == Status::Fail) {
            break;
        }
        (judged, pause) = (seen.events.len(), GLANCE.max(began.elapsed() * REST));
    }
    let (end, last_call) = (Instant::now() + GRACE, meter.total().calls + GRACE_CALLS);
    while Instant::now() < end && meter.total().calls <= last_call {
        sleep(GLANCE).await;
    }
}
