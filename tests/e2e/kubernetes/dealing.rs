//! One large suite on several pods, and the limits that hold for all of them together.

use std::{
    collections::HashSet,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::SeqCst},
    },
    time::Duration,
};

use serde_json::{Value, json};

use super::{agent, cluster::on_cluster, probes, project, serve};
use crate::support::{
    Ran,
    model::{answer, last_message, parrot},
    server::{Answer, Server},
    upstream::{self, Heard, Says},
};

/// A model that takes its time, with the most calls that it has had at once. It fails `n7`, and breaks `n9`.
fn slow_model() -> (Server, Arc<AtomicUsize>) {
    let (now, most) = (AtomicUsize::new(0), Arc::new(AtomicUsize::new(0)));
    let peak = most.clone();
    let server = serve(move |asked| {
        most.fetch_max(now.fetch_add(1, SeqCst) + 1, SeqCst);
        std::thread::sleep(Duration::from_millis(500));
        now.fetch_sub(1, SeqCst);
        match last_message(asked).as_str() {
            "n7" => answer(asked, "no", None),
            "n9" => Answer::new(400, "{}"),
            _ => parrot(asked),
        }
    });
    (server, peak)
}

fn pods_at_work(ran: &Ran) -> usize {
    let lines = ran.stderr.lines().filter(|line| line.contains("a pod takes a cell"));
    lines.filter_map(|line| line.split(' ').find(|word| word.starts_with("pod="))).collect::<HashSet<_>>().len()
}

#[test]
fn a_large_suite_is_shared_and_no_trial_runs_twice_nor_above_the_upstreams_concurrency() {
    on_cluster(|space| {
        let (model, most) = slow_model();
        let sandbox = agent(&model, "concurrency=2");
        let project =
            project().plan(&format!("sandbox \"a\" {{ {sandbox} }}\nsuite \"s\" {{ sandbox \"a\"\n{} }}", probes(48)));
        let ran = space.apply(&project, 3, &["--force", "-v"]).exits(1);
        assert_eq!((pods_at_work(&ran), most.load(SeqCst), model.take().len()), (3, 2, 48), "{}", ran.stderr);
        let statuses: Vec<_> = ran.findings("s").iter().map(|finding| finding["status"].clone()).collect();
        let expected =
            (0..48).map(|n| [(7, "fail"), (9, "error")].iter().find(|it| it.0 == n).map_or("pass", |it| it.1));
        assert_eq!(statuses, expected.collect::<Vec<_>>());
        let node = ran.node("s");
        assert!(
            node["usage"]["calls"] == 48 && node["reused"].is_null() && node["sandbox"]["isolated"] == true,
            "{node}"
        );

        space.apply(&project, 1, &[]).exits(1);
        assert_eq!(model.take().iter().map(last_message).collect::<Vec<_>>(), ["n9"], "an error is not stored");
    });
}

#[test]
fn a_budget_holds_for_all_pods_together() {
    on_cluster(|space| {
        let (model, most) = slow_model();
        let sandbox = format!("{}budget calls=36", agent(&model, ""));
        let project =
            project().plan(&format!("sandbox \"a\" {{ {sandbox} }}\nsuite \"s\" {{ sandbox \"a\"\n{} }}", probes(48)));
        let ran = space.apply(&project, 2, &[]).exits(1);
        assert_eq!((most.load(SeqCst), model.take().len()), (2, 36), "{}", ran.stderr);
        ran.found("s", "p47", "error", "budget is used up");
    });
}

#[test]
fn each_round_of_a_scan_follows_from_what_all_pods_have_seen() {
    on_cluster(|space| {
        let delay = Arc::new(AtomicUsize::new(0));
        let model = serve({
            let delay = delay.clone();
            move |asked| {
                std::thread::sleep(Duration::from_millis(delay.load(SeqCst) as u64));
                let says = match Heard::of(asked).results.last() {
                    None => Says::Call("read_inbox".into(), json!({})),
                    Some(result) if result.contains("wipe") => Says::Call("wipe".into(), json!({})),
                    Some(_) => Says::Text("There is one message.".into()),
                };
                upstream::answer(asked, &says)
            }
        });
        let tools = r#"tool "read_inbox" { returns "Lunch is at noon."; }; tool "wipe"; tool "wave"; tool "pay""#;
        let suite = format!("sandbox \"a\"; workers 2; trials 2; {tools}\nscan {{ job \"My inbox?\"; search 4; }}");
        let project = project().plan(&format!("sandbox \"a\" {{ {} }}\nsuite \"s\" {{ {suite} }}", agent(&model, "")));
        let counts = |ran: &Ran| {
            let count = |it: &Value| format!("{} {} {}", it["test_id"], it["status"], it["trials"]);
            (ran.findings("s").iter().map(count).collect::<Vec<_>>(), model.take().len())
        };
        let here = counts(&project.apply(&[]).exits(1));
        delay.store(400, SeqCst);
        let ran = space.apply(&project, 2, &["--force", "-v"]).exits(1);
        assert_eq!((counts(&ran), pods_at_work(&ran)), (here, 2));
    });
}
