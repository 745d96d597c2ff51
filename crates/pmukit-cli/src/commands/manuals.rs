//! `pmukit completions` and `pmukit man`: help for the shell and for `man`, made from the arguments.

use std::path::PathBuf;

use clap::CommandFactory;
use serde_json::json;

use crate::files::{Earlier, Files, Mode, Readers};
use crate::problem::{Exit, Outcome, Problem};
use crate::{Cli, output};

#[derive(clap::Args)]
pub(crate) struct CompletionsArgs {
    /// The shell
    #[arg(ignore_case = true)]
    shell: clap_complete::Shell,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(clap::Args)]
pub(crate) struct ManArgs {
    /// Where to write them, such as ~/.local/share/man/man1
    folder: PathBuf,
    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

pub(super) fn completions(args: CompletionsArgs) -> Outcome {
    // The generator panics when it cannot write, so it writes to memory.
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "pmukit", &mut script);
    if args.json {
        output::print_json(&json!({ "script": String::from_utf8_lossy(&script) }))?;
    } else {
        output::print(|out| out.write_all(&script))?;
    }
    Ok(Exit::Success)
}

pub(super) fn man(args: ManArgs) -> Outcome {
    let folder = &args.folder;
    std::fs::create_dir_all(folder).map_err(|error| {
        Problem::unable(format_args!("cannot write to {}: {error}", folder.display()))
    })?;
    let mut command = Cli::command().disable_help_subcommand(true);
    command.build();
    let mut commands = vec![&command];
    while let Some(command) = commands.pop() {
        commands.extend(command.get_subcommands().filter(|inner| !inner.is_hide_set()));
        let page = clap_mangen::Man::new(command.clone());
        let path = folder.join(page.get_filename());
        let file = Files::default().open(&path, Mode::Replace, Readers::Anyone)?;
        file.save(Earlier::Discard, |out| page.render(out))?;
    }
    if args.json {
        output::print_json(&json!({ "folder": folder.to_string_lossy() }))?;
    }
    Ok(Exit::Success)
}
