//! Student's t distribution, which for whole degrees of freedom is a finite series in an angle.

use std::f64::consts::FRAC_PI_2;

/// Bounds the series. More would narrow an interval by about a thousandth.
const MOST_FREEDOM: u32 = 1000;

/// The `t` for which the range from `-t` to `t` has probability `confidence`. `freedom` is rounded
/// down, which errs towards a wider interval.
pub(super) fn critical_value(confidence: f64, freedom: f64) -> f64 {
    // The nudge keeps a whole number whole after rounding errors.
    let freedom = ((freedom + 1e-9) as u32).clamp(1, MOST_FREEDOM);
    let (mut low, mut high) = (0.0, FRAC_PI_2);
    for _ in 0..f64::MANTISSA_DIGITS {
        let middle = f64::midpoint(low, high);
        *if probability(middle, freedom) < confidence { &mut low } else { &mut high } = middle;
    }
    high.tan() * f64::from(freedom).sqrt()
}

/// The probability that `|t|` is below `tan(angle) * sqrt(freedom)`.
fn probability(angle: f64, freedom: u32) -> f64 {
    let (sine, cosine) = angle.sin_cos();
    let is_odd = freedom % 2 == 1;
    let (mut sum, mut term) = (0.0, if is_odd { cosine } else { 1.0 });
    for power in (freedom % 2..freedom - 1).step_by(2) {
        sum += term;
        term *= cosine * cosine * f64::from(power + 1) / f64::from(power + 2);
    }
    if is_odd { (angle + sine * sum) / FRAC_PI_2 } else { sine * sum }
}

#[cfg(test)]
mod tests {
    /// From SciPy's `t.ppf(0.975, freedom)`.
    #[test]
    fn critical_values_agree_with_scipy() {
        for (freedom, expected) in [
            (1.0, 12.706_205),
            (2.0, 4.302_653),
            (3.0, 3.182_446),
            (4.0, 2.776_445),
            (5.0, 2.570_582),
            (9.0, 2.262_157),
            (30.0, 2.042_272),
            (121.0, 1.979_764),
            (1000.0, 1.962_339),
        ] {
            assert!((super::critical_value(0.95, freedom) - expected).abs() < 1e-6, "{freedom}");
        }
    }
}
