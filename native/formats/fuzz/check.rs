//! What every target checks.

use rexla_formats::{Format, Source, export};

/// A file is refused, or can be printed and imported; and what is exported of it reads again.
pub fn check(bytes: &[u8], format: Format) {
    let Some(source) = Source::read(bytes).ok().filter(|source| source.format == format) else {
        return;
    };
    if format != Format::HloText {
        source.module.to_text();
    }
    if let Some(module) = source
        .computation(None)
        .ok()
        .filter(|graph| graph.size() < 10_000)
        .and_then(|graph| export(&graph).ok())
    {
        Source::read(&module.to_bytecode()).expect("an export reads again");
    }
}
