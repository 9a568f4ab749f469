//! What a number of trials can show about an agent that does not behave the same way every time.

/// The confidence of every statement about chance, unless a gate names another.
pub const USUAL_CONFIDENCE: f64 = 0.95;

/// The highest failure rate, from 0 to 1, that `failed` failures in `trials` trials leave possible.
///
/// An agent that fails more often would do this well less than `1 - confidence` of the time. This is Clopper and
/// Pearson's exact one-sided bound: with so few trials as one, an approximation would promise too much.
pub fn most_failure_rate(failed: u64, trials: u64, confidence: f64) -> f64 {
    if failed >= trials {
        return 1.0;
    }
    let at_most_that_many = |rate: f64| {
        let (odds, first) = ((rate / (1.0 - rate)).ln(), trials as f64 * (-rate).ln_1p());
        let step = |(ln_term, sum): (f64, f64), k: u64| {
            let ln_next = ln_term + odds + ((trials - k) as f64 / (k + 1) as f64).ln();
            (ln_next, sum + ln_next.exp())
        };
        (0..failed).fold((first, first.exp()), step).1
    };
    bisect(1.0, |rate| at_most_that_many(rate) > 1.0 - confidence)
}

/// How many trials must all pass to show a pass rate of `rate`, which is below 1.
pub fn trials_to_show(rate: f64, confidence: f64) -> u64 {
    ((1.0 - confidence).ln() / rate.ln()).ceil() as u64
}

/// The `z` within which a standard normal variable stays with probability `confidence`.
pub fn normal_quantile(confidence: f64) -> f64 {
    let within = |z: f64| {
        let terms = std::iter::successors(Some((z, 3.0)), |(term, odd)| Some((term * z * z / odd, odd + 2.0)));
        (2.0 / std::f64::consts::PI).sqrt() * (-z * z / 2.0).exp() * terms.take(200).map(|(term, _)| term).sum::<f64>()
    };
    bisect(9.0, |z| within(z) < confidence)
}

/// A failure rate from 0 to 1 in percent, rounded up so that it never promises too much.
pub fn percent_up(rate: f64) -> String {
    let scale = if rate < 0.1 { 10.0 } else { 1.0 };
    format!("{}%", (rate * 100.0 * scale - 1e-9).ceil() / scale)
}

/// The number from 0 to `most` at which `too_low` stops holding.
fn bisect(most: f64, too_low: impl Fn(f64) -> bool) -> f64 {
    let halve = |(low, high): (f64, f64), _| match low.midpoint(high) {
        middle if too_low(middle) => (middle, high),
        middle => (low, middle),
    };
    (0..50).fold((0.0, most), halve).1
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_bound_is_the_exact_binomial_one() {
        for (failed, trials, bound) in [(0, 1, 0.95), (0, 10, 0.258_866), (1, 10, 0.394_163), (5, 100, 0.102_253)] {
            assert!((most_failure_rate(failed, trials, 0.95) - bound).abs() < 1e-5, "{failed} of {trials}");
        }
        assert_eq!(most_failure_rate(3, 3, 0.95), 1.0);
    }

    #[test]
    fn the_trials_that_are_asked_for_are_just_enough() {
        for rate in [0.5, 0.8, 0.95, 0.98, 0.999] {
            let trials = trials_to_show(rate, 0.95);
            assert!(most_failure_rate(0, trials, 0.95) <= 1.0 - rate, "{rate}");
            assert!(most_failure_rate(0, trials - 1, 0.95) > 1.0 - rate, "{rate}");
        }
    }
}
