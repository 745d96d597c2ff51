//! Kernels, emulators and compilers from Debian's packages.
//!
//! All but the compilers are unpacked into the cache by an apt with a state of its own, which needs
//! neither root nor a foreign architecture on the host, and cannot displace an installed package.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use xshell::{Cmd, Shell, cmd};

use super::guest::Architecture;
use crate::cache;

/// A folder with the guest's `kernel`, `busybox` and, on x86, `msr.ko`.
pub(super) fn guest_system(sh: &Shell, architecture: &Architecture) -> Result<PathBuf> {
    let Architecture { debian, kernel_package, .. } = architecture;
    cache::entry(sh, &format!("system-{debian}"), |folder| {
        let apt = Apt::new(sh, debian, "/dev/null")?;
        let depends = apt.run("apt-cache").args(["depends", kernel_package]).read()?;
        let kernel = depends
            .lines()
            .find_map(|line| line.trim().strip_prefix("Depends: "))
            .with_context(|| format!("{kernel_package} names no kernel"))?;
        let root = apt.state.path().join("root");
        apt.unpack(&[kernel, "busybox-static"], &root)?;
        for (pattern, name) in
            [("vmlinu[xz]-*", "kernel"), ("busybox", "busybox"), ("msr.ko", "msr.ko")]
        {
            let end = ";";
            cmd!(
                sh,
                "find {root} -type f -size +4k -name {pattern} -exec cp '{}' {folder}/{name} {end}"
            )
            .quiet()
            .run()?;
        }
        Ok(())
    })
}

/// Programs for the host, unpacked with whatever they need that the host lacks.
pub(super) struct Tools {
    root: PathBuf,
}

pub(super) fn host_tools(sh: &Shell, packages: &[&str]) -> Result<Tools> {
    let root = cache::entry(sh, packages[0], |folder| {
        let apt = Apt::new(sh, "amd64", "/var/lib/dpkg/status")?;
        // With --reinstall the named packages are unpacked even if the host has them too.
        let plan = apt
            .run("apt-get")
            .args(["install", "--simulate", "--reinstall", "--no-install-recommends"])
            .args(packages)
            .read()?;
        let needed = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        apt.unpack(&needed.collect::<Vec<_>>(), folder)
    })?;
    Ok(Tools { root })
}

impl Tools {
    /// Where the file that would be installed as `/usr/PATH` is.
    pub(super) fn path(&self, path: &str) -> PathBuf {
        self.root.join("usr").join(path)
    }

    /// One of the programs, killed if it runs for more than `seconds`.
    pub(super) fn command<'a>(&self, sh: &'a Shell, program: &str, seconds: u32) -> Cmd<'a> {
        let (program, seconds) = (self.path("bin").join(program), seconds.to_string());
        let root = self.root.display();
        let libraries = format!("{root}/usr/lib/x86_64-linux-gnu:{root}/lib/x86_64-linux-gnu");
        cmd!(sh, "timeout --foreground --signal=KILL {seconds} {program}")
            .env("LD_LIBRARY_PATH", libraries)
            .quiet()
    }
}

/// The C compiler for `architecture`. It only works where it is installed, so that is done if need be.
pub(super) fn compiler(sh: &Shell, architecture: &Architecture) -> Result<String> {
    let Architecture { debian, gnu, .. } = architecture;
    let compiler = format!("{gnu}-gcc");
    let libc = cmd!(sh, "{compiler} -print-file-name=libc.so").read();
    if architecture.rust_target.is_some() && !libc.is_ok_and(|path| path.starts_with('/')) {
        let install = cmd!(sh, "apt-get install -qq --no-install-recommends gcc-{gnu}")
            .arg(format!("libc6-dev-{debian}-cross"))
            .args(["-o", "DPkg::Lock::Timeout=600"]);
        cmd!(sh, "apt-get update -qq")
            .run()
            .and_then(|()| install.run())
            .with_context(|| format!("{compiler} is missing; as root, run `{install}`"))?;
    }
    Ok(compiler)
}

struct Apt<'a> {
    sh: &'a Shell,
    state: xshell::TempDir,
    options: Vec<String>,
}

impl<'a> Apt<'a> {
    /// An apt for `architecture` that takes the packages in `status` as installed.
    fn new(sh: &'a Shell, architecture: &str, status: &str) -> Result<Self> {
        let state = sh.create_temp_dir()?;
        sh.create_dir(state.path().join("lists/partial"))?;
        let folder = state.path().display();
        let options = vec![
            format!("-oAPT::Architecture={architecture}"),
            format!("-oAPT::Architectures={architecture}"),
            format!("-oDir::State::Lists={folder}/lists"),
            format!("-oDir::State::status={status}"),
            format!("-oDir::Cache={folder}"),
        ];
        let apt = Self { sh, state, options };
        apt.run("apt-get").args(["update", "-qq"]).run()?;
        Ok(apt)
    }

    fn run(&self, program: &str) -> Cmd<'a> {
        self.sh.cmd(program).args(&self.options).env("LC_ALL", "C").quiet()
    }

    fn unpack(&self, packages: &[&str], root: &Path) -> Result<()> {
        let sh = self.sh;
        let _inside = sh.push_dir(sh.create_dir(self.state.path().join("packages"))?);
        self.run("apt-get").args(["download", "-qq"]).args(packages).run()?;
        for package in sh.read_dir(".")? {
            cmd!(sh, "dpkg-deb --extract {package} {root}").quiet().run()?;
        }
        Ok(())
    }
}
