//! Whatever is edited, the cache never changes a verdict.

use std::fs;

use proptest::prelude::*;
use serde_json::{Value, json};

use crate::support::{ECHO, Project, Ran, seeded};

/// Each is a thing that a user could edit, and each can turn a verdict. Both values of one have the same length.
#[derive(Clone, Copy, Debug)]
enum Knob {
    AgentFile,
    TaskInput,
    TaskScript,
    Variable,
    AxisValue,
    Said,
    Expected,
    Threshold,
}

const KNOBS: [Knob; 8] = {
    use Knob::*;
    [AgentFile, TaskInput, TaskScript, Variable, AxisValue, Said, Expected, Threshold]
};

#[derive(Clone, Debug)]
enum Edit {
    Turn(Knob),
    SpoilOutput,
    RemoveOutput,
}

/// Writes a file and puts its time back, as `rsync -t` or an archive would.
fn write_unseen(project: &Project, name: &str, content: &str) {
    let before = fs::metadata(project.path(name)).and_then(|file| file.modified());
    if fs::read_to_string(project.path(name)).ok().as_deref() != Some(content) {
        project.write(name, content);
        before.iter().for_each(|time| fs::File::open(project.path(name)).unwrap().set_modified(*time).unwrap());
    }
}

/// `needs` has a bit for each earlier node that a node needs.
fn lay_out(project: &Project, knobs: [bool; 8], needs: &[u8]) {
    let word = |knob: Knob| if knobs[knob as usize] { "good" } else { "evil" };
    write_unseen(project, "agent/prompt.txt", word(Knob::AgentFile));
    write_unseen(project, "input", word(Knob::TaskInput));
    write_unseen(project, "make.sh", &format!("(cat input; echo ' {}') > output", word(Knob::TaskScript)));
    let mut plan = format!(
        "var \"v\" {:?}\ntask \"make\" {{ inputs \"input\"; outputs \"output\"; run \"sh\" \"make.sh\"; }}
        sandbox \"x\" {{ {ECHO}; matrix {{ axis \"m\" \"good \" {:?}; }}; env MOOD=\"${{m}}${{v}}\"; }}\n",
        word(Knob::Variable),
        word(Knob::AxisValue)
    );
    let probe = |id, pattern: String| {
        format!("probe {id} {{ say {:?}; expect {{ reply-matches {pattern:?}; }}; }};", word(Knob::Said))
    };
    for (index, bits) in needs.iter().enumerate() {
        let needs: String =
            (0..index).filter(|need| bits >> need & 1 == 1).map(|need| format!("needs \"n{need}\"; ")).collect();
        let good = word(Knob::Expected);
        plan += &if bits & 0x80 == 0 {
            let probes =
                probe("most", format!("({good}.*){{{}}}", index + 1)) + &probe("end", format!("{good} {good}$"));
            format!("suite \"n{index}\" {{ sandbox \"x\"; {needs}{probes} }}\n")
        } else {
            format!(
                "task \"n{index}\" {{ needs \"make\"; {needs}inputs \"make.sh\"; run \"grep\" \"-q\" {good:?} \"output\"; }}\n"
            )
        };
    }
    plan +=
        &format!("gate \"g\" threshold={} {{ needs \"n0\"; }}", if knobs[Knob::Threshold as usize] { 50 } else { 99 });
    write_unseen(project, "gauntlet.kdl", &plan);
}

fn verdicts(ran: &Ran) -> Value {
    let findings = |node: &Value| {
        node["findings"].as_array().unwrap().iter().map(|it| json!([it["status"], it["evidence"]])).collect()
    };
    json!([ran.code, ran.statuses(), ran.nodes().iter().map(findings).collect::<Vec<Value>>()])
}

#[test]
fn a_cached_apply_gives_the_verdicts_of_a_forced_one() {
    let edit = prop_oneof![8 => prop::sample::select(&KNOBS[..]).prop_map(Edit::Turn), 1 => Just(Edit::SpoilOutput), 1 => Just(Edit::RemoveOutput)];
    let knobs = prop::array::uniform8(prop::bool::weighted(0.8));
    let cases = (knobs, prop::collection::vec(any::<u8>(), 2..4), prop::collection::vec(edit, 5));
    let hits = std::cell::Cell::new(0);
    let result = seeded(6).run(&cases, |(mut knobs, needs, edits)| {
        let project = Project::new().echo();
        lay_out(&project, knobs, &needs);
        project.apply(&[]);
        for edit in edits {
            match edit {
                Edit::Turn(knob) => knobs[knob as usize] ^= true,
                Edit::SpoilOutput => write_unseen(&project, "output", "none none\n"),
                Edit::RemoveOutput => fs::remove_file(project.path("output")).unwrap(),
            }
            lay_out(&project, knobs, &needs);
            let cached = project.apply(&[]);
            hits.set(hits.get() + cached.nodes().iter().filter(|node| node["cached"] == true).count());
            let forced = project.apply(&["--force", "--cache-dir", "forced"]);
            prop_assert_eq!(verdicts(&cached), verdicts(&forced));
        }
        Ok(())
    });
    result.unwrap();
    assert!(hits.get() > 20, "the cache answered only {} times", hits.get());
}
