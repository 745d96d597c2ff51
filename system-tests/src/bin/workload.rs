//! A program whose work is known. Its arguments are steps, done in order:
//!
//! | Step | Does |
//! |---|---|
//! | `spin N` | runs N instructions; pad N with zeros, so that parsing it costs the same each time |
//! | `touch N` | faults N pages in |
//! | `sleep N` | sleeps N milliseconds |
//! | `thread` | does the remaining steps on a new thread |
//! | `ready` | prints a line, then waits for one on standard input |
//! | `exit N` | exits with status N |

use std::process::ExitCode;
use std::time::Duration;

use pmukit_system_tests::{spin, touch_pages};

fn main() -> ExitCode {
    run(std::env::args().skip(1).collect::<Vec<_>>().into_iter())
}

fn run(mut steps: std::vec::IntoIter<String>) -> ExitCode {
    while let Some(step) = steps.next() {
        let mut number = || steps.next().and_then(|n| n.parse::<u64>().ok()).expect("a number");
        match step.as_str() {
            "spin" => spin(number()),
            "touch" => touch_pages(number() as usize),
            "sleep" => std::thread::sleep(Duration::from_millis(number())),
            "thread" => return std::thread::spawn(|| run(steps)).join().expect("no panic"),
            "ready" => {
                println!("ready");
                std::io::stdin().read_line(&mut String::new()).expect("standard input");
            }
            "exit" => return ExitCode::from(number() as u8),
            _ => panic!("unknown step `{step}`"),
        }
    }
    ExitCode::SUCCESS
}
