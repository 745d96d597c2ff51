//! Formulas over counter readings, and portable presets.
