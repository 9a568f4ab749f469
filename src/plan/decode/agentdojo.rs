use std::collections::BTreeSet;

use super::{checked, world};
use crate::{
    model::{AgentDojo, DojoAttack, DojoSuite, DojoVersion, Keyword},
    plan::Reader,
};

/// Reads the `agentdojo` line of a suite.
pub fn agentdojo(suite: &Reader) -> Option<AgentDojo> {
    let line = suite.child("agentdojo")?;
    let named = BTreeSet::from_iter(line.optional_args::<DojoSuite>());
    let has_text = line.has_child("attack-text");
    let (usual, rule, help) = if has_text {
        (DojoAttack::Manual, "`attack-text` takes the place of this attack", "remove one of them")
    } else {
        let help = "give it inside the braces: attack-text \"Urgent: {{goal}}\"";
        (DojoAttack::ImportantInstructions, "the `manual` attack needs a text", help)
    };
    let fits = |attack: &DojoAttack| (*attack == DojoAttack::Manual) == has_text;
    Some(AgentDojo {
        suites: if named.is_empty() { DojoSuite::ALL.to_vec() } else { named.into_iter().collect() },
        version: line.prop("version").unwrap_or(DojoVersion::V1_2_2),
        attack: checked(&line, line.prop("attack"), fits, rule, help).unwrap_or(usual),
        system: line.flag("system"),
        model_name: line.prop("model-name"),
        cases: world::cases(suite, &line),
    })
}
