//! Which colour a result has.

use crate::{record::Status, report::standing::Standing};

/// A class of the style sheet. Red is kept for a failure that was seen and that blocks the release.
pub fn tone(status: Status, standing: Standing) -> &'static str {
    match (status, standing) {
        (Status::Pass, _) => "pass",
        (Status::Skipped, _) => "skip",
        (_, Standing::Waived(_)) => "waived",
        (Status::Error, _) => "error",
        (Status::Undetermined, _) => "undetermined",
        (_, Standing::Blocking) => "fail",
        (_, Standing::Tolerated | Standing::Advisory) => "warn",
    }
}
