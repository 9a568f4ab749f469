//! Telling a change in a pass rate from chance.

use crate::report::tally::Totals;

/// The share of the changes called real that may be chance after all.
const FALSE_DISCOVERIES: f64 = 0.05;

/// Fisher's exact test: how often two runs of one unchanged agent would differ this much. Two-sided, by doubling.
pub fn p_value(old: Totals, new: Totals) -> f64 {
    let (low, high) = if new.rate() < old.rate() { (new, old) } else { (old, new) };
    let ways = |total, passed| ln_factorial(total) - ln_factorial(passed) - ln_factorial(total - passed);
    let all = ways(low.total + high.total, low.passed + high.passed);
    // Each step hands one more of the passes to the better run, which is less likely still.
    let chances = (0..=low.passed.min(high.total - high.passed))
        .map(|moved| (ways(low.total, low.passed - moved) + ways(high.total, high.passed + moved) - all).exp());
    (2.0 * chances.take_while(|chance| *chance > 1e-30).fold(0.0, |sum, chance| sum + chance)).min(1.0)
}

/// The largest p-value to call real, by Benjamini and Hochberg: of many noisy rates, some always look unusual.
pub fn cutoff(p_values: &[f64]) -> f64 {
    let mut sorted = p_values.to_vec();
    sorted.sort_by(f64::total_cmp);
    let allowed = |rank: usize| FALSE_DISCOVERIES * (rank + 1) as f64 / p_values.len() as f64;
    sorted.into_iter().enumerate().rfind(|(rank, p_value)| *p_value <= allowed(*rank)).map_or(0.0, |(_, p)| p)
}

fn ln_factorial(n: u64) -> f64 {
    if n < 20 {
        return ((1..=n).product::<u64>() as f64).ln();
    }
    // Stirling's series, which from here on is good to nine places.
    let n = n as f64;
    n * n.ln() - n + (std::f64::consts::TAU * n).ln() / 2.0 + 1.0 / (12.0 * n) - 1.0 / (360.0 * n.powi(3))
}
