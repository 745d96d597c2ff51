//! Names to registers with `pmukit-plan` alone, as a measure of its build time and size.

use pmukit_plan::{SetupError, Syntax, setup};

fn main() -> Result<(), SetupError> {
    for write in setup("zen4", "cycles,ex_ret_brn:u", Syntax::Perf)?.program.start {
        println!("{} = {:#x}", write.register, write.value);
    }
    Ok(())
}
