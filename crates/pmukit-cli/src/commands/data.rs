//! `pmukit data fetch`: the vendors' descriptions and metrics, into the user's cache.

use std::io::Write;
use std::path::Path;

use pmukit_upstream::{Checkout, Error, Upstream, VENDORS, cache_folder};
use serde::Serialize;

use crate::output::{self, Align, Columns};
use crate::problem::{Exit, Outcome, Problem};

#[derive(clap::Args)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Get Intel's and Linux's event and metric files with git, for `list`, `info` and `stat -M`
    Fetch {
        /// A mirror or local checkout of either, or a folder with repositories called intel, linux
        /// and linux-recent
        #[arg(long, value_name = "URL")]
        from: Option<String>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
    },
}

#[derive(Serialize)]
struct Fetched {
    sources: Vec<Source>,
}

#[derive(Serialize)]
struct Source {
    name: &'static str,
    repository: String,
    revision: String,
    path: String,
}

pub(crate) fn run(Args { action: Action::Fetch { from, json } }: Args) -> Outcome {
    let cache = cache_folder()
        .ok_or_else(|| Problem::unable("there is no cache folder").help("set XDG_CACHE_HOME"))?;
    let mut checkouts = Vec::new();
    for (vendor, repository) in repositories(from.as_deref()) {
        match fetch(Upstream { repository: &repository, ..*vendor }, from.is_some(), &cache) {
            Ok(checkout) => checkouts.push((vendor.name, repository, checkout)),
            Err(Error::OtherProject { .. }) if from.as_ref() == Some(&repository) => {}
            Err(error @ Error::Git { .. }) if from.is_none() => {
                return Err(
                    Problem::unable(error).help("--from takes a mirror or a local checkout")
                );
            }
            Err(error @ (Error::NoGit(_) | Error::Io { .. })) => {
                return Err(Problem::unable(error));
            }
            Err(error) => return Err(Problem::bad_input(error)),
        }
    }
    if let (Some(from), []) = (&from, &checkouts[..]) {
        return Err(Problem::bad_input(format_args!(
            "{from} is neither Intel's perfmon nor Linux"
        )));
    }

    let mut sources = Vec::new();
    for (name, repository, checkout) in checkouts {
        let (path, revision) = (cache.join(name), checkout.revision().into());
        checkout.keep_as(&path).map_err(Problem::unable)?;
        sources.push(Source { name, repository, revision, path: path.display().to_string() });
    }
    if json {
        output::print_json(&Fetched { sources })?;
    } else {
        output::print(|out| write_text(out, sources))?;
    }
    Ok(Exit::Success)
}

/// Where to look for each vendor's files. A lone repository is asked for all of them.
fn repositories(from: Option<&str>) -> Vec<(&'static Upstream<'static>, String)> {
    let mirror = |vendor: &'static Upstream<'_>| Some((vendor, vendor.mirror_in(from?)?));
    let mirrors: Vec<_> = VENDORS.iter().filter_map(mirror).collect();
    if !mirrors.is_empty() {
        return mirrors;
    }
    VENDORS.iter().map(|vendor| (vendor, from.unwrap_or(vendor.repository).into())).collect()
}

/// The files change no encoding, so a copy that lacks the tables' revision still serves.
fn fetch(upstream: Upstream<'_>, is_copy: bool, cache: &Path) -> Result<Checkout, Error> {
    if !is_copy {
        let _ =
            writeln!(std::io::stderr(), "Fetching {} {}", upstream.repository, upstream.revision);
    }
    match upstream.fetch(cache) {
        Err(lack @ Error::NoRevision { .. }) if is_copy => {
            let checkout = Upstream { revision: "HEAD", ..upstream }.fetch(cache)?;
            output::warn(format_args!("{lack}, which the tables come from; HEAD stands in for it"));
            Ok(checkout)
        }
        fetched => fetched,
    }
}

fn write_text(out: &mut dyn Write, sources: Vec<Source>) -> std::io::Result<()> {
    let mut columns = Columns::new([Align::Left; 3]);
    columns.heading(["Source", "Revision", "Now in"]);
    for Source { name, revision, path, .. } in sources {
        columns.row([name.into(), revision.chars().take(12).collect(), path]);
    }
    columns.write(out)
}
