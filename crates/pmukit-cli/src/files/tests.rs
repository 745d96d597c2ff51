use std::os::unix::fs::{PermissionsExt, symlink};

use super::*;

fn open(path: &Path, mode: Mode) -> OutputFile {
    Files::default().open(path, mode, Readers::Anyone).unwrap()
}

fn save(path: &Path, earlier: Earlier, text: &str) {
    open(path, Mode::Replace).save(earlier, |out| out.write_all(text.as_bytes())).unwrap();
}

/// `name=text` for each file.
fn contents(folder: &Path) -> String {
    let files = fs::read_dir(folder).unwrap().map(Result::unwrap).map(|file| {
        format!("{}={}", file.file_name().display(), fs::read_to_string(file.path()).unwrap())
    });
    let mut files: Vec<_> = files.collect();
    files.sort();
    files.join(" ")
}

#[test]
fn the_earlier_file_is_discarded_rotated_or_preserved() {
    let folder = tempfile::tempdir().unwrap();
    for (earlier, text, expected) in [
        (Earlier::Preserve, "1", "f=1"),
        (Earlier::Discard, "2", "f=2"),
        (Earlier::Rotate, "3", "f.old=2 f=3"),
        (Earlier::Rotate, "4", "f.old=3 f=4"),
        (Earlier::Preserve, "5", "f.old.2=4 f.old=3 f=5"),
    ] {
        save(&folder.path().join("f"), earlier, text);
        assert_eq!(contents(folder.path()), expected);
    }
    let mut files = Files::default().reading([folder.path().join("f.old")]);
    let output = files.open(&folder.path().join("f"), Mode::Replace, Readers::Anyone).unwrap();
    output.save(Earlier::Rotate, |out| out.write_all(b"6")).unwrap();
    assert_eq!(contents(folder.path()), "f.old.2=4 f.old.3=5 f.old=3 f=6");
}

#[test]
fn half_a_result_changes_nothing() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("f");
    fs::write(&path, "earlier").unwrap();
    for mode in [Mode::Replace, Mode::Append] {
        let failing = |out: &mut dyn std::io::Write| {
            out.write_all(&[b'x'; 100_000]).and(Err(std::io::Error::other("no more")))
        };
        assert!(open(&path, mode).save(Earlier::Rotate, failing).is_err());
        assert_eq!(contents(folder.path()), "f=earlier");
    }
}

#[test]
fn a_stream_is_seen_at_once_and_the_earlier_file_waits_for_its_end() {
    let folder = tempfile::tempdir().unwrap();
    let path = folder.path().join("f");
    fs::write(&path, "earlier").unwrap();
    let mut file = open(&path, Mode::Replace);
    file.add(b"1").unwrap();
    assert_eq!(contents(folder.path()), "f.old=earlier f=1");
    fs::remove_file(&path).unwrap();
    file.add(b"2").unwrap();
    assert_eq!(file.close(Earlier::Discard).unwrap(), None);
    assert_eq!(contents(folder.path()), "f=12");
}

#[test]
fn a_link_is_followed_even_to_nothing_and_only_a_shared_file_keeps_its_mode() {
    let folder = tempfile::tempdir().unwrap();
    let (link, file) = (folder.path().join("link"), folder.path().join("file"));
    symlink("file", &link).unwrap();
    save(&link, Earlier::Discard, "1");
    fs::set_permissions(&file, PermissionsExt::from_mode(0o664)).unwrap();
    for (readers, mode) in [(Readers::Anyone, 0o664), (Readers::Owner, 0o600)] {
        let output = Files::default().open(&link, Mode::Replace, readers).unwrap();
        output.save(Earlier::Discard, |out| out.write_all(b"2")).unwrap();
        assert_eq!(fs::metadata(&file).unwrap().permissions().mode() & 0o777, mode);
    }
    assert!(link.is_symlink() && contents(folder.path()) == "file=2 link=2");
}

#[test]
fn no_spelling_of_an_input_the_program_or_another_output_is_accepted() {
    let folder = tempfile::tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    fs::create_dir(at("tables")).unwrap();
    for name in ["input", "app", "script", "tables/core"] {
        fs::write(at(name), "kept").unwrap();
    }
    fs::hard_link(at("input"), at("twin")).unwrap();
    symlink("plot", at("link")).unwrap();
    let command = [at("app").into(), at("script").into(), folder.path().into()];
    let mut files = Files::default().reading([at("input"), at("tables")]).running(&command);
    let mut accepts = |name| files.open(&at(name), Mode::Replace, Readers::Anyone).is_ok();
    assert!(accepts("plot") && accepts("tables/new"));
    for name in ["twin", "app", "script", "tables/core", "tables/../plot", "link", "tables", "new/"]
    {
        assert!(!accepts(name), "{name}");
    }
}
