//! Kernels, emulators and compilers from Debian's packages.
//!
//! All but the compilers are unpacked into the cache by an apt with a state of its own, which needs
//! neither root nor a foreign architecture on the host, and cannot displace an installed package.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use xshell::{Cmd, Shell, cmd};

use super::guest::{Architecture, System};
use crate::cache;

/// The host's own Debian.
const STABLE: &str = "bookworm";
const INSTALLED: &str = "/var/lib/dpkg/status";

/// A folder with the guest's `kernel`, and in `root` what it needs besides our programs.
pub(super) fn guest_system(sh: &Shell, system: &System) -> Result<PathBuf> {
    let Architecture { debian, kernel_package, .. } = system.architecture;
    let suite = if system.has_perf { &format!("{STABLE}-backports") } else { STABLE };
    cache::entry(sh, &format!("guest-{debian}-{suite}"), |folder| {
        let apt = match system.has_perf {
            true => Apt::of_suite(sh, suite)?,
            false => Apt::new(sh, debian, "/dev/null")?,
        };
        let depends = apt.run("apt-cache").args(["depends", kernel_package]).read()?;
        let kernel = depends
            .lines()
            .find_map(|line| line.trim().strip_prefix("Depends: "))
            .with_context(|| format!("{kernel_package} names no kernel"))?;
        let unpacked = apt.state.path().join("root");
        apt.unpack(&[kernel, "busybox-static"], &unpacked)?;
        let find = |pattern: &str| {
            cmd!(sh, "find {unpacked} -type f -size +2k -name {pattern}").quiet().read()
        };
        sh.copy_file(find("vmlinu[xz]-*")?, folder.join("kernel"))?;
        let root = sh.create_dir(folder.join("root"))?;
        sh.copy_file(find("busybox")?, sh.create_dir(root.join("bin"))?)?;
        for module in system.modules {
            let (file, copy) = (find(&format!("{module}.ko*"))?, root.join(format!("{module}.ko")));
            // With --force, what is not compressed passes through.
            sh.write_file(
                copy,
                cmd!(sh, "xz --decompress --force --stdout {file}").quiet().output()?.stdout,
            )?;
        }
        if system.has_perf {
            add_perf(sh, &apt, &root)?;
        }
        Ok(())
    })
}

fn add_perf(sh: &Shell, apt: &Apt, root: &Path) -> Result<()> {
    let tools = Tools { root: apt.state.path().join("perf") };
    apt.unpack_with_needs(&["linux-perf"], &tools.root)?;
    let perf = tools.path("bin/perf");
    sh.copy_file(&perf, root.join("bin"))?;
    let needs = cmd!(sh, "ldd {perf}").env("LD_LIBRARY_PATH", tools.libraries()).quiet().read()?;
    let libraries = sh.create_dir(root.join("lib"))?;
    for path in needs.lines().filter_map(|line| line.split_once(" => ")?.1.split(" (").next()) {
        sh.copy_file(path, &libraries)?;
    }
    Ok(())
}

/// Programs for the host, unpacked with whatever they need that the host lacks.
pub(super) struct Tools {
    root: PathBuf,
}

pub(super) fn host_tools(sh: &Shell, packages: &[&str]) -> Result<Tools> {
    let root = cache::entry(sh, packages[0], |folder| {
        Apt::new(sh, "amd64", INSTALLED)?.unpack_with_needs(packages, folder)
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
        cmd!(sh, "timeout --foreground --signal=KILL {seconds} {program}")
            .env("LD_LIBRARY_PATH", self.libraries())
            .quiet()
    }

    fn libraries(&self) -> String {
        let root = self.root.display();
        format!("{root}/usr/lib/x86_64-linux-gnu:{root}/lib/x86_64-linux-gnu")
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

pub(super) struct Apt<'a> {
    sh: &'a Shell,
    state: xshell::TempDir,
    options: Vec<String>,
}

impl<'a> Apt<'a> {
    /// An apt for `architecture` that takes the packages in `status` as installed.
    fn new(sh: &'a Shell, architecture: &str, status: &str) -> Result<Self> {
        Self::without_lists(sh, architecture, status)?.updated()
    }

    /// An apt for the host that prefers `suite`, from the mirror that the host uses.
    pub(super) fn of_suite(sh: &'a Shell, suite: &str) -> Result<Self> {
        let mut apt = Self::without_lists(sh, "amd64", INSTALLED)?;
        let mirrors = (apt.run("apt-get"))
            .args(["indextargets", "--no-release-info", "--format", "$(REPO_URI)"])
            .args([&format!("Release: {STABLE}"), "Component: main"])
            .read()?;
        let mirror = mirrors.lines().next().with_context(|| format!("apt has no {STABLE}"))?;
        let list = apt.state.path().join("sources.list");
        let sources = [("deb", STABLE), ("deb", suite), ("deb-src", suite)];
        sh.write_file(
            &list,
            sources.map(|(kind, it)| format!("{kind} {mirror} {it} main\n")).concat(),
        )?;
        apt.options.extend([
            format!("-oDir::Etc::SourceList={}", list.display()),
            "-oDir::Etc::SourceParts=/dev/null".into(),
            format!("-oAPT::Default-Release={suite}"),
        ]);
        apt.updated()
    }

    fn without_lists(sh: &'a Shell, architecture: &str, status: &str) -> Result<Self> {
        let state = sh.create_temp_dir()?;
        sh.create_dir(state.path().join("lists/partial"))?;
        let folder = state.path().display();
        let options = vec![
            format!("-oAPT::Architecture={architecture}"),
            format!("-oAPT::Architectures={architecture}"),
            format!("-oDir::State::Lists={folder}/lists"),
            format!("-oDir::State::status={status}"),
            format!("-oDir::Cache={folder}"),
            // Its usual user could not write to our folders.
            "-oAPT::Sandbox::User=root".into(),
        ];
        Ok(Self { sh, state, options })
    }

    fn updated(self) -> Result<Self> {
        self.run("apt-get").args(["update", "-qq"]).run()?;
        Ok(self)
    }

    fn run(&self, program: &str) -> Cmd<'a> {
        self.sh.cmd(program).args(&self.options).env("LC_ALL", "C").quiet()
    }

    pub(super) fn unpack(&self, packages: &[&str], root: &Path) -> Result<()> {
        let (sh, downloads) = (self.sh, self.sh.create_temp_dir()?);
        let _inside = sh.push_dir(downloads.path());
        self.run("apt-get").args(["download", "-qq"]).args(packages).run()?;
        for package in sh.read_dir(".")? {
            cmd!(sh, "dpkg-deb --extract {package} {root}").quiet().run()?;
        }
        Ok(())
    }

    fn unpack_with_needs(&self, packages: &[&str], root: &Path) -> Result<()> {
        // With --reinstall the named packages are unpacked even if the host has them too.
        let plan = (self.run("apt-get"))
            .args(["install", "--simulate", "--reinstall", "--no-install-recommends"])
            .args(packages)
            .read()?;
        let needed = plan.lines().filter_map(|line| line.strip_prefix("Inst ")?.split(' ').next());
        self.unpack(&needed.collect::<Vec<_>>(), root)
    }

    /// The source as its authors released it, without Debian's patches.
    pub(super) fn unpack_source(&self, package: &str, root: &Path) -> Result<()> {
        let (sh, archive) = (self.sh, self.state.path().join("source"));
        // A mirror may lack the description file that `apt-get source` would want too.
        let files = self.run("apt-get").args(["source", "--print-uris", "-qq", package]).read()?;
        let line = files.lines().find(|line| line.contains(".orig.tar"));
        let [address, _, _, checksum] = line.unwrap_or_default().split(' ').collect::<Vec<_>>()[..]
        else {
            bail!("apt names no source of {package}");
        };
        let address = address.trim_matches('\'');
        let download = self.run("/usr/lib/apt/apt-helper").args(["-qq", "download-file", address]);
        download.arg(&archive).arg(checksum).run()?;
        Ok(cmd!(sh, "tar -xf {archive} -C {root} --strip-components=1").quiet().run()?)
    }
}
