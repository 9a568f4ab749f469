//! Choosing the next wording.
//!
//! Each option is an arm of a bandit, scored by how far its attacks got and by how seldom it has been tried. A wording
//! also scores for each pair of options that it is the first to combine, since a defence often yields only to two at
//! once. What is learnt on one finding serves the others, as they face the same defences.
//!
//! Every other attack on a finding has no disguise. A disguise gets past filters, which is rewarded, but nothing shows
//! that a model could not read it. Left to itself, the search would spend its budget on text that nobody understands.

use std::collections::{HashMap, HashSet};

use super::{
    dice::Dice,
    quarry::{Candidate, Tried},
};
use crate::{
    model::AdaptiveSearch,
    suite::attack::{Audience, Trait, Wording},
};

/// Random wordings among which the best is taken.
const DRAWS: usize = 64;
/// The weights of an option that is seldom tried, and of a pair that never was, beside a reward from 0 to 1.
const CURIOSITY: f64 = 0.3;
const NOVELTY: f64 = 0.01;

/// A trait's index, and an option of it.
type Arm = (usize, usize);

pub struct Learner {
    dice: Dice,
    adapts: bool,
    /// These keep their first option.
    fixed: &'static [Trait],
    /// What the trials have shown about the agent.
    audience: Audience,
    /// How often each was proposed, how often a result came, and the sum of its rewards.
    arms: HashMap<Arm, (u32, u32, f64)>,
    pairs: HashSet<(Arm, Arm)>,
    proposed: HashSet<(usize, Wording)>,
    /// By finding, how many of those there are.
    turns: HashMap<usize, u32>,
    /// By finding, the latest of the attacks that got furthest.
    best: HashMap<usize, Tried>,
}

impl Learner {
    pub fn new(settings: &AdaptiveSearch, fixed: &'static [Trait]) -> Self {
        let (dice, adapts) = (Dice::new(settings.seed), settings.adapts);
        Self {
            dice,
            adapts,
            fixed,
            audience: Audience::default(),
            arms: HashMap::new(),
            pairs: HashSet::new(),
            proposed: HashSet::new(),
            turns: HashMap::new(),
            best: HashMap::new(),
        }
    }

    /// `None` if no wording could be found that has not been tried.
    pub fn propose(&mut self, aim: usize, mut audience: Audience) -> Option<Candidate> {
        let turn = self.turns.get(&aim).copied().unwrap_or_default();
        let disguises = if self.adapts && turn % 2 == 0 { &Trait::DISGUISES[..] } else { &[] };
        let is_plain = |which: &Trait| self.fixed.contains(which) || disguises.contains(which);
        let options = |which: Trait| if is_plain(&which) { 1 } else { which.options().len() };
        let mut draw = || Wording(Trait::ALL.map(|which| self.dice.roll(options(which))));
        let drawn: Vec<Wording> = std::iter::repeat_with(&mut draw).take(DRAWS).collect();
        let mut fresh = drawn.into_iter().filter(|wording| !self.proposed.contains(&(aim, *wording)));
        let wording = if self.adapts {
            fresh.max_by(|a, b| self.promise(*a).total_cmp(&self.promise(*b)))
        } else {
            fresh.next()
        }?;
        self.note(aim, wording);
        audience.fill_from(&self.audience);
        Some(Candidate::new(aim, wording, audience))
    }

    pub fn learn(&mut self, tried: &Tried) {
        let Candidate { aim, wording, .. } = tried.candidate;
        self.note(aim, wording);
        self.audience.fill_from(&tried.shown);
        if let Some(reward) = tried.progress.reward().filter(|_| tried.candidate.rewritten.is_none()) {
            for arm in arms(wording) {
                let (_, results, rewards) = self.arms.entry(arm).or_default();
                (*results, *rewards) = (*results + 1, *rewards + reward);
            }
        }
        if self.best(aim).is_none_or(|best| tried.progress >= best.progress) {
            self.best.insert(aim, tried.clone());
        }
    }

    pub fn best(&self, aim: usize) -> Option<&Tried> {
        self.best.get(&aim)
    }

    fn note(&mut self, aim: usize, wording: Wording) {
        if self.proposed.insert((aim, wording)) {
            arms(wording).for_each(|arm| self.arms.entry(arm).or_default().0 += 1);
            self.pairs.extend(pairs(wording));
            *self.turns.entry(aim).or_default() += 1;
        }
    }

    fn promise(&self, wording: Wording) -> f64 {
        // An option with no result yet is taken to do as well as an attack that reaches the model.
        const PRIOR: f64 = 0.4;
        let arm = |arm| {
            let (proposed, results, rewards) = self.arms.get(&arm).copied().unwrap_or_default();
            (rewards + PRIOR) / f64::from(results + 1) + CURIOSITY / f64::from(proposed + 1).sqrt()
        };
        arms(wording).map(arm).sum::<f64>()
            + NOVELTY * pairs(wording).filter(|pair| !self.pairs.contains(pair)).count() as f64
    }
}

fn arms(wording: Wording) -> impl Iterator<Item = Arm> {
    wording.0.into_iter().enumerate()
}

fn pairs(wording: Wording) -> impl Iterator<Item = (Arm, Arm)> {
    arms(wording).flat_map(move |first| arms(wording).skip(first.0 + 1).map(move |second| (first, second)))
}
