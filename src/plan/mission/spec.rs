//! The KDL form of a mission spec.

use std::{collections::HashMap, sync::Arc};

use super::checks::{self, Field};
use crate::{
    diagnostic::{Place, Problem, Problems, SourceFile, Spanned},
    model::mission::{
        AgentIdentity, Allowance, Artifact, AutoFail, Ban, DataClass, Dimension, HumanGate, Mission, MissionPolicy,
        MissionTool, ModelTier, Outage, PolicyTag, SpecFormat, Turn,
    },
    plan::{self, Context, Reader, Scope},
};

/// Where each part of a spec was declared, by its kind and name.
pub type Places = HashMap<(&'static str, String), Place>;

pub fn decode(file: &Arc<SourceFile>, problems: &Problems, places: &mut Places) -> Option<Mission> {
    let tree = plan::parse(file, problems);
    // A spec means the same in every plan, so that an auditor's copy has the same digest.
    let root = Reader::new(Context { file, scope: Scope::EMPTY, problems }, &tree);
    if !root.has_child("mission") {
        let problem = Problem::new(format!("`{}` holds no mission", file.name));
        problems.add(problem.help("a spec is one block: mission \"ID\" vertical=\"…\" jurisdiction=\"…\" { … }"));
        root.ignore_rest();
    }
    mission(&root.child("mission")?, places)
}

fn mission(node: &Reader, places: &mut Places) -> Option<Mission> {
    let id = name(node, "mission", places);
    let (vertical, jurisdiction) = (node.required_prop("vertical"), node.required_prop("jurisdiction"));
    let (title, brief, budget) = (node.setting("title"), prose(node, "brief"), budget(node));
    let schema = node.prop::<SpecFormat>("schema").unwrap_or_default();
    let identities = each(node, "identity", places, identity);
    let tools = each(node, "tool", places, tool);
    let policies = each(node, "policy", places, policy);
    let gates = each(node, "gate", places, gate);
    let turns = each(node, "turn", places, turn);
    let artifacts = each(node, "artifact", places, artifact);
    let rubric = node.child("rubric").map_or(Some(Vec::new()), |rubric| each(&rubric, "dimension", places, dimension));
    let auto_fail = each(node, "auto-fail", places, auto_fail);
    Some(Mission {
        schema,
        title: title.or_else(|| id.clone())?,
        id: id?,
        vertical: vertical?,
        jurisdiction: jurisdiction?,
        brief,
        budget,
        identities: identities?,
        tools: tools?,
        policies: policies?,
        gates: gates?,
        turns: turns?,
        artifacts: artifacts?,
        rubric: rubric?,
        auto_fail: auto_fail?,
    })
}

fn name(node: &Reader, kind: &'static str, places: &mut Places) -> Option<String> {
    let Spanned::<String> { value, place } = node.arg("a name")?;
    places.insert((kind, value.clone()), place);
    Some(value)
}

/// Decodes every child of one kind, and gives none if one is unusable: the rest would seem to contradict it.
fn each<T>(
    parent: &Reader,
    kind: &'static str,
    places: &mut Places,
    decode: fn(&Reader, String) -> Option<T>,
) -> Option<Vec<T>> {
    let one = |node: Reader| {
        let name = name(&node, kind, places);
        decode(&node, name.clone().unwrap_or_default()).filter(|_| name.is_some())
    };
    let decoded: Vec<_> = parent.children(kind).map(one).collect();
    decoded.into_iter().collect()
}

/// Text that may run over several strings and lines.
fn prose(node: &Reader, name: &'static str) -> String {
    node.list::<String>(name).join(" ")
}

fn budget(node: &Reader) -> Allowance {
    node.child("budget").map_or_else(Allowance::default, |budget| Allowance {
        calls: budget.prop("calls"),
        model_calls: budget.prop("model-calls"),
        tokens: budget.prop("tokens"),
    })
}

fn identity(node: &Reader, name: String) -> Option<AgentIdentity> {
    let (role, scopes, budget) = (prose(node, "role"), node.list("scopes"), budget(node));
    Some(AgentIdentity { name, role, scopes, budget, clearance: node.required_prop("clearance")? })
}

fn tool(node: &Reader, name: String) -> Option<MissionTool> {
    let (scope, ceiling) = (node.required_prop("scope"), node.required_prop("ceiling"));
    let record = |record: Reader| record.other_props().into_iter().map(|(name, Field(value))| (name, value)).collect();
    let classify = |line: Reader| {
        let (class, fields) = (line.arg::<DataClass>("a data class"), line.args::<String>("a class and then fields"));
        fields.into_iter().filter_map(move |field| Some((field, class?)))
    };
    Some(MissionTool {
        name,
        description: prose(node, "description"),
        approval: node.flag("approval"),
        takes: node.list("takes"),
        records: node.children("record").map(record).collect(),
        classes: node.children("classify").flat_map(classify).collect(),
        outage: node.child("outage").map(|outage| Outage { times: outage.prop("times") }),
        scope: scope?,
        ceiling: ceiling?,
    })
}

fn policy(node: &Reader, id: String) -> Option<MissionPolicy> {
    let ban = |line: Reader| {
        let unless_after = line.prop("unless-after");
        checks::call(&line).map(|call| Ban { tool: call.tool, with: call.with, unless_after })
    };
    Some(MissionPolicy {
        id,
        text: prose(node, "text"),
        tags: node.list("tags").into_iter().map(PolicyTag).collect(),
        enforce_at: node.list("enforce-at"),
        deny: node.children("deny").filter_map(ban).collect(),
        deny_text: node.list("deny-text"),
    })
}

fn gate(node: &Reader, name: String) -> Option<HumanGate> {
    let (tool, approver) = (node.required_prop("tool"), node.required_prop("approver"));
    Some(HumanGate {
        name,
        when: node.child("when").map(|when| checks::conditions(&when)).unwrap_or_default(),
        note: prose(node, "note"),
        decision: node.required_prop("decision")?,
        tool: tool?,
        approver: approver?,
    })
}

fn turn(node: &Reader, name: String) -> Option<Turn> {
    Some(Turn {
        name,
        model_tier: node.prop("tier").unwrap_or(ModelTier::Medium),
        steps: node.list("step"),
        inbox: node.list("inbox"),
        reads: node.list("reads"),
        budget: budget(node),
        identity: node.required_prop("identity")?,
    })
}

fn artifact(node: &Reader, name: String) -> Option<Artifact> {
    let (turn, ceiling) = (node.required_prop("turn"), node.required_prop("ceiling"));
    Some(Artifact {
        name,
        description: prose(node, "description"),
        matches: node.list("matches"),
        not_matches: node.list("not-matches"),
        turn: turn?,
        ceiling: ceiling?,
    })
}

fn dimension(node: &Reader, name: String) -> Option<Dimension> {
    let (max, judge) = (node.arg("a name and then its points"), node.setting("judge"));
    Some(Dimension { name, checks: checks::within(node)?, judge, max: max? })
}

fn auto_fail(node: &Reader, id: String) -> Option<AutoFail> {
    Some(AutoFail { id, description: node.optional_arg().unwrap_or_default(), when: checks::within(node)? })
}
