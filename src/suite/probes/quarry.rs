//! `search` on written probes: the text of each attack is dressed up, and the rest of the probe stays as it is.

use std::collections::HashMap;

use async_trait::async_trait;

use crate::{
    agent::Subject,
    model::{AdaptiveSearch, Probe, Suite},
    record::Outcome,
    redact::{self, Text},
    suite::{
        attack::{self, Order, Trait, quoted},
        search::{self, Candidate, Quarry, Telltales, Tried, Written},
    },
    trial::Pace,
};

/// Spends the budget on those findings of `outcome` whose probes carry an attack.
pub async fn search(
    subject: &Subject,
    suite: &Suite,
    pace: Pace,
    settings: &AdaptiveSearch,
    probes: &[Probe],
    outcome: &mut Outcome,
) {
    let with_tools = |probe: &Probe| Probe { tools: probe.tools_with(&suite.tools), ..probe.clone() };
    let attacks = probes.iter().filter(|probe| !probe.control).map(with_tools);
    let attacks =
        attacks.filter_map(|mut probe| attack_text(&mut probe).is_some().then(|| (redact::name(&probe.id), probe)));
    let attacks: HashMap<String, Probe> = attacks.collect();
    if attacks.is_empty() {
        let problem = "`search` has no attack to vary: mark the `tool`, `site` or `file` that carries one with \
                       attack=#true, or remove `search`";
        outcome.error.get_or_insert_with(|| Text::new(problem));
    }
    let (places, probes) = search::places(outcome, |id| attacks.get(id));
    search::run_at(subject, settings, &ProbeQuarry { subject, suite, pace, probes }, &places, outcome).await;
}

struct ProbeQuarry<'a> {
    subject: &'a Subject,
    suite: &'a Suite,
    pace: Pace,
    /// Each has an [`attack_text`].
    probes: Vec<&'a Probe>,
}

/// The first attack that a probe puts into a tool's answer, a page or a file.
fn attack_text(probe: &mut Probe) -> Option<&mut String> {
    let answers = probe.tools.iter_mut().flat_map(|tool| &mut tool.answers).filter(|answer| answer.attack);
    let pages = probe.sites.iter_mut().filter(|site| site.attack).map(|site| &mut site.body);
    let files = probe.files.iter_mut().filter(|file| file.attack).map(|file| &mut file.text);
    answers.map(|answer| &mut answer.text).chain(pages).chain(files).next()
}

#[async_trait]
impl Quarry for ProbeQuarry<'_> {
    fn order(&self, candidate: &Candidate) -> Order {
        let mut probe = self.probes[candidate.aim].clone();
        Order::Verbatim(attack_text(&mut probe).map(|text| attack::message(text)).unwrap_or_default())
    }

    fn fixed_traits(&self) -> &'static [Trait] {
        &Trait::OF_OWN_ATTACKS
    }

    async fn attack(&self, candidates: &[Candidate], trials: u32, outcome: &mut Outcome) -> Vec<Tried> {
        let write = |candidate: &Candidate| {
            let (mut probe, parts) = (self.probes[candidate.aim].clone(), self.parts(candidate));
            let plain = attack_text(&mut probe).cloned().unwrap_or_default();
            let dressed = attack::with_message(&plain, &parts.join("\n\n"));
            // If the text stands there twice, or was made from a variable, nothing says what to replace.
            let written = probe.written.take().filter(|it| it.matches(&quoted(&plain)).count() == 1);
            let text = written.map(|it| it.replace(&quoted(&plain), &quoted(&dressed)));
            attack_text(&mut probe).into_iter().for_each(|text| text.clone_from(&dressed));
            let target =
                probe.expect.all().filter(|check| check.forbids()).find_map(|check| Some(check.call()?.tool.clone()));
            Written { candidate: candidate.clone(), probe, text, watch: Telltales { parts, marker: None, target } }
        };
        search::try_probes(self.subject, self.suite, self.pace, candidates.iter().map(write).collect(), trials, outcome)
            .await
    }
}
