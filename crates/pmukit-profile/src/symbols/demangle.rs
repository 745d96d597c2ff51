//! Rust and C++ names, as their authors wrote them.

use std::fmt::{self, Write};

use crate::pprof::LONGEST_NAME;

/// Back-references let a short mangled name stand for gigabytes, so writing stops at a limit.
struct Limited(String);

impl Write for Limited {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        if self.0.len() + text.len() > LONGEST_NAME {
            return Err(fmt::Error);
        }
        self.0.push_str(text);
        Ok(())
    }
}

/// A name that is not mangled, or is too long once demangled, stays as it is.
pub(crate) fn demangle(symbol: &str) -> String {
    let mut name = Limited(String::new());
    let mangled = symbol.starts_with("_Z") || symbol.starts_with("_R");
    let written = if !mangled {
        Err(fmt::Error)
    } else if let Ok(rust) = rustc_demangle::try_demangle(symbol) {
        write!(name, "{rust:#}")
    } else if let Ok(cpp) = cpp_demangle::Symbol::new(symbol) {
        cpp.structured_demangle(&mut name, &cpp_demangle::DemangleOptions::new().no_return_type())
    } else {
        Err(fmt::Error)
    };
    if written.is_ok() { name.0 } else { symbol.to_owned() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_demangled_only_where_they_are_mangled() {
        for (symbol, name) in [
            ("_ZN4core3ptr13drop_in_place17h0123456789abcdefE", "core::ptr::drop_in_place"),
            (
                "_ZN5alloc3vec12Vec$LT$T$GT$4push17h0123456789abcdefE.llvm.42",
                "alloc::vec::Vec<T>::push",
            ),
            ("_RNvCs1234_7mycrate3foo", "mycrate::foo"),
            ("_ZN5shape4areaEi", "shape::area(int)"),
            ("f", "f"),
            ("i", "i"),
            ("_Z", "_Z"),
        ] {
            assert_eq!(demangle(symbol), name);
        }
    }

    #[test]
    fn a_name_that_doubles_at_each_step_is_left_alone() {
        let steps = "0123456789ABCDEFGHIJKLMNOPQRSTUV".chars().map(|n| format!("S_IS{n}_S{n}_E"));
        let symbol = format!("_Z1f1AIiiE{}", steps.collect::<String>());
        assert_eq!(
            demangle("_Z1f1AIiiES_IS0_S0_E"),
            "f(A<int, int>, A<A<int, int>, A<int, int> >)"
        );
        assert_eq!(demangle(&symbol), symbol);
    }
}
