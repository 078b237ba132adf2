//! Puts the functions that an idle agent runs side by side in the program.
//!
//! The kernel maps a program 64 KiB at a time. Scattered among the commands' and the rescheduler's functions, the
//! agent's would keep nearly all of the file resident.

use std::fmt::Write;
use std::path::PathBuf;

use anyhow::Result;

use crate::cargo;
use crate::process::{read, sha256_of_file, write};

/// The beginnings of symbols, one to a line. One that the program no longer has does no harm.
pub fn list() -> PathBuf {
    cargo::root().join("xtask/agent-functions.txt")
}

/// For rustc, with lld or GNU ld.
pub fn linker_flag() -> Result<String> {
    // Cargo links again when a flag changes, but not when a file does.
    let path = cargo::target_dir().join(format!("xtask/order-{}.ld", sha256_of_file(&list())?));
    let mut script = String::from("SECTIONS { .text.agent : {\n");
    for symbol in read(list())?.lines().filter(|line| !line.starts_with('#')) {
        writeln!(script, "*(.text.{symbol}* .text.unlikely.{symbol}*)")?;
    }
    write(&path, script + "} } INSERT BEFORE .text;\n")?;
    Ok(format!("-Clink-arg=-T{}", path.display()))
}
