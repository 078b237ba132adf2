//! `cargo xtask order`: lists the functions that an idle agent runs, for [`lab::code_order`].

use std::collections::BTreeSet;
use std::fs;
use std::path::Path;
use std::time::Duration;

use anyhow::{Result, ensure};
use lab::cargo::{self, Profile};
use lab::harness::{AgentConfig, Target, Workload, secs, session};
use lab::image::{Artifacts, STATIC};
use lab::process::{read, write};
use lab::{Lab, LabSpec, NodeSpec, OwnedLab, code_order, tools};
use serde_json::{Value, json};

const HEADER: &str = "# The functions that an idle agent runs. Do not edit: run `cargo xtask order`.";
/// Longer than an agent's slowest routine, which comes once a minute.
const AT_REST: Duration = secs(75);
const DEADLINE: Duration = secs(600);

pub fn run() -> Result<()> {
    Lab::check_machine()?;
    let (artifacts, shared) = (Artifacts::build(Profile::Dev)?, tempfile::tempdir_in(cargo::target_dir())?);
    let arguments = ["rustc", "--package=bailiff", "--bin=bailiff", "--release"];
    let with_symbols = cargo::build("bailiff", &arguments, &[&STATIC[..], &["-Cstrip=none"]].concat())?;
    fs::copy(with_symbols, shared.path().join("bailiff"))?;
    fs::copy(tools::callgrind()?, shared.path().join("callgrind"))?;

    let lab = OwnedLab::up("order", &LabSpec::of(vec![NodeSpec::default()]))?;
    session(&Target::Lab(lab.clone()), &artifacts, DEADLINE, async |cluster| {
        cluster.deploy(&Workload::new("idle").request("memory", "8Mi"), 15).await?;
        cluster.start_agents_with(AgentConfig::shipped()?, |pod| trace(pod, shared.path())).await?;
        tokio::time::sleep(AT_REST).await;
        // The second agent reads the history that the first one left. Each writes its trace as it ends.
        cluster.agent("node1").await?.replace().await?.replace().await.map(drop)
    })?;

    let mut symbols = BTreeSet::new();
    for entry in fs::read_dir(shared.path())? {
        let entry = entry?;
        if entry.file_name().to_string_lossy().starts_with("trace-") {
            symbols.extend(read(entry.path())?.lines().filter_map(lasting_part).map(str::to_owned));
        }
    }
    ensure!(symbols.iter().any(|symbol| symbol.contains("pressure")), "the traces show no agent at work");
    println!("{} functions are in {}", symbols.len(), code_order::list().display());
    write(code_order::list(), format!("{HEADER}\n{}\n", Vec::from_iter(symbols).join("\n")))
}

/// Changes the agent's pod to run the program in `shared` under callgrind.
fn trace(pod: &mut Value, shared: &Path) {
    let add = |list: &mut Value, more: Value| list.as_array_mut().map(|list| list.push(more));
    add(&mut pod["volumes"], json!({"name": "shared", "hostPath": {"path": shared}}));
    let container = &mut pod["containers"][0];
    add(&mut container["volumeMounts"], json!({"name": "shared", "mountPath": "/tmp"}));
    add(&mut container["env"], json!({"name": "VALGRIND_LAUNCHER", "value": "/tmp/callgrind"}));
    container["resources"] = json!({});
    container["command"] = json!([
        "/tmp/callgrind",
        "--tool=callgrind",
        "--vgdb=no",
        "--demangle=no",
        "--compress-strings=no",
        "--callgrind-out-file=/tmp/trace-%q{POD_NAME}",
        "/tmp/bailiff"
    ]);
}

/// Of a line of a trace that names a Rust function: its symbol, without the hash that changes from build to build.
fn lasting_part(line: &str) -> Option<&str> {
    // A recursive call has its depth after an apostrophe.
    let symbol = line.strip_prefix("fn=")?.split('\'').next()?;
    match symbol.get(..2)? {
        "_Z" => symbol.rfind("17h").map(|hash| &symbol[..hash + "17h".len()]),
        "_R" => symbol.split('.').next(),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_symbol_loses_what_changes_between_builds() {
        assert_eq!(lasting_part("fn=_ZN4core3fmt5write17h0123456789abcdefE.12'2"), Some("_ZN4core3fmt5write17h"));
        assert_eq!(lasting_part("fn=_RNvCs1_4core5write.12"), Some("_RNvCs1_4core5write"));
        assert_eq!(["fn=memcpy", "calls=1 0"].map(lasting_part), [None, None]);
    }
}
