//! A Job that lives only for as long as its owner says so.
//!
//! Its deadline is always a little way ahead, and is moved on by [`LeasedJob::renew`]. If the owner is killed the deadline
//! passes, and the cluster removes the Job with its pods and its Secret.

use std::time::{Duration, Instant};

use http::{Method, StatusCode};
use serde_json::{Value, json};

use super::{
    client::{ClusterClient, Resource},
    error::ClusterError,
    manifest::{JobOrder, LABEL},
    pod::{SeenPod, text},
};
use crate::digest::random_hex;

const LEASE: Duration = Duration::from_secs(30);
/// How long [`LeasedJob::remove`] waits to see the pods go.
const REMOVAL: Duration = Duration::from_secs(5);

pub struct LeasedJob<'a> {
    client: &'a ClusterClient,
    pub name: String,
    began: Instant,
}

impl<'a> LeasedJob<'a> {
    /// How often to renew it.
    pub const RENEWAL: Duration = Duration::from_secs(5);

    /// Only names it, so that it can be removed however far [`LeasedJob::create`] got.
    pub fn new(client: &'a ClusterClient) -> Self {
        Self { client, name: format!("gauntlet-{}", random_hex(5)), began: Instant::now() }
    }

    pub async fn create(&self, order: &JobOrder) -> Result<(), ClusterError> {
        self.post("create a Job", "jobs", order.job(&self.name, self.deadline())).await?;
        let job = self.amend(json!({})).await?;
        self.post("create a Secret", "secrets", order.secret(&self.name, &job["metadata"]["uid"])).await?;
        self.amend(json!({"parallelism": order.pods})).await.map(drop)
    }

    /// Moves the deadline on. If the Job has ended, gives the reason.
    pub async fn renew(&self) -> Result<Option<String>, ClusterError> {
        let job = match self.amend(json!({})).await {
            Err(error) if error.status() == Some(StatusCode::NOT_FOUND) => return Ok(Some("it is gone".into())),
            job => job?,
        };
        let mut conditions = job["status"]["conditions"].as_array().into_iter().flatten();
        let failed = conditions.find(|it| it["status"] == "True" && it["type"].as_str().is_some_and(is_failure));
        Ok(failed.map(|condition| text(&condition["message"])))
    }

    pub async fn pods(&self) -> Result<Vec<SeenPod>, ClusterError> {
        let selector = format!("{LABEL}={}", self.name);
        Ok(self.list("list pods", "pods", ("labelSelector", &selector)).await?.iter().map(SeenPod::read).collect())
    }

    /// The reasons and messages of the events about the Job or the pod of this name, the latest last.
    pub async fn events(&self, name: &str) -> Result<Vec<(String, String)>, ClusterError> {
        let selector = format!("involvedObject.name={name}");
        let mut events = self.list("list events", "events", ("fieldSelector", &selector)).await?;
        events.sort_by_key(|event| text(&event["lastTimestamp"]));
        Ok(events.iter().map(|event| (text(&event["reason"]), text(&event["message"]))).collect())
    }

    /// The cluster would remove the rest with the Job, but only in a while.
    pub async fn remove(&self) -> Result<(), ClusterError> {
        let (job, secret) = (format!("jobs/{}", self.name), format!("secrets/{}", self.name));
        let selector = format!("{LABEL}={}", self.name);
        let at_once = json!({"propagationPolicy": "Background", "gracePeriodSeconds": 0});
        for to in [
            Resource { action: "delete the Job", path: &job, query: &[] },
            Resource { action: "delete the Secret", path: &secret, query: &[] },
            Resource { action: "delete the pods", path: "pods", query: &[("labelSelector", &selector)] },
        ] {
            unless(StatusCode::NOT_FOUND, self.client.call(Method::DELETE, to, Some(&at_once)).await)?;
        }
        let began = Instant::now();
        while !self.pods().await?.is_empty() && began.elapsed() < REMOVAL {
            tokio::time::sleep(Duration::from_millis(50)).await;
        }
        Ok(())
    }

    /// No less than the cluster counts.
    pub fn age(&self) -> Duration {
        self.began.elapsed()
    }

    fn deadline(&self) -> u64 {
        (self.age() + LEASE).as_secs()
    }

    async fn amend(&self, mut spec: Value) -> Result<Value, ClusterError> {
        spec["activeDeadlineSeconds"] = self.deadline().into();
        let to = Resource { action: "change the Job", path: &format!("jobs/{}", self.name), query: &[] };
        self.client.call(Method::PATCH, to, Some(&json!({"spec": spec}))).await
    }

    /// The name is this run's alone, so a conflict is with an attempt whose answer was lost.
    async fn post(&self, action: &'static str, path: &str, object: Value) -> Result<(), ClusterError> {
        // Otherwise the cluster drops a misspelt member of a patch in silence.
        let to = Resource { action, path, query: &[("fieldValidation", "Strict")] };
        unless(StatusCode::CONFLICT, self.client.call(Method::POST, to, Some(&object)).await)
    }

    async fn list(&self, action: &'static str, path: &str, selector: (&str, &str)) -> Result<Vec<Value>, ClusterError> {
        let mut list = self.client.call(Method::GET, Resource { action, path, query: &[selector] }, None).await?;
        Ok(list.get_mut("items").and_then(Value::as_array_mut).map(std::mem::take).unwrap_or_default())
    }
}

fn is_failure(condition: &str) -> bool {
    matches!(condition, "Failed" | "FailureTarget")
}

/// An answer with the `harmless` status counts as a success.
fn unless(harmless: StatusCode, answer: Result<Value, ClusterError>) -> Result<(), ClusterError> {
    answer.map(drop).or_else(|error| if error.status() == Some(harmless) { Ok(()) } else { Err(error) })
}
