//! `corrections.txt`: where we know better than a source, and why.

use anyhow::{Context, Result, bail};

use super::fields;
use super::records::{self, Record, number, range};
use super::source::{Row, Source, group_number};

pub(crate) struct Correction {
    pub(crate) source: String,
    /// Event names, `bare:NAME`, `code:FIRST..LAST` or `group:N`, between commas.
    subjects: String,
    /// New facts, or `drop`.
    changes: Vec<String>,
}

pub(crate) fn load() -> Result<Vec<Correction>> {
    let mut corrections = Vec::new();
    records::for_each(&super::folder().join("corrections.txt"), |record| {
        corrections.extend(read(record)?);
        Ok(())
    })?;
    Ok(corrections)
}

fn read(Record { first, rest, .. }: Record<'_>) -> Result<Vec<Correction>> {
    let reason = rest.iter().position(|&word| word == "because").filter(|at| at + 1 < rest.len());
    let words = &rest[..reason.context("a correction needs `because` and a reason")?];
    let [subjects, changes @ ..] = words else { bail!("a correction needs a subject") };
    let correction = |source: &str| Correction {
        source: source.into(),
        subjects: subjects.to_string(),
        changes: changes.iter().map(|word| word.to_string()).collect(),
    };
    Ok(first.split(',').map(correction).collect())
}

impl Correction {
    /// Gives the subjects that are gone or are right already, each after the source's name.
    pub(crate) fn apply(&self, source: &mut Source) -> Result<Vec<String>> {
        let mut needless = Vec::new();
        for subject in self.subjects.split(',') {
            let before = source.clone();
            let context = || format!("the correction of {subject} in {}", self.source);
            self.change(subject, source).with_context(context)?;
            needless.extend((*source == before).then(|| format!("{} {subject}", self.source)));
        }
        Ok(needless)
    }

    fn change(&self, subject: &str, source: &mut Source) -> Result<()> {
        if let Some(number) = group_number(subject)? {
            for group in source.groups.iter_mut().filter(|group| group.number == number) {
                self.changes.iter().try_for_each(|word| group.set(word))?;
            }
            return Ok(());
        }
        let codes = subject.strip_prefix("code:").map(|codes| range(codes, number)).transpose()?;
        let is_subject = |row: &Row| match codes {
            Some((first, last)) => {
                row.facts.selection.routes.iter().any(|route| (first..=last).contains(&route.code))
            }
            None if subject.starts_with("bare:") => subject[5..].eq_ignore_ascii_case(&row.name),
            None => [&row.name, row.event_name()].iter().any(|n| n.eq_ignore_ascii_case(subject)),
        };
        if self.changes == ["drop"] {
            source.retain(|row| !is_subject(row));
            return Ok(());
        }
        for row in source.rows_mut().filter(|row| is_subject(row)) {
            self.changes.iter().try_for_each(|word| fields::set(&mut row.facts, word))?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn corrected(correction: &str) -> Result<Source> {
        let mut source = Source::parse("A code=1\nA.M code=1 umask=2\nB code=5\ngroup:7 0=B")?;
        records::for_each_in(correction, |record| {
            let needless = read(record)?[0].apply(&mut source)?;
            anyhow::ensure!(needless.is_empty(), "needless: {}", needless.join(", "));
            Ok(())
        })?;
        Ok(source)
    }

    #[test]
    fn corrections_change_or_drop_their_subjects() {
        for (correction, expected) in [
            ("s a on=0 because x", "A code=1 on=0\nA.M code=1 umask=2 on=0\nB code=5\ngroup:7 0=B"),
            ("s bare:A on=0 because x", "A code=1 on=0\nA.M code=1 umask=2\nB code=5\ngroup:7 0=B"),
            ("s code:0..4 drop because x", "B code=5\ngroup:7 0=B"),
            (
                "s group:7 mmcr1=9 because x",
                "A code=1\nA.M code=1 umask=2\nB code=5\ngroup:7 mmcr1=9 0=B",
            ),
        ] {
            assert_eq!(corrected(correction).unwrap(), Source::parse(expected).unwrap());
        }
    }

    #[test]
    fn a_correction_must_apply_and_say_why() {
        for (correction, message) in [
            ("s B code=5 because x", "needless: s B"),
            ("s A,GONE drop because x", "needless: s GONE"),
            ("s group:8 mmcr1=1 because x", "needless: s group:8"),
            ("s B code=6", "needs `because`"),
        ] {
            assert!(format!("{:#}", corrected(correction).unwrap_err()).contains(message));
        }
    }
}
