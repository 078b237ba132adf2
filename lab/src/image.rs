//! Container images, packed as `docker save` would write them, with no Docker daemon.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use serde_json::{Value, json};

use crate::cargo::{self, Profile};
use crate::process::{Run, command, lock, read, sha256_of_file, write};
use crate::{code_order, tools};

/// Busybox, the example plugin, and the program from `tests/workload` as the entry point.
pub const WORKLOAD_IMAGE: &str = "bailiff-workload:test";

/// Busybox alone. It is on every lab node, as the sandbox image.
pub const BUSYBOX_IMAGE: &str = "bailiff-busybox:test";

/// The compiler's flags for a program that needs nothing beside it in its image.
pub const STATIC: [&str; 2] = ["-Ctarget-feature=+crt-static", "-Cstrip=symbols"];

/// What tests, the demo and benchmarks need built.
#[derive(Debug, Clone)]
pub struct Artifacts {
    dir: PathBuf,
}

impl Artifacts {
    /// Those of the last build, without building.
    pub fn last_built(profile: Profile) -> Self {
        Self { dir: cargo::target_dir().join("xtask").join(profile.name()) }
    }

    pub fn build(profile: Profile) -> Result<Self> {
        let artifacts = Self::build_agent(profile)?;
        // The workload's speed is the kernel's, so it is never worth a release build.
        let workload = build_static("workload", ["--bin", "workload"], Profile::Dev)?;
        let plugin = build_static("bailiff", ["--example", "fault-file-plugin"], Profile::Dev)?;
        repack_if_changed(&artifacts.workload_image(), &[&workload, &plugin], |tree| {
            fs::create_dir(tree.join("bin"))?;
            fs::copy(&plugin, tree.join("bin/fault-file-plugin"))?;
            add_busybox(tree)?;
            fs::copy(&workload, tree.join("bin/workload"))?;
            pack(WORKLOAD_IMAGE, tree, json!({"Entrypoint": ["/bin/workload"]}), &artifacts.workload_image())
        })?;
        Ok(artifacts)
    }

    pub fn build_agent(profile: Profile) -> Result<Self> {
        let artifacts = Self::last_built(profile);
        let binary = build_static("bailiff", ["--bin", "bailiff"], profile)?;
        pack_agent(&agent_tag()?, &binary, &artifacts.agent_image(), &artifacts.bailiff())?;
        Ok(artifacts)
    }

    /// The very binary that is in the agent's image.
    pub fn bailiff(&self) -> PathBuf {
        self.dir.join("bailiff")
    }

    pub fn agent_image(&self) -> PathBuf {
        self.dir.join("bailiff-image.tar")
    }

    pub fn workload_image(&self) -> PathBuf {
        self.dir.join("workload-image.tar")
    }
}

/// `bailiff:VERSION`, as the manifests name the image.
pub fn agent_tag() -> Result<String> {
    Ok(format!("bailiff:{}", version()?))
}

/// That of both published crates.
pub fn version() -> Result<String> {
    let manifest = read(cargo::root().join("Cargo.toml"))?;
    let version = manifest.lines().find_map(|line| line.strip_prefix("version = ")).context("no package version")?;
    Ok(version.trim_matches('"').into())
}

/// Changes whenever the archive's program does.
pub fn fingerprint(archive: &Path) -> Result<String> {
    read(archive.with_extension("stamp")).context("the images are not built; run `cargo xtask test --build-only`")
}

/// Packs the daemons' image, and leaves the binary that is in it at `copy`.
pub(crate) fn pack_agent(tag: &str, binary: &Path, archive: &Path, copy: &Path) -> Result<()> {
    repack_if_changed(archive, &[binary], |tree| {
        // A copy, as the next `cargo build` replaces the original; renamed, as the old copy may be running.
        fs::copy(binary, tree.join("bailiff"))?;
        pack(tag, tree, json!({"Entrypoint": ["/bailiff"]}), archive)?;
        Ok(fs::rename(tree.join("bailiff"), copy)?)
    })
}

pub fn pack_busybox(archive: &Path) -> Result<()> {
    let tree = tempfile::tempdir()?;
    add_busybox(tree.path())?;
    pack(BUSYBOX_IMAGE, tree.path(), json!({"Cmd": ["sleep", "inf"]}), archive)
}

/// Fills `tree/bin` with busybox and a link for each of its programs.
pub fn add_busybox(tree: &Path) -> Result<()> {
    let busybox = tools::busybox()?;
    fs::create_dir_all(tree.join("bin"))?;
    fs::create_dir_all(tree.join("tmp"))?;
    fs::set_permissions(tree.join("tmp"), fs::Permissions::from_mode(0o1777))?;
    fs::copy(&busybox, tree.join("bin/busybox"))?;
    for program in command!(busybox, "--list").run()?.lines().filter(|name| *name != "busybox") {
        symlink("busybox", tree.join("bin").join(program))?;
    }
    Ok(())
}

/// [`STATIC`], and for a release that runs the agent, the order of its functions.
pub fn static_flags(profile: Profile, os: &str) -> Result<Vec<String>> {
    let order = (profile == Profile::Release && os == "linux").then(code_order::linker_flag).transpose()?;
    Ok(STATIC.map(String::from).into_iter().chain(order).collect())
}

/// The flags reach only the last crate, so dependencies are shared with ordinary builds.
fn build_static(package: &str, [kind, name]: [&str; 2], profile: Profile) -> Result<PathBuf> {
    let mut arguments = vec!["rustc", "--package", package, kind, name, "--profile", profile.name()];
    if package == "bailiff" && profile == Profile::Dev {
        // The unit tests' features, so that tokio and kube are not compiled a second time.
        arguments.push("--features=tokio/test-util");
    }
    let flags = static_flags(profile, "linux")?;
    let binary = cargo::build(name, &arguments, &Vec::from_iter(flags.iter().map(String::as_str)))?;
    let libraries = command!("ldd", binary).finish_within(std::time::Duration::from_secs(30))?;
    ensure!(!libraries.stdout.contains(".so"), "{} is not static:\n{}", binary.display(), libraries.stdout);
    Ok(binary)
}

fn repack_if_changed(archive: &Path, programs: &[&Path], repack: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    let dir = archive.parent().context("the archive has no directory")?;
    fs::create_dir_all(dir)?;
    let _lock = lock(&archive.with_extension("lock"))?;
    let digest = programs.iter().map(|program| sha256_of_file(program)).collect::<Result<String>>()?;
    if !archive.exists() || fingerprint(archive).ok().as_ref() != Some(&digest) {
        repack(tempfile::tempdir_in(dir)?.path())?;
        write(archive.with_extension("stamp"), digest)?;
    }
    Ok(())
}

fn pack(tag: &str, tree: &Path, mut config: Value, archive: &Path) -> Result<()> {
    let work = tempfile::tempdir_in(archive.parent().context("the archive has no directory")?)?;
    let at = |name: &str| work.path().join(name);
    tar(tree, &at("layer.tar"), &["."])?;
    config["Env"] = json!(["PATH=/bin"]);
    let image = json!({
        "architecture": if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" },
        "os": "linux",
        "config": config,
        "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{}", sha256_of_file(&at("layer.tar"))?)]},
    });
    write(at("config.json"), image.to_string())?;
    let manifest = json!([{"Config": "config.json", "RepoTags": [tag], "Layers": ["layer.tar"]}]);
    write(at("manifest.json"), manifest.to_string())?;
    tar(work.path(), &at("image.tar"), &["manifest.json", "config.json", "layer.tar"])?;
    Ok(fs::rename(at("image.tar"), archive)?)
}

/// The same bytes for the same files. It is compressed if its name says so.
pub fn tar(dir: &Path, output: &Path, members: &[&str]) -> Result<()> {
    let reproducible = ["--sort=name", "--mtime=@0", "--owner=0", "--group=0", "--numeric-owner", "--mode=a+rX"];
    command!("tar", "-C", dir, "-caf", output).args(reproducible).args(members).run().map(drop)
}
