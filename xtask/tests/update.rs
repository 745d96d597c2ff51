//! `cargo xtask update`, on a copy of the tables and from local repositories of the reference data.

use std::collections::BTreeMap;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{env, fs};

use tempfile::TempDir;

const SKYLAKE: &str = "mirrors/intel/SKX/events/skylakex_core.json";

/// `root/` has the data and what is generated from it, and `mirrors/` a repository for each source.
struct Scene(TempDir);

fn workspace() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn files_under(folder: &Path) -> Vec<PathBuf> {
    let paths = folder.read_dir().unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { files_under(&path) } else { vec![path] }).collect()
}

fn copy(file: &Path, to: &Path) {
    fs::create_dir_all(to.parent().unwrap()).unwrap();
    fs::write(to, fs::read(file).unwrap()).unwrap();
}

impl Scene {
    fn new() -> Self {
        let scene = Self(TempDir::new().unwrap());
        let mut files = files_under(&workspace().join("crates"));
        files.retain(|path| path.to_str().unwrap().contains("/generated"));
        for file in files.into_iter().chain(files_under(&workspace().join("event_data"))) {
            copy(&file, &scene.path("root").join(file.strip_prefix(workspace()).unwrap()));
        }
        scene
    }

    /// Without the reference data, it says that the test was skipped.
    fn with_mirrors(names: &[&str]) -> Option<Self> {
        let Some(data) = env::var_os("PMUKIT_REFERENCE_DATA") else {
            let _ =
                writeln!(std::io::stderr(), "skipped: update: PMUKIT_REFERENCE_DATA is not set");
            return None;
        };
        let scene = Self::new();
        for name in names {
            let original = workspace().join(&data).join("upstream").join(name.replace('-', "/"));
            let mirror = scene.path("mirrors").join(name);
            for file in files_under(&original) {
                copy(&file, &mirror.join(file.strip_prefix(&original).unwrap()));
            }
            scene.git(name, &["init", "--quiet"]);
            scene.commit(name);
        }
        Some(scene)
    }

    fn path(&self, path: &str) -> PathBuf {
        self.0.path().join(path)
    }

    fn git(&self, mirror: &str, arguments: &[&str]) -> String {
        let mut git = Command::new("git");
        git.env_clear().env("PATH", env::var_os("PATH").unwrap());
        git.args(["-c", "user.name=test", "-c", "user.email=test@example.org"]);
        git.args(["-c", "core.compression=0", "-c", "gc.auto=0"]);
        let output = git.args(arguments).current_dir(self.path("mirrors").join(mirror)).output();
        let output = output.unwrap();
        assert!(output.status.success(), "{output:?}");
        String::from_utf8(output.stdout).unwrap().trim().into()
    }

    fn commit(&self, mirror: &str) -> String {
        self.git(mirror, &["add", "--all"]);
        self.git(mirror, &["commit", "--quiet", "--message=A change"]);
        self.git(mirror, &["rev-parse", "HEAD"])
    }

    fn replace(&self, path: &str, old: &str, new: &str) {
        let text = fs::read_to_string(self.path(path)).unwrap();
        assert!(text.contains(old), "{path} lacks {old}");
        fs::write(self.path(path), text.replacen(old, new, 1)).unwrap();
    }

    fn contents(&self) -> BTreeMap<PathBuf, Vec<u8>> {
        let files = files_under(&self.path("root")).into_iter();
        files.map(|path| (path.clone(), fs::read(path).unwrap())).collect()
    }

    /// All that it prints, as `Ok` if it succeeds.
    fn xtask(&self, arguments: &str) -> Result<String, String> {
        let mut xtask = Command::new(env!("CARGO_BIN_EXE_xtask"));
        xtask.env("PMUKIT_XTASK_ROOT", self.path("root")).env("GIT_ALLOW_PROTOCOL", "file");
        let output = xtask.args(arguments.split(' ')).current_dir(self.0.path()).output().unwrap();
        let text = String::from_utf8([output.stdout, output.stderr].concat()).unwrap();
        if output.status.success() { Ok(text) } else { Err(text) }
    }

    #[track_caller]
    fn fails_and_changes_nothing(&self, arguments: &str, message: &str) {
        let before = self.contents();
        let error = self.xtask(arguments).unwrap_err();
        assert!(error.contains(message), "{error}");
        assert!(self.contents() == before, "`{arguments}` changed a file");
    }
}

#[test]
fn the_upstreams_give_the_committed_tables_byte_for_byte() {
    let names = ["intel", "linux", "oprofile-2008", "oprofile-1.4", "papi"];
    let Some(scene) = Scene::with_mirrors(&names) else { return };
    let committed = scene.contents();
    for name in names {
        fs::remove_dir_all(scene.path("root/event_data").join(name)).unwrap();
        // The copies have no history, so a tag stands for each pinned revision.
        let pins = fs::read_to_string(scene.path("root/event_data/upstreams.txt")).unwrap();
        let pin = pins.lines().find_map(|line| line.strip_prefix(&format!("{name} rev=")));
        scene.git(name, &["tag", pin.unwrap().split(' ').next().unwrap()]);
    }
    fs::remove_dir_all(scene.path("root/crates/pmukit-tables")).unwrap();

    let report = scene.xtask("update --from mirrors").unwrap();
    let made = scene.contents();
    let differing = committed.iter().filter(|(path, bytes)| made.get(*path) != Some(bytes));
    assert_eq!(
        differing.map(|(path, _)| path).collect::<Vec<_>>(),
        [] as [&PathBuf; 0],
        "{report}"
    );
    assert_eq!(made.len(), committed.len());
}

#[test]
fn what_changes_upstream_is_reported() {
    let Some(scene) = Scene::with_mirrors(&["intel"]) else { return };
    let mut file: serde_json::Value =
        serde_json::from_slice(&fs::read(scene.path(SKYLAKE)).unwrap()).unwrap();
    for event in file["Events"].as_array_mut().unwrap() {
        match event["EventName"].as_str().unwrap() {
            "ITLB.ITLB_FLUSH" => event["UMask"] = "0x02".into(),
            "LSD.UOPS" => event["Counter"] = "0,1".into(),
            "FRONTEND_RETIRED.LATENCY_GE_1" => event["EventName"] = "NEW.EVENT".into(),
            _ => {}
        }
    }
    fs::write(scene.path(SKYLAKE), file.to_string()).unwrap();
    let uncore = "mirrors/intel/SKL/events/skylake_uncore.json";
    scene.replace(uncore, "UNC_ARB_TRK_REQUESTS.WRITES", "UNC_ARB_NEW");
    scene.replace(uncore, "\"0x41\"", "\"0x42\"");
    let row = "GenuineIntel-6-2E,";
    let new_row = format!("GenuineIntel-6-FE,V1,/NEW/events/new_core.json,core,,,\n{row}");
    scene.replace("mirrors/intel/mapfile.csv", row, &new_row);
    let correction = "intel/skylakex ITLB.ITLB_FLUSH on=0..3 umask=1 because a test says so\n\
                      intel/skylakex LSD.UOPS on=0..1 because a test says so\npapi/power5";
    let commit = scene.commit("intel");

    scene.fails_and_changes_nothing("update intel --from mirrors/intel", "has other facts");
    let report = scene.xtask("update intel --from mirrors/intel --latest").unwrap();
    for line in [
        "skylakex:\n  added NEW.EVENT\n",
        "  removed FRONTEND_RETIRED.LATENCY_GE_1\n",
        "  changed ITLB.ITLB_FLUSH, encoding: code=0xae umask=0x1 -> code=0xae umask=0x2\n",
        "  changed LSD.UOPS, counters: on=0..3 no-smt=0..7 -> on=0..1 no-smt=0..7\n",
        "intel/uncore/skylake:\n  added UNC_ARB_NEW\n  removed UNC_ARB_TRK_REQUESTS.WRITES\n",
        "XCORE: uncore_cbox/event=0x22,umask=0x41/ -> uncore_cbox/event=0x22,umask=0x42/\n",
        "  GenuineIntel-6-FE (NEW/events/new_core.json)\n",
        "Cores without presets:\n",
        &format!(" -> {commit}\n"),
    ] {
        assert!(report.contains(line), "no {line:?} in:\n{report}");
    }
    assert!(!report.contains("cascadelakex"), "{report}");
    let pins = fs::read_to_string(scene.path("root/event_data/upstreams.txt")).unwrap();
    assert!(pins.contains(&format!("\nintel rev={commit} git=")), "{pins}");

    scene.replace("root/event_data/corrections.txt", "papi/power5", correction);
    let report = scene.xtask("update intel --from mirrors").unwrap();
    assert!(report.contains("needless; delete them:\n  intel/skylakex LSD.UOPS\nM"), "{report}");
}

#[test]
fn a_run_that_fails_changes_nothing() {
    let Some(scene) = Scene::with_mirrors(&["linux", "papi"]) else { return };
    let zen = "mirrors/linux/tools/perf/pmu-events/arch/x86/amdzen3/core.json";
    scene.replace(zen, "\"0xc0\"", "\"0x1c0c0\"");
    scene.commit("linux");
    scene.git("linux", &["branch", "linux-6.12.y"]);
    scene.fails_and_changes_nothing("update --latest --from mirrors", "0x1c0c0 is too large");
    scene.fails_and_changes_nothing("update papi --rev v9 --from mirrors", "has no revision v9");
    scene.fails_and_changes_nothing("update intel --from mirrors/papi", "does not hold intel");
    scene.fails_and_changes_nothing("update intel --from nowhere", "cannot fetch from nowhere");
}

#[test]
fn a_name_that_matches_nothing_is_an_error() {
    let scene = Scene::new();
    scene.fails_and_changes_nothing("import . --only intel/nosuch", "`--only intel/nosuch`");
    scene.fails_and_changes_nothing("import . --only intel/", "holds nothing to import");
    scene.fails_and_changes_nothing("update nosuch --from .", "no source is called `nosuch`");
    scene.fails_and_changes_nothing("update --from .", "no repository named after a source");
}
