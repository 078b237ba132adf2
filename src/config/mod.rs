//! Reading configuration files.

mod reload;

use std::{
    fs::File,
    io::{self, Read},
    path::Path,
};

use bailiff_core::config::{MAX_BYTES, Problem};
pub use reload::Reloader;

pub fn read_file(path: &Path) -> Result<Vec<u8>, Problem> {
    read(File::open(path))
}

/// Reads one byte past the size limit at most, so that a device or an endless pipe is refused like any long file.
pub fn read(opened: io::Result<impl Read>) -> Result<Vec<u8>, Problem> {
    // An ordinary file then takes one read.
    let mut bytes = Vec::with_capacity(8 << 10);
    opened
        .and_then(|file| file.take(MAX_BYTES as u64 + 1).read_to_end(&mut bytes))
        .map_err(|error| Problem::new(format!("cannot read the file: {error}")))?;
    Ok(bytes)
}
